"""One project's saved versions, within their caps: snapshots in the side repository, and single files by turn."""

import contextlib
import json
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from jace.agent_core.errors import DamagedFile, JaceError
from jace.agent_core.events.changes import blob_id
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.features.undo.side_git import File, SideGit
from jace.agent_core.features.undo.tree import Budget, Entry, Listing, content_of, unequal
from jace.agent_core.settings.atomic import locked, make_private_folder, private_opener, replace, replacing
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.encoding import NO_HINTS, Hints
from jace.agent_core.workspace.walk import remove_folder

LATEST = "latest"
MARKER = "store.json"
RESTORING = "restoring"
"""The note that lies in the store while several files are being replaced."""
IGNORED_FOLDER = "ignored"
_DAY = 86_400


def store_folder(config: Config) -> Path:
    return config.folder("snapshots") / config.project_key


def is_settled(entry: Entry, read: int) -> bool:
    """Whether a change after it was `read` will show. One within a tick of the file system's clock keeps the stamp."""
    return entry.touched < read - (50_000_000 if entry.touched % 10**9 else 2_000_000_000)


class _Snapshot(Struct, frozen=True):
    """The last snapshot. The next reads only the files that differ from these."""

    branch: str = LATEST
    commit: str = ""
    tree: str = ""
    began: int = 0
    files: Listing = field(default_factory=dict)
    listed: Listing = field(default_factory=dict)
    """The listing as it came, without the files that were read. What is listed just so again is as it was."""

    def reuse(self, listing: Listing) -> tuple[Listing, Listing]:
        """Fill in the ids of the listed files that are as they were. Returns those, and the files that must be read."""
        same, stale = dict(self.files), Listing()
        for path in unequal(self.listed, listing):
            old, entry = same.pop(path, None), listing.get(path)
            if entry and entry.stamp and not entry.skipped:
                if old and old.stamp == entry.stamp and is_settled(entry, self.began):
                    same[path] = old
                else:
                    stale[path] = entry
        for path in same.keys() - listing.keys():
            del same[path]
        listing |= same
        return same, stale


class Store:
    """The folder of saved versions. Processes may share it, but not threads. A turn's name is its branch's too."""

    def __init__(self, folder: Path, root: Path, hints: Callable[[Path], Hints] = lambda _: NO_HINTS) -> None:
        """`hints` says what the project knows of a file's encoding."""
        self.folder = folder
        self.root = root
        self.hints = hints
        self.git = SideGit(folder / "side.git", root)
        self._last = _Snapshot()
        self._kept: dict[str, Path] = {}

    def check(self) -> None:
        """Raise `SettingsError` if a newer Jace made the store."""
        StateFile(self.folder / MARKER).read()

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        self._open()
        with locked(self.folder / "side.git"), contextlib.closing(self.git):
            yield

    def turns(self) -> list[Path]:
        """The turns' folders, oldest first."""
        found = {}
        for folder in self.folder.glob("turns/*"):
            with contextlib.suppress(FileNotFoundError):
                found[folder] = folder.stat().st_mtime_ns
        return sorted(found, key=found.__getitem__)

    def problem(self) -> Message:
        """Why nothing can be saved here, or empty. It writes nothing."""
        try:
            self.check()
        except JaceError as error:
            return Message.of(error)
        nearest = next(folder for folder in (self.folder, *self.folder.parents) if os.path.lexists(folder))
        return Message("" if os.access(nearest, os.W_OK) else "{folder} cannot be written to.", folder=nearest)

    def keep(self, turn: str, data: bytes) -> str:
        """Save one version of a file, with no need of git. Returns its id."""
        blob = blob_id(data)
        path = self.folder / "turns" / turn / blob
        if not (path.is_file() and path.read_bytes() == data):
            if not path.parent.is_dir():
                self._turn_folder(turn)
            _write(path, data)
        self._kept[blob] = path
        return blob

    def keep_ignored(self, data: bytes) -> None:
        """Save a version that belongs to no turn."""
        if not (folder := self.folder / IGNORED_FOLDER).is_dir():
            self._open()
            make_private_folder(folder)
        _write(folder / blob_id(data), data)

    def trim_ignored(self, wanted: Collection[str], room: int, first: Collection[str]) -> None:
        """Of those that are not `wanted`, keep what fits: the `first`, and then the newest."""
        others = {path: path.stat() for path in (self.folder / IGNORED_FOLDER).iterdir() if path.name not in wanted}
        for path in sorted(others, key=lambda path: (path.name not in first, -others[path].st_mtime_ns)):
            if (room := room - others[path].st_size) < 0:
                path.unlink()

    def read(self, blob: str) -> bytes | None:
        """A version's bytes. `None` if it is gone or damaged."""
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
            if turn != LATEST:
                os.utime(self._turn_folder(turn))
            listed = dict(listing)
            files, stale = last.reuse(listing)
            for path in stale:
                del listed[path]
            commit, tree = last.commit, last.tree
            if stale or len(files) < len(last.files) or last.branch != turn or not commit:
                onto = "" if turn == LATEST else commit if last.branch == turn else self.git.head(turn)
                commit, tree = self.git.commit(
                    turn, message, tree, self._changed(last, files, stale, listing, budget), onto
                )
            files |= {path: listing[path] for path in stale if path in listing and listing[path].blob}
            self._last = _Snapshot(turn, commit, tree, began, files, listed)

    def share(self) -> None:
        """Let the next process start from the newest snapshot."""
        with self.lock():
            if (last := self._last).commit and self.git.head(last.branch) == last.commit:
                self.git.point(LATEST, last.commit)
                note = {"commit": last.commit, "tree": last.tree, "began": last.began, "files": last.files}
                self.write_note(LATEST, note)

    def write_note(self, name: str, note: dict[str, Any] | None) -> None:
        """Save a small JSON file in the store. `None` removes it."""
        if note is None:
            (self.folder / f"{name}.note").unlink(missing_ok=True)
        else:
            self._open()
            replace(self.folder / f"{name}.note", _encoded(note))

    def has_note(self, name: str) -> bool:
        return (self.folder / f"{name}.note").exists()

    def read_note(self, name: str) -> dict[str, Any]:
        self.check()
        try:
            return dict(json.loads((self.folder / f"{name}.note").read_bytes()))
        except (OSError, ValueError):
            return {}

    def _sources(self, blob: str) -> Iterator[Callable[[], bytes | None]]:
        """The ways to read a version, the cheapest first."""
        if blob in self._kept:
            yield self._kept[blob].read_bytes
        yield (self.folder / IGNORED_FOLDER / blob).read_bytes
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
        """The last snapshot that a branch still holds. Another process may have pruned the one remembered here."""
        if self._last.commit and self.git.head(self._last.branch) == self._last.commit:
            return self._last
        note = self.read_note(LATEST)
        with contextlib.suppress(AttributeError, KeyError, TypeError):  # There is none, or it is damaged.
            if self.git.head(LATEST) == note["commit"]:
                return _Snapshot(**{**note, "files": listing_from(note["files"])})
        return _Snapshot()

    def _changed(
        self, last: _Snapshot, same: Listing, stale: Listing, listing: Listing, budget: Budget
    ) -> Iterator[File]:
        yield from ((path, 0, None) for path in last.files if path not in same and path not in stale)
        for path, entry in stale.items():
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


