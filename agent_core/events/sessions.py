"""Events that hold for the rest of a session: where it came from, its grants and its model."""

from typing import Literal

from jace.agent_core.events import Event


class SessionForked(Event, frozen=True, kw_only=True):
    """The events before this one are copies of another session's. So are their `Spent` lines, which it paid for."""

    source: str
    """That session's id."""


class SessionNamed(Event, frozen=True, kw_only=True):
    """The user has saved the session under a name, which the screen then shows as its title."""

    name: str


class SessionGrants(Event, frozen=True, kw_only=True):
    """All of the session's own rules and added folders. It replaces any earlier one."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()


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
