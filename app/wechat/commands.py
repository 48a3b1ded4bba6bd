"""The slash commands that a message may run. One that is not listed here is refused, so a new one starts closed."""

import re

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, first_word, said
from jace.agent_core.commands.dispatch import all_commands, find, run_command
from jace.agent_core.errors import JaceError
from jace.agent_core.features.skills.commands import found_commands

_ANY, _BARE = r".*", r""
_OPEN = {
    "audit": _ANY,
    "cancel": _BARE,
    "clear": _BARE,
    "compress": _ANY,
    "context": _ANY,
    "cost": r"(?!price).*",  # A price of nothing would lift the spending cap.
    "diff": _ANY,
    "policy": _BARE,
    "search": _ANY,
    "tasks": _ANY,
    "tree": _ANY,
}
"""With the arguments that each may have."""
_CLOSED = "is not available over WeChat. /help lists what is."


def is_cancel(line: str) -> bool:
    return line.lower() == "/cancel"


async def run_remotely(agent: Agent, line: str) -> Outcome:
    """Raises `JaceError` for a command that is unknown or closed."""
    if line.startswith("!"):
        raise JaceError(f"Running a command with ! {_CLOSED}")
    if line.lower() == "/more":
        return Outcome()  # Its arrival has let the waiting replies go.
    word, arguments = first_word(line)
    command = find(agent, word[1:] or "help")
    if command.name == "help":
        return said(_help(agent))
    if (pattern := _open(agent).get(_identity(command))) is None:
        raise JaceError(f"/{command.name} {_CLOSED}")
    if not re.fullmatch(pattern, arguments, re.IGNORECASE | re.DOTALL):
        raise JaceError(f"/{command.name} with these arguments {_CLOSED}")
    return await run_command(agent, f"/{command.name} {arguments}")


def _open(agent: Agent) -> dict[tuple[str, str], str]:
    """The user's own commands and skills are prompts, whose shell lines pass the gate as the model's do."""
    listed = {_identity(command): _OPEN[command.name] for command in all_commands(agent) if command.name in _OPEN}
    return {_identity(command): _ANY for command in found_commands(agent)} | listed


def _identity(command: Command) -> tuple[str, str]:
    """The name alone would let a skill called `shell` open the built-in command."""
    return command.name, command.summary


def _help(agent: Agent) -> str:
    available = _open(agent)
    lines = (f"/{each.name}: {each.summary}" for each in all_commands(agent) if _identity(each) in available)
    return "\n".join(["Write to ask about the project, or send:", "/more: Get the replies that wait", *lines])
