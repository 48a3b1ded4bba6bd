"""A program with no terminal and no input, which can be stopped with all that it started and dies with Jace."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

_GRACE = 0.4
# Only Jace holds the other end of this script's input, so `read` returns when Jace dies, however it dies.
_WATCHDOG = 'read _; kill -TERM -"$1"; pkill -TERM -s "$1"; sleep 1; kill -KILL -"$1"; pkill -KILL -s "$1"'


class Process:
    """Output and errors go to `sink`, in order, on a thread of their own. A slow sink slows the program."""

    def __init__(
        self, argv: Sequence[str] | str, folder: Path, environ: Mapping[str, str], sink: Callable[[bytes], None]
    ) -> None:
        self.code: int | None = None
        self.left_children = False
        """The program ended, but something that it started was still running."""
        self.gone = False
        self._sink: Callable[[bytes], None] | None = sink
        self._feeding = threading.Lock()
        self._loop = asyncio.get_running_loop()
        self._ended = self._loop.create_future()
        self._child = subprocess.Popen(
            argv,
            cwd=folder,
            env=environ,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._watchdog = _start_watchdog(self._child.pid)
        threading.Thread(target=self._supervise, daemon=True).start()

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether it has ended and the sink has had all its output. A timeout or cancel leaves it running."""
        await asyncio.wait([self._ended], timeout=seconds)
        return self._ended.done()

    async def stop(self) -> None:
        """TERM, then KILL what is left. A thread does it, so that a second cancel cannot skip the KILL."""
        if not self.gone:
            killer = threading.Thread(target=self._kill)
            killer.start()
            while killer.is_alive():
                await asyncio.sleep(0.005)
        await self.wait(0.4)

    def _kill(self) -> None:
        pid = self._child.pid
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
            return
        for number, seconds in ((signal.SIGTERM, _GRACE), (signal.SIGKILL, 0.1)):
            for group in _groups(pid):
                with contextlib.suppress(OSError):
                    os.killpg(group, number)
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                if not _groups(pid):
                    return
                time.sleep(0.01)

    def _read(self) -> None:
        assert self._child.stdout
        with self._child.stdout as pipe:
            while data := pipe.read(1 << 16):
                with self._feeding:
                    if self._sink:
                        self._sink(data)

    def _supervise(self) -> None:
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        code = self._child.wait()
        # A child may hold the pipe open for ever. Each round lets the sink finish one read, which empties the pipe.
        for _ in range(3):
            with self._feeding:
                pass
            reader.join(0.07)
        with self._feeding:
            self._sink = None
        self.code, self.left_children = code, bool(_groups(self._child.pid))
        self.gone = not self.left_children
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._ended.set_result, None)
        # Once the last child has ended, the id may be given to a stranger, who must never be signalled.
        while not self.gone:
            time.sleep(0.5)
            self.gone = not _groups(self._child.pid)
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()


def _start_watchdog(leader: int) -> subprocess.Popen[bytes] | None:
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "jace-watchdog", str(leader)],
            cwd="/",
            env={"PATH": os.environ.get("PATH", os.defpath)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError:
        return None


def _groups(leader: int) -> set[int]:
    """The live process groups of a session. `timeout` and job control make more than one; only Linux can list them."""
    groups: set[int] = set()
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
            with contextlib.suppress(OSError, ValueError):
                if os.getsid(int(name)) == leader:
                    state, _, group = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[:3]
                    if state != b"Z":
                        groups.add(int(group))
    elif sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(leader, 0)
            groups.add(leader)
    return groups
