"""The setup screen: provider, key, model, window; then a test, and the settings are saved."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.llm import platforms
from jace.agent_core.llm.addresses import host_of
from jace.agent_core.llm.discovery import ListedModel, find_local, list_models, try_model
from jace.agent_core.llm.provider_spec import ProviderSpec
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.llm.setup import Connection, address_of, parse_window
from jace.agent_core.text import printable, tokens
from jace.widgets.steps import Field, FormStep, PickStep, Row, Step

Choice = tuple[Connection, ListedModel]


class SetupScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "back")]

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self._agent = agent
        self._config = agent.config
        self._steps: list[Step] = []
        self._progress = Static(id="progress")
        self._card = Vertical(self._progress, id="card")
        self._card.border_title = "Connect a model"

    def compose(self) -> ComposeResult:
        yield self._card

    async def on_mount(self) -> None:
        await self._choose_provider()

    def action_back(self) -> None:
        """Stops a request that is under way; else goes back a step."""
        self._say("")
        if self.workers.cancel_group(self, "setup"):
            return
        if len(self._steps) == 1:
            self.dismiss()
        else:
            self._steps.pop().remove()
            self._show_last()

    async def _choose_provider(self) -> None:
        config = self._config
        rows: list[Row[ProviderSpec | None]] = [
            Row("Look for a local server", "Ollama, llama.cpp, LM Studio, vLLM", None)
        ]
        for row in sorted(PROVIDERS.values(), key=lambda row: row is not GENERIC):
            address = address_of(config, row)
            rows.append(Row(row.title, address if row.local else host_of(address) or "at your own address", row))
        problem = self._agent.model_problem if platforms.mentioned(config) and self._agent.endpoint is None else ""
        await self._push(PickStep("Where does your model run?", rows, self._then(self._open_provider), note=problem))

    async def _open_provider(self, series: ProviderSpec | None) -> None:
        if series is None:
            await self._look_locally()
            return
        variable, key = platforms.variable(self._config, series, "API_KEY")
        optional = "Leave empty if the server needs none" if series.local or series is GENERIC else "Paste it here"
        fields = [
            Field("Base URL", address_of(self._config, series), "https://example.com/v1"),
            Field("API key", placeholder=f"Leave empty to use {variable}" if key else optional, secret=True),
        ]
        note = f"The key is saved in {self._config.file}, readable only by you."
        await self._push(FormStep(series.title, fields, self._then(partial(self._list_models, series)), note))

    async def _look_locally(self) -> None:
        self._say("Looking for local servers…")
        addresses = {row.name: address_of(self._config, row) for row in PROVIDERS.values() if row.local}
        servers = await find_local(addresses)
        rows = [
            _row(Connection.to(self._config, PROVIDERS[server.series], server.base_url), model, named=True)
            for server in servers
            for model in server.models
        ]
        if servers and not rows:
            raise JaceError(
                f"{PROVIDERS[servers[0].series].title} is running, but has no model. Load one and try again."
            )
        if not rows:
            tried = ", ".join(url.partition("//")[2].removesuffix("/v1") for url in addresses.values())
            raise JaceError(f"No server answers at {tried}. Start one, or choose it above and give its address.")
        await self._push(PickStep("Which model?", rows, self._then(self._check_window)))

    async def _list_models(self, series: ProviderSpec, base_url: str, api_key: str) -> None:
        connection = Connection.to(self._config, series, base_url, api_key)
        place = connection.place
        self._say(f"Asking {host_of(place.base_url)} for its models…")
        try:
            models, problem = await list_models(place.base_url, place.api_key), ""
        except JaceError as error:
            if getattr(error, "kind", "") in ("auth", "unreachable"):
                raise
            models, problem = [ListedModel(name, known.window) for name, known in series.models.items()], str(error)
        await self._choose_model(connection, sorted(models, key=lambda model: model.id != place.default_model))
        if problem:
            self._say(f"The server did not list its models, so type the id of one. {problem}", failed=True)

    async def _choose_model(self, connection: Connection, models: Sequence[ListedModel]) -> None:
        step = PickStep(
            "Which model?",
            [_row(connection, model) for model in models],
            self._then(self._check_window),
            placeholder="Type to filter, or type a model id",
            typed=lambda text: (connection, ListedModel(text)),
        )
        await self._push(step)

    async def _check_window(self, choice: Choice) -> None:
        connection, model = choice
        if connection.endpoint(model.id, model.context_window).context_window:
            await self._try_and_save(connection, model.id, model.context_window)
            return
        step = FormStep(
            f"How many tokens can {model.id} take?",
            [Field("Context window", placeholder="32768 or 128k")],
            self._then(lambda text: self._try_and_save(connection, model.id, parse_window(text))),
            "The server does not say. Leave it empty if you do not know.",
        )
        await self._push(step)

    async def _try_and_save(self, connection: Connection, model: str, window: int | None) -> None:
        self._say(f"Testing {model}…")
        endpoint = connection.endpoint(model, window)
        await try_model(endpoint, self._config)
        config = await asyncio.to_thread(connection.save, endpoint)
        self._agent.configure(config, endpoint.name)
        text = f"Connected to {model}. Saved in {config.file}."
        if config.settings.model != endpoint.name:
            text += f" On later runs, {config.sources.get('model', 'another setting')} still chooses the model."
        self._agent.emit(Notice(text=text))
        self.dismiss()

    def _then(self, action: Callable[..., Awaitable[None]]) -> Callable[..., object]:
        return partial(self._attempt, action)

    @work(group="setup", exclusive=True)
    async def _attempt(self, action: Callable[..., Awaitable[None]], *values: Any) -> None:
        try:
            await action(*values)
        except (JaceError, OSError) as error:
            self._say(str(error), failed=True)

    async def _push(self, step: Step) -> None:
        self._steps.append(step)
        await self._card.mount(step, before=self._progress)
        self._show_last()

    def _show_last(self) -> None:
        last = self._steps[-1]
        for step in self._steps:
            step.display = step is last
        last.take_focus()
        self._card.border_subtitle = f"{last.keys} · esc {'back' if len(self._steps) > 1 else 'later'}"
        self._say("")

    def _say(self, text: str, *, failed: bool = False) -> None:
        self._progress.update(Content(printable(text)))
        self._progress.set_class(failed, "-failed")
        self._progress.display = bool(text)


def _row(connection: Connection, model: ListedModel, *, named: bool = False) -> Row[Choice]:
    notes = (
        connection.series.title if named else "",
        model.context_window and f"{tokens(model.context_window)} tokens",
    )
    return Row(model.id, " · ".join(note for note in notes if note), (connection, model))
