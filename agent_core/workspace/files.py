"""Opens only files that are safe to read, and replaces a file's bytes and nothing else about it."""

import asyncio
import contextlib
import errno
import hashlib
import os
import re
import shutil
import stat
import sys
import time
import unicodedata
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from jace.agent_core.errors import ToolError
from jace.agent_core.settings.atomic import Draft, overwrite
from jace.agent_core.text.language import Message, marked
from jace.agent_core.text.regex import regex

_LOCK_SECONDS = 60
_LOCK_POLL_SECONDS = 0.005
_BASH_MOUNT = regex(r"/([A-Za-z]|tmp)(?:/|$)")
_LONGEST_PATH = 4096
_ODD_SPACE = regex("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_KINDS = {
    stat.S_IFDIR: marked("a folder"),
    stat.S_IFIFO: marked("a named pipe"),
    stat.S_IFSOCK: marked("a socket"),
    stat.S_IFCHR: marked("a device"),
    stat.S_IFBLK: marked("a device"),
}


Change = tuple[Path, bytes | None, bytes]
"""A file, the bytes that it must still hold or `None` for no file, and its new bytes."""


class NotWritten(Exception):
    def __init__(self, path: Path, error: OSError) -> None:
        super().__init__(path, error)
        self.path, self.error = path, error


class Changed(ToolError):
    """Raised when somebody else changed the file between the reading and the writing of it."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def size(number: int) -> str:
    """A size as text: `950 B`, `8.2 KB`, `5.0 MB`."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)):
        if number >= scale:
            return f"{number / scale:.1f} {unit}"
    return f"{number} B"


def without_links(folder: Path, path: str) -> Path | None:
    """The file's absolute path, if it exists and is real as it is written. That takes a quarter of `resolve`'s time."""
    if not (plain := _plain(folder, path)):
        return None
    try:
        for step in plain[1]:
            if stat.S_ISLNK(os.lstat(step).st_mode):
                return None
    except (OSError, ValueError):
        return None
    return plain[0]


@lru_cache(maxsize=64)
def _plain(folder: Path, path: str) -> tuple[Path, tuple[str, ...]] | None:
    """A POSIX path with no `~` or `..`, and each of its beginnings. Windows has other ways to alias a file."""
    if os.name != "posix" or len(path) > _LONGEST_PATH or "~" in path:
        return None
    root, *names = (whole := folder / path).parts
    return (whole, tuple(accumulate(f"/{name}" for name in names))) if root == "/" and ".." not in names else None


def is_inside(path: Path, folder: Path) -> bool:
    """`path.is_relative_to(folder)` for absolute paths, in a twentieth of its time. Each tool call asks often."""
    return os.path.normcase(f"{path}{os.sep}").startswith(os.path.normcase(f"{folder}".rstrip(os.sep) + os.sep))


def may_be_inside(path: Path, folder: Path) -> bool:
    """`is_inside` on a disk that ignores case, as a Mac's does. It is for guards, which must not miss a spelling."""
    return _folded(f"{path}{os.sep}").startswith(_folded(f"{folder}".rstrip(os.sep) + os.sep))


def native_path(text: str) -> str:
    """A path as the system spells it. On Windows, Git Bash has `/c/work` for `C:/work`, and `/tmp` for TEMP."""
    if os.name != "nt" or not (mount := _BASH_MOUNT.match(text)):
        return text
    import tempfile

    start = tempfile.gettempdir() if mount[1] == "tmp" else f"{mount[1].upper()}:"
    return f"{start}/{text[mount.end() :]}"


def is_bashs_own(text: str) -> bool:
    """Whether only Git Bash knows where a path leads, as for its `/usr`, or for `/c/..`, which is its root."""
    if os.name != "nt" or not text.startswith(("/", "\\")):
        return False
    return not _BASH_MOUNT.match(text) or ".." in text.replace("\\", "/").split("/")


