"""The transport of model requests: httpcore2's connection pool on asyncio's own streams.

httpx2's transport lets every other task run before each write. This one sends a request at once,
and can let the deltas of a fast reply gather in the socket.
"""

import asyncio
import select
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import httpcore2
import httpx2

# The default of five seconds would cost a new handshake after nearly every tool call.
_KEEP_SECONDS = 90
_MOST_CONNECTIONS = 100
_NEXT_ADDRESS_SECONDS = 0.25
_GATHER_SECONDS = 0.012
_BACKLOG_BYTES = 32_000


class Socket(httpcore2.AsyncNetworkStream):
    """One connection. A write never waits, so the time limit of the next read covers it."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.gathers = False
        """Whether to wake only about once a frame while data comes fast. It holds until the next request."""
        self._reader, self._writer = reader, writer
        self._is_fast = False

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self.gathers = False
        if not self._writer.is_closing():  # Else the read tells why.
            self._writer.write(buffer)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        loop = asyncio.get_running_loop()
        if self.gathers and self._is_fast and not self._writer.is_closing():
            transport: Any = self._writer.transport
            transport.pause_reading()
            await asyncio.sleep(_GATHER_SECONDS)
            if not self._writer.is_closing():
                transport.resume_reading()
        asked = loop.time()
        with _raising(httpcore2.ReadTimeout, httpcore2.ReadError):
            async with asyncio.timeout(timeout):
                data = await self._reader.read(max_bytes)
        self._is_fast = len(data) < _BACKLOG_BYTES and loop.time() - asked < _GATHER_SECONDS / 2
        return data

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> "Socket":
        try:
            with _raising(httpcore2.ConnectTimeout, httpcore2.ConnectError):
                async with asyncio.timeout(timeout):
                    await self._writer.start_tls(ssl_context, server_hostname=server_hostname)
        except BaseException:
            await self.aclose()
            raise
        return self

    async def aclose(self) -> None:
        if not self._writer.is_closing():
            self._writer.transport.abort()

    def get_extra_info(self, info: str) -> Any:
        if info != "is_readable":
            return self._writer.get_extra_info(info)
        # An idle connection that can be read has been closed by the server.
        if self._writer.is_closing():
            return True
        if not hasattr(select, "poll"):
            return self._reader.at_eof()
        poll = select.poll()
        poll.register(self._writer.get_extra_info("socket"), select.POLLIN)
        return bool(poll.poll(0))


class _Sockets(httpcore2.AsyncNetworkBackend):
    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: object = None,
    ) -> Socket:
        with _raising(httpcore2.ConnectTimeout, httpcore2.ConnectError):
            async with asyncio.timeout(timeout):
                return Socket(*await asyncio.open_connection(host, port, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS))


@contextmanager
def _raising(late: type[Exception], failed: type[Exception]) -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise late(str(error)) from error
    except OSError as error:
        raise failed(str(error)) from error


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    """Each error of httpcore2 has a namesake in httpx2."""
    try:
        yield
    except (
        httpcore2.TimeoutException,
        httpcore2.NetworkError,
        httpcore2.ProtocolError,
        httpcore2.ProxyError,
        httpcore2.UnsupportedProtocol,
    ) as error:
        raise getattr(httpx2, type(error).__name__)(str(error)) from error


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpcore2.Response) -> None:
        self._stream: Any = response.stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            async for part in self._stream:
                yield part

    async def aclose(self) -> None:
        await self._stream.aclose()


class SocketTransport(httpx2.AsyncBaseTransport):
    """A response's `network_stream` extension is its `Socket`."""

    def __init__(self, verify: ssl.SSLContext, proxy: httpx2.URL | None = None) -> None:
        through = httpx2.Proxy(proxy) if proxy else None
        self._pool = httpcore2.AsyncConnectionPool(
            verify,
            httpcore2.Proxy(_url(through.url), through.raw_auth) if through else None,
            max_connections=_MOST_CONNECTIONS,
            keepalive_expiry=_KEEP_SECONDS,
            network_backend=_Sockets(),
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        sent = httpcore2.Request(
            request.method,
            _url(request.url),
            headers=request.headers.raw,
            content=request.content,
            extensions=request.extensions,
        )
        with _as_httpx_errors():
            got = await self._pool.handle_async_request(sent)
        return httpx2.Response(got.status, headers=got.headers, stream=_Body(got), extensions=got.extensions)

    async def aclose(self) -> None:
        await self._pool.aclose()


def _url(url: httpx2.URL) -> httpcore2.URL:
    return httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
