"""The bar at full width, with its thresholds named."""

from textual.content import Content
from textual.widget import Widget

from jace.agent_core.events import ContextMeasured
from jace.agent_core.text import tokens
from jace.widgets.gauge.bar import bar, marks


class Gauge(Widget):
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
