"""Joins this package to an agent."""

from jace.agent_core.features.feature import Feature
from jace.agent_core.runner import Runner


class BackgroundTasks(Feature):
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
