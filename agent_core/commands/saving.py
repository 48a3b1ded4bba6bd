"""How a command saves settings and puts them to use."""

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
from jace.agent_core.text.language import tr


async def save_and_apply(agent: Agent, values: Mapping[Key, Any], model: str = "") -> None:
    """Save settings and use them. Raises `SettingsError`, with the file unchanged, if Jace could not start so."""
    before = agent.config
    saved = await asyncio.to_thread(_saved, before, values)
    if saved.secrets != before.secrets or saved.settings.log != before.settings.log:
        start_debug_log(saved)
    agent.configure(saved, model)


def overridden(config: Config, key: Key, when: str) -> str:
    """A sentence on what outranks the saved value, if anything does. `when` is a marked text, such as `For now`."""
    source = config.sources.get(".".join(key), str(config.file))
    if str(config.file) in source.split(", "):
        return ""
    return tr("{when}, {source} overrides the saved value.", when=tr(when), source=source)


def _saved(config: Config, values: Mapping[Key, Any]) -> Config:
    from jace.agent_core.settings.save import save

    path = config.file
    old = (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) if path.exists() else None
    saved = save(config, values)
    try:
        with suppress(NoModel):
            resolve(saved)
    except SettingsError as error:
        replace(path, *old) if old else path.unlink()
        raise SettingsError("Not saved: {error}", error=error) from None
    return saved
