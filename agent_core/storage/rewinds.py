"""Which of a session's events still stand after its rewinds."""

from collections.abc import Callable, Iterable, Iterator

from jace.agent_core.events import Event, Rewound


def standing(events: Callable[[], Iterable[Event]]) -> Iterator[Event]:
    """Reads the events twice, so that a long session is never held in memory."""
    rewinds = [event for event in events() if isinstance(event, Rewound)]
    for event in events():
        if not any(event.seq <= rewind.seq and event.turn >= rewind.to_turn for rewind in rewinds):
            yield event
