"""Attributes each change in the project to the call that made it. All of it runs on one worker thread."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Event as Flag

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event, Notice
from jace.agent_core.events.changes import FileChange, FilesChanged
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line
from jace.agent_core.undo.authors import Blame, Changes, Watch, blame, reach
from jace.agent_core.undo.camera import Camera
from jace.agent_core.undo.contents import Contents
from jace.agent_core.undo.pruning import prune
from jace.agent_core.undo.store import LATEST, Store, listing_from, store_folder
from jace.agent_core.undo.tree import EXCLUDED, OUTSIDE, Listing, differences, parents, within
from jace.agent_core.workspace.files import name_in

_STATE = "state"
_MOST_COUNTED = 500
_MOST_NAMED = 100


class Tracker:
    """Whenever a command starts or ends, what changed since the last look belongs to the commands that ran meanwhile.

    What changed while none ran is the user's, and is not recorded.
    """

    def __init__(self, config: Config, session: str, emit: Callable[[Event], object], closing: Flag) -> None:
        """`closing` is set when no call will run any more, so that none waits for its snapshot."""
        self._closing = closing
        self.store = Store(store_folder(config), config.root.resolve())
        self.camera = Camera(config, self.store, emit)
        self.turn = 0
        self._session = session
        self._emit = emit
        self._known: Listing = {}
        self._watches: dict[tuple[str, str], Watch] = {}
        self._edited: set[str] = set()
        self._turn_begun = False

    @property
    def shelf(self) -> str:
        """The name under which the store keeps what is saved now."""
        return f"{self._session}-{self.turn}"

    def trouble(self) -> str:
        """Why the project has no snapshots, as this session or else the last one found. Empty if all is well."""
        stored = self.store.read_note(_STATE).get("trouble", "")
        return self.camera.trouble if self._known or self.camera.trouble else str(stored)

    def warm(self) -> None:
        if self._known:
            return
        self.camera.whole(LATEST, "The project", self._closing)
        with contextlib.suppress(JaceError, OSError):
            self.store.share()

    def begin(self, watch: Watch, command: str, places: Sequence[Path], folders: Sequence[Path]) -> None:
        """`places` are what the call says it writes. `folders` is the fence, starting where a command runs."""
        watch.paths = [self._name(path) for path in places] if watch.edit else []
        if command:
            self._read_command(watch, command, folders)
        if not watch.edit or self._commands or not self._turn_begun:
            self._look(f"Before {watch.title}" if self._turn_begun else f"Before turn {self.turn}", self._closing)
        if self._closing.is_set():
            return
        self._turn_begun = True
        if watch.edit:
            watch.before = self._edited_state(watch)
        else:
            self._known |= self._lacking(self._known, [watch])
        watch.started = time.time()
        self._watches[watch.agent_id, watch.call_id] = watch
        self._write_journal()

    def end(self, agent_id: str, call_id: str, goes_on: bool = False) -> None:
        """`goes_on` says that the command has become a background job."""
        if not (watch := self._watches.get((agent_id, call_id))):
            return
        try:
            if watch.edit:
                self._end_edit(watch)
            else:
                blind = self._known.get("")
                self._look(f"After {watch.title}")
                if (blind := blind or self._known.get("")) and not watch.plain:
                    note = f"Whatever else `{one_line(watch.title, 60)}` changed: {blind.skipped}"
                    self._emit(FilesChanged(agent_id=agent_id, call_id=call_id, of_turn=watch.turn, unsaved=(note,)))
        finally:
            watch.background = goes_on
            if not goes_on:
                del self._watches[agent_id, call_id]
            self._write_journal()

    def end_turn(self) -> None:
        if self._turn_begun:
            self._turn_begun = False
            self._look(f"After turn {self.turn}")
            self._write_journal()
            try:
                self.store.write_note(_STATE, {"trouble": self.camera.trouble})
                self.store.share()
                prune(self.store, self.camera.config.settings.snapshots)
            except (JaceError, OSError) as error:
                if not self.camera.failure:
                    self._emit(Notice(level="warning", text=f"Old snapshots could not be removed. {error}"))

    def end_all(self) -> None:
        for key in sorted(self._watches, key=lambda key: not self._watches[key].edit):
            self.end(*key)

    def catch_up(self) -> None:
        """Record what running commands have changed so far."""
        if self._commands:
            self._look("While commands ran")
            self._write_journal()

    def overlook(self, paths: Sequence[str]) -> None:
        """Jace itself has changed these paths, so no running command is to be blamed."""
        for path in paths if self._commands else ():
            self._known.pop(path, None)
            if (entry := self.camera.peek(path)) and entry.is_folder:
                self._known[path] = entry
            else:
                self._known |= self.camera.only(self.shelf, [path], self._edit_bytes)

    def recover(self) -> None:
        """Record the calls during which this session was killed."""
        if note := self.store.read_note(self._session):
            self._known, self._edited = listing_from(note["known"]), set(note["edited"])
            for fields in note["watches"]:
                watch = Watch(**{**fields, "before": listing_from(fields["before"]), "crashed": True})
                self._watches[watch.agent_id, watch.call_id] = watch
            self.end_all()

    @property
    def _commands(self) -> list[Watch]:
        return [watch for watch in self._watches.values() if not watch.edit]

    @property
    def _edit_bytes(self) -> int:
        settings = self.camera.config.settings
        return max(settings.snapshots.max_file_bytes, settings.tools.edit_bytes)

    def _name(self, path: Path) -> str:
        return name_in(self.store.root, path)

    def _read_command(self, watch: Watch, command: str, folders: Sequence[Path]) -> None:
        scanner, told = self.camera.scanner, reach(command, folders[0])
        watch.written = [self._name(path) for path in told.written]
        watch.plain, watch.scripted = told.plain, told.scripted
        for path in {*told.written, *told.mentioned}:
            name = self._name(path)
            why_not = OUTSIDE if set(folders).isdisjoint(path.parents) else EXCLUDED * scanner.excludes(name)
            if not why_not:
                watch.paths.append(name)
            elif name in watch.written:
                watch.unsaved[name] = why_not

    def _lacking(self, listing: Listing, commands: list[Watch]) -> Listing:
        """What a snapshot leaves out, of the files that agents have edited and those that these commands name."""
        found: Listing = {}
        for watch in commands:
            for path, reason in watch.unsaved.items():
                if path not in listing and (entry := self.camera.peek(path)):
                    found[path] = entry._replace(skipped=reason)
        wanted = self._edited.union(*(watch.paths for watch in commands))
        lacking = [path for path in wanted if path not in listing or listing[path].skipped]
        return found | self.camera.only(self.shelf, lacking, self.camera.config.settings.snapshots.max_file_bytes)

    def _look(self, message: str, stop: Flag | None = None) -> None:
        clock, commands = time.time(), self._commands
        old, new = self._known, self.camera.whole(self.shelf, one_line(message), stop)
        self._known = new
        if commands:
            for watch in commands:
                watch.crowded = self.store.used_since(watch.started, self._session)
            new |= self._lacking(new, commands)
            looked_at = self._edited.union(*([*watch.paths, *watch.unsaved] for watch in commands))
            being_edited = {path for watch in self._watches.values() if watch.edit for path in watch.paths}
            paths = differences(old, new, looked_at)
            self._record([path for path in paths if not within(path, being_edited)], old, new, commands, clock)

    def _edited_state(self, watch: Watch) -> Listing:
        above = {parent: self.camera.peek(parent) for path in watch.paths for parent in parents(path)}
        folders = {parent: entry for parent, entry in above.items() if entry and entry.is_folder}
        return folders | self.camera.only(self.shelf, watch.paths, self._edit_bytes)

    def _end_edit(self, watch: Watch) -> None:
        old, new = watch.before, self._edited_state(watch)
        paths = differences(old, new, {name for path in watch.paths for name in (path, *parents(path))})
        self._record(paths, old, new, [watch], time.time())
        for path in paths:
            self._known.pop(path, None)
        self._known |= {path: new[path] for path in paths if path in new}
        self._edited |= {path for path in paths if path in new and not new[path].is_folder}

    def _record(self, paths: list[str], old: Listing, new: Listing, watches: list[Watch], clock: float) -> None:
        groups: dict[Blame, list[str]] = {}
        changes = Changes(paths, new, clock, self.camera.config.settings.snapshots.sure_seconds)
        for path in paths:
            if found := blame(path, changes, watches):
                groups.setdefault(found, []).append(path)
        for found, group in groups.items():
            if event := self._event(found, group, old, new):
                self._emit(event)

    def _event(self, found: Blame, paths: list[str], old: Listing, new: Listing) -> FilesChanged | None:
        changes: list[FileChange] = []
        lost: list[str] = []
        left: list[str] = []
        with Contents(self.store) as contents:
            for path in paths:
                before, after = old.get(path), new.get(path)
                if before and before.skipped:
                    lost.append(f"{path}: {before.skipped}")
                elif after and after.skipped:
                    new_folder = not before and after.is_folder
                    (left if new_folder else lost).append(
                        f"{path}{' (new, left in place)' * (not before)}: {after.skipped}"
                    )
                else:
                    versions = (before.version if before else None, after.version if after else None)
                    changes.append(contents.change(path, *versions, counted=len(changes) < _MOST_COUNTED))
        if not (changes or lost):
            return None
        unsaved = lost + left
        if len(unsaved) > _MOST_NAMED:
            unsaved[_MOST_NAMED:] = [f"{len(unsaved) - _MOST_NAMED:,} more"]
        return FilesChanged(
            agent_id=found.agent_id,
            call_id=found.call_id,
            of_turn=self._watches[found.agent_id, found.call_id].turn,
            files=tuple(change for change in changes if not change.is_folder),
            folders=tuple(change for change in changes if change.is_folder),
            unsaved=tuple(unsaved),
            unclear=found.unclear,
            suspects=found.suspects,
        )

    def _write_journal(self) -> None:
        """Leave what `recover` needs, for as long as a call is open."""
        note = {"known": self._known if self._commands else {}, "edited": list(self._edited)}
        with contextlib.suppress(JaceError, OSError):
            watches = list(self._watches.values())
            self.store.write_note(self._session, {**note, "watches": watches} if watches else None)
