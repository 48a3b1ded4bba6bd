"""A tiny app around the transcript, and events to feed it."""

import asyncio

from textual import events
from textual._context import visible_screen_stack
from textual.app import App
from textual.widgets import Input

from jace.agent_core import events as ev
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Reply
from jace.themes.palette import PALETTES, textual_theme
from jace.widgets.transcript import Transcript


class Host(App):
    AUTO_FOCUS = "Input"
    CSS = "#prompt { height: 0; border: none; }"

    def __init__(self, blobs=None, palette="dark", **options):
        super().__init__()
        self.blobs_read = []
        self.notices = []
        self.prompt = Input(id="prompt", select_on_focus=False)
        self._blobs = blobs or {}
        self.transcript = Transcript(PALETTES[palette], self._read_blob, **options)
        self.register_theme(textual_theme(PALETTES[palette]))
        self.theme = f"jace-{palette}"

    def compose(self):
        yield self.transcript
        yield self.prompt

    def notify(self, message, **_):
        self.notices.append(message)

    def _read_blob(self, name):
        self.blobs_read.append(name)
        return self._blobs[name]

    @property
    def rows(self):
        """What the terminal shows, without the scrollbar."""
        # Without this, a see-through screen that is drawn here first would keep a blank background.
        visible_screen_stack.set(self._background_screens)
        return [strip.text[:-1].rstrip() for strip in self.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.rows)

    def row_of(self, text):
        return next(y for y, row in enumerate(self.rows) if text in row)

    async def until(self, condition):
        for _ in range(1500):
            if condition():
                return
            await asyncio.sleep(0.01)
        raise AssertionError(f"The screen never got there:\n{self.text}")

    def type(self, text):
        for character in text:
            self.post_message(events.Key({" ": "space", "/": "slash"}.get(character, character), character))

    def mouse(self, kind, x, y):
        self.post_message(kind(None, x, y, 0, 0, 1, False, False, False, screen_x=x, screen_y=y))

    async def drag(self, start, end):
        """Returns what that copied."""
        told = len(self.notices)
        for kind, at in ((events.MouseDown, start), (events.MouseMove, end), (events.MouseUp, end)):
            self.mouse(kind, *at)
        await self.until(lambda: len(self.notices) > told)
        return self.clipboard

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))

    async def feed(self, *events, see):
        self.transcript.apply(events)
        await self.sees(see)


def answer(text="", agent_id=ev.MAIN, **fields):
    return ev.AssistantMessage(reply=Reply(text=text, **fields), agent_id=agent_id)


def started(call_id, verb, subject, effect="shell", agent_id=ev.MAIN, **display):
    shown = Display(verb=verb, subject=subject, **display)
    return ev.ToolStarted(call_id=call_id, tool="tool", effect=effect, display=shown, agent_id=agent_id)


def finished(call_id, verb, subject, text="", effect="shell", status="ok", **more):
    fields = {name: more.pop(name) for name in ("blob", "seconds", "agent_id") if name in more}
    shown = Display(verb=verb, subject=subject, **more)
    return ev.ToolFinished(
        call_id=call_id, tool="tool", effect=effect, status=status, text=text, display=shown, **fields
    )
