"""What the session has cost."""

from textual.content import Content

from jace.agent_core.events import Event
from jace.agent_core.events.ledger import Bill
from jace.agent_core.text import count, tokens
from jace.widgets.sidebar.panel import Panel


class CostPanel(Panel):
    NAME, COMMAND, KEY = "Cost", "/cost", "f3"
    _bill = Bill()

    def take(self, event: Event) -> bool:
        before, self._bill = self._bill, self._bill.plus(event)
        return self._bill is not before

    @property
    def has_data(self) -> bool:
        return self._bill.requests > 0

    def summary(self) -> Content:
        return Content(self._bill.amount)

    def lines(self, width: int) -> list[Content]:
        usage, mark = self._bill.usage, "~" * self._bill.usage.estimated
        cache = f" · cache {usage.cached / usage.input:.0%}" if usage.cached and usage.input else ""
        lines = (
            f"{mark}{tokens(usage.input)} in · {mark}{tokens(usage.output)} out",
            count(self._bill.requests, "request") + cache,
        )
        return [Content.styled(line, "$text-muted") for line in lines]