class Spellings:
    """Finds how names are spelled on disk, where the file system ignores case. It reads each folder once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._names: dict[Path, frozenset[str]] = {}

    def of(self, path: str) -> str:
        """The path with each name that exists as its folder lists it."""
        parts = Path(path).parts
        folder = self._root
        spelled = []
        for part in parts:
            spelled.append(self._listed(folder, part))
            folder /= part
        return path if tuple(spelled) == parts else Path(*spelled).as_posix()

    def _listed(self, folder: Path, name: str) -> str:
        # Only where another spelling leads somewhere too is the folder worth reading.
        if not any(os.path.lexists(folder / other) for other in _respellings(name)) or not os.path.lexists(
            folder / name
        ):
            return name
        if folder not in self._names:
            try:
                self._names[folder] = frozenset(child.name for child in folder.iterdir())
            except OSError:
                return name
        if name in self._names[folder]:
            return name
        return next((other for other in self._names[folder] if _folded(other) == _folded(name)), name)


def as_on_disk(root: Path, real: Path) -> Path:
    """A real path, with its names inside `root` spelled as their folders list them."""
    if any(os.access(other, os.F_OK) for other in _respelled_steps(root, real)):
        return root / Spellings(root).of(name_in(root, real))
    return real


@lru_cache(maxsize=64)
def _respelled_steps(root: Path, real: Path) -> list[str]:
    """Each beginning of the path inside `root`, with another spelling of its last name."""
    folder, found = str(root), []
    for name in real.parts[len(root.parts) :] if is_inside(real, root) else ():
        found += [os.path.join(folder, other) for other in _respellings(name)]  # noqa: PTH118
        folder = os.path.join(folder, name)  # noqa: PTH118
    return found


def _respellings(name: str) -> set[str]:
    return {name.swapcase(), unicodedata.normalize("NFD", name)} - {name}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def name_in(root: Path, path: Path) -> str:
    """A real path as it is shown: relative to the project, if it is inside."""
    return ("/".join(path.parts[len(root.parts) :]) or ".") if is_inside(path, root) else path.as_posix()


def open_regular(path: Path, name: str) -> BinaryIO:
    """Open a file only if it is regular: opening a pipe blocks, and opening a device can act on it."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        advice = (
            Message("Use list_dir to see what it holds.")
            if stat.S_ISDIR(mode)
            else Message("File tools leave it alone.")
        )
        kind = Message(_KINDS.get(stat.S_IFMT(mode), marked("special")))
        raise ToolError("{name} is {kind}, not a regular file. {advice}", name=name, kind=kind, advice=advice)
    return path.open("rb")


def load(path: Path, name: str, limit: int) -> bytes | None:
    """Read all of a file that is to be changed, or return `None` if there is none."""
    try:
        with open_regular(path, name) as file:
            status = os.fstat(file.fileno())
            if (length := status.st_size) > limit:
                raise ToolError(
                    "{name} is {size}, over the limit of {limit}. Change it with a command.",
                    name=name,
                    size=size(length),
                    limit=size(limit),
                )
            # Root may write to anything, so the mode is asked too.
            if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
                raise ToolError("{name} is read-only. Ask the user whether it may be made writable.", name=name)
            return file.read()
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise ToolError("A part of the path {name} is a file, not a folder. Choose another path.", name=name) from None


def fold_name(name: str) -> str:
    """One spelling for names that look the same. macOS puts U+202F into a screenshot's, and splits accents off."""
    return name if name.isascii() else _ODD_SPACE.sub(" ", unicodedata.normalize("NFC", name)).replace("’", "'")


def respelled(path: str, root: Path) -> str:
    """The path without stray line breaks, and with each missing name replaced by the only one that looks the same.

    Raises `ToolError` for a line break inside a path that does not exist.
    """
    if _is_plain(path) or os.path.lexists(root / path):
        return path
    path = re.sub(r"\A\s*[\r\n]\s*|[ \t]*[\r\n]\s*\Z", "", path)
    names = path.split("/")
    for at, name in enumerate(names):
        here = root / os.path.expanduser("/".join(names[: at + 1]))  # noqa: PTH111
        if _is_plain(name) or os.path.lexists(here):
            continue
        if "\n" in name or "\r" in name:
            raise ToolError("The path {path!r} has a line break in it. Give one path, on one line.", path=path[:200])
        with contextlib.suppress(OSError, ValueError):
            alike = [other.name for other in here.parent.iterdir() if fold_name(other.name) == fold_name(name)]
            names[at] = alike[0] if len(alike) == 1 else name
    return "/".join(names)


def _is_plain(name: str) -> bool:
    """Whether it has no other spelling, or is left for the policy to refuse."""
    return len(name) > _LONGEST_PATH or "\0" in name or (name.isascii() and set(name).isdisjoint(" '\r\n"))


def replace(path: Path, before: bytes | None, after: bytes) -> None:
    """Write beside the file and rename, so that a crash leaves the old bytes or the new.

    Raises `Changed` unless the file still holds `before`. Other hard links to it keep the old bytes.
    """
    with contextlib.closing(Draft(path)) as draft:
        _publish(draft, _prepare(draft, path, before, after), path, before, after)


def replace_together(changes: Sequence[Change]) -> None:
    """`replace` for all the files or none. Every draft is written first, so a full disk stops it before any rename.

    Raises `NotWritten` in place of an `OSError`.
    """
    folders = new_folders(changes)
    done: list[Change] = []
    try:
        with contextlib.ExitStack() as stack:
            drafts = []
            for change in changes:
                draft = stack.enter_context(contextlib.closing(Draft(change[0])))
                drafts.append((draft, _prepare(draft, *change)))
            for change, (draft, renamable) in zip(changes, drafts, strict=True):
                _publish(draft, renamable, *change)
                done.append(change)
    except (OSError, ToolError) as error:
        stuck = [str(each[0]) for each in reversed(done) if not take_back(*each)]
        for folder in folders:
            with contextlib.suppress(OSError):
                folder.rmdir()
        if stuck:
            raise ToolError(
                "{change} was not written ({error}), and these files could not be put back, so they keep their "
                "edits: {stuck}. Tell the user.",
                change=change[0],
                error=error,
                stuck=", ".join(stuck),
            ) from None
        if isinstance(error, OSError):
            raise NotWritten(change[0], error) from None
        raise


