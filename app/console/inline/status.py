"""The line under the prompt: the model, the modes, what runs, context use, cost and the keys of the moment."""

import time

from rich.segment import Segment

from jace.agent_core import events as ev
from jace.agent_core.events.ledger import Bill
from jace.agent_core.events.search import IndexProgress
from jace.agent_core.text import one_line, tokens
from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, clip, ink, width_of
from jace.widgets.transcript.entry import elapsed, spinner

_IDLE_KEYS = ("/help", "shift+tab mode", "ctrl+j new line")
_RUNNING_KEYS = ("esc stop", "enter steer", "tab queue")


class Status:
    def __init__(self) -> None:
        self.flash = ""
        """Shown in place of the keys."""
        self._status: ev.StatusChanged | None = None
        self._context = ""
        self._started = 0.0

    def apply(self, event: ev.Event) -> None:
        match event:
            case IndexProgress():
                self.flash = event.text
            case ev.StatusChanged():
                self._status = event
            case ev.ContextMeasured(agent_id=ev.MAIN):
                room = f"/{tokens(event.window)}" if event.window else " tokens"
                self._context = f"{'~' if event.estimated else ''}{tokens(event.used)}{room}"
            case ev.TurnStarted(agent_id=ev.MAIN):
                self._started = event.time
            case ev.TurnEnded(agent_id=ev.MAIN):
                self._started = 0.0

    def line(self, width: int, palette: Palette, bill: Bill, *, busy: bool, asking: bool) -> Line:
        if (status := self._status) is None:
            return []
        muted, now = ink(palette.muted), time.time()
        running = "running" + (elapsed(now - self._started)[1:] if self._started else "")
        facts = (
            (one_line(status.model, max(12, width // 4)) or "no model", palette.text),
            (status.mode if status.mode != "react" else "", palette.accent),
            (status.permissions, palette.muted if status.permissions == "ask" else palette.warning),
            ("waiting for you", palette.warning) if asking else (running if busy else "", palette.accent),
            (self._context, palette.muted),
            (bill.amount if bill.cost else "", palette.muted),
        )
        parts = [part for text, colour in facts if text for part in (Segment(" · ", muted), Segment(text, ink(colour)))]
        line = [spinner(now, palette) if busy and not asking else Segment("  "), *parts[1:]]
        if self.flash:
            return clip([Segment(f"  {self.flash}", ink(palette.warning))], width)
        for keys in () if asking else _RUNNING_KEYS if busy else _IDLE_KEYS:
            if width_of(line) + len(keys) + 3 <= width:
                line.append(Segment(f"   {keys}", muted))
        return clip(line, width)
