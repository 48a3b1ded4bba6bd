"""A chart of what each turn has cost. A click picks a turn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from jace.agent_core.text.language import tr

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_WIDEST = 5


class TurnChart(Widget):
    DEFAULT_CSS = "TurnChart { height: 22vh; min-height: 4; max-height: 9; text-wrap: nowrap; pointer: pointer; }"
    ALLOW_SELECT = False

    @dataclass
    class Picked(Message):
        index: int

    def __init__(self) -> None:
        super().__init__()
        self._values: Sequence[float] = ()
        self._missed: Sequence[bool] = ()
        self._caption = ""
        self._cursor = 0
        self._first = 0

    def show(self, values: Sequence[float], missed: Sequence[bool], caption: str) -> None:
        self._values, self._missed, self._caption = values, missed, caption
        self.refresh()

    def point_at(self, index: int) -> None:
        self._cursor = index
        self.refresh()

    def render(self) -> Content:
        pitch, height = self._pitch, max(1, self.size.height - 2)
        room, body = max(1, self.size.width // pitch), max(1, pitch - 1)
        self._first = max(min(self._first, self._cursor), self._cursor - room + 1, 0)
        shown = range(self._first, min(len(self._values), self._first + room))
        highest = max(self._values, default=0) or 1

        def column(index: int, level: int) -> Content:
            eighths = math.ceil(self._values[index] / highest * height * 8) - level * 8
            block = _EIGHTHS[max(0, min(8, eighths))] * body
            return Content.styled(block.ljust(pitch), "$primary" if index == self._cursor else "$border-blurred")

        def foot(index: int) -> Content:
            sign = ("▲" if index == self._cursor else "") + ("!" if self._missed[index] else "")
            return Content.styled(sign[:pitch].center(body).ljust(pitch), "$warning" if "!" in sign else "$primary")

        caption = self._caption + (" " + tr("· ! Jace broke the cache") if any(self._missed) else "")
        lines = [Content("").join(column(index, level) for index in shown) for level in reversed(range(height))]
        return Content("\n").join([Content.styled(caption, "$text-muted"), *lines, Content("").join(map(foot, shown))])

    def on_click(self, event: events.Click) -> None:
        if (index := self._first + event.x // self._pitch) < len(self._values):
            self.post_message(self.Picked(index))

    @property
    def _pitch(self) -> int:
        return max(1, min(_WIDEST, self.size.width // max(1, len(self._values))))
