"""Makes one command of a table of subcommands."""

from collections.abc import Sequence

from jace.agent_core.agent import Agent
from jace.agent_core.commands.arguments import first_word
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.errors import JaceError


def with_subcommands(name: str, summary: str, table: Sequence[Command]) -> Command:
    """The first row is what the bare command does. The words of a row's usage that have no brackets are required."""
    rows = {row.name: row for row in table}

    def usage(row: Command) -> str:
        return f"/{name} {row.name} {row.usage}".rstrip()

    async def run(agent: Agent, text: str) -> Outcome:
        word, arguments = first_word(text)
        if not (row := rows.get(word.lower() or table[0].name)):
            known = "\n".join(f"  {usage(row)}: {row.summary}" for row in table)
            raise JaceError(f"/{name} has no subcommand {word[:40]!r}. It has:\n{known}")
        required = [part for part in row.usage.split() if not part.startswith("[")]
        if len(arguments.split()) < len(required) or (arguments and not row.usage):
            raise JaceError(f"Use: {usage(row)}")
        return await row.run(agent, arguments)

    return Command(name, summary, run, f"[{'|'.join(rows)}]", choices=lambda _: tuple(rows))
