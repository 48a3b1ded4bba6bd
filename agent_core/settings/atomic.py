"""Replacing a file so that neither a crash nor another process can damage it."""

import errno
import os
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from jace.agent_core.errors import SettingsError

LOCK_SECONDS = 30
_DESCRIPTORS = Path("/proc/self/fd")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the right to change `path`, making its folder if need be. Failures to write become a `SettingsError`."""
    from filelock import FileLock, Timeout

    try:
        make_private_folder(path.parent)
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_SECONDS):
            yield
    except Timeout:
        raise SettingsError(f"Another Jace has held {path} for {LOCK_SECONDS} s. Close it, or try again.") from None
    except OSError as error:
        fix = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Make it writable"
        raise SettingsError(
            f"Cannot write {path}: {error.strerror or error}. {fix}, or set JACE_HOME to another folder."
        ) from None


def make_private_folder(folder: Path) -> None:
    """Unlike `mkdir(parents=True)`, this keeps other users out of the parents that it makes too."""
    if not folder.is_dir():
        if folder.parent != folder:
            make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def privately(name: str | Path, flags: int) -> int:
    """An `opener` for a file that only its owner may read."""
    return os.open(name, flags, 0o600)


def replace(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Readers see the old content or the new. A symlink stays, and its target changes."""
    target = Path(os.path.realpath(path))
    with closing(Draft(target)) as draft:
        draft.write(content).chmod(mode)
        draft.publish()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A free name at which to make a file or a link. If the block succeeds, that takes the place of `target`."""
    draft = _beside(target)
    try:
        yield draft
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _beside(target: Path) -> Path:
    return target.with_name(f".jace-{os.urandom(6).hex()}.tmp")


class Draft:
    """A file's next content. On Linux it has no name until it is published, so a kill leaves nothing behind."""

    def __init__(self, target: Path) -> None:
        self._target = target
        self._name = _beside(target)
        self._nameless: int | None = None

    def write(self, content: bytes, mode: int = 0o600) -> Path:
        """Returns a path by which to set its owner and attributes."""
        if _DESCRIPTORS.is_dir():
            with suppress(AttributeError, OSError):  # Not every file system can.
                self._nameless = os.open(self._target.parent, os.O_TMPFILE | os.O_WRONLY, mode)
        with (
            open(self._name, "xb", opener=lambda name, flags: os.open(name, flags, mode))
            if self._nameless is None
            else open(self._nameless, "wb", closefd=False)
        ) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return self._name if self._nameless is None else _DESCRIPTORS / str(self._nameless)

    def publish(self) -> None:
        if self._nameless is not None:
            # Only with a descriptor beside it does Python follow the link in /proc.
            link = partial(os.link, _DESCRIPTORS / str(self._nameless), src_dir_fd=self._nameless)
            # To replace a file takes a name for an instant. It is always the same, so the next write clears a stray.
            self._name = self._target.with_name(f".jace-{zlib.crc32(os.fsencode(self._target.name)):08x}.tmp")
            self._name.unlink(missing_ok=True)
            with suppress(FileExistsError):
                link(self._target)
                return
            link(self._name)
        self._name.replace(self._target)

    def close(self) -> None:
        if self._nameless is not None:
            os.close(self._nameless)
        with suppress(OSError):
            self._name.unlink()
