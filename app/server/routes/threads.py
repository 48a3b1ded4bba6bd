"""`/v1/threads`: turns, the bus's own events, cancelling and answers."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Header, HTTPException, Query
from fastapi.sse import KEEPALIVE_COMMENT

from jace.agent_core.events import Event
from jace.agent_core.events.client import is_command
from jace.app.server import sse
from jace.app.server.answers import checked
from jace.app.server.shapes import MESSAGE_NAMES, Answered, Cancelled, ThreadState, Turn
from jace.app.server.thread import Thread
from jace.app.server.threads import AllThreads, ThisThread

router = APIRouter(prefix="/v1/threads", tags=["threads"])


@router.post("", status_code=201)
async def create_thread(threads: AllThreads, body: dict[str, Any] | None = None) -> ThreadState:
    """Its id is its session's. It is stored from its first message on."""
    if body and body.keys() & MESSAGE_NAMES:
        raise HTTPException(400, "A thread starts empty. Make it, then POST the message to /v1/threads/{id}/turns.")
    return _state(await threads.get(None))


@router.get("/{id}")
async def read_thread(thread: ThisThread) -> ThreadState:
    return _state(thread)


@router.post("/{id}/turns", status_code=202)
async def start_turn(thread: ThisThread, turn: Turn) -> ThreadState:
    """Returns at once. All the events of the turn or command come after the `lastEventId` that is returned."""
    before = thread.last_event
    if turn.steer and thread.agent.busy and not (turn.mode or is_command(turn.message)):
        thread.agent.submit(turn.message)
    else:
        thread.take(turn.message, turn.mode)
    return _state(thread).model_copy(update={"last_event_id": before})


@router.get("/{id}/events", response_class=sse.EventStream)
async def stream_events(
    thread: ThisThread,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
    after: Annotated[int, Query(ge=0, description="In place of the header.")] = 0,
    follow: Annotated[bool, Query(description="With false, the stream ends once nothing runs.")] = True,
) -> sse.EventStream:
    """Every event of the session, from its start or after `Last-Event-ID`. `event:` is its type, `id:` its number."""
    after = after if last_event_id is None else last_event_id
    if after > thread.last_event:
        raise HTTPException(400, f"Last-Event-ID is {after}, but this thread's last event is {thread.last_event}.")
    return sse.EventStream(_events(thread, after, follow))


@router.post("/{id}/cancel")
async def cancel(thread: ThisThread) -> Cancelled:
    """Stops the turn and drops those that are queued. Returns once they have ended."""
    busy, unsent = thread.busy, thread.cancel()
    await thread.settle()
    return Cancelled(**dict(_state(thread)), cancelled=busy, unsent=unsent)


@router.post("/{id}/answers")
async def answer(thread: ThisThread, given: Answered) -> ThreadState:
    """Answers a `question_asked`: an approval, a plan review, a confirmation, a choice or a form."""
    asked = thread.questions.get(given.id)
    if not (asked and thread.agent.answer(asked.id, checked(asked.question, given))):
        raise HTTPException(404, "No open question has that id. It may have been answered or withdrawn.")
    return _state(thread)


def _state(thread: Thread) -> ThreadState:
    questions = [msgspec.to_builtins(asked) for asked in thread.questions.values() if thread.agent.is_open(asked.id)]
    return ThreadState(
        id=thread.id,
        session_id=thread.id,
        status="waiting" if questions else "running" if thread.busy else "idle",
        turns=thread.agent.runner.log.last_turn,
        last_event_id=thread.last_event,
        questions=questions,
    )


async def _events(thread: Thread, after: int, follow: bool) -> AsyncIterator[bytes]:
    def frames(event: Event) -> list[bytes]:
        return [sse.frame(str(event.__struct_config__.tag), event, event.seq)]

    session_id = thread.id
    if after == thread.last_event:
        # Some clients and proxies show nothing, not even the headers, before the first bytes.
        yield KEEPALIVE_COMMENT
    async for chunk in sse.follow(thread, after, frames, asyncio.Event().wait if follow else thread.settle):
        yield chunk
    if thread.id != session_id:
        yield sse.frame("thread_moved", {"type": "thread_moved", "id": thread.id})
