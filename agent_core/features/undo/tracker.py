"""Attributes each change in the project to the call that made it. All of it runs on one worker thread."""

import contextlib
import os
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import fields
from pathlib import Path
from threading import Event as Flag

import msgspec

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event, Notice
from jace.agent_core.events.changes import FileChange, FilesChanged
from jace.agent_core.features.undo.authors import Blame, Watch, blame
from jace.agent_core.features.undo.checkouts import checkouts
from jace.agent_core.features.undo.contents import Contents
from jace.agent_core.features.undo.pruning import prune
from jace.agent_core.features.undo.reach import Reach
from jace.agent_core.features.undo.reversal import is_shown
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.features.undo.snapshotter import NOT_SAVED, Snapshotter
from jace.agent_core.features.undo.store import LATEST, Store, listing_from, store_folder
from jace.agent_core.features.undo.tree import (
    EXCLUDED,
    GENERATED,
    IGNORED,
    OUTSIDE,
    REPOSITORY,
    SPECIAL,
    Listing,
    Spellings,
    differences,
    in_history,
    parents,
    within,
)
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line, some
from jace.agent_core.workspace.encoding import hints_for
from jace.agent_core.workspace.files import is_inside, name_in

_STATE = "state"
_MOST_COUNTED = 500
_MOST_NAMED = 100
_MOST_IN_QUESTION = 5


class NotSaved(JaceError):
    """Names what a call would change that could not be saved first, and why."""


