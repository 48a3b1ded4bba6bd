"""The queries of model set-up. A key comes as an argument, which is never logged, and is never returned."""

import asyncio

from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.events.setup import Candidate, Candidates, Providers
from jace.agent_core.llm import platforms, setup
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.settings.debug_log import start_debug_log
from jace.agent_core.text.language import tr


async def setup_providers(agent: Agent) -> Providers:
    config = agent.config
    specs = sorted(PROVIDERS.values(), key=lambda row: row is not GENERIC)
    rows = await asyncio.to_thread(lambda: tuple(setup.describe(config, spec) for spec in specs))
    broken = agent.endpoint is None and platforms.mentioned(config)
    return Providers(rows=rows, file=str(config.file), problem=agent.model_problem if broken else "")


async def setup_local_models(agent: Agent) -> Candidates:
    return await setup.local_models(agent.config)


async def setup_models(agent: Agent, provider: str, base_url: str, api_key: str = "") -> Candidates:
    return await _connection(agent, provider, base_url, api_key).models()


async def setup_window(agent: Agent, model: Candidate, api_key: str = "") -> int | None:
    """The model's context window. If it is not known, the user should be asked."""
    connection = _connection(agent, model.provider, model.base_url, api_key)
    return connection.endpoint(model.id, model.window).context_window


async def setup_connect(agent: Agent, model: Candidate, api_key: str = "", window: str = "") -> None:
    """Test the model, save it and use it. `window` is as the user typed it."""
    connection = _connection(agent, model.provider, model.base_url, api_key)
    endpoint = connection.endpoint(model.id, setup.parse_window(window) or model.window)
    config = await connection.test_and_save(endpoint)
    start_debug_log(config)  # So that it masks the new key.
    agent.configure(config, endpoint.name)
    text = tr("Connected to {id}. Saved in {file}.", id=model.id, file=config.file)
    if config.settings.model != endpoint.name:
        source = config.sources.get("model", tr("another setting"))
        text += " " + tr("On later runs, {source} still chooses the model.", source=source)
    agent.emit(Notice(text=text))


def _connection(agent: Agent, provider: str, base_url: str, api_key: str) -> setup.Connection:
    if provider not in PROVIDERS:
        raise JaceError("provider: use one of {names}.", names=", ".join(PROVIDERS))
    return setup.Connection.to(agent.config, PROVIDERS[provider], base_url, api_key)


QUERIES = (setup_providers, setup_local_models, setup_models, setup_window, setup_connect)
