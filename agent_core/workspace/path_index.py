"""The project's files and folders, listed in the background and searched by a few letters."""

import os
import threading
import time
from itertools import islice
from pathlib import Path

from jace.agent_core.text.fuzzy import Candidates
from jace.agent_core.workspace.walk import walk

_WAIT_SECONDS = 0.15
_EARLY_PATHS = 20_000
# A listing stands for this many times as long as it took: a small project is always fresh, a huge one seldom walked.
_LIFETIME = 10


class PathIndex:
    """A listing of paths relative to the project. Those of folders end with `/`."""

    def __init__(self, root: Path, most_files: int) -> None:
        self._root = root
        self._most_files = most_files
        self._listed: Candidates | None = None
        self._folders: set[str] = set()
        self._so_far: list[str] = []
        self._seconds = self._fresh_until = 0.0
        self._starting = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()

    def search(self, query: str, limit: int) -> tuple[list[str], bool]:
        """The best paths, and whether a listing is still under way. It may block briefly."""
        self._refresh()
        partial = not self._idle.is_set()
        candidates = self._listed or Candidates(sorted(self._so_far[:_EARLY_PATHS], key=_nearness))
        query = query.removeprefix("./")
        folder = query[: query.rfind("/") + 1]
        # Whoever names an ignored or outside folder wants to see inside it.
        if folder and folder not in self._folders and (entries := self._entries(folder)):
            candidates = Candidates(entries)
        return candidates.best(query, limit), partial

    def _refresh(self) -> None:
        with self._starting:
            if self._idle.is_set() and time.monotonic() >= self._fresh_until:
                self._idle.clear()
                threading.Thread(target=self._list, name="path index", daemon=True).start()
                if self._seconds < _WAIT_SECONDS:
                    self._idle.wait(_WAIT_SECONDS)

    def _list(self) -> None:
        started = time.monotonic()
        paths = self._so_far = []
        folders: set[str] = set()
        try:
            for parts in islice(walk(self._root, self._root, threading.Event()), self._most_files):
                path = folder = "/".join(parts)
                paths.append(path)
                while (folder := folder[: folder.rfind("/", 0, -1) + 1]) and folder not in folders:
                    folders.add(folder)
                    paths.append(folder)
            self._listed, self._folders = Candidates(sorted(paths, key=_nearness)), folders
        finally:
            self._seconds = time.monotonic() - started
            self._fresh_until = time.monotonic() + self._seconds * _LIFETIME
            self._idle.set()

    def _entries(self, folder: str) -> list[str]:
        try:
            with os.scandir(self._root / Path(folder).expanduser()) as scan:
                entries = [
                    folder + entry.name + ("/" if entry.is_dir() else "") for entry in islice(scan, _EARLY_PATHS)
                ]
        except (OSError, RuntimeError, ValueError):
            return []
        return sorted(sorted(entries), key=_nearness)


def _nearness(path: str) -> int:
    """A sort key: shallow before deep, and at each depth hidden last."""
    return 2 * path.count("/", 0, -1) + (path.startswith(".") or "/." in path)
