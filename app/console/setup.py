"""Connecting a model in a few lines of text: provider, key, model; then a test, and the settings are saved."""

import asyncio
from collections.abc import Sequence
from typing import TypeVar

from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.events.questions import Option
from jace.agent_core.llm import platforms
from jace.agent_core.llm.discovery import ListedModel, find_local, list_models, try_model
from jace.agent_core.llm.provider_spec import ProviderSpec
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.llm.setup import Connection, address_of, parse_window
from jace.agent_core.settings.config import Config
from jace.app.console.dialogue import Dialogue, Dismissed

T = TypeVar("T")


async def set_up(agent: Agent, dialogue: Dialogue) -> None:
    """Starts over after a failure, until a model answers or the user leaves."""
    dialogue.tell("Connect a model", heading=True)
    if agent.endpoint is None and platforms.mentioned(agent.config):
        dialogue.tell(agent.model_problem)
    while True:
        try:
            return await _connect(agent, dialogue)
        except (JaceError, OSError) as error:
            agent.emit(Notice(level="error", text=str(error)))
        except Dismissed:
            return dialogue.tell("Nothing was saved. /model setup starts again.")


async def _connect(agent: Agent, dialogue: Dialogue) -> None:
    config = agent.config
    providers = sorted(PROVIDERS.values(), key=lambda row: row is not GENERIC)
    places = [("Look for a local server", None), *((row.title, row) for row in providers)]
    series = await _pick(dialogue, "Where does your model run?", places)
    connection, model = await (_remote(config, series, dialogue) if series else _local(config, dialogue))
    endpoint = connection.endpoint(model.id, model.context_window)
    if not endpoint.context_window:
        window = await _read(dialogue, "Context window, such as 32768 or 128k (empty if you do not know)")
        endpoint = connection.endpoint(model.id, parse_window(window))
    dialogue.tell(f"Testing {model.id}...")
    await try_model(endpoint, config)
    saved = await asyncio.to_thread(connection.save, endpoint)
    agent.configure(saved, endpoint.name)
    agent.emit(Notice(text=f"Connected to {model.id}. Saved in {config.file}."))


async def _local(config: Config, dialogue: Dialogue) -> tuple[Connection, ListedModel]:
    addresses = {row.name: address_of(config, row) for row in PROVIDERS.values() if row.local}
    found = [
        (f"{model.id} ({server.series})", (Connection.to(config, PROVIDERS[server.series], server.base_url), model))
        for server in await find_local(addresses)
        for model in server.models
    ]
    if not found:
        raise JaceError(f"No model is served at {', '.join(addresses.values())}. Start one, or give its address.")
    return await _pick(dialogue, "Which model?", found)


async def _remote(config: Config, series: ProviderSpec, dialogue: Dialogue) -> tuple[Connection, ListedModel]:
    address = await _read(dialogue, "Base URL", address_of(config, series))
    key = await _read(dialogue, "API key (empty if none is needed, or one is set)", secret=True)
    connection = Connection.to(config, series, address, key)
    try:
        models = await list_models(connection.place.base_url, connection.place.api_key)
    except JaceError as error:
        if getattr(error, "kind", "") in ("auth", "unreachable"):
            raise
        models = [ListedModel(name, known.window) for name, known in series.models.items()]
    model = await _pick(dialogue, "Which model?", [*((each.id, each) for each in models), ("Type its id", None)])
    while not model or not model.id:
        model = ListedModel(await _read(dialogue, "Model id"))
    return connection, model


async def _pick(dialogue: Dialogue, title: str, rows: Sequence[tuple[str, T]]) -> T:
    return dict(rows)[await dialogue.pick(title, [Option(value=label, label=label) for label, _ in rows])]


async def _read(dialogue: Dialogue, label: str, text: str = "", *, secret: bool = False) -> str:
    if (typed := await dialogue.read(label, text, secret=secret)) is None:
        raise Dismissed
    return typed.strip()
