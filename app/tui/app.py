"""The App of the full screen: the theme, the keys that work everywhere, and the session in view."""

import argparse
import asyncio
import os
import traceback
from contextlib import suppress
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from jace import themes
from jace.agent_core.errors import HostLost, JaceError, SessionClosed
from jace.agent_core.events.client import Result
from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.text.language import tr
from jace.app.tui import keys
from jace.app.tui.arrangement import Arrangement
from jace.app.tui.composer import Composer
from jace.app.tui.keyboard import Keyboard
from jace.app.tui.look import Look
from jace.app.tui.session_view import SessionView
from jace.app.tui.sessions import Opening, Sessions
from jace.themes.palette import PALETTES, Palette, textual_theme
from jace.widgets.prompt.prompt import Prompt
from jace.widgets.session_strip import SessionStrip
from jace.widgets.textual_fixes import ASK_FOR_BACKGROUND, SturdyApp, opened, write_to_terminal

if TYPE_CHECKING:
    from jace.widgets.agents.strip import AgentStrip
    from jace.widgets.questions.queue import QuestionQueue
    from jace.widgets.transcript import Transcript

_KEY_SECONDS = 0.01


class _Home(Screen[None]):
    BLANK = True


class JaceApp(SturdyApp):
    """The App of `jace-tui`. It reaches an agent only through `session`."""

    CSS_PATH = Path(themes.__file__).with_name("jace.tcss")
    TITLE = "Jace"
    AUTO_FOCUS = "Prompt"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = keys.BINDINGS

    def __init__(self, look: Look, opening: Opening, options: argparse.Namespace | None = None) -> None:
        """It draws, and takes typing, before `opening` has given the first session. `options` is for `Sessions`."""
        # Told this late, Textual would meet NO_COLOR by painting the terminal's own colours black on black.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self._opening = opening
        self.look = look
        self.keymap = keys.Keymap(look.keys)
        self.palette = self._use_theme(look.palette)
        self.stylesheet.set_variables(self.get_css_variables())
        self.sessions = Sessions(self, options)
        self.arrangement = Arrangement(self)
        self.keyboard = Keyboard(self)

    def get_default_screen(self) -> Screen[None]:
        return _Home(id="_default")

    def compose(self) -> ComposeResult:
        yield self.sessions.strip
        yield self.view

    def on_mount(self) -> None:
        if self.look.on_light:
            write_to_terminal(self, ASK_FOR_BACKGROUND)
        if self.keymap.changes:
            self.set_keymap(self.keymap.changes)
        self.arrangement.follow_settings()
        self.sessions.show_tabs()

    def on_light_terminal(self) -> None:
        if palette := self.look.on_light:
            self.set_palette(palette)

    def on_ready(self) -> None:
        problems = tuple(filter(None, (self.look.theme_problem, *self.keymap.problems)))
        self.sessions.open(self.view, self._opening, problems)

    def on_resize(self) -> None:
        self.call_later(self.arrangement.follow_settings)

    def refresh_css(self, animate: bool = True) -> None:
        """Left to `_restyle`. Textual would do it all in one step, and a second time at launch."""

    def load_dialog_styles(self) -> None:
        """Add the styles that the first frame does without. No dialog opens before there is a session."""
        path = self.CSS_PATH.with_name("dialogs.tcss")
        self.stylesheet.add_source(path.read_text(encoding="utf-8"), (str(path), ""))

    # What panels may use

    @property
    def view(self) -> SessionView:
        """The session that is shown. The properties below are its parts."""
        return self.sessions.current

    @property
    def session(self) -> SessionProtocol:
        return self.view.session

    @property
    def transcript(self) -> "Transcript":
        return self.view.transcript

    @property
    def agents(self) -> "AgentStrip":
        return self.view.agents

    @property
    def questions(self) -> "QuestionQueue":
        return self.view.questions

    @property
    def composer(self) -> Composer:
        return self.view.composer

    @property
    def prompt(self) -> Prompt:
        return self.view.prompt

    def set_palette(self, palette: Palette) -> None:
        if palette != self.palette:
            self.palette = self._use_theme(palette)
            self._restyle()

    async def run_command(self, line: str) -> Result:
        return await self.view.run_command(line)

    def flash(self, text: str) -> None:
        """Say something that needs no record."""
        if self.view.status_bar.display:
            self.view.status_bar.flash(text)
        elif text:
            self.notify(text, markup=False)

    def show_error(self, text: str) -> None:
        self.view.show_error(text)

    # Faults

    def survive(self, error: BaseException) -> None:
        # The session's view says once that its host has gone, however many calls then fail.
        if not isinstance(getattr(error, "error", error), HostLost | SessionClosed):
            super().survive(error)

    def announce_fault(self, text: str, error: BaseException) -> None:
        self.show_error(text)
        # The part that failed may be the transcript.
        self.flash(tr("Something failed; see the debug log"))
        if self.sessions.options and self.view.connected:
            self._log_in_host("".join(traceback.format_exception(error)))

    @work
    async def _log_in_host(self, text: str) -> None:
        with suppress(JaceError):
            await self.session.query("log_fault", NoneType, text=text)

    # What the user does

    async def on_event(self, event: events.Event) -> None:
        if not self.view.connected and not event.is_forwarded and self.keyboard.hold(event):
            return
        if isinstance(event, events.MouseDown | events.MouseUp) and self.at_home and self.questions.too_new_to_click:
            return
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            await opened(self.screen)
            if await self.keyboard.route(event):
                return
        await super().on_event(event)

    def on_session_strip_picked(self, message: SessionStrip.Picked) -> None:
        self.sessions.show(self.sessions.views[message.index])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.keyboard.allows(action)

    def action_command(self, line: str) -> None:
        self.view.start_command(line)

    def action_panel(self, name: str) -> None:
        self.view.open_panel(name)

    def action_switch_session(self, by: int) -> None:
        self.sessions.step(by)

    def exit(self, *arguments: Any, **options: Any) -> None:
        self.sessions.leave_frozen()
        super().exit(*arguments, **options)

    async def action_quit(self) -> None:
        self.sessions.quit()

    @work
    async def action_flip(self, setting: str) -> None:
        await self.arrangement.switch(setting, None)

    @work
    async def action_next_mode(self) -> None:
        # In a question the key is meant for its buttons, and the prompt that shows the mode is hidden.
        if self.questions.modal:
            self.flash(tr("Answer first, then change the mode"))
        else:
            await self.session.query("next_permissions", NoneType)

    def action_cancel(self) -> None:
        self.keyboard.escape()

    def action_interrupt(self) -> None:
        self.keyboard.interrupt()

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

    def _use_theme(self, palette: Palette) -> Palette:
        palette = PALETTES["terminal"] if self.no_color else palette
        theme = textual_theme(palette)
        self.register_theme(theme)
        if self.theme == theme.name:
            # A file that was edited keeps its theme's name.
            self.mutate_reactive(JaceApp.theme)
        self.theme = theme.name
        return palette

    @work(exclusive=True, group="theme")
    async def _restyle(self) -> None:
        """Each half takes several frames' time. A key that comes between them may choose the next theme."""
        self.stylesheet.set_variables(self.get_css_variables())
        self.stylesheet.parse()
        await asyncio.sleep(_KEY_SECONDS)
        for node in (self, *self.screen_stack[:-1]):
            self.stylesheet.update(node)
        for view in self.sessions.views:
            for pane in (view.transcript, view.questions, view.composer) if view.has_panes else (view.composer,):
                pane.set_palette(self.palette)
