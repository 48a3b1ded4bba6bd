"""Lists a tree as it is on disk, and compares two such listings."""

import contextlib
import os
import stat
import time
from collections.abc import Collection, Iterator
from itertools import islice
from operator import attrgetter
from pathlib import Path
from threading import Event
from typing import NamedTuple

from msgspec import Struct, field

from jace.agent_core.errors import JaceError
from jace.agent_core.events.changes import Version
from jace.agent_core.text.language import marked
from jace.agent_core.workspace.files import name_in
from jace.agent_core.workspace.globs import IgnoreRules
from jace.agent_core.workspace.walk import (
    GENERATED,
    HISTORY,
    MOST_DEPTH,
    Parts,
    Rules,
    is_ignored,
    is_local_disk,
    with_rules,
)

REPOSITORY = marked("a repository's own files are not saved")
IGNORED = marked("it is ignored, so snapshots leave it out")
EXCLUDED = marked("snapshots.exclude leaves it out")
SPECIAL = marked("it is not a regular file")
OUTSIDE = marked("it is outside the project")
TOO_DEEP = marked("it is over 100 folders deep")
_MOST_STAMPED = 100
_STAMPED = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_GENERATED = ((0, IgnoreRules("/\n".join(GENERATED) + "/")),)


class Entry(NamedTuple):
    mode: int
    size: int = 0
    touched: int = 0
    """When it last changed in any way, in nanoseconds."""
    stamp: int = 0
    """A number that changes when the file does."""
    shared: bool = False
    blob: str = ""
    skipped: str = ""
    """Why its content is not saved. Of a skipped folder, what it holds is unknown."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def version(self) -> Version:
        return Version(mode=self.mode, blob=self.blob, shared=self.shared)


Listing = dict[str, Entry]
"""A tree's entries by path, with `/`, relative to the project. The project itself is the empty path."""


class TooLarge(JaceError):
    """Raised when a tree is over a cap, which the message names."""


class Budget(Struct, frozen=True):
    files: int
    file_bytes: int
    seconds: float = float("inf")
    started: float = 0.0
    stop: Event | None = None

    def check(self, listed: int = 0) -> None:
        if listed > self.files:
            raise TooLarge("the folder has over {files:,} files (snapshots.max_files)", files=self.files)
        if time.monotonic() - self.started > self.seconds or (self.stop and self.stop.is_set()):
            raise TooLarge("a snapshot takes over {seconds:g} s (snapshots.max_seconds)", seconds=self.seconds)


def entry_of(status: os.stat_result, file_bytes: int, skipped: str = "") -> Entry:
    mode, size = status.st_mode, status.st_size
    if stat.S_ISDIR(mode):
        return Entry(mode, skipped=skipped)
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return Entry(mode, skipped=SPECIAL)
    if size > file_bytes:
        skipped = skipped or marked("it is larger than snapshots.max_file_bytes")
    stamp = hash(_STAMPED(status))
    return Entry(mode, size, max(status.st_mtime_ns, status.st_ctime_ns), stamp, status.st_nlink > 1, "", skipped)


def content_of(path: Path, mode: int) -> bytes:
    """A file's bytes, or a link's target exactly as it is spelled."""
    return os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else path.read_bytes()  # noqa: PTH115


def parents(path: str) -> Iterator[str]:
    """The folders above a path, innermost first, without the project itself."""
    while path := path.rpartition("/")[0]:
        yield path


def in_history(path: str) -> bool:
    return not HISTORY.isdisjoint(path.lower().split("/"))


def within(path: str, others: Collection[str]) -> bool:
    return path in others or any(parent in others for parent in parents(path))


class _Folder(Struct):
    """One folder as it was listed."""

    stamp: int
    """A number that changes when anything directly in it does."""
    rules: Rules
    names: list[str]
    own_stamp: int = 0
    """The stamp of the folder itself, if it holds those names for as long as it has that."""
    entries: Listing = field(default_factory=dict)
    entered: list[str] = field(default_factory=list)
    sampled: list[str] = field(default_factory=list)
    """The skipped folders that get a `_quick_stamp`."""


