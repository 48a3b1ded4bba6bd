"""The line above the prompt: what the agent is doing now, and the sidebar's news while that is folded away."""

import time
from collections.abc import Callable, Sequence

from textual.content import Content
from textual.timer import Timer
from textual.widget import Widget

from jace.agent_core import events as ev
from jace.agent_core.events.checks import CALLER
from jace.agent_core.events.context import Compacting
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, tr
from jace.widgets.fitting import spread
from jace.widgets.transcript.entry import SPINNER_SECONDS, elapsed, spinner_sign

_WAITING = marked("Waiting for the model")
_PREPARING = marked("Preparing the next step")
_COPYING = marked("Copying your files")
_PHASES: dict[type[ev.Event], str] = {
    ev.ReasoningDelta: marked("Thinking"),
    ev.TextDelta: marked("Answering"),
    ev.CallDelta: _PREPARING,
    ev.Retrying: marked("Waiting to try again"),
}
_CALLS = {
    "Read": marked("Reading {subject}"),
    "Edit": marked("Editing {subject}"),
    "Write": marked("Writing {subject}"),
    "Run": marked("Running {subject}"),
}


class Activity(Widget):
    DEFAULT_CSS = "Activity { height: 1; padding: 0 1; text-wrap: nowrap; color: $text-muted; }"
    ALLOW_SELECT = False

    def __init__(self, beside: Callable[[], Content]) -> None:
        super().__init__()
        self.auto_links = False
        self._beside = beside
        self._started: float | None = None
        self._phase = _WAITING
        self._calls: dict[tuple[str, str], ev.ToolStarted] = {}
        self._commands: dict[float, str] = {}
        """The slow commands, by when they began."""
        self._questions: set[str] = set()
        self._clock: Timer | None = None

    def apply(self, events: Sequence[ev.Event]) -> None:
        before = self._shown()
        for event in events:
            self._take(event)
        if self._shown() != before:
            self._wind_clock()
            self.refresh()

    @property
    def has_commands(self) -> bool:
        return bool(self._commands)

    def forget_commands(self) -> None:
        self._commands.clear()
        self._wind_clock()
        self.refresh()

    def render(self) -> Content:
        beside = self._beside()
        return spread(self._doing(self.size.width - beside.cell_length - 1), beside, self.size.width)

    def _take(self, event: ev.Event) -> None:
        if phase := _PHASES.get(type(event)):
            self._phase = phase
            return
        match event:
            case ev.AssistantMessage():
                self._phase = _PREPARING if event.reply.tool_calls else _WAITING
            case ev.RequestStarted() if self._phase == _COPYING:
                self._phase = _WAITING
            case ev.ToolStarted() if self._started is not None:
                self._calls[event.agent_id, event.call_id] = event
            case ev.ToolFinished():
                self._calls.pop((event.agent_id, event.call_id), None)
                self._phase = _WAITING if self._phase == _PREPARING else self._phase
            case ev.TurnStarted() if event.agent_id == ev.MAIN:
                self._started, self._calls = event.time, {}
                self._phase = _COPYING if event.mode == "attempts" else _WAITING
            case ev.TurnEnded() | ev.SessionStarted() if event.agent_id == ev.MAIN:
                self._started, self._calls, self._questions = None, {}, set()
            case ev.CommandRunning(active=True):
                self._commands[event.since] = event.line
            case ev.CommandRunning():
                self._commands.pop(event.since, None)
            case Compacting():
                self._phase = marked("Compressing the conversation") if event.active else _WAITING
            case ev.QuestionAsked():
                self._questions.add(event.id)
            case ev.QuestionAnswered():
                self._questions.discard(event.id)

    def _shown(self) -> tuple[object, ...]:
        return self._started, self._phase, tuple(self._calls), tuple(self._commands), bool(self._questions)

    def _wind_clock(self) -> None:
        ticking = (self._started is not None or self._commands) and not self._questions
        if ticking and self._clock is None:
            self._clock = self.set_interval(SPINNER_SECONDS, self.refresh)
        elif not ticking and self._clock is not None:
            self._clock.stop()
            self._clock = None

    def _doing(self, width: int) -> Content:
        if self._questions:
            return Content.styled(f"? {tr('Waiting for you')}", "bold $warning")
        if self._commands:
            since, line = next(reversed(self._commands.items()))
            text = tr(_CALLS["Run"], subject=one_line(line, 48))
        elif self._started is not None:
            since, call = self._started, next(reversed(self._calls.values()), None)
            text = _described(call) if call else tr(self._phase)
        else:
            return Content()
        now = time.time()
        if (clock := elapsed(now - since)) and not self._commands:
            clock = "  " + tr("{time} this turn", time=clock.strip())
        doing = Content.styled(f"{spinner_sign(now)} {text}", "$primary")
        return timed if (timed := doing + clock).cell_length <= width else doing


def _described(call: ev.ToolStarted) -> str:
    subject = one_line(call.display.subject, 48)
    if call.call_id.startswith(f"{CALLER}_"):
        return tr("Checking with {subject}", subject=subject)
    template = _CALLS.get(call.display.verb)
    return tr(template, subject=subject) if template else f"{one_line(tr(call.display.verb))} {subject}"
