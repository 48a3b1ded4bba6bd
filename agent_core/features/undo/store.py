"""One project's saved versions: snapshots in the side repository, and single files in a folder for each turn."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from jace.agent_core.errors import JaceError
from jace.agent_core.events.changes import blob_id
from jace.agent_core.events.data import Data
from jace.agent_core.features.undo.side_git import File, SideGit
from jace.agent_core.features.undo.tree import Budget, Entry, Listing, content_of
from jace.agent_core.settings.atomic import locked, make_private_folder, privately, replace, replacing
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.workspace.encoding import NO_HINTS, Hints

LATEST = "latest"
MARKER = "store.json"
RESTORING = "restoring"
"""The note that lies in the store while several files are being replaced."""


def store_folder(config: Config) -> Path:
    return config.folder("snapshots") / config.project_key


@dataclass(frozen=True)
class _Snapshot:
    """The next snapshot reads only the files that differ from these."""

    branch: str = LATEST
    commit: str = ""
    tree: str = ""
    began: int = 0
    files: Listing = field(default_factory=dict)

    def holds(self, path: str, entry: Entry) -> bool:
        # A file written again within one tick of the file system's clock keeps its stamp.
        tick = 50_000_000 if entry.touched % 1_000_000_000 else 2_000_000_000
        return path in self.files and self.files[path].stamp == entry.stamp and entry.touched + tick < self.began


class Store:
    """Several processes may share it; one object belongs to one thread. A turn's name is its branch's too."""

    def __init__(self, folder: Path, root: Path, hints: Callable[[Path], Hints] = lambda _: NO_HINTS) -> None:
        """`hints` says what the project knows of a file's encoding."""
        self.folder = folder
        self.root = root
        self.hints = hints
        self.git = SideGit(folder / "side.git", root)
        self._last = _Snapshot()
        self._kept: dict[str, Path] = {}

    def check(self) -> None:
        """Raises `SettingsError` for a store that a newer Jace made."""
        StateFile(self.folder / MARKER).read()

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        self._open()
        with locked(self.folder / "side.git"), contextlib.closing(self.git):
            yield

    def turns(self) -> list[Path]:
        """Oldest first."""
        found = {}
        for folder in self.folder.glob("turns/*"):
            with contextlib.suppress(FileNotFoundError):
                found[folder] = folder.stat().st_mtime_ns
        return sorted(found, key=found.__getitem__)

    def problem(self) -> str:
        """Why nothing can be saved here, or empty. It writes nothing."""
        try:
            self.check()
        except JaceError as error:
            return str(error)
        nearest = next(folder for folder in (self.folder, *self.folder.parents) if os.path.lexists(folder))
        return "" if os.access(nearest, os.W_OK) else f"{nearest} cannot be written to."

    def keep(self, turn: str, data: bytes) -> str:
        """Save one version of a file, with no need of git. Returns its id."""
        blob = blob_id(data)
        path = self.folder / "turns" / turn / blob
        if not (path.is_file() and path.read_bytes() == data):
            if not path.parent.is_dir():
                self._turn_folder(turn)
            # Not synced, since a command may wait for thousands. What a power cut spoils fails its hash.
            with replacing(path) as draft, open(draft, "xb", opener=privately) as file:
                file.write(data)
        self._kept[blob] = path
        return blob

    def read(self, blob: str) -> bytes | None:
        """`None` if it is gone or damaged."""
        for read in self._sources(blob) if blob.isalnum() else ():
            with contextlib.suppress(JaceError, OSError):
                if (data := read()) is not None and blob_id(data) == blob:
                    return data
        return None

    def snapshot(self, turn: str, message: str, listing: Listing, began: int, budget: Budget) -> None:
        """Save the listed files and fill in their ids. `began` is when the listing did. A failure leaves no commit."""
        with self.lock():
            self.git.sweep()
            last = self._trusted()
            onto = ""
            if turn != LATEST:
                os.utime(self._turn_folder(turn))
                onto = self.git.head(turn)
            commit, tree = self.git.commit(turn, message, last.tree, self._changed(last, listing, budget), onto)
            files = {path: entry for path, entry in listing.items() if entry.blob}
            self._last = _Snapshot(turn, commit, tree, began, files)

    def share(self) -> None:
        """Let the next process start from the newest snapshot."""
        with self.lock():
            if (last := self._last).commit and self.git.head(last.branch) == last.commit:
                self.git.point(LATEST, last.commit)
                self.write_note(LATEST, {**vars(last), "branch": LATEST})

    def write_note(self, name: str, note: dict[str, Any] | None) -> None:
        """`None` removes it."""
        if note is None:
            (self.folder / f"{name}.note").unlink(missing_ok=True)
        else:
            self._open()
            replace(self.folder / f"{name}.note", json.dumps(note, default=_plain).encode())

    def read_note(self, name: str) -> dict[str, Any]:
        self.check()
        try:
            return dict(json.loads((self.folder / f"{name}.note").read_bytes()))
        except (OSError, ValueError):
            return {}

    def _sources(self, blob: str) -> Iterator[Callable[[], bytes | None]]:
        """The cheapest first."""
        if blob in self._kept:
            yield self._kept[blob].read_bytes
        yield lambda: self.git.read(blob)
        for path in self.folder.glob(f"turns/*/{blob}"):
            # What was saved beside it is likely to be asked for next.
            self._kept |= {other.name: other for other in path.parent.iterdir()}
            yield path.read_bytes

    def _open(self) -> None:
        marker = StateFile(self.folder / MARKER)
        if not marker.read():
            with marker.edit() as data:
                data["project"] = str(self.root)

    def _turn_folder(self, turn: str) -> Path:
        self._open()
        make_private_folder(folder := self.folder / "turns" / turn)
        return folder

    def _trusted(self) -> _Snapshot:
        """Another process may have pruned what this one remembers. Only what a branch holds is sure to be whole."""
        if self._last.commit and self.git.head(self._last.branch) == self._last.commit:
            return self._last
        note = self.read_note(LATEST)
        with contextlib.suppress(AttributeError, KeyError, TypeError):  # There is none, or it is damaged.
            if self.git.head(LATEST) == note["commit"]:
                return _Snapshot(**{**note, "files": listing_from(note["files"])})
        return _Snapshot()

    def _changed(self, last: _Snapshot, listing: Listing, budget: Budget) -> Iterator[File]:
        wanted = {path: entry for path, entry in listing.items() if not (entry.skipped or entry.is_folder)}
        yield from ((path, 0, None) for path in last.files.keys() - wanted.keys())
        for path, entry in wanted.items():
            if last.holds(path, entry):
                listing[path] = last.files[path]
                continue
            budget.check()
            data = None
            try:
                data = content_of(self.root / path, entry.mode)
                listing[path] = entry._replace(blob=blob_id(data))
            except FileNotFoundError:
                del listing[path]
            except OSError as error:
                listing[path] = entry._replace(skipped=f"it cannot be read ({error.strerror})")
            yield path, entry.mode, data


def _plain(value: object) -> object:
    if isinstance(value, Data):
        return msgspec.to_builtins(value)
    return sorted(value) if isinstance(value, set) else vars(value)


def listing_from(stored: dict[str, list[Any]]) -> Listing:
    return {path: Entry(*fields) for path, fields in stored.items()}
