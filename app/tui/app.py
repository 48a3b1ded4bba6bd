"""The full-screen session: composes the panes, feeds them the bus, and passes on what the user does."""

import asyncio
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, ClassVar, Protocol

from textual import events, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.timer import Timer

from jace.agent_core.agent import Agent
from jace.agent_core.display import Report
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events import Event
from jace.agent_core.llm.client import preload
from jace.app.commands.dispatch import is_command, run_command
from jace.themes.palette import PALETTES, Palette, textual_theme
from jace.widgets.prompt.inbox import Inbox
from jace.widgets.prompt.prompt import Prompt
from jace.widgets.questions.queue import QuestionQueue
from jace.widgets.status_bar import StatusBar
from jace.widgets.transcript import Transcript

if TYPE_CHECKING:
    from jace.widgets.questions.modal import QuestionModal

_FRAME = 1 / 30
_SECOND_PRESS = 2.0


class Pane(Protocol):
    def apply(self, events: Sequence[Event]) -> None: ...


class JaceApp(App[None], inherit_bindings=False):
    CSS_PATH = str(files("jace.themes") / "jace.tcss")
    TITLE = "Jace"
    AUTO_FOCUS = "Prompt"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel"),
        Binding("ctrl+c", "interrupt", priority=True),
        Binding("ctrl+o", "toggle_blocks"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def __init__(self, agent: Agent) -> None:
        """The agent must be started."""
        super().__init__()
        self.agent = agent
        ui = agent.config.settings.ui
        palette = _palette(ui.theme)
        theme = textual_theme(palette)
        self.register_theme(theme)
        self.theme = theme.name
        self.transcript = Transcript(palette, agent.read_blob)
        self.prompt = Prompt(ui.prompt_lines)
        self.questions = QuestionQueue(self.prompt, palette, agent.is_open, ui.typing_pause, ui.answer_delay)
        self.inbox = Inbox()
        self.status_bar = StatusBar()
        self._panes: tuple[Pane, ...] = (self.transcript, self.inbox, self.questions, self.prompt, self.status_bar)
        self._quit_offer: Timer | None = None

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self.inbox, self.questions, self.prompt, self.status_bar)

    def on_mount(self) -> None:
        self._follow_bus()
        self._get_ready()

    @work
    async def _follow_bus(self) -> None:
        with self.agent.events(after=0) as subscription:
            while batch := await subscription.batch():
                for pane in self._panes:
                    pane.apply(batch)
                await asyncio.sleep(_FRAME)

    @work
    async def _get_ready(self) -> None:
        try:
            await self.agent.ask_trust()
        except JaceError as error:
            self._complain(error)
        if self.agent.endpoint is None:
            self._open_setup()

    def on_ready(self) -> None:
        self.run_worker(preload, thread=True, exit_on_error=False)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded and self._at_home:
            if self.questions.intercept(event):
                return
            self._focus_input()
        await super().on_event(event)

    def on_prompt_sent(self, message: Prompt.Sent) -> None:
        if is_command(message.text):
            self._run_command(message.text)
        elif self.agent.endpoint is None:
            self.prompt.restore(message.text)
            self._open_setup()
        else:
            try:
                self.agent.submit(message.text)
            except JaceError as error:
                self.prompt.restore(message.text)
                self._complain(error)
        self.transcript.scroll_end(animate=False)

    def on_question_modal_answered(self, message: "QuestionModal.Answered") -> None:
        self.agent.answer(message.question_id, message.answer)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._at_home or action not in ("cancel", "toggle_blocks", "page")

    def action_cancel(self) -> None:
        self.workers.cancel_group(self, "commands")
        self.agent.cancel()

    def action_interrupt(self) -> None:
        if self._at_home and self.prompt.text:
            self.prompt.clear()
        elif self._quit_offer:
            self.exit()
        else:
            self.action_cancel()
            self.status_bar.flash("ctrl+c again to quit")
            self._quit_offer = self.set_timer(_SECOND_PRESS, self._withdraw_quit_offer)

    def action_toggle_blocks(self) -> None:
        self.transcript.toggle_all()

    def action_page(self, direction: int) -> None:
        if not (self.questions.modal and self.questions.armed and self.questions.modal.page(direction)):
            self.transcript.scroll_relative(y=direction * max(1, self.transcript.size.height - 2), animate=False)

    @property
    def _at_home(self) -> bool:
        return len(self.screen_stack) == 1 and self.prompt.is_mounted

    def _focus_input(self) -> None:
        """A click on the transcript must not leave typing with nowhere to go."""
        if self.questions.modal and self.questions.armed:
            self.questions.modal.take_focus()
        elif self.focused is not self.prompt:
            self.screen.set_focus(self.prompt)

    def _withdraw_quit_offer(self) -> None:
        self._quit_offer = None
        self.status_bar.flash("")

    @work(group="commands")
    async def _run_command(self, line: str) -> None:
        outcome = await run_command(self.agent, line)
        if outcome.action == "exit":
            self.exit()
        elif outcome.action == "setup":
            self._open_setup()

    def _open_setup(self) -> None:
        from jace.app.tui.setup.screen import SetupScreen

        if len(self.screen_stack) == 1:
            self.push_screen(SetupScreen(self.agent))

    def _complain(self, error: JaceError) -> None:
        self.transcript.show(Report(text=str(error), failed=True))


def _palette(name: str) -> Palette:
    if name not in PALETTES:
        raise SettingsError(f"There is no theme {name!r}. Set ui.theme to one of: {', '.join(PALETTES)}.")
    return PALETTES[name]
