"""Asks a server how large a model's window is."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

from jace.agent_core.llm.addresses import provider_at
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure
from jace.agent_core.text.language import Message

Get = Callable[[str], Awaitable[Any]]

_WINDOW_FIELDS = (
    "loaded_context_length",
    "n_ctx",
    "max_model_len",
    "context_length",
    "context_window",
    "max_input_tokens",
)
_MOST_PAGES = 20


class ServedWindow(NamedTuple):
    window: int | None = None
    once_loaded: bool = False
    """Whether the server will know after the first request, which loads the model."""


def window_in(entry: dict[str, Any]) -> int | None:
    fields = {**entry, **entry["meta"]} if isinstance(entry.get("meta"), dict) else entry
    return next((size for name in _WINDOW_FIELDS if type(size := fields.get(name)) is int and size > 0), None)


async def listing(get: Get, base_url: str) -> list[dict[str, Any]]:
    """What the server says of each of its models."""
    entries = _entries(page := await get("/models"), "data", "id")
    # Anthropic lists 20 at a time.
    for _ in range(_MOST_PAGES):
        if not (isinstance(page, dict) and page.get("has_more") is True and entries):
            break
        page = await get(f"/models?after_id={quote(entries[-1]['id'], safe='')}")
        if not (more := [entry for entry in _entries(page, "data", "id") if entry not in entries]):
            break
        entries += more
    if any(entry.get("owned_by") == "organization_owner" for entry in entries):
        # That is LM Studio, which tells the size of a loaded model's window only in its own API.
        with suppress(Failure):
            entries = _entries(await get(_native(base_url, "/api/v0/models")), "data", "id")
    return entries


async def served_window(get: Get, endpoint: Endpoint) -> ServedWindow:
    with suppress(Failure):
        entries = await listing(get, endpoint.base_url)
        # llama.cpp serves its one model under whatever name it is asked for.
        only = entries if len(entries) == 1 and "meta" in entries[0] else []
        for entry in [entry for entry in entries if entry["id"] == endpoint.model] or only:
            if (window := window_in(entry)) or "max_context_length" in entry:
                return ServedWindow(window, once_loaded=not window)
    if provider_at(endpoint.base_url) is None:
        with suppress(Failure):
            # Ollama loads a model with far less than its trained window, and only this page says how much.
            loaded = _entries(await get(_native(endpoint.base_url, "/api/ps")), "models", "name")
            names = (endpoint.model.lower(), f"{endpoint.model.lower()}:latest")
            window = next((window_in(entry) for entry in loaded if entry["name"].lower() in names), None)
            return ServedWindow(window, once_loaded=not window)
    return ServedWindow()


def _native(base_url: str, path: str) -> str:
    return base_url.partition("?")[0].removesuffix("/v1") + path


def _entries(page: Any, under: str, name: str) -> list[dict[str, Any]]:
    entries = (page[under] or []) if isinstance(page, dict) and under in page else page
    if not isinstance(entries, list):
        raise Failure(Message("its answer is not a list of models"), kind="missing")
    return [entry for entry in entries if isinstance(entry, dict) and isinstance(entry.get(name), str)]
