"""A program with no terminal, which can be stopped with all that it started and dies with Jace."""

import asyncio
import contextlib
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from jace.agent_core.workspace.family import Family, KeptFamily

Sink = Callable[[bytes], None]
_STOP_SECONDS = 0.8


class Process:
    """Output goes to `sink` on a thread of its own, and errors with it unless `errors` takes them.

    A slow sink slows the program. `argv` starts with a full path; only Windows takes it as one string.
    An iterable `stdin` is read on a thread too, so it may block until there is more.
    """

    def __init__(
        self,
        argv: Sequence[str] | str,
        folder: Path,
        environ: Mapping[str, str],
        sink: Sink,
        errors: Sink | None = None,
        stdin: bytes | Iterable[bytes] = b"",
    ) -> None:
        self.code: int | None = None
        self._loop = asyncio.get_running_loop()
        self._ended, self._gone = asyncio.Event(), asyncio.Event()
        self._feeding = threading.Lock()
        self._listening = True

        def spawn(program: Sequence[str] | str, **options: Any) -> "subprocess.Popen[bytes]":
            return subprocess.Popen(
                program,
                cwd=folder,
                env=environ,
                bufsize=0,
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if errors else subprocess.STDOUT,
                **options,
            )

        self._family: Family
        if sys.platform == "win32":
            from jace.agent_core.workspace.windows import WindowsFamily

            self._family = WindowsFamily(argv, spawn)
        else:
            self._family = KeptFamily(argv, environ, spawn)
        child = self._family.child
        pipes = [(child.stdout, sink), (child.stderr, errors)]
        self._readers = [_in_thread(self._read, pipe, to) for pipe, to in pipes if pipe]
        if child.stdin:
            _in_thread(_write, child.stdin, [stdin] if isinstance(stdin, bytes) else stdin)
        _in_thread(self._supervise)

    @property
    def gone(self) -> bool:
        """The program and all that it started have ended."""
        return self._gone.is_set()

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether the program has ended and the sink has had its output. A timeout or cancel leaves it running."""
        return await _reached(self._ended, seconds)

    async def wait_until_gone(self, seconds: float | None = None) -> bool:
        return await _reached(self._gone, seconds)

    def end(self) -> None:
        """TERM, then KILL what is left. It goes on by itself, so a second cancel cannot skip the KILL."""
        self._family.end()

    async def stop(self) -> None:
        self.end()
        await self.wait_until_gone(_STOP_SECONDS)

    def _read(self, pipe: IO[bytes], sink: Sink) -> None:
        with pipe:
            while data := pipe.read(1 << 16):
                with self._feeding:
                    if self._listening:
                        sink(data)

    def _supervise(self) -> None:
        code, left = self._family.wait()
        if left:
            self._drain(0.03)
            self._report(code, gone=False)
        self._family.wait_for_all()
        self._drain(0.5)
        with self._feeding:
            self._listening = False
        self._report(code, gone=True)

    def _drain(self, seconds: float) -> None:
        """Someone may hold a pipe open for ever. Each round lets the sink finish one read, which empties the pipe."""
        for reader in self._readers * 3:
            with self._feeding:
                pass
            reader.join(seconds)

    def _report(self, code: int, gone: bool) -> None:
        def note() -> None:
            self.code = code
            self._ended.set()
            if gone:
                self._gone.set()

        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(note)


async def _reached(event: asyncio.Event, seconds: float | None) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _in_thread(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _write(pipe: IO[bytes], pieces: Iterable[bytes]) -> None:
    with contextlib.suppress(OSError), pipe:
        for piece in pieces:
            rest = memoryview(piece)
            while rest:
                rest = rest[pipe.write(rest) :]
