"""`/v1/threads`: turns, the session's own events, cancelling and answers."""

from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Header, HTTPException, Query
from fastapi.sse import KEEPALIVE_COMMENT
from msgspec.structs import replace

from jace.agent_core.errors import HostLost, JaceError, SessionClosed
from jace.agent_core.events import Event
from jace.agent_core.events.client import State
from jace.agent_core.events.questions import Answer, Approval, Choice, Form, PlanReview, Question
from jace.agent_core.text.language import tr
from jace.app.server import sse
from jace.app.server.shapes import MESSAGE_NAMES, Answered, Cancelled, ThreadState, Turn
from jace.app.server.standing import Standing
from jace.app.server.threads import AllThreads, ThisThread, Thread

router = APIRouter(prefix="/v1/threads", tags=["threads"])
_SYNONYMS = {"approve": "yes", "allow": "yes", "deny": "no", "reject": "no"}


@router.post("", status_code=201)
async def create_thread(threads: AllThreads, body: dict[str, Any] | None = None) -> ThreadState:
    """Makes a thread, which is stored from its first message on."""
    if body and body.keys() & MESSAGE_NAMES:
        raise HTTPException(400, "A thread starts empty. Make it, then POST the message to /v1/threads/{id}/turns.")
    return await _state(await threads.get(None))


@router.get("/{id}")
async def read_thread(thread: ThisThread) -> ThreadState:
    """Returns its state."""
    return await _state(thread)


@router.post("/{id}/turns", status_code=202)
async def start_turn(thread: ThisThread, turn: Turn) -> ThreadState:
    """Starts a turn, which goes on if you disconnect. Its events come after the `lastEventId` that is returned."""
    before = (await thread.session.state()).seq
    await thread.session.send(turn.message, when="step" if turn.steer else "turn", mode=turn.mode, always=True)
    return (await _state(thread)).model_copy(update={"last_event_id": before})


@router.get("/{id}/events", response_class=sse.EventStream)
async def stream_events(
    id: str,
    threads: AllThreads,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
    after: Annotated[int, Query(ge=0, description="In place of the header.")] = 0,
    follow: Annotated[bool, Query(description="With false, the stream ends once nothing runs.")] = True,
    reopen: Annotated[bool, Query(description="With false, a session whose host has ended gives 503.")] = True,
    with_state: Annotated[bool, Query(alias="state", description="Adds `thread_state`; from the start only.")] = False,
) -> sse.EventStream:
    """Streams the events, from the start or after `Last-Event-ID`. `event:` is the type, and `id:` the number."""
    thread = await threads.get(id, take_over=reopen)
    after = after if last_event_id is None else last_event_id
    if after > (state := await thread.session.state()).seq:
        raise HTTPException(400, f"Last-Event-ID is {after}, but this thread's last event is {state.seq}.")
    if with_state and after:
        raise HTTPException(400, "state=true needs the stream from its start. Leave out Last-Event-ID.")
    return sse.EventStream(_events(thread, state, after, follow, with_state))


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
    if not (asked and await thread.session.answer(asked.id, _checked(asked.question, given))):
        raise HTTPException(404, tr("No open question has that id. It may have been answered or withdrawn."))
    return await _state(thread)


async def _state(thread: Thread) -> ThreadState:
    state = await thread.session.state()
    return ThreadState(
        id=state.session_id,
        session_id=state.session_id,
        status=state.activity,
        turns=state.turns,
        last_event_id=state.seq,
        questions=[msgspec.to_builtins(asked) for asked in state.questions],
    )


async def _events(thread: Thread, state: State, after: int, follow: bool, with_state: bool) -> AsyncIterator[bytes]:
    def frames(event: Event) -> list[bytes]:
        return [sse.frame(str(event.__struct_config__.tag), event, event.seq)]

    if after == state.seq:
        # Some clients and proxies show nothing, not even the headers, before the first bytes.
        yield KEEPALIVE_COMMENT
    standing = Standing().frame if with_state else lambda _: b""
    chunks = sse.follow(thread, replace(state, seq=after), frames, "closed" if follow else "idle", standing)
    with thread.shown() if with_state else nullcontext():
        async for chunk in chunks:
            yield chunk
    with suppress(HostLost, SessionClosed):
        if (now := (await thread.session.state()).session_id) != state.session_id:
            yield sse.frame("thread_moved", {"type": "thread_moved", "id": now})


def _checked(question: Question, given: Answered) -> Answer:
    """A client's answer, checked against its question so that a mistake is an error and never a silent no."""
    choice, data = _SYNONYMS.get(given.choice.lower(), given.choice.lower()), given.data
    if choice not in (choices := _choices(question)):
        raise JaceError("choice: this question takes one of {choices}.", choices=", ".join(choices))
    if choice == "modify" and data is None:
        raise JaceError("data: modify needs the new arguments.")
    if choice == "revise" and not given.text.strip():
        raise JaceError("text: revise needs instructions.")
    if choice == "yes" and isinstance(question, Choice) and all(each.value != given.text for each in question.options):
        if not question.typed:
            raise JaceError("text: give the value of one of the options.")
        if not given.text.strip():
            raise JaceError("text: give the value or the number of an option, or an answer of your own.")
        return Answer(choice=choice, text=question.value_of(given.text))
    if choice == "yes" and isinstance(question, Form):
        data = _filled(question, data or {})
    return Answer(choice=choice, text=given.text, data=data, scope=given.scope, also=given.also)


def _choices(question: Question) -> list[str]:
    if isinstance(question, Approval):
        offered = {"always": any(call.rules for call in question.calls), "sandbox": question.offers_sandbox}
        return ["yes", *(choice for choice, is_offered in offered.items() if is_offered), "no", "skip", "modify"]
    return ["yes", "no", "revise"] if isinstance(question, PlanReview) else ["yes", "no"]


def _filled(form: Form, given: dict[str, Any]) -> dict[str, Any]:
    """A form's values, each read as if it had been typed."""
    try:
        values = {each.name: each.read(replace(each, default=given.get(each.name)).initial) for each in form.fields}
    except ValueError as error:
        raise JaceError(str(error)) from None
    return {name: value for name, value in values.items() if value is not None}
