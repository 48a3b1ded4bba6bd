"""A program with no terminal, which can be stopped with all that it started and dies with Jace."""

import asyncio
import contextlib
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Protocol

Spawn = Callable[..., "subprocess.Popen[bytes]"]
"""`Popen`, with the folder, the environment and the pipes filled in."""
Sink = Callable[[bytes], None]
_STOP_SECONDS = 0.8


class ProcessTree(Protocol):
    """A program and all that it starts, held together so that they can be ended together."""

    child: "subprocess.Popen[bytes]"

    def wait(self) -> tuple[int, bool]:
        """Block until the program ends. Returns its exit code, and whether something that it started still runs."""
        ...

    def wait_for_all(self) -> None: ...

    def end(self) -> None:
        """Start to end them all, and return at once. The ending goes on whatever the caller does next."""
        ...


class PosixProcessTree:
    """A process tree on POSIX, where the script keeper.py is the parent of them all."""

    def __init__(self, argv: Sequence[str], environ: Mapping[str, str], spawn: Spawn) -> None:
        variables = {os.fsencode(name): os.fsencode(value) for name, value in environ.items()}
        self._request = marshal.dumps((list(map(os.fsencode, argv)), variables))
        self._leader = 0
        self._channel, theirs = socket.socketpair()
        keeper = [sys.executable, "-I", "-S", Path(__file__).with_name("keeper.py"), str(theirs.fileno())]
        with theirs:
            try:
                self.child = spawn(keeper, pass_fds=[theirs.fileno()], start_new_session=True)
            except BaseException:
                self._channel.close()
                raise

    def wait(self) -> tuple[int, bool]:
        try:
            self._channel.sendall(self._request)
            with self._channel.makefile("rb") as answers:
                self._leader = int(answers.readline())
                code, left = map(int, answers.readline().split())
        except (OSError, ValueError):
            return self.child.wait(), False
        return code, bool(left)

    def wait_for_all(self) -> None:
        keeper_was_killed = self.child.wait() < 0
        if keeper_was_killed and self._leader:
            with contextlib.suppress(OSError):
                os.killpg(self._leader, signal.SIGKILL)
        self._channel.close()

    def end(self) -> None:
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)


class Process:
    """A running program. Its output goes to `sink` on a thread, and so do errors unless `errors` takes them.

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

        self._tree: ProcessTree
        if sys.platform == "win32":
            from jace.agent_core.workspace.windows import WindowsProcessTree

            self._tree = WindowsProcessTree(argv, spawn)
        else:
            self._tree = PosixProcessTree(argv, environ, spawn)
        child = self._tree.child
        self.pid = child.pid
        self.input_pipe = os.fstat(child.stdin.fileno()).st_ino if child.stdin else None
        pipes = [(child.stdout, sink), (child.stderr, errors)]
        self._readers = [_in_thread(self._read, pipe, to) for pipe, to in pipes if pipe]
        if child.stdin:
            _in_thread(_write, child.stdin, [stdin] if isinstance(stdin, bytes) else stdin)
        _in_thread(self._supervise)

    @property
    def gone(self) -> bool:
        """Whether the program and all that it started have ended."""
        return self._gone.is_set()

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether the program has ended and the sink has had its output. A timeout or cancel leaves it running."""
        return await _reached(self._ended, seconds)

    async def wait_until_gone(self, seconds: float | None = None) -> bool:
        return await _reached(self._gone, seconds)

    def end(self) -> None:
        """Send TERM, then KILL what is left. It goes on by itself, so a second cancel cannot skip the KILL."""
        self._tree.end()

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
        code, left = self._tree.wait()
        if left:
            self._drain(0.03)
            self._report(code, gone=False)
        self._tree.wait_for_all()
        self._drain(0.5)
        with self._feeding:
            self._listening = False
        self._report(code, gone=True)

    def _drain(self, seconds: float) -> None:
        """Wait briefly for the last output: someone may hold a pipe open for ever. Each round empties a pipe once."""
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
