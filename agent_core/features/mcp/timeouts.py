"""Time limits that stand still while a server waits for the user."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager


class PausableTimeouts:
    def __init__(self) -> None:
        self._limits: dict[asyncio.Timeout, float] = {}
        self._pauses = 0

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[Callable[[], None]]:
        """A time limit that raises `TimeoutError`. It gives a function that starts the time afresh."""
        async with asyncio.timeout(None) as timeout:
            self._limits[timeout] = seconds
            try:
                self._wind(timeout)
                yield lambda: self._wind(timeout)
            finally:
                del self._limits[timeout]

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pause(1)
        try:
            yield
        finally:
            self._pause(-1)

    def _pause(self, step: int) -> None:
        self._pauses += step
        for timeout in self._limits:
            self._wind(timeout)

    def _wind(self, timeout: asyncio.Timeout) -> None:
        if timeout in self._limits and not timeout.expired():
            timeout.reschedule(None if self._pauses else asyncio.get_running_loop().time() + self._limits[timeout])