class Tracker:
    """Whenever a command starts or ends, what changed since the last look belongs to the commands that ran meanwhile.

    What changed while none ran is the user's, and is not recorded.
    """

    def __init__(self, config: Config, session: str, emit: Callable[[Event], object], closing: Flag) -> None:
        """`closing` is set when no call will run any more, so that none waits for its snapshot."""
        self._closing = closing
        self.store = Store(store_folder(config), config.root.resolve(), lambda path: hints_for(path, config))
        self.camera = Snapshotter(config, self.store, emit)
        self.turn = 0
        self._session = session
        self._emit = emit
        self._known: Listing = {}
        self._watches: dict[tuple[str, str], Watch] = {}
        self._edited: set[str] = set()
        self._turn_begun = False
        self._unlogged: list[FilesChanged] = []
        """What is not known to have reached the session's log, and so stays in the journal."""

    @property
    def shelf(self) -> str:
        """The name under which the store keeps what is saved now."""
        return f"{self._session}-{self.turn}"

    def trouble(self) -> str:
        """Why the project has no snapshots, as this session or else the last one found. Empty if all is well."""
        stored = self.store.read_note(_STATE).get("trouble", "")
        return self.camera.trouble if self._known or self.camera.trouble else str(stored)

    def warm(self, folders: Sequence[Path]) -> None:
        if self._known:
            return
        self._widen(folders)
        self.camera.whole(LATEST, "The project", self._closing)
        with contextlib.suppress(JaceError, OSError):
            self.store.share()

    def losses(self, told: Reach, folders: Sequence[Path]) -> str:
        """What a command would destroy that cannot be saved first, in words. It saves nothing but a snapshot."""
        self._widen(folders)
        watch = Watch("", "", self.turn, "")
        self._read_command(watch, told, folders)
        if not told.removes_unknown and not self._losses(watch, self.camera.survey(watch.at_risk, {})):
            return ""
        snapshot = self.camera.whole(self.shelf, "Before a command", self._closing)
        if told.removes_unknown:
            if "" in snapshot:
                return f"whatever it removes, since {snapshot[''].skipped}"
            watch.at_risk += self._left_out(snapshot)
        lost = self._losses(watch, self.camera.survey(watch.at_risk, snapshot))
        return f"perhaps {lost}" if lost and told.removes_unknown else lost

    def begin(self, watch: Watch, told: Reach, folders: Sequence[Path], warned: bool) -> None:
        """`folders` is the fence. Unless the user was `warned`, raises `NotSaved` if the call could not be undone."""
        self._widen(folders)
        if watch.edit:
            watch.paths = self._names(told.written)
        else:
            self._read_command(watch, told, folders)
        if not watch.edit or self._commands or not self._turn_begun:
            self._look(f"Before {watch.title}" if self._turn_begun else f"Before turn {self.turn}", self._closing)
        if self._closing.is_set():
            return
        self._turn_begun = True
        if watch.edit:
            saved = watch.before = self._edited_state(watch)
        else:
            watch.at_risk += self._left_out(self._known) if told.removes_unknown else []
            if not watch.plain:
                self._known |= self.camera.ignored_files(self.shelf, self._known)
            self._known |= (saved := self._lacking(self._known, [watch]))
        if not warned and (lost := self._losses(watch, saved)):
            raise NotSaved(lost)
        self._watches[watch.agent_id, watch.call_id] = watch
        if (failure := self._write_journal()) and not warned and (watch.edit or self.camera.peek(watch.at_risk)):
            del self._watches[watch.agent_id, watch.call_id]
            names = some(watch.paths or watch.at_risk, _MOST_IN_QUESTION)
            raise NotSaved(f"{names}: {NOT_SAVED} ({failure})")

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
                    self._publish(FilesChanged(agent_id=agent_id, call_id=call_id, of_turn=watch.turn, unsaved=(note,)))
                if watch.leaves_branch and (now := checkouts(self.store.root, [".git"])):
                    self._emit(FilesChanged(agent_id=agent_id, left_branch=watch.leaves_branch, checkouts=now))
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
                prune(self.store, self.camera.config.table(SnapshotSettings))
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
        if self._commands:
            for path in paths:
                self._known.pop(path, None)
            now = self.camera.peek(paths, self._edit_bytes)
            self._known |= self.camera.save(self.shelf, now)

    def logged(self, token: str) -> None:
        """The records up to the one with this token are in the session's log."""
        tokens = [event.token for event in self._unlogged]
        if token in tokens:
            del self._unlogged[: tokens.index(token) + 1]

    def recover(self, records: Sequence[FilesChanged]) -> None:
        """Record what the log lacks: the calls during which this session was killed, or the disk was full."""
        if note := self.store.read_note(self._session):
            unlogged = msgspec.convert(note.get("unlogged", ()), list[FilesChanged])
            tokens, calls = {record.token for record in records}, {record.call_id for record in (*records, *unlogged)}
            for event in unlogged:
                if event.token not in tokens:
                    self._publish(event)
            self._known, self._edited = listing_from(note["known"]), set(note["edited"])
            self.camera.added = tuple(map(Path, note.get("added", ())))
            for stored in note["watches"]:
                watch = Watch(**{each.name: stored[each.name] for each in fields(Watch) if each.name in stored})
                watch.before, watch.crashed = listing_from(stored["before"]), True
                watch.written, watch.above = set(watch.written), set(watch.above)
                if not (watch.edit and watch.call_id in calls):
                    self._watches[watch.agent_id, watch.call_id] = watch
            self.end_all()
            self._write_journal()

    @property
    def _commands(self) -> list[Watch]:
        return [watch for watch in self._watches.values() if not watch.edit]

    @property
    def _edit_bytes(self) -> int:
        config = self.camera.config
        return max(config.table(SnapshotSettings).max_file_bytes, config.settings.tools.edit_bytes)

    def _widen(self, folders: Sequence[Path]) -> None:
        """The first folder is where the call runs: the project, or a worktree, which git looks after."""
        added = (folder for folder in dict.fromkeys(folders) if folder != folders[0])
        self.camera.added = tuple(folder for folder in added if not is_inside(folder, self.store.root))

    def _names(self, paths: Collection[Path]) -> list[str]:
        """Each as it is written and, where case is ignored, as it is spelled on disk."""
        spellings = Spellings(self.store.root)
        names = {name_in(self.store.root, path) for path in paths}
        return sorted(names | set(map(spellings.of, names)))

    def _read_command(self, watch: Watch, told: Reach, folders: Sequence[Path]) -> None:
        scanner = self.camera.scanner()
        watch.written = set(self._names(told.written)) - {"."}
        watch.above = {parent for name in watch.written for parent in parents(name)}
        watch.plain, watch.moves = told.plain, told.moves
        if told.starts_branch and (now := checkouts(self.store.root, [".git"])):
            watch.leaves_branch = now[0].branch
        at_risk = set(self._names(told.at_risk))
        for name in sorted({*watch.written, *self._names(told.mentioned)}):
            path = self.store.root / name
            outside = not any(is_inside(path, folder) for folder in folders)
            if in_history(name) and name.endswith(".lock"):
                continue  # To bring back a lock would only block git.
            if not outside and scanner.excludes(name):
                if name in watch.written:
                    watch.unsaved[name] = EXCLUDED
                    watch.excluded += [name] if name in at_risk else []
            elif name in at_risk and (not outside or told.moves or os.path.lexists(path)):
                watch.at_risk.append(name)
            elif not outside:
                watch.paths.append(name)
            elif name in watch.written:
                watch.unsaved[name] = OUTSIDE

    def _left_out(self, snapshot: Listing) -> list[str]:
        """What the snapshot lacks and no tool can make again."""
        return [
            path
            for path, entry in snapshot.items()
            if entry.skipped not in ("", REPOSITORY, EXCLUDED)
            and path
            and path.rpartition("/")[2] not in GENERATED
            and not os.path.lexists(self.store.root / path / "CACHEDIR.TAG")
        ]

    def _losses(self, watch: Watch, saved: Listing) -> str:
        wanted = set(watch.paths if watch.edit else watch.at_risk)
        lost = {path: entry.skipped for path, entry in saved.items() if entry.skipped and within(path, wanted)}
        lost |= dict.fromkeys(self.camera.peek(watch.excluded), EXCLUDED)
        by_reason: dict[str, list[str]] = {}
        for path, reason in sorted(lost.items()):
            # An edit of a file that cannot be read fails by itself, and says more.
            if reason.startswith(NOT_SAVED) if watch.edit else reason != SPECIAL:
                by_reason.setdefault(reason, []).append(path)
        return "; ".join(f"{some(paths, _MOST_IN_QUESTION)}: {reason}" for reason, paths in by_reason.items())

    def _lacking(self, listing: Listing, commands: list[Watch]) -> Listing:
        """What a snapshot leaves out, of the files that agents have edited and those that these commands name."""
        unsaved = {path: why for watch in commands for path, why in watch.unsaved.items() if path not in listing}
        found = {path: entry._replace(skipped=unsaved[path]) for path, entry in self.camera.peek(unsaved).items()}
        # A job's growing output is not copied in full at every look.
        at_risk = {path for watch in commands if not watch.background for path in watch.at_risk}
        wanted = self._edited.union(*([*watch.paths, *watch.at_risk] for watch in commands)) - at_risk
        lacking = [path for path in wanted if path not in listing or listing[path].skipped]
        found |= self.camera.only(self.shelf, lacking, self.camera.config.table(SnapshotSettings).max_file_bytes)
        return found | (self.camera.save(self.shelf, self.camera.survey(at_risk, listing)) if at_risk else {})

    def _look(self, message: str, stop: Flag | None = None) -> None:
        commands = self._commands
        old, new = self._known, self.camera.whole(self.shelf, one_line(message), stop)
        self._known = new
        if commands:
            looked_at = {name for name in map(Path.as_posix, self.camera.added) if name in old and name in new}
            looked_at = {name for name in looked_at if not (old[name].skipped or new[name].skipped)}
            new |= self._lacking(new, commands)
            looked_at.update(self._edited, *([*watch.paths, *watch.at_risk, *watch.unsaved] for watch in commands))
            being_edited = {path for watch in self._watches.values() if watch.edit for path in watch.paths}
            paths = differences(old, new, looked_at)
            self._record([path for path in paths if not within(path, being_edited)], old, new, commands)

    def _edited_state(self, watch: Watch) -> Listing:
        above = self.camera.peek({parent for path in watch.paths for parent in parents(path)})
        folders = {parent: entry for parent, entry in above.items() if entry.is_folder}
        return folders | self.camera.save(self.shelf, self.camera.survey(watch.paths, {}))

    def _end_edit(self, watch: Watch) -> None:
        old, new = watch.before, self._edited_state(watch)
        paths = differences(old, new, {name for path in watch.paths for name in (path, *parents(path))})
        self._record(paths, old, new, [watch])
        for path in paths:
            self._known.pop(path, None)
        self._known |= {path: new[path] for path in paths if path in new}
        self._edited |= {path for path in paths if path in new and not new[path].is_folder}

    def _record(self, paths: list[str], old: Listing, new: Listing, watches: list[Watch]) -> None:
        groups: dict[Blame, list[str]] = {}
        for path in paths:
            if found := blame(path, path not in new, watches):
                groups.setdefault(found, []).append(path)
        for found, group in groups.items():
            if event := self._event(found, group, old, new):
                self._publish(event)

    def _publish(self, event: FilesChanged) -> None:
        event = msgspec.structs.replace(event, token=event.token or secrets.token_hex(4))
        self._unlogged.append(event)
        self._emit(event)

    def _event(self, found: Blame, paths: list[str], old: Listing, new: Listing) -> FilesChanged | None:
        watch = self._watches[found.agent_id, found.call_id]
        # Where a move took away what could not be saved, the files that it made are all that is left of that.
        only_copies = watch.moves and any(path not in new and old[path].skipped for path in paths)
        changes: list[FileChange] = []
        lost: list[str] = []
        left: list[str] = []
        with Contents(self.store) as contents:
            for path in paths:
                before, after = old.get(path), new.get(path)
                if before and before.skipped and not (before.skipped == IGNORED and before.blob and not after):
                    lost.append(f"{path}: {before.skipped}")
                elif only_copies and not before:
                    if (folder := path.rpartition("/")[0]) in old or folder not in new:
                        left.append(f"{path} (new, left in place)")
                elif after and after.skipped and not after.blob:  # To undo takes only the id of the new version.
                    note = f"{path}{'' if before else ' (new, left in place)'}: {after.skipped}"
                    (left if not before and after.is_folder else lost).append(note)
                else:
                    versions = (before.version if before else None, after.version if after else None)
                    counted = len(changes) < _MOST_COUNTED and not in_history(path)
                    changes.append(contents.change(path, *versions, counted=counted))
        if not (changes or lost):
            return None
        unsaved = lost + left
        if len(unsaved) > _MOST_NAMED:
            unsaved[_MOST_NAMED:] = [f"{len(unsaved) - _MOST_NAMED:,} more"]
        return FilesChanged(
            agent_id=found.agent_id,
            call_id=found.call_id,
            of_turn=watch.turn,
            files=tuple(filter(is_shown, changes)),
            folders=tuple(change for change in changes if not is_shown(change)),
            unsaved=tuple(unsaved),
            unclear=found.unclear,
            suspects=found.suspects,
            checkouts=checkouts(self.store.root, [change.exact_path for change in changes]),
        )

    def _write_journal(self) -> str:
        """Leave what `recover` needs, while a call is open or a record is not logged. Returns why that failed."""
        note = {
            "known": self._known if self._commands else {},
            "edited": self._edited,
            "added": [str(folder) for folder in self.camera.added],
            "watches": list(self._watches.values()),
            "unlogged": self._unlogged,
        }
        try:
            self.store.write_note(self._session, note if self._watches or self._unlogged else None)
        except (JaceError, OSError) as error:
            return str(error)
        return ""
