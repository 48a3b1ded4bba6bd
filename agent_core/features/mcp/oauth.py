"""Signs in to a server with OAuth once the user agrees, and keeps the tokens in a versioned file."""

import asyncio
import hashlib
import os
import secrets
import sys
import threading
import time
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import httpx2
import jwt
import msgspec
from mcp.client import oauth

from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.data import Data
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.mcp.log import CannotStart, in_words
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.llm.addresses import host_of, is_loopback
from jace.agent_core.llm.proxies import AsyncTransport
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, tr

if TYPE_CHECKING:
    from mcp.client.oauth import StoreKey

USER = "local"
"""The user name under which tokens are stored."""


class StoredSignIn(Data, frozen=True, kw_only=True):
    value: str
    """The SDK's own JSON, which has a version of its own; or under `issuer:…`, a URL."""
    expires: float | None = None


class _Exchanged(msgspec.Struct, frozen=True):
    """An identity provider's answer to a token exchange (RFC 8693)."""

    access_token: str | None = None
    issued_token_type: str | None = None
    error: str | None = None
    error_description: str | None = None


class SignIns:
    """Stores OAuth tokens. Unlike the SDK's store it writes nothing to read, so a read-only home keeps its servers."""

    def __init__(self, config: Config) -> None:
        # The path guard takes a file of this name for a secret, should a project hold JACE_HOME.
        self._file = StateFile(config.folder("state") / "mcp" / "credentials.json")

    def read(self) -> dict[str, StoredSignIn]:
        """Read the file, blocking. A damaged or newer one raises `SettingsError`."""
        return self._current(self._file.read())

    async def get(self, key: "StoreKey", /) -> str | None:
        kept = (await asyncio.to_thread(self.read)).get(str(key))
        return kept.value if kept else None

    async def compare_and_set(
        self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await asyncio.to_thread(self._swap, str(key), expected, value, ttl)

    def first_issuer(self, client: str, issuer: str) -> str:
        """The issuer that is on record for a client, or else this one, which is then recorded. It blocks."""
        key = f"issuer:{hashlib.sha256(client.encode()).hexdigest()}"
        if kept := self.read().get(key):
            return kept.value
        with suppress(SettingsError, OSError):  # as in a read-only home
            self._swap(key, None, issuer, None)
        return issuer

    def _swap(self, key: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        with self._file.edit() as data:
            entries = self._current(data)
            old = entries.pop(key, None)
            if (old.value if old else None) != expected:
                return False
            if value is not None:
                entries[key] = StoredSignIn(value=value, expires=None if ttl is None else time.time() + ttl)
            data["entries"] = msgspec.to_builtins(entries)
        return True

    def _current(self, data: dict[str, Any]) -> dict[str, StoredSignIn]:
        entries = self._file.shaped(data.get("entries", {}), dict[str, StoredSignIn])
        return {key: kept for key, kept in entries.items() if kept.expires is None or kept.expires > time.time()}


def open_browser(url: str) -> None:
    """Open the page if there is a desktop. Without one, Python would start a text browser over the screen."""
    if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _client() -> httpx2.AsyncClient:
    """Make an HTTP client for the SDK, which wants one of its own for each request of a sign-in."""
    return httpx2.AsyncClient(transport=AsyncTransport())


def _is_private(url: str) -> bool:
    """Whether what is sent there is encrypted, or stays on this machine."""
    local = is_loopback(url) and host_of(url) not in ("0.0.0.0", "::")  # The SDK refuses those two.
    return local or urlsplit(url).scheme == "https"


async def authorisation(server: Server) -> oauth.UserAuth | None:
    """The OAuth flow for a server; `None` if it has a token of its own, or one would travel unencrypted."""
    entry, store = server.entry, SignIns(server.runner.config)
    if "authorization" in map(str.lower, entry.headers) or not _is_private(entry.url):
        return None
    # The SDK would take a damaged or newer file for an outage, and keep trying.
    await asyncio.to_thread(store.read)
    app = oauth.OAuthApp(
        "Jace",
        store=store,
        http_client_factory=_client,
        authorization_handler=partial(_sign_in, server),
        client_metadata_url=entry.oauth.get("clientMetadataUrl"),
        server_settings={entry.url: await _settings(entry.url, entry.oauth, store)},
    )
    return app.auth(entry.url, user_id=USER)


async def sign_out(server: Server) -> None:
    try:
        if auth := await authorisation(server):
            await auth.delete_tokens()
    except (oauth.OAuthError, ValueError) as error:
        raise JaceError(
            server.log.clean_both(
                Message("Signing out of {name} failed: {in_words}", name=server.name, in_words=in_words(error))
            )
        ) from None


async def _settings(url: str, written: Mapping[str, str], store: SignIns) -> oauth.ServerSettings:
    settings: dict[str, Any] = {"scopes": written["scopes"].split() if "scopes" in written else None}
    if grant := _grant(written):
        settings |= {"grant": grant, "scopes": settings["scopes"] or []}
    if port := written.get("callbackPort"):
        settings |= {"redirect_uri": f"http://localhost:{port}/callback", "allow_fixed_redirect_uri": True}
    if client_id := written.get("clientId"):
        key = written.get("privateKey")
        settings["client"] = oauth.RegisteredClient(
            issuer=written.get("issuer") or await _named_issuer(url, written, store),
            client_id=client_id,
            client_secret=written.get("clientSecret"),
            assertion_provider=partial(_assertion, client_id, key, written.get("algorithm", "RS256")) if key else None,
        )
    return oauth.ServerSettings(**settings)


async def _named_issuer(url: str, written: Mapping[str, str], store: SignIns) -> str:
    """The issuer that the server names. A client's secret or ID token goes only to the first that it has named."""
    app = oauth.OAuthApp("Jace", store=oauth.InMemoryOAuthStore(), http_client_factory=_client)
    issuer = (await app.auth(url, user_id=USER).discover()).authorization_server.issuer
    if written.get("clientSecret") or written.get("idToken"):
        client = f"{url.partition('?')[0]} {written['clientId']}"
        if (first := await asyncio.to_thread(store.first_issuer, client, issuer)) != issuer:
            raise SettingsError(
                "It now names the authorisation server {issuer}, and not {first}, so your secret was not sent. "
                'If that is right, put it in "oauth" as "issuer".',
                issuer=one_line(issuer, 200),
                first=one_line(first, 200),
            )
    return issuer


def _grant(written: Mapping[str, str]) -> oauth.Grant | None:
    """The way to get a token without a person, if the entry names one."""
    match written.get("grant") or "authorization_code":
        case "authorization_code":
            return None
        case "client_credentials":
            _require(written, "clientId")
            return oauth.client_credentials
        case "cross_app":
            _require(written, "clientId", "idpEndpoint", "idToken")
            if not _is_private(written["idpEndpoint"]):
                raise SettingsError('Its "idpEndpoint" must start with https://, since the ID token is sent there.')
            return oauth.jwt_bearer(partial(_exchange_id_token, written))
        case other:
            raise SettingsError(
                'It has the grant "{grant}". The grants are authorization_code, client_credentials and cross_app.',
                grant=one_line(other, 40),
            )


def _require(written: Mapping[str, str], *keys: str) -> None:
    if missing := [key for key in keys if not written.get(key)]:
        raise SettingsError(
            'The grant {grant} needs {keys} in "oauth".', grant=written["grant"], keys=", ".join(missing)
        )


async def _exchange_id_token(written: Mapping[str, str], context: oauth.GrantContext) -> str:
    """Trade the user's ID token at their identity provider for an assertion that only this server's issuer takes."""
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
        "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
        "subject_token": written["idToken"],
        "audience": context.issuer,
        "resource": context.resource,
        "scope": " ".join(context.scopes),
        "client_id": written.get("idpClientId"),
        "client_secret": written.get("idpClientSecret"),
    }
    try:
        async with await asyncio.to_thread(_client) as http:
            sent = {name: value for name, value in form.items() if value}
            response = await http.post(written["idpEndpoint"], data=sent, timeout=30)
        if response.is_server_error or response.status_code == 429:
            response.raise_for_status()
    except httpx2.HTTPError as error:
        raise oauth.OAuthUnavailableError("The identity provider is unavailable") from error
    answer = _Exchanged()
    with suppress(msgspec.DecodeError):
        answer = msgspec.json.decode(response.content, type=_Exchanged)
    # A token of another type may be good for more than this server, so it is not passed on.
    if not (answer.access_token and answer.issued_token_type == form["requested_token_type"]):
        raise CannotStart(
            'The identity provider gave no assertion for it: {why}. Check "idpEndpoint", and renew "idToken".',
            why=one_line(answer.error_description or answer.error or f"HTTP {response.status_code}", 200).rstrip("."),
        )
    return answer.access_token


async def _assertion(client_id: str, key: str, algorithm: str, audience: str) -> str:
    now = int(time.time())
    claims = {"iss": client_id, "sub": client_id, "aud": audience, "iat": now, "exp": now + 60}
    return await asyncio.to_thread(jwt.encode, claims | {"jti": secrets.token_hex(16)}, key, algorithm)


async def _sign_in(server: Server, auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
    async def show(url: str) -> None:
        server.tell(tr("Sign in to the MCP server {name} in your browser: {url}", name=server.name, url=url))
        open_browser(url)

    runner = server.runner
    question = Confirm(
        topic="sign-in",
        title=tr("Sign in to the MCP server {name}?", name=server.name),
        text=tr("{clean} asks for it. Your browser will open.", clean=server.log.clean(server.entry.target)),
        personal=True,
    )
    server.wants_sign_in = True
    with server.timeouts.paused():
        if not server.may_sign_in:
            asks = server.offered and runner.asker.attended
            if not (asks and (await runner.asker.ask(question, runner.bus.publish)).choice == "yes"):
                raise CannotStart(
                    'It wants you to sign in: run /mcp login {name}, or put a token in "headers".', name=server.name
                )
        await oauth.authorize_in_browser(auth, challenge, open_url=show)
    server.wants_sign_in = False
    server.tell(tr("Signed in to the MCP server {name}.", name=server.name))
