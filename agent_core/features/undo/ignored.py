"""Copies of what snapshots leave out, made before a program runs, since it may remove them without naming them."""

import contextlib
import os
import sys
import time
from collections.abc import Collection

from jace.agent_core.errors import JaceError
from jace.agent_core.events.changes import blob_id
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.features.undo.snapshotter import MOST_BYTES_AT_RISK, MOST_FILES_AT_RISK, Snapshotter
from jace.agent_core.features.undo.store import IGNORED_FOLDER, is_settled
from jace.agent_core.features.undo.tree import Budget, Entry, Listing, TooLarge, content_of, within
from jace.agent_core.secrets.files import is_secret_path

_SHARE = 10
"""They may take one part in this many of `snapshots.max_bytes`, and their earlier versions twice that."""


class IgnoredFiles:
    """The copies lie apart from the turns, so that a build which is made again and again pushes no turn out.

    Files of secrets are not written anywhere on a mere chance. They are held in memory.
    """

    def __init__(self, snapshotter: Snapshotter) -> None:
        self.too_large: set[str] = set()
        self._snapshotter, self._store = snapshotter, snapshotter.store
        self._copied: dict[str, list[int | str]] | None = None
        """By path, the stamp and id of each file as it was last copied."""
        self._secrets: dict[str, bytes] = {}
        self._found: set[str] = set()
        """The versions that were there before a program ran. They outlast those that a program may make again."""
        self._left: set[str] = set()
        """The versions that the last program left."""

    @property
    def _room(self) -> int:
        return self._snapshotter.config.table(SnapshotSettings).max_bytes // _SHARE

    def before(self, paths: Collection[str]) -> Listing:
        """Save these files and folders, the smallest first. Those that do not fit are added to `too_large`."""
        found = {path: self._list(path, entry) for path, entry in self._existing(set(paths) - self.too_large).items()}
        listing: Listing = {}
        room = self._room
        for size, path in sorted((_size(each), path) for path, each in found.items()):
            if found[path] and size <= room and len(listing) + len(found[path]) <= MOST_FILES_AT_RISK:
                listing |= found[path]
                room -= size
            else:
                self.too_large.add(path)
        self._found |= _versions(self._saved(listing)) - self._left
        return listing

    def after(self, paths: Collection[str], old: Listing) -> Listing:
        """The same paths as they now are. Of one that has grown too large, only the files that it had before."""
        listing: Listing = {}
        for path, entry in self._existing(paths).items():
            if not (found := self._list(path, entry)) or _size(found) > self._room:
                found = self._existing([each for each in old if within(each, [path])], self._room)
                # To take back a change to a file needs only the id of its new version.
                for name, each in found.items():
                    if each.skipped and 0 < each.size <= MOST_BYTES_AT_RISK:
                        with contextlib.suppress(OSError):
                            found[name] = each._replace(blob=blob_id(content_of(self._store.root / name, each.mode)))
            listing |= found
        if listing:
            self._left = _versions(self._saved(listing))
        return listing

    def hold(self, turn: str, paths: Collection[str], old: Listing, new: Listing) -> None:
        """Keep with a turn the versions of these changed files that nothing else would: secrets, and removed files."""
        for path in paths:
            for entry in filter(None, (old.get(path), new.get(path))):
                data = self._secrets.get(entry.blob)
                if data is None and path not in new and entry.blob:
                    data = self._store.read(entry.blob)
                if data is not None:
                    with contextlib.suppress(JaceError, OSError):
                        self._store.keep(turn, data)

    def _existing(self, paths: Collection[str], file_bytes: int = sys.maxsize) -> Listing:
        return self._snapshotter.existing(paths, file_bytes)

    def _list(self, path: str, entry: Entry) -> Listing:
        """It with all that it holds, or nothing if that is too many."""
        seconds = self._snapshotter.config.table(SnapshotSettings).max_seconds / _SHARE
        budget = Budget(MOST_FILES_AT_RISK, sys.maxsize, seconds, time.monotonic())
        try:
            return {path: entry} | (self._snapshotter.scanner().scan(budget, path, True) if entry.is_folder else {})
        except TooLarge:
            return {}

    def _saved(self, listing: Listing) -> Listing:
        if not listing:
            return listing
        store, began, present = self._store, time.time_ns(), set[str]()
        with contextlib.suppress(JaceError, OSError):
            self._copied = store.read_note(IGNORED_FOLDER) if self._copied is None else self._copied
            present = set(os.listdir(store.folder / IGNORED_FOLDER))  # noqa: PTH208 - `Path` is slow
        earlier, copied, wrote = self._copied or {}, dict[str, list[int | str]](), False
        for path, entry in list(listing.items()):
            if entry.is_folder or entry.skipped:
                continue
            stamp, blob = earlier.get(path, (0, ""))
            if stamp != entry.stamp or blob not in present:
                try:
                    data = content_of(store.root / path, entry.mode)
                    blob = blob_id(data)
                    if is_secret_path(store.root / path):
                        self._secrets[blob], listing[path] = data, entry._replace(blob=blob)
                        continue
                    if blob not in present:
                        store.keep_ignored(data)
                        wrote = True
                except (JaceError, OSError) as error:
                    if os.path.lexists(store.root / path):
                        listing[path] = entry._replace(skipped=self._snapshotter.failed(error))
                    else:
                        del listing[path]
                    continue
            listing[path] = entry._replace(blob=str(blob))
            if is_settled(entry, began):
                copied[path] = [entry.stamp, blob]
        with contextlib.suppress(JaceError, OSError):
            if copied != earlier:
                self._copied = copied
                store.write_note(IGNORED_FOLDER, copied)
            if wrote:
                store.trim_ignored(_versions(listing), 2 * self._room, self._found)
        return listing


def _versions(listing: Listing) -> set[str]:
    return {entry.blob for entry in listing.values()}


def _size(listing: Listing) -> int:
    return sum(entry.size for entry in listing.values())
