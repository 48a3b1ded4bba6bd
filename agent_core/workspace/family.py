"""A program and all that it starts, held together so that they can be ended together."""

import contextlib
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

Spawn = Callable[..., "subprocess.Popen[bytes]"]
"""`Popen`, with the folder, the environment and the pipes filled in."""


class Family(Protocol):
    child: "subprocess.Popen[bytes]"

    def wait(self) -> tuple[int, bool]:
        """Block until the program ends. Returns its exit code, and whether something that it started still runs."""
        ...

    def wait_for_all(self) -> None: ...

    def end(self) -> None:
        """Returns at once. The ending goes on whatever the caller does next."""
        ...


class KeptFamily:
    """On POSIX, the keeper script is the parent of them all."""

    def __init__(self, argv: Sequence[str], environ: Mapping[str, str], spawn: Spawn) -> None:
        variables = {os.fsencode(name): os.fsencode(value) for name, value in environ.items()}
        self._orders = marshal.dumps((list(map(os.fsencode, argv)), variables))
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
            self._channel.sendall(self._orders)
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
