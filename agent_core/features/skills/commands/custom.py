"""The slash commands that Markdown files make: those in `commands/`, and one for each skill."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.errors import JaceError
from jace.agent_core.features.skills.feature import Skills
from jace.agent_core.features.skills.library import Item
from jace.agent_core.text import one_line


def found_commands(agent: Agent) -> Iterator[Command]:
    """A later one takes the name of an earlier one, so a skill wins, unless it is only built in."""
    skills = agent.feature(Skills)
    files = skills.library.commands
    for key, item in files.items():
        yield _command(item.name, item, _run_file)
        if (short := key.rpartition(":")[2]) not in files:
            yield _command(short, item, _run_file)
    for key, item in skills.enabled.items():
        if item.for_user and not (item.origin == "built-in" and key in files):
            yield _command(item.name, item, _run_skill)


def _command(name: str, item: Item, run: Callable[[Item, Agent, str], Awaitable[Outcome]]) -> Command:
    usage = one_line(item.hint, 40) or "[TEXT]"
    return Command(name.lower(), f"{one_line(item.description, 80)} ({item.origin})".strip(), partial(run, item), usage)


async def _run_file(item: Item, agent: Agent, arguments: str) -> Outcome:
    if not (text := await agent.feature(Skills).text_of(item, arguments) or item.description):
        raise JaceError(f"{item.path} is empty, so there is nothing to send. Write a prompt in it.")
    return Outcome(prompt=text)


async def _run_skill(item: Item, agent: Agent, arguments: str) -> Outcome:
    await agent.feature(Skills).hand_over(item, arguments)
    return Outcome(prompt=f"Use the skill {item.name}{': ' if arguments else '.'}{arguments}")