class Scanner:
    """Lists a tree. Nested repositories are folders like any other, and the user's git settings do not count.

    Each scan asks the system about every file, but makes new entries only in the folders where an answer differs.
    """

    def __init__(self, root: Path, exclude: Collection[str], own: Collection[Path]) -> None:
        """`own` are the folders that Jace itself writes to."""
        self._root = root
        self._exclude = IgnoreRules("\n".join(exclude))
        self._own = {name for folder in own for name in (folder.as_posix(), name_in(root, folder))}
        self._folders: dict[str, _Folder] = {}
        self._is_local = is_local_disk(root)

    def excludes(self, path: str) -> bool:
        parts = path.split("/")
        depths = range(1, len(parts) + 1)
        folder = os.path.isdir(self._root / path)  # noqa: PTH112
        return any(self._exclude.ignores(parts[:depth], folder or depth < len(parts)) for depth in depths)

    def scan(self, budget: Budget, start: str = "", history: bool = False) -> Listing:
        """What is below `start`, where what is ignored counts too. `history` takes in each `.git`."""
        listing: Listing = {}
        folders: dict[str, _Folder] = {}
        waiting = [(start, () if start else with_rules(_GENERATED, self._root / ".git/info/exclude", 0))]
        while waiting:
            path, rules = waiting.pop()
            try:
                folder = folders[path] = self._list(path, rules, budget, whole=not start, history=history)
            except OSError as error:
                listing[path] = Entry(stat.S_IFDIR, skipped=f"it cannot be read ({error.strerror})")
                continue
            listing |= folder.entries
            for inner in folder.sampled:
                listing[inner] = listing[inner]._replace(stamp=_quick_stamp(str(self._root / inner)))
            waiting += [(inner, folder.rules) for inner in folder.entered]
            budget.check(len(listing))
        if not start:
            self._folders = folders
        return listing

    def _list(self, path: str, rules: Rules, budget: Budget, whole: bool, history: bool) -> _Folder:
        """`whole` says that the whole tree is being listed, so that ignore files count."""
        place = os.path.join(self._root, path)  # noqa: PTH118 - `Path` is slow
        folder, own_stamp = self._folders.get(path), _settled_stamp(place) if self._is_local else 0
        found = _statuses_of(place, folder.names) if folder and own_stamp and folder.own_stamp == own_stamp else None
        found = found or _statuses(place, budget.files + len(self._own) + 1)
        prefix, above = (f"{path}/", path.split("/")) if path else ("", [])
        if whole and ".gitignore" in found:
            rules = with_rules(rules, self._root / path / ".gitignore", len(above))
        stamp = hash((whole, history, budget.file_bytes, *found, *map(_STAMPED, found.values())))
        if folder and folder.stamp == stamp and folder.rules == rules:
            folder.own_stamp = own_stamp
            return folder
        folder = _Folder(stamp, rules, list(found), own_stamp if len(found) <= budget.files else 0)
        for name, status in found.items():
            inner, is_folder = prefix + name, stat.S_ISDIR(status.st_mode)
            if inner not in self._own:
                skipped = self._skips((*above, name), is_folder, rules, history)
                folder.entries[inner] = entry_of(status, budget.file_bytes, skipped)
                if is_folder and not skipped:
                    folder.entered.append(inner)
                elif is_folder and skipped != REPOSITORY and name not in GENERATED:
                    folder.sampled.append(inner)
        return folder

    def _skips(self, parts: Parts, folder: bool, rules: Rules, history: bool) -> str:
        if parts[-1].lower() in HISTORY and not history:
            return REPOSITORY
        if self._exclude.ignores(parts, folder):
            return EXCLUDED
        if folder and len(parts) > MOST_DEPTH:
            return TOO_DEEP
        return IGNORED if is_ignored(rules, parts, folder) else ""


def _statuses(folder: str, most: int) -> dict[str, os.stat_result]:
    found = {}
    with os.scandir(folder) as items:
        for item in islice(items, most):
            try:
                found[item.name] = item.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
    return found


def _settled_stamp(folder: str) -> int:
    """A folder's stamp, or 0 if it changed so lately that it could change again within one tick of the clock."""
    status = os.stat(folder)  # noqa: PTH116
    return hash(_STAMPED(status)) if status.st_ctime_ns < time.time_ns() - 2_000_000_000 else 0


def _statuses_of(folder: str, names: list[str]) -> dict[str, os.stat_result] | None:
    """As `_statuses`, in half the time. `None` if one of the names has gone."""
    handle = os.open(folder, getattr(os, "O_PATH", os.O_RDONLY))  # This wakes nobody who watches the folder.
    try:
        return {name: os.lstat(name, dir_fd=handle) for name in names}
    except FileNotFoundError:
        return None
    finally:
        os.close(handle)


def _quick_stamp(folder: str) -> int:
    """A stamp for a folder that is not saved, from the first things in it. It tells that undo will miss a change."""
    stamps: list[tuple[int, ...]] = []
    waiting = [folder]
    with contextlib.suppress(OSError):
        while waiting and len(stamps) < _MOST_STAMPED:
            for name, status in _statuses(folder := waiting.pop(), _MOST_STAMPED).items():
                stamps.append(_STAMPED(status))
                waiting += [f"{folder}/{name}"] if stat.S_ISDIR(status.st_mode) else []
    return hash(tuple(stamps))


def unequal(old: Listing, new: Listing) -> list[str]:
    """The paths whose entries differ in any way, or that only one listing has."""
    if old == new:
        return []
    return [path for path, entry in new.items() if old.get(path) != entry] + [path for path in old if path not in new]


def differences(old: Listing, new: Listing, looked_at: Collection[str]) -> list[str]:
    """The paths that changed. One that only came into view or left it, as by a new .gitignore, did not.

    `looked_at` were listed by name, with what they hold, whatever folder they are in.
    """

    def in_view(path: str, listing: Listing) -> bool:
        for name in (path, *parents(path), ""):
            if name != path and name in listing and listing[name].skipped and listing[name].is_folder:
                return False
            if name in looked_at:
                return True
        return not Path(path).is_absolute()

    def changed(path: str) -> bool:
        before, after = old.get(path), new.get(path)
        if before is None or after is None:
            return in_view(path, new if before else old)
        if not (before.skipped or after.skipped):
            return (before.mode, before.blob) != (after.mode, after.blob)
        if before.is_folder and after.is_folder:
            return bool(before.stamp and after.stamp) and before.stamp != after.stamp
        return before.stamp != after.stamp

    paths = sorted(path for path in unequal(old, new) if path and changed(path))
    explained = {parent for path in paths for parent in parents(path)}
    return [path for path in paths if not (path in explained and path in old and path in new and new[path].skipped)]
