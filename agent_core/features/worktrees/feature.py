"""Joins worktrees to an agent: a plan's tasks in worktrees, `/worktree merge`, and recovery from a killed merge."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from jace.agent_core.engine.feature import Feature, Mode
from jace.agent_core.engine.run import Ending, Hook
from jace.agent_core.engine.runner import Runner
from jace.agent_core.events import AssistantMessage, UserMessage
from jace.agent_core.events.messages import Reply
from jace.agent_core.features.plans.feature import Plans
from jace.agent_core.features.plans.job import Job
from jace.agent_core.tools.base import RunContext

if TYPE_CHECKING:
    from jace.agent_core.features.worktrees.merging import Merger


class Merges(Feature):
    def __init__(self, runner: Runner) -> None:
        self.task_in: Callable[[str], str] = lambda name: ""
        """Gives the id of the background task that works in the named worktree, if any. Call it in a thread."""
        self._runner = runner

    @cached_property
    def merger(self) -> "Merger":
        from jace.agent_core.features.worktrees.merging import Merger

        return Merger(self._runner)

    def modes(self) -> Mapping[str, Mode]:
        return {"merge": self._merge}

    async def start(self, context: RunContext) -> None:
        self._runner.feature(Plans).in_worktree = self._carry_out
        if any(context.config.folder("worktrees").glob("merging/*/merge.json")):
            await self.merger.recover()

    async def _carry_out(self, job: Job) -> Ending:
        return await (self.merger.carry_out(job, job.work) if await self.merger.wanted(asked=True) else job.work())

    async def _merge(self, message: UserMessage, steering: Hook) -> Ending:
        """Merge the worktree that the message ends with. As a turn, it can be cancelled and undone."""
        from jace.agent_core.features.worktrees.merging import merge_by_hand

        answer = await merge_by_hand(self._runner, self.merger, message.text.split()[-1])
        self._runner.bus.publish(
            AssistantMessage(reply=Reply(text=str(answer)), composed=True, local_text=answer.translation)
        )
        return Ending("success", str(answer))
