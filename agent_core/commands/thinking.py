"""`/thinking`."""

from dataclasses import replace
from typing import get_args

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.commands.picking import picked
from jace.agent_core.commands.saving import overridden, save_and_apply
from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import encode
from jace.agent_core.events.questions import Option
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.settings.core_tables import Effort
from jace.agent_core.settings.keys import Key

LEVELS: tuple[str, ...] = get_args(Effort)
_SYNONYMS = {"none": "off", "default": "auto", "on": "high"}


async def thinking(agent: Agent, level: str) -> Outcome:
    if not level:
        if not agent.attended:
            return said(f"{_state(agent)} The levels are {', '.join(LEVELS)}.")
        options = tuple(
            Option(value=each, label=each, note="the provider's choice" * (each == "auto")) for each in LEVELS
        )
        if not (level := await picked(agent, "thinking", "Thinking", options, _effort(agent))):
            return Outcome()
    level = _SYNONYMS.get(level.lower(), level.lower())
    if level not in LEVELS:
        raise JaceError(f"There is no thinking level {level[:40]!r}. Use one of: {', '.join(LEVELS)}.")
    name = agent.endpoint.name if agent.endpoint else ""
    table = agent.config.settings.models.get(name)
    key: Key = ("models", name, "thinking") if table and table.thinking != "auto" else ("thinking",)
    try:
        await save_and_apply(agent, {key: level})
        caveat = overridden(agent.config, key, "At the next start")
    except (JaceError, OSError) as error:
        caveat = f"It holds for this run only. {error}"
    if caveat:
        settings = agent.config.settings
        own = {name: table.model_copy(update={"thinking": level})} if table else {}
        settings = settings.model_copy(update={"thinking": level, "models": settings.models | own})
        agent.configure(replace(agent.config, settings=settings))
    return said(f"{_state(agent)} {caveat}".strip())


def _effort(agent: Agent) -> str:
    return agent.endpoint.effort if agent.endpoint else agent.config.settings.thinking


def _state(agent: Agent) -> str:
    return f"Thinking is {_effort(agent)}{_translation(agent.endpoint)}."


def _translation(endpoint: Endpoint | None) -> str:
    if endpoint is None or endpoint.effort == "auto":
        return ": the provider chooses"
    if not endpoint.thinking:
        return f", but Jace knows no switch for {endpoint.model}, so it thinks as it likes"
    return f": {endpoint.model} gets {encode(endpoint.thinking).decode()}"


COMMANDS = (
    Command(
        "thinking",
        "Set how hard the model thinks",
        thinking,
        f"[{'|'.join(LEVELS)}]",
        aliases=("effort",),
        choices=lambda _: LEVELS,
        topic="Basics",
    ),
)
