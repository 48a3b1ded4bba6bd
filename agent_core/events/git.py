"""What the git tools did."""

from jace.agent_core.events import Event


class Committed(Event, frozen=True, kw_only=True):
    commit: str
    paths: tuple[str, ...]
    """Relative to the project."""
