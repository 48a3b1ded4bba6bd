"""A project's files, kept current by reading again only the folders that have changed."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from jace.agent_core.errors import JaceError
from jace.agent_core.workspace.walk import Parts, walk

if TYPE_CHECKING:
    from jace.agent_core.features.code_index.watch import Watch

Stamp = tuple[int, int] | None
_UNSURE = (0, 0)
_CLOCK_TICK_NS = 50_000_000


@dataclass
class _Folder:
    stamp: Stamp
    files: list[str] = field(default_factory=list)


class Listing:
    def __init__(self, root: Path, wants: Callable[[Parts, bool], bool], most: int) -> None:
        """`wants` is asked about each path that is not ignored, and told whether it is a folder."""
        self._root, self._wants, self._most = root, wants, most
        self._folders: dict[str, _Folder] = {}
        self._rules: dict[str, Stamp] = {}
        """The ignore files that the listing depends on."""
        self._paths: list[str] = []

    def untouched(self, watch: "Watch") -> bool:
        """Whether no folder, and no file in one, has changed since the last call. If one may have, call `paths`."""
        return watch.quiet(self._folders.keys()) and bool(self._folders) and self._rules_hold()

    def paths(self) -> list[str]:
        """Relative to the project, in order."""
        if not (self._folders and self._rules_hold()):
            outer = [name for folder in (self._root, *self._root.parents) for name in _rule_files(folder)]
            self._rules = {path: _settled_stamp(path) for path in outer}
            self._folders = {}
            self._read(self._root)
        elif changed := [path for path, folder in self._folders.items() if _stamp(path) != folder.stamp]:
            for path in sorted(changed):
                rules = str(Path(path, ".gitignore"))
                if rules not in self._rules and _stamp(rules):
                    self._folders = {}
                    return self.paths()
                if path in self._folders:
                    self._read(Path(path))
        else:
            return self._paths
        self._paths = sorted(file for folder in self._folders.values() for file in folder.files)
        return self._paths

    def _rules_hold(self) -> bool:
        return all(_stamp(path) == was for path, was in self._rules.items())

    def _read(self, top: Path) -> None:
        """One folder, and all the folders below it that are new."""
        base, depth = top.relative_to(self._root).parts, len(self._root.parts)
        fresh = {base: _Folder(_settled_stamp(str(top)))}
        kept: set[str] = set()

        def enter(path: str) -> bool:
            if path in self._folders:
                kept.add(path)
            elif self._wants(parts := Path(path).parts[depth:], True):
                fresh[parts] = _Folder(_settled_stamp(path))
                return True
            return False

        wanted = not base or self._wants(base, True)
        count = sum(len(folder.files) for path, folder in self._folders.items() if path != str(top))
        for below in walk(self._root, top, Event(), enter) if wanted else ():
            if self._wants(parts := base + below, False):
                fresh[parts[:-1]].files.append("/".join(parts))
                if (count := count + 1) > self._most:
                    self._folders = {}
                    raise JaceError(
                        f"{self._root} has over {self._most:,} files to index. Start Jace in a project's own folder, "
                        "leave some out with search.exclude, or raise search.max_files."
                    )
        inside, staying = str(top) + os.sep, tuple(path + os.sep for path in kept)
        for gone in [path for path in self._folders if path.startswith(inside)]:
            if not (gone + os.sep).startswith(staying):
                del self._folders[gone]
        for parts, folder in fresh.items():
            path = os.sep.join((str(self._root), *parts))  # noqa: PTH118 (pathlib is slow for thousands)
            self._folders[path] = folder
            if stamp := _settled_stamp(rules := f"{path}{os.sep}.gitignore"):
                self._rules.setdefault(rules, stamp)


def _rule_files(folder: Path) -> tuple[str, str]:
    return str(folder / ".gitignore"), str(folder / ".git/info/exclude")


def _stamp(path: str) -> Stamp:
    try:
        found = os.stat(path)  # noqa: PTH116 (every search does this for every folder)
    except OSError:
        return None
    return max(found.st_mtime_ns, found.st_ctime_ns), found.st_ino


def _settled_stamp(path: str) -> Stamp:
    """What changed within this tick of the clock could change again unseen, so it is read once more."""
    stamp = _stamp(path)
    return _UNSURE if stamp and abs(time.time_ns() - stamp[0]) < _CLOCK_TICK_NS else stamp
