"""Runs the inline session: wires the scrollback, the prompt and the questions to the agent."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Sequence
from typing import Literal

from prompt_toolkit.document import Document
from rich.segment import Segment

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.agent_core.text import one_line
from jace.app import external_editor
from jace.app.console.conversation import Session
from jace.app.console.inline.dialogue import InlineDialogue
from jace.app.console.inline.editor import prompt_buffer
from jace.app.console.inline.keypress import Keypress
from jace.app.console.inline.keys import KeyMap
from jace.app.console.inline.screen import Screen
from jace.app.console.inline.scrollback import Scrollback
from jace.app.console.inline.status import Status
from jace.app.console.words import greeting
from jace.app.notifications import notification
from jace.app.theme_files import starting_theme
from jace.widgets.render.lines import Line, clip, ink, wrap_text
from jace.widgets.transcript.entry import SPINNER_SECONDS, DrawStyle

_SECOND_PRESS = 2.0


def run_inline(agent: Agent) -> int:
    """Start the agent, converse and close it. Returns the exit code; raises `JaceError` when it cannot go on."""

    async def run() -> int:
        return await Inline(agent).run()

    return asyncio.run(run())


class Inline:
    interactive = True

    def __init__(self, agent: Agent) -> None:
        ui = agent.config.settings.ui
        self._agent = agent
        self._theme = ui.theme
        self._focused = True
        self._tick: asyncio.TimerHandle | None = None
        self._status = Status()
        self.palette, self._theme_problem = starting_theme(agent.config)
        self._scrollback = Scrollback(DrawStyle(0, self.palette), agent.read_blob)
        self.prompt = prompt_buffer(agent)
        self.dialogue = InlineDialogue(self._scrollback, Keypress(self.prompt, ui), self._refresh)
        self.session = Session(agent, self)
        self._screen = Screen(self, self.prompt, self.dialogue, KeyMap(self).bindings, ui.prompt_lines)

    async def run(self) -> int:
        self._say(greeting(self._agent), self._theme_problem)
        try:
            return await self.session.run()
        finally:
            # A draft, or a message that the agent never read, can be recalled next time.
            self.prompt.append_to_history()
            self._screen.print(self.finished(self._screen.width))

    # What the session calls

    async def converse(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            await self._screen.converse()
        self.session.leave(128 + getattr(signal, "SIGHUP", 1))

    def apply(self, events: Sequence[ev.Event]) -> None:
        ui = self._agent.config.settings.ui
        if ui.theme != self._theme:
            self._theme, self.palette = ui.theme, starting_theme(self._agent.config)[0]
        self._scrollback.apply(events)
        for event in events:
            self._status.apply(event)
            if isinstance(event, ev.SessionStarted):
                self._status.count(self._agent.stored())
            if not self._focused:
                self._screen.write(notification(event, ui.notify, os.environ))
        self._screen.invalidate()

    def give_back(self, text: str) -> None:
        self.prompt.document = Document("\n".join(filter(None, (text, self.prompt.text))))

    def interrupt(self) -> None:
        """Ctrl+C arrives as a key, so the signal is another program's."""
        self.session.leave(128 + signal.SIGINT)

    # What keys call

    def back_out(self) -> None:
        if self.prompt.text and not self.dialogue.field:
            self.prompt.reset(append_to_history=True)
        elif self._status.flash:
            self.session.leave()
        else:
            self.session.cancel()
            self._flash("ctrl+c again to quit")
            asyncio.get_running_loop().call_later(_SECOND_PRESS, self._flash, "")

    def send(self, when: Literal["step", "turn"]) -> None:
        if (text := self.prompt.text).strip():
            self.prompt.reset(append_to_history=True)
            self.dialogue.keypress.hold_off(self._agent.config.settings.ui.answer_delay)
            self.session.take(text, when)

    def cycle_permissions(self) -> None:
        """In a question the key is meant for its answers, so it changes nothing."""
        if not self.dialogue.open:
            self._agent.next_permissions()

    def focus(self, focused: bool) -> None:
        self._focused = focused

    async def suspend(self) -> None:
        if stop := getattr(signal, "SIGTSTP", 0):
            async with self._screen.aside():
                os.kill(0, stop)

    async def edit_outside(self) -> None:
        try:
            command = external_editor.editor_command(os.environ)
            async with self._screen.aside():
                self.prompt.document = Document(await external_editor.edit(self.prompt.text, command, os.environ))
        except JaceError as error:
            self._agent.emit(ev.Notice(level="error", text=str(error)))

    # What the screen calls

    def finished(self, width: int) -> list[Line]:
        return self._scrollback.finished(DrawStyle(width, self.palette))

    def live(self, width: int, rows: int) -> list[Line]:
        lines = self._scrollback.live(DrawStyle(width, self.palette))
        for item in self.session.waiting:
            when = "at the next step" if item.when == "step" else "after this turn"
            text = f"  ↳ {when} (↑ takes it back): {one_line(item.text)}"
            lines.append(clip([Segment(text, ink(self.palette.muted))], width))
        return lines[max(0, len(lines) - rows) :]

    def status(self, width: int) -> Line:
        asking, busy = self.dialogue.open, self.session.busy
        # A clock runs only while something on screen changes with time.
        moving = self.dialogue.drawn_waiting or (busy and not asking)
        if self._tick:
            self._tick.cancel()
        if moving:
            wait = SPINNER_SECONDS - time.time() % SPINNER_SECONDS
            self._tick = asyncio.get_running_loop().call_later(wait, self._screen.invalidate)
        return self._status.line(width, self.palette, busy=busy, asking=asking)

    def _say(self, *texts: str) -> None:
        if text := "\n".join(filter(None, texts)):
            self._scrollback.say(lambda width, palette: wrap_text(text, width, ink(palette.muted)))

    def _flash(self, text: str) -> None:
        self._status.flash = text
        self._screen.invalidate()

    def _refresh(self) -> None:
        self.session.flush()
        self._screen.focus_input()
        self._screen.invalidate()
