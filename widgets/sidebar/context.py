"""What fills the model's window, and where compression starts."""

from textual.content import Content

from jace.agent_core.events import MAIN, ContextMeasured, Event, SessionStarted
from jace.agent_core.text import tokens
from jace.widgets.fitting import spread
from jace.widgets.gauge.bar import bar, marks, swatch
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
        measured, window = self._measured, self._measured.window
        parts = [(swatch(name), name, size) for name, size in measured.parts.items()] if measured.used else []
        remarks = ["The parts are estimates"] if parts else []
        if window:
            share = Content.styled(f"{measured.used / window:5.0%}", "$text-muted")
            gauge = [bar(measured, width - share.cell_length) + share]
            parts += [(swatch("free"), "free", max(0, window - measured.used)), *marks(measured)]
        else:
            gauge = []
            remarks.append("The window's size is not known")
        cells = [
            spread(sign + Content.styled(f" {name}", "$text-muted"), Content(tokens(size)), (width - 1 - at % 2) // 2)
            for at, (sign, name, size) in enumerate(parts)
        ]
        pairs = [Content("  ").join(cells[at : at + 2]) for at in range(0, len(cells), 2)]
        return [*gauge, *pairs, *(Content.styled(remark, "$text-muted") for remark in remarks)]
