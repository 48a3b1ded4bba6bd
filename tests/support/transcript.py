"""A tiny app around the transcript, and events to feed it."""

import asyncio

from textual.app import App

from jace.agent_core import events as ev
from jace.agent_core.display import Display
from jace.agent_core.messages import Reply
from jace.themes.palette import PALETTES, textual_theme
from jace.widgets.transcript import Transcript


class Host(App):
    AUTO_FOCUS = None

    def __init__(self, blobs=None, palette="dark"):
        super().__init__()
        self.blobs_read = []
        self.pagers = []
        self._blobs = blobs or {}
        self.transcript = Transcript(PALETTES[palette], self._read_blob)
        self.register_theme(textual_theme(PALETTES[palette]))
        self.theme = f"jace-{palette}"

    def compose(self):
        yield self.transcript

    def on_transcript_open_pager(self, message):
        self.pagers.append(message)

    def _read_blob(self, name):
        self.blobs_read.append(name)
        return self._blobs[name]

    @property
    def rows(self):
        """What the terminal shows, without the scrollbar."""
        return [strip.text[:-1].rstrip() for strip in self.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.rows)

    def row_of(self, text):
        return next(y for y, row in enumerate(self.rows) if text in row)

    async def until(self, condition):
        for _ in range(500):
            if condition():
                return
            await asyncio.sleep(0.01)
        raise AssertionError(f"The screen never got there:\n{self.text}")

    async def feed(self, *events, see):
        self.transcript.apply(events)
        await self.until(lambda: see in self.text)


def answer(text="", **fields):
    return ev.AssistantMessage(reply=Reply(text=text, **fields))


def started(call_id, verb, subject, effect="shell", **display):
    shown = Display(verb=verb, subject=subject, **display)
    return ev.ToolStarted(call_id=call_id, tool="tool", effect=effect, display=shown)


def finished(call_id, verb, subject, text="", effect="shell", status="ok", blob="", seconds=0.0, **display):
    shown = Display(verb=verb, subject=subject, **display)
    return ev.ToolFinished(
        call_id=call_id, tool="tool", effect=effect, status=status, text=text, display=shown, blob=blob, seconds=seconds
    )
