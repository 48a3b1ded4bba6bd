"""Finds the commands and queries, and runs them."""

import asyncio
import difflib
import importlib
import logging
import pkgutil
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any, get_type_hints

import msgspec

from jace.agent_core.agent import Agent
from jace.agent_core.commands import queries
from jace.agent_core.commands.command import Command, Outcome, first_word
from jace.agent_core.errors import JaceError
from jace.agent_core.events import CommandRan, CommandRunning
from jace.agent_core.events.client import CommandInfo, by_topic, half_width
from jace.agent_core.events.display import Report
from jace.agent_core.settings.feature_list import feature_modules
from jace.agent_core.settings.keys import is_secret
from jace.agent_core.settings.redact import MASK, redact
from jace.agent_core.text.language import local, tr

log = logging.getLogger(__name__)

_USAGE_WIDTH = 20
_SLOW_SECONDS = 0.7


async def show_help(agent: Agent, name: str) -> Outcome:
    if name:
        command = find(agent, name.removeprefix("/"))
        usage = re.sub(r" ?\| ?", " | ", command.usage)  # so that it wraps between words
        return Outcome(Report(title=f"/{command.name} {usage}".rstrip(), text=_described(command)))
    rows: list[tuple[str, ...]] = []
    for topic, group in by_topic(listed(agent)).items():
        rows += [(topic,), *((_short_usage(command), _described(command)) for command in group)]
    notes = (note(agent) for note in hooks("help_note"))
    text = "\n".join(filter(None, (tr("/help COMMAND shows all of a command's arguments."), *notes)))
    return Outcome(Report(title=tr("Commands"), text=text, rows=tuple(rows)), action="help")


def listed(agent: Agent) -> list[CommandInfo]:
    return [msgspec.convert(command, CommandInfo, from_attributes=True) for command in all_commands(agent)]


def _short_usage(command: CommandInfo) -> str:
    whole = f"/{command.name} {command.usage}".rstrip()
    return whole if len(whole) <= _USAGE_WIDTH else f"/{command.name} …"


def _described(command: Command | CommandInfo) -> str:
    return command.summary + "".join(tr(" (also /{alias})", alias=alias) for alias in command.aliases)


@cache
def _modules() -> list[ModuleType]:
    """The modules that may have commands and queries. They load on first use, not at launch."""
    homes = [importlib.import_module(__package__), *feature_modules("commands")]
    inside = [
        each for home in homes for each in pkgutil.iter_modules(vars(home).get("__path__", []), f"{home.__name__}.")
    ]
    return [*homes, *(importlib.import_module(each.name) for each in inside)]


def hooks(name: str) -> list[Any]:
    """The functions of that name in the modules of commands."""
    return [getattr(module, name) for module in _modules() if hasattr(module, name)]


async def load_commands() -> None:
    """Import the commands in a thread, so that the event loop goes on meanwhile."""
    if not _modules.cache_info().currsize:
        await asyncio.to_thread(_modules)


async def run_query(agent: Agent, name: str, arguments: dict[str, Any]) -> Any:
    """Call the function of that name in some module's `QUERIES`, with the arguments as the types that it declares."""
    found = {query.__name__: query for query in queries.QUERIES}
    if name not in found:
        await load_commands()
        found = {query.__name__: query for module in _modules() for query in getattr(module, "QUERIES", ())}
    if name not in found:
        raise JaceError("There is no query {name!r}.", name=name)
    types = get_type_hints(found[name], localns={"Agent": Agent})
    query: Callable[..., Awaitable[Any]] = found[name]
    try:
        typed = {key: msgspec.convert(value, types.get(key, Any)) for key, value in arguments.items()}
        work = query(agent, **typed)
    except (msgspec.ValidationError, TypeError) as error:
        raise JaceError("The arguments of the query {name!r} are wrong: {error}", name=name, error=error) from None
    return await work


