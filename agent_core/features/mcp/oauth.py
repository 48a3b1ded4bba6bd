"""Signs in to a server with OAuth once the user agrees, and keeps the tokens in a versioned file."""

import asyncio
import os
import secrets
import sys
import threading
import time
import webbrowser
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import httpx2
import jwt
import msgspec
from mcp.client import oauth

from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import Data
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.mcp.log import CannotStart, in_words
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.llm.addresses import host_of, is_loopback
from jace.agent_core.llm.proxies import AsyncTransport
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.text.language import Message, tr

if TYPE_CHECKING:
    from mcp.client.oauth import StoreKey

USER = "local"
"""The user name under which tokens are stored."""


class StoredSignIn(Data, frozen=True, kw_only=True):
    value: str
    """The SDK's own JSON, which has a version of its own."""
    expires: float | None = None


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


async def authorisation(server: Server) -> oauth.UserAuth | None:
    """The OAuth flow for a server; `None` if it has a token of its own, or one would travel unencrypted."""
    entry, store = server.entry, SignIns(server.runner.config)
    local = is_loopback(entry.url) and host_of(entry.url) not in ("0.0.0.0", "::")  # The SDK refuses those two.
    if "authorization" in map(str.lower, entry.headers) or not (local or urlsplit(entry.url).scheme == "https"):
        return None
    # The SDK would take a damaged or newer file for an outage, and keep trying.
    await asyncio.to_thread(store.read)
    app = oauth.OAuthApp(
        "Jace",
        store=store,
        http_client_factory=_client,
        authorization_handler=partial(_sign_in, server),
        client_metadata_url=entry.oauth.get("clientMetadataUrl"),
        server_settings={entry.url: await _settings(entry.url, entry.oauth)},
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


async def _settings(url: str, written: Mapping[str, str]) -> oauth.ServerSettings:
    settings: dict[str, Any] = {"scopes": written["scopes"].split() if "scopes" in written else None}
    if port := written.get("callbackPort"):
        settings |= {"redirect_uri": f"http://localhost:{port}/callback", "allow_fixed_redirect_uri": True}
    if client_id := written.get("clientId"):
        app = oauth.OAuthApp("Jace", store=oauth.InMemoryOAuthStore(), http_client_factory=_client)
        finder = app.auth(url, user_id=USER)
        key = written.get("privateKey")
        settings["client"] = oauth.RegisteredClient(
            issuer=written.get("issuer") or (await finder.discover()).authorization_server.issuer,
            client_id=client_id,
            client_secret=written.get("clientSecret"),
            assertion_provider=partial(_assertion, client_id, key, written.get("algorithm", "RS256")) if key else None,
        )
    if written.get("grant") == "client_credentials":
        settings |= {"grant": oauth.client_credentials, "scopes": settings["scopes"] or []}
    return oauth.ServerSettings(**settings)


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
