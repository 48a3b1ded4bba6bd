"""Takes changes back: settles whose they are, shows what will happen, does it, and tells the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Reminder
from jace.agent_core.events.changes import FileChange, FilesChanged
from jace.agent_core.questions import Answer, Choice, Confirm, Option
from jace.agent_core.text import count
from jace.agent_core.tools.base import RunContext
from jace.agent_core.undo.restoring import restore
from jace.agent_core.undo.reversal import Reversal, plan
from jace.agent_core.undo.timeline import Selection, changes_in
from jace.agent_core.undo.tracker import Tracker
from jace.agent_core.undo.worker import Worker

_MOST_LISTED = 30


@dataclass(frozen=True)
class Reverted:
    done: bool
    """False if the user said no."""
    text: str
    changed: bool = False


@dataclass(frozen=True)
class Revert:
    worker: Worker
    context: RunContext
    selection: Selection
    preview: bool = True
    """Off where the user has seen it already."""
    everything: bool = False
    """Take back the changes whose author is unclear too, unasked."""
    skip_conflicts: bool = False

    async def outlook(self) -> Reversal:
        """What it would do to the files that are surely the agent's. Raises `JaceError` on a conflict."""
        return await self.plan(changes_in([record for record in self.selection.records if not record.unclear]))

    async def run(self) -> Reverted:
        """Raises `JaceError`, with nothing changed, on a conflict."""
        records = self.selection.records
        spared = {} if self.everything else await self._spared()
        reversal = await self.plan(
            [
                change
                for record in records
                for change in changes_in([record])
                if not (record.unclear and change.exact_path in spared)
            ]
        )
        if not reversal.changes and "nobody" in spared.values():
            raise JaceError(self._left_alone(reversal, spared) + "\nNothing was changed.")
        notes = self._left_alone(reversal, spared)
        if self.preview and reversal.changes:
            answer = await self._ask(self._preview(reversal, notes))
            if answer.choice != "yes":
                if answer.by == "nobody" and not self.context.asker.attended:
                    would = _listed("It would change:", [change.path for change in reversal.changes])
                    raise JaceError(_joined("Nothing was changed. To agree to this, add --yes.", would, notes))
                return Reverted(False, "Nothing was changed.")
        await self.carry_out(reversal)
        if not reversal.changes:
            return Reverted(
                True, _joined(f"No file was changed: {self.selection.what} left nothing that can be taken back.", notes)
            )
        lines = [f"{_done(change)} {change.path}" for change in reversal.files or reversal.changes]
        return Reverted(True, _joined(_listed(f"Took back {self.selection.what}:", lines), notes), changed=True)

    async def plan(self, changes: Sequence[FileChange], known: dict[str, bytes] | None = None) -> Reversal:
        reversal = await self.worker.run(lambda tracker: plan(tracker.store, changes, known))
        if reversal.conflicts and not self.skip_conflicts:
            text = _listed("Nothing was changed, because of a conflict:", _reasons(reversal.conflicts))
            way = "Add --skip-conflicts to take back the other files, or revert single hunks in /diff."
            raise JaceError(_joined(text, way * self.preview))
        return reversal

    async def carry_out(self, reversal: Reversal) -> None:
        """The events come from the worker, so that a cancel cannot part the change from its record."""
        selection, context = self.selection, self.context
        event = FilesChanged(
            agent_id=context.agent_id,
            call_id=context.call_id,
            of_turn=self.worker.turn,
            cause=selection.cause,
            reverts=tuple(record.seq for record in selection.records),
            files=tuple(reversal.files),
            folders=tuple(change for change in reversal.changes if change.is_folder),
        )
        lines = [f"{_done(change)} {change.path}" for change in reversal.files]
        told = _listed(f"The user took back {selection.what}. On disk:", lines)
        told += "\nWhat you know of these files is out of date, so read them again before you change them."

        def work(tracker: Tracker) -> None:
            tracker.catch_up()
            restore(tracker.store, tracker.shelf, reversal)
            self.worker.emit(event)
            if lines and not context.call_id:
                self.worker.emit(Reminder(topic="undo", text=told))
            tracker.overlook([change.exact_path for change in reversal.changes])

        await self.worker.run(work)

    async def _ask(self, question: Confirm | Choice) -> Answer:
        return await self.context.asker.ask(question, self.context.emit)

    async def _spared(self) -> dict[str, str]:
        """By path, who decided to keep a change whose author is unclear: `user` or `nobody`."""
        unclear = [record for record in self.selection.records if record.unclear]
        changes = [change for record in unclear for change in record.files]
        possible = await replace(self, skip_conflicts=True).plan(changes)
        paths = sorted({change.exact_path for change in possible.changes} | possible.conflicts.keys())
        if not self.context.asker.attended:
            return dict.fromkeys(paths, "nobody")
        doubts = {change.exact_path: record.unclear for record in unclear for change in record.files}
        if len(paths) > 1:
            shown = _listed("", [f"{path}: {doubts[path]}" for path in paths]).strip("\n")
            labels = {"each": "Ask me about each", "keep": "They are mine: keep them", "revert": "Take them back"}
            options = tuple(Option(value=value, label=label, preview=shown) for value, label in labels.items())
            title = f"Who changed {count(len(paths), 'file')}?"
            if (answer := await self._ask(Choice(topic="undo", title=title, options=options))).choice != "yes":
                raise JaceError("Nothing was changed.")
            if answer.text != "each":
                return dict.fromkeys(paths if answer.text == "keep" else (), "user")
        spared = {}
        for path in paths:
            own = await replace(self, skip_conflicts=True).plan([each for each in changes if each.exact_path == path])
            text = f"It is unclear who changed {path}: {doubts[path]}. Say no if the change is yours."
            question = Confirm(
                topic="undo", title="Take this back too?", text=text, displays=own.displays, personal=True
            )
            if (await self._ask(question)).choice != "yes":
                spared[path] = "user"
        return spared

    def _preview(self, reversal: Reversal, notes: str) -> Confirm:
        shown = len(reversal.displays)
        rest = _listed("Not shown:", [change.path for change in reversal.files[shown:]] if shown else [])
        folders = _listed("Folders:", [] if shown else [change.path for change in reversal.changes])
        text = f"This changes {count(len(reversal.files), 'file')}. Your own edits stay, and it can be taken back."
        return Confirm(
            topic="undo",
            title=f"Take back {self.selection.what}?",
            text=_joined(text, notes, rest, folders),
            displays=reversal.displays,
        )

    def _left_alone(self, reversal: Reversal, spared: dict[str, str]) -> str:
        unsaved = dict.fromkeys(note for record in self.selection.records for note in record.unsaved)
        unasked = [path for path, by in spared.items() if by == "nobody"]
        return _joined(
            _listed("Cannot be restored:", list(unsaved)),
            _listed("Left as they are, because of a conflict:", _reasons(reversal.conflicts)),
            _listed("Kept, as yours:", [path for path, by in spared.items() if by == "user"]),
            _listed("Kept, because you may be the author (--all takes these back too):", unasked),
        )


def _done(change: FileChange) -> str:
    return "Removed" if change.after is None else "Restored" if change.before else "Brought back"


def _reasons(conflicts: dict[str, str]) -> list[str]:
    return [f"{path}: {reason}" for path, reason in conflicts.items()]


def _listed(heading: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] if len(lines) > _MOST_LISTED else []
    return "\n  ".join([heading, *lines[:_MOST_LISTED], *more]) if lines else ""


def _joined(*parts: str) -> str:
    return "\n".join(filter(None, parts))
