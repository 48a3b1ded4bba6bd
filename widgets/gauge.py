"""How full the model's window is, as a bar. Textures and signs tell its parts apart, so it needs no colour."""

from textual.content import Content
from textual.widget import Widget

from jace.agent_core.events import ContextMeasured
from jace.agent_core.text import tokens
from jace.agent_core.text.language import tr

_FILLS = {
    "system": ("▓", "$text-muted"),
    "injected": ("▀", "$text-muted"),
    "tools": ("░", "$text-muted"),
    "user": ("▄", "$success"),
    "assistant": ("▒", "$primary"),
    "results": ("█", "$primary"),
    "free": ("·", "$text-muted"),
}


def swatch(category: str) -> Content:
    return Content.styled(*_FILLS.get(category, (" ", "")))


def marks(measured: ContextMeasured) -> list[tuple[Content, str, int]]:
    """The sign, name and place of each threshold."""
    signs = (
        ("┆", "$text-muted", tr("warn"), measured.warn_at),
        ("┃", "$warning", tr("compress"), measured.compact_at),
        ("×", "$error", tr("stop"), measured.stop_at),
    )
    return [(Content.styled(sign, colour), name, at) for sign, colour, name, at in signs if at]


def bar(measured: ContextMeasured, width: int) -> Content:
    """The bar's cells. If the window's size is unknown, what is in use fills the bar."""
    whole = max(measured.window or 0, measured.used, 1)
    cells: list[Content] = []
    filled = 0
    for name, size in (measured.parts or {"results": measured.used}).items():
        filled += size
        cells += [swatch(name)] * (round(filled * width / whole) - len(cells))
    if measured.used and not cells:
        cells.append(swatch(max(measured.parts, key=measured.parts.__getitem__, default="results")))
    cells += [swatch("free")] * (width - len(cells))
    # From the right, so that marks which share a cell stand side by side.
    place = width
    for sign, _, at in reversed(marks(measured)):
        if (place := min(place - 1, at * width // whole)) >= 0:
            cells[place] = sign
    return Content("").join(cells)


def meter(measured: ContextMeasured, width: int) -> Content:
    """A plain bar, whose colour warns as the window fills."""
    used = min(width, max(bool(measured.used), round(measured.used * width / (measured.window or 1))))
    colour = "$warning" if measured.warn_at and measured.used >= measured.warn_at else "$primary"
    return Content.assemble(("━" * used, colour), ("─" * (width - used), "$border-blurred"))


class Gauge(Widget):
    """The bar at full width, with its thresholds named."""

    DEFAULT_CSS = "Gauge { height: 2; text-wrap: nowrap; }"
    ALLOW_SELECT = False
    _measured = ContextMeasured(used=0, window=None, estimated=True)

    def show(self, measured: ContextMeasured) -> None:
        self._measured = measured
        self.refresh()

    def render(self) -> Content:
        named = (
            sign + Content.styled(f" {name} {tokens(at)}", "$text-muted") for sign, name, at in marks(self._measured)
        )
        width, names = self.size.width, Content("  ").join(named)
        return Content.assemble(bar(self._measured, width), "\n", names.pad_left(max(0, width - names.cell_length)))
