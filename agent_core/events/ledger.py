"""`Bill`: the usage and cost of some requests. Amounts in different currencies are kept apart."""

from collections.abc import Iterable
from functools import reduce

import msgspec

from jace.agent_core.events import Event, SessionStarted, Spent
from jace.agent_core.events.data import Data
from jace.agent_core.events.messages import Usage
from jace.agent_core.events.sessions import SessionForked
from jace.agent_core.text import local_money, money
from jace.agent_core.text.language import marked, tr

EMBEDDING = "embedding"
"""The purpose of a request to an embedding server."""


class Priced(Event, frozen=True, kw_only=True):
    """The user has set a price for a model whose earlier requests had none."""

    model: str
    platform: str
    costs: tuple[dict[str, float], ...]
    """What each of those requests cost, in order."""

    @property
    def cost(self) -> dict[str, float]:
        return reduce(add_costs, self.costs, {})


class Bill(Data, frozen=True, kw_only=True):
    requests: int = 0
    usage: Usage = msgspec.field(default_factory=Usage)
    cost: dict[str, float] = msgspec.field(default_factory=dict)
    unpriced: int = 0
    """How many of the requests had no price."""

    @classmethod
    def of(cls, spent: Spent) -> "Bill":
        return cls(requests=1, usage=spent.usage, cost=spent.cost or {}, unpriced=int(spent.cost is None))

    def __add__(self, other: "Bill") -> "Bill":
        return Bill(
            requests=self.requests + other.requests,
            usage=self.usage + other.usage,
            cost=add_costs(self.cost, other.cost),
            unpriced=self.unpriced + other.unpriced,
        )

    def plus(self, event: Event) -> "Bill":
        """A session's bill after one more of its events. The same object where the event changes nothing."""
        if isinstance(event, Spent):
            return self + Bill.of(event)
        if isinstance(event, Priced):
            return self + Bill(cost=event.cost, unpriced=-min(len(event.costs), self.unpriced))
        return Bill() if isinstance(event, SessionStarted | SessionForked) else self

    @property
    def amount(self) -> str:
        """The cost as text: `$0.21`, `unknown`, or `$0.21 + unknown`."""
        return money(self.cost, bool(self.unpriced))

    @property
    def local_amount(self) -> str:
        return local_money(self.cost, bool(self.unpriced))

    @property
    def total(self) -> str:
        """The amount, or nothing where no price is known."""
        return self.local_amount if self.cost else ""


_PURPOSES = {
    "summary": marked("summary"),
    "judge": marked("judge"),
    "dream": marked("dream"),
    "schema": marked("schema"),
}


def purpose_name(purpose: str) -> str:
    """What a side request was for, as a person reads it."""
    return tr(_PURPOSES[purpose]) if purpose in _PURPOSES else purpose


def add_costs(cost: dict[str, float], more: dict[str, float]) -> dict[str, float]:
    return {currency: round(cost.get(currency, 0) + more.get(currency, 0), 10) for currency in cost | more}


def added(bills: Iterable[Bill]) -> Bill:
    return sum(bills, Bill())
