"""The events of making a conversation smaller. The log keeps everything that they take out of it."""

from collections.abc import Callable, Iterable
from typing import Literal

from jace.agent_core.events import Event, Live
from jace.agent_core.events.data import Data

Level = Literal["summary", "full", "reactive"]
"""How a compaction was done: by a summary made ahead or on the spot, or by dropping exchanges with no model call."""


class Replacement(Data, frozen=True, kw_only=True):
    """The shortened form of one message. It has no images and no reasoning."""

    item: int
    """The sequence number of the event that it came from."""
    text: str | None = None
    """The new text, or `None` to leave it as it is."""
    arguments: tuple[str, ...] = ()
    """The new arguments of each of its calls."""


class Masked(Event, frozen=True, kw_only=True):
    """Parts of the conversation have been replaced by shorter text, to free room."""

    cause: Literal["micro", "clipped", "dropped"]
    """Old results were masked; what would not fit was cut short; or the user dropped an item."""
    replacements: tuple[Replacement, ...]
    before: int
    after: int
    """Tokens in use."""


class Compacting(Live, frozen=True, kw_only=True):
    """The agent waits for a summary."""

    active: bool


class SummaryWritten(Event, frozen=True, kw_only=True):
    """A summary of the messages before sequence number `until` is ready for the next compaction."""

    text: str
    until: int


class BreakerClosed(Event, frozen=True, kw_only=True):
    """The user has turned summaries back on after they failed."""


class Compacted(Event, frozen=True, kw_only=True):
    """A summary replaces the messages from sequence number `since` to before `until`."""

    level: Level
    since: int
    until: int
    summary: str
    """The summary as the model wrote it."""
    text: str
    """What the conversation now starts with: the summary, and what Jace carries over itself."""
    before: int
    after: int


class Pinned(Event, frozen=True, kw_only=True):
    """An item stays word for word through every compression."""

    item: int
    text: str
    """The pinned text, or empty when the pin is taken off."""


class ForkStarted(Event, frozen=True, kw_only=True):
    """A side request with its parent's exact prefix has started. Its own events have `id` as their agent."""

    id: str
    purpose: str
    messages: int


class ForkEnded(Event, frozen=True, kw_only=True):
    id: str
    outcome: Literal["done", "failed", "cancelled"]
    reason: str = ""
    for_user: bool = False
    """Whether it failed a command of the user's, which says nothing about summaries."""


Stored = Callable[[], Iterable[Event]]
"""Reads the session's durable events."""


def replaced(compaction: Compacted, stored: Stored) -> list[Event]:
    """The events that a compaction replaced, starting with the compaction before it if that is among them."""
    earlier = next(
        (event for event in stored() if event.seq == compaction.since and isinstance(event, Compacted)), None
    )
    span = range(earlier.until if earlier else compaction.since, compaction.until)
    own = (
        event for event in stored() if event.seq in span and f"{event.agent_id}/".startswith(f"{compaction.agent_id}/")
    )
    return [*([earlier] if earlier else []), *(event for event in own if not isinstance(event, Compacted))]