def all_commands(agent: Agent) -> list[Command]:
    """Each module of this package lists its own in `COMMANDS`, or works them out in `found_commands(agent)`.

    One that was found, in a file or on a server, takes a built-in name only if that is `replaceable`.
    A front end's may take any.
    """
    built_in: list[Command] = [command for module in _modules() for command in getattr(module, "COMMANDS", ())]
    by_name = {command.name: command for command in (*built_in, *agent.client_commands)}
    built_in = [msgspec.structs.replace(command, summary=tr(command.summary)) for command in by_name.values()]
    taken = {name for command in built_in if not command.replaceable for name in (command.name, *command.aliases)}
    finders = hooks("found_commands")
    found = {command.name: command for finder in finders for command in finder(agent) if command.name not in taken}
    return sorted(({command.name: command for command in built_in} | found).values(), key=lambda command: command.name)


COMMANDS = (Command("help", "List the commands", show_help, "[COMMAND]", aliases=("h",), topic="Basics"),)


def find(agent: Agent, name: str) -> Command:
    known = {alias.lower(): command for command in all_commands(agent) for alias in (command.name, *command.aliases)}
    if command := known.get(name.lower()):
        return command
    near = [alias for alias in known if name and alias.startswith(name.lower())]
    near += difflib.get_close_matches(name.lower()[:40], known, n=1, cutoff=0.5)
    if near:
        raise JaceError(
            "Unknown command /{name}. Did you mean /{near}? /help lists them all.", name=name[:40], near=near[0]
        )
    raise JaceError("Unknown command /{name}. /help lists them all.", name=name[:40])


async def find_command(agent: Agent, name: str) -> CommandInfo:
    return msgspec.convert(find(agent, name), CommandInfo, from_attributes=True)


QUERIES = (find_command,)


async def run_command(agent: Agent, line: str, can_do: Callable[[str], bool] = lambda _: False) -> Outcome:
    """Run a line and publish its report, unless the front end `can_do` its action instead.

    It never raises, and never reaches the model by mistake.
    """
    line = half_width(line)
    spelled_out = re.sub(r"^\s*!(!)?", lambda bang: "/shell --terminal " if bang[1] else "/shell ", line)
    first, arguments = first_word(spelled_out.strip())
    try:
        await agent.start()
        await load_commands()
        with _announced_if_slow(agent, line):
            # A module may know that this name is about to be found, as on a server that is still starting.
            await asyncio.gather(*(wait(agent, first[1:]) for wait in hooks("wait_for_command")))
            command = find(agent, first[1:] or "help")
            if arguments and not command.usage:
                raise JaceError("/{name} takes no arguments.", name=command.name)
            outcome = await command.run(agent, arguments)
    except (JaceError, OSError) as error:
        outcome = Outcome(Report(text=local(error), failed=True))
    except Exception as error:
        log.exception("The command %s failed", first)
        text = tr(
            "{command} hit a fault in Jace ({kind}: {error}). The debug log has the details.",
            command=first,
            kind=type(error).__name__,
            error=error,
        )
        outcome = Outcome(Report(text=text, failed=True))
    if outcome.report and (outcome.failed or not (outcome.action and can_do(outcome.action))):
        agent.emit(CommandRan(line=masked(line.strip()), report=outcome.report))
    return outcome


@contextmanager
def _announced_if_slow(agent: Agent, line: str) -> Iterator[None]:
    """Tell the front ends of a command that takes long. The wait for an answer is not its work."""
    since, announced = time.time(), list[CommandRunning]()

    async def announce() -> None:
        asking = True
        while asking:
            asking = bool(agent.runner.asker.open_questions)
            await asyncio.sleep(_SLOW_SECONDS)
            asking |= bool(agent.runner.asker.open_questions)
        announced.append(CommandRunning(line=masked(line.strip()), since=since))
        agent.emit(announced[0])

    waiting = asyncio.create_task(announce())
    try:
        yield
    finally:
        waiting.cancel()
        for event in announced:
            agent.emit(msgspec.structs.replace(event, active=False))


def masked(line: str) -> str:
    """The line without a key that was typed into it, as with `/config set api_key KEY`, even if it is misspelt."""
    if not re.match(r"\s*/co?n", line, re.IGNORECASE):
        return redact(line) if re.match(r"\s*/save\b", line, re.IGNORECASE) else line
    for word in re.finditer(r"([^\s=]+)[\s=]+(?=\S)", line):
        if is_secret(word[1]) or word[1].lower().endswith((".key", "_key")):
            return line[: word.end()] + MASK
    return redact(line)
