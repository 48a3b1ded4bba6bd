"""The queries that belong to no feature."""

import asyncio
from typing import Any, Literal

from jace.agent_core.agent import Agent
from jace.agent_core.events import Notice
from jace.agent_core.events.client import CommandInfo


async def blob(agent: Agent, name: str) -> str:
    return await asyncio.to_thread(agent.read_blob, name)


async def blob_path(agent: Agent, name: str) -> str:
    return str(agent.runner.log.blobs.path(name))


async def settings(agent: Agent, table: Literal["ui", "prompt", "console"]) -> dict[str, Any]:
    """A table of settings that concerns the front ends. None of these holds a key."""
    return dict(getattr(agent.config.settings, table).model_dump(mode="json"))


async def notice(agent: Agent, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
    agent.emit(Notice(text=text, level=level))


async def next_permissions(agent: Agent) -> None:
    agent.next_permissions()


async def commands(agent: Agent) -> list[CommandInfo]:
    from jace.agent_core.commands.dispatch import all_commands, load_commands

    await load_commands()
    return [CommandInfo(name=c.name, summary=c.summary, usage=c.usage, aliases=c.aliases) for c in all_commands(agent)]


QUERIES = (blob, blob_path, settings, notice, next_permissions, commands)
