"""What fills the model's window, and where compression starts."""

from textual.content import Content

from jace.agent_core.events import MAIN, ContextMeasured, Event, SessionStarted
from jace.agent_core.text import tokens
from jace.widgets.gauge.bar import bar, legend, swatch
from jace.widgets.sidebar.panel import Panel, spread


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
        measured, half = self._measured, (width - 2) // 2
        parts = [_part(name, size, "~", half) for name, size in measured.parts.items()] if measured.used else []
        pairs = [Content("  ").join(parts[at : at + 2]) for at in range(0, len(parts), 2)]
        if not (window := measured.window):
            return [*pairs, Content.styled("The window's size is not known", "$text-muted")]
        share = Content.styled(f"{measured.used / window:5.0%}", "$text-muted")
        free = _part("free", max(0, window - measured.used), "~" * measured.estimated, half)
        return [bar(measured, width - share.cell_length) + share, *pairs, free, legend(measured, 2)]


def _part(name: str, size: int, about: str, width: int) -> Content:
    label = Content.assemble(swatch(name), (f" {name}", "$text-muted"))
    return spread(label, Content(about * bool(size) + tokens(size)), width)
