"""Runs the agents of one plan: gives each the background, and passes on what the user sends meanwhile."""

import asyncio
from dataclasses import replace
from typing import Literal

from jace.agent_core.engine.run import Ending, Hook, Run
from jace.agent_core.engine.runner import Assignment, Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import UserMessage
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.features.plans.background import openings
from jace.agent_core.features.plans.scheduler import Halt
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.llm.failures import ModelError

STEERING = "The user says this to all who work on the plan. Follow it where it bears on your own part:"
_HOPELESS = ("auth", "balance", "missing", "unreachable")


class PlanAgents(Hook):
    def __init__(self, runner: Runner, board_id: str, steering: Hook, request: UserMessage | None) -> None:
        """`request` is the message that holds the goal, if that is the one which began this turn."""
        self.runner, self.board_id = runner, board_id
        endpoint, most = runner.model.chosen, runner.config.table(PlanSettings).background_tokens
        self.room = min(most, endpoint.context_window // 6) if endpoint and endpoint.context_window else most
        """Tokens for the planner's background, and as many for the results that one task is given."""
        self.notes: list[UserMessage] = []
        """What the user has sent since the plan began."""
        self.passed: list[str] = []
        """The checks that tasks have passed, in order."""
        self._openings = openings(runner.history(), request, self.room)
        self._steering = steering
        self._told: dict[str, int] = {}
        self._fetching = asyncio.Lock()
        self._halt: Halt | None = None

    async def run(
        self, assignment: Assignment, text: str, role: Literal["planner", "worker", "reviewer"], task: str = ""
    ) -> Ending:
        """Have an agent answer `text`. Raises `Halt` where no other agent would fare better."""
        opening = self._openings.planner if role == "planner" else self._openings.worker
        started = AgentStarted(name=f"{role} {task}".strip(), role=role, board=self.board_id, task=task)
        ending = await self.runner.run_child(
            replace(assignment, hooks=[self, *assignment.hooks]), started, opening, text
        )
        if ending.status == "failed" and self._is_hopeless(ending.cause):
            self._halt = self._halt or Halt(ending.reason)
            raise self._halt
        return ending

    async def before_request(self, run: Run) -> None:
        if self._halt:
            raise self._halt
        await self._pass_on(run)

    async def at_stop(self, run: Run) -> bool:
        return await self._pass_on(run)

    async def _pass_on(self, run: Run) -> bool:
        async with self._fetching:
            await self._steering.before_request(run)
        agent_id = run.context.agent_id
        news, self._told[agent_id] = self.notes[self._told.get(agent_id, 0) :], len(self.notes)
        for note in news:
            text = f"{STEERING}\n{note.text}"
            run.context.emit(UserMessage(text=text, attachments=note.attachments, images=note.images, steering=True))
        return bool(news)

    def _is_hopeless(self, cause: Exception | None) -> bool:
        if isinstance(cause, ModelError):
            return cause.kind in _HOPELESS
        budget, usage = self.runner.config.settings.limits.max_tokens, self.runner.tally.usage
        return isinstance(cause, JaceError) or (budget is not None and usage.input + usage.output >= budget)
