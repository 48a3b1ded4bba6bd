"""`/api/chat`: one message in, and its summary or a simple stream out."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, HTTPException

from jace.agent_core.events import Event, Summary
from jace.agent_core.events.client import State, is_command
from jace.app.headless import summary_fields
from jace.app.server import sse
from jace.app.server.chat_events import ChatEvents
from jace.app.server.problems import Json
from jace.app.server.shapes import Chat, RunSummary, StreamedChat
from jace.app.server.threads import AllThreads, Thread

router = APIRouter(prefix="/api/chat", tags=["chat"])


@router.post("", response_model=RunSummary)
async def chat(sent: Chat, threads: AllThreads) -> Json:
    """Waits for the turn. Nobody can be asked, so a call that needs approval is denied. A failure is a `status`."""
    thread = await threads.get(sent.session_id or None)
    _, request = await _begin(thread, sent, attended=False)
    return Json(_fields(await thread.session.wait(request)))


@router.post("/stream", response_class=sse.EventStream)
async def chat_stream(sent: StreamedChat, threads: AllThreads) -> sse.EventStream:
    """`session_id` comes first, and `done` or `error` last."""
    thread = await threads.get(sent.session_id or None)
    return sse.EventStream(_stream(thread, sent, *await _begin(thread, sent, attended=sent.ask)))


async def _begin(thread: Thread, sent: Chat, attended: bool) -> tuple[State, int]:
    """Send the message. Returns the state before it, and the request's id."""
    if not (state := await thread.session.state()).idle:
        cancel = f"/v1/threads/{state.session_id}/cancel"
        raise HTTPException(409, f"A turn is running in this session. Wait, or POST {cancel}.")
    return state, await thread.session.send(sent.message, when="turn", mode=sent.mode, attended=attended, always=True)


async def _stream(thread: Thread, sent: StreamedChat, before: State, request: int) -> AsyncIterator[bytes]:
    events = ChatEvents(before.session_id, sent.ask)

    def frames(event: Event) -> list[bytes]:
        return [sse.frame(name, data) for name, data in events.of(event)]

    yield sse.frame("session_id", {"sessionId": before.session_id})
    async for chunk in sse.follow(thread, before, frames, until=request):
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
