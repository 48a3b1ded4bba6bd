"""Gives each project a name that lasts when its folder is renamed or moved. The stores are keyed by these names.

A project's name is the path at which Jace first met it, and a subfolder's is that name with the rest of its path.
So nothing stored ever moves: one file, `projects.json`, records where each named folder is today.

A folder is known by its inode and its time of creation, which no repository can bring along. One that only stands in
for a missing project (a new clone at its path, or what arrived from another file system) gets a name of its own, and
keeps the missing one's as an earlier name. Trust and allow rules go by the own name alone.
"""

import os
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import Any

import msgspec

from jace.agent_core.errors import DamagedFile, SettingsError
from jace.agent_core.settings.state_file import StateFile

_OLDEST_FILES = 3
_FILES_LOOKED_AT = 200
# From statx(2). The structure is the same on every processor.
_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET = -100, 0x800, 256, 80


class Identity(msgspec.Struct, frozen=True):
    """What identifies a folder. Without the device's number, which can change with each mount."""

    inode: int
    born: int
    """When the folder was made, in nanoseconds, or 0 where the file system does not keep it."""
    git_born: int = 0
    """The same for its `.git` folder, since an emptied folder can take another clone."""

    @classmethod
    def of(cls, folder: Path) -> "Identity | None":
        try:
            inode, git = folder.stat().st_ino, folder / ".git"
            return cls(inode, birth_time(folder), birth_time(git) if git.is_dir() else 0)
        except OSError:
            return None

    def matches(self, other: "Identity | None") -> bool:
        if other is None or (self.inode, self.born) != (other.inode, other.born):
            return False
        return self.git_born == other.git_born or not (self.git_born and other.git_born)


class Project(msgspec.Struct):
    """One entry of `projects.json`."""

    name: str
    path: str
    """Where the project is, or empty while it is missing."""
    identity: Identity
    witnesses: dict[str, int] = {}
    """The times of its oldest files, which a move to another file system keeps."""
    earlier_names: list[str] = []
    """The names of the missing projects that it stands in for, the latest first."""
    earlier_paths: list[str] = []
    changed: int = 0
    """Where there is no time of creation, the last change to it that Jace has seen. All in a new folder is newer."""

    def is_at(self, folder: str) -> bool:
        if not (folder and self.identity.matches(Identity.of(Path(folder)))):
            return False
        return not self.changed or any(time <= self.changed for time in _change_times(Path(folder)))


