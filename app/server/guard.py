"""What every request passes first: its Host, its Origin, the key and the size of its body."""

import hmac
import re
from contextlib import suppress

from fastapi import Request, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jace.agent_core.settings.core_tables import Server
from jace.agent_core.text.language import speaking, tr
from jace.app.server.problems import problem

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_PUBLIC = re.compile(r"/|/health|/actuator/health|/static/[\w.-]+")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, settings: Server) -> None:
        self._app = app
        self._settings = settings
        self._own_hosts = {_name(host) for host in settings.allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        # Only the page sends this header, so scripts always get English.
        with suppress(ClientDisconnect), speaking("zh" if Headers(scope=scope).get("jace-language") == "zh" else "en"):
            body = self._refusal(scope["path"], Headers(scope=scope)) or await self._body(Request(scope, receive))
            if isinstance(body, Response):
                await body(scope, receive, send_hardened)
                return
            unread = [{"type": "http.request", "body": body}]

            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            # A bare `curl -d` calls its JSON a form. No other site's form gets this far, since it has no key.
            MutableHeaders(scope=scope)["content-type"] = "application/json"
            await self._app(scope, receive_again, send_hardened)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        host = headers.get("host", "").lower()
        if _name(host) not in (*_LOOPBACK, *self._own_hosts):
            return problem(403, "That Host is refused. Use 127.0.0.1 or localhost, or add it to server.allowed_hosts.")
        if (origin := headers.get("origin")) is not None:
            source = origin.lower().partition("://")[2]
            # Each name of loopback with this port is this server.
            own = [host, *(name + host.removeprefix(_name(host)) for name in _LOOPBACK if _name(host) in _LOOPBACK)]
            if source not in own and _name(source) not in self._own_hosts:
                return problem(403, "That Origin is refused: only this server's own page may call it from a browser.")
        scheme, _, key = headers.get("authorization", "").partition(" ")
        known = hmac.compare_digest(key.strip().encode(), self._settings.api_key.strip().encode())
        if not (_PUBLIC.fullmatch(path) or (key and known and scheme.lower() == "bearer")):
            text = "Send the header `Authorization: Bearer KEY`, with JACE_SERVER_KEY or the key printed at the start."
            return problem(401, text, {"WWW-Authenticate": "Bearer"})
        return None

    async def _body(self, request: Request) -> bytes | Response:
        most, body = self._settings.body_bytes, bytearray()
        too_large = problem(
            413, tr("The body is over {n:,} bytes (server.body_bytes). Mention a large file by @path.", n=most)
        )
        if int(request.headers.get("content-length", 0)) > most:
            return too_large
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                return too_large
        return bytes(body)


def _name(host: str) -> str:
    """A host without its port, which differs from the server's when it is forwarded."""
    return re.sub(r":\d+$", "", host.lower())
