"""What the session has cost."""

from collections import Counter
from dataclasses import dataclass, field

from textual.content import Content

from jace.agent_core.events import Event, SessionStarted, Spent
from jace.agent_core.messages import Usage
from jace.agent_core.text import count, money, tokens
from jace.widgets.sidebar.panel import Panel


@dataclass
class Bill:
    usage: Usage = field(default_factory=Usage)
    cost: Counter[str] = field(default_factory=Counter)
    requests: int = 0
    unpriced: int = 0

    def plus(self, event: Event) -> "Bill":
        """The same object where the event changes nothing."""
        if not isinstance(event, Spent):
            return Bill() if isinstance(event, SessionStarted) else self
        cost = self.cost.copy()
        cost.update(event.cost or {})
        return Bill(self.usage + event.usage, cost, self.requests + 1, self.unpriced + (event.cost is None))

    @property
    def total(self) -> str:
        """Empty where no price is known, and marked as a lower bound where only some are."""
        if self.unpriced == self.requests:
            return ""
        return ("≥" if self.unpriced else "") + money(dict(self.cost))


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
        return Content(self._bill.total or "unknown")

    def lines(self, width: int) -> list[Content]:
        usage, mark = self._bill.usage, "~" * self._bill.usage.estimated
        cache = f" · cache {usage.cached / usage.input:.0%}" if usage.cached and usage.input else ""
        lines = (
            f"{mark}{tokens(usage.input)} in · {mark}{tokens(usage.output)} out",
            count(self._bill.requests, "request") + cache,
        )
        return [Content.styled(line, "$text-muted") for line in lines]
