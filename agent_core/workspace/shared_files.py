"""Finds the files that are hard links to a place outside the sandbox, where a write would change that place too.

Package managers, such as uv, pnpm, Bun and conda, install from their caches that way. It is the count of links that
decides, which no confined program can forge. Names only decide how much around such a file is kept with it.
"""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_MOST_MOUNTS = 100
"""Each costs every command some time."""
_SETTLED_NS = 2 * 10**9
"""A folder that changed this lately may change again and keep its time."""
_SCRATCH = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")
"""Where test runners and bundlers write in `node_modules`. They could not create these in a read-only one."""


class _Listing(NamedTuple):
    changed: int
    folders: list[str]
    linked: list[tuple[str, tuple[int, int], int]]
    """For each file with several links, its name, its device and inode, and their number."""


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
                if not known or known.changed != changed:
                    known = _read(folder, changed if changed < settled else 0)
            except PermissionError:
                yield Path(folder)
            except OSError:
                continue
            else:
                listings[folder] = known
                waiting += known.folders


def _read(folder: str, changed: int) -> _Listing:
    listing = _Listing(changed, [], [])
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    # A local clone shares its objects, but git must be able to add to them and repack them.
                    if not (entry.name == "objects" and folder.endswith("/.git")):
                        listing.folders.append(entry.path)
                elif status.st_nlink > 1 and entry.is_file(follow_symlinks=False):
                    listing.linked.append((entry.name, (status.st_dev, status.st_ino), status.st_nlink))
    return listing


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
