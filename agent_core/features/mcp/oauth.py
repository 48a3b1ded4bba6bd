"""Signs in to a server with OAuth, once the user agrees."""

import asyncio
import os
import secrets
import sys
import threading
import time
import webbrowser
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx2
import jwt
from mcp.client import oauth

from jace.agent_core.errors import JaceError
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.mcp.errors import CannotStart, in_words
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.features.mcp.sign_ins import SignIns
from jace.agent_core.llm.addresses import host_of, is_loopback
from jace.agent_core.llm.proxies import AsyncTransport

USER = "local"
"""Stored tokens are found by it."""


def open_browser(url: str) -> None:
    """Without a desktop, Python would start a text browser over Jace's screen."""
    if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _client() -> httpx2.AsyncClient:
    """The SDK makes a client of its own for each request of a sign-in."""
    return httpx2.AsyncClient(transport=AsyncTransport())


async def authorisation(server: Server) -> oauth.UserAuth | None:
    """`None` for a server that has a token of its own, or to which one would travel unencrypted."""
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
        raise JaceError(server.log.clean(f"Signing out of {server.name} failed: {in_words(error)}")) from None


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
        server.tell(f"Sign in to the MCP server {server.name} in your browser: {url}")
        open_browser(url)

    runner = server.runner
    question = Confirm(
        topic="sign-in",
        title=f"Sign in to the MCP server {server.name}?",
        text=f"{server.log.clean(server.entry.target)} asks for it. Your browser will open.",
        personal=True,
    )
    server.wants_sign_in = True
    with server.patience.paused():
        if not server.may_sign_in:
            asks = server.offered and runner.asker.attended
            if not (asks and (await runner.asker.ask(question, runner.bus.publish)).choice == "yes"):
                raise CannotStart(
                    f'It wants you to sign in: run /mcp login {server.name}, or put a token in "headers".'
                )
        await oauth.authorize_in_browser(auth, challenge, open_url=show)
    server.wants_sign_in = False
    server.tell(f"Signed in to the MCP server {server.name}.")
