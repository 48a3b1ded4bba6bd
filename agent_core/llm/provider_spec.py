"""The shape of a row in the provider table, and of its prices."""

from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Any, Literal

from msgspec import Struct, field

from jace.agent_core.events.messages import Usage
from jace.agent_core.llm.thinking import NO_SWITCH, ThinkingSwitch
from jace.agent_core.settings.core_tables import WireName

_BEIJING = timezone(timedelta(hours=8))
_HOUR_WRITE = 2
"""A write that is cached for an hour costs this many times the input price."""
_TICKS_PER_DOLLAR = 1e10
Kind = Literal[
    "auth", "balance", "overflow", "throttled", "server", "broken", "unreachable", "missing", "filtered", "refused"
]
Replay = Literal["never", "echo", "own", "always"]
"""When past reasoning goes back: once the server has used the field; where the series wrote some; on every reply."""


class Price(Struct, frozen=True):
    """A model's prices for a million tokens."""

    input: float
    cached: float
    output: float
    currency: str = "USD"
    cache_write: float | None = None
    peak_hours: tuple[int, ...] = ()
    """Hours of a working day in Beijing. When given, all other times cost half."""
    own: bool = False
    """Whether the user set it, in which case it holds even where the provider sends a figure."""

    def of(self, usage: Usage, when: datetime) -> dict[str, float]:
        fresh = max(0, usage.input - usage.cached - usage.cache_write)
        written = self.input if self.cache_write is None else self.cache_write
        amount = fresh * self.input + usage.cached * self.cached + usage.cache_write * written
        if not (self.own and self.cache_write is not None):
            amount += usage.cache_write_hour * (_HOUR_WRITE * self.input - written)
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


class KnownModel(Struct, frozen=True):
    window: int | None = None
    max_output: int | None = None
    vision: bool | None = None
    prices: tuple[Price, ...] = ()
    """Its prices, one for each currency, if genai-prices lacks them."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    thinking: ThinkingSwitch | None = None
    """How its thinking is set, where that differs from the series."""
    wire: WireName | None = None
    """The only wire on which it takes tools and thinks."""
    spare_wire: WireName | None = None
    """A wire on which it takes tools without thinking, for a server that lacks the other."""
    tools: bool = True


class ImageLimits(Struct, frozen=True):
    """A provider's limits on images. The defaults suit every provider that publishes none."""

    size: int = 3_750_000
    """The largest image in bytes. As base64, that is 5 MB."""
    pixels: int = 2048
    types: tuple[str, ...] = ("image/png", "image/jpeg")
    bare: bool = False
    """Whether images go as base64 with no `data:` prefix."""


class ErrorRule(Struct, frozen=True):
    kind: Kind
    code: str = ""
    """A pattern for the whole of the error's code or type."""
    text: str = ""
    """A pattern to find in its message."""


class ProviderSpec(Struct, frozen=True):
    """One row of the provider table. Settings call it a series."""

    name: str
    title: str
    base_url: str = ""
    key_variables: tuple[str, ...] = ()
    """The variables that hold its key, Jace's own first. Each one's stem also takes `_MODEL` and `_BASE_URL`."""
    default_model: str = ""
    local: bool = False
    secondary: bool = False
    """If set, its key alone, which may be there for another program, never displaces another platform."""
    hosts: Mapping[str, str] = field(default_factory=dict)
    """The provider's own hosts, each with the currency that it bills in. A leading dot stands for any subdomain."""
    regions: tuple[str, ...] = ()
    """Its base URLs, where a key works in one region only."""
    prefixes: tuple[str, ...] = ()
    """How its model ids begin."""
    slashed_ids: bool = False
    """Whether its model ids look like `maker/model`."""
    models: Mapping[str, KnownModel] = field(default_factory=dict)

    catalogue: Mapping[str, str] = field(default_factory=dict)
    """Its name in genai-prices, by the currency of the host. The first serves for other hosts."""
    reports_cost: bool = False
    """Whether each reply says what it cost, in USD."""
    cache_marks: str = ""
    """A pattern for the ids of its models that cache only what a Chat Completions request marks."""

    wire: WireName = "chat"
    """The wire on its own hosts. A gateway is asked by Chat Completions, unless Claude would lose its cache."""
    thinking: ThinkingSwitch = NO_SWITCH
    replay: Replay = "echo"
    reasoning_field: str = "reasoning_content"
    signed_calls: bool = False
    call_ids: str = r"[A-Za-z0-9_-]{1,40}"
    unions: bool = False
    """Whether it takes a value of several types, or of none, in a tool's schema."""
    output_field: str = "max_tokens"
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Fields added to every request, until the server refuses one by name."""
    images: ImageLimits = field(default_factory=ImageLimits)
    errors: tuple[ErrorRule, ...] = ()
    """Its own rules for sorting errors, tried before those that hold everywhere."""

    def variables(self, suffix: str) -> tuple[str, ...]:
        """Its variables that end in `API_KEY`, `MODEL` or `BASE_URL`."""
        return tuple(name.removesuffix("API_KEY") + suffix for name in self.key_variables)

    def currency_at(self, host: str) -> str | None:
        """The currency that a host bills in, or `None` if it is not the provider's."""
        for own, currency in self.hosts.items():
            if host == own or (own.startswith(".") and host.endswith(own)):
                return currency
        return None
