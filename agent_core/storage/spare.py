"""A place for what a session's log cannot take, until its disk has room again.

The first is a reserve: a file that was filled while there was room, and is then written over. Unlike most temporary
folders, it outlasts a restart.
"""

import os
import stat
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

from jace.agent_core.settings.atomic import private_opener, replacing

_RESERVE, _RESERVE_BYTES = "reserve", 2_000_000


class Spare:
    """The unwritten lines of one session's log. Whoever keeps or takes them holds their lock."""

    def __init__(self, session: Path) -> None:
        self.path: Path | None = None
        self._name = f"{_prefix(session.parent)}{session.name}.jsonl"
        self._store = session.parent
        self._kept = 0
        self._end: int | None = None
        """Where the lines end in the file, once that is known."""
        self._held = ExitStack()

    def reserve(self) -> None:
        """Set room aside, unless that is done."""
        if not os.path.lexists(path := _folders(self._store)[0] / _RESERVE):
            with suppress(OSError):
                path.parent.mkdir(mode=0o700, exist_ok=True)
                with replacing(path) as draft, open(draft, "xb", opener=private_opener) as file:
                    file.write(bytes(_RESERVE_BYTES))

    def keep(self, lines: bytes) -> bool:
        """Save these lines, which begin with all that was given before. Returns whether that worked."""
        if self.path:
            with suppress(OSError):
                self._end, self._kept = _write(self.path, lines[self._kept :], self._end), len(lines)
                return True
        # A new place takes over only once it has all of them.
        for folder in (folder for folder in _folders(self._store) if not self.path or folder != self.path.parent):
            with suppress(OSError), ExitStack() as trial:
                folder.mkdir(mode=0o700, exist_ok=True)
                if _is_private(folder):
                    trial.callback(_lock(path := folder / self._name).close)
                    with suppress(FileNotFoundError):
                        (folder / _RESERVE).rename(path)
                    try:
                        end = _write(path, lines, None)
                    except OSError:
                        path.unlink(missing_ok=True)
                        raise
                    self.remove()
                    self.path, self._kept, self._end, self._held = path, len(lines), end, trial.pop_all()
                    return True
        return False

    def take(self) -> Path | None:
        """The file that an earlier Jace left, if any. Raises `OSError` while that Jace still runs."""
        for folder in () if self.path else filter(_is_private, _folders(self._store)):
            if (path := folder / self._name).exists():
                self._held, self.path = _lock(path), path
                break
        return self.path

    def remove(self) -> None:
        if self.path:
            self.close()
            for path in (self.path, self.path.with_suffix(".lock")):
                with suppress(OSError):
                    path.unlink()
            self.path, self._kept, self._end = None, 0, None

    def close(self) -> None:
        self._held.close()


def _write(path: Path, lines: bytes, end: int | None) -> int:
    """Add lines after those in the file, over the zeros of a reserve. Returns where they end."""
    with os.fdopen(private_opener(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0)), "r+b") as file:
        file.seek(len(file.read().rstrip(b"\0")) if end is None else end)
        file.write(lines and b"\n" + lines)  # The line feed ends whatever a failed write has left.
        return file.tell()


def spared_sessions(store: Path) -> list[Path]:
    """The folders of the store's sessions that have lines in a temporary place, the one last used last."""
    found = []
    for folder in filter(_is_private, _folders(store)):
        for path in folder.glob(f"{_prefix(store)}*.jsonl"):
            with suppress(OSError):
                found.append((path.stat().st_mtime_ns, store / path.stem.removeprefix(_prefix(store))))
    return [session for _, session in sorted(found)]


def _folders(store: Path) -> list[Path]:
    """The most lasting first. The last is Linux's file system in memory, which has room when the only disk is full."""
    temporary = os.environ.get("TMPDIR") or os.environ.get("TEMP")
    places = [temporary] if temporary else ["/var/tmp", "/tmp"]
    return [store / ".unsaved", *(Path(place, f"jace-unsaved-{_user()}") for place in (*places, "/dev/shm"))]


def _is_private(folder: Path) -> bool:
    try:
        found = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == _user() and (os.name == "nt" or not found.st_mode & 0o077)


def _user() -> int:
    return getattr(os, "getuid", int)()


def _prefix(store: Path) -> str:
    return f"{zlib.crc32(os.fsencode(store)):08x}-"


def _lock(path: Path) -> ExitStack:
    from filelock import FileLock

    held = ExitStack()
    held.enter_context(FileLock(path.with_suffix(".lock"), blocking=False, thread_local=False))
    return held
