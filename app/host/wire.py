"""What a host and a client say to each other: lines of JSON that carry calls in both directions."""

import asyncio
import logging
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from itertools import count
from typing import Any, Self

import msgspec
from msgspec import Raw

from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import Data, encode
from jace.app.host.greeting import Failure, Greeting

log = logging.getLogger(__name__)

_LONGEST_LINE = 1 << 30


def is_leaving(line: str) -> bool:
    """Whether a line is one of the commands with which a client leaves."""
    return line.strip().lower() in ("/exit", "/quit", "/detach")


class _Message(Data, frozen=True, tag=True):
    id: int


class _Call(_Message, frozen=True):
    method: str
    arguments: Raw


class _Return(_Message, frozen=True):
    value: Raw


class _Item(_Message, frozen=True):
    """One value of a stream. The next is not made until the reader sends `_More`."""

    value: Raw


class _Raise(_Message, frozen=True):
    failure: Failure


class _More(_Message, frozen=True):
    pass


class _Cancel(_Message, frozen=True):
    pass


class _Goodbye(_Message, frozen=True):
    pass


_DECODER = msgspec.json.Decoder(_Call | _Return | _Item | _Raise | _More | _Cancel | _Goodbye)


class Disconnected(Exception):
    """The other end has gone."""


Handler = Callable[[str, dict[str, Any]], Awaitable[Any]]
"""Serves a call, by its name and arguments. It returns plain data, or an async generator of it."""


class Channel:
    """One end of a connection. Each call is served in a task of its own, begun in the order of arrival."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, handler: Handler) -> None:
        self.said_goodbye = False
        """The other end went on purpose."""
        self._reader, self._writer, self._handler = reader, writer, handler
        self._ids = count(1)
        self._replies: dict[int, asyncio.Queue[_Message | None]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._wanted: dict[int, asyncio.Event] = {}
        self._open, self._finishing = True, False

    @classmethod
    async def over(cls, connection: socket.socket, handler: Handler) -> Self:
        return cls(*await asyncio.open_connection(sock=connection, limit=_LONGEST_LINE), handler)

    def greet(self, greeting: Greeting) -> None:
        self._send(greeting)

    async def run(self) -> None:
        """Read until the other end goes. Its calls are then cancelled, and ours raise `Disconnected`."""
        try:
            with suppress(OSError, ValueError, msgspec.DecodeError):
                while line := await self._reader.readline():
                    self._receive(_DECODER.decode(line))
        finally:
            self._open = False
            self._writer.close()
            for queue in self._replies.values():
                queue.put_nowait(None)
            for task in self._serving.values():
                task.cancel()

    async def call(self, method: str, arguments: dict[str, Any]) -> Raw:
        """Returns the result's JSON. Cancelling it cancels the other end's task."""
        async with aclosing(self._exchange(method, arguments)) as replies:
            return (await anext(replies)).value

    async def stream(self, method: str, arguments: dict[str, Any]) -> AsyncGenerator[Raw]:
        async with aclosing(self._exchange(method, arguments)) as replies:
            async for reply in replies:
                if isinstance(reply, _Item):
                    yield reply.value

    async def finish(self, seconds: float) -> None:
        """Send the rest of each stream and reply, and say goodbye. A stalled reader is given up after `seconds`."""
        self._finishing = True
        for wanted in self._wanted.values():
            wanted.set()
        with suppress(TimeoutError, OSError):
            async with asyncio.timeout(seconds):
                if self._serving:
                    await asyncio.wait(self._serving.values())
                self._send(_Goodbye(0))
                self._writer.transport.set_write_buffer_limits(0)
                await self._writer.drain()

    def close(self) -> None:
        """Hang up, without waiting for the other end to read."""
        self._writer.transport.abort()

    async def _exchange(self, method: str, arguments: dict[str, Any]) -> AsyncGenerator[_Return | _Item]:
        if not self._open:
            raise Disconnected
        number, reply = next(self._ids), None
        queue = self._replies[number] = asyncio.Queue()
        self._send(_Call(number, method, Raw(encode(arguments))))
        try:
            while isinstance(reply := await queue.get(), _Item):
                yield reply
                self._send(_More(number))
            if not isinstance(reply, _Return):
                raise reply.failure.error() if isinstance(reply, _Raise) else Disconnected
            yield reply
        finally:
            del self._replies[number]
            if not isinstance(reply, _Return | _Raise):
                self._send(_Cancel(number))

    def _receive(self, message: _Message) -> None:
        match message:
            case _Call():
                task = self._serving[message.id] = asyncio.create_task(self._serve(message))
                task.add_done_callback(lambda _: self._serving.pop(message.id, None))
            case _Cancel() if message.id in self._serving:
                self._serving[message.id].cancel()
            case _More() if message.id in self._wanted:
                self._wanted[message.id].set()
            case _Return() | _Item() | _Raise() if message.id in self._replies:
                self._replies[message.id].put_nowait(message)
            case _Goodbye():
                self.said_goodbye = True

    async def _serve(self, call: _Call) -> None:
        try:
            result = await self._handler(call.method, msgspec.json.decode(call.arguments, type=dict[str, Any]))
            if isinstance(result, AsyncGenerator):
                await self._send_items(call.id, result)
                result = None
            self._send(_Return(call.id, Raw(encode(result))))
        except asyncio.CancelledError:
            # The work may have been cancelled at this end, with its caller still waiting.
            self._send(_Raise(call.id, Failure.of(JaceError("Cancelled."))))
            raise
        except Exception as error:
            self._send(_Raise(call.id, Failure.of(error)))

    async def _send_items(self, number: int, items: AsyncGenerator[Any]) -> None:
        wanted = self._wanted[number] = asyncio.Event()
        try:
            async with aclosing(items):
                async for item in items:
                    wanted.clear()
                    self._send(_Item(number, Raw(encode(item))))
                    if not self._finishing:
                        await wanted.wait()
        finally:
            del self._wanted[number]

    def _send(self, message: _Message | Greeting) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode(message) + b"\n")
