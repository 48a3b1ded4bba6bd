"""Saves the state of the whole project, or of single paths, and copes when that cannot be done."""

import os
import stat
import time
from collections.abc import Callable, Iterable
from threading import Event

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.settings.config import Config
from jace.agent_core.undo.side_git import NoGit
from jace.agent_core.undo.store import Store
from jace.agent_core.undo.tree import (
    REPOSITORY,
    Budget,
    Entry,
    Listing,
    Scanner,
    TooLarge,
    content_of,
    entry_of,
    in_history,
)

_MOST_IN_FOLDER = 500


class Camera:
    def __init__(self, config: Config, store: Store, tell: Callable[[Notice], object]) -> None:
        self.config = config
        self.fallback = ""
        """Why only edited files are saved."""
        self.failure = ""
        """Why the newest snapshot failed."""
        self._store = store
        self._tell = tell

    @property
    def scanner(self) -> Scanner:
        config = self.config
        own = [config.home, *map(config.folder, type(config.settings.folders).model_fields)]
        return Scanner(self._store.root, config.settings.snapshots.exclude, [folder.resolve() for folder in own])

    @property
    def trouble(self) -> str:
        if self.fallback:
            return f"only edited files are saved, because {self.fallback}"
        return self.failure and f"a snapshot failed: {self.failure}"

    def whole(self, turn: str, message: str, stop: Event | None = None) -> Listing:
        """Where there is no snapshot, the project itself is a skipped folder, so nothing in it counts as changed."""
        try:
            if not self.fallback:
                listing, self.failure = self._snapshot(turn, message, stop), ""
                return listing
        except (TooLarge, NoGit) as reason:
            if not (stop and stop.is_set()):
                self.fallback = str(reason)
                text = (
                    f"There are no snapshots, because {reason}. Jace saves only the files that it edits, "
                    "or that a command names, so other changes by commands cannot be undone."
                )
                self._tell(Notice(level="warning", text=text))
        except (JaceError, OSError) as error:
            if not self.failure:
                text = f"A snapshot failed, so changes by commands may not be undoable. {error}"
                text += "\nIf the store is damaged, /snapshot clean starts it afresh."
                self._tell(Notice(level="error", text=text))
            self.failure = str(error)
        return {"": Entry(stat.S_IFDIR, skipped=self.trouble)}

    def only(self, turn: str, paths: Iterable[str], file_bytes: int) -> Listing:
        """These paths, ignored or not, and what is in those that are small folders."""
        listing: Listing = {}
        for path in paths:
            if entry := self.peek(path, file_bytes):
                listing[path] = entry
                if entry.is_folder and not entry.skipped:
                    listing |= self._inside(path, entry, file_bytes)
        for path, entry in listing.items():
            if not (entry.skipped or entry.is_folder):
                try:
                    data = content_of(self._store.root / path, entry.mode)
                    listing[path] = entry._replace(blob=self._store.keep(turn, data))
                except (JaceError, OSError) as error:
                    listing[path] = entry._replace(skipped=f"saving it failed ({error})")
        return listing

    def peek(self, path: str, file_bytes: int = 0) -> Entry | None:
        """One path, with nothing saved."""
        try:
            return entry_of(os.lstat(self._store.root / path), file_bytes, REPOSITORY if in_history(path) else "")
        except (OSError, ValueError):
            return None

    def _inside(self, path: str, folder: Entry, file_bytes: int) -> Listing:
        try:
            listing = self.scanner.scan(Budget(_MOST_IN_FOLDER, file_bytes), path)
            if _size(listing) <= file_bytes:
                return listing
        except TooLarge:
            pass
        return {path: folder._replace(skipped="it holds too much to save")}

    def _snapshot(self, turn: str, message: str, stop: Event | None) -> Listing:
        root, settings = self._store.root, self.config.settings.snapshots
        if self.config.origin.user_home.resolve().is_relative_to(root):
            raise TooLarge("the folder is or holds your home folder")
        began = time.time_ns()
        budget = Budget(settings.max_files, settings.max_file_bytes, settings.max_seconds, time.monotonic(), stop)
        listing = self.scanner.scan(budget)
        if _size(listing) > settings.max_bytes:
            raise TooLarge("the files take more than snapshots.max_bytes")
        self._store.snapshot(turn, message, listing, began, budget)
        return listing


def _size(listing: Listing) -> int:
    return sum(entry.size for entry in listing.values() if not entry.skipped)
