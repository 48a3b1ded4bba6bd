"""`/model` and `/thinking`."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, picked, said
from jace.agent_core.commands.saving import overridden, save_and_apply
from jace.agent_core.context.size import measure
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Report
from jace.agent_core.events.questions import Option
from jace.agent_core.llm.catalogue import price_of
from jace.agent_core.llm.discovery import list_models
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.providers import PROVIDERS
from jace.agent_core.llm.resolve import choices, resolve
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.keys import Key
from jace.agent_core.settings.load import load
from jace.agent_core.text import money, tokens
from jace.agent_core.text.language import Message, marked, tr

LEVELS = (marked("auto"), marked("off"), marked("low"), marked("medium"), marked("high"), marked("max"))
_SYNONYMS = {"none": "off", "default": "auto", "on": "high"}
_SETUP = "setup"


async def model(agent: Agent, name: str) -> Outcome:
    if not name and (current := agent.endpoint):
        endpoints = await _offered(agent.config, current)
        if not agent.attended:
            return Outcome(_table(endpoints, current))
        options = [
            Option(value=e.name, label=e.name, note=_note(e), group=tr(PROVIDERS[e.series].title)) for e in endpoints
        ]
        options.append(Option(value=_SETUP, label=tr("Connect another provider…"), group=tr("More")))
        if not (name := await picked(agent, "model", tr("Model"), options, current.name)):
            return Outcome()
    if not name:
        return Outcome(Report(text=agent.model_problem), action=_SETUP)
    if name == _SETUP:
        return Outcome(action=_SETUP)
    if len(name.split()) > 1 and name not in agent.config.settings.models:
        raise JaceError("A model's name is one word, such as glm or ollama/qwen3. /model lists them.")
    return said(await switch(agent, name))


async def switch(agent: Agent, name: str) -> str:
    """Use a model from the next request on, and at the next start. Returns what to tell the user."""
    config = agent.config
    endpoint = resolve(config, name)
    agent.configure(config, endpoint.name)
    try:
        await save_and_apply(agent, await asyncio.to_thread(_remembering, config, endpoint), endpoint.name)
        caveat = overridden(agent.config, ("model",), marked("At the next start"))
    except (JaceError, OSError) as error:
        caveat = tr("It holds for this run only. {error}", error=error)
    lines = [tr("Now using {model} on {platform}.", model=endpoint.model, platform=endpoint.platform), caveat]
    size = measure(agent.history, agent.endpoint, config.settings.context)
    if size.window and size.compact_at and size.used >= size.compact_at:
        lines.append(
            tr("The conversation will be compressed to fit its window of {window} tokens.", window=tokens(size.window))
        )
    return Message.joined(" ", lines).local


def _remembering(config: Config, endpoint: Endpoint) -> dict[Key, Any]:
    """The settings to save so that later runs use this model."""
    values: dict[Key, Any] = {("model",): endpoint.name}
    settings = config.settings
    if config.sources.get("context_window") == str(config.file):
        # That window describes the model that this one replaces, so it moves into that model's table.
        with suppress(SettingsError):
            if (before := resolve(config)).identity != endpoint.identity:
                values |= {("context_window",): None, ("models", before.name, "context_window"): before.context_window}
    later = replace(config, settings=replace(settings, model=endpoint.name))
    if resolve(later).identity != endpoint.identity:
        # Beside a base_url, `platform/model` would be taken for an id on that server.
        values[("models", endpoint.name)] = {"platform": endpoint.platform, "id": endpoint.model}
    return values


async def _offered(config: Config, current: Endpoint) -> list[Endpoint]:
    """The models to pick from, the current series first. Where Jace knows none of a series, the server is asked."""
    found = {current.name: current} | {other.name: other for other in choices(config) if other.name != current.name}
    if current.model not in PROVIDERS[current.series].models:
        prefix = f"{current.platform}/" if current.platform in (*PROVIDERS, *config.settings.platforms) else ""
        with suppress(JaceError):
            for listed in await list_models(current.base_url, current.api_key, config.settings.requests.window_timeout):
                other = resolve(config, prefix + listed.id)
                other = next((each for each in found.values() if each.identity == other.identity), other)
                found[other.name] = replace(other, context_window=other.context_window or listed.context_window)
    order = list(dict.fromkeys(each.series for each in found.values()))
    priced = await asyncio.to_thread(lambda: [replace(each, price=price_of(each)) for each in found.values()])
    return sorted(priced, key=lambda each: order.index(each.series))


def _facts(endpoint: Endpoint) -> tuple[str, str]:
    price = endpoint.price
    rates = " / ".join(money({price.currency: rate}) for rate in (price.input, price.output)) if price else ""
    return tokens(endpoint.context_window) if endpoint.context_window else "", rates


def _note(endpoint: Endpoint) -> str:
    return " · ".join(filter(None, (*_facts(endpoint), tr("images") if endpoint.vision else "")))


def _table(endpoints: list[Endpoint], current: Endpoint) -> Report:
    return Report(
        title=tr("Models"),
        text=tr("Prices are for a million tokens. /model NAME switches. /model setup connects another provider."),
        columns=("", tr("Model"), tr("Series"), tr("Platform"), tr("Window"), tr("In / out")),
        rows=tuple(
            (
                "●" if e.name == current.name else "",
                e.name,
                e.series,
                e.platform,
                *(f or tr("unknown") for f in _facts(e)),
            )
            for e in endpoints
        ),
    )


def names(agent: Agent) -> list[str]:
    endpoints = choices(agent.config)
    platforms = [each.platform for each in endpoints if each.name.startswith(f"{each.platform}/")]
    return [*dict.fromkeys([*platforms, *(each.name for each in endpoints)]), _SETUP]


async def thinking(agent: Agent, level: str) -> Outcome:
    if not level:
        if not agent.attended:
            return said(tr("{state} The levels are {levels}.", state=_thinking_state(agent), levels=", ".join(LEVELS)))
        options = tuple(
            Option(value=each, label=tr(each), note=tr("the provider's choice") if each == "auto" else "")
            for each in LEVELS
        )
        if not (level := await picked(agent, "thinking", tr("Thinking level"), options, _effort(agent))):
            return Outcome()
    level = _level(level)
    name = agent.endpoint.name if agent.endpoint else ""
    table = agent.config.settings.models.get(name)
    key: Key = ("models", name, "thinking") if table and table.thinking != "auto" else ("thinking",)
    try:
        await save_and_apply(agent, {key: level})
        caveat = overridden(agent.config, key, marked("At the next start"))
    except (JaceError, OSError) as error:
        caveat = tr("It holds for this run only. {error}", error=error)
    _hold(agent, level if caveat else "")
    return said(Message.joined(" ", [_thinking_state(agent), caveat]).local)


def _level(word: str) -> str:
    if (level := _SYNONYMS.get(word.lower(), word.lower())) not in LEVELS:
        raise JaceError(
            "There is no thinking level {level!r}. Use one of: {names}.", level=level[:40], names=", ".join(LEVELS)
        )
    return level


def _hold(agent: Agent, level: str) -> None:
    """Think at this level for the rest of the run, whatever the settings say. With none, they decide again."""
    if level != agent.model.effort:
        agent.model.effort = level
        agent.configure(agent.config)


def _effort(agent: Agent) -> str:
    return agent.endpoint.effort if agent.endpoint else agent.model.effort or agent.config.settings.thinking


def _thinking_state(agent: Agent) -> str:
    level, endpoint = _effort(agent), agent.endpoint
    if endpoint is None or endpoint.effort == "auto":
        return tr("Thinking is {level}: the provider chooses.", level=level)
    if not endpoint.thinking:
        return tr(
            "Thinking is {level}, but Jace knows no switch for {model}, so it thinks as it likes.",
            level=level,
            model=endpoint.model,
        )
    fields = encode(endpoint.thinking).decode()
    return tr("Thinking is {level}: {model} gets {fields}.", level=level, model=endpoint.model, fields=fields)


async def model_choices(agent: Agent) -> dict[str, Any]:
    """The names of the `models` that are set up, the current one first, and the `thinking` level."""
    current = [agent.endpoint.name] if agent.endpoint else []
    others = (each.name for each in await asyncio.to_thread(choices, agent.config))
    return {"models": list(dict.fromkeys([*current, *others])), "thinking": _effort(agent)}


async def use_model(agent: Agent, name: str, save: bool) -> None:
    if save:
        await switch(agent, name)
    else:
        # Another session may have just saved the model.
        agent.configure(agent.config if agent.endpoint else await asyncio.to_thread(load, agent.config.origin), name)


async def use_thinking(agent: Agent, level: str, save: bool = True) -> None:
    if save:
        await thinking(agent, level)
    else:
        _hold(agent, _level(level))


QUERIES = (model_choices, use_model, use_thinking)
COMMANDS = (
    Command("model", "Pick the model, now and for later runs", model, "[NAME|setup]", choices=names, topic="Basics"),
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
