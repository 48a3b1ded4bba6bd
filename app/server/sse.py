"""Server-sent events from a subscription. A client that stalls holds up only its own stream."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from typing import Any

from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event

from jace.agent_core.events import Event
from jace.agent_core.events.data import encode
from jace.app.server.thread import Thread


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


def frame(name: str, data: object, event_id: int | None = None) -> bytes:
    # Some clients split lines as Python does, at these characters too.
    text = encode(data).decode().replace("\u2028", r"\u2028").replace("\u2029", r"\u2029").replace("\x85", r"\u0085")
    return format_sse_event(event=name, data_str=text, id=None if event_id is None else str(event_id))


async def follow(
    thread: Thread,
    after: int,
    frames: Callable[[Event], Iterable[bytes]],
    until: Callable[[], Coroutine[Any, Any, object]],
) -> AsyncIterator[bytes]:
    """The frames of each event after a number, until something has happened or the thread leaves its session."""
    agent, session_id = thread.agent, thread.id
    with thread.watch(after) as events:
        ending = asyncio.create_task(until())
        ending.add_done_callback(lambda _: events.close())
        try:
            while True:
                try:
                    async with asyncio.timeout(agent.config.settings.server.ping_seconds):
                        batch = await events.batch()
                except TimeoutError:
                    yield KEEPALIVE_COMMENT
                    continue
                if not batch or thread.id != session_id:
                    return
                if chunk := b"".join(each for event in batch for each in frames(agent.whole(event))):
                    yield chunk
                # A long replay never waits otherwise.
                await asyncio.sleep(0)
        finally:
            ending.cancel()
