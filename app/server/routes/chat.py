"""`/api/chat`: one message in, and its summary or a simple stream out."""

import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, HTTPException

from jace.agent_core import events as ev
from jace.agent_core.events import Event, Summary
from jace.agent_core.events.board import AgentEnded, AgentStarted
from jace.agent_core.events.client import State, is_command
from jace.agent_core.events.context import Compacted, Compacting
from jace.agent_core.events.plain_text import progress_line, running_line
from jace.agent_core.events.progress import call_title
from jace.agent_core.events.search import IndexProgress
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr
from jace.app.headless import summary_fields
from jace.app.server import sse
from jace.app.server.problems import Json
from jace.app.server.records import call_input, transcript_id
from jace.app.server.shapes import Chat, RunSummary, StreamedChat
from jace.app.server.threads import AllThreads, Thread

router = APIRouter(prefix="/api/chat", tags=["chat"])
Named = tuple[str, dict[str, Any]]


@router.post("", response_model=RunSummary)
async def chat(sent: Chat, threads: AllThreads) -> Json:
    """Runs a turn and waits for it. Nobody can be asked, so a call that needs approval is denied."""
    thread = await threads.get(sent.session_id or None)
    _, request = await _begin(thread, sent, attended=False)
    return Json(_fields(await thread.session.wait(request)))


@router.post("/stream", response_class=sse.EventStream)
async def chat_stream(sent: StreamedChat, threads: AllThreads) -> sse.EventStream:
    """Runs a turn and streams it. `session_id` comes first, and `done` or `error` last."""
    thread = await threads.get(sent.session_id or None)
    return sse.EventStream(_stream(thread, sent, *await _begin(thread, sent, attended=sent.ask)))


async def _begin(thread: Thread, sent: Chat, attended: bool) -> tuple[State, int]:
    """Send the message. Returns the state before it, and the request's id."""
    if not (state := await thread.session.state()).idle:
        cancel = f"/v1/threads/{state.session_id}/cancel"
        raise HTTPException(409, f"A turn is running in this session. Wait, or POST {cancel}.")
    return state, await thread.session.send(sent.message, when="turn", mode=sent.mode, attended=attended, always=True)


async def _stream(thread: Thread, sent: StreamedChat, before: State, request: int) -> AsyncIterator[bytes]:
    events, progress = ChatEvents(before.session_id, sent.ask), _Progress()

    def frames(event: Event) -> list[bytes]:
        progress.take(event)
        return [sse.frame(name, data) for name, data in events.of(event)]

    yield sse.frame("session_id", {"sessionId": before.session_id})
    async for chunk in sse.follow(thread, before, frames, until=request, progress=progress.comment):
        yield chunk
    summary = await thread.session.wait(request)
    if is_command(sent.message) and summary.answer and not events.has_turn:
        yield sse.frame("text_delta", {"text": summary.answer})
    if summary.status == "success":
        yield sse.frame("done", _fields(summary))
    else:
        yield sse.frame("error", _fields(summary) | {"message": summary.reason, "error": summary.reason})


def _fields(summary: Summary) -> dict[str, Any]:
    return {"sessionId": summary.session_id} | summary_fields(summary)


class _Progress:
    """What the work is at. It is sent as a comment, since a client may know only the stream's first names."""

    def __init__(self) -> None:
        self._began, self._doing = time.monotonic(), ""

    def take(self, event: Event) -> None:
        match event:
            case IndexProgress():
                self._doing = event.text
            case ev.ToolOutput() if event.text.strip():
                self._doing = event.text.strip().splitlines()[-1]
            case ev.CommandRunning():
                self._doing = self._doing or running_line(event)
            case Compacting(active=True):
                self._doing = tr("Compressing the conversation")
            case ev.ToolStarted():
                self._doing = call_title(event.display)
            case ev.Notice() | ev.Retrying():
                self._doing = progress_line(event)
            case ev.ToolFinished() | ev.RequestStarted() | Compacting():
                self._doing = ""

    def comment(self) -> bytes:
        seconds = round(time.monotonic() - self._began)
        return sse.comment("progress", {"seconds": seconds, "doing": one_line(self._doing, 200)})


