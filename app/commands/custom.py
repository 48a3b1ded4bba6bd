"""The slash commands that Markdown files make: those in `commands/`, and one for each skill."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.agent_core.features.audit import Audit
from jace.agent_core.hooks.feature import Hooks
from jace.agent_core.skills.feature import Skills
from jace.agent_core.skills.library import Item
from jace.agent_core.skills.template import fill
from jace.agent_core.text import one_line
from jace.agent_core.tools.executor import Executor
from jace.app.commands.command import Command, Outcome


def found_commands(agent: Agent) -> Iterator[Command]:
    """A later one takes the name of an earlier one, so a skill wins, unless it is only built in."""
    skills = agent.feature(Skills)
    files = skills.library.commands
    for key, item in files.items():
        yield _command(item.name, item, _run_file)
        if (short := key.rpartition(":")[2]) not in files:
            yield _command(short, item, _run_file)
    for key, item in skills.enabled.items():
        if not (item.document.says("user-invocable", "false", "no") or (item.origin == "built-in" and key in files)):
            yield _command(item.name, item, _run_skill)


def _command(name: str, item: Item, run: Callable[[Item, Agent, str], Awaitable[Outcome]]) -> Command:
    usage = one_line(item.document.fields.get("argument-hint", ""), 40) or "[TEXT]"
    return Command(name.lower(), f"{one_line(item.description, 80)} ({item.origin})".strip(), partial(run, item), usage)


async def _run_file(item: Item, agent: Agent, arguments: str) -> Outcome:
    if not (text := await _filled(item, agent, arguments) or item.description):
        raise JaceError(f"{item.path} is empty, so there is nothing to send. Write a prompt in it.")
    return Outcome(prompt=text)


async def _run_skill(item: Item, agent: Agent, arguments: str) -> Outcome:
    await agent.feature(Skills).hand_over(item, await _filled(item, agent, arguments))
    return Outcome(prompt=f"Use the skill {item.name}{': ' if arguments else '.'}{arguments}")


async def _filled(item: Item, agent: Agent, arguments: str) -> str:
    template = await asyncio.to_thread(item.body)
    return (await fill(template, arguments, partial(_shell, agent, item), item.first_argument)).strip()


async def _shell(agent: Agent, item: Item, line: str) -> str:
    """The user did not type it, so it passes the gate as a call of the model's does."""
    executor = Executor(agent.tools, agent.context(), [agent.feature(Hooks), agent.feature(Audit)])
    attempt, result = await executor.call("command", "execute_command", {"command": line})
    if attempt.started is None:
        why = (attempt.decision and attempt.decision.reason) or result.text
        raise JaceError(f"/{item.name} was not sent, since its command `{one_line(line)}` did not run. {why}")
    return result.text.rstrip()
