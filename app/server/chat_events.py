"""One turn's events under the chat stream's names, which are fixed for good."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from jace.agent_core import events as ev
from jace.agent_core.events.board import AgentEnded, AgentStarted
from jace.agent_core.events.context import Compacted
from jace.app.server.records import call_input, transcript_id

Named = tuple[str, dict[str, Any]]


@dataclass
class _Speaker:
    """What has been sent of one agent's reply and its calls."""

    texted: bool = False
    thought: bool = False
    thinking_since: float | None = None
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    started: set[str] = field(default_factory=set)


class ChatEvents:
    def __init__(self, session_id: str, asking: bool) -> None:
        self.has_turn = False
        self._session_id = session_id
        self._asking = asking
        self._over = False
        self._speakers = {ev.MAIN: _Speaker()}

    def of(self, event: ev.Event) -> Iterator[Named]:
        if self._over:
            return  # A turn that another client has queued.
        self.has_turn |= isinstance(event, ev.TurnStarted)
        if isinstance(event, AgentStarted):
            self._speakers[event.agent_id] = _Speaker()
        if isinstance(event, ev.QuestionAsked) and self._asking:
            ids = {"id": event.id, "sessionId": self._session_id, "agentId": event.agent_id}
            yield "question", ids | {"question": event.question}
        # Forks, such as the one that writes a summary, are no speakers.
        if speaker := self._speakers.get(event.agent_id):
            yield from (self._of_main if event.agent_id == ev.MAIN else _of_teammate)(speaker, event)

    def _of_main(self, speaker: _Speaker, event: ev.Event) -> Iterator[Named]:
        yield from _thinking(speaker, event)
        if isinstance(event, ev.Retrying) and speaker.texted:
            yield "retry", {"message": event.reason}
        elif isinstance(event, ev.DeltasWithdrawn) and speaker.texted:
            yield "retry", {"message": event.note}
        elif isinstance(event, Compacted):
            yield "compact_done", {"summary": event.summary, "transcriptFile": transcript_id(self._session_id, event)}
        self._over = isinstance(event, ev.TurnEnded)
        yield from _doings(speaker, event)


def _of_teammate(speaker: _Speaker, event: ev.Event) -> Iterator[Named]:
    names = {"text_delta": "team_text", "tool_start": "team_tool_start"}
    for name, data in _doings(speaker, event):
        yield names.get(name, "team_tool_end"), {"agentId": event.agent_id} | data
    if isinstance(event, AgentEnded):
        yield "team_done", {"agentId": event.agent_id, "status": event.status, "message": event.note}


def _thinking(speaker: _Speaker, event: ev.Event) -> Iterator[Named]:
    text = event.text if isinstance(event, ev.ReasoningDelta) else ""
    if isinstance(event, ev.AssistantMessage) and not speaker.thought:
        text = event.reply.reasoning
    if text:
        if speaker.thinking_since is None:
            speaker.thinking_since, speaker.thought = event.time, True
            yield "thinking_start", {}
        yield "thinking_text", {"text": text}
    ends_reply = isinstance(event, ev.AssistantMessage | ev.Retrying | ev.DeltasWithdrawn | ev.TurnEnded)
    if speaker.thinking_since is not None and (ends_reply or isinstance(event, ev.TextDelta | ev.CallDelta)):
        yield "thinking_end", {"ms": round((event.time - speaker.thinking_since) * 1000)}
        speaker.thinking_since = None
    speaker.thought &= not ends_reply


def _doings(speaker: _Speaker, event: ev.Event) -> Iterator[Named]:
    match event:
        case ev.TextDelta():
            speaker.texted = True
            yield "text_delta", {"text": event.text}
        case ev.Retrying() | ev.DeltasWithdrawn():
            speaker.texted = False
        case ev.AssistantMessage(reply=reply):
            if reply.text and not speaker.texted:
                yield "text_delta", {"text": reply.text}
            speaker.texted, speaker.inputs = False, {call.id: call_input(call) for call in reply.tool_calls}
        case ev.ToolStarted() | ev.ToolFinished():
            call = {"toolName": event.tool, "toolCallId": event.call_id}
            # A call that is refused never starts, but a client pairs each end with a start.
            if event.call_id not in speaker.started:
                speaker.started.add(event.call_id)
                yield "tool_start", call | {"input": speaker.inputs.get(event.call_id, {})}
            if isinstance(event, ev.ToolFinished):
                speaker.started.remove(event.call_id)
                name, key = ("tool_end", "output") if event.status == "ok" else ("tool_error", "error")
                yield name, call | {key: event.text, "status": event.status, "ms": round(event.seconds * 1000)}
