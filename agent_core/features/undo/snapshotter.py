"""Saves the state of the whole project, or of single paths, and copes when that cannot be done."""

import contextlib
import os
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.events.changes import blob_id
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.features.undo.side_git import NoGit
from jace.agent_core.features.undo.store import Store
from jace.agent_core.features.undo.tree import (
    REPOSITORY,
    Budget,
    Entry,
    Listing,
    Scanner,
    TooLarge,
    content_of,
    entry_of,
    in_history,
    parents,
    within,
)
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import Message, marked, tr
from jace.agent_core.workspace.files import Spellings, size

_MOST_IN_FOLDER = 500
MOST_FILES_AT_RISK = 20_000
MOST_BYTES_AT_RISK = 200_000_000
"""The most that is saved for one call beyond the snapshot. More would keep it waiting, and push older turns out."""
NOT_SAVED = "saving it failed"
_UNREADABLE = "it cannot be read ("
_ONLY_NAMED = marked(
    "Jace saves only the files that it edits, or that a command names, so other changes by commands cannot be undone."
)


def not_saved(failure: object) -> Message:
    """The reason for a file that could not be saved. In English it starts with `NOT_SAVED`."""
    return Message("saving it failed ({failure})", failure=failure)


class Snapshotter:
    def __init__(self, config: Config, store: Store, emit: Callable[[Notice], object]) -> None:
        self.config = config
        self.fallback: Exception | None = None
        """Why only edited files are saved."""
        self.failure: Exception | None = None
        """Why the newest snapshot failed."""
        self.added: tuple[Path, ...] = ()
        """The folders outside the project that the agents may write to."""
        self._scanners: dict[object, Scanner] = {}
        self._too_large: dict[Path, str] = {}
        self._reasons: dict[str, str] = {}
        self.store = store
        self._emit = emit

    def scanner(self, root: Path | None = None) -> Scanner:
        """A scanner for the project, or for an added folder. None goes into another, or into Jace's own folders."""
        config = self.config
        own = [config.home, *map(config.folder, config.settings.folders.__struct_fields__)]
        others = [self.store.root, *self.added] if root else []
        key = root or self.store.root, config.table(SnapshotSettings).exclude, (*map(Path.resolve, own), *others)
        if key not in self._scanners:
            self._scanners[key] = Scanner(*key)
        return self._scanners[key]

    @property
    def problem(self) -> Message:
        if self.fallback:
            return Message("only edited files are saved, because {fallback}", fallback=self.fallback)
        return Message("a snapshot failed: {failure}", failure=self.failure) if self.failure else Message("")

    def reason(self, skipped: str) -> Message:
        """Why an entry is skipped, for the user too. Entries hold it in English."""
        if (detail := skipped.removeprefix(_UNREADABLE)) != skipped:
            return Message("it cannot be read ({strerror})", strerror=Message.detail(detail.removesuffix(")")))
        return Message.both(skipped, self._reasons.get(skipped) or tr(skipped))

    def because(self, path: str | Message, skipped: str) -> Message:
        return Message("{path}: {reason}", path=path, reason=self.reason(skipped))

    def failed(self, error: Exception) -> str:
        """Why an entry is skipped that could not be saved."""
        return self._noted(not_saved(error))

    def _noted(self, reason: Message | JaceError) -> str:
        self._reasons[str(reason)] = reason.local
        return str(reason)

    def snapshot(self, turn: str, message: str, stop: Event | None = None) -> Listing:
        """Save the whole project. If that fails, it is listed as one skipped folder, so nothing counts as changed."""
        try:
            if not self.fallback:
                listing, self.failure = self._snapshot(turn, message, stop), None
                return listing
        except (TooLarge, NoGit) as reason:
            if not (stop and stop.is_set()):
                self.fallback = reason.with_traceback(None)
                text = tr(
                    "There are no snapshots, because {reason}. {only_named}", reason=reason, only_named=tr(_ONLY_NAMED)
                )
                self._emit(Notice(level="warning", text=text))
        except (JaceError, OSError) as error:
            if not self.failure:
                text = tr("A snapshot failed, so changes by commands may not be undoable. {error}", error=error)
                text += "\n" + tr("If the store is damaged, /snapshot clean starts it afresh.")
                self._emit(Notice(level="error", text=text))
            self.failure = error.with_traceback(None)
        return {"": Entry(stat.S_IFDIR, skipped=self._noted(self.problem))}

    def save_paths(self, turn: str, paths: Iterable[str], file_bytes: int) -> Listing:
        """Save these paths, ignored or not, and what is in those that are small folders."""
        listing: Listing = {}
        for path, entry in self.existing(paths, file_bytes).items():
            listing[path] = entry._replace(skipped=REPOSITORY) if in_history(path) else entry
            if entry.is_folder and not listing[path].skipped:
                listing |= self._inside(path, entry, file_bytes)
        return self.save(turn, listing)

    def list_unsaved(self, paths: Collection[str], snapshot: Listing) -> Listing:
        """All of these paths that the snapshot lacks: ignored, large or history. What is too much is marked skipped."""
        wanted = set(paths)
        lacking = {path for path in wanted if path not in snapshot}
        lacking |= {path for path, entry in snapshot.items() if entry.skipped and within(path, wanted)}
        tops = sorted(path for path in lacking if lacking.isdisjoint(parents(path)))
        most = min(MOST_BYTES_AT_RISK, self.config.table(SnapshotSettings).max_bytes // 2)
        too_much = Message(
            "more than {size} or {files_at_risk:,} files would have to be saved",
            size=size(most),
            files_at_risk=MOST_FILES_AT_RISK,
        )
        listing: Listing = {}
        scanner, used = self.scanner(), 0
        for path, entry in self.existing(tops, sys.maxsize).items():
            try:
                budget = Budget(MOST_FILES_AT_RISK - len(listing), sys.maxsize)
                budget.check(1)
                found = {path: entry} | (scanner.scan(budget, path, history=True) if entry.is_folder else {})
                if used + _size(found) > most:
                    raise TooLarge
                used += _size(found)
                listing |= found
            except TooLarge:
                listing[path] = entry._replace(skipped=self._noted(too_much))
        return listing

    def save(self, turn: str, listing: Listing) -> Listing:
        """Keep the bytes of these files, and fill in their ids. One that could be read but not kept has its id too."""
        for path, entry in listing.items():
            if not (entry.skipped or entry.is_folder):
                try:
                    data = content_of(self.store.root / path, entry.mode)
                except OSError as error:
                    listing[path] = entry._replace(skipped=f"{_UNREADABLE}{error.strerror})")
                    continue
                try:
                    listing[path] = entry._replace(blob=self.store.keep(turn, data))
                except (JaceError, OSError) as error:
                    listing[path] = entry._replace(blob=blob_id(data), skipped=self.failed(error))
        return listing

    def existing(self, paths: Iterable[str], file_bytes: int = 0) -> Listing:
        """Those of the paths that exist under exactly that name, with nothing saved."""
        listing: Listing = {}
        spellings = Spellings(self.store.root)
        for path in paths:
            with contextlib.suppress(OSError, ValueError):
                entry = entry_of(os.lstat(self.store.root / path), file_bytes)
                if spellings.of(path) == path:
                    listing[path] = entry
        return listing

    def _inside(self, path: str, folder: Entry, file_bytes: int) -> Listing:
        try:
            listing = self.scanner().scan(Budget(_MOST_IN_FOLDER, file_bytes), path)
            if _size(listing) <= file_bytes:
                return listing
        except TooLarge:
            pass
        return {path: folder._replace(skipped=marked("it holds too much to save"))}

    def _snapshot(self, turn: str, message: str, stop: Event | None) -> Listing:
        settings = self.config.table(SnapshotSettings)
        began = time.time_ns()
        budget = Budget(settings.max_files, settings.max_file_bytes, settings.max_seconds, time.monotonic(), stop)
        listing = self._scan(None, budget, settings.max_bytes)
        for folder in self.added:
            listing |= self._scan_added(folder, budget, settings.max_bytes // 2 - _size(listing))
        self.store.snapshot(turn, message, listing, began, budget)
        return listing

    def _scan(self, added: Path | None, budget: Budget, room: int) -> Listing:
        if self.config.origin.user_home.resolve().is_relative_to(added or self.store.root):
            raise TooLarge("the folder is or holds your home folder")
        listing = self.scanner(added).scan(budget)
        if _size(listing) > room:
            raise TooLarge("the files take more than snapshots.max_bytes")
        return listing

    def _scan_added(self, folder: Path, budget: Budget, room: int) -> Listing:
        """An added folder's files, by absolute path. If it is over the caps, it alone is skipped from then on."""
        name = folder.as_posix()
        if folder not in self._too_large:
            try:
                listing = self._scan(folder, replace(budget, seconds=budget.seconds / 2), room)
                top = listing.pop("", Entry(stat.S_IFDIR))
                return {name: top} | {f"{name}/{path}": entry for path, entry in listing.items()}
            except TooLarge as reason:
                if budget.stop and budget.stop.is_set():
                    raise
                self._too_large[folder] = self._noted(reason)
                text = tr(
                    "There are no snapshots of {folder}, because {reason}. {only_named}",
                    folder=folder,
                    reason=reason,
                    only_named=tr(_ONLY_NAMED),
                )
                self._emit(Notice(level="warning", text=text))
        return {name: Entry(stat.S_IFDIR, skipped=self._too_large[folder])}


def _size(listing: Listing) -> int:
    return sum(entry.size for entry in listing.values() if not entry.skipped)
