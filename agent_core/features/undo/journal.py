"""The notes from which a resumed session records the calls that a crash cut short."""

import stat
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import fields

from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.features.undo.attribution import WatchedCall
from jace.agent_core.features.undo.store import Store, listing_from
from jace.agent_core.features.undo.tree import Entry, Listing, unequal
from jace.agent_core.text.language import marked

_UNKNOWN = {"": Entry(stat.S_IFDIR, skipped=marked("the list of the files as they were is gone"))}
"""A listing against which nothing counts as changed."""


class Unfinished(Struct, frozen=True):
    """What is not in the session's log yet."""

    known: Listing
    """The files as they were when last looked at. Empty while no command runs."""
    edited: set[str]
    added: tuple[Path, ...]
    watches: list[WatchedCall]
    unlogged: list[FilesChanged]


class Journal:
    """One session's notes. The whole listing is written once in a turn, as the base; after that, only what differs."""

    def __init__(self, store: Store, session: str) -> None:
        self._store = store
        self._name, self._base_name = session, f"{session}.base"
        self._base: Listing = {}

    def write(self, state: Unfinished) -> None:
        if not (state.watches or state.unlogged):
            self._store.write_note(self._name, None)
            return
        note: dict[str, Any] = msgspec.structs.asdict(state) | {"added": list(map(str, state.added))}
        if state.known:
            if not (self._base and self._store.has_note(self._base_name)):
                self._store.write_note(self._base_name, state.known)
                self._base = dict(state.known)
            changed = {path: state.known.get(path) for path in unequal(self._base, state.known)}
            note |= {"known": _UNKNOWN, "changed": changed}
        self._store.write_note(self._name, note)

    def drop_base(self) -> None:
        """Remove the base, which the note must no longer need."""
        self._base = {}
        self._store.write_note(self._base_name, None)

    def read(self) -> Unfinished | None:
        if not (note := self._store.read_note(self._name)):
            return None
        known = note["known"]
        if "changed" in note and (base := self._store.read_note(self._base_name)):
            self._base = listing_from(base)
            known = {path: entry for path, entry in (base | note["changed"]).items() if entry}
        return Unfinished(
            listing_from(known),
            set(note["edited"]),
            tuple(map(Path, note.get("added", ()))),
            list(map(_watch_from, note["watches"])),
            msgspec.convert(note.get("unlogged", ()), list[FilesChanged]),
        )


def _watch_from(stored: dict[str, Any]) -> WatchedCall:
    watch = WatchedCall(**{each.name: stored[each.name] for each in fields(WatchedCall) if each.name in stored})
    watch.before, watch.written, watch.above = listing_from(stored["before"]), set(watch.written), set(watch.above)
    return watch
