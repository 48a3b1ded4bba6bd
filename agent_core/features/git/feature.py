"""Joins the git tools to an agent, and knows which files this session has changed and not yet committed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from jace.agent_core.engine.feature import Feature
from jace.agent_core.events import Event, SessionStarted, ToolFinished
from jace.agent_core.events.changes import FilesChanged, in_force
from jace.agent_core.events.display import Display
from jace.agent_core.events.features import Committed
from jace.agent_core.features.git.commit import GitCommit, History
from jace.agent_core.features.git.reading import GitDiff, GitStatus
from jace.agent_core.text.decoding import legible
from jace.agent_core.tools.base import Tool


class GitTools(Feature):
    routine = (ToolFinished,)

    def __init__(self) -> None:
        self._root = Path()
        self._records: list[FilesChanged] = []
        self._written: set[str] = set()
        """The files that were written, which is all that is known while snapshots are off."""

    def tools(self) -> Sequence[Tool[Any]]:
        return [GitStatus(), GitDiff(), GitCommit(self.uncommitted)]

    def apply(self, event: Event) -> None:
        match event:
            case SessionStarted():
                self._root, self._records, self._written = Path(event.project), [], set()
            case FilesChanged():
                self._records.append(event)
            case ToolFinished(effect="write", status="ok", display=display) if not _left_unchanged(display):
                made = (Path(path) for path in event.seen if Path(path).is_relative_to(self._root))
                self._written |= {file.path for file in display.files or [display]}
                self._written |= {path.relative_to(self._root).as_posix() for path in made if not display.files}
            case Committed():
                # What the user does to these files from now on is not the session's.
                gone = set(event.paths)
                self._written -= gone
                self._records = [
                    structs.replace(record, files=tuple(f for f in record.files if legible(f.exact_path) not in gone))
                    for record in self._records
                ]

    def uncommitted(self) -> dict[str, History]:
        histories: dict[str, History] = {}
        for record in in_force(self._records):
            for change in () if record.reverts else record.files:
                histories.setdefault(legible(change.exact_path), []).append((change, not record.unclear))
        recorded = {file.path for record in self._records for file in record.files}
        return {path: [] for path in self._written - recorded} | histories


def _left_unchanged(display: Display) -> bool:
    # An older log has only the note.
    return display.unchanged or display.note == "unchanged"
