"""Takes changes back, after a preview of what will happen and what is left: whole turns, or a review's file or hunk."""

import contextlib
import os
import re
import stat
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct, structs
from msgspec.structs import replace

from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events import Reminder
from jace.agent_core.events.changes import FileChange, FilesChanged
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import TAKE_ALL, Confirm, Extra
from jace.agent_core.features.undo.contents import Contents
from jace.agent_core.features.undo.reversal import (
    Reversal,
    Step,
    beyond,
    bytes_of,
    histories,
    is_shown,
    lines_of,
    plan,
    restore,
    taken_back,
)
from jace.agent_core.features.undo.store import Store
from jace.agent_core.features.undo.timeline import Selection, changes_in
from jace.agent_core.features.undo.tracker import Tracker
from jace.agent_core.features.undo.tree import parents
from jace.agent_core.features.undo.worker import Worker
from jace.agent_core.text import local_some
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import Message, local, plural, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.checkouts import checkout, checkouts, moved_away
from jace.agent_core.workspace.git import Repository
from jace.agent_core.workspace.shell import environment

_MOST_LISTED = 30
_MOST_IN_LINE = 4
_HUNK = re.compile(r"^@@ -(\d+),(\d+) \+(\d+),(\d+) @@", re.MULTILINE)


class Reverted(Struct, frozen=True):
    done: bool
    """False if the user said no."""
    text: Message
    changed: bool = False


class Unknown(Struct, frozen=True):
    """The changes whose author is not known."""

    reasons: dict[str, Message]
    """By path, why it is not known."""
    displays: tuple[Display, ...]
    changes: list[FileChange]
    with_them: Reversal
    """The revert that takes these back too."""


