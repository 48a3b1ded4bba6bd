"""The sidebar's panels for the context and the cost."""

from textual.content import Content

from jace.agent_core.events import MAIN, ContextMeasured, Event, SessionStarted
from jace.agent_core.events.ledger import Bill
from jace.agent_core.text import tokens
from jace.agent_core.text.language import marked, tr
from jace.widgets.gauge import meter
from jace.widgets.sidebar.panel import Panel
from jace.widgets.status_bar import cache_share, context_use


class ContextPanel(Panel):
    """How full the model's window is. What fills it is a click away."""

    NAME, COMMAND, KEY = marked("Context"), "/context", "sidebar.context"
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
        # Until the conversation begins, the status bar's figure says it all.
        begun = bool(self._measured.parts.get("user"))
        return bool(self._measured.window and begun) or not self._measured.estimated

    def summary(self) -> Content:
        return context_use(self._measured)

    def lines(self, width: int) -> list[Content]:
        if not (window := self._measured.window):
            return []
        share = Content.styled(f"{self._measured.used / window:5.0%}", "$text-muted")
        return [meter(self._measured, width - share.cell_length) + share]


class CostPanel(Panel):
    """What the session has cost."""

    NAME, COMMAND, KEY = marked("Cost"), "/cost", "sidebar.cost"
    _bill = Bill()

    def take(self, event: Event) -> bool:
        before, self._bill = self._bill, self._bill.plus(event)
        return self._bill is not before

    @property
    def has_data(self) -> bool:
        return self._bill.requests > 0

    def summary(self) -> Content:
        return Content(self._bill.local_amount)

    def lines(self, width: int) -> list[Content]:
        usage, mark = self._bill.usage, "~" if self._bill.usage.estimated else ""
        used = tr("{input} in · {output} out", input=mark + tokens(usage.input), output=mark + tokens(usage.output))
        return [Content(" · ").join(filter(None, [Content(used), cache_share(self._bill)])).stylize("$text-muted")]
