"""Changes of the model in use."""

from typing import Literal

from jace.agent_core.events import Event


class ModelChanged(Event, frozen=True, kw_only=True):
    """Requests go to another model from here on, so the next one misses the cache."""

    model: str
    platform: str
    previous: str
    cause: Literal["chosen", "failover", "return"]
    """The user chose it; the previous one failed; or the first choice is being tried again."""
    role: str = ""
    """Empty for the main model."""
