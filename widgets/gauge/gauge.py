"""The bar at full width, with its thresholds named."""

from textual.content import Content
from textual.widget import Widget

from jace.agent_core.events import ContextMeasured
from jace.widgets.gauge.bar import bar, legend


class Gauge(Widget):
    DEFAULT_CSS = "Gauge { height: 2; text-wrap: nowrap; }"
    ALLOW_SELECT = False
    _measured = ContextMeasured(used=0, window=None, estimated=True)

    def show(self, measured: ContextMeasured) -> None:
        self._measured = measured
        self.refresh()

    def render(self) -> Content:
        width, names = self.size.width, legend(self._measured)
        return Content.assemble(bar(self._measured, width), "\n", names.pad_left(max(0, width - names.cell_length)))
