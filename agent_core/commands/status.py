"""`/status`: how the session stands. A feature adds its lines with `status_rows(agent)` in its commands."""

import asyncio
from importlib.metadata import version

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.commands.dispatch import hooks
from jace.agent_core.context.size import measure
from jace.agent_core.events.display import Report, mode_name
from jace.agent_core.llm.addresses import host_of
from jace.agent_core.text import tokens
from jace.agent_core.text.language import tr


async def status(agent: Agent, _: str) -> Outcome:
    config, endpoint, log = agent.config, agent.endpoint, agent.runner.log
    size = measure(agent.runner.upcoming(), endpoint, config.settings.context)
    rows = [
        (tr("Session"), log.id),
        (tr("Title"), log.title),
        (tr("State"), tr("working") if agent.busy else tr("idle")),
        (tr("Model"), f"{endpoint.name} ({host_of(endpoint.base_url)})" if endpoint else agent.model_problem),
        (tr("Mode"), mode_name(agent.runner.mode) if agent.runner.mode != "react" else ""),
        (tr("Permissions"), agent.status.permissions_shown),
        (tr("Sandbox"), tr("on") if agent.workspace.sandbox else ""),
        (tr("Context"), " / ".join(map(tokens, [size.used, size.window] if size.window else [size.used]))),
        (tr("Project"), "\n".join(map(str, agent.policy.folders))),
    ]
    for more in await asyncio.gather(*(read(agent) for read in hooks("status_rows"))):
        rows += more
    rows.append((tr("Settings"), str(config.file)))
    return Outcome(Report(title=f"Jace {version('jace')}", rows=tuple(row for row in rows if row[1])))


COMMANDS = (
    Command("status", "Show the session, model, branch, checks and cost", status, topic="Basics", replaceable=True),
)
