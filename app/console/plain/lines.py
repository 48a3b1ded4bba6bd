"""Standard input, a line at a time and only when one is wanted."""

import asyncio
import contextlib
import sys
import threading
from collections import deque
from collections.abc import Iterator

from jace.agent_core.text.decoding import decode_typed


class Lines:
    def __init__(self) -> None:
        self.typed = bool(sys.stdin and sys.stdin.isatty())
        self._ready: deque[str] = deque()
        self._readers: deque[asyncio.Future[str | None]] = deque()
        self.reading = self._ended = False

    async def read(self, *, answer: bool = False) -> str | None:
        """The next line, or `None` at the end. An `answer` is served before the prompt; a cancel loses no line."""
        future: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._readers.insert(0 if answer else len(self._readers), future)
        self._serve()
        try:
            return await future
        except asyncio.CancelledError:
            if not future.cancelled() and (line := future.result()) is not None:
                self.put_back(line)
            raise

    def put_back(self, line: str) -> None:
        self._ready.appendleft(line)
        self._serve()

    @contextlib.contextmanager
    def unechoed(self) -> Iterator[None]:
        if sys.platform == "win32" or not self.typed:
            yield
            return
        import termios

        before, quiet = termios.tcgetattr(0), termios.tcgetattr(0)
        quiet[3] = quiet[3] & ~termios.ECHO | termios.ECHONL
        termios.tcsetattr(0, termios.TCSANOW, quiet)
        try:
            yield
        finally:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, before)

    def _serve(self) -> None:
        while self._readers and (self._ready or self._ended or self._readers[0].done()):
            if not (reader := self._readers.popleft()).done():
                reader.set_result(self._ready.popleft() if self._ready else None)
        if self._readers and not self.reading:
            self.reading = True
            # Not the loop's executor, whose threads are waited for at exit.
            threading.Thread(target=self._read_line, args=(asyncio.get_running_loop(),), daemon=True).start()

    def _read_line(self, loop: asyncio.AbstractEventLoop) -> None:
        raw = b""
        # Unbuffered, so that what follows `/exit` is left for the next program.
        with contextlib.suppress(OSError, AttributeError), open(sys.stdin.fileno(), "rb", 0, closefd=False) as stream:
            raw = stream.readline()
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(self._arrive, raw)

    def _arrive(self, raw: bytes) -> None:
        self.reading, self._ended = False, not raw
        if raw:
            try:
                line = decode_typed(raw)
            except UnicodeDecodeError:
                line = raw.decode(errors="replace")
            self._ready.append(line.rstrip("\r\n\x1a"))
        self._serve()
