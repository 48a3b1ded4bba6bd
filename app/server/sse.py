"""Server-sent events from a session. A client that stalls holds up only its own stream."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing
from typing import Literal

from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event

from jace.agent_core.events import Event
from jace.agent_core.events.client import Batch, State
from jace.agent_core.events.data import encode
from jace.app.server.threads import Thread

log = logging.getLogger(__name__)


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


def frame(name: str, data: object, event_id: int | None = None) -> bytes:
    # Some clients split lines as Python does, at these characters too.
    text = encode(data).decode().replace("\u2028", r"\u2028").replace("\u2029", r"\u2029").replace("\x85", r"\u0085")
    return format_sse_event(event=name, data_str=text, id=None if event_id is None else str(event_id))


async def follow(
    thread: Thread,
    start: State,
    frames: Callable[[Event], Iterable[bytes]],
    until: int | Literal["idle", "closed"],
    after_batch: Callable[[Batch], bytes] = lambda _: b"",
) -> AsyncIterator[bytes]:
    """The frames of each event after `start.seq`, up to `until` or until the thread leaves that session."""
    queue = asyncio.Queue[Batch | None](1)

    async def read() -> None:
        """Read in a task of its own, since the timeout for a ping would end the generator."""
        batches = thread.session.events(start.seq, session_id=start.session_id, until=until, whole=True, pace=0)
        try:
            async with aclosing(batches):
                async for batch in batches:
                    await queue.put(batch)
        except Exception:
            log.exception("A stream of events failed")
        await queue.put(None)

    with thread.streaming():
        reading = asyncio.create_task(read())
        try:
            while True:
                try:
                    async with asyncio.timeout(thread.ping_seconds):
                        batch = await queue.get()
                except TimeoutError:
                    yield KEEPALIVE_COMMENT
                    continue
                if batch is None or batch.state.session_id != start.session_id:
                    return
                if chunk := b"".join(each for event in batch.events for each in frames(event)) + after_batch(batch):
                    yield chunk
        finally:
            reading.cancel()
