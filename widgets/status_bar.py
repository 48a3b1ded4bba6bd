"""One line: the model, mode, running state, context use, folder and the keys that fit the moment."""

import time
from collections.abc import Sequence
from pathlib import Path

from textual.content import Content
from textual.timer import Timer
from textual.widget import Widget

from jace.agent_core.events import (
    MAIN,
    Cleared,
    ContextMeasured,
    Event,
    QuestionAnswered,
    QuestionAsked,
    SessionStarted,
    StatusChanged,
    TurnEnded,
    TurnStarted,
)
from jace.agent_core.text import one_line, tokens

_IDLE_KEYS = (("/help", "commands"), ("ctrl+j", "new line"), ("ctrl+o", "open all"), ("ctrl+d", "quit"))
_RUNNING_KEYS = (("esc", "stop"), ("enter", "steer"), ("ctrl+o", "open all"))
_ASKING_KEYS = (("esc", "stop"), ("ctrl+o", "open all"))
_NEARLY_FULL = 0.8
_GAP = 2


class StatusBar(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._status: StatusChanged | None = None
        self._measured: ContextMeasured | None = None
        self._started: float | None = None
        self._questions: set[str] = set()
        self._clock: Timer | None = None
        self._flash = ""

    def apply(self, events: Sequence[Event]) -> None:
        before = self._shown()
        for event in events:
            match event:
                case StatusChanged():
                    self._status = event
                case ContextMeasured() if event.agent_id == MAIN:
                    self._measured = event
                case TurnStarted() if event.agent_id == MAIN:
                    self._started = event.time
                case TurnEnded() if event.agent_id == MAIN:
                    self._started = None
                    self._questions.clear()
                case QuestionAsked():
                    self._questions.add(event.id)
                case QuestionAnswered():
                    self._questions.discard(event.id)
                case SessionStarted():
                    self._measured = self._started = None
                    self._questions.clear()
                case Cleared():
                    self._measured = None
        if self._shown() != before:
            self._wind_clock()
            self.refresh()

    def flash(self, text: str) -> None:
        """Show `text` in place of the key hints; empty text brings them back."""
        self._flash = text
        self.refresh()

    def render(self) -> Content:
        width = self.size.width
        hints = self._hints()
        facts = self._facts(width - hints[0].cell_length - _GAP)
        room = width - facts.cell_length - _GAP
        while len(hints) > 1 and Content("   ").join(hints).cell_length > room:
            hints.pop()
        keys = Content("   ").join(hints)
        return Content.assemble(facts, " " * (width - facts.cell_length - keys.cell_length), keys)

    def _shown(self) -> tuple[object, ...]:
        return self._status, self._measured, self._started, bool(self._questions)

    def _wind_clock(self) -> None:
        ticking = self._started is not None and not self._questions
        if ticking and self._clock is None:
            self._clock = self.set_interval(0.5, self.refresh)
        elif not ticking and self._clock is not None:
            self._clock.stop()
            self._clock = None

    def _facts(self, width: int) -> Content:
        """As much as fits: the folder's path gives way first, then the model's name."""
        if (status := self._status) is None:
            return Content()
        model = Content.styled(one_line(status.model) or "no model", "$foreground" if status.model else "$warning")
        middle = [part for part in (Content(one_line(status.mode)), self._state(), self._context_use()) if part]
        folder = Path(status.folder)
        whole = Path("~", folder.relative_to(Path.home())) if folder.is_relative_to(Path.home()) else folder
        dot = Content(" · ")
        facts = dot.join([model, *middle, Content(one_line(str(whole)))])
        if facts.cell_length <= width and len(str(whole)) <= self.size.width // 4:
            return facts
        rest = dot.join([Content(), *middle, Content(one_line(folder.name or str(folder), 20))])
        model = model.truncate(max(12, width - rest.cell_length), ellipsis=True)
        return (model + rest).truncate(max(1, width), ellipsis=True)

    def _state(self) -> Content:
        if self._questions:
            return Content.styled("waiting for you", "$warning")
        if self._started is None:
            return Content()
        minutes, seconds = divmod(max(0, int(time.time() - self._started)), 60)
        return Content.styled(f"running {f'{minutes} min ' if minutes else ''}{seconds} s", "$primary")

    def _context_use(self) -> Content:
        if (measured := self._measured) is None:
            return Content()
        used = ("~" if measured.estimated else "") + tokens(measured.used)
        if not measured.window:
            return Content(f"{used} tokens")
        text = f"{used}/{tokens(measured.window)}"
        return Content.styled(text, "$warning") if measured.used > measured.window * _NEARLY_FULL else Content(text)

    def _hints(self) -> list[Content]:
        if self._flash:
            return [Content.styled(self._flash, "$warning")]
        keys = _ASKING_KEYS if self._questions else _IDLE_KEYS if self._started is None else _RUNNING_KEYS
        return [Content.assemble((key, "$foreground"), " ", action) for key, action in keys]
