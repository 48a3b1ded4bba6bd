"""Which paths of a large project have been touched, so that git need not look at all the others."""

import os
import posixpath
import time
from collections.abc import Collection
from pathlib import Path
from threading import Event, Lock

from jace.agent_core.features.code_index.watch import Watch
from jace.agent_core.workspace.walk import GENERATED, HISTORY, walk

_ANYTHING = ""
"""The project's own folder, which stands among the paths when they may not be all."""
_MOST_PATHS = 200
_CLOCK_TICK_NS = 20_000_000
_NO_SOURCE = (*GENERATED, *HISTORY)


class Touched:
    """Collects paths until they are `seen`, so a cancel loses none. Only Linux tells them; see `Watch`."""

    def __init__(self, root: Path, markers: Path) -> None:
        self._root, self._watch = root, Watch(root, markers)
        self._folders: set[str] = set()
        self._listed_at, self._is_watched = 0, False
        self._ignored: set[str] = set()
        """Folders that are not worth watching."""
        self._paths: set[str] = set()
        self._lock = Lock()

    def paths(self, files: Collection[str]) -> set[str]:
        """The relative paths touched and not yet seen. `files` are those known so far, even in ignored folders."""
        with self._lock:
            changes = self._watch.changes(self._folders) if self._is_watched else None
            wanted = {path for path in changes or () if self._matters(path)}
            if any(path.endswith("/.gitignore") for path in wanted):
                self._folders, self._ignored = set(), set()
            is_short = changes is not None and self._folders and len(changes) <= _MOST_PATHS
            if is_short and not (wanted & self._folders or any(map(os.path.isdir, wanted))):
                self._paths.update(path.removeprefix(f"{self._root}/") for path in wanted)
            else:
                self._paths.add(_ANYTHING)
                self._watch_folders(files)
            return set(self._paths)

    def seen(self, paths: set[str], files: Collection[str]) -> None:
        with self._lock:
            self._paths -= paths
            if _ANYTHING in paths and self._folders and not self._holding(files) <= self._folders:
                self._folders, self._is_watched = set(), False

    def close(self) -> None:
        with self._lock:
            self._watch.close()

    def _matters(self, path: str) -> bool:
        if path in self._folders:
            return True
        is_named = path in self._ignored or posixpath.basename(path) in _NO_SOURCE
        return not (is_named and os.path.isdir(path))  # noqa: PTH112 - Path raises in a closed folder

    def _watch_folders(self, files: Collection[str]) -> None:
        if not self._watch.usable:
            return
        unknown = self._unknown_folders()
        if unknown is None or unknown:
            self._listed_at, found = time.time_ns() - _CLOCK_TICK_NS, self._holding(files)

            def enter(folder: str) -> bool:
                if wanted := posixpath.basename(folder) not in GENERATED:
                    found.add(folder)
                return wanted

            for _ in walk(self._root, self._root, Event(), enter):
                pass
            self._folders = set(filter(os.path.isdir, found))
            self._ignored = (self._ignored | (unknown or set())) - found
        self._watch.changes(self._folders)
        # A folder that was made before the watch began has sent no event.
        self._is_watched = self._unknown_folders() == set()

    def _unknown_folders(self) -> set[str] | None:
        """The folders that may have been made since they were listed. `None` if they all must be listed anew."""
        try:
            changed = [folder for folder in self._folders if os.lstat(folder).st_ctime_ns >= self._listed_at]
            inside = {
                str(path)
                for folder in changed
                for path in Path(folder).iterdir()
                if path.is_dir() and not path.is_symlink()
            }
        except OSError:
            return None
        return set(filter(self._matters, inside - self._folders)) if self._folders else None

    def _holding(self, files: Collection[str]) -> set[str]:
        """The folders that lead to these files."""
        found, level = {""}, set(files)
        while level := {path.rpartition("/")[0] for path in level} - found:
            found |= level
        return {f"{self._root}/{folder}".removesuffix("/") for folder in found}