class Revert(Struct, frozen=True):
    worker: Worker
    context: RunContext
    selection: Selection
    preview: bool = True
    """Whether to show a preview. It is off where the user has seen it already."""
    everything: bool = False
    """Whether to take back the changes whose author is not known too, unasked."""
    skip_conflicts: bool = False
    any_branch: bool = False

    async def dry_run(self) -> Reversal:
        """What it would do to the files that are surely the agent's. Raises `JaceError` on a conflict."""
        return (await self._outcomes())[0]

    async def run(self) -> Reverted:
        """Do the revert. Raises `JaceError`, with nothing changed, on a conflict or on another branch."""
        reversal, unknown = await self._outcomes()
        asker = self.context.asker
        if unknown and not reversal.changes and asker.answers != "ask":
            raise JaceError(_joined(self._left_alone(reversal, unknown), Message("Nothing was changed.")))
        if (self.preview and reversal.changes) or (unknown and asker.answers == "ask"):
            preview = self._preview(reversal, unknown, await self._committed(reversal))
            answer = await asker.ask(preview, self.context.emit)
            if answer.choice != "yes":
                if answer.by == "nobody" and not asker.attended:
                    would = _listed(
                        Message("It would change:"), [change.path for change in reversal.files or reversal.changes]
                    )
                    notes = self._left_alone(reversal, unknown)
                    raise JaceError(_joined(Message("Nothing was changed. To agree to this, add --yes."), would, notes))
                return Reverted(False, Message("Nothing was changed."))
            if unknown and answer.text == TAKE_ALL.text:
                reversal, unknown = unknown.with_them, None
        await self.apply(reversal, unknown.changes if unknown else ())
        notes = self._left_alone(reversal, unknown)
        if not reversal.changes:
            none = (
                Message("No file was changed.")
                if unknown
                else Message(
                    "No file was changed: {what} left nothing that can be taken back.", what=self.selection.what
                )
            )
            return Reverted(True, _joined(none, notes))
        lines = [_done(change) for change in reversal.files or reversal.changes]
        return Reverted(
            True, _joined(_listed(Message("Took back {what}:", what=self.selection.what), lines), notes), changed=True
        )

    async def plan(self, changes: Sequence[FileChange], known: dict[str, bytes] | None = None) -> Reversal:
        return self._checked(await self.worker.run(lambda tracker: plan(tracker.store, changes, known)))

    async def apply(self, reversal: Reversal, kept: Sequence[FileChange] = ()) -> None:
        """Write the files. The events come from the worker, so that a cancel cannot part the change from its record."""
        selection, context = self.selection, self.context
        event = FilesChanged(
            agent_id=context.agent_id,
            call_id=context.call_id,
            of_turn=self.worker.turn,
            cause=selection.cause,
            reverts=tuple(record.seq for record in selection.records),
            files=tuple(reversal.files),
            folders=tuple(change for change in reversal.changes if not is_shown(change)),
            kept=tuple(kept),
        )
        lines = [_done(change) for change in reversal.files]
        are_back = bool(selection.records) and all(record.reverts for record in selection.records)
        result = "the changes that it had removed are back" if are_back else "those changes are gone"
        reminder = str(_listed(f"The user took back {selection.what}, so {result}. On disk:", lines))
        reminder += "\nWhat you know of these files is out of date, so read them again before you change them."

        def work(tracker: Tracker) -> None:
            tracker.catch_up()
            restore(tracker.store, tracker.turn_name, reversal)
            paths = [change.exact_path for change in (*reversal.changes, *kept)]
            self.worker.emit(structs.replace(event, checkouts=checkouts(tracker.store.root, paths)))
            if lines and not context.call_id:
                self.worker.emit(Reminder(topic="undo", text=reminder))
            tracker.accept_own_changes([change.exact_path for change in reversal.changes])

        await self.worker.run(work)

    async def _outcomes(self) -> tuple[Reversal, Unknown | None]:
        """What a plain yes does, and what it leaves."""
        records = self.selection.records

        def work(tracker: Tracker) -> tuple[Reversal, Unknown | None]:
            if not self.any_branch:
                _require_same_branch(tracker.store, records)
            whole = plan(tracker.store, changes_in(records))
            if self.everything or not any(record.unclear for record in records):
                return whole, None
            return _separate_unknown(tracker.store, records, whole)

        reversal, unknown = await self.worker.run(work)
        return self._checked(reversal), unknown

    def _checked(self, reversal: Reversal) -> Reversal:
        if reversal.conflicts and not self.skip_conflicts:
            text = _listed(Message("Nothing was changed, because of a conflict:"), _reasons(reversal.conflicts))
            way = Message("Add --skip-conflicts to take back the other files, or revert single hunks in /diff.")
            raise JaceError(_joined(text, way if self.preview else ""))
        return reversal

    async def _committed(self, reversal: Reversal) -> list[str]:
        """Those of its files that have been committed since the changes began, by whomever."""
        context = self.context
        places = (place for record in self.selection.records for place in record.checkouts)
        then = next((place for place in places if set(Path(place.folder).parts) <= {".."}), None)
        if then and self.selection.cause != "redo" and checkout(context.workspace.root, then.folder) != then:
            with contextlib.suppress(ToolError):
                repository = await Repository.open(context.workspace, environment(context.config))
                options = "--no-show-signature --format= --name-only --no-renames --relative -z"
                listed = await repository.read("log", *options.split(), f"{then.commit}..HEAD".lstrip("."), "--")
                paths = set(os.fsdecode(listed).split("\0"))
                return [change.path for change in reversal.files if change.exact_path in paths]
        return []

    def _preview(self, reversal: Reversal, unknown: Unknown | None, committed: list[str]) -> Confirm:
        text = tr(
            "This changes {files}. Your own edits stay, and it can be taken back.",
            files=plural("{n} file", "{n} files", len(reversal.files)),
        )
        if committed:
            text += "\n" + tr(
                "Already committed: {files}. The commit stays, and this makes a new uncommitted change.",
                files=local_some(committed, _MOST_IN_LINE),
            )
        extra = None
        if unknown:
            if not reversal.changes:
                text = tr("No change is known to be the agent's.")
            # Above the diffs, which may push the list itself out of view.
            text += "\n" + tr(
                "Yes leaves {reasons}, which you may have changed yourself.",
                reasons=local_some(list(unknown.reasons), _MOST_IN_LINE),
            )
            text += "\n" + tr("Take all takes those changes back too.")
            extra = Extra(
                title=tr("Author not known: {files}", files=plural("{n} file", "{n} files", len(unknown.reasons))),
                text=_joined(
                    _listed("", _reasons(unknown.reasons)),
                    _listed(Message("Left either way, because of a conflict:"), _reasons(unknown.with_them.conflicts)),
                ).local.lstrip("\n"),
                displays=unknown.displays,
            )
        shown = len(reversal.displays)
        rest = _listed(Message("Not shown:"), [change.path for change in reversal.files[shown:]] if shown else [])
        folders = _listed(Message("Folders:"), [] if shown else [change.path for change in reversal.changes])
        return Confirm(
            topic="undo",
            title=tr("Take back {what}?", what=self.selection.what),
            text=_joined(text, self._left_alone(reversal, None), rest, folders).local,
            displays=reversal.displays,
            extra=extra,
        )

    def _left_alone(self, reversal: Reversal, unknown: Unknown | None) -> Message:
        kept = list(unknown.reasons) if unknown else []
        # After a revert that changed something, only /undo knows what that one kept.
        way = "/undo --all" if self.selection.cause != "undo" and reversal.changes else "--all"
        return _joined(
            _listed(Message("Cannot be restored:"), _unsaved(self.selection.records)),
            _listed(Message("Left as they are, because of a conflict:"), _reasons(reversal.conflicts)),
            _listed(Message("Kept, because you may be the author ({way} takes these back too):", way=way), kept),
        )