def _write(path: Path, data: bytes) -> None:
    # Not synced, since a command may wait for thousands. What a power cut spoils fails its hash.
    with replacing(path) as draft, open(draft, "xb", opener=private_opener) as file:
        file.write(data)


def _encoded(note: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(note)
    except UnicodeEncodeError:  # Only the slower `json` can write a file's name that is not UTF-8.
        return json.dumps(msgspec.to_builtins(note)).encode()


def listing_from(stored: dict[str, list[Any]]) -> Listing:
    return {path: Entry(*fields) for path, fields in stored.items()}


def bytes_in(folder: Path | str) -> int:
    total = 0
    with contextlib.suppress(OSError), os.scandir(folder) as items:
        for item in items:
            with contextlib.suppress(OSError):
                is_folder = item.is_dir(follow_symlinks=False)
                total += bytes_in(item.path) if is_folder else item.stat(follow_symlinks=False).st_size
    return total


def prune(store: Store, settings: SnapshotSettings) -> None:
    """Drop what is past a session's count or age, then the oldest turns until the size fits. The newest stays."""
    with store.lock():
        turns = store.turns()
        if expired := _expired(turns, settings):
            _drop(store, sorted(expired), repack=False)
            turns = [turn for turn in turns if turn not in expired]
        if bytes_in(store.folder) > settings.max_bytes:
            _drop(store, [], repack=True)
            # Well below the cap, so that the next turn need not repack again.
            while len(turns) > 1 and bytes_in(store.folder) > settings.max_bytes * 0.8:
                some = max(1, len(turns) // 4)
                _drop(store, turns[:some], repack=True)
                turns = turns[some:]
        (store.folder / MARKER).touch()
    for marker in store.folder.parent.glob(f"*/{MARKER}"):
        with contextlib.suppress(JaceError, OSError):
            if time.time() - marker.stat().st_mtime > settings.keep_days * _DAY:
                clean(Store(marker.parent, store.root))
                marker.unlink()


def clean(store: Store) -> int:
    """Remove all that is saved. Returns the bytes freed."""
    if not store.folder.exists():
        return 0
    try:
        store.check()
    except DamagedFile:
        (store.folder / MARKER).unlink()
    with store.lock():
        before = bytes_in(store.folder)
        for path in store.folder.iterdir():
            if path.is_dir():
                remove_folder(path)
                if path.exists():
                    shutil.rmtree(path)  # For the error, which says why.
            elif path.suffix in (".note", ".tmp"):
                path.unlink()
        return before - bytes_in(store.folder)


def _expired(turns: list[Path], settings: SnapshotSettings) -> set[Path]:
    """The turns past a cap. Each session is counted alone, so that its turns never push out another's."""
    sessions: dict[str, list[Path]] = {}
    for turn in turns:
        sessions.setdefault(turn.name.rpartition("-")[0], []).append(turn)
    expired: set[Path] = set()
    for own in sessions.values():
        unused = own[-1] != turns[-1] and time.time() - own[-1].stat().st_mtime > settings.keep_days * _DAY
        expired.update(own if unused else own[: -settings.max_count])
    return expired


def _drop(store: Store, turns: list[Path], repack: bool) -> None:
    for folder in turns:
        if store.git.head(folder.name) == store.git.head(LATEST):
            store.git.drop(LATEST)
        store.git.drop(folder.name)
        shutil.rmtree(folder, ignore_errors=True)
    store.git.sweep()
    store.git.collect(repack)