class ProjectNames:
    """What `projects.json` held when it was read."""

    def __init__(self, projects: list[Project] | None = None) -> None:
        self._projects = projects or []

    @classmethod
    def read(cls, state: Path) -> "ProjectNames":
        file = _file(state)
        return cls(_parsed(file, file.read()))

    @classmethod
    def updated(cls, state: Path, root: Path, tops: set[Path]) -> "ProjectNames":
        """The names, with `root` and the folders above it recorded. Only a new or moved project causes a write."""
        names, file = cls.read(state), _file(state)
        if names._recognise(root, tops):
            try:
                with file.edit() as data:
                    # Another Jace may have been quicker.
                    names = cls(_parsed(file, data))
                    names._recognise(root, tops)
                    data["projects"] = msgspec.to_builtins(names._projects)
            except DamagedFile:
                raise
            except SettingsError:
                # On a full or read-only disk, each start comes to the same names again.
                pass
        return names

    def of(self, path: Path) -> tuple[Path, ...]:
        """The names of a file or folder: its own, then the earlier ones."""
        project = self._holding(path)
        if project is None:
            return (path,)
        return tuple(name / path.relative_to(project.path) for name in map(Path, _names(project)))

    def folder_named(self, name: Path) -> Path | None:
        """Where that folder is today, or `None` if it is missing and nothing stands in for it."""
        places = {known: project.path for project in self._projects if project.path for known in _names(project)}
        start = next((start for start in (name, *name.parents) if str(start) in places), None)
        folder = places[str(start)] / name.relative_to(start) if start else name
        return folder if name in self.of(folder) else None

    def is_stray(self, name: Path) -> bool:
        """Whether this is the path of a folder that went away before it was recorded."""
        return not (os.path.lexists(name) or self._is_taken(str(name)) or self._holding(name))

    def inside(self, folder: Path) -> tuple[str, ...]:
        """The prefixes of the names of all that is in this folder."""
        inner = (it for it in self._projects if it.path.startswith(f"{folder}{os.sep}"))
        return (*map(str, self.of(folder)), *(name for project in inner for name in _names(project)))

    def earlier_paths(self, folder: Path) -> list[Path]:
        project = self._holding(folder)
        return [path / folder.relative_to(project.path) for path in map(Path, project.earlier_paths)] if project else []

    def _holding(self, path: Path) -> Project | None:
        places = {project.path: project for project in self._projects}
        return next((places[str(folder)] for folder in (path, *path.parents) if str(folder) in places), None)

    def _recognise(self, root: Path, tops: set[Path]) -> bool:
        """Record `root` and the folders above it. Returns whether anything changed."""
        before = msgspec.to_builtins(self._projects)
        for folder in (*reversed(root.parents), root):
            if identity := Identity.of(folder):
                self._recognise_folder(folder, identity, folder in tops)
        return bool(msgspec.to_builtins(self._projects) != before)

    def _recognise_folder(self, folder: Path, identity: Identity, is_top: bool) -> None:
        here = next((project for project in self._projects if project.path == str(folder)), None)
        project = (
            here if here and here.identity.matches(identity) and (identity.born or here.is_at(here.path)) else None
        )
        if here and not project and (renamed := _find_renamed(here)):
            self._move(here, renamed)
            here = None
        # Without a time of creation, the same inode elsewhere may be one that was used again.
        if not project and identity.born:
            alike = (other for other in self._projects if other.identity.matches(identity))
            if project := next((other for other in alike if not other.is_at(other.path)), None):
                self._take_back_names(project)
                self._move(project, folder)
        if not project:
            inherited = [str(name / folder.name) for name in self.of(folder.parent)]
            if not (here or is_top or self._is_taken(inherited[0])):
                return
            project = self._add(folder, identity, inherited, here or self._find_by_file_times(folder))
        project.identity = msgspec.structs.replace(identity, git_born=identity.git_born or project.identity.git_born)
        project.changed = 0 if identity.born else max([project.changed, *_change_times(folder)])
        if is_top and not _has_file_times(folder, project.witnesses):
            project.witnesses = _oldest_file_times(folder)

    def _add(self, folder: Path, identity: Identity, inherited: list[str], missing: Project | None) -> Project:
        name, *earlier = inherited
        if missing or self._is_taken(name):
            numbered = (f"{inherited[0]}#{identity.born or identity.inode:x}-{number}" for number in count(1))
            name, earlier = next(free for free in numbered if not self._is_taken(free)), []
        project = Project(name, str(folder), identity, earlier_names=earlier)
        if missing:
            self._move(missing, folder)
            project.earlier_names, project.earlier_paths = _names(missing), list(missing.earlier_paths)
            missing.path, missing.earlier_names = "", []
        self._projects.append(project)
        return project

    def _is_taken(self, name: str) -> bool:
        return any(name in _names(project) for project in self._projects)

    def _find_by_file_times(self, folder: Path) -> Project | None:
        """A project that is gone from its path, and whose files are here. While it is still there, this is a copy."""
        files = _file_times(folder).items()
        alike = (it for it in self._projects if it.path and it.witnesses and it.witnesses.items() <= files)
        return next((it for it in alike if not it.is_at(it.path) and not _find_renamed(it)), None)

    def _take_back_names(self, project: Project) -> None:
        """Stop other projects from standing in for a missing one that has turned up."""
        for other in self._projects:
            if project.name in other.earlier_names:
                index = other.earlier_names.index(project.name)
                other.earlier_names, project.earlier_names = (
                    other.earlier_names[:index],
                    other.earlier_names[index + 1 :],
                )
                project.earlier_paths = list(dict.fromkeys([*project.earlier_paths, *other.earlier_paths, other.path]))
                project.earlier_paths = [path for path in project.earlier_paths if path]

    def _move(self, project: Project, folder: Path) -> None:
        """Record a project's new place, and that of the projects inside it."""
        if (old := project.path) == str(folder):
            return
        inside = [it for it in self._projects if old and it.path.startswith(old + os.sep) and not it.is_at(it.path)]
        moves = [(it, folder / Path(it.path).relative_to(old)) for it in inside]
        for moved, target in [(project, folder), *((it, target) for it, target in moves if os.path.lexists(target))]:
            for displaced in self._projects:
                if displaced.path == str(target):
                    displaced.path, displaced.earlier_paths = "", [*displaced.earlier_paths, str(target)]
            paths = dict.fromkeys([*moved.earlier_paths, moved.path])
            moved.path, moved.earlier_paths = str(target), [path for path in paths if path not in ("", str(target))]


