"""`/skill`: list, show, switch and reload skills."""

import asyncio

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, first_word, said
from jace.agent_core.commands.saving import overridden, save_and_apply
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.features.skills.feature import Skills
from jace.agent_core.features.skills.library import Item
from jace.agent_core.features.skills.settings import SkillSettings
from jace.agent_core.text import count, one_line

_KEY = ("skills", "disabled")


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
            found = f"Found {count(len(library.skills), 'skill')} and {count(len(library.commands), 'command')}."
            return said("\n".join([found, *library.problems]))
        case (("" | "list"), "") if "list" not in skills.library.skills or not word:
            return Outcome(_listing(skills))
    return Outcome(await _details(skills.find(arguments, skills.library.skills), skills))


def _state(item: Item, skills: Skills) -> str:
    return "off" if item.name.lower() not in skills.enabled else "loaded" if item.name in skills.loaded() else "on"


def _listing(skills: Skills) -> Report:
    rows = tuple(
        (
            item.name,
            _state(item, skills),
            item.origin,
            item.document.fields.get("version", ""),
            one_line(item.description, 100),
        )
        for _, item in sorted(skills.library.skills.items())
    )
    text = "\n".join([*skills.library.problems, "/skill NAME shows one, and /NAME uses it."])
    return Report(title="Skills", columns=("Skill", "State", "From", "Version", "For"), rows=rows, text=text)


async def _details(item: Item, skills: Skills) -> Report:
    fields = {key: value for key, value in item.document.fields.items() if key != "name"}
    rows = (*fields.items(), ("state", _state(item, skills)), ("from", item.origin), ("file", str(item.path)))
    return Report(title=f"Skill {item.name}", rows=rows, text=await asyncio.to_thread(item.body))


async def _switch(agent: Agent, item: Item, state: str) -> Outcome:
    others = [name for name in agent.config.table(SkillSettings).disabled if name.lower() != item.name.lower()]
    await save_and_apply(agent, {_KEY: [*others, item.name] if state == "off" else others})
    agent.feature(Skills).settle()
    return said(overridden(agent.config, _KEY, "Here") or f"The skill {item.name} is {state}.")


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