def _require_same_branch(store: Store, records: Sequence[FilesChanged]) -> None:
    """Refuse on another branch, where the same lines are someone else's work, however alike they look."""
    for then in dict.fromkeys(place for record in records for place in record.checkouts):
        if how := moved_away(store.root, then):
            raise JaceError(
                "Nothing was changed: {how}. Switch back, or add --any-branch to take them back here.", how=how
            )


def _separate_unknown(
    store: Store, records: Sequence[FilesChanged], whole: Reversal
) -> tuple[Reversal, Unknown | None]:
    """Separate the agent's changes from those of an unknown author. Where the two overlap in a file, both stay."""
    doubts = {
        change.exact_path: Message.both(record.unclear, record.local_unclear)
        for record in records
        if record.unclear
        for change in changes_in([record])
    }
    sure = plan(store, changes_in([record for record in records if not record.unclear]))
    overlapping = sure.conflicts.keys() & doubts.keys()
    sure.conflicts = {path: why for path, why in sure.conflicts.items() if path not in overlapping}
    rest = beyond(store, sure, whole)
    # A folder that goes only with a file of unknown author needs no line of its own.
    paths = [change.exact_path for change in rest.files or rest.changes]
    paths += [path for path in whole.conflicts if path in doubts]
    reasons = {legible(path): doubts.get(path, Message("it holds such a change")) for path in sorted(paths)}
    folders = {change.exact_path for change in rest.changes if change.is_folder}
    kept = [
        change
        for record in records
        for change in changes_in([record])
        if record.unclear or change.exact_path in overlapping or change.exact_path in folders
    ]
    return sure, Unknown(reasons, rest.displays, kept, whole) if reasons else None


def _done(change: FileChange) -> Message:
    return Message(
        "Removed {path}" if change.after is None else "Restored {path}" if change.before else "Brought back {path}",
        path=change.path,
    )


def _unsaved(records: Sequence[FilesChanged]) -> list[Message]:
    notes = {note: said for one in records for note, said in zip_longest(one.unsaved, one.local_unsaved, fillvalue="")}
    return [Message.both(note, said) for note, said in notes.items()]


