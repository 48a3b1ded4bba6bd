"""Turns one agent's events into the entries of a transcript.

To show a new event, subclass `Entry`. Folding, search, selection and the pager work from its `source` and `draw`.
"""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from jace.agent_core import events as ev
from jace.agent_core.events.board import AgentEnded, AgentStarted
from jace.agent_core.events.context import Compacted, Compacting, Masked
from jace.agent_core.events.plan_text import PlanNarrator, TaskUpdate
from jace.widgets.transcript.calls import Call, Reads
from jace.widgets.transcript.entry import Entry
from jace.widgets.transcript.notes import (
    CompactionCard,
    ReportEntry,
    Summarising,
    ending_note,
    masked_note,
    notice_note,
    retry_note,
)
from jace.widgets.transcript.plan import PlanSet, Step
from jace.widgets.transcript.sheet import Sheet
from jace.widgets.transcript.talk import Answer, Thought, UserEntry, Writing
from jace.widgets.transcript.text_store import TextStore

ENTRY_FOR: dict[type[ev.Event], Callable[[Any], Entry]] = {
    ev.UserMessage: UserEntry,
    ev.Notice: notice_note,
    ev.Retrying: retry_note,
    ev.CommandRan: lambda event: ReportEntry(event.report, event.line),
    Compacted: CompactionCard,
    Masked: masked_note,
}


E = TypeVar("E", bound=Entry)


