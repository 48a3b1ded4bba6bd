"""The bytes behind versions, and how a change between two is shown."""

import os
import stat
from pathlib import Path
from typing import Self

from jace.agent_core.errors import JaceError
from jace.agent_core.events.changes import FileChange, Version, blob_id
from jace.agent_core.events.display import Display
from jace.agent_core.features.undo.store import Store
from jace.agent_core.features.undo.tree import content_of, entry_of
from jace.agent_core.text.decoding import fits
from jace.agent_core.text.language import marked, tr, tr_as
from jace.agent_core.workspace.diffs import Diff, unified
from jace.agent_core.workspace.encoding import NO_HINTS, decode
from jace.agent_core.workspace.files import Spellings

_LARGEST_READ = 200_000_000
_LARGEST_COMPARED = 2_000_000


class Gone(JaceError):
    def __init__(self) -> None:
        super().__init__(marked("its saved version is gone, by the caps on snapshots or by /snapshot clean"))


class Contents:
    """Reads versions: from the store, from the disk as `current` found it, or from `add`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.added: dict[str, bytes] = {}
        self.spellings = Spellings(store.root)
        self._on_disk: dict[str, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.git.close()

    def add(self, data: bytes) -> str:
        self.added[blob := blob_id(data)] = data
        return blob

    def current(self, name: str) -> Version | None:
        """What is at a path now. Behind a link to a folder there is nothing: that is another place.

        Where case is ignored, `a.txt` is not there while the folder lists `A.txt`.
        """
        path = self.store.root / name
        try:
            entry = entry_of(path.lstat(), _LARGEST_READ)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if Path(os.path.realpath(path.parent)) != path.parent or self.spellings.of(name) != name:
            return None
        if not (entry.is_folder or entry.skipped):
            entry = entry._replace(blob=blob_id(content_of(path, entry.mode)))
            self._on_disk[entry.blob] = path
        return entry.version

    def read(self, version: Version | None) -> bytes:
        if version is None or stat.S_ISDIR(version.mode):
            return b""
        data = self.added.get(version.blob)
        if data is None and (path := self._on_disk.get(version.blob)):
            try:
                data = content_of(path, version.mode)
            except OSError:
                data = None
        if data is None or blob_id(data) != version.blob:
            data = self.store.read(version.blob) if version.blob else None
        if data is None:
            raise Gone
        return data

    def change(self, path: str, before: Version | None, after: Version | None, counted: bool = True) -> FileChange:
        diff = self._diff(path, before, after) if counted else None
        shown = path.encode(errors="replace").decode()
        return FileChange(
            path=shown,
            raw_path=b"" if shown == path else os.fsencode(path),
            added=diff.added if diff else 0,
            removed=diff.removed if diff else 0,
            before=before,
            after=after,
        )

    def display(self, change: FileChange) -> Display:
        before, after = change.before, change.after
        diff = self._diff(change.exact_path, before, after)
        notes = [f"+{diff.added} −{diff.removed}" if diff else tr("not shown as text")]
        if any(version and stat.S_ISLNK(version.mode) for version in (before, after)):
            notes.append(tr_as("file", "link"))
        elif before and after and before.mode != after.mode:
            notes.append(tr("mode {old:o} → {new:o}", old=stat.S_IMODE(before.mode), new=stat.S_IMODE(after.mode)))
        return Display(
            verb=marked("Delete") if after is None else marked("Change") if before else marked("Create"),
            subject=change.path,
            path=change.path,
            note=", ".join(notes),
            kind="diff",
            body=diff.body if diff else "",
            added=diff.added if diff else 0,
            removed=diff.removed if diff else 0,
        )

    def _diff(self, path: str, before: Version | None, after: Version | None) -> Diff | None:
        """The diff of two versions. `None` for what is binary, huge or gone."""
        try:
            old, new = self.read(before), self.read(after)
            if max(len(old), len(new)) <= _LARGEST_COMPARED:
                is_utf8 = fits(old, "utf-8") and fits(new, "utf-8")
                hints = NO_HINTS if is_utf8 else self.store.hints(self.store.root / path)
                return unified(decode(old, path, hints)[0], decode(new, path, hints)[0])
        except JaceError:
            pass
        return None
