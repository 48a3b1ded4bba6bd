"""`/lsp`: shows the language servers, and changes the answer to whether they may run in this project."""

import asyncio

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, on_or_off
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.features.language_servers.feature import LanguageServers
from jace.agent_core.settings.trust import decide
from jace.agent_core.text.language import tr
from jace.agent_core.workspace.shell import environment


async def lsp(agent: Agent, text: str) -> Outcome:
    from jace.agent_core.features.language_servers.consent import consent_of, is_given
    from jace.agent_core.features.language_servers.languages import LANGUAGES, programs_for

    wanted, feature, context = on_or_off("lsp", text), agent.feature(LanguageServers), agent.context()
    if not (servers := feature.servers(context)):
        raise JaceError("Language servers are turned off. To use them, set language_servers.enabled = true.")
    if wanted is not None:
        await asyncio.to_thread(decide, context.config, consent_of(context.config), wanted)
        await servers.reset()
    rows = []
    for language in LANGUAGES:
        used = [server for server in servers.all.values() if server.language is language]
        if not (programs := programs_for(language, environment(context.config), context.config.root)):
            rows.append((tr(language.name), tr("none"), tr("Not installed. {install}", install=tr(language.install))))
            continue
        problem = next((tr("Not used: {problem}.", problem=server.problem) for server in used if server.problem), "")
        state = tr("Running") if any(server.is_running for server in used) else problem or tr("Not running")
        rows.append((tr(language.name), used[0].name if used else programs[0].name, state))
    allowed = tr("They may run in this project. /lsp off stops that.")
    note = allowed if await is_given(context) else tr("They may not run in this project. /lsp on allows them.")
    return Outcome(
        Report(
            title=tr("Language servers"),
            text=note,
            columns=(tr("Language"), tr("Server"), tr("State")),
            rows=tuple(rows),
        )
    )


COMMANDS = (
    Command(
        "lsp",
        "Show the language servers, or allow them",
        lsp,
        "[on|off]",
        choices=lambda _: ("on", "off"),
        topic="Changes",
        replaceable=True,
    ),
)
