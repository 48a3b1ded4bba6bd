"""How a client reaches a host on Windows, where Python has no Unix sockets.

The host has a named pipe, which Windows lets only its user write to, and which tells each end who the other is. A
client makes a pair of sockets, and passes one through the pipe. No port listens.
"""

import _winapi
import asyncio
import ctypes
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

_END = b"end"
_ERROR_SEM_TIMEOUT, _ERROR_PIPE_BUSY = 121, 231
_ANONYMOUS = 0x00100000
"""SECURITY_SQOS_PRESENT, with no level: whoever holds the pipe cannot act as the client's user."""
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)


class Connection(socket.socket):
    peer = 0
    """The process at the other end of the pipe that it came through."""


class PipeListener:
    """A host's pipe. Its name is in the file at `address`, and is random so that nobody can take it first."""

    def __init__(self, address: Path) -> None:
        self.address = address
        self._arrivals: asyncio.Queue[Connection] = asyncio.Queue()

    async def open(self) -> None:
        name = rf"\\.\pipe\jace-{os.urandom(16).hex()}"
        loop: Any = asyncio.get_running_loop()
        [self._server] = await loop.start_serving_pipe(lambda: _Visit(self._arrivals), name)
        await asyncio.sleep(0)  # The loop takes the pipe up in its next round.
        self.address.write_text(name, encoding="ascii")

    async def accept(self) -> socket.socket:
        return await self._arrivals.get()

    def close(self) -> None:
        self._server.close()


class _Visit(asyncio.Protocol):
    """One use of the pipe, which brings a socket, a request to end, or nothing."""

    def __init__(self, arrivals: asyncio.Queue[Connection]) -> None:
        self._arrivals = arrivals

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._peer = _process(_kernel.GetNamedPipeClientProcessId, transport.get_extra_info("pipe").handle)

    def data_received(self, data: bytes) -> None:
        self._transport.close()
        if data == _END:
            signal.raise_signal(signal.SIGTERM)
            return
        with suppress(OSError, ValueError):
            connection = Connection(fileno=socket.fromshare(bytes(data)).detach())
            connection.peer = self._peer
            connection.setblocking(False)
            self._arrivals.put_nowait(connection)


def dial(address: Path, seconds: float) -> socket.socket:
    with _opened(address, seconds) as (pipe, host):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            _winapi.WriteFile(pipe, theirs.share(host))
            connection = Connection(fileno=ours.detach())
    connection.peer = host
    connection.settimeout(seconds)
    return connection


def ask_to_end(address: Path) -> None:
    """Have a host end as on SIGTERM, which Windows cannot send."""
    with suppress(BlockingIOError), _opened(address, 1) as (pipe, _):
        _winapi.WriteFile(pipe, _END)


@contextmanager
def _opened(address: Path, seconds: float) -> Iterator[tuple[int, int]]:
    """The pipe, and the id of its host. Raises what connecting to a Unix socket would."""
    name = address.read_text(encoding="ascii")
    access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
    while True:
        try:
            pipe = _winapi.CreateFile(name, access, 0, _winapi.NULL, _winapi.OPEN_EXISTING, _ANONYMOUS, _winapi.NULL)
            break
        except OSError as error:
            if error.winerror != _ERROR_PIPE_BUSY:
                raise
        try:
            _winapi.WaitNamedPipe(name, int(seconds * 1000))
        except OSError as error:
            raise BlockingIOError if error.winerror == _ERROR_SEM_TIMEOUT else error from None
    try:
        # Once a host is gone, anyone may take its pipe's name.
        if (host := _process(_kernel.GetNamedPipeServerProcessId, pipe)) != int(address.stem):
            raise ConnectionRefusedError
        yield pipe, host
    finally:
        _winapi.CloseHandle(pipe)


def _process(ask: Any, pipe: int) -> int:
    pid = ctypes.c_ulong()
    ask(ctypes.c_void_p(pipe), ctypes.byref(pid))
    return pid.value
