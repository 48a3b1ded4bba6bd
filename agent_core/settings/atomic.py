"""Replacing a file so that neither a crash nor another process can damage it."""

import errno
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import ClassVar

import msgspec

from jace.agent_core.errors import SettingsError
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

LOCK_SECONDS = 30
_NOTE = regex(r"\.jace-(\d{1,9})-[0-9a-f]{12}\.tmp(\.old)?\.note")
_BUSY_SECONDS = 2 if os.name == "nt" else 0


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lock `path` for a change, making its folder if need be. Failures to write become a `SettingsError`."""
    from filelock import FileLock, Timeout

    try:
        make_private_folder(path.parent)
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_SECONDS):
            yield
    except Timeout:
        raise SettingsError(
            "Another Jace has held {path} for {lock_seconds} s. Close it, or try again.",
            path=path,
            lock_seconds=LOCK_SECONDS,
        ) from None
    except OSError as error:
        fix = Message("Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Make it writable")
        raise SettingsError(
            "Cannot write {path}: {why}. {fix}, or set JACE_HOME to another folder.",
            path=path,
            why=Message.detail(error),
            fix=fix,
        ) from None


def make_private_folder(folder: Path) -> None:
    """Make a folder that only its owner may enter. Unlike with `mkdir(parents=True)`, new parents are private too."""
    if not folder.is_dir():
        if folder.parent != folder:
            make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def private_opener(name: str | Path, flags: int) -> int:
    """An `opener` for a file that only its owner may read."""
    return os.open(name, flags, 0o600)


def replace(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Replace a file's content so that readers see the old or the new. A symlink stays, and its target changes."""
    target = Path(os.path.realpath(path))
    with closing(Draft(target)) as draft:
        draft.write(content).chmod(mode)
        draft.publish()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A free name at which to make a file or a link. If the block succeeds, that takes the place of `target`."""
    with closing(Draft(target)) as draft:
        yield draft.begin()
        draft.publish()


def move_over(source: Path, target: Path) -> None:
    """Rename a file onto another. Windows refuses while a reader or a virus scanner has either open, so this waits."""
    _release(target)
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.02)


def remove_file(path: Path) -> None:
    """Delete a file if it is there, even a read-only one."""
    _release(path)
    path.unlink(missing_ok=True)


def _release(path: Path) -> None:
    """Windows neither deletes nor replaces a read-only file, such as one of git's objects."""
    if os.name == "nt" and not os.access(path, os.W_OK) and path.is_file() and not path.is_symlink():
        path.chmod(0o600)


def draft_name() -> str:
    """A name for a temporary file. It has the process's id, which tells later whether the file was abandoned."""
    return f".jace-{os.getpid()}-{os.urandom(6).hex()}.tmp"


def track_drafts(folder: Path) -> None:
    """Clear up the writes that a killed Jace noted in this folder, and note this process's there from now on."""
    Draft.notes = folder
    with suppress(OSError, ValueError):
        for note in folder.glob(".jace-*.note"):
            if (named := _NOTE.fullmatch(note.name)) and not _is_running(int(named[1])):
                if named[2]:
                    with suppress(OSError):
                        _take_back_overwrite(note)
                    continue
                draft = Path(os.fsdecode(note.read_bytes()), note.stem)
                note.unlink()
                draft.unlink(missing_ok=True)


def overwrite(path: Path, before: bytes, after: bytes) -> None:
    """Write a file in place, for want of a way to replace it. Its old bytes are noted first, in case of a kill."""
    note = Draft.notes and Draft.notes / f"{draft_name()}.old.note"
    if note:
        make_private_folder(note.parent)
        noted = (os.fsencode(path.absolute()), before, after)
        replace(note, zlib.compress(msgspec.msgpack.encode(noted), 1))
    try:
        _put(path, after)
    except OSError:
        _put(path, before)
        raise
    finally:
        with suppress(OSError):
            if note and path.read_bytes() in (before, after):
                note.unlink()


def _take_back_overwrite(note: Path) -> None:
    """Put back the old bytes of a file that is half written. One that has been changed since is left alone."""
    with suppress(zlib.error, msgspec.DecodeError, FileNotFoundError):
        name, before, after = msgspec.msgpack.decode(
            zlib.decompress(note.read_bytes()), type=tuple[bytes, bytes, bytes]
        )
        now = (path := Path(os.fsdecode(name))).read_bytes()
        written = len(os.path.commonprefix([now, after]))  # noqa: RUF071 - these are no paths
        if now not in (before, after) and now[written:] == before[written:]:
            _put(path, before)
    note.unlink()


def _put(path: Path, content: bytes) -> None:
    with path.open("r+b") as file:
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())


def _is_running(process_id: int) -> bool:
    """Whether a process runs. A killed host can stay a zombie for ever, in a container that has no init."""
    import psutil

    try:
        return bool(psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


class Draft:
    """A file's next content, in a temporary file beside it."""

    notes: ClassVar[Path | None] = None
    """The folder where each draft's place is noted while it exists."""

    def __init__(self, target: Path) -> None:
        self._target = target
        self._path = target.with_name(draft_name())
        self._note = self.notes and self.notes / f"{self._path.name}.note"

    def begin(self) -> Path:
        """Note where the temporary file will be, and return its path."""
        if self._note:
            # A full or read-only home folder must not stop a write elsewhere.
            with suppress(OSError), open(self._note, "xb", opener=private_opener) as note:
                note.write(os.fsencode(self._path.parent.absolute()))
        return self._path

    def write(self, content: bytes, mode: int = 0o600) -> Path:
        """Write the content, and return the temporary file so that its owner and attributes can be set."""
        with open(self.begin(), "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return self._path

    def publish(self) -> None:
        move_over(self._path, self._target)

    def close(self) -> None:
        for path in filter(None, (self._path, self._note)):
            with suppress(OSError):
                path.unlink()
