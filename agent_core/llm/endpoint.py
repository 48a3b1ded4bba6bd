"""A model that can be reached: the outcome of the settings and the provider table."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Endpoint:
    name: str
    """What the user calls it, and what `resolve` takes to find it again."""
    model: str
    platform: str
    series: str
    base_url: str
    api_key: str = field(default="", repr=False)
    context_window: int | None = None
