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


class WindowLearned(Event, frozen=True, kw_only=True):
    """A refusal has shown a model's real window, which holds for the rest of the session."""

    endpoint: str
    """A digest of the server, the model and the window of the settings."""
    window: int
