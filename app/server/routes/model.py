"""A thread's model settings, for the page. A key comes in here and never goes out."""

import asyncio
from contextlib import suppress
from typing import get_args

from fastapi import APIRouter
from pydantic import Field

from jace.agent_core.agent import Agent
from jace.agent_core.commands.model import switch, thinking
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.llm import platforms
from jace.agent_core.llm.discovery import try_model
from jace.agent_core.llm.provider_spec import ProviderSpec
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.llm.resolve import choices
from jace.agent_core.llm.setup import Connection, address_of, parse_window
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Effort
from jace.agent_core.settings.debug_log import start_debug_log
from jace.agent_core.settings.redact import redact
from jace.app.server.shapes import Shape
from jace.app.server.threads import AllThreads, ThisThread

router = APIRouter(prefix="/v1/threads/{id}/model", tags=["model"])


class Provider(Shape):
    name: str
    title: str
    base_url: str
    model: str
    has_key: bool


class ModelState(Shape):
    model: str = Field(description="Empty while none is set.")
    models: list[str]
    thinking: Effort
    levels: list[str]
    providers: list[Provider]


class ModelChange(Shape):
    """With `baseUrl`, it connects a provider, and `model` is an id there."""

    model: str = ""
    thinking: Effort | None = None
    provider: str = GENERIC.name
    base_url: str | None = None
    api_key: str = Field(default="", description="Without one, only a key that is stored for this address serves.")
    context_window: int | str = ""


@router.get("")
def read_model(thread: ThisThread) -> ModelState:
    config, endpoint = thread.agent.config, thread.agent.endpoint
    current = [endpoint.name] if endpoint else []
    return ModelState(
        model="".join(current),
        models=list(dict.fromkeys([*current, *(each.name for each in choices(config))])),
        thinking=config.settings.thinking,
        levels=list(get_args(Effort)),
        providers=[_provider(config, series) for series in PROVIDERS.values()],
    )


@router.put("")
async def change_model(thread: ThisThread, change: ModelChange, threads: AllThreads) -> ModelState:
    """For this thread and those that open later, and saved. A new connection is tried first."""
    agent, model = thread.agent, change.model.strip()
    if change.base_url is not None:
        await _connect(agent, change, model)
    elif model:
        await switch(agent, model)
    if model and agent.endpoint:
        threads.model = agent.endpoint.name
    if change.thinking:
        await thinking(agent, change.thinking)
    return await asyncio.to_thread(read_model, thread)


async def _connect(agent: Agent, change: ModelChange, model: str) -> None:
    if change.provider not in PROVIDERS:
        raise JaceError(f"provider: use one of {', '.join(PROVIDERS)}.")
    if not model:
        raise JaceError("model: give the id that the provider uses.")
    config, key = agent.config, change.api_key.strip()
    connection = Connection.to(config, PROVIDERS[change.provider], (change.base_url or "").strip(), key)
    endpoint = connection.endpoint(model, parse_window(str(change.context_window).strip()))
    try:
        await try_model(endpoint, config)
    except JaceError as error:
        raise JaceError(redact(str(error), config.secrets | {key})) from None
    saved = await asyncio.to_thread(connection.save, endpoint)
    start_debug_log(saved)
    agent.configure(saved, endpoint.name)


def _provider(config: Config, series: ProviderSpec) -> Provider:
    has_key = False
    with suppress(SettingsError):
        has_key = bool(platforms.platform(config, series.name).api_key)
    address = redact(address_of(config, series), config.secrets)
    return Provider(name=series.name, title=series.title, base_url=address, model=series.default_model, has_key=has_key)
