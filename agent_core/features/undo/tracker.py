"""Saves files before and after each call, and records what changed. All of it runs on one worker thread."""

import contextlib
import os
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from threading import Event as Flag
from typing import TYPE_CHECKING

import msgspec

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event, Notice
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.features.undo.attribution import WatchedCall, records, translated, with_unsaved
from jace.agent_core.features.undo.ignored import IgnoredFiles
from jace.agent_core.features.undo.journal import Journal, Unfinished
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.features.undo.snapshotter import NOT_SAVED, Snapshotter, not_saved
from jace.agent_core.features.undo.store import LATEST, Store, prune, store_folder
from jace.agent_core.features.undo.tree import (
    EXCLUDED,
    IGNORED,
    OUTSIDE,
    REPOSITORY,
    SPECIAL,
    Listing,
    differences,
    in_history,
    parents,
    within,
)
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line, some_message
from jace.agent_core.text.language import Message, language, tr
from jace.agent_core.workspace.checkouts import checkouts
from jace.agent_core.workspace.encoding import hints_for
from jace.agent_core.workspace.files import Spellings, is_inside, name_in
from jace.agent_core.workspace.walk import GENERATED

if TYPE_CHECKING:
    from jace.agent_core.features.undo.reach import Reach

_STATE = "state"
_MOST_IN_QUESTION = 5
_REMADE = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")
"""What marks a folder as a cache or as installed packages."""
_KNOWN_SECONDS = 1
"""A check that starts this soon after the files were known needs no snapshot of its own to start from."""


class NotSaved(JaceError):
    """Names what a call would change that could not be saved first, and why."""


