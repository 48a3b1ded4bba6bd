"""Refuses to begin with attempts on a model that cannot be used."""

from jace.agent_core.features.attempts.settings import AttemptSettings
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.settings.config import Config


def check(config: Config) -> None:
    settings = config.table(AttemptSettings)
    for name in settings.models if settings.count > 1 else ():
        resolve(config, name)
