"""How full the model's window is, and where compression starts."""

import math

from textual.content import Content

from jace.agent_core.events import MAIN, ContextMeasured, Event, SessionStarted
from jace.agent_core.text import tokens
from jace.widgets.sidebar.panel import Panel


def _nearly_full(measured: ContextMeasured) -> bool:
    return measured.warn_at is not None and measured.used >= measured.warn_at


def context_use(measured: ContextMeasured) -> Content:
    """`~38K/192K`, where `~` marks an estimate and `!` a window that is nearly full."""
    used = ("~" if measured.estimated and measured.used else "") + tokens(measured.used)
    if not measured.window:
        return Content(f"{used} tokens")
    text = f"{used}/{tokens(measured.window)}"
    return Content.styled(f"{text}!", "$warning") if _nearly_full(measured) else Content(text)


class ContextPanel(Panel):
    NAME, COMMAND, KEY = "Context", "/context", "f2"
    _measured = ContextMeasured(used=0, window=None, estimated=True)

    def take(self, event: Event) -> bool:
        if isinstance(event, SessionStarted):
            self._measured = ContextPanel._measured
        elif isinstance(event, ContextMeasured) and event.agent_id == MAIN:
            self._measured = event
        else:
            return False
        return True

    @property
    def has_data(self) -> bool:
        return bool(self._measured.window or not self._measured.estimated)

    def summary(self) -> Content:
        return context_use(self._measured)

    def lines(self, width: int) -> list[Content]:
        measured = self._measured
        if not (window := measured.window):
            return [Content.styled("The window's size is not known", "$text-muted")]
        cells = width - len(" 100%")
        full = min(cells, math.ceil(measured.used * cells / window))
        bar = "━" * full + "─" * (cells - full)
        if measured.compact_at:
            mark = min(cells - 1, measured.compact_at * cells // window)
            bar = f"{bar[:mark]}┊{bar[mark + 1 :]}"
        gauge = Content.assemble(
            (bar[:full], "$warning" if _nearly_full(measured) else "$primary"),
            (bar[full:], "$border-blurred"),
            (f"{measured.used / window:5.0%}", "$text-muted"),
        )
        largest = sorted(measured.parts.items(), key=lambda part: -part[1])[:2]
        parts = " · ".join(f"{name} {tokens(size)}" for name, size in largest if size)
        return [gauge, Content.styled(parts, "$text-muted")] if parts else [gauge]
