"""How full the model's window is."""

from textual.content import Content

from jace.agent_core.events import MAIN, ContextMeasured, Event, SessionStarted
from jace.agent_core.text import tokens
from jace.widgets.sidebar.panel import Panel

_NEARLY_FULL = 0.8


def context_use(measured: ContextMeasured) -> Content:
    """`~38K/192K`, where `~` marks an estimate and `!` a window that is nearly full."""
    used = ("~" if measured.estimated and measured.used else "") + tokens(measured.used)
    if not measured.window:
        return Content(f"{used} tokens")
    text = f"{used}/{tokens(measured.window)}"
    return Content.styled(f"{text}!", "$warning") if measured.used > measured.window * _NEARLY_FULL else Content(text)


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
        used, window = self._measured.used, self._measured.window
        if not window:
            return [Content.styled("The window's size is not known", "$text-muted")]
        cells = width - len(" 100%")
        full = min(cells, -(-used * cells // window))
        colour = "$warning" if used > window * _NEARLY_FULL else "$primary"
        bar = ("━" * full, colour), ("─" * (cells - full), "$border-blurred")
        return [Content.assemble(*bar, (f"{used / window:5.0%}", "$text-muted"))]