@dataclass
class _Sent:
    """What has been sent of one agent's reply and its calls."""

    texted: bool = False
    thought: bool = False
    thinking_since: float | None = None
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    started: set[str] = field(default_factory=set)


class ChatEvents:
    """Gives one turn's events the chat stream's names, which never change."""

    def __init__(self, session_id: str, asking: bool) -> None:
        self.has_turn = False
        self._session_id = session_id
        self._asking = asking
        self._over = False
        self._sent = {ev.MAIN: _Sent()}

    def of(self, event: ev.Event) -> Iterator[Named]:
        if self._over:
            return  # A turn that another client has queued.
        self.has_turn |= isinstance(event, ev.TurnStarted)
        if isinstance(event, AgentStarted):
            self._sent[event.agent_id] = _Sent()
        if isinstance(event, ev.QuestionAsked) and self._asking:
            ids = {"id": event.id, "sessionId": self._session_id, "agentId": event.agent_id}
            yield "question", ids | {"question": event.question}
        # Forks, such as the one that writes a summary, are left out.
        if sent := self._sent.get(event.agent_id):
            yield from (self._of_main if event.agent_id == ev.MAIN else _of_teammate)(sent, event)

    def _of_main(self, sent: _Sent, event: ev.Event) -> Iterator[Named]:
        yield from _thinking(sent, event)
        if isinstance(event, ev.Retrying) and sent.texted:
            yield "retry", {"message": event.reason}
        elif isinstance(event, ev.DeltasWithdrawn) and sent.texted:
            yield "retry", {"message": event.note}
        elif isinstance(event, Compacted):
            yield "compact_done", {"summary": event.summary, "transcriptFile": transcript_id(self._session_id, event)}
        self._over = isinstance(event, ev.TurnEnded)
        yield from _text_and_calls(sent, event)


def _of_teammate(sent: _Sent, event: ev.Event) -> Iterator[Named]:
    names = {"text_delta": "team_text", "tool_start": "team_tool_start"}
    for name, data in _text_and_calls(sent, event):
        yield names.get(name, "team_tool_end"), {"agentId": event.agent_id} | data
    if isinstance(event, AgentEnded):
        yield "team_done", {"agentId": event.agent_id, "status": event.status, "message": event.note}


def _thinking(sent: _Sent, event: ev.Event) -> Iterator[Named]:
    text = event.text if isinstance(event, ev.ReasoningDelta) else ""
    if isinstance(event, ev.AssistantMessage) and not sent.thought:
        text = event.reply.reasoning
    if text:
        if sent.thinking_since is None:
            sent.thinking_since, sent.thought = event.time, True
            yield "thinking_start", {}
        yield "thinking_text", {"text": text}
    ends_reply = isinstance(event, ev.AssistantMessage | ev.Retrying | ev.DeltasWithdrawn | ev.TurnEnded)
    if sent.thinking_since is not None and (ends_reply or isinstance(event, ev.TextDelta | ev.CallDelta)):
        yield "thinking_end", {"ms": round((event.time - sent.thinking_since) * 1000)}
        sent.thinking_since = None
    sent.thought &= not ends_reply


def _text_and_calls(sent: _Sent, event: ev.Event) -> Iterator[Named]:
    match event:
        case ev.TextDelta():
            sent.texted = True
            yield "text_delta", {"text": event.text}
        case ev.Retrying() | ev.DeltasWithdrawn():
            sent.texted = False
        case ev.AssistantMessage(reply=reply):
            if reply.text and not sent.texted:
                yield "text_delta", {"text": reply.text}
            sent.texted, sent.inputs = False, {call.id: call_input(call) for call in reply.tool_calls}
        case ev.ToolStarted() | ev.ToolFinished():
            call = {"toolName": event.tool, "toolCallId": event.call_id}
            # A call that is refused never starts, but a client pairs each end with a start.
            if event.call_id not in sent.started:
                sent.started.add(event.call_id)
                yield "tool_start", call | {"input": sent.inputs.get(event.call_id, {})}
            if isinstance(event, ev.ToolFinished):
                sent.started.remove(event.call_id)
                name, key = ("tool_end", "output") if event.status == "ok" else ("tool_error", "error")
                yield name, call | {key: event.text, "status": event.status, "ms": round(event.seconds * 1000)}
