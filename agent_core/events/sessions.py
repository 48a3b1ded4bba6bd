"""Where a session came from."""

from jace.agent_core.events import Event


class SessionForked(Event, frozen=True, kw_only=True):
    """The events before this one are copies of another session's. So are their `Spent` lines, which it paid for."""

    source: str
    """That session's id."""
