"""What can be typed into a background job, and whether the job is waiting for that."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from jace.agent_core.workspace.output import Output
from jace.agent_core.workspace.process import Process

_QUIET_SECONDS = 0.5
_LONGEST_PAUSE = 5.0
_PROMPT = re.compile(r"(?:[:?>：？›] ?|[\])] )\Z")
"""How an unfinished line that asks for something ends."""


class JobInput:
    """A job's standard input, which stays open until `close`. `Process` reads it on a thread."""

    def __init__(self) -> None:
        self.closed = False
        self._lines: SimpleQueue[bytes | None] = SimpleQueue()
        self._typed = 0
        self._waits_at: tuple[int, int] | None = None
        """How much had been printed and typed when it was last found waiting."""

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._lines.get, None)

    def type(self, line: str) -> None:
        self._typed += 1
        self._lines.put(f"{line}\n".encode(errors="replace"))

    def close(self) -> None:
        self.closed = True
        self._lines.put(None)

    def wait_id(self, output: Output) -> tuple[int, int] | None:
        """What tells this wait for input from the others, or `None` if it is not waiting."""
        return self._waits_at if not self.closed and self._waits_at == (output.unread.end, self._typed) else None

    async def watch(self, process: Process, output: Output, announce: Callable[[], object]) -> None:
        """Call `announce` each time that the job begins to wait, until the input is closed."""
        seen, looked_at, pause, answered = (0, 0), time.monotonic(), _QUIET_SECONDS, -1
        while not self.closed:
            await asyncio.sleep(_QUIET_SECONDS / 2)
            if (now := (output.unread.end, self._typed)) != seen:
                answered = seen[0] if now[1] != seen[1] else answered
                seen, looked_at, pause = now, time.monotonic(), _QUIET_SECONDS
            elif self._waits_at != now and time.monotonic() - looked_at >= pause:
                looked_at, pause = time.monotonic(), min(pause * 2, _LONGEST_PAUSE)
                prompted = now[0] != answered and bool(_PROMPT.search(output.latest))
                if await asyncio.to_thread(_is_reading, process, prompted):
                    self._waits_at = now
                    if self.wait_id(output):
                        announce()


def _is_reading(process: Process, prompted: bool) -> bool:
    """Whether the job waits for its input. Linux tells of a blocked read; otherwise only a prompt is a sign of it."""
    import psutil

    with suppress(psutil.Error):
        for each in psutil.Process(process.pid).children(recursive=True):
            for thread in Path(f"/proc/{each.pid}/task").glob("*"):
                with suppress(OSError, ValueError, IndexError):
                    if "pipe_read" in (thread / "wchan").read_text():
                        descriptor = int((thread / "syscall").read_text().split()[1], 16)
                        if os.stat(thread / "fd" / str(descriptor)).st_ino == process.input_pipe:  # noqa: PTH116
                            return True
    return prompted
