"""The HTTP transports for remote MCP servers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.oauth import OAuthError, OAuthUnavailableError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from jace.agent_core.errors import SettingsError
from jace.agent_core.features.mcp.log import CannotStart, cause, in_words
from jace.agent_core.features.mcp.oauth import authorisation
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.llm.proxies import AsyncTransport

_LARGEST_EVENT = 256 << 20
_ADVICE = {
    401: 'Check the token in its "headers".',
    403: 'Check the token in its "headers".',
    404: 'Check its "url".',
    405: 'Check its "url". An older server needs "type": "sse".',
}


class Remote:
    def __init__(self, server: Server) -> None:
        self.session_expired = False
        self._server = server
        self._status = 200

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        entry = self._server.entry
        try:
            http = await asyncio.to_thread(self._client, await authorisation(self._server))
        except (SettingsError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise CannotStart(in_words(error)) from None
        if entry.sse:
            streams = sse_client(
                entry.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=_LARGEST_EVENT
            )
            async with streams as opened:
                yield opened
            return
        streams = streamable_http_client(
            entry.url, http_client=http, max_sse_event_size=_LARGEST_EVENT, keep_open_on_network_error=True
        )
        async with http, streams as opened:
            yield opened

    def explain(self, error: Exception) -> None:
        """Raises `CannotStart` if the start failed in a way that will not pass."""
        reason = cause(error)
        if isinstance(reason, CannotStart | OAuthUnavailableError):
            return
        if isinstance(reason, OAuthError):
            raise CannotStart(f"Signing in failed: {in_words(reason)}")
        if self._status in _ADVICE:
            raise CannotStart(f"It answered HTTP {self._status}. {_ADVICE[self._status]}")

    def _client(self, auth: httpx2.Auth | None) -> httpx2.AsyncClient:
        """Make the HTTP client. Loading the certificates takes a while."""
        entry = self._server.entry
        return httpx2.AsyncClient(
            headers=dict(entry.headers),
            auth=auth,
            timeout=httpx2.Timeout(30, read=None),
            transport=AsyncTransport(),
            event_hooks={"request": [_limit_close_request], "response": [self._answered]},
        )

    async def _answered(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._server.entry.sse:
            self._status = response.status_code
            # The specification says 404, and servers made from the TypeScript examples say 400.
            self.session_expired |= self._status in (400, 404) and "mcp-session-id" in response.request.headers


async def _limit_close_request(request: httpx2.Request) -> None:
    """Put a short timeout on the request that ends the session. Others have the limits of the settings."""
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(2).as_dict()
