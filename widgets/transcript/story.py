"""Turning the core's events into entries."""

import time
from typing import TypeVar

from jace.agent_core import events as ev
from jace.widgets.transcript.calls import Call, Reads
from jace.widgets.transcript.entry import Entry
from jace.widgets.transcript.notes import Reported, ending_note, notice_note, retry_note
from jace.widgets.transcript.sheet import Sheet
from jace.widgets.transcript.talk import Answer, Said, Thought, Writing

E = TypeVar("E", bound=Entry)


class Story:
    """Adds and changes the entries of a sheet. It draws nothing, so an event costs microseconds."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._start()

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.TextDelta():
                self._add_text(event)
            case ev.ReasoningDelta():
                self._thought = self._thought or self.add(Thought(_when(event)))
                self._thought.text += event.text
                self._sheet.touch(self._thought)
            case ev.CallDelta():
                self._stop_thinking(event)
                # The line is gone before the call shows, so it does not end a run of reads.
                self._writing = self._writing or self._sheet.add(Writing())
                self._writing.name, self._writing.characters = event.name, event.characters
                self._sheet.touch(self._writing)
            case ev.AssistantMessage():
                self._settle_reply(event)
            case ev.ToolStarted():
                self._calls[event.call_id] = self._add_call(event)
            case ev.ToolOutput() if call := self._calls.get(event.call_id):
                call.add_output(event.text)
                self._sheet.touch(call)
            case ev.ToolFinished():
                call = self._calls.pop(event.call_id, None) or self._add_call(event)
                call.finish(event)
                self._settle_call(call)
            case ev.UserMessage():
                self.add(Said(event))
            case ev.Retrying():
                self._withdraw(self._thought, self._answer)
                self._end_reply()
                self.add(retry_note(event))
            case ev.Notice():
                self.add(notice_note(event))
            case ev.CommandRan():
                self.add(Reported(event.report, event.line))
            case ev.TurnStarted():
                self._abandon(event)
            case ev.TurnEnded():
                self._abandon(event)
                self.add(ending_note(event.summary))
            case ev.SessionStarted() | ev.Cleared():
                self._sheet.clear()
                self._start()

    def add(self, entry: E) -> E:
        self._reads = None
        return self._sheet.add(entry)

    def _start(self) -> None:
        self._calls: dict[str, Call] = {}
        self._reads: Reads | None = None
        self._thought: Thought | None = None
        self._answer: Answer | None = None
        self._writing: Writing | None = None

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
        if reply.text.strip() or reply.finish != "stop":
            answer = self._answer or self.add(Answer())
            answer.text, answer.finish = reply.text, reply.finish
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
        call = Call(event.display, _when(event))
        if event.effect != "read":
            return self.add(call)
        call.reads = self._reads = self._reads or self._sheet.add(Reads())
        call.reads.calls.append(call)
        self._sheet.add(call)
        self._sheet.touch(call.reads, call.reads.calls[0])
        return call

    def _settle_call(self, call: Call) -> None:
        self._sheet.touch(call)
        if reads := call.reads:
            if call.status != "ok":
                reads.calls.remove(call)
                call.reads = None
                if reads is self._reads:
                    self._reads = None
            self._sheet.touch(reads, *reads.calls[:1])

    def _abandon(self, event: ev.Event) -> None:
        """Stop whatever a turn left unfinished, as after a crash."""
        self._stop_thinking(event)
        if self._answer:
            self._answer.finish = "interrupted"
            self._sheet.touch(self._answer)
        self._end_reply()
        for call in self._calls.values():
            call.abandon()
            self._settle_call(call)
        self._calls.clear()


def _when(event: ev.Event) -> float:
    return event.time or time.time()
