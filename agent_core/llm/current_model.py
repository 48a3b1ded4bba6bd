"""The model that an agent talks to, with its clients. It can change between any two requests, and fails over."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from jace.agent_core.errors import NoKey, NoModel, SettingsError
from jace.agent_core.events import Emit, Event, Notice, Retrying
from jace.agent_core.events.messages import Reply, Request
from jace.agent_core.events.sessions import ModelChanged, WindowLearned
from jace.agent_core.llm.addresses import is_loopback
from jace.agent_core.llm.client import ModelClient
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.llm.subscriptions import plan_in_use
from jace.agent_core.llm.tokens import estimate_request
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Roles
from jace.agent_core.settings.keys import dotted
from jace.agent_core.text import local_duration, tokens
from jace.agent_core.text.language import Message, marked, tr

Tell = Callable[[Event], object]
# These are about the conversation, not the platform, so another platform is no cure.
_NO_FAILOVER = ("overflow", "filtered", "refused")
_ROLES = {
    "planner": marked("planner"),
    "reviewer": marked("reviewer"),
    "summariser": marked("summariser"),
    "judge": marked("judge"),
}
Admit = Callable[[ModelClient], AbstractAsyncContextManager[object]]
"""A context around the request to each model that is tried. It may wait, or refuse with a `JaceError`."""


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
        """The client for an endpoint. It is reused while the settings stay, with all that it has learned."""
        made_for = (endpoint, config.settings.requests)
        client = next((client for key, client in self._clients if key == made_for), None)
        if client is None:
            self._clients.append((made_for, client := ModelClient(endpoint, config, self._read_blob)))
        client.secrets = config.secrets
        return client

    def endpoint(self, client: ModelClient) -> Endpoint:
        window = self._windows.get(client.key)
        return replace(client.endpoint, context_window=window) if window else client.endpoint

    def learn_window(self, client: ModelClient, window: int) -> None:
        self.apply(learned := WindowLearned(endpoint=client.key, window=window))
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
        endpoint, key = self.endpoint(client), client.key
        if not endpoint.tools:
            self.warn_once(
                tr("{name} is set to use no tools, so it can talk but not read, edit or run.", name=endpoint.name)
            )
        if (plan := plan_in_use(endpoint.base_url, endpoint.api_key)) and plan.terms:
            self.warn_once(tr(plan.terms))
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
                    advice = tr("Start Ollama with OLLAMA_CONTEXT_LENGTH=64000 for more.")
                    self.warn_once(
                        tr(
                            "{model} is loaded with a window of {window} tokens. {advice}",
                            model=endpoint.model,
                            window=tokens(window),
                            advice=advice,
                        )
                    )
            elif served.once_loaded and not answered:
                self._loading.add(key)
            else:
                self.warn_once(
                    tr(
                        "The window of {name} is unknown, so Jace compresses only once the server refuses a request. "
                        "Set it with /config set {key} TOKENS, or JACE_CONTEXT_WINDOW.",
                        name=endpoint.name,
                        key=dotted(("models", endpoint.name, "context_window")),
                    )
                )

    async def close(self) -> None:
        for _, client in self._clients:
            await client.close()


class FallbackChain:
    """One model and its fallbacks, of which one is in use."""

    def __init__(self, clients: Clients, role: str = "", main: "FallbackChain | None" = None) -> None:
        self.problem = Message("")
        """Why there is no model, while there is none."""
        self._clients = clients
        self._role = role
        self._main = main or self
        self._roles: dict[str, FallbackChain] = {}
        self._chain: list[ModelClient] = []
        self._in_use: ModelClient | None = None
        self._unusable: list[str] = []
        self._back_at = 0.0

    @property
    def chosen(self) -> Endpoint | None:
        """The endpoint in use, which may be a fallback."""
        return self._clients.endpoint(self._in_use) if self._in_use else None

    @property
    def endpoint(self) -> Endpoint:
        return self._clients.endpoint(self._client)

    def for_role(self, role: str) -> "FallbackChain":
        return self._main._roles.get(role, self._main)

    def named(self, name: str, config: Config) -> "FallbackChain":
        chain = FallbackChain(self._clients, name, self._main)
        chain._set_chain(resolve(config, name), config)
        return chain

    def learn_window(self, tokens: int) -> None:
        self._clients.learn_window(self._client, tokens)

    async def prepare(self, emit: Emit) -> None:
        for problem in self._unusable:
            self._clients.warn_once(problem)
        self._try_back()
        await self._clients.prepare(self._client)

    async def complete(self, request: Request, emit: Emit, admit: Admit | None = None) -> Reply:
        self._try_back(request)
        at = self._chain.index(self._client)
        chain, settings = self._chain[at:] + self._chain[:at], self._client.settings
        for attempt, (client, following) in enumerate(pairwise(chain), 1):
            try:
                return await self._ask(client, request, emit, admit, settings.failover_retries)
            except ModelError as error:
                # If the user has switched meanwhile, these are no longer the fallbacks.
                if error.kind in _NO_FAILOVER or following not in self._chain:
                    raise
                if error.midway:
                    emit(Retrying(reason=error.what.local, attempt=attempt, attempts=len(chain) - 1, delay=0))
                self._back_at = time.monotonic() + settings.failover_seconds
                text = tr("{what} {name} takes over.", what=error.what, name=following.endpoint.name)
                if following is not self._chain[0]:
                    name, wait = self._chain[0].endpoint.name, local_duration(settings.failover_seconds)
                    text += " " + tr("{name} is tried again in {wait}.", name=name, wait=wait)
                self._use(following, "failover", Notice(level="warning", text=text))
        return await self._ask(chain[-1], request, emit, admit)

    @property
    def _client(self) -> ModelClient:
        if self._in_use is None:
            raise NoModel(self.problem)
        return self._in_use

    async def _ask(
        self, client: ModelClient, request: Request, emit: Emit, admit: Admit | None, retries: int | None = None
    ) -> Reply:
        await self._clients.prepare(client)
        async with admit(client) if admit else nullcontext():
            reply = await client.complete(request, emit, retries)
        await self._clients.prepare(client, answered=True)
        return reply

    def _try_back(self, request: Request | None = None) -> None:
        if self._client is (first := self._chain[0]) or time.monotonic() < self._back_at:
            return
        window = self._clients.endpoint(first).context_window
        # Between turns, compression will make room. In the middle of one, the request has to fit as it is.
        if request is None or not window or estimate_request(request) < window * 0.8:
            self._use(first, "return", Notice(text=tr("Trying {name} again.", name=first.endpoint.name)))

    def _set_chain(self, endpoint: Endpoint | None, config: Config) -> None:
        endpoints, self._unusable = [endpoint] if endpoint else [], []
        for name in endpoint.fallbacks if endpoint else ():
            try:
                fallback = resolve(config, name)
            except SettingsError as error:
                self._unusable.append(tr("The fallback {name} cannot be used. {error}", name=name, error=error))
                continue
            if all((other.identity, other.api_key) != (fallback.identity, fallback.api_key) for other in endpoints):
                endpoints.append(fallback)
        before, self._chain = self._chain, [self._clients.of(each, config) for each in endpoints]
        if not self._chain:
            self._in_use = None
        elif before != self._chain:
            self._use(self._chain[0], "chosen")

    def _use(
        self, client: ModelClient, cause: Literal["chosen", "failover", "return"], notice: Notice | None = None
    ) -> None:
        before, self._in_use, now = self.chosen, client, client.endpoint
        if before and (before.identity, before.platform) != (now.identity, now.platform):
            if notice:
                self._clients.tell(notice)
            self._clients.tell(
                ModelChanged(model=now.name, platform=now.platform, previous=before.name, cause=cause, role=self._role)
            )


class CurrentModel(FallbackChain):
    """The main model, and those of the roles. `tell` gets the notices and changes that concern the whole session."""

    def __init__(self, read_blob: Callable[[str], bytes], tell: Tell = lambda _: None) -> None:
        super().__init__(Clients(read_blob, tell))
        self.effort = ""
        """A thinking level for the main model that outranks the settings', from the next `choose` on."""
        self.can_be_set_up = False
        """Whether somebody is there to connect a model. If so, one that lacks its key is no reason not to start."""
        self._picked = ""
        self._configured = ""

    def choose(self, config: Config, name: str = "") -> None:
        """Use the model of these settings, or none. Raises `SettingsError`, and changes nothing, if it is unusable.

        A model picked by `name` stays through later changes of the settings, until they name another.
        """
        main = _thinking_at(config, self.effort) if self.effort else config
        endpoint = resolve(main, name) if name else None
        picked = name or (self._picked if config.settings.model == self._configured else "")
        if picked and not endpoint:
            with suppress(SettingsError):
                endpoint = resolve(main, picked)
        try:
            endpoint = endpoint or resolve(main)
        except (NoModel, NoKey) as error:
            if isinstance(error, NoKey) and (self._chain or not self.can_be_set_up):
                raise
            self.problem = Message.of(error)
        self._picked, self._configured = picked, config.settings.model
        self._set_chain(endpoint, config)
        if name:
            self._use(self._chain[0], "chosen")
        for role in Roles.__struct_fields__:
            self._cast(role, config)

    def apply(self, event: Event) -> None:
        """Restore what a stored session had learned about its models."""
        self._clients.apply(event)

    async def close(self) -> None:
        await self._clients.close()

    def _cast(self, role: str, config: Config) -> None:
        chain = self._roles.pop(role, None) or FallbackChain(self._clients, role, self)
        if name := getattr(config.settings.roles, role):
            try:
                chain._set_chain(resolve(config, name), config)
                self._roles[role] = chain
            except SettingsError as error:
                self._unusable.append(
                    tr(
                        "The {role} uses the main model, since {name} cannot be used. {error}",
                        role=tr(_ROLES.get(role, role)),
                        name=name,
                        error=error,
                    )
                )


def _thinking_at(config: Config, effort: str) -> Config:
    level = {"thinking": effort}
    models = {name: replace(table, **level) for name, table in config.settings.models.items()}
    return replace(config, settings=replace(config.settings, **level, models=models))
