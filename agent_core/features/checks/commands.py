"""`/verify`: runs the project's checks now."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.features.checks.feature import Checks
from jace.agent_core.text.language import tr


async def verify(agent: Agent, _: str) -> Outcome:
    from jace.agent_core.features.checks.consent import refusal

    if agent.busy:
        raise JaceError("A turn is running, and its checks run when it ends. Wait for that, or stop it.")
    await agent.runner.start()
    context, checks = agent.context(), agent.feature(Checks)
    checks.watcher(context).begin_turn()
    verification = await checks.verification(context)
    if not verification.findings.checks:
        raise JaceError("No checks were found in this project. Name them with --check, or in checks.commands.")
    if await refusal(verification.findings.checks, context, ask_again=True):
        raise JaceError("The checks were not run, since nobody allowed them. With -p, add --check or --yes.")
    await verification.run(again=True)
    agent.emit(report := await verification.report())
    checks.keep_true()
    return Outcome(Report(text=report.line, failed=report.verdict != "good"))


async def status_rows(agent: Agent) -> list[tuple[str, str]]:
    return [(tr("Checks"), " · ".join(row.text.local for row in agent.feature(Checks).rows))]


COMMANDS = (Command("verify", "Run the project's checks now", verify, topic="Changes", replaceable=True),)
