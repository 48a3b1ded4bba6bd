"""Finds the files that are hard links to a place outside the sandbox, where a write would change that place too.

Package managers, such as uv, pnpm, Bun and conda, install from their caches that way. It is the count of links that
decides, which no confined program can forge. Names only decide how much around such a file is kept with it.

A local clone shares git's objects that way. Git must be able to add to their folders, and they are too many to mount
one by one, so each loose object is replaced by a copy of itself.
"""

import os
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from jace.agent_core.text.regex import regex

_MOST_MOUNTS = 100
"""Each costs every command some time."""
_SETTLED_NS = 2 * 10**9
"""A folder that changed this lately may change again and keep its time."""
_SCRATCH = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")
"""Where test runners and bundlers write in `node_modules`. They could not create these in a read-only one."""
_OBJECTS = regex(r".*\.git/(?:modules/.+/)?objects/(?:[0-9a-f]{2}|pack|info)")


class _Listing(NamedTuple):
    changed: int
    folders: list[str]
    linked: list[tuple[str, tuple[int, int], int]]
    """For each file with several links, its name, its device and inode, and their number."""
    sample: tuple[str, int] | None
    """One of git's objects in it, with its links. A later clone links them all, and leaves the folder as it is."""


class SharedFiles:
    def __init__(self) -> None:
        self.read_only: Sequence[Path] = ()
        """The shared files, or the folders of packages that hold them."""
        self.scratch: Sequence[Path] = ()
        """Folders within those that hold none, and stay writable."""
        self._listings: dict[str, _Listing] = {}

    def find(self, tops: Iterable[Path]) -> None:
        """Look through the writable folders, which blocks. Only those that changed since last time are read again."""
        tops = set(tops)
        listings: dict[str, _Listing] = {}
        kept = set(self._walk(tops, listings))
        self._listings = listings
        inside = Counter(inode for listing in listings.values() for _, inode, _ in listing.linked)
        done: list[str] = []
        for folder, listing in listings.items():
            names = [name for name, inode, links in listing.linked if links > inside[inode]]
            if names and listing.sample and not folder.endswith("/pack"):
                names = [name for name in names if not _unshared(Path(folder, name))]
            if not names or any(_is_kept_with(folder, each) for each in done):
                continue
            if (packages := _packages(folder, tops)) in kept:
                continue
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    status = path.lstat()  # A link may have gone since the folder was read.
                    if status.st_nlink > inside[status.st_dev, status.st_ino]:
                        kept.add(packages or path)
                        if packages:
                            done.append(f"{packages}/")
                            break
        self.read_only = _fewer(kept, tops)
        modules = [path for path in self.read_only if path.name == "node_modules" and str(path) in listings]
        scratch = {top / name for top in modules for name in _SCRATCH}
        scratch |= {Path(each) for top in modules for each in listings[str(top)].folders if Path(each).name[0] == "."}
        self.scratch = [path for path in scratch if not any(each.is_relative_to(path) for each in kept) and _made(path)]

    def _walk(self, tops: set[Path], listings: dict[str, _Listing]) -> Iterator[Path]:
        """Fill in the listings. Yields the folders that cannot be read, since they may hold anything."""
        waiting, settled = list(map(str, tops)), time.time_ns() - _SETTLED_NS
        while waiting:
            if (folder := waiting.pop()) in listings:
                continue
            try:
                changed, known = os.lstat(folder).st_ctime_ns, self._listings.get(folder)
                if not known or known.changed != changed or _was_cloned(known):
                    known = _read(folder, changed if changed < settled else 0)
            except PermissionError:
                yield Path(folder)
            except OSError:
                continue
            else:
                listings[folder] = known
                waiting += known.folders


def _read(folder: str, changed: int) -> _Listing:
    listing, holds_objects = _Listing(changed, [], [], None), ".git/" in folder and _OBJECTS.fullmatch(folder)
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    listing.folders.append(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    if status.st_nlink > 1:
                        listing.linked.append((entry.name, (status.st_dev, status.st_ino), status.st_nlink))
                    if holds_objects and not listing.sample:
                        listing = listing._replace(sample=(entry.path, status.st_nlink))
    return listing


def _was_cloned(listing: _Listing) -> bool:
    try:
        return bool(listing.sample and os.lstat(listing.sample[0]).st_nlink != listing.sample[1])
    except OSError:
        return True


def _unshared(path: Path) -> bool:
    """Put a copy in a file's place. Returns whether that worked. It follows no link that a command lays meanwhile."""
    with suppress(OSError), ExitStack() as held:
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        held.callback(os.close, folder)
        if os.readlink(f"/proc/self/fd/{folder}") != str(path.parent):  # noqa: PTH115
            return False

        def opener(name: str, flags: int) -> int:
            return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)

        draft = f"tmp_obj_{os.urandom(6).hex()}"  # Git clears such files away.
        with open(path.name, "rb", opener=opener) as old, open(draft, "xb", opener=opener) as new:
            try:
                status = os.fstat(old.fileno())
                shutil.copyfileobj(old, new)
                new.flush()
                os.chmod(new.fileno(), status.st_mode & 0o666)  # noqa: PTH101
                os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
                os.fsync(new.fileno())
                os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink(draft, dir_fd=folder)
                raise
        return True
    return False


def _packages(folder: str, tops: set[Path]) -> Path | None:
    """The outermost folder of installed packages that this one lies in."""
    found = inner = None
    for path in (Path(folder), *Path(folder).parents):
        if path in tops:
            break
        if path.name == "node_modules":
            # A store such as `.pnpm` leaves the rest of it free.
            found = inner if inner and inner.name.startswith(".") else path
        elif path.name == "site-packages" or os.path.isdir(f"{path}/conda-meta"):  # noqa: PTH112
            found = path
        inner = path
    return found


def _is_kept_with(folder: str, packages: str) -> bool:
    """The hidden folders of `node_modules` are no packages, so each is judged by itself."""
    return folder.startswith(packages) and not (packages.endswith("/node_modules/") and folder[len(packages)] == ".")


def _fewer(paths: set[Path], tops: set[Path]) -> list[Path]:
    """Where there are too many, the folders that hold the most of them stand in."""
    while len(paths) > _MOST_MOUNTS:
        files = [path for path in paths if path.name not in ("node_modules", "site-packages")]
        holding = Counter(folder for path in files for folder in path.parents if _is_below(folder, tops))
        if not (folders := [folder for folder, number in holding.items() if number > 1]):
            break
        best = max(folders, key=lambda folder: (holding[folder], len(folder.parts)))
        paths = {path for path in paths if not path.is_relative_to(best)} | {best}
    return sorted(paths)


def _is_below(folder: Path, tops: set[Path]) -> bool:
    return folder not in tops and not tops.isdisjoint(folder.parents)


def _made(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
        return not folder.is_symlink()
    return False
