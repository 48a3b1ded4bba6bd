"""The clients of one agent, one for each endpoint, and what has been learned of their windows."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from zlib import crc32

from jace.agent_core.events import Event, Notice
from jace.agent_core.events.models import WindowLearned
from jace.agent_core.llm.addresses import is_loopback
from jace.agent_core.llm.client import ModelClient
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.subscriptions import plan_in_use
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.keys import dotted
from jace.agent_core.text import tokens

Tell = Callable[[Event], object]


class Clients:
    def __init__(self, read_blob: Callable[[str], bytes], tell: Tell) -> None:
        self.tell = tell
        self._read_blob = read_blob
        self._clients: list[tuple[object, ModelClient]] = []
        self._windows: dict[str, int] = {}
        self._asked: set[str] = set()
        self._loading: set[str] = set()
        self._asking = asyncio.Lock()
        self._said: set[str] = set()

    def of(self, endpoint: Endpoint, config: Config) -> ModelClient:
        """The same client again while its settings stay, with its connection and all that it has learned."""
        made_for = (endpoint, config.settings.requests)
        client = next((client for key, client in self._clients if key == made_for), None)
        if client is None:
            self._clients.append((made_for, client := ModelClient(endpoint, config, self._read_blob)))
        client.secrets = config.secrets
        return client

    def endpoint(self, client: ModelClient) -> Endpoint:
        window = self._windows.get(_key(client))
        return replace(client.endpoint, context_window=window) if window else client.endpoint

    def learn_window(self, client: ModelClient, window: int) -> None:
        self.apply(learned := WindowLearned(endpoint=_key(client), window=window))
        self.tell(learned)

    def apply(self, event: Event) -> None:
        if isinstance(event, WindowLearned):
            self._windows[event.endpoint] = event.window

    def warn_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.tell(Notice(level="warning", text=text))

    async def prepare(self, client: ModelClient, answered: bool = False) -> None:
        """Find out an unknown window: once, and once more when the model has `answered` and so is loaded."""
        endpoint, key = self.endpoint(client), _key(client)
        if not endpoint.tools:
            self.warn_once(f"{endpoint.name} is set to use no tools, so it can talk but not read, edit or run.")
        if (plan := plan_in_use(endpoint.base_url, endpoint.api_key)) and plan.terms:
            self.warn_once(plan.terms)
        if endpoint.context_window:
            return
        async with self._asking:
            if key in self._asked and not (answered and key in self._loading):
                return
            served = await client.served_window()
            window = served.window
            if not window and not is_loopback(endpoint.base_url):
                window = (await client.listed()).window
            self._asked.add(key)
            self._loading.discard(key)
            if window:
                self._windows.setdefault(key, window)
                if endpoint.series == "ollama" and window < 16_000:
                    advice = "Start Ollama with OLLAMA_CONTEXT_LENGTH=64000 for more."
                    self.warn_once(f"{endpoint.model} is loaded with a window of {tokens(window)} tokens. {advice}")
            elif served.once_loaded and not answered:
                self._loading.add(key)
            else:
                self.warn_once(
                    f"The window of {endpoint.name} is unknown, so Jace compresses only once the server refuses a "
                    f"request. Set it with /config set {dotted(('models', endpoint.name, 'context_window'))} TOKENS, "
                    "or JACE_CONTEXT_WINDOW."
                )

    async def close(self) -> None:
        for _, client in self._clients:
            await client.close()


def _key(client: ModelClient) -> str:
    """With the window of the settings, so that a new setting counts for more than what was learned."""
    return f"{crc32(ascii((client.endpoint.identity, client.endpoint.context_window)).encode()):08x}"
