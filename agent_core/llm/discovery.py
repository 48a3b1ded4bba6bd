"""For setting up: lists a server's models, finds local servers, and tries a model out."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from jace.agent_core.errors import JaceError
from jace.agent_core.llm.addresses import checked_url, host_of, provider_at
from jace.agent_core.llm.client import ModelClient, connect
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure, explain
from jace.agent_core.llm.providers import GENERIC, SERIES
from jace.agent_core.messages import Message, Request
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.sections.models import Requests

_WINDOW_FIELDS = ("loaded_context_length", "n_ctx", "max_model_len", "context_length", "context_window")
_TRIAL_TOKENS = 256


@dataclass(frozen=True)
class ListedModel:
    id: str
    context_window: int | None = None


@dataclass(frozen=True)
class LocalServer:
    series: str
    base_url: str
    models: list[ListedModel]


def _entries(page: Any) -> list[dict[str, Any]]:
    entries = (page["data"] or []) if isinstance(page, dict) and "data" in page else page
    if not isinstance(entries, list):
        raise Failure("its answer is not a list of models", kind="missing")
    return [entry for entry in entries if isinstance(entry, dict) and isinstance(entry.get("id"), str)]


def _window(entry: dict[str, Any]) -> int | None:
    fields = {**entry, **entry["meta"]} if isinstance(entry.get("meta"), dict) else entry
    return next((size for name in _WINDOW_FIELDS if isinstance(size := fields.get(name), int) and size > 0), None)


async def list_models(base_url: str, api_key: str = "", timeout: float = 15) -> list[ListedModel]:
    """Raises `ModelError`, or `SettingsError` for a bad URL."""
    url, api_key = checked_url(base_url, "The address"), api_key.strip()
    series = provider_at(url) or GENERIC
    try:
        connection = await connect(url, api_key, Requests(connect_timeout=timeout, chunk_timeout=timeout))
        try:
            entries = _entries(await connection.get("/models"))
            if any(entry.get("owned_by") == "organization_owner" for entry in entries):
                # That is LM Studio, which tells the size of a loaded model's window only in its own API.
                with suppress(Failure):
                    entries = _entries(await connection.get(url.removesuffix("/v1") + "/api/v0/models"))
        finally:
            await connection.close()
    except Failure as failure:
        raise explain(failure, Endpoint("", "", host_of(url), series.name, url, api_key)) from None
    known = {name: model.window for name, model in series.models.items()}
    return [
        ListedModel(entry["id"], _window(entry) or known.get(entry["id"]))
        for entry in entries
        if entry.get("type") != "embeddings"
    ]


async def find_local(addresses: Mapping[str, str] | None = None) -> list[LocalServer]:
    """The servers that answer. `addresses` has base URLs by series; by default, those of the local rows."""
    if addresses is None:
        addresses = {row.name: row.base_url for row in SERIES.values() if row.local}

    async def probe(series: str, url: str) -> LocalServer | None:
        try:
            return LocalServer(series, url, await list_models(url, timeout=2))
        except JaceError:
            return None

    return [found for found in await asyncio.gather(*map(probe, addresses, addresses.values())) if found]


async def try_model(endpoint: Endpoint, config: Config) -> str:
    """The model's answer to one short request. Raises `ModelError` at the first failure."""
    requests = config.settings.requests.model_copy(update={"retries": 0})
    config = replace(config, settings=config.settings.model_copy(update={"requests": requests}))
    url = checked_url(endpoint.base_url, "The address")
    endpoint = replace(endpoint, base_url=url, api_key=endpoint.api_key.strip(), output_cap=_TRIAL_TOKENS)
    client = ModelClient(endpoint, config, blobs=lambda _: b"")
    try:
        request = Request(system="", messages=(Message(role="user", text="Reply with the one word: ready"),))
        reply = await client.complete(request, lambda event: event)
    finally:
        await client.close()
    return reply.text.strip() or reply.reasoning.strip()
