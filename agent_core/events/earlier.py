"""The way back from a compaction to the events that it replaced."""

from collections.abc import Callable, Iterable

from jace.agent_core.events import Event
from jace.agent_core.events.context import Compacted

Stored = Callable[[], Iterable[Event]]
"""Reads the session's durable events."""


def replaced(card: Compacted, stored: Stored) -> list[Event]:
    """It starts with the card before this one, where that was replaced too."""
    earlier = next((event for event in stored() if event.seq == card.since and isinstance(event, Compacted)), None)
    span = range(earlier.until if earlier else card.since, card.until)
    own = (event for event in stored() if event.seq in span and f"{event.agent_id}/".startswith(f"{card.agent_id}/"))
    return [*([earlier] if earlier else []), *(event for event in own if not isinstance(event, Compacted))]
