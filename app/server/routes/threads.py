"""`/v1/threads`: turns, the session's own events, cancelling and answers."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Header, HTTPException, Query
from fastapi.sse import KEEPALIVE_COMMENT
from msgspec.structs import replace

from jace.agent_core.events import Event
from jace.agent_core.events.client import State
from jace.app.server import sse
from jace.app.server.answers import checked
from jace.app.server.shapes import MESSAGE_NAMES, Answered, Cancelled, ThreadState, Turn
from jace.app.server.threads import AllThreads, ThisThread, Thread

router = APIRouter(prefix="/v1/threads", tags=["threads"])


@router.post("", status_code=201)
async def create_thread(threads: AllThreads, body: dict[str, Any] | None = None) -> ThreadState:
    """Its id is its session's. It is stored from its first message on."""
    if body and body.keys() & MESSAGE_NAMES:
        raise HTTPException(400, "A thread starts empty. Make it, then POST the message to /v1/threads/{id}/turns.")
    return await _state(await threads.get(None))


@router.get("/{id}")
async def read_thread(thread: ThisThread) -> ThreadState:
    return await _state(thread)


@router.post("/{id}/turns", status_code=202)
async def start_turn(thread: ThisThread, turn: Turn) -> ThreadState:
    """Returns at once. All the events of the turn or command come after the `lastEventId` that is returned."""
    before = (await thread.session.state()).seq
    await thread.session.send(turn.message, when="step" if turn.steer else "turn", mode=turn.mode, always=True)
    return (await _state(thread)).model_copy(update={"last_event_id": before})


@router.get("/{id}/events", response_class=sse.EventStream)
async def stream_events(
    thread: ThisThread,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
    after: Annotated[int, Query(ge=0, description="In place of the header.")] = 0,
    follow: Annotated[bool, Query(description="With false, the stream ends once nothing runs.")] = True,
) -> sse.EventStream:
    """Every event of the session, from its start or after `Last-Event-ID`. `event:` is its type, `id:` its number."""
    after = after if last_event_id is None else last_event_id
    if after > (state := await thread.session.state()).seq:
        raise HTTPException(400, f"Last-Event-ID is {after}, but this thread's last event is {state.seq}.")
    return sse.EventStream(_events(thread, state, after, follow))


@router.post("/{id}/cancel")
async def cancel(thread: ThisThread) -> Cancelled:
    """Stops the turn and drops those that are queued. Returns once they have ended."""
    busy = not (await thread.session.state()).idle
    unsent = await thread.session.cancel()
    await thread.session.settle()
    return Cancelled(**dict(await _state(thread)), cancelled=busy, unsent=unsent)


@router.post("/{id}/answers")
async def answer(thread: ThisThread, given: Answered) -> ThreadState:
    """Answers a `question_asked`: an approval, a plan review, a confirmation, a choice or a form."""
    asked = next((each for each in (await thread.session.state()).questions if each.id == given.id), None)
    if not (asked and await thread.session.answer(asked.id, checked(asked.question, given))):
        raise HTTPException(404, "No open question has that id. It may have been answered or withdrawn.")
    return await _state(thread)


async def _state(thread: Thread) -> ThreadState:
    state = await thread.session.state()
    return ThreadState(
        id=state.session_id,
        session_id=state.session_id,
        status="waiting" if state.questions else "idle" if state.idle else "running",
        turns=state.turns,
        last_event_id=state.seq,
        questions=[msgspec.to_builtins(asked) for asked in state.questions],
    )


async def _events(thread: Thread, state: State, after: int, follow: bool) -> AsyncIterator[bytes]:
    def frames(event: Event) -> list[bytes]:
        return [sse.frame(str(event.__struct_config__.tag), event, event.seq)]

    if after == state.seq:
        # Some clients and proxies show nothing, not even the headers, before the first bytes.
        yield KEEPALIVE_COMMENT
    async for chunk in sse.follow(thread, replace(state, seq=after), frames, "closed" if follow else "idle"):
        yield chunk
    if (now := (await thread.session.state()).session_id) != state.session_id:
        yield sse.frame("thread_moved", {"type": "thread_moved", "id": now})
