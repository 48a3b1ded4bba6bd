"""The stdio transport, on Jace's own processes: unlike the SDK's, they die with Jace however it dies."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import REQUEST_TIMEOUT, ErrorData, JSONRPCError, JSONRPCRequest, jsonrpc_message_adapter

from jace.agent_core.features.mcp.entry import Entry
from jace.agent_core.features.mcp.log import CannotStart, Log
from jace.agent_core.settings.config import Config
from jace.agent_core.workspace.process import Process
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.shell import environment

_LONGEST_MESSAGE = 256 << 20
_SECONDS_TO_LEAVE = 0.3
_PROBE_SECONDS = 3
"""The wait for the revision probe. At the SDK's 10, an older server that ignores it misses the first request."""


@asynccontextmanager
async def stdio(entry: Entry, config: Config, log: Log, lost: Callable[[str], None]) -> AsyncIterator[tuple[Any, Any]]:
    loop = asyncio.get_running_loop()
    arrived, incoming = anyio.create_memory_object_stream[SessionMessage](math.inf)
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage](math.inf)
    stdin: SimpleQueue[bytes] = SimpleQueue()

    def deliver(message: SessionMessage) -> None:
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            arrived.send_nowait(message)

    async def write() -> None:
        async for item in to_send:
            if isinstance(item.message, JSONRPCRequest) and item.message.method == "server/discover":
                # If the server has answered by then, the SDK drops this second answer.
                error = ErrorData(code=REQUEST_TIMEOUT, message="No answer")
                refusal = JSONRPCError(jsonrpc="2.0", id=item.message.id, error=error)
                loop.call_later(_PROBE_SECONDS, deliver, SessionMessage(refusal))
            stdin.put(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def watch() -> None:
        await process.wait()
        log.flush()
        lost(f"It exited with code {process.code}.")
        arrived.close()

    environ = environment(config) | dict(entry.env)
    folder = config.root / config.origin.expand_user(entry.cwd)
    argv = [await asyncio.to_thread(_program, entry, folder, environ, config), *entry.args]
    reader = _Reader(lambda message: loop.call_soon_threadsafe(deliver, message), log)
    process = Process(argv, folder, environ, reader.feed, log.feed, iter(stdin.get, b""))
    tasks = [asyncio.create_task(write()), asyncio.create_task(watch())]
    try:
        with arrived, incoming, outgoing, to_send:
            yield incoming, outgoing
    finally:
        for task in tasks:
            task.cancel()
        stdin.put(b"")
        try:
            await process.wait(_SECONDS_TO_LEAVE)
        finally:
            await process.stop()


def _program(entry: Entry, folder: Path, environ: Mapping[str, str], config: Config) -> str:
    if not folder.is_dir():
        raise CannotStart(f'Its "cwd", {folder}, is not a folder.')
    named = Path(entry.command).name != entry.command
    name = str(folder / config.origin.expand_user(entry.command)) if named else entry.command
    if found := find_program(name, environ):
        return found
    advice = 'Put its arguments in "args".' if " " in entry.command else "Install it, or give its full path."
    raise CannotStart(f"The program {entry.command} was not found, or is not executable. {advice}")


class _Reader:
    """Splits stdout into messages, on the thread that reads it. Any other line goes to the log."""

    def __init__(self, deliver: Callable[[SessionMessage], object], log: Log) -> None:
        self._deliver, self._log = deliver, log
        self._open = bytearray()

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._open = self._open + end, bytearray()
            self._read(line.decode(errors="replace"))
        if len(self._open) < _LONGEST_MESSAGE:
            self._open += rest

    def _read(self, line: str) -> None:
        # A banner that lacks its line end stands before the first message.
        noise, brace, rest = line.partition("{")
        try:
            message = jsonrpc_message_adapter.validate_python(json.loads(brace + rest), by_name=False)
        except (ValueError, RecursionError):
            noise = line
        else:
            with suppress(RuntimeError):  # the loop has closed
                self._deliver(SessionMessage(message))
        if noise.strip():
            self._log.note(f"[stdout] {noise}")
