"""The setup screen: provider, key, model, window; then a test, and the settings are saved."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from types import NoneType
from typing import Any, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import Screen
from textual.timer import Timer

from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import Result
from jace.agent_core.events.setup import Candidate, Candidates, Provider, Providers
from jace.agent_core.text import printable, tokens
from jace.agent_core.text.language import local, tr
from jace.app.tui.app import JaceApp
from jace.widgets.prose import Prose
from jace.widgets.steps import Field, FormStep, PickStep, Row, Step
from jace.widgets.transcript.entry import SPINNER_SECONDS, elapsed, spinner_sign


class SetupScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "back")]

    def __init__(self, app: JaceApp, providers: Providers) -> None:
        super().__init__()
        self._session, self._providers = app.session, providers
        self._steps: list[Step] = []
        self._clock: Timer | None = None
        self._progress = Prose(id="progress")
        self._card = Vertical(self._progress, id="card")
        self._card.border_title = tr("Connect a model")

    def compose(self) -> ComposeResult:
        yield self._card

    async def on_mount(self) -> None:
        rows: list[Row[Provider | None]] = [
            Row(tr("Look for a local server"), "Ollama, llama.cpp, LM Studio, vLLM", None)
        ]
        rows += [Row(row.title, row.note, row) for row in self._providers.rows]
        chosen = self._then(self._open_provider)
        await self._push(PickStep(tr("Where does your model run?"), rows, chosen, note=self._providers.problem))

    def action_back(self) -> None:
        """Stop a request that is under way, or else go back a step."""
        self._say("")
        if self.workers.cancel_group(self, "setup"):
            return
        if len(self._steps) == 1:
            self.dismiss()
        else:
            self._steps.pop().remove()
            self._show_last()

    async def _open_provider(self, provider: Provider | None) -> None:
        if provider is None:
            self._wait(tr("Looking for local servers…"))
            found = await self._session.query("setup_local_models", Candidates)
            rows = [_row(model) for model in found.models]
            await self._push(PickStep(tr("Which model?"), rows, self._then(partial(self._check_window, ""))))
            return
        fields = [
            Field(tr("Base URL"), provider.base_url, "https://example.com/v1"),
            Field(tr("API key"), placeholder=provider.key_hint, secret=True),
        ]
        note = tr("The key is saved in {file}, readable only by you.", file=self._providers.file)
        await self._push(FormStep(provider.title, fields, self._then(partial(self._list_models, provider.name)), note))

    async def _list_models(self, provider: str, base_url: str, api_key: str) -> None:
        self._wait(tr("Asking the server for its models…"))
        found = await self._session.query(
            "setup_models", Candidates, provider=provider, base_url=base_url, api_key=api_key
        )
        step = PickStep(
            tr("Which model?"),
            [_row(model) for model in found.models],
            self._then(partial(self._check_window, api_key)),
            placeholder=tr("Type to filter, or type a model id"),
            typed=lambda text: Candidate(provider=provider, base_url=base_url, id=text),
        )
        await self._push(step)
        self._say(found.problem, failed=True)

    async def _check_window(self, api_key: str, model: Candidate) -> None:
        if await self._session.query("setup_window", object, model=model, api_key=api_key):
            await self._connect(api_key, model)
            return
        step = FormStep(
            tr("How many tokens can {model} take?", model=model.id),
            [Field(tr("Context window"), placeholder=tr("32768 or 128k"))],
            self._then(partial(self._connect, api_key, model)),
            tr("The server does not say. Leave it empty if you do not know."),
        )
        await self._push(step)

    async def _connect(self, api_key: str, model: Candidate, window: str = "") -> None:
        self._wait(tr("Testing {model}…", model=model.id))
        await self._session.query("setup_connect", NoneType, model=model, api_key=api_key, window=window)
        self.dismiss()

    def _then(self, action: Callable[..., Awaitable[None]]) -> Callable[..., object]:
        return partial(self._attempt, action)

    @work(group="setup", exclusive=True)
    async def _attempt(self, action: Callable[..., Awaitable[None]], *values: Any) -> None:
        try:
            await action(*values)
        except (JaceError, OSError) as error:
            self._say(local(error), failed=True)

    async def _push(self, step: Step) -> None:
        self._steps.append(step)
        await self._card.mount(step, before=self._progress)
        self._show_last()

    def _show_last(self) -> None:
        last = self._steps[-1]
        for step in self._steps:
            step.display = step is last
        last.take_focus()
        self._card.border_subtitle = f"{last.keys} · esc {tr('back') if len(self._steps) > 1 else tr('later')}"
        self._say("")

    def _wait(self, text: str) -> None:
        """Say what is under way, with a spinner and a clock, until something else is said."""
        since = time.time()

        def show() -> None:
            now = time.time()
            self._progress.update(Content(f"{spinner_sign(now)} {printable(text)}{elapsed(now - since)}"))

        self._say(text)
        show()
        self._clock = self.set_interval(SPINNER_SECONDS, show)

    def _say(self, text: str, *, failed: bool = False) -> None:
        if self._clock:
            self._clock.stop()
        self._progress.update(Content(printable(text)))
        self._progress.set_class(failed, "-failed")
        self._progress.display = bool(text)


def _row(model: Candidate) -> Row[Candidate]:
    notes = (model.server, tr("{count} tokens", count=tokens(model.window)) if model.window else "")
    return Row(model.id, " · ".join(filter(None, notes)), model)


async def show_setup(app: JaceApp, _: Result | None) -> None:
    providers = await app.session.query("setup_providers", Providers)
    if not isinstance(app.screen, SetupScreen):
        await app.push_screen(SetupScreen(app, providers))
