"""Carries the protocol over the process's standard input and output, and keeps all else off them.

The SDK's own streams need pipes, leave stray prints in the protocol, and drop the replies that are due when input ends.
"""

import asyncio
import contextlib
import json
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from acp import RequestError

from jace.agent_core.events.data import encode

_LAST_REPLIES_SECONDS = 10


class Stdio:
    def __init__(self, at_end: Callable[[], object]) -> None:
        """`at_end` must make the requests that are still running return."""
        self._at_end = at_end
        self._input, self._output = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._writer = ThreadPoolExecutor(1)
        self._replies_due = 0
        threading.Thread(target=self._read, daemon=True).start()

    def end(self) -> None:
        self._lines.put_nowait(b"")

    async def receive(self) -> dict[str, Any] | None:
        while line := await self._lines.get():
            try:
                message = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError):
                await self._refuse(RequestError.parse_error())
                continue
            if not isinstance(message, dict) or not isinstance(message.get("method", ""), str):
                await self._refuse(RequestError.invalid_request())
            elif message:
                self._replies_due += "method" in message and "id" in message
                return message
        deadline = self._loop.time() + _LAST_REPLIES_SECONDS
        while self._replies_due and self._loop.time() < deadline:
            self._at_end()
            await asyncio.sleep(0.02)
        return None

    async def send(self, message: dict[str, Any]) -> None:
        await self._write(message)
        self._replies_due -= "method" not in message

    async def close(self) -> None:
        self._writer.shutdown(wait=False)

    async def _refuse(self, error: RequestError) -> None:
        await self._write({"jsonrpc": "2.0", "id": None, "error": error.to_error_obj()})

    async def _write(self, message: dict[str, Any]) -> None:
        def write(rest: memoryview) -> None:
            while rest:
                rest = rest[os.write(self._output, rest) :]

        try:
            await self._loop.run_in_executor(self._writer, write, memoryview(encode(message) + b"\n"))
        except (OSError, RuntimeError):
            self.end()  # The editor has gone.

    def _read(self) -> None:
        # The loop is closed if a signal has ended Jace.
        with contextlib.suppress(RuntimeError):
            with contextlib.suppress(OSError):
                for line in os.fdopen(self._input, "rb"):
                    self._loop.call_soon_threadsafe(self._lines.put_nowait, line)
            self._loop.call_soon_threadsafe(self.end)
