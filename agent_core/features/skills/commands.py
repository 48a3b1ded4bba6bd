"""/skill, and the slash commands that Markdown files make: those in `commands/`, and one for each skill."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

import msgspec

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, first_word, said
from jace.agent_core.commands.saving import overridden, save_and_apply
from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import CommandInfo
from jace.agent_core.events.display import Report
from jace.agent_core.features.skills.feature import Skills, in_place_of_body
from jace.agent_core.features.skills.library import ORIGINS, Item
from jace.agent_core.features.skills.settings import SkillSettings
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, plural, tr

_KEY = ("skills", "disabled")
_FIELDS = (marked("description"), marked("version"), marked("author"), marked("tags"))


def found_commands(agent: Agent) -> Iterator[Command]:
    """The commands that files and skills make. A skill takes a file's name, unless it is only built in."""
    skills = agent.feature(Skills)
    files = skills.library.commands
    for key, item in files.items():
        yield _command(item.name, item, _run_file)
        if (short := key.rpartition(":")[2]) not in files:
            yield _command(short, item, _run_file)
    for key, item in skills.enabled.items():
        if item.for_user and not (item.origin == "built-in" and key in files):
            yield _command(item.name, item, _run_skill)


def _description(item: Item) -> str:
    return tr(item.description) if item.origin == "built-in" else item.description


def _command(name: str, item: Item, run: Callable[[Item, Agent, str], Awaitable[Outcome]]) -> Command:
    usage = one_line(item.hint, 40) or "[TEXT]"
    return Command(
        name.lower(),
        tr("{what} ({note})", what=one_line(_description(item), 80), note=tr(ORIGINS[item.origin])).strip(),
        partial(run, item),
        usage,
    )


async def _run_file(item: Item, agent: Agent, arguments: str) -> Outcome:
    if not (text := await agent.feature(Skills).text_of(item, arguments) or item.description):
        raise JaceError("{path} is empty, so there is nothing to send. Write a prompt in it.", path=item.path)
    return Outcome(prompt=text)


async def _run_skill(item: Item, agent: Agent, arguments: str) -> Outcome:
    await agent.feature(Skills).load_for_user(item, arguments)
    return Outcome(prompt=f"Use the skill {item.name}{': ' if arguments else '.'}{arguments}")


async def skill(agent: Agent, arguments: str) -> Outcome:
    skills, (word, name) = agent.feature(Skills), first_word(arguments)
    match word.lower(), name:
        case (("on" | "off"), ""):
            raise JaceError("Use: /skill on|off NAME")
        case ("on" | "off") as state, _:
            return await _switch(agent, skills.find(name, skills.library.skills), state)
        case "reload", "":
            await skills.reload()
            agent.announce()
            library = skills.library
            found = tr(
                "Found {skills} and {commands}.",
                skills=plural("{n} skill", "{n} skills", len(library.skills)),
                commands=plural("{n} command", "{n} commands", len(library.commands)),
            )
            return said("\n".join([found, *library.problems]))
        case (("" | "list"), "") if "list" not in skills.library.skills or not word:
            return Outcome(_listing(skills))
    return Outcome(await _details(skills.find(arguments, skills.library.skills), skills))


def _state(item: Item, skills: Skills) -> str:
    return (
        tr("off")
        if item.name.lower() not in skills.enabled
        else tr("loaded")
        if item.name in skills.loaded()
        else tr("on")
    )


def _listing(skills: Skills) -> Report:
    rows = tuple(
        (
            item.name,
            _state(item, skills),
            tr(ORIGINS[item.origin]),
            item.document.fields.get("version", ""),
            one_line(_description(item), 100),
        )
        for _, item in sorted(skills.library.skills.items())
    )
    text = "\n".join([*skills.library.problems, tr("/skill NAME shows one, and /NAME uses it.")])
    return Report(
        title=tr("Skills"),
        columns=(tr("Skill"), tr("State"), tr("From"), tr("Version"), tr("For")),
        rows=rows,
        text=text,
    )


async def _details(item: Item, skills: Skills) -> Report:
    fields = {key: value for key, value in item.document.fields.items() if key != "name"}
    if "description" in fields:
        fields["description"] = _description(item)
    rows = (
        *((tr(key) if key in _FIELDS else key, value) for key, value in fields.items()),
        (tr("state"), _state(item, skills)),
        (tr("from"), tr(ORIGINS[item.origin])),
        (tr("file"), str(item.path)),
    )
    text = "" if in_place_of_body(item) else await asyncio.to_thread(item.body)
    return Report(title=tr("Skill {name}", name=item.name), rows=rows, text=text)


async def _switch(agent: Agent, item: Item, state: str) -> Outcome:
    others = [name for name in agent.config.table(SkillSettings).disabled if name.lower() != item.name.lower()]
    await save_and_apply(agent, {_KEY: [*others, item.name] if state == "off" else others})
    agent.feature(Skills).settle()
    news = tr("The skill {name} is on." if state == "on" else "The skill {name} is off.", name=item.name)
    return said(overridden(agent.config, _KEY, marked("Here")) or news)


def _choices(agent: Agent) -> list[str]:
    return ["on", "off", "reload", *(item.name for item in agent.feature(Skills).library.skills.values())]


COMMANDS = (
    Command(
        "skill",
        "List, show, switch or reload skills",
        skill,
        "[NAME|on NAME|off NAME|reload]",
        ("skills",),
        _choices,
        topic="Extensions",
    ),
)


async def custom_commands(agent: Agent) -> list[CommandInfo]:
    """The commands that come from command files and skills."""
    return [msgspec.convert(each, CommandInfo, from_attributes=True) for each in found_commands(agent)]


QUERIES = (custom_commands,)
