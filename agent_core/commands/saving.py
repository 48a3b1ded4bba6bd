"""Saves settings for a command, and has the agent go on with them."""

import asyncio
import stat
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from jace.agent_core.agent import Agent
from jace.agent_core.errors import NoModel, SettingsError
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.settings.atomic import replace
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.debug_log import start_debug_log
from jace.agent_core.settings.keys import Key
from jace.agent_core.settings.save import save


async def save_and_apply(agent: Agent, values: Mapping[Key, Any], model: str = "") -> None:
    """Save settings and use them. Raises `SettingsError`, with the file unchanged, if Jace could not start so."""
    before = agent.config
    saved = await asyncio.to_thread(_saved, before, values)
    if saved.secrets != before.secrets or saved.settings.log != before.settings.log:
        start_debug_log(saved)
    agent.configure(saved, model)


def overridden(config: Config, key: Key, when: str) -> str:
    """A sentence on what outranks the saved value, if anything does."""
    source = config.sources.get(".".join(key), str(config.file))
    return "" if str(config.file) in source.split(", ") else f"{when}, {source} overrides the saved value."


def _saved(config: Config, values: Mapping[Key, Any]) -> Config:
    path = config.file
    old = (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) if path.exists() else None
    saved = save(config, values)
    try:
        with suppress(NoModel):
            resolve(saved)
    except SettingsError as error:
        replace(path, *old) if old else path.unlink()
        raise SettingsError(f"Not saved: {error}") from None
    return saved
