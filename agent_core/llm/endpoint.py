"""A model that can be reached: the outcome of the settings and the provider table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jace.agent_core.llm.prices import Price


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
    key_setting: str = ""
    """The variable or setting that holds its key, or should."""
    max_output: int | None = None
    """The most that the model can write."""
    output_cap: int | None = None
    """The limit to ask for. None by default, since several providers count it against the window."""
    vision: bool | None = None
    price: Price | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Fields added to each request."""
