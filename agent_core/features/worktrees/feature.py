"""Joins worktrees to an agent: a plan's tasks in worktrees, `/worktree merge`, and recovery from a killed merge."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from jace.agent_core.engine.feature import Feature, Mode
from jace.agent_core.engine.run import Ending, Hook
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events import AssistantMessage, UserMessage
from jace.agent_core.events.messages import Reply
from jace.agent_core.features.plans.feature import Plans
from jace.agent_core.features.plans.job import Job
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.calls import Call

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
        if any((trash := trash_folder(context.config)).glob("*")):
            from jace.agent_core.workspace.trash import empty_trash

            empty_trash(trash)

    async def before_tool(self, call: Call, context: RunContext) -> Message | None:
        """An install in a copy of the project, which only those have variables for, must stay in that copy."""
        if not (call.action.command and (workspace := context.workspace).variables):
            return None
        from jace.agent_core.workspace.installs import Installs
        from jace.agent_core.workspace.shell import environment

        installs = await asyncio.to_thread(Installs, call.action.command, workspace.root)
        if not installs.reach_beyond(context.config.root, {**environment(context.config), **workspace.variables}):
            return None
        return Message(
            "Refused: that would change the user's own Python environment. Install into a virtual environment in this "
            "folder, as with `.venv/bin/python -m pip install`."
        )

    @asynccontextmanager
    async def around_tool(self, call: Call, context: RunContext) -> AsyncIterator[None]:
        if call.action.command and (workspace := context.workspace).variables:
            from jace.agent_core.workspace.installs import Installs, own_node_modules

            try:
                if (await asyncio.to_thread(Installs, call.action.command, workspace.root)).for_node:
                    await asyncio.to_thread(own_node_modules, workspace.root)
            except OSError as error:
                raise ToolError("Not run, because node_modules could not be copied: {error}", error=error) from None
        yield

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


def trash_folder(config: Config) -> Path:
    """Where the large worktrees of all projects lie while they are being deleted."""
    return config.folder("worktrees") / ".trash"