def unnamed_with_rules(state: Path) -> list[Path]:
    """While there is no record yet, the folders that have saved rules. Those must follow a move from the start."""
    if os.path.lexists(_file(state).path):
        return []
    with suppress(SettingsError):  # The policy reports a damaged file.
        keys = StateFile(state / "permissions.json").read()
        paths = (key.removeprefix("project:") for key in keys if key.startswith("project:"))
        return [Path(path) for path in paths if os.path.isdir(path)]  # noqa: PTH112 - Path raises where it may not look
    return []


def with_new_path(text: str, old: Path | str, new: Path | str) -> str:
    """The text with each mention of the folder `old`, or of a path in it, changed to `new`."""
    return re.sub(rf"(?<![^\s('\"=`]){re.escape(str(old))}(?![^\s)'\"`/\\])", lambda _: str(new), text)


def _names(project: Project) -> list[str]:
    return [project.name, *project.earlier_names]


def _find_renamed(project: Project) -> Path | None:
    """Where the project is, if it was renamed within its parent folder, as most are."""
    with suppress(OSError), os.scandir(Path(project.path).parent) as entries:
        for entry in entries if project.identity.born else ():
            if entry.inode() == project.identity.inode and project.is_at(entry.path):
                return Path(entry.path)
    return None


def _change_times(folder: Path) -> Iterator[int]:
    """When the folder, and what lies directly in it and its `.git`, last changed. No program can set those times."""
    for place in (folder, folder / ".git"):
        with suppress(OSError), os.scandir(place) as entries:
            yield place.lstat().st_ctime_ns
            if not place.is_symlink():
                yield from (
                    entry.stat(follow_symlinks=False).st_ctime_ns for entry in islice(entries, _FILES_LOOKED_AT)
                )


def _file_times(folder: Path) -> dict[str, int]:
    """The times of its files, or of those in `.git`. Whole seconds are left out: an archive may have set them."""
    start, times = ".git/" if os.path.isdir(folder / ".git") else "", {}  # noqa: PTH112 - Path raises where it may not look
    with suppress(OSError), os.scandir(folder / start) as entries:
        for entry in islice(entries, _FILES_LOOKED_AT):
            if entry.is_file(follow_symlinks=False) and (time := entry.stat().st_mtime_ns) % 1_000_000_000:
                times[start + entry.name] = time
    return times


def _oldest_file_times(folder: Path) -> dict[str, int]:
    times = _file_times(folder)
    # Git writes this file once, and rewrites the others.
    lasting = {name: time for name, time in times.items() if name == ".git/description"}
    return lasting or dict(sorted(times.items(), key=lambda pair: (pair[1], pair[0]))[:_OLDEST_FILES])


def _has_file_times(folder: Path, witnesses: dict[str, int]) -> bool:
    try:
        return bool(witnesses) and all((folder / name).lstat().st_mtime_ns == time for name, time in witnesses.items())
    except OSError:
        return False


def _file(state: Path) -> StateFile:
    return StateFile(state / "projects.json")


def _parsed(file: StateFile, data: dict[str, Any]) -> list[Project]:
    return file.shaped(data.get("projects", []), list[Project])


def birth_time(path: Path) -> int:
    """When a file was created, in nanoseconds, or 0 if unknown. Python's `stat` does not tell it on Linux."""
    if sys.platform != "linux":
        status = path.stat()
        return int(getattr(status, "st_birthtime", status.st_ctime if sys.platform == "win32" else 0) * 1e9)
    import ctypes

    answer, statx = ctypes.create_string_buffer(_STATX_SIZE), _statx()
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, answer):
        return 0
    (given,), (seconds, rest) = struct.unpack_from("I", answer), struct.unpack_from("qI", answer, _BTIME_OFFSET)
    return int(seconds * 1_000_000_000 + rest) if given & _STATX_BTIME else 0


@cache
def _statx() -> Any:
    """The C library's `statx`, or `None` if the library is too old."""
    import ctypes

    return getattr(ctypes.CDLL(None), "statx", None)
