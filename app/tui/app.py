"""The full-screen session: composes the panes, feeds them the events, and passes on what the user does."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace
from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from jace import themes
from jace.agent_core.errors import JaceError
from jace.agent_core.events import MAIN, Event
from jace.agent_core.events.client import Result
from jace.agent_core.events.display import Report
from jace.agent_core.events.search import IndexProgress
from jace.app import launch
from jace.app.tui import keys, panels
from jace.app.tui.arrangement import Arrangement
from jace.app.tui.composer import Composer
from jace.app.tui.first_frame import FirstFrame
from jace.app.tui.keyboard import Keyboard, hints, tips
from jace.app.tui.link import Link, Reader, feed, notify_user
from jace.app.tui.look import look_of
from jace.themes.palette import PALETTES, Palette, textual_theme
from jace.widgets.agents.strip import AgentStrip
from jace.widgets.questions.queue import QuestionQueue
from jace.widgets.sidebar import Panel, Sidebar
from jace.widgets.status_bar import StatusBar
from jace.widgets.textual_fixes import SturdyApp, opened
from jace.widgets.transcript import Transcript
from jace.widgets.welcome import Welcome

if TYPE_CHECKING:
    from jace.agent_core.protocol import SessionProtocol
    from jace.widgets.questions.modal import QuestionModal

_LIVE_SETTINGS = ("theme", "notify", "mouse", "sidebar", "sidebar_from", "status_bar")


class JaceApp(SturdyApp):
    """The App of `jace-tui`. It reaches the agent only through `session`."""

    CSS_PATH = Path(themes.__file__).with_name("jace.tcss")
    TITLE = "Jace"
    AUTO_FOCUS = "Prompt"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = keys.BINDINGS

    link: Link
    session: "SessionProtocol"

    def __init__(self, start: Link | FirstFrame) -> None:
        """A session is started after the first frame. A cached first frame is shown until `connect`."""
        # Told this late, Textual would meet NO_COLOR by painting the terminal's own colours black on black.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self._start = start
        self.connected = False
        self.look = look = start.look if isinstance(start, FirstFrame) else look_of(start.config)
        self.keymap = keys.Keymap(look.keys)
        self.palette = palette = self._use_theme(look.palette)
        self._styled_with = self.get_css_variables()
        self.stylesheet.set_variables(self._styled_with)
        self.welcome = Welcome(look.version, tips(self.keymap))
        self.welcome.display = isinstance(start, FirstFrame) or not start.state.turns
        self.transcript = self.transcript_of(MAIN)
        self.agents = AgentStrip(self.keymap.label("sidebar.plan"), self.keymap.label("app.agents"))
        self.composer = Composer(look, self.keymap.changes)
        self.prompt = self.composer.prompt
        names = self.agents.progress.roster.name
        self.questions = QuestionQueue(self.prompt, palette, self._is_open, names, look.typing_pause, look.answer_delay)
        self.sidebar = Sidebar(self.keymap.label)
        self.status_bar = StatusBar()
        self.arrangement = Arrangement(self)
        self._keyboard = Keyboard(self)
        panes = (self.welcome, self.transcript, self.agents, self.questions, self.composer, self.sidebar)
        self._readers: list[Reader] = [pane.apply for pane in (*panes, self.status_bar)]
        self._readers += [self._show_progress, lambda _: self._show_hints(), partial(notify_user, self)]

    def compose(self) -> ComposeResult:
        conversation = Vertical(self.welcome, self.transcript)
        yield Horizontal(Vertical(conversation, self.agents, self.questions, self.composer), self.sidebar)
        yield self.status_bar

    async def on_mount(self) -> None:
        if self.keymap.changes:
            self.set_keymap(self.keymap.changes)
        if isinstance(self._start, FirstFrame):
            self.arrangement.follow_settings()
            feed(self, self._readers, self._start.events)
        else:
            await self.connect(self._start)

    async def connect(self, link: Link) -> None:
        self.link, self.session, self.connected = link, link.session, True
        self.composer.connect(link)
        self.arrangement.follow_settings()
        self._follow_events()
        self._get_ready()
        await self._keyboard.release()

    def on_resize(self) -> None:
        self.call_later(self.arrangement.follow_settings)

    def refresh_css(self, animate: bool = True) -> None:
        """Apply the styles only if the theme's variables changed. Textual would do so a second time at launch."""
        if (variables := self.get_css_variables()) != self._styled_with:
            self._styled_with = variables
            super().refresh_css(animate)

    # What panels may use

    def set_palette(self, palette: Palette) -> None:
        if palette == self.palette:
            return
        self.palette = self._use_theme(palette)
        for pane in (self.transcript, self.questions, self.composer):
            pane.set_palette(self.palette)

    def transcript_of(self, agent_id: str) -> Transcript:
        """An empty transcript for an agent, to be given the events."""
        return Transcript(
            self.palette,
            lambda name: self.link.blobs.text(name),
            blob_path=lambda name: self.link.blobs.path(name),
            read_log=lambda: self.link.read_log(),
            agent_id=agent_id,
            copy_on_select=self.look.copy_on_select,
        )

    async def run_command(self, line: str) -> Result:
        """Run a command, and open its view if it has one."""
        result = await self.session.command(line, views=tuple(panels.VIEWS))
        if result.view == "exit":
            self.exit()
            return result
        await self._reread_settings()
        if result.unsent:
            self.composer.restore([result.unsent])
        if result.view:
            await panels.show(self, result.view, result)
        return result

    def flash(self, text: str) -> None:
        """Say something that needs no record."""
        if self.status_bar.display:
            self.status_bar.flash(text)
        else:
            self.notify(text, markup=False)

    def show_error(self, text: str) -> None:
        self.transcript.show(Report(text=text, failed=True))

    def announce_fault(self, text: str) -> None:
        self.show_error(text)
        # The part that failed may be the transcript.
        self.flash("Something failed; see the debug log")

    # `run_worker` with a coroutine would leave Python's warning on the terminal when a quit overtakes it.
    @work
    async def _follow_events(self) -> None:
        await self.link.follow(self, self._readers)

    @work
    async def _get_ready(self) -> None:
        await self.drawn.wait()
        # After the session's own events, the first of which clears the transcript.
        for problem in filter(None, (self.look.theme_problem, *self.keymap.problems)):
            self.call_after_refresh(self.show_error, problem)
        if not isinstance(self._start, FirstFrame):
            await launch.first_keys()
        await launch.finish(self.session)
        await self.session.start(ask_trust=True)
        await self._reread_settings()
        if not (await self.session.state()).status.model:
            self.action_panel("setup")

    async def _reread_settings(self) -> None:
        """Fetch the settings that take effect at once, since a command or a trusted file may have changed them."""
        ui = await self.session.query("settings", dict[str, Any], table="ui")
        self.look = replace(self.look, **{name: ui[name] for name in _LIVE_SETTINGS})

    def _is_open(self, question_id: str) -> bool:
        return self.link.state.is_open(question_id)

    def _show_progress(self, batch: Sequence[Event]) -> None:
        if texts := [event.text for event in batch if isinstance(event, IndexProgress)]:
            self.status_bar.progress = texts[-1] and f"{texts[-1]} · {self.keymap.label('app.cancel')} stops"

    # What the user does

    async def on_event(self, event: events.Event) -> None:
        if not self.connected and not event.is_forwarded and self._keyboard.hold(event):
            return
        if isinstance(event, events.MouseDown | events.MouseUp) and self.at_home and self.questions.too_new_to_click:
            return
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            await opened(self.screen)
            if await self._keyboard.route(event):
                return
        await super().on_event(event)

    def on_composer_command(self, message: Composer.Command) -> None:
        self.action_command(message.line)

    def on_composer_sent(self) -> None:
        self.transcript.action_scroll_end()

    def on_composer_needs_model(self) -> None:
        self.action_panel("setup")

    def on_composer_keys_wanted(self) -> None:
        self.action_command("/keys")

    @on(Panel.Opened)
    @on(AgentStrip.Opened)
    def _open(self, message: Panel.Opened | AgentStrip.Opened) -> None:
        self.action_command(message.command)

    async def on_question_modal_answered(self, message: "QuestionModal.Answered") -> None:
        await self.session.answer(message.question_id, message.answer)

    @on(Composer.HintsChanged)
    @on(QuestionQueue.Changed)
    @on(events.DescendantFocus)
    def _show_hints(self) -> None:
        self.status_bar.hint(hints(self))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._keyboard.allows(action)

    def action_command(self, line: str) -> None:
        self._run_command(line)

    def action_panel(self, name: str) -> None:
        if self.at_home:
            self._show_panel(name)

    @work
    async def action_flip(self, setting: str) -> None:
        await self.arrangement.switch(setting, None)

    async def action_next_mode(self) -> None:
        # In a question the key is meant for its buttons, and the prompt that shows the mode is hidden.
        if self.questions.modal:
            self.flash("Answer first, then change the mode")
        else:
            await self.session.query("next_permissions", NoneType)

    async def action_cancel(self) -> None:
        self.workers.cancel_group(self, "commands")
        self.composer.restore(await self.session.cancel())

    async def action_interrupt(self) -> None:
        await self._keyboard.interrupt()

    def action_toggle_blocks(self) -> None:
        self.transcript.toggle_all()

    def action_search(self) -> None:
        self.transcript.open_search()

    def action_browse(self) -> None:
        self.transcript.browse()

    def action_page(self, direction: int) -> None:
        if not (self.questions.modal and self.questions.armed and self.questions.modal.page(direction)):
            self.transcript.scroll_relative(y=direction * max(1, self.transcript.size.height - 2), animate=False)

    @property
    def at_home(self) -> bool:
        return len(self.screen_stack) == 1 and self.prompt.is_mounted

    @work(group="commands")
    async def _show_panel(self, name: str) -> None:
        await panels.show(self, name)

    @work(group="commands")
    async def _run_command(self, line: str) -> None:
        try:
            await self.run_command(line)
        except JaceError as error:
            self.show_error(str(error))

    def _use_theme(self, palette: Palette) -> Palette:
        palette = PALETTES["terminal"] if self.no_color else palette
        theme = textual_theme(palette)
        self.register_theme(theme)
        if self.theme == theme.name:
            # A file that was edited keeps its theme's name.
            self.mutate_reactive(JaceApp.theme)
        self.theme = theme.name
        return palette
