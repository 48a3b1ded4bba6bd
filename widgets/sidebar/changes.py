"""The sidebar's panel for the changed files."""

from collections.abc import Mapping
from functools import cached_property

from msgspec.structs import replace
from textual.content import Content

from jace.agent_core.events import Event, SessionStarted, ToolFinished
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.changes import ChangedFile, ChangedFiles, FilesChanged
from jace.agent_core.events.display import Display
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, plural, tr
from jace.widgets.fitting import path_end, spread
from jace.widgets.sidebar.panel import LISTED, Panel

_MARKS = {"created": ("A", "$success"), "changed": ("M", "$text-muted"), "deleted": ("D", "$error")}


class ChangesPanel(Panel):
    """The files that the session has changed."""

    NAME, COMMAND, KEY = marked("Changes"), "/diff", "sidebar.changes"

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self._changes = ChangedFiles()
        self._net: Mapping[str, tuple[int, int]] = {}
        self._edits: dict[str, ChangedFile] | None = {}
        """What the file tools report. It stands in until a snapshot does, and for good where none is taken."""
        self._in_worktrees: set[str] = set()

    def take(self, event: Event) -> bool:
        if changed := self._changes.apply(event) | self._count_edit(event):
            vars(self).pop("_files", None)
        return changed

    def show_net(self, counts: Mapping[str, tuple[int, int]]) -> None:
        """For each file that was changed more than once, the lines added and removed in all."""
        self._net = counts
        vars(self).pop("_files", None)
        self.refresh()

    def _count_edit(self, event: Event) -> bool:
        match event:
            case SessionStarted():
                self._edits = {}
            case AgentStarted(in_worktree=True):
                self._in_worktrees.add(event.agent_id)
            case FilesChanged() if event.files:
                self._edits = None
            case ToolFinished(effect="write", status="ok", display=Display(kind="diff") as shown):
                if self._edits is not None and (shown.path or shown.files) and event.agent_id not in self._in_worktrees:
                    for edit in shown.files or [shown]:
                        old = self._edits.get(edit.path) or ChangedFile(edit.path, 0, 0, "changed", unclear=False)
                        added, removed = old.added + edit.added, old.removed + edit.removed
                        self._edits[edit.path] = replace(old, added=added, removed=removed)
                    return True
        return False

    @cached_property
    def _files(self) -> list[ChangedFile]:
        if self._edits:
            return [self._edits[path] for path in sorted(self._edits)]
        return [
            replace(file, added=net[0], removed=net[1]) if (net := self._net.get(file.path)) else file
            for file in self._changes.files
        ]

    @property
    def has_data(self) -> bool:
        return bool(self._files)

    def summary(self) -> Content:
        added, removed = sum(file.added for file in self._files), sum(file.removed for file in self._files)
        return Content.assemble(plural("{n} file", "{n} files", len(self._files)), " ", _counts(added, removed))

    def in_short(self) -> Content:
        return self.summary()

    def lines(self, width: int) -> list[Content]:
        lines = []
        for file in self._files[:LISTED]:
            counts = _counts(file.added, file.removed)
            path = path_end(one_line(file.path, 4000), width - counts.cell_length - 3)
            lines.append(spread(Content.assemble(_MARKS[file.state], " ", path), counts, width))
        if len(self._files) > LISTED:
            lines.append(
                Content.styled("  " + tr("and {count:,} more", count=len(self._files) - LISTED), "$text-muted")
            )
        return lines


def _counts(added: int, removed: int) -> Content:
    parts = ((added, "+", "$success"), (removed, "−", "$error"))
    return Content(" ").join(Content.styled(f"{sign}{lines}", colour) for lines, sign, colour in parts if lines)