def new_folders(changes: Sequence[Change]) -> list[Path]:
    """The folders that the changes would make, inner ones first."""
    above = {folder for path, before, _ in changes if before is None for folder in path.parents}
    return sorted((folder for folder in above if not os.path.lexists(folder)), reverse=True)


def take_back(path: Path, before: bytes | None, after: bytes) -> bool:
    """Undo a change, unless the file no longer holds `after`. Returns whether it did."""
    with contextlib.suppress(OSError, ToolError):
        if before is not None:
            replace(path, after, before)
            return True
        if path.read_bytes() == after:
            path.unlink()
            return True
    return False


def _prepare(draft: Draft, path: Path, before: bytes | None, after: bytes) -> bool:
    """Write the draft. Returns whether it can be renamed over the file."""
    if before is None:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return _write_draft(draft, None if before is None else path, after)
    except FileNotFoundError:
        raise Changed("{name} was removed while it was being written. Look for it again.", name=path.name) from None


def _publish(draft: Draft, renamable: bool, path: Path, before: bytes | None, after: bytes) -> None:
    with contextlib.ExitStack() as held:
        for seconds in _waits_for_lock(path, held):
            time.sleep(seconds)
        if load(path, path.name, len(before or b"") + 2**20) != before:
            raise Changed(
                "{name} changed while it was being written, and was left alone. Read it again.", name=path.name
            )
        if renamable:
            try:
                draft.publish()
                return
            except OSError as error:
                # A file that is mounted by itself, as into a container, cannot be renamed over.
                if error.errno != errno.EBUSY or before is None:
                    raise
        if path.stat().st_nlink > 1:
            raise ToolError(
                "{name} is a hard link that cannot be replaced by a file of its own, so a write would change its "
                "other names too. Nothing was changed. Ask the user about its owner and its folder's permissions.",
                name=path.name,
            )
        overwrite(path, before or b"", after)


@contextlib.asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    """Keep every Jace process from writing the file, while a program such as a formatter rewrites it."""
    with contextlib.ExitStack() as held:
        for seconds in _waits_for_lock(path, held):
            await asyncio.sleep(seconds)
        yield


@contextlib.asynccontextmanager
async def reserved(paths: Collection[Path]) -> AsyncIterator[None]:
    """Make other tool calls that write these files wait, in every Jace process, for the whole of one call."""
    deadline = time.monotonic() + _LOCK_SECONDS
    with contextlib.ExitStack() as held:
        for path in sorted(paths):
            # Where no lock file can be made, as on a full disk, `replace` still loses no edit.
            with contextlib.suppress(OSError):
                while not try_lock_file(path, held):
                    if time.monotonic() > deadline:
                        raise ToolError(
                            "Not run: another call is still writing {name}. Try again later.", name=path.name
                        )
                    await asyncio.sleep(_LOCK_POLL_SECONDS)
        yield


def _waits_for_lock(path: Path, held: contextlib.ExitStack) -> Iterator[float]:
    """Yields the seconds to sleep between tries, and ends once `held` holds the lock."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while not _try_lock(path.parent, held):
        if time.monotonic() > deadline:
            raise ToolError(
                "Another program has locked the folder of {name} for {lock_seconds} s. Try again.",
                name=path.name,
                lock_seconds=_LOCK_SECONDS,
            )
        yield _LOCK_POLL_SECONDS


def _try_lock(folder: Path, held: contextlib.ExitStack) -> bool:
    """Try to lock the folder itself, which outlasts a rename, needs no file, and holds for every user and home."""
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError), contextlib.ExitStack() as trial:
            descriptor = os.open(folder, os.O_RDONLY)
            trial.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            # A child that is being started shares the descriptor for a moment, so closing it may not unlock.
            trial.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            held.push(trial.pop_all())
            return True
    return try_lock_file(folder, held)  # Windows and NFS cannot lock a folder.


def try_lock_file(path: Path, held: contextlib.ExitStack) -> bool:
    """Try to lock a path against other Jace processes, until `held` is closed or this process ends."""
    import tempfile

    from filelock import FileLock, Timeout

    file = Path(tempfile.gettempdir(), f"jace-{digest(os.fsencode(path))}.lock")
    try:
        held.enter_context(FileLock(file, blocking=False))
    except Timeout:
        return False
    if sys.platform != "win32":  # There filelock removes it.
        held.callback(file.unlink, missing_ok=True)
    return True


def _write_draft(draft: Draft, original: Path | None, data: bytes) -> bool:
    """Write the draft. False if it cannot replace the original, which has another owner or a read-only folder."""
    old = original.stat() if original else None
    try:
        written = draft.write(data, 0o600 if old else 0o666)
        if original and old:
            new = written.stat()
            if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                shutil.chown(written, old.st_uid, old.st_gid)
            shutil.copystat(original, written)
            os.utime(written)
            # Python's bytecode cache takes a file of the same size and second for unchanged.
            second = int(old.st_mtime) + 1
            if original.suffix == ".py" and len(data) == old.st_size and second > time.time():
                os.utime(written, (second, second))
    except PermissionError:
        if not old:
            raise
        return False
    return True
