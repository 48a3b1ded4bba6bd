"""One agent and the work that clients have given it, which outlives their requests."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.engine.bus import Subscription
from jace.agent_core.engine.task_set import TaskSet
from jace.agent_core.errors import JaceError, NoModel
from jace.agent_core.events.client import is_command
from jace.agent_core.features.jobs.feature import Jobs
from jace.agent_core.session import command_summary

Work = asyncio.Task[ev.Summary]


class Thread:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.questions: dict[str, ev.QuestionAsked] = {}
        """Those that wait for an answer."""
        self.used = time.monotonic()
        self._floor = asyncio.Lock()
        self._work = TaskSet()
        self._queued: dict[Work, str] = {}
        self._turning: Work | None = None
        self._steering: tuple[ev.Waiting, ...] = ()
        self._watchers = 0
        agent.runner.bus.listen(self._note)

    @property
    def id(self) -> str:
        """Its session's, so a command such as `/session new` changes it."""
        return self.agent.session_id

    @property
    def last_event(self) -> int:
        return self.agent.runner.log.last_seq

    @property
    def busy(self) -> bool:
        return bool(self._work) or self.agent.busy

    @property
    def in_use(self) -> bool:
        """Closing it would cut something short."""
        return self.busy or self._watchers > 0 or any(not job.ended for job in self.agent.feature(Jobs).board)

    def take(self, line: str, mode: str = "", *, attended: bool = True) -> Work:
        """Run a command at once, or a turn after those before it. Unless `attended`, nobody answers its questions."""
        if self.agent.endpoint is None and not is_command(line):
            raise NoModel(self.agent.model_problem)
        return self._work.start(self._run(line, mode, attended))

    def cancel(self) -> list[str]:
        """Stop all its work. Returns the messages that the agent had not read."""
        unsent = [*self._unread(), *self._queued.values()]
        # A turn that has begun is stopped by the agent, and so ends with its summary.
        for work in self._work - {self._turning}:
            work.cancel()
        self.agent.cancel()
        return unsent

    async def summary(self, work: Work) -> ev.Summary:
        """Wait for some work. It goes on if the one who waits is cancelled."""
        await asyncio.wait([work])
        if work.cancelled():
            return ev.Summary(status="cancelled", session_id=self.id, reason="Cancelled.")
        return work.result()

    async def settle(self) -> None:
        """Wait until it has no work."""
        await self._work.settle()

    async def close(self) -> None:
        self.cancel()
        await self.settle()
        await self.agent.close()

    @contextmanager
    def watch(self, after: int) -> Iterator[Subscription]:
        self._watchers += 1
        try:
            with self.agent.events(after) as events:
                yield events
        finally:
            self._watchers -= 1
            self.used = time.monotonic()

    async def _run(self, line: str, mode: str, attended: bool) -> ev.Summary:
        try:
            with self.agent.runner.asker.request(attended):
                return await (self._command(line) if is_command(line) else self._turn(line, mode))
        except JaceError as error:
            self.agent.emit(ev.Notice(level="error", text=str(error)))
            return ev.Summary(status="failed", session_id=self.id, reason=str(error))

    async def _command(self, line: str) -> ev.Summary:
        outcome = await run_command(self.agent, line)
        if outcome.prompt:
            return await self._turn(outcome.prompt, outcome.mode)
        summary = command_summary(self.id, line, outcome, ())
        if summary.reason and not outcome.report:
            raise JaceError(summary.reason)
        return summary

    async def _turn(self, text: str, mode: str) -> ev.Summary:
        work = asyncio.current_task()
        assert work
        self._queued[work] = text
        try:
            await self._floor.acquire()
        finally:
            del self._queued[work]
        self._turning = work
        try:
            summary = await self.agent.send(text, mode)
        finally:
            self._turning = None
            self._floor.release()
        # Steering that came too late for this turn.
        for late in self._unread():
            self.take(late)
        return summary

    def _unread(self) -> list[str]:
        return [text for item in self._steering if (text := self.agent.take_back(item.id))]

    def _note(self, event: ev.Event) -> None:
        self.used = time.monotonic()
        if isinstance(event, ev.QuestionAsked):
            self.questions[event.id] = event
        elif isinstance(event, ev.QuestionAnswered):
            self.questions.pop(event.id, None)
        elif isinstance(event, ev.InboxChanged):
            self._steering = event.waiting
