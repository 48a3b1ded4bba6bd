"""What the agents' changes amount to now, file by file, and reverting one file or hunk of that."""

import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events.changes import FileChange, FilesChanged
from jace.agent_core.events.display import Display
from jace.agent_core.features.undo.contents import Contents
from jace.agent_core.features.undo.reversal import Step, bytes_of, histories, is_shown, lines_of, taken_back
from jace.agent_core.features.undo.revert import Revert
from jace.agent_core.features.undo.store import Store
from jace.agent_core.features.undo.timeline import Selection, changes_in
from jace.agent_core.features.undo.tree import parents
from jace.agent_core.features.undo.worker import Worker
from jace.agent_core.tools.base import RunContext

_HUNK = re.compile(r"^@@ -(\d+),(\d+) \+(\d+),(\d+) @@", re.MULTILINE)


@dataclass(frozen=True)
class Review:
    changes: list[FileChange]
    displays: list[Display]
    """One for each change."""
    folders: list[FileChange]
    unsaved: list[str]
    known: dict[str, bytes]
    """By id, versions that were worked out for this review."""

    async def revert(self, worker: Worker, context: RunContext, index: int, hunk: int | None = None) -> None:
        """Raises `JaceError`, with nothing changed, if the file has since changed in the same place."""
        change = self.changes[index]
        if hunk is not None:
            change = await worker.run(lambda tracker: self._hunk(tracker.store, index, hunk))
        above = set(parents(change.exact_path)) if change.before is None else ()
        made = [folder for folder in self.folders if folder.exact_path in above and folder.before is None]
        what = f"{'' if hunk is None else 'a part of '}the changes to {change.path}"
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
                raise JaceError(f"{change.path} has wide characters, so it can only be reverted as a whole.")
            old_at, old_size, new_at, new_size = map(int, spans[hunk])
            old_at, new_at, lines = old_at - bool(old_size), new_at - bool(new_size), lines_of(after)
            lines[new_at : new_at + new_size] = lines_of(before)[old_at : old_at + old_size]
            return replace(change, before=replace(change.after, blob=contents.add(bytes_of(lines))))


def review(store: Store, records: Sequence[FilesChanged]) -> Review:
    """The net changes of the records. The user's own edits are on both sides of each diff, so they do not show."""
    store.check()
    doubtful = {change.exact_path for record in records if record.unclear for change in record.files}
    changes, displays = [], []
    with Contents(store) as contents:
        for path, steps in sorted(histories(changes_in(records)).items()):
            (before, after), note = _net(path, steps, contents)
            change = contents.change(path, before, after, counted=False)
            if before != after and is_shown(change):
                shown = contents.display(change)
                notes = [shown.note, note, "author unclear" if path in doubtful else ""]
                changes.append(change)
                displays.append(replace(shown, note=", ".join(filter(None, notes))))
                if after and after not in [step[1] for step in steps]:
                    contents.add(contents.read(after))
        folders = [change for record in records for change in record.folders]
        unsaved = dict.fromkeys(note for record in records for note in record.unsaved)
        return Review(changes, displays, folders, list(unsaved), contents.added)


def _net(path: str, steps: list[Step], contents: Contents) -> tuple[Step, str]:
    """A file's net change. Where later edits are in the way, the change as it was made, with a note."""
    try:
        now = contents.current(path)
        return (taken_back(now, steps, contents), now), ""
    except (JaceError, OSError) as error:
        return (steps[0][0], steps[-1][1]), str(error)