class TranscriptBuilder:
    """Adds and changes the entries of a sheet. It draws nothing, so an event costs microseconds."""

    def __init__(self, sheet: Sheet, store: TextStore, agent_id: str) -> None:
        self._sheet, self._store, self._agent_id = sheet, store, agent_id
        self._narrator = PlanNarrator() if agent_id == ev.MAIN else None
        self._turn = 0
        self._begun = self._ends_with_turn = False
        self._cleared: list[tuple[int, list[Entry]]] = []
        """What each clearing took away, with its turn: a rewind to before it brings that back."""
        self._forget_unfinished()

    def _forget_unfinished(self) -> None:
        self._calls: dict[str, Call] = {}
        self._steps: dict[tuple[str, str], Call] = {}
        self._reads: Reads | None = None
        self._thought: Thought | None = None
        self._answer: Answer | None = None
        self._writing: Writing | None = None
        self._summarising: Summarising | None = None

    def apply(self, event: ev.Event) -> None:
        if self._narrator and (narrated := self._narrator.tell(event)):
            self._turn = event.turn
            self.add(Step(narrated) if isinstance(narrated, TaskUpdate) else PlanSet(narrated))
        if event.agent_id != self._agent_id:
            self._nest(event)
            if isinstance(event, ev.TurnEnded) and event.agent_id == ev.MAIN and self._ends_with_turn:
                self._abandon(event)
            return
        self._turn = event.turn
        self._follow(event)
        if make := ENTRY_FOR.get(type(event)):
            self.add(make(event))
        self._begun = True

    def add(self, entry: E) -> E:
        self._reads = None
        return self._place(entry)

    def _follow(self, event: ev.Event) -> None:
        """Handle the events that change entries, or of which several make one entry."""
        match event:
            case ev.UserMessage() | ev.Spent():
                pass  # The frequent kinds come first, for the sake of a long session.
            case ev.AssistantMessage():
                self._settle_reply(event)
            case ev.ToolStarted():
                self._calls[event.call_id] = self._add_call(event)
            case ev.ToolOutput() if call := self._calls.get(event.call_id):
                call.add_output(event.text)
                self._sheet.touch(call)
            case ev.ToolFinished():
                call = self._calls.pop(event.call_id, None) or self._add_call(event)
                call.finish(event, self._store)
                self._settle_call(call)
            case ev.TurnStarted() | AgentEnded():
                self._abandon(event)
            case ev.TurnEnded():
                self._abandon(event)
                self.add(ending_note(event.summary))
            case ev.TextDelta():
                self._add_text(event)
            case ev.ReasoningDelta():
                self._thought = self._thought or self.add(Thought(_when(event)))
                self._thought.text += event.text
                self._sheet.touch(self._thought)
            case ev.CallDelta():
                self._stop_thinking(event)
                # The line is gone before the call shows, so it does not end a run of reads.
                self._writing = self._writing or self._place(Writing())
                self._writing.name, self._writing.characters = event.name, event.characters
                self._sheet.touch(self._writing)
            case ev.Retrying() | ev.DeltasWithdrawn():
                self._withdraw(self._thought, self._answer)
                self._end_reply()
            case Compacting():
                self._withdraw(self._summarising)
                self._summarising = self.add(Summarising()) if event.active else None
            case AgentStarted():
                self._ends_with_turn = event.role != "teammate"
            case ev.Cleared():
                self._cleared.append((event.turn, self._sheet.entries))
                self._reset([])
            case ev.Rewound():
                entries = self._sheet.entries
                while self._cleared and self._cleared[-1][0] >= event.to_turn:
                    entries = self._cleared.pop()[1]
                self._reset([entry for entry in entries if entry.turn < event.to_turn])
            case ev.SessionStarted() if self._begun:
                self._cleared.clear()
                self._reset([])

    def _place(self, entry: E) -> E:
        entry.turn = self._turn
        return self._sheet.add(entry)

    def _reset(self, entries: list[Entry]) -> None:
        self._sheet.reset(entries)
        self._forget_unfinished()

    def _add_text(self, event: ev.TextDelta) -> None:
        # Some models send a few line feeds before their calls.
        if self._answer or event.text.strip():
            self._stop_thinking(event)
            self._answer = self._answer or self.add(Answer())
            self._answer.text += event.text
            self._sheet.touch(self._answer)

    def _stop_thinking(self, event: ev.Event) -> None:
        if (thought := self._thought) and thought.running:
            thought.running, thought.seconds = False, max(0.0, _when(event) - thought.started)
            self._sheet.touch(thought)

    def _settle_reply(self, event: ev.AssistantMessage) -> None:
        reply = event.reply
        if reply.reasoning.strip():
            if not self._thought:
                # The reasoning belongs above an answer that has already streamed.
                self._withdraw(self._answer)
                self._answer, self._thought = None, self.add(Thought(_when(event)))
            self._stop_thinking(event)
            self._thought.text = reply.reasoning
            self._thought.seconds = event.thinking_seconds or self._thought.seconds
            self._sheet.touch(self._thought)
        else:
            self._withdraw(self._thought)
        if reply.text.strip() or reply.finish in ("length", "interrupted"):
            answer = self._answer or self.add(Answer())
            answer.text, answer.finish = event.local_text or reply.text, reply.finish
            self._sheet.touch(answer)
        else:
            self._withdraw(self._answer)
        self._end_reply()

    def _end_reply(self) -> None:
        self._withdraw(self._writing)
        self._thought = self._answer = self._writing = None

    def _withdraw(self, *entries: Entry | None) -> None:
        for entry in filter(None, entries):
            entry.withdrawn = True
            self._sheet.touch(entry)

    def _add_call(self, event: ev.ToolStarted | ev.ToolFinished) -> Call:
        call = Call(event, self._store)
        if event.effect != "read" or call.by_user or event.tool == "ask_user":
            return self.add(call)
        call.group = self._reads = self._reads or self._place(Reads())
        self._reads.calls.append(call)
        self._place(call)
        self._sheet.touch(self._reads, self._reads.calls[0])
        return call

    def _settle_call(self, call: Call) -> None:
        for step in call.steps:
            if step.running and not call.running:
                step.abandon()
        if isinstance(reads := call.group, Reads):
            if call.status != "ok":
                reads.calls.remove(call)
                call.group = None
                if reads is self._reads:
                    self._reads = None
            self._sheet.touch(reads, *reads.calls[:1])
        self._sheet.touch(call)

    def _nest(self, event: ev.Event) -> None:
        """Show a sub-agent's calls as steps of the call that started it. Its id is `<parent's id>/<call id>`."""
        if not isinstance(event, ev.ToolStarted | ev.ToolFinished):
            return
        for call_id, call in self._calls.items():
            before, found, below = f"{event.agent_id}/".partition(f"{self._agent_id}/{call_id}/")
            if found and not before:
                key = event.agent_id, event.call_id
                if (step := self._steps.pop(key, None)) is None:
                    step = Call(event, self._store)
                    step.depth = below.count("/")
                    call.steps.append(step)
                if isinstance(event, ev.ToolFinished):
                    step.finish(event, self._store)
                else:
                    self._steps[key] = step
                self._settle_call(call)

    def _abandon(self, event: ev.Event) -> None:
        """Stop whatever a turn left unfinished, as after a crash. The user's own commands outlive turns."""
        if not (self._thought or self._answer or self._writing or self._steps or self._calls):
            return
        self._stop_thinking(event)
        if self._answer:
            self._answer.finish = "interrupted"
            self._sheet.touch(self._answer)
        self._end_reply()
        self._steps.clear()
        for call_id, call in list(self._calls.items()):
            if not call.by_user:
                del self._calls[call_id]
                call.abandon()
                self._settle_call(call)


def _when(event: ev.Event) -> float:
    return event.time or time.time()
