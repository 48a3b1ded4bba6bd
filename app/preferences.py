"""Changes a setting of the screen for this run, and saves it as the default."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError

# One thread, so that of two quick changes the later one is what stays in the file.
_WRITER = ThreadPoolExecutor(1)


def prefer(agent: Agent, name: str, value: str | bool) -> "asyncio.Future[str]":
    """`ui.<name>` changes at once. The result says why later runs will not have it, or is empty."""
    config, settings = agent.config, agent.config.settings
    ui = settings.ui.model_copy(update={name: value})
    model = agent.endpoint.name if agent.endpoint else ""
    agent.configure(replace(config, settings=settings.model_copy(update={"ui": ui})), model)

    def write() -> str:
        from jace.agent_core.settings.save import save

        try:
            saved = save(config, {f"ui.{name}": value})
        except (JaceError, OSError) as error:
            return f"It holds for this run only. {error}"
        if getattr(saved.settings.ui, name) == value:
            return ""
        return f"On later runs, {saved.sources.get(f'ui.{name}', 'another setting')} still overrides it."

    return asyncio.get_running_loop().run_in_executor(_WRITER, write)
