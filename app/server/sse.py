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
_PROGRESS_SECONDS = 1


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


def frame(name: str, data: object, event_id: int | None = None) -> bytes:
    return format_sse_event(event=name, data_str=_json(data), id=None if event_id is None else str(event_id))


def comment(name: str, data: object) -> bytes:
    return format_sse_event(comment=f"{name} {_json(data)}")


def _json(data: object) -> str:
    # Some clients split lines as Python does, at these characters too.
    return encode(data).decode().replace("\u2028", r"\u2028").replace("\u2029", r"\u2029").replace("\x85", r"\u0085")


async def follow(
    thread: Thread,
    start: State,
    frames: Callable[[Event], Iterable[bytes]],
    until: int | Literal["idle", "closed"],
    after_batch: Callable[[Batch], bytes] = lambda _: b"",
    progress: Callable[[], bytes] | None = None,
) -> AsyncIterator[bytes]:
    """The frames of each event after `start.seq`, up to `until` or until the thread leaves that session.

    A silence is broken by a ping or, sooner, by what `progress` gives.
    """
    queue, clock = asyncio.Queue[Batch | None](1), asyncio.get_running_loop().time
    silence = min(thread.ping_seconds, _PROGRESS_SECONDS) if progress else thread.ping_seconds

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
            sent = clock()
            while True:
                try:
                    async with asyncio.timeout_at(sent + silence):
                        batch = await queue.get()
                except TimeoutError:
                    yield progress() if progress else KEEPALIVE_COMMENT
                    sent = clock()
                    continue
                if batch is None or batch.state.session_id != start.session_id:
                    return
                if chunk := b"".join(each for event in batch.events for each in frames(event)) + after_batch(batch):
                    yield chunk
                    sent = clock()
        finally:
            reading.cancel()
