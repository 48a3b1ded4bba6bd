"""Runs turns one at a time: starts each, steers it, cancels it, and always ends it with a summary."""

import asyncio
import logging
from typing import Literal

from msgspec.structs import replace

from jace.agent_core.context.size import size
from jace.agent_core.engine.inbox import Inbox
from jace.agent_core.engine.run import Ending, Hook, Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Summary, TurnEnded, TurnStarted, UserMessage

log = logging.getLogger(__name__)


class Turns(Hook):
    """As a hook, it hands the running turn what the user sent meanwhile."""

    def __init__(self, runner: Runner) -> None:
        self.inbox = Inbox(runner.bus.publish)
        self._runner = runner
        runner.wake = lambda text: self.submit(text, "step")
        self._one_at_a_time = asyncio.Lock()
        self._running: asyncio.Task[Ending] | None = None
        self._background: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._one_at_a_time.locked() or (self._background is not None and not self._background.done())

    async def send(self, message: UserMessage, mode: str = "") -> Summary:
        async with self._one_at_a_time:
            mode = mode or self._runner.mode
            self._runner.bus.publish(TurnStarted(mode=mode), turn=self._runner.log.last_turn + 1)
            task = self._running = asyncio.create_task(self._run(message, mode))
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                self._stop(task)
                await asyncio.wait([task])
                raise
            finally:
                self._running = None
                summary = self._end(task)
            return summary

    def submit(self, text: str, when: Literal["step", "turn"], mode: str = "") -> None:
        if self.busy:
            self.inbox.add(text, "turn" if mode else when, mode)
        else:
            self._background = asyncio.create_task(self._drain(text, mode))

    def cancel(self) -> bool:
        """Returns whether there was anything to cancel. Waiting messages stay in the inbox."""
        if task := self._running:
            self._stop(task)
        elif self.busy:
            # A turn was submitted and has not begun. It must begin, or its message would be lost.
            asyncio.get_running_loop().call_soon(self.cancel)
        return self.busy

    async def finish(self) -> None:
        """Cancel, and wait until the last event of the turn is out."""
        while self.cancel():
            async with self._one_at_a_time:
                await asyncio.sleep(0)

    async def before_request(self, run: Run) -> None:
        for item in self.inbox.steering():
            if self.inbox.take(item.id):
                await self._runner.deliver(UserMessage(text=item.text, steering=True))

    async def at_stop(self, run: Run) -> bool:
        return bool(self.inbox.steering())

    async def _drain(self, text: str, mode: str) -> None:
        while (await self.send(UserMessage(text=text), mode)).status == "success" and self.inbox.waiting:
            item = self.inbox.waiting[0]
            self.inbox.take(item.id)
            text, mode = item.text, item.mode

    async def _run(self, message: UserMessage, mode: str) -> Ending:
        try:
            await self._runner.start()
            ending = await self._runner.modes()[mode](await self._runner.deliver(message), self)
            for feature in self._runner.features:
                ending = await feature.conclude(ending, self)
            return ending
        finally:
            await self._runner.after_turn()

    def _stop(self, task: "asyncio.Task[Ending]") -> None:
        # The delay lets a new task log its message.
        asyncio.get_running_loop().call_soon(self._insist, task)

    def _insist(self, task: "asyncio.Task[Ending]") -> None:
        """A second cancel would interrupt the clean-up of the first, but a library's own scope can swallow one."""
        if not task.done():
            if not task.cancelling():
                task.cancel()
            asyncio.get_running_loop().call_later(0.05, self._insist, task)

    def _end(self, task: "asyncio.Task[Ending]") -> Summary:
        if not task.done() or task.cancelled():
            ending = Ending("cancelled", reason="Cancelled.")
        elif isinstance(error := task.exception(), JaceError):
            ending = Ending("failed", reason=str(error))
        elif error:
            log.error("A turn failed", exc_info=error)
            reason = f"Jace hit a fault of its own ({type(error).__name__}: {error}). The debug log has the details."
            ending = Ending("failed", reason=reason)
        else:
            ending = task.result()
        summary = self._runner.tally.summary(ending.status, self._runner.log.id, ending.answer, ending.reason)
        window = self._runner.context().window
        summary = replace(summary, context=size(self._runner.history()).used, window=window)
        ended = self._runner.bus.publish(TurnEnded(summary=summary))
        assert isinstance(ended, TurnEnded)
        return ended.summary