class Tracker:
    """Takes a snapshot whenever a command starts or ends, and records the changes for the commands that ran.

    What changed while none ran is the user's, and is not recorded.
    """

    def __init__(self, config: Config, session: str, emit: Callable[[Event], object], closing: Flag) -> None:
        """`closing` is set when no call will run any more, so that none waits for its snapshot."""
        self._closing = closing
        self.store = Store(store_folder(config), config.root.resolve(), lambda path: hints_for(path, config))
        self.snapshotter = Snapshotter(config, self.store, emit)
        self.turn = 0
        self._session = session
        self._journal = Journal(self.store, session)
        self._emit = emit
        self._known: Listing = {}
        self._ignored = IgnoredFiles(self.snapshotter)
        self._skipped: Listing = {}
        """What the newest snapshot left out."""
        self._watches: dict[tuple[str, str], WatchedCall] = {}
        self._edited: set[str] = set()
        self._built: set[str] = set()
        """The ignored files that have appeared while a program ran. No list names them when a job removes them."""
        self._turn_begun = False
        self._known_at: float | None = None
        """When `_known` was last found to be true, if a check may start from it."""
        self._paused: WatchedCall | None = None
        """A check that has ended. It stays watched until `settle`, so that the next can share its snapshot."""
        self._unlogged: list[FilesChanged] = []
        """What is not known to have reached the session's log, and so stays in the journal."""

    @property
    def turn_name(self) -> str:
        """The name under which the store keeps what is saved now."""
        return f"{self._session}-{self.turn}"

    def problem(self) -> str:
        """Why the project has no snapshots, as this session or else the last one found. Empty if all is well."""
        note = self.store.read_note(_STATE)
        stored = note.get("trouble", "") if language() == "en" else note.get("local_trouble") or note.get("trouble", "")
        return self.snapshotter.problem.local if self._known or self.snapshotter.problem else str(stored)

    def warm(self, folders: Sequence[Path]) -> None:
        if self._known:
            return
        self._set_added_folders(folders)
        self.snapshotter.snapshot(LATEST, "The project", self._closing)
        with contextlib.suppress(JaceError, OSError):
            self.store.share()

    def losses(self, reach: "Reach", folders: Sequence[Path]) -> Message:
        """What a command would destroy that cannot be saved first, in words. It saves nothing but a snapshot."""
        self._set_added_folders(folders)
        watch = WatchedCall("", "", self.turn, "")
        self._read_command(watch, reach, folders)
        if not reach.removes_unknown and not self._losses(watch, self.snapshotter.list_unsaved(watch.at_risk, {})):
            return Message("")
        snapshot = self.snapshotter.snapshot(self.turn_name, "Before a command", self._closing)
        if reach.removes_unknown:
            if "" in snapshot:
                return Message(
                    "whatever it removes, since {reason}", reason=self.snapshotter.reason(snapshot[""].skipped)
                )
            watch.at_risk += self._left_out(snapshot)
        lost = self._losses(watch, self.snapshotter.list_unsaved(watch.at_risk, snapshot))
        return Message("perhaps {lost}", lost=lost) if lost and reach.removes_unknown else lost

    def begin(self, watch: WatchedCall, reach: "Reach", folders: Sequence[Path], warned: bool) -> None:
        """Save what a call may change in `folders`. Raises `NotSaved` if that fails, unless the user was `warned`."""
        self._set_added_folders(folders)
        if watch.edit:
            watch.paths = self._names(reach.written)
        else:
            self._read_command(watch, reach, folders)
        if (last := self._paused) and watch.is_check and watch.names_no_change and not reach.removes_unknown:
            watch.title, watch.paths, self._paused = f"{last.title}; {watch.title}", last.paths, None
            watch.unnamed = last.unnamed
            self._watches = {(watch.agent_id, watch.call_id): watch}  # After a crash, the last one's journal will do.
            return
        self.settle()
        known_at, self._known_at = self._known_at, None
        follows = watch.is_check and known_at is not None and time.monotonic() - known_at < _KNOWN_SECONDS
        if not (watch.edit or follows) or self._commands or not self._turn_begun:
            self._record_changes(
                f"Before {watch.title}" if self._turn_begun else f"Before turn {self.turn}", self._closing
            )
        if self._closing.is_set():
            return
        self._turn_begun = True
        if watch.edit:
            saved = watch.before = self._edited_state(watch)
        else:
            watch.at_risk += self._left_out(self._skipped) if reach.removes_unknown else []
            self._known |= (saved := self._save_unlisted(self._known, [watch]))
            if not watch.plain:
                self._save_unnamed(watch)
        if not warned and (lost := self._losses(watch, saved)):
            raise NotSaved(lost)
        self._watches[watch.agent_id, watch.call_id] = watch
        if (
            (failure := self._write_journal())
            and not warned
            and (watch.edit or self.snapshotter.existing(watch.at_risk))
        ):
            del self._watches[watch.agent_id, watch.call_id]
            names = some_message(watch.paths or watch.at_risk, _MOST_IN_QUESTION)
            raise NotSaved("{path}: {reason}", path=names, reason=not_saved(failure))

    def expect_check(self, changed: Collection[str]) -> None:
        """Spare a check its first snapshot, if these, all the paths that the turn has changed, are as recorded."""
        if self._turn_begun and not self._watches and "" not in self._known:
            paths = {*changed, *self._edited}
            now = {path: entry.stamp for path, entry in self.snapshotter.existing(paths).items()}
            if now == {path: self._known[path].stamp for path in paths if path in self._known}:
                self._known_at = time.monotonic()

    def pause(self, agent_id: str, call_id: str) -> None:
        """Note that a check has ended, and leave its changes for `settle` to record."""
        if (watch := self._watches.get((agent_id, call_id))) and watch.names_no_change and len(self._watches) == 1:
            self._paused = watch
        else:
            self.end(agent_id, call_id)

    def settle(self, only: WatchedCall | None = None) -> None:
        if (watch := self._paused) and only in (None, watch):
            self._paused = None
            self.end(watch.agent_id, watch.call_id)

    def end(self, agent_id: str, call_id: str, goes_on: bool = False) -> None:
        """Record what a call changed. `goes_on` says that its command has become a background job."""
        if not (watch := self._watches.get((agent_id, call_id))):
            return
        try:
            if watch.edit:
                self._end_edit(watch)
            else:
                unlisted = self._known.get("")
                self._record_changes(f"After {watch.title}")
                self._known_at = time.monotonic() if watch.is_check and "" not in self._known else None
                if (unlisted := unlisted or self._known.get("")) and not watch.plain:
                    note = Message(
                        "Whatever else `{title}` changed: {reason}",
                        title=one_line(watch.title, 60),
                        reason=self.snapshotter.reason(unlisted.skipped),
                    )
                    self._publish(
                        with_unsaved(FilesChanged(agent_id=agent_id, call_id=call_id, of_turn=watch.turn), [note])
                    )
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
            if self._paused:
                self.settle()
            else:
                self._record_changes(f"After turn {self.turn}")
            self._write_journal()
            try:
                problem = self.snapshotter.problem
                self.store.write_note(_STATE, {"trouble": str(problem), "local_trouble": translated(problem)})
                self.store.share()
                prune(self.store, self.snapshotter.config.table(SnapshotSettings))
            except (JaceError, OSError) as error:
                if not self.snapshotter.failure:
                    self._emit(
                        Notice(level="warning", text=tr("Old snapshots could not be removed. {error}", error=error))
                    )

    def end_all(self) -> None:
        for key in sorted(self._watches, key=lambda key: not self._watches[key].edit):
            self.end(*key)

    def catch_up(self) -> None:
        """Record what running commands have changed so far."""
        self.settle()
        if self._commands:
            self._record_changes("While commands ran")
            self._write_journal()

    def accept_own_changes(self, paths: Sequence[str]) -> None:
        """Note that Jace itself has changed these paths, so that no running command is blamed."""
        if self._commands:
            for path in paths:
                self._known.pop(path, None)
            now = self.snapshotter.existing(paths, self._edit_bytes)
            self._known |= self.snapshotter.save(self.turn_name, now)

    def logged(self, token: str) -> None:
        """Forget the records up to the one with this token, which are in the session's log now."""
        tokens = [event.token for event in self._unlogged]
        if token in tokens:
            del self._unlogged[: tokens.index(token) + 1]

    def recover(self, logged: Sequence[FilesChanged]) -> None:
        """Record what the log lacks: the calls during which this session was killed, or the disk was full."""
        if left := self._journal.read():
            tokens, calls = {event.token for event in logged}, {event.call_id for event in (*logged, *left.unlogged)}
            for event in left.unlogged:
                if event.token not in tokens:
                    self._publish(event)
            self._known, self._edited, self.snapshotter.added = left.known, left.edited, left.added
            for watch in left.watches:
                watch.crashed = True
                if not (watch.edit and watch.call_id in calls):
                    self._watches[watch.agent_id, watch.call_id] = watch
            self.end_all()
            self._write_journal()

    @property
    def _commands(self) -> list[WatchedCall]:
        return [watch for watch in self._watches.values() if not watch.edit]

    @property
    def _edit_bytes(self) -> int:
        config = self.snapshotter.config
        return max(config.table(SnapshotSettings).max_file_bytes, config.settings.tools.edit_bytes)

    def _set_added_folders(self, folders: Sequence[Path]) -> None:
        """Include the added folders in snapshots. The first is left out: it is the project or a worktree."""
        added = (folder for folder in dict.fromkeys(folders) if folder != folders[0])
        self.snapshotter.added = tuple(folder for folder in added if not is_inside(folder, self.store.root))

    def _names(self, paths: Collection[Path]) -> list[str]:
        """The paths' names as they are written and, where case is ignored, as they are spelled on disk."""
        spellings = Spellings(self.store.root)
        names = {name_in(self.store.root, path) for path in paths}
        return sorted(names | set(map(spellings.of, names)))

    def _read_command(self, watch: WatchedCall, reach: "Reach", folders: Sequence[Path]) -> None:
        scanner = self.snapshotter.scanner()
        watch.written = set(self._names(reach.written)) - {"."}
        watch.above = {parent for name in watch.written for parent in parents(name)}
        watch.plain, watch.moves = reach.plain, reach.moves
        if reach.starts_branch and (now := checkouts(self.store.root, [".git"])):
            watch.leaves_branch = now[0].branch
        at_risk = set(self._names(reach.at_risk))
        for name in sorted({*watch.written, *self._names(reach.mentioned)}):
            path = self.store.root / name
            outside = not any(is_inside(path, folder) for folder in folders)
            if in_history(name) and name.endswith(".lock"):
                continue  # To bring back a lock would only block git.
            if not outside and scanner.excludes(name):
                if name in watch.written:
                    watch.unsaved[name] = EXCLUDED
                    watch.excluded += [name] if name in at_risk else []
            elif name in at_risk and (not outside or reach.moves or os.path.lexists(path)):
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
            and not (entry.is_folder and any(os.path.lexists(self.store.root / path / name) for name in _REMADE))
        ]

    def _save_unnamed(self, watch: WatchedCall) -> None:
        """Save what snapshots leave out before a program runs, or else say once that undo cannot bring it back."""
        told, at_risk = set(self._ignored.too_large), set(watch.at_risk)
        whole = set(map(Path.as_posix, self.snapshotter.added))  # The user knows which of these have no snapshots.
        paths = {path for path in self._left_out(self._skipped) if not within(path, at_risk)} - {*whole, *watch.unnamed}
        self._known |= (saved := self._ignored.before(paths))
        watch.unnamed += sorted(paths & saved.keys())
        if names := sorted(self._ignored.too_large - told):
            text = tr(
                "Too large to save: {names}. If a script removes or changes that, undo cannot bring it back.",
                names=some_message(names, _MOST_IN_QUESTION),
            )
            self._emit(Notice(level="warning", text=text))

    def _losses(self, watch: WatchedCall, saved: Listing) -> Message:
        wanted = set(watch.paths if watch.edit else watch.at_risk)
        lost = {path: entry.skipped for path, entry in saved.items() if entry.skipped and within(path, wanted)}
        lost |= dict.fromkeys(self.snapshotter.existing(watch.excluded), EXCLUDED)
        by_reason: dict[str, list[str]] = {}
        for path, reason in sorted(lost.items()):
            # An edit of a file that cannot be read fails by itself, and says more.
            if reason.startswith(NOT_SAVED) if watch.edit else reason != SPECIAL:
                by_reason.setdefault(reason, []).append(path)
        return Message.joined(
            "; ",
            (self.snapshotter.because(some_message(paths, _MOST_IN_QUESTION), why) for why, paths in by_reason.items()),
        )

    def _save_unlisted(self, listing: Listing, commands: list[WatchedCall]) -> Listing:
        """What a snapshot leaves out, of the files that agents have edited and those that these commands name."""
        unsaved = {path: why for watch in commands for path, why in watch.unsaved.items() if path not in listing}
        found = {
            path: entry._replace(skipped=unsaved[path]) for path, entry in self.snapshotter.existing(unsaved).items()
        }
        # A job's growing output is not copied in full at every snapshot.
        at_risk = {path for watch in commands if not watch.background for path in watch.at_risk}
        wanted = self._edited.union(*([*watch.paths, *watch.at_risk] for watch in commands)) - at_risk
        lacking = [path for path in wanted if path not in listing or listing[path].skipped]
        found |= self.snapshotter.save_paths(
            self.turn_name, lacking, self.snapshotter.config.table(SnapshotSettings).max_file_bytes
        )
        return found | (
            self.snapshotter.save(self.turn_name, self.snapshotter.list_unsaved(at_risk, listing)) if at_risk else {}
        )

    def _record_changes(self, message: str, stop: Flag | None = None) -> None:
        commands = self._commands
        old, new = self._known, self.snapshotter.snapshot(self.turn_name, one_line(message), stop)
        self._known, self._skipped = new, {path: entry for path, entry in new.items() if entry.skipped}
        if commands:
            looked_at = {name for name in map(Path.as_posix, self.snapshotter.added) if name in old and name in new}
            looked_at = {name for name in looked_at if not (old[name].skipped or new[name].skipped)}
            new |= self._save_unlisted(new, commands)
            looked_at.update(self._edited, *([*watch.paths, *watch.at_risk, *watch.unsaved] for watch in commands))
            named = looked_at - set(map(Path.as_posix, self.snapshotter.added))
            unnamed = {path for watch in commands for path in watch.unnamed}
            if "" not in new:
                for path in unnamed:  # A job may have removed it since the snapshot saw it.
                    new.pop(path, None)
                new |= self._ignored.after(unnamed, old)
            being_edited = {path for watch in self._watches.values() if watch.edit for path in watch.paths}
            paths = [path for path in differences(old, new, looked_at | unnamed) if not within(path, being_edited)]
            self._ignored.hold(self.turn_name, [path for path in paths if within(path, unnamed)], old, new)
            ignored = {path for path in unnamed if path in self._skipped and self._skipped[path].skipped == IGNORED}
            written = {path for path in paths if path in new and within(path, ignored) and not within(path, named)}
            removed = {path for path in self._built.intersection(paths) if path not in new}
            self._built = (self._built - removed) | (written - old.keys())
            if any(watch.background for watch in commands):
                written |= {path for path in removed if not within(path, named)}
            self._record(paths, old, new, commands, written)
            for watch in commands:
                if watch.background and not watch.plain:  # It may also change what has appeared since it began.
                    self._save_unnamed(watch)

    def _edited_state(self, watch: WatchedCall) -> Listing:
        above = self.snapshotter.existing({parent for path in watch.paths for parent in parents(path)})
        folders = {parent: entry for parent, entry in above.items() if entry.is_folder}
        return folders | self.snapshotter.save(self.turn_name, self.snapshotter.list_unsaved(watch.paths, {}))

    def _end_edit(self, watch: WatchedCall) -> None:
        old, new = watch.before, self._edited_state(watch)
        paths = differences(old, new, {name for path in watch.paths for name in (path, *parents(path))})
        self._record(paths, old, new, [watch])
        for path in paths:
            self._known.pop(path, None)
        self._known |= {path: new[path] for path in paths if path in new}
        self._edited |= {path for path in paths if path in new and not new[path].is_folder}

    def _record(
        self, paths: list[str], old: Listing, new: Listing, watches: list[WatchedCall], unlisted: Collection[str] = ()
    ) -> None:
        for event in records(paths, old, new, watches, self.snapshotter, unlisted):
            self._publish(event)

    def _publish(self, event: FilesChanged) -> None:
        event = msgspec.structs.replace(event, token=event.token or secrets.token_hex(4))
        self._unlogged.append(event)
        self._emit(event)

    def _write_journal(self) -> str:
        """Leave what `recover` needs, while a call is open or a record is not logged. Returns why that failed."""
        known, watches = self._known if self._commands else {}, list(self._watches.values())
        try:
            self._journal.write(Unfinished(known, self._edited, self.snapshotter.added, watches, self._unlogged))
            if not (self._turn_begun or known):
                self._journal.drop_base()
        except (JaceError, OSError) as error:
            return str(error)
        return ""
