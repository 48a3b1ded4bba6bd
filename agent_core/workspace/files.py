"""Opening only what is safe to read, and replacing a file's bytes and nothing else about it."""

import contextlib
import hashlib
import os
import shutil
import stat
from pathlib import Path
from typing import BinaryIO

from jace.agent_core.errors import ToolError
from jace.agent_core.settings.atomic import Draft

_KINDS = {
    stat.S_IFDIR: "a folder",
    stat.S_IFIFO: "a named pipe",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def size(number: int) -> str:
    """`950 B`, `8.2 KB`, `5.0 MB`."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)):
        if number >= scale:
            return f"{number / scale:.1f} {unit}"
    return f"{number} B"


def is_inside(path: Path, folder: Path) -> bool:
    """`path.is_relative_to(folder)` for absolute paths, in a twentieth of its time. Each tool call asks often."""
    return os.path.normcase(f"{path}{os.sep}").startswith(os.path.normcase(f"{folder}".rstrip(os.sep) + os.sep))


def name_in(root: Path, path: Path) -> str:
    """A real path as it is shown: relative to the project, if it is inside."""
    return ("/".join(path.parts[len(root.parts) :]) or ".") if is_inside(path, root) else path.as_posix()


def open_regular(path: Path, name: str) -> BinaryIO:
    """Look before opening: opening a pipe blocks, and opening a device can act on it."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        advice = "Use list_dir to see what it holds." if stat.S_ISDIR(mode) else "File tools leave it alone."
        raise ToolError(f"{name} is {_KINDS.get(stat.S_IFMT(mode), 'special')}, not a regular file. {advice}")
    return path.open("rb")


def load(path: Path, name: str, limit: int) -> bytes | None:
    """All of a file that is to be changed, or `None` if there is none."""
    try:
        with open_regular(path, name) as file:
            status = os.fstat(file.fileno())
            if (length := status.st_size) > limit:
                raise ToolError(f"{name} is {size(length)}, over the limit of {size(limit)}. Change it with a command.")
            # Root may write to anything, so the mode is asked too.
            if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
                raise ToolError(f"{name} is read-only. Ask the user whether it may be made writable.")
            return file.read()
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise ToolError(f"A part of the path {name} is a file, not a folder. Choose another path.") from None


def missing(path: Path, name: str) -> ToolError:
    """The error for a path that is not there, with its likeliest neighbours."""
    from difflib import get_close_matches

    near: list[str] = []
    with contextlib.suppress(OSError):
        near = get_close_matches(path.name, [entry.name for entry in path.parent.iterdir()][:5000], cutoff=0.7)
    advice = f"Its folder has {', '.join(near)}." if near else "Look for it with glob_files."
    return ToolError(f"{name} does not exist. {advice}")


def replace(path: Path, before: bytes | None, after: bytes) -> None:
    """Write beside the file and rename, so that a crash leaves the old bytes or the new."""
    if before is None:
        path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(Draft(path)) as draft:
        renamable = _write_draft(draft, None if before is None else path, after)
        if load(path, path.name, len(before or b"") + 2**20) != before:
            raise ToolError(f"{path.name} changed while it was being written, and was left alone. Read it again.")
        if renamable:
            draft.publish()
        else:
            _overwrite(path, before or b"", after)


def _write_draft(draft: Draft, original: Path | None, data: bytes) -> bool:
    """False where a new file cannot stand in for the original: hard links, another owner, a closed folder."""
    old = original.stat() if original else None
    if old and old.st_nlink > 1:
        return False
    try:
        written = draft.write(data, 0o600 if old else 0o666)
        if original and old:
            new = written.stat()
            if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                shutil.chown(written, old.st_uid, old.st_gid)
            shutil.copystat(original, written)
            os.utime(written)
    except PermissionError:
        if not old:
            raise
        return False
    return True


def _overwrite(path: Path, before: bytes, after: bytes) -> None:
    def put(data: bytes) -> None:
        with path.open("r+b") as file:
            file.write(data)
            file.truncate()
            os.fsync(file.fileno())

    try:
        put(after)
    except OSError:
        put(before)
        raise
