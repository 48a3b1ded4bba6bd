"""Joins the pieces of text that have piled up, so that a reader handles one event in place of many."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec.structs import replace

from jace.agent_core.events import Event, ReasoningDelta, TextDelta, ToolOutput

_PIECES = (TextDelta, ReasoningDelta, ToolOutput)


def joined(events: Iterable[Event]) -> Iterator[Event]:
    for kind, group in groupby(events, type):
        if kind not in _PIECES:
            yield from group
            continue
        for _, same in groupby(group, lambda event: (event.agent_id, getattr(event, "call_id", ""))):
            run = [event for event in same if isinstance(event, _PIECES)]
            yield replace(run[0], text="".join(event.text for event in run))
