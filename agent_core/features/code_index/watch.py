"""Asks Linux whether anything in some folders has changed, which is far quicker than looking at each file.

The kernel queues an event before the write that caused it returns, so the answer is never late. The usual libraries
deliver events on a thread, some time after.
"""

import ctypes
import os
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_LOCAL = frozenset({"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
_ANY_CHANGE = 0xFCE
"""All of inotify's events but those of reading."""


class Watch:
    """Where it cannot watch, it is never `quiet`."""

    def __init__(self, root: Path) -> None:
        self._queue = -1
        if sys.platform == "linux" and _is_local(root):
            self._libc = ctypes.CDLL(None)
            self._queue = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._close = weakref.finalize(self, _close, self._queue)

    def add(self, folders: Iterable[str]) -> None:
        """At the user's limit it gives all its watches back, since editors need them too."""
        for folder in folders if self._queue >= 0 else ():
            if (
                self._libc.inotify_add_watch(self._queue, os.fsencode(folder), _ANY_CHANGE) < 0
                and Path(folder).is_dir()
            ):
                self._close()
                self._queue = -1
                return

    def quiet(self) -> bool:
        """Whether nothing has changed since it was last asked."""
        quiet = self._queue >= 0
        with suppress(BlockingIOError):
            while self._queue >= 0 and os.read(self._queue, 1 << 16):
                quiet = False
        return quiet


def _close(queue: int) -> None:
    if queue >= 0:
        os.close(queue)


def _is_local(root: Path) -> bool:
    """A network share, or a folder that a virtual machine gets from its host, can change with no event."""
    try:
        rows = [line.split() for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines()]
    except OSError:
        return False
    kinds = {Path(row[1].replace(r"\040", " ")): row[2] for row in rows}
    own = next((kinds[folder] for folder in (root, *root.parents) if folder in kinds), "")
    return _LOCAL.issuperset([own, *(kind for point, kind in kinds.items() if point.is_relative_to(root))])