def _reasons(conflicts: dict[str, Message]) -> list[Message]:
    return [Message("{path}: {reason}", path=path, reason=reason) for path, reason in conflicts.items()]


def _listed(heading: str | Message, lines: Sequence[str | Message]) -> Message:
    more = [Message("and {n:,} more", n=len(lines) - _MOST_LISTED)] if len(lines) > _MOST_LISTED else []
    indented = [Message.joined("", ["  ", line]) for line in (*lines[:_MOST_LISTED], *more)]
    return _joined(heading, *indented) if lines else Message("")


def _joined(*parts: str | Message) -> Message:
    return Message.joined("\n", parts)


class Review(Struct, frozen=True):
    changes: list[FileChange]
    displays: list[Display]
    """A display for each change."""
    folders: list[FileChange]
    unsaved: list[Message]
    known: dict[str, bytes]
    """By id, versions that were worked out for this review."""

    async def revert(self, worker: Worker, context: RunContext, index: int, hunk: int | None = None) -> None:
        """Take back a file or hunk. Raises `JaceError`, with nothing changed, if that place has changed since."""
        change = self.changes[index]
        if hunk is not None:
            change = await worker.run(lambda tracker: self._hunk(tracker.store, index, hunk))
        above = set(parents(change.exact_path)) if change.before is None else ()
        made = [folder for folder in self.folders if folder.exact_path in above and folder.before is None]
        what = Message("the changes to {path}" if hunk is None else "a part of the changes to {path}", path=change.path)
        revert = Revert(worker, context, Selection("review", what, ()), preview=False)
        await revert.apply(await revert.plan([*made, change], self.known))

    def _hunk(self, store: Store, index: int, hunk: int) -> FileChange:
        """The change that consists of this hunk alone."""
        change, spans = self.changes[index], _HUNK.findall(self.displays[index].body)
        if not (spans and change.before and change.after and stat.S_ISREG(change.before.mode & change.after.mode)):
            return change
        with Contents(store) as contents:
            contents.added = self.known
            before, after = contents.read(change.before), contents.read(change.after)
            if len(spans) == 1 and change.before.mode == change.after.mode:
                return change
            if b"\0" in before + after:
                raise JaceError("{path} has wide characters, so it can only be reverted as a whole.", path=change.path)
            old_at, old_size, new_at, new_size = map(int, spans[hunk])
            old_at, new_at, lines = old_at - bool(old_size), new_at - bool(new_size), lines_of(after)
            lines[new_at : new_at + new_size] = lines_of(before)[old_at : old_at + old_size]
            return replace(change, before=replace(change.after, blob=contents.add(bytes_of(lines))))


def review(store: Store, records: Sequence[FilesChanged]) -> Review:
    """The net changes of the records. The user's own edits are on both sides of each diff, so they do not show."""
    store.check()
    doubtful = {change.exact_path for record in records if record.unclear for change in record.files}
    listed = {change.exact_path for record in records for change in record.files}
    changes, displays = [], []
    with Contents(store) as contents:
        for path, steps in sorted(histories(each for each in changes_in(records) if each.exact_path in listed).items()):
            (before, after), note = _net(path, steps, contents)
            change = contents.change(path, before, after, counted=False)
            if before != after and is_shown(change):
                shown = contents.display(change)
                notes = [shown.note, note, tr("author unclear") if path in doubtful else ""]
                changes.append(change)
                displays.append(replace(shown, note=", ".join(filter(None, notes))))
                if after and after not in [step[1] for step in steps]:
                    contents.add(contents.read(after))
        folders = [change for record in records for change in record.folders]
        return Review(changes, displays, folders, _unsaved(records), contents.added)


def _net(path: str, steps: list[Step], contents: Contents) -> tuple[Step, str]:
    """A file's net change. Where later edits are in the way, the change as it was made, with a note."""
    try:
        now = contents.current(path)
        return (taken_back(now, steps, contents), now), ""
    except (JaceError, OSError) as error:
        return (steps[0][0], steps[-1][1]), local(error)
