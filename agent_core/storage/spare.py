"""A temporary place for what a session's own disk cannot take, until that has room again."""

import os
import stat
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

from jace.agent_core.settings.atomic import private_opener


class Spare:
    """The unwritten lines of one session's log. Whoever keeps or takes them holds their lock."""

    def __init__(self, session: Path) -> None:
        self.path: Path | None = None
        self._name = f"{_prefix(session.parent)}{session.name}.jsonl"
        self._kept = 0
        self._held = ExitStack()

    def keep(self, lines: bytes) -> bool:
        """Save these lines, which begin with all that was given before. Returns whether that worked."""
        if self.path:
            with suppress(OSError):
                self._append(self.path, lines)
                return True
        # A new place takes over only once it has all of them.
        for folder in (folder for folder in _folders() if not self.path or folder != self.path.parent):
            with suppress(OSError), ExitStack() as trial:
                folder.mkdir(mode=0o700, exist_ok=True)
                if _is_private(folder):
                    trial.callback(_lock(path := folder / self._name).close)
                    try:
                        self._append(path, lines, start=0)
                    except OSError:
                        path.unlink(missing_ok=True)
                        raise
                    self.remove()
                    self.path, self._kept, self._held = path, len(lines), trial.pop_all()
                    return True
        return False

    def take(self) -> Path | None:
        """The file that an earlier Jace left, if any. Raises `OSError` while that Jace still runs."""
        for folder in () if self.path else filter(_is_private, _folders()):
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
            self.path, self._kept = None, 0

    def close(self) -> None:
        self._held.close()

    def _append(self, path: Path, lines: bytes, start: int | None = None) -> None:
        if new := lines[self._kept if start is None else start :]:
            with open(path, "ab", opener=private_opener) as file:
                file.write(b"\n" + new)  # The line feed ends whatever a failed write has left.
        self._kept = len(lines)


def spared_sessions(store: Path) -> list[Path]:
    """The folders of the store's sessions that have lines in a temporary place, the one last used last."""
    found = []
    for folder in filter(_is_private, _folders()):
        for path in folder.glob(f"{_prefix(store)}*.jsonl"):
            with suppress(OSError):
                found.append((path.stat().st_mtime_ns, store / path.stem.removeprefix(_prefix(store))))
    return [session for _, session in sorted(found)]


def _folders() -> list[Path]:
    """In the temporary folder, and in Linux's file system in memory, which has room when the only disk is full."""
    temporary = os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
    return [Path(place, f"jace-unsaved-{_user()}") for place in (temporary, "/dev/shm")]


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
