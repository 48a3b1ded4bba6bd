"""Tells whether anything in some folders has changed, which is far quicker than looking at each file."""

import os
import time
from collections.abc import Collection, Generator
from pathlib import Path

from watchfiles import Change, watch

from jace.agent_core.settings.atomic import draft_name, make_private_folder
from jace.agent_core.workspace.walk import is_local_disk

_SECONDS = 0.5
_Batch = set[tuple[Change, str]]


class Watch:
    """Watches a project's folders on a local Linux disk. Elsewhere it is never `quiet`.

    Events arrive on a thread, a little late. So each question makes a marker file and waits for its event, which
    Linux, unlike other systems, promises to deliver after those of all earlier changes.
    """

    def __init__(self, root: Path, markers: Path) -> None:
        """`markers` is a folder of Jace's own."""
        self._root, self._markers = root, markers
        self.usable = is_local_disk(root)
        self._watched: tuple[int, set[str]] | None = None
        """The inode of the project's folder, which can be replaced with no event, and the folders."""
        self._events: Generator[_Batch, None, None] | None = None

    def quiet(self, folders: Collection[str]) -> bool:
        """Whether nothing in these folders has changed since it was last asked."""
        return self.changes(folders) == set()

    def changes(self, folders: Collection[str]) -> set[str] | None:
        """What has changed in these folders since it was last asked, or `None` if that is not known."""
        if not self.usable:
            return None
        try:
            wanted = self._root.stat().st_ino, set(folders)
            if not (self._events and self._watched == wanted):
                self._start(folders)
                self._watched = wanted
                return None
            changes, is_whole = self._changes(self._events)
            # A folder that was removed and made again has lost its watch.
            if any(change != Change.modified and path in folders for change, path in changes):
                self.close()
            return {path for _, path in changes} if is_whole else None
        except (OSError, RuntimeError, UnicodeError) as error:
            # After any other error, as at the user's limit of watches, it leaves them to the editors for good.
            self.usable = isinstance(error, FileNotFoundError | TimeoutError)
            self.close()
            return None

    def _start(self, folders: Collection[str]) -> None:
        self.close()
        make_private_folder(self._markers)
        self._events = watch(
            self._markers,
            *folders,
            watch_filter=None,
            recursive=False,
            force_polling=False,
            step=1,
            rust_timeout=1,
            yield_on_timeout=True,
        )
        next(self._events)

    def close(self) -> None:
        if self._events:
            self._events.close()
        self._events = None

    def _changes(self, events: Generator[_Batch, None, None]) -> tuple[_Batch, bool]:
        """The changes, and whether they are surely all."""
        marker, deadline = self._markers / draft_name(), time.monotonic() + _SECONDS
        marker.touch()
        marker.unlink()
        batch: _Batch = set()
        changes: _Batch = set()
        is_whole = True
        # watchfiles can drop an event that arrives as it hands over a batch. Waiting for the marker's last event
        # leaves none behind, unless a batch of real changes came before that.
        while (Change.deleted, str(marker)) not in batch:
            if time.monotonic() > deadline:
                raise TimeoutError
            batch, is_whole = next(events), not changes
            changes |= {each for each in batch if not each[1].startswith(f"{self._markers}{os.sep}")}
        return changes, is_whole
