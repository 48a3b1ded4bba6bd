"""Lists a server's models, finds local servers, and tries a model out, for set-up."""

import asyncio
import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events.messages import Message, Request
from jace.agent_core.llm.addresses import checked_url, host_of, provider_at
from jace.agent_core.llm.client import ModelClient
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure, explain
from jace.agent_core.llm.messages_wire import headers_for
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.llm.windows import listing, window_in
from jace.agent_core.settings.config import Config
from jace.agent_core.text import language

if TYPE_CHECKING:
    from jace.agent_core.llm.openai_sdk import Client

_TRIAL = "Reply with the one word: ready"
_TRIAL_TOKENS = 256


class ListedModel(Struct, frozen=True):
    id: str
    context_window: int | None = None


class LocalServer(Struct, frozen=True):
    series: str
    base_url: str
    models: list[ListedModel]


async def list_models(base_url: str, api_key: str = "", timeout: float = 15) -> list[ListedModel]:
    """The models that a server offers. Raises `ModelError`, or `SettingsError` for a bad URL."""
    url, api_key = checked_url(base_url, language.Message("The address")), api_key.strip()
    series = provider_at(url) or GENERIC
    try:
        with await asyncio.to_thread(_client, url, api_key, timeout) as client:
            entries = await _listing(client, url, api_key, series.wire == "messages")
    except Failure as failure:
        raise explain(failure, Endpoint("", "", host_of(url), series.name, url, api_key)) from None
    known = {name: model.window for name, model in series.models.items()}
    return [
        ListedModel(entry["id"], window_in(entry) or known.get(entry["id"]))
        for entry in entries
        if entry.get("type") != "embeddings"
    ]


def _client(url: str, api_key: str, seconds: float) -> "Client":
    from jace.agent_core.llm.openai_sdk import Client

    return Client(url, api_key, seconds)


async def _listing(client: "Client", url: str, api_key: str, speaks_messages: bool) -> list[dict[str, Any]]:
    """List the models, and again with Anthropic's headers if the server's refusal asks for them."""

    async def get(path: str, headers: Mapping[str, str] | None = None) -> Any:
        return await asyncio.to_thread(client.page, path, headers)

    if not speaks_messages:
        try:
            return await listing(get, url)
        except Failure as failure:
            if not re.search("anthropic-version|x-api-key", failure.text, re.IGNORECASE):
                raise
    return await listing(partial(get, headers=headers_for(api_key)), url)


async def find_local(addresses: Mapping[str, str] | None = None) -> list[LocalServer]:
    """The servers that answer. `addresses` has base URLs by series; by default, those of the local rows."""
    if addresses is None:
        addresses = {row.name: row.base_url for row in PROVIDERS.values() if row.local}

    async def probe(series: str, url: str) -> LocalServer | None:
        try:
            return LocalServer(series, url, await list_models(url, timeout=2))
        except JaceError:
            return None

    return [found for found in await asyncio.gather(*map(probe, addresses, addresses.values())) if found]


async def try_model(endpoint: Endpoint, config: Config) -> str:
    """Send one short request and return the answer. Raises `ModelError` at the first failure."""
    url = checked_url(endpoint.base_url, language.Message("The address"))
    endpoint = replace(endpoint, base_url=url, api_key=endpoint.api_key.strip(), output_cap=_TRIAL_TOKENS)
    client = ModelClient(endpoint, config, blobs=lambda _: b"")
    try:
        request = Request(system="", messages=(Message(role="user", text=_TRIAL),))
        reply = await client.complete(request, lambda event: event, retries=0)
    finally:
        await client.close()
    return reply.text.strip() or reply.reasoning.strip()
