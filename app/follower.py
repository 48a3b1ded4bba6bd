"""`Follower`: hands a session's events to a front end, which can wait until it has had all so far."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress

from jace.agent_core.events.client import Batch, State
from jace.agent_core.protocol import SessionProtocol


class Follower:
    def __init__(self, session: SessionProtocol, pause: float = 0) -> None:
        """`pause` lets events gather between batches. Unlike the `pace` of `Session.events`, a flush ends it."""
        self._session = session
        self._pause = pause
        self._flushing = asyncio.Event()
        self._handled: State | None = None
        self._ended = False
        self._changed = asyncio.Event()

    async def follow(self, batches: AsyncGenerator[Batch], handle: Callable[[Batch], Awaitable[None]]) -> None:
        """Pass on each batch of `Session.events`, until the session closes."""
        try:
            async with aclosing(batches):
                async for batch in batches:
                    await handle(batch)
                    if not batch.more:
                        self._handled = batch.state
                        self._changed.set()
                        self._flushing.clear()
                        if self._pause:
                            with suppress(TimeoutError):
                                async with asyncio.timeout(self._pause):
                                    await self._flushing.wait()
        finally:
            self._ended = True
            self._changed.set()

    async def flush(self) -> None:
        """Wait until every event so far has been handled, or `follow` has ended."""
        wanted = await self._session.state()
        while not self._ended and not self._has_reached(wanted):
            self._flushing.set()
            self._changed.clear()
            await self._changed.wait()
            if self._handled and self._handled.session_id != wanted.session_id:
                wanted = await self._session.state()

    def _has_reached(self, wanted: State) -> bool:
        handled = self._handled
        return handled is not None and handled.session_id == wanted.session_id and handled.seq >= wanted.seq
