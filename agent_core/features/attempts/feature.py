"""Joins attempts to an agent: the mode that runs them, the one that keeps one later, and tidying up after a kill."""

from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct

from jace.agent_core.engine.feature import Feature, Mode
from jace.agent_core.engine.run import Ending, Hook
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event, Spent, UserMessage
from jace.agent_core.events.attempts import Round, latest_round
from jace.agent_core.features.attempts.settings import AttemptSettings
from jace.agent_core.settings.config import Config
from jace.agent_core.tools.base import RunContext

KEEP = "Keep attempt {}"
"""The message that, in the mode `keep`, brings in an attempt of the last round."""


class Lineup(Struct, frozen=True):
    """How many attempts a task gets, and the models that they take in turn."""

    count: int
    models: tuple[str, ...]


class Attempts(Feature):
    routine = (Spent, UserMessage)

    def __init__(self, runner: Runner) -> None:
        self.round: Round | None = None
        self.lineups: dict[str, Lineup] = {}
        """By task, what `/attempts` has asked for, until its turn begins."""
        self._runner = runner
        self._hear: Callable[[Event], None] | None = None

    def modes(self) -> Mapping[str, Mode]:
        return {"attempts": self._attempt, "keep": self._keep}

    def apply(self, event: Event) -> None:
        self.round = latest_round(self.round, event)
        if self._hear:
            self._hear(event)

    async def start(self, context: RunContext) -> None:
        if any(open_rounds(context.config).glob("*.json")):
            from jace.agent_core.features.attempts.copies import recover

            await recover(self._runner)

    def last(self) -> Round:
        if self.round is None:
            raise JaceError("This session has had no attempts. /attempts N TASK runs a task N times.")
        return self.round

    async def _attempt(self, message: UserMessage, steering: Hook) -> Ending:
        from jace.agent_core.features.attempts.turn import best_of
        from jace.agent_core.features.plans.agents import PlanAgents

        settings = self._runner.config.table(AttemptSettings)
        lineup = self.lineups.pop(message.text, None) or Lineup(max(settings.count, 2), settings.models)
        agents = PlanAgents(self._runner, "", steering, message)
        self._hear = agents.hear
        try:
            return await best_of(agents, message.text, lineup)
        finally:
            self._hear = None

    async def _keep(self, message: UserMessage, steering: Hook) -> Ending:
        from jace.agent_core.features.attempts.turn import keep_saved

        return await keep_saved(self._runner, self.last(), message.text.split()[-1])


def open_rounds(config: Config) -> Path:
    """The folder with a note for each round of this project that has worktrees."""
    return config.folder("worktrees") / config.project_key / ".attempts"
