"""asyncio's own streams as a network backend of httpcore2, for model requests.

Its usual one lets every other task run before each write. This one sends a request at once, and can let the deltas of a
fast reply gather in the socket.
"""

import asyncio
import select
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpcore2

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
        socket = self._writer.get_extra_info("socket")
        if not hasattr(select, "poll"):
            return self._reader.at_eof() or bool(select.select([socket], [], [], 0)[0])
        poll = select.poll()
        poll.register(socket, select.POLLIN)
        return bool(poll.poll(0))


class Sockets(httpcore2.AsyncNetworkBackend):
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
        # The checks of Windows and macOS give no number, and such an error prints as a tuple.
        if isinstance(error, ssl.SSLCertVerificationError) and error.errno is None:
            raise failed(f"certificate verify failed: {error.args[0]}") from error
        raise failed(str(error)) from error
