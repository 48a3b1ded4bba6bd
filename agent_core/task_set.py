"""Work that runs in the background for an owner, who can wait for it or stop it."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class TaskSet(set[asyncio.Task[Any]]):
    """Holds asyncio tasks until they end. The event loop alone would not keep them from being collected."""

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self.keep(asyncio.create_task(work))

    def keep(self, task: asyncio.Task[T]) -> asyncio.Task[T]:
        self.add(task)
        task.add_done_callback(self.discard)
        return task

    def cancel(self) -> bool:
        """Cancel every task, and return whether any was running."""
        return bool([task for task in self if task.cancel()])

    async def settle(self) -> None:
        """Wait until every task has ended. They go on if the one who waits is cancelled."""
        while self:
            await asyncio.wait(self)

    async def stop(self) -> None:
        self.cancel()
        await asyncio.gather(*self, return_exceptions=True)
