"""What a request costs."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

from jace.agent_core.events.messages import Usage

_BEIJING = timezone(timedelta(hours=8))
_TICKS_PER_DOLLAR = 1e10


@dataclass(frozen=True)
class Price:
    """A model's prices for a million tokens."""

    input: float
    cached: float
    output: float
    currency: str = "USD"
    cache_write: float | None = None
    peak_hours: tuple[int, ...] = ()
    """Hours of a working day in Beijing. When given, all other times cost half."""
    own: bool = False
    """The user set it, so it holds even where the provider sends a figure."""

    def of(self, usage: Usage, when: datetime) -> dict[str, float]:
        fresh = max(0, usage.input - usage.cached - usage.cache_write)
        written = self.input if self.cache_write is None else self.cache_write
        amount = fresh * self.input + usage.cached * self.cached + usage.cache_write * written
        amount += usage.output * self.output
        local = when.astimezone(_BEIJING)
        if self.peak_hours and (local.weekday() > 4 or local.hour not in self.peak_hours):
            amount /= 2
        return {self.currency: amount / 1e6}


def charged_in(usage: dict[str, Any]) -> float | None:
    """The cost in USD that a reply's usage reports, as OpenRouter's and xAI's do."""
    if (ticks := _amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS_PER_DOLLAR
    cost, details = _amount(usage.get("cost")), usage.get("cost_details")
    if cost is not None and usage.get("is_byok") is True and isinstance(details, dict):
        # With the user's own key for the model's maker, `cost` is OpenRouter's fee alone.
        return cost + (_amount(details.get("upstream_inference_cost")) or 0)
    return cost


def _amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e18 else None
