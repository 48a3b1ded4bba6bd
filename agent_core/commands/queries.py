"""The queries that belong to no feature."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal
from weakref import WeakKeyDictionary

from msgspec import to_builtins
from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.prompt_history import PromptHistory
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Attachment, CommandRan, Notice
from jace.agent_core.events.client import CommandInfo, Places
from jace.agent_core.events.display import Report
from jace.agent_core.policy.rules import parse_rule
from jace.agent_core.settings.core_tables import PermissionMode
from jace.agent_core.text.language import tr

# One thread, so that of two quick changes the later one is what stays in the file.
_WRITER = ThreadPoolExecutor(1)
_HISTORIES: WeakKeyDictionary[Agent, PromptHistory] = WeakKeyDictionary()


async def blob(agent: Agent, name: str) -> str:
    return await asyncio.to_thread(agent.read_blob, name)


async def settings(agent: Agent, table: Literal["ui", "prompt", "console"]) -> dict[str, Any]:
    """A table of settings that concerns the front ends. None of these holds a key."""
    return dict(to_builtins(getattr(agent.config.settings, table)))


async def places(agent: Agent) -> Places:
    config = agent.config
    folders = {name: str(config.folder(name)) for name in config.settings.folders.__struct_fields__}
    return Places(file=str(config.file), folders=folders)


async def prefer(agent: Agent, name: str, value: str | bool) -> str:
    """Change `ui.<name>` at once, and save it. Returns why later runs will not have it, if they will not."""
    config, settings = agent.config, agent.config.settings
    ui = replace(settings.ui, **{name: value})
    model = agent.endpoint.name if agent.endpoint else ""
    agent.configure(replace(config, settings=replace(settings, ui=ui)), model)

    def write() -> str:
        from jace.agent_core.settings.save import save

        try:
            saved = save(config, {f"ui.{name}": value})
        except (JaceError, OSError) as error:
            return tr("It holds for this run only. {error}", error=error)
        if getattr(saved.settings.ui, name) == value:
            return ""
        source = saved.sources.get(f"ui.{name}", tr("another setting"))
        return tr("On later runs, {source} still overrides it.", source=source)

    return await asyncio.shield(asyncio.get_running_loop().run_in_executor(_WRITER, write))


async def prompts(agent: Agent) -> tuple[list[str], str]:
    """What the user has sent in this project, oldest first, and why it is not being saved, if it is not."""
    history = _HISTORIES.setdefault(agent, PromptHistory(agent.config))
    return await asyncio.wrap_future(_WRITER.submit(history.load)), history.problem


async def remember_prompt(agent: Agent, text: str) -> str:
    """Add to `prompts`. Returns why they are not being saved, if they are not."""
    history = _HISTORIES.setdefault(agent, PromptHistory(agent.config))
    await asyncio.shield(asyncio.wrap_future(_WRITER.submit(history.add, text)))
    return history.problem


async def log_fault(agent: Agent, text: str) -> None:
    """Write a client's traceback to the debug log."""
    logging.getLogger(__name__).error("A client failed:\n%s", text)


async def notice(agent: Agent, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
    agent.emit(Notice(text=text, level=level))


async def show_report(agent: Agent, line: str, report: Report) -> None:
    """Publish the report of a command whose view the front end has opened."""
    agent.emit(CommandRan(line=line, report=report))


async def next_permissions(agent: Agent) -> None:
    agent.next_permissions()


async def set_mode(agent: Agent, mode: str, permissions: PermissionMode | None = None) -> None:
    agent.set_mode(mode)
    if permissions:
        agent.set_permissions(permissions)


async def confine(agent: Agent, allow: dict[str, list[str]], without_tools: list[str]) -> None:
    """From now on allow only what these rules do. They are listed by where they come from."""
    agent.policy.confine(
        [parse_rule(text, "allow", "settings", source) for source, texts in allow.items() for text in texts]
    )
    for name in without_tools:
        agent.tools.remove(name)


async def attachment_room(agent: Agent, attached: list[Attachment]) -> int:
    """How many more characters may go with a message that has these attachments."""
    return agent.context().room_to_attach(attached)


async def commands(agent: Agent) -> list[CommandInfo]:
    from jace.agent_core.commands.dispatch import listed, load_commands

    await load_commands()
    return listed(agent)


QUERIES = (
    blob,
    settings,
    places,
    prefer,
    prompts,
    remember_prompt,
    log_fault,
    notice,
    show_report,
    next_permissions,
    set_mode,
    confine,
    attachment_room,
    commands,
)
