"""The shape of a row in the provider table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from jace.agent_core.llm.prices import Price
from jace.agent_core.llm.thinking import NO_SWITCH, ThinkingSwitch
from jace.agent_core.settings.core_tables import WireName

Kind = Literal[
    "auth", "balance", "overflow", "throttled", "server", "broken", "unreachable", "missing", "filtered", "refused"
]

Replay = Literal["never", "echo", "own", "always"]
"""When past reasoning goes back: once the server has used the field; where the series wrote some; on every reply."""


@dataclass(frozen=True)
class KnownModel:
    window: int | None = None
    max_output: int | None = None
    vision: bool | None = None
    prices: tuple[Price, ...] = ()
    """Only those that genai-prices lacks, one for each currency."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    thinking: ThinkingSwitch | None = None
    """Where it differs from the series'."""
    wire: WireName | None = None
    """The only one on which it takes tools and thinks."""
    spare_wire: WireName | None = None
    """One on which it takes tools without thinking, for a server that lacks the other."""
    tools: bool = True


@dataclass(frozen=True)
class ImageLimits:
    """A provider's limits on images. The defaults suit every provider that publishes none."""

    size: int = 3_750_000
    """In bytes; as base64, that is 5 MB."""
    pixels: int = 2048
    types: tuple[str, ...] = ("image/png", "image/jpeg")
    bare: bool = False
    """They go as base64 with no `data:` prefix."""


@dataclass(frozen=True)
class ErrorRule:
    kind: Kind
    code: str = ""
    """A pattern for the whole of the error's code or type."""
    text: str = ""
    """A pattern to find in its message."""


@dataclass(frozen=True)
class ProviderSpec:
    """One row of the provider table. Settings call it a series."""

    name: str
    title: str
    base_url: str = ""
    key_variables: tuple[str, ...] = ()
    """Jace's own name comes first. Each one's stem also takes `_MODEL` and `_BASE_URL`."""
    default_model: str = ""
    local: bool = False
    secondary: bool = False
    """Its key alone, which may be set for another program, never displaces another platform of the user's."""
    hosts: Mapping[str, str] = field(default_factory=dict)
    """The provider's own hosts, each with the currency that it bills in. A leading dot stands for any subdomain."""
    regions: tuple[str, ...] = ()
    """Its base URLs, where a key works in one region only."""
    prefixes: tuple[str, ...] = ()
    """How its model ids begin."""
    slashed_ids: bool = False
    """Its model ids look like `maker/model`."""
    models: Mapping[str, KnownModel] = field(default_factory=dict)

    catalogue: Mapping[str, str] = field(default_factory=dict)
    """Its name in genai-prices, by the currency of the host. The first serves for other hosts."""
    reports_cost: bool = False
    """Each reply says what it cost, in USD."""
    cache_marks: str = ""
    """A pattern for the ids of its models that cache only what a Chat Completions request marks."""

    wire: WireName = "chat"
    """On its own hosts. A gateway is asked by Chat Completions, unless Claude would lose its cache by that."""
    thinking: ThinkingSwitch = NO_SWITCH
    replay: Replay = "echo"
    reasoning_field: str = "reasoning_content"
    signed_calls: bool = False
    call_ids: str = r"[A-Za-z0-9_-]{1,40}"
    unions: bool = False
    """It takes a value of several types, or of none, in a tool's schema."""
    output_field: str = "max_tokens"
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Added to every request, until the server refuses one by name."""
    images: ImageLimits = field(default_factory=ImageLimits)
    errors: tuple[ErrorRule, ...] = ()
    """Tried before the rules that hold everywhere."""

    def variables(self, suffix: str) -> tuple[str, ...]:
        """Its variables that end in `API_KEY`, `MODEL` or `BASE_URL`."""
        return tuple(name.removesuffix("API_KEY") + suffix for name in self.key_variables)

    def currency_at(self, host: str) -> str | None:
        """The currency that a host bills in, or `None` if it is not the provider's."""
        for own, currency in self.hosts.items():
            if host == own or (own.startswith(".") and host.endswith(own)):
                return currency
        return None
