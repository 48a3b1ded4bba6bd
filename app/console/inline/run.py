"""Runs the inline session: wires the scrollback, the prompt and the questions to it."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Sequence
from typing import Literal

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from rich.segment import Segment

from jace.agent_core import events as ev
from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import State
from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line
from jace.agent_core.text.language import local, tr
from jace.app import external_editor
from jace.app.console.conversation import HUNG_UP, Conversation
from jace.app.console.inline.dialogue import InlineDialogue
from jace.app.console.inline.editor import prompt_buffer
from jace.app.console.inline.keys import KeyMap, Keypress
from jace.app.console.inline.screen import Screen, Status
from jace.app.console.inline.scrollback import Scrollback
from jace.app.notifications import notification
from jace.app.theme_files import starting_theme
from jace.widgets.render.lines import Line, clip, ink, wrap_text
from jace.widgets.transcript.entry import SPINNER_SECONDS, DrawStyle

_SECOND_PRESS = 2.0
_SECOND_ESCAPE = 1.0


def run_inline(session: SessionProtocol, config: Config) -> int:
    """Start the session, converse and close it. Returns the exit code; raises `JaceError` when it cannot go on."""

    async def run() -> int:
        return await Inline(session, config, await session.state()).run()

    return asyncio.run(run())


class Inline:
    interactive = True
    views = ("rewound", "terminal")

    def __init__(self, session: SessionProtocol, config: Config, state: State) -> None:
        ui = config.settings.ui
        self.conversation: Conversation = Conversation(session, config, state, self)
        self._theme = ui.theme
        self._focused = True
        self._rewind_offered_until = 0.0
        self._tick: asyncio.TimerHandle | None = None
        self._status = Status()
        self.palette, self._theme_problem = starting_theme(config)
        self._scrollback = Scrollback(DrawStyle(0, self.palette), self.conversation.read_blob)
        self.prompt: Buffer = prompt_buffer(self.conversation)
        self.dialogue: InlineDialogue = InlineDialogue(self._scrollback, Keypress(self.prompt, ui), self._refresh)
        self._screen = Screen(self, self.prompt, self.dialogue, KeyMap(self).bindings, ui.prompt_lines)

    async def run(self) -> int:
        self._say(self.conversation.greeting, self._theme_problem)
        try:
            return await self.conversation.run()
        finally:
            # A draft, or a message that the agent never read, can be recalled next time.
            self.prompt.append_to_history()
            self._screen.print(self.finished(self._screen.width))

    # What the conversation calls

    async def converse(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            await self._screen.converse()
        self.conversation.leave(HUNG_UP)

    def apply(self, events: Sequence[ev.Event]) -> None:
        ui = self.conversation.config.settings.ui
        if ui.theme != self._theme:
            self._theme, self.palette = ui.theme, starting_theme(self.conversation.config)[0]
        self._scrollback.apply(events)
        for event in events:
            self._status.apply(event)
            if not self._focused:
                self._screen.write(notification(event, ui.notify, os.environ))
        self._screen.invalidate()

    def give_back(self, text: str) -> None:
        self.prompt.document = Document("\n".join(filter(None, (text, self.prompt.text))))

    def aside(self) -> contextlib.AbstractAsyncContextManager[None]:
        return self._screen.aside()

    def interrupt(self) -> None:
        """Ctrl+C arrives as a key, so the signal is another program's."""
        self.conversation.leave(128 + signal.SIGINT)

    # What keys call

    def escape(self) -> None:
        """Stop what runs. With nothing to stop and an empty prompt, a second press goes back to an earlier message."""
        conversation = self.conversation
        offered_until, self._rewind_offered_until = self._rewind_offered_until, 0.0
        if conversation.busy or self.prompt.text or not conversation.state.turns:
            conversation.cancel()
        elif time.monotonic() < offered_until:
            conversation.take("/rewind")
        else:
            conversation.cancel()
            self._rewind_offered_until = time.monotonic() + _SECOND_ESCAPE

    def back_out(self) -> None:
        if self.prompt.text and not self.dialogue.field:
            self._clear_prompt()
        elif self._status.flash:
            self.conversation.quit(cancel=True)
        else:
            self.conversation.cancel()
            self._flash(tr("{key} again to quit", key="ctrl+c"))
            asyncio.get_running_loop().call_later(_SECOND_PRESS, self._flash, "")

    def send(self, when: Literal["step", "turn"]) -> None:
        if (text := self.prompt.text).strip():
            self._clear_prompt()
            self.dialogue.keypress.hold_off(self.conversation.config.settings.ui.answer_delay)
            self.conversation.take(text, when)

    def cycle_permissions(self) -> None:
        """In a question the key is meant for its answers, so it changes nothing."""
        if not self.dialogue.open:
            self.conversation.next_permissions()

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
            await self.conversation.notice(local(error))

    # What the screen calls

    def finished(self, width: int) -> list[Line]:
        return self._scrollback.finished(DrawStyle(width, self.palette))

    def live(self, width: int, rows: int) -> list[Line]:
        lines = self._scrollback.live(DrawStyle(width, self.palette))
        for item in self.conversation.state.inbox:
            when = tr("at the next step") if item.when == "step" else tr("after this turn")
            text = "  " + tr("↳ {when} (↑ takes it back): {text}", when=when, text=one_line(item.text))
            lines.append(clip([Segment(text, ink(self.palette.muted))], width))
        return lines[max(0, len(lines) - rows) :]

    def status(self, width: int) -> Line:
        asking, busy = self.dialogue.open, self.conversation.busy
        # A clock runs only while something on screen changes with time.
        moving = self.dialogue.drawn_waiting or (busy and not asking)
        if self._tick:
            self._tick.cancel()
        if moving:
            wait = SPINNER_SECONDS - time.time() % SPINNER_SECONDS
            self._tick = asyncio.get_running_loop().call_later(wait, self._screen.invalidate)
        return self._status.line(width, self.palette, self.conversation.bill, busy=busy, asking=asking)

    def _clear_prompt(self) -> None:
        self.prompt.reset(append_to_history=True)
        self.conversation.set_draft("")

    def _say(self, *texts: str) -> None:
        if text := "\n".join(filter(None, texts)):
            self._scrollback.say(lambda width, palette: wrap_text(text, width, ink(palette.muted)))

    def _flash(self, text: str) -> None:
        self._status.flash = text
        self._screen.invalidate()

    def _refresh(self) -> None:
        self._screen.focus_input()
        self._screen.invalidate()
