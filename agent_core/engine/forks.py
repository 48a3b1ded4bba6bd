"""Side requests that start with their parent's exact prefix, so that the provider's cache pays for most of them."""

import asyncio
import secrets

from msgspec.structs import replace

from jace.agent_core.context.history import from_jace
from jace.agent_core.engine.run import Model
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Emit, Event, Spent
from jace.agent_core.events.context import ForkEnded, ForkStarted
from jace.agent_core.events.messages import Message, Request
from jace.agent_core.llm.prose import Looping
from jace.agent_core.llm.reply_filter import ReplyFilter
from jace.agent_core.text import language
from jace.agent_core.text.language import local


async def fork(
    prefix: Request, instruction: str, purpose: str, model: Model, emit: Emit, for_user: bool = False
) -> str:
    """Send a side request and return its answer, which joins no conversation. Raises `JaceError` if there is none."""
    fork_id = f"fork-{secrets.token_hex(3)}"

    def relay(event: Event) -> Event:
        if isinstance(event, Spent):
            event = replace(event, purpose=purpose)
        return emit(replace(event, agent_id=fork_id)) if event.durable else event

    request = replace(prefix, messages=(*prefix.messages, Message(role="user", text=from_jace(instruction))))
    emit(ForkStarted(id=fork_id, purpose=purpose, messages=len(prefix.messages)))
    try:
        text = await _text(request, model, relay)
    except asyncio.CancelledError:
        emit(ForkEnded(id=fork_id, outcome="cancelled"))
        raise
    except Exception as error:
        emit(ForkEnded(id=fork_id, outcome="failed", reason=local(error), for_user=for_user))
        raise
    emit(ForkEnded(id=fork_id, outcome="done"))
    return text


async def _text(request: Request, model: Model, emit: Emit) -> str:
    """Send the request and return the reply's text. A reply that is no answer gets one more try."""
    for _ in range(2):
        filtered = ReplyFilter(request, emit)
        try:
            reply = filtered.finish(await model.complete(request, filtered.emit))
        except Looping:
            given = language.Message("the same words over and over")
            continue
        if reply.tool_calls or reply.finish == "lost":
            given, request = language.Message("a tool call"), _as_plain_text(request)
        elif reply.text.strip():
            return reply.text.strip()
        else:
            given = language.Message("nothing")
    raise JaceError("The model was asked for text, and gave {given}. Try again, or with another model.", given=given)


def _as_plain_text(request: Request) -> Request:
    """The request as plain text, with no tools. It misses the cache, but a small model calls any tool it is shown."""
    parts = [
        "\n".join([f"[{message.role}] {message.text}", *(f"{c.name} {c.arguments}" for c in message.tool_calls)])
        for message in request.messages
    ]
    return Request(system="", messages=(Message(role="user", text="\n\n".join(parts)),))
