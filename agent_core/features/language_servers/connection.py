"""A language server's process, and JSON-RPC with it through pygls. Importing pygls is slow."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import msgspec
from pygls.client import JsonRPCClient
from pygls.exceptions import JsonRpcException
from pygls.io_ import run
from pygls.protocol import JsonRPCNotification, JsonRPCRequestMessage, JsonRPCResponseMessage, default_converter

from jace.agent_core.features.language_servers.protocol import Lost, Refused
from jace.agent_core.text import duration_message, one_line
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.workspace import Workspace

logging.getLogger("pygls").addHandler(logging.NullHandler())

T = TypeVar("T")
_ANSWER_SECONDS = 120
_MESSAGE_BYTES = 64_000_000
_KEPT_ERROR_BYTES = 2000
_CONTENT_MODIFIED, _SERVER_CANCELLED = -32801, -32802
_TRIES = 5
_ACKNOWLEDGED = (
    "client/registerCapability client/unregisterCapability window/workDoneProgress/create workspace/diagnostic/refresh "
    "window/logMessage window/showMessage window/showMessageRequest"
).split()


def _plain_converter() -> Any:
    """Leaves parameters and results as JSON, so that a field which Jace does not read cannot spoil a message."""
    converter = default_converter()  # type: ignore[no-untyped-call]
    for kind in (JsonRPCNotification, JsonRPCRequestMessage):
        converter.register_structure_hook(kind, lambda message, made: made(**{"params": None} | message))
    converter.register_structure_hook(JsonRPCResponseMessage, lambda message, made: made(**{"result": None} | message))
    return converter


class _Pipe:
    """Takes the server's output to pygls' reader. A server that says too much waits, and fills no memory."""

    def __init__(self) -> None:
        read, write = os.pipe()
        self.reader, self.writer = os.fdopen(read, "rb"), os.fdopen(write, "wb")

    def feed(self, data: bytes) -> None:
        with suppress(OSError, ValueError):
            self.writer.write(data)
            self.writer.flush()

    def readline(self) -> bytes:
        return self.reader.readline(_MESSAGE_BYTES)

    def read(self, n: int) -> bytes:
        return self.reader.read(n) if n <= _MESSAGE_BYTES else b""


class Connection:
    """One run of a server. It belongs to the workspace, so it has the sandbox of commands and ends with the session."""

    def __init__(
        self,
        argv: Sequence[str],
        folder: Path,
        environ: Mapping[str, str],
        workspace: Workspace,
        settings: Mapping[str, Any],
        listeners: Mapping[str, Callable[[Any], None]],
    ) -> None:
        """`settings` answer the server's questions about them, by section. `listeners` get its notifications."""
        self._loop = asyncio.get_running_loop()
        self._lost: asyncio.Future[Message] = self._loop.create_future()
        self._input: SimpleQueue[bytes] = SimpleQueue()
        self._output, self._errors = _Pipe(), b""
        client = JsonRPCClient(converter_factory=_plain_converter)
        self._protocol = client.protocol
        self._protocol.set_writer(self)
        for method in _ACKNOWLEDGED:
            client.feature(method)(lambda params: None)
        client.feature("workspace/configuration")(
            lambda params: [settings.get(item.get("section"), {}) for item in params["items"]]
        )
        for method, listener in listeners.items():
            client.feature(method)(self._on_loop(listener))
        stdin = iter(self._input.get, b"")
        self._process = workspace.start(argv, environ, self._output.feed, self._keep_errors, stdin, folder)
        threading.Thread(target=self._read, daemon=True).start()
        self._watching = asyncio.create_task(self._watch())

    @property
    def is_open(self) -> bool:
        return not self._lost.done()

    def notify(self, method: str, params: Any) -> None:
        self._protocol.notify(method, params)

    async def request(self, method: str, params: Any, kind: type[T] | Any) -> T:
        """The answer, as a `kind`. Raises `Refused` for an error or a malformed answer, and `Lost` if none comes."""
        tries = 0
        while True:
            try:
                result = await self.wait(asyncio.wrap_future(self._protocol.send_request(method, params)))
                return msgspec.convert(result, kind)
            except JsonRpcException as error:
                if error.code not in (_CONTENT_MODIFIED, _SERVER_CANCELLED) or (tries := tries + 1) == _TRIES:
                    raise Refused(Message.verbatim(str(error.message))) from None
                await asyncio.sleep(0.1 * tries)
            except msgspec.ValidationError as error:
                raise Refused("its answer to {method} is malformed: {error}", method=method, error=error) from None

    async def wait(self, answer: "asyncio.Future[T]") -> T:
        """Wait for something that the server is to say. One that stays silent is ended."""
        try:
            awaited: list[asyncio.Future[Any]] = [answer, self._lost]
            await asyncio.wait(awaited, timeout=_ANSWER_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
            self.close(Message("it gave no answer in {time}", time=duration_message(_ANSWER_SECONDS)))
            raise Lost(self._lost.result())
        finally:
            answer.cancel()

    def write(self, data: bytes) -> None:
        if self.is_open:
            self._input.put(data)

    def close(self, why: Message | None = None) -> None:
        if self.is_open:
            self._lost.set_result(why or Message("it was stopped"))
            self._input.put(b"")
            self._process.end()

    def _on_loop(self, listener: Callable[[Any], None]) -> Callable[[Any], None]:
        def relay(params: Any) -> None:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(listener, params)

        return relay

    def _keep_errors(self, data: bytes) -> None:
        self._errors = (self._errors + data)[:_KEPT_ERROR_BYTES]

    def _read(self) -> None:
        with self._output.reader:
            run(threading.Event(), self._output, self._protocol)
        self._on_loop(self.close)(Message("it sent a message that is too large"))

    async def _watch(self) -> None:
        try:
            await self._process.wait()
            said = self._errors.decode(errors="replace").strip().partition("\n")[0]
            exited = Message("it exited with code {code}", code=self._process.code)
            self.close(Message.joined(" ", [exited, said and f"({one_line(said, 2000)})"]))
        finally:
            with suppress(OSError):
                self._output.writer.close()
