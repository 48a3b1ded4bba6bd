"""What the inline and the plain front end show of a session that is resumed or joined."""

from collections import deque
from collections.abc import Sequence

from jace.agent_core import events as ev
from jace.agent_core.storage.log import not_rewound
from jace.agent_core.text.language import plural

_STREAMED = (ev.RequestStarted, ev.TextDelta, ev.ReasoningDelta, ev.CallDelta, ev.DeltasWithdrawn, ev.ToolOutput)


def recap(past: Sequence[ev.Event], turns: int) -> list[ev.Event]:
    """Its last turns, then what is going on now."""
    return [*_last_turns([event for event in past if event.durable], turns), *_still_current(past)]


def _still_current(past: Sequence[ev.Event]) -> list[ev.Event]:
    """The passing events of a session that is joined, without the pieces of what has since been stored whole."""
    ends = (ev.AssistantMessage, ev.ToolFinished, ev.TurnEnded, ev.Retrying)
    stored_to = max((event.seq for event in past if isinstance(event, ends)), default=0)
    return [e for e in past if not e.durable and not (isinstance(e, _STREAMED) and e.seq < stored_to)]


def _last_turns(stored: Sequence[ev.Event], most: int) -> list[ev.Event]:
    turns: deque[list[ev.Event]] = deque([[]], maxlen=most)
    total = 0
    for event in not_rewound(lambda: stored):
        if isinstance(event, ev.Cleared):
            turns, total = deque([[]], most), 0
        elif isinstance(event, ev.TurnStarted) and event.agent_id == ev.MAIN:
            turns.append([event])
            total += 1
        else:
            turns[-1].append(event)
    shown = [event for turn in turns for event in turn]
    if total > len(turns):
        shown.insert(
            0, ev.Notice(text=plural("{n} earlier turn not shown.", "{n} earlier turns not shown.", total - len(turns)))
        )
    return shown
