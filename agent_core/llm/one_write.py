"""Sends a request's head together with its body. A server on this machine then wakes once, and not mid-request."""

import ssl
from typing import Any

import httpcore2
import httpx2


def in_one_write(transport: httpx2.AsyncHTTPTransport) -> httpx2.AsyncHTTPTransport:
    # httpx does not pass on httpcore's `network_backend`.
    transport._pool._network_backend = _Backend()
    return transport


class _Backend(httpcore2.AsyncNetworkBackend):
    async def connect_tcp(self, *arguments: Any, **options: Any) -> httpcore2.AsyncNetworkStream:
        return _Stream(await httpcore2.AnyIOBackend().connect_tcp(*arguments, **options))


class _Stream(httpcore2.AsyncNetworkStream):
    def __init__(self, stream: httpcore2.AsyncNetworkStream) -> None:
        self._stream = stream
        self._head = b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """Each POST has a body, and as that is JSON it never looks like a head."""
        if buffer.startswith(b"POST "):
            self._head = buffer
        else:
            head, self._head = self._head, b""
            await self._stream.write(head + buffer, timeout)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return await self._stream.read(max_bytes, timeout)

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore2.AsyncNetworkStream:
        return _Stream(await self._stream.start_tls(ssl_context, server_hostname, timeout))

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
