"""`/hooks`: the hooks in use, read afresh from their files."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.events.display import Report
from jace.agent_core.features.hooks.feature import Hooks
from jace.agent_core.features.hooks.settings import HookSettings
from jace.agent_core.settings.extension_files import written_hook_files
from jace.agent_core.text import revealed
from jace.agent_core.text.language import local, tr


async def hooks(agent: Agent, _: str) -> Outcome:
    hook_runner = agent.feature(Hooks).hook_runner
    await hook_runner.reload()
    fresh, table = agent.config, hook_runner.table
    written = {file.path for file in written_hook_files(fresh.home, fresh.origin)}
    waiting = [consent.path for consent in fresh.pending if consent.path in written]
    notes = [*map(local, table.faults), *table.problems]
    notes += [tr("The hooks in {path} do not run until you trust them: /trust.", path=path) for path in waiting]
    if not fresh.table(HookSettings).enabled:
        notes.append(tr("Hooks are off (hooks.enabled)."))
    if not table.entries:
        places = tr("{file}, .jace/hooks.json or .claude/settings.json", file=fresh.home / "hooks.json")
        return said("\n".join(notes) or tr("There are no hooks. Jace reads them from {places}.", places=places))
    rows = tuple(
        (
            each.event,
            revealed(f"{each.matcher or '*'} if {each.condition}" if each.condition else each.matcher or "*"),
            revealed(each.line),
            tr("{seconds:g} s", seconds=each.timeout),
            agent.workspace.name(each.file),
        )
        for each in table.entries
    )
    columns = (tr("Event"), tr("Matches"), tr("Command"), tr("Timeout"), tr("File"))
    return Outcome(Report(title=tr("Hooks"), columns=columns, rows=rows, text="\n".join(notes)))


COMMANDS = (Command("hooks", "Read the hooks again, and list them", hooks, topic="Extensions"),)
