"""Numbers events, has them logged, and hands them to subscribers without ever waiting for one."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Protocol, Self

from msgspec.structs import replace

from jace.agent_core.events import MAIN, AssistantMessage, Event, UserMessage


class Journal(Protocol):
    """The interface of a session's log, as the bus uses it."""

    last_seq: int
    last_turn: int
    heads: dict[str, int]
    """Each agent's newest durable event."""

    def append(self, event: Event) -> Event:
        """Store the event, and return it as it was stored."""
        ...

    def since(self, seq: int) -> Iterator[Event]:
        """The events after `seq` that exist now, in order."""
        ...


class Subscription:
    """One reader's place in the events. When its queue overflows, it reads on from the log."""

    def __init__(self, bus: "Bus", after: int, capacity: int) -> None:
        self._bus = bus
        self._capacity = capacity
        self._queue: deque[Event] = deque()
        self._wake = asyncio.Event()
        self._urgent = asyncio.Event()
        self._closed = False
        self._behind = False
        self._rewind(after)

    @property
    def behind(self) -> bool:
        """Whether it is reading from the log, which may hold more events than the last batch had."""
        return self._behind

    async def batch(self) -> list[Event]:
        """Wait for events and return those that are ready. An empty list means that no more will come."""
        while not (events := self.ready()) and not self._closed:
            self._wake.clear()
            await self._wake.wait()
        return events

    async def linger(self, seconds: float) -> None:
        """Wait a frame for events to gather. The user's message ends the wait, and so does the end of its answer."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._urgent.wait()

    def ready(self) -> list[Event]:
        """The events that are ready now, if any."""
        if not self._closed:
            self._urgent.clear()
        events = self._catch_up() if self._behind else []
        if not events:
            events = list(self._queue)
            self._queue.clear()
        if events:
            self._seen = events[-1].seq
        return events

    async def __aiter__(self) -> AsyncIterator[Event]:
        while events := await self.batch():
            for event in events:
                yield event

    def close(self) -> None:
        """Take no new events. Those already published can still be read."""
        self._closed = True
        self._bus._subscriptions.discard(self)
        self._urgent.set()
        self._wake.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _rewind(self, after: int) -> None:
        self._seen = after
        self._queue.clear()
        self._behind = after < self._bus.journal.last_seq
        self._backlog: Iterator[Event] = iter(())
        self._wake.set()

    def _offer(self, event: Event) -> None:
        if len(self._queue) >= self._capacity:
            self._rewind(self._seen)
        elif not self._behind:
            self._queue.append(event)
        is_answer = isinstance(event, AssistantMessage) and not event.reply.tool_calls
        if event.agent_id == MAIN and (is_answer or isinstance(event, UserMessage)):
            self._urgent.set()
        self._wake.set()

    def _catch_up(self) -> list[Event]:
        events = list(islice(self._backlog, self._capacity))
        if not events:
            self._backlog = self._bus.journal.since(self._seen)
            events = list(islice(self._backlog, self._capacity))
        self._behind = bool(events)
        return events


class Bus:
    """Publishes the events of one agent to its log, its subscribers and its listeners."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._subscriptions: set[Subscription] = set()
        self._listeners: list[Callable[[Event], object]] = []

    def publish(self, event: Event, turn: int | None = None) -> Event:
        """Stamp the event, log it and pass it to subscribers and listeners. Returns the stamped event."""
        journal = self.journal
        event = replace(
            event,
            seq=journal.last_seq + 1,
            parent=journal.heads.get(event.agent_id, 0),
            turn=journal.last_turn if turn is None else turn,
            time=round(time.time(), 3),
        )
        event = journal.append(event)
        for subscription in self._subscriptions:
            subscription._offer(event)
        for listener in self._listeners:
            listener(event)
        return event

    def publish_as(self, agent_id: str, event: Event) -> Event:
        """Publish as that agent, unless the event already names another than the main one."""
        return self.publish(replace(event, agent_id=agent_id) if event.agent_id == MAIN else event)

    def subscribe(self, after: int | None = None, capacity: int = 2000) -> Subscription:
        """Subscribe to the events from now on, or from after a sequence number: 0 replays the whole session."""
        subscription = Subscription(self, self.journal.last_seq if after is None else after, capacity)
        self._subscriptions.add(subscription)
        return subscription

    def listen(self, listener: Callable[[Event], object]) -> None:
        """Call `listener` within each `publish`. It is for the core's own state, which must never lag."""
        self._listeners.append(listener)

    def switch(self, journal: Journal) -> None:
        """Switch to another session's log. Every subscriber gets it from its first event."""
        self.journal = journal
        for subscription in self._subscriptions:
            subscription._rewind(0)

    def close(self) -> None:
        for subscription in list(self._subscriptions):
            subscription.close()
