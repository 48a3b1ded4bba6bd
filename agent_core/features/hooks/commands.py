"""`/hooks`: the hooks in use, read afresh from their files."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.events.display import Report
from jace.agent_core.features.hooks.feature import Hooks
from jace.agent_core.features.hooks.settings import HookSettings
from jace.agent_core.text import revealed


async def hooks(agent: Agent, _: str) -> Outcome:
    hook_runner = agent.feature(Hooks).hook_runner
    await hook_runner.reload()
    fresh, table = agent.config, hook_runner.table
    waiting = [consent.path for consent in fresh.pending if consent.title.startswith("Hooks")]
    notes = [*table.faults, *table.problems]
    notes += [f"The hooks in {path} do not run until you trust them: /trust." for path in waiting]
    if not fresh.table(HookSettings).enabled:
        notes.append("Hooks are off (hooks.enabled).")
    if not table.entries:
        places = f"{fresh.home / 'hooks.json'}, .jace/hooks.json or .claude/settings.json"
        return said("\n".join(notes) or f"There are no hooks. Jace reads them from {places}.")
    rows = tuple(
        (
            each.event,
            revealed(f"{each.matcher or '*'} if {each.condition}" if each.condition else each.matcher or "*"),
            revealed(each.line),
            f"{each.timeout:g} s",
            agent.workspace.name(each.file),
        )
        for each in table.entries
    )
    columns = ("Event", "Matches", "Command", "Timeout", "File")
    return Outcome(Report(title="Hooks", columns=columns, rows=rows, text="\n".join(notes)))


COMMANDS = (Command("hooks", "Read the hooks again, and list them", hooks, topic="Extensions"),)
