"""A model that can be reached: the outcome of the settings and the provider table."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from jace.agent_core.llm.provider_spec import ImageLimits, Price
from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.settings.core_tables import Effort, WireName

_IMAGES = ImageLimits()


class Endpoint(Confidential, Struct, frozen=True):
    name: str
    """What the user calls it, and what `resolve` takes to find it again."""
    model: str
    platform: str
    series: str
    base_url: str
    api_key: str = ""
    context_window: int | None = None
    key_setting: str = ""
    """The variable or setting that holds its key, or should."""
    max_output: int | None = None
    """The most that the model can write."""
    output_cap: int | None = None
    """The output limit to ask for. None by default, since several providers count it against the window."""
    vision: bool | None = None
    image_bytes: int = _IMAGES.size
    """The largest size of one image file."""
    image_pixels: int = _IMAGES.pixels
    """The longest side of an image."""
    image_types: tuple[str, ...] = _IMAGES.types
    tools: bool = True
    price: Price | None = None
    """The price from the settings or the provider table. `catalogue.price_of` also knows those of genai-prices."""
    currency: str = ""
    """What its requests are billed in. Empty where only genai-prices can tell whether they have a price."""
    catalogue: str = ""
    """Its provider's name in genai-prices."""
    wire: WireName = "chat"
    spare_wire: WireName | None = None
    """The protocol to fall back on, should the server lack `wire`."""
    effort: Effort = "auto"
    thinking: Mapping[str, Any] = field(default_factory=dict)
    """The request's fields that ask the provider for that effort."""
    fallbacks: tuple[str, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Fields added to each request."""

    def __hash__(self) -> int:
        return hash(self.identity)

    @property
    def identity(self) -> tuple[str, str]:
        """A key that is the same for every name of one model on one server."""
        return self.base_url, self.model
