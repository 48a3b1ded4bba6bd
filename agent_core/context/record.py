"""What Jace itself remembers of a conversation, so that no summary can lose it."""

import re

from jace.agent_core import events as ev
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.context import BreakerClosed, Compacted, ForkEnded, Masked, Pinned, SummaryWritten
from jace.agent_core.events.talk import ROUTINE

_TESTS = re.compile(r"test|jest|spec\b|\b(?:tox|nox|check|verify|mocha)\b", re.IGNORECASE)
_RESULT_CHARACTERS = 1200


class Record:
    def __init__(self) -> None:
        self.instructions: dict[int, str] = {}
        """By sequence number, what the user wrote."""
        self.summary = ""
        """The newest summary that a model wrote."""
        self.ready: SummaryWritten | None = None
        """A newer summary, which no compaction has used yet."""
        self.failures = 0
        """How many summaries have failed in a row."""
        self.pinned: dict[int, str] = {}
        self.changed: dict[str, None] = {}
        """Files, the last changed last."""
        self.last_test = ""
        """The last command that looked like a test run or, with none, the last command."""
        self._tested = False

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.UserMessage():
                self.instructions[event.seq] = event.text
            case _ if type(event) in ROUTINE:
                self.note_work(event)
            case Compacted():
                self.summary, self.ready = event.summary, None
            case SummaryWritten():
                self.ready, self.failures = event, 0
            case ForkEnded(outcome="failed"):
                self.failures += 1
            case BreakerClosed():
                self.failures = 0
            case Pinned() if event.text:
                self.pinned[event.item] = event.text
            case Pinned():
                self.pinned.pop(event.item, None)
            case Masked(cause="dropped"):
                self.ready = None
                for replacement in event.replacements:
                    self.instructions.pop(replacement.item, None)
                    self.pinned.pop(replacement.item, None)
            case _:
                self.note_work(event)

    def note_work(self, event: ev.Event) -> None:
        """Record changes and test runs, also those of other agents who work for this one."""
        match event:
            case FilesChanged():
                for file in event.files:
                    self._change(file.path)
            case ev.ToolFinished(status="ok", effect="write") if event.display.path or event.display.files:
                for edited in event.display.files or [event.display]:
                    self._change(edited.path)
            case ev.ToolFinished(status="ok" | "error") if event.display.kind == "command":
                test = _TESTS.search(event.display.subject) is not None
                if test or not self._tested:
                    self._tested = test
                    tail = event.text[-_RESULT_CHARACTERS:]
                    self.last_test = f"$ {event.display.subject[:300]}\n{tail}\n({event.display.note})"

    def _change(self, path: str) -> None:
        self.changed.pop(path, None)
        self.changed[path] = None
