"""What a request costs."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from jace.agent_core.messages import Usage

_BEIJING = timezone(timedelta(hours=8))


@dataclass(frozen=True)
class Price:
    """For a million tokens."""

    input: float
    cached: float
    output: float
    currency: str = "USD"
    cache_write: float | None = None
    doubles_above: int | None = None
    """The size of prompt beyond which input costs double."""
    peak_hours: tuple[int, ...] = ()
    """Hours of a working day in Beijing. When given, all other times cost half."""

    def of(self, usage: Usage, when: datetime) -> dict[str, float]:
        fresh = max(0, usage.input - usage.cached - usage.cache_write)
        written = self.input if self.cache_write is None else self.cache_write
        amount = fresh * self.input + usage.cached * self.cached + usage.cache_write * written
        if self.doubles_above and usage.input > self.doubles_above:
            amount *= 2
        amount += usage.output * self.output
        local = when.astimezone(_BEIJING)
        if self.peak_hours and (local.weekday() > 4 or local.hour not in self.peak_hours):
            amount /= 2
        return {self.currency: amount / 1e6}
