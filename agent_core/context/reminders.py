"""Tracks the reminders that still hold for an agent, so that they can be carried through a compression."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from jace.agent_core.events import Cleared, Event, Reminder, Rewound, SessionStarted
from jace.agent_core.storage.log import not_rewound

E = TypeVar("E", bound=Event)


class Unrewound(Generic[E]):
    """The events of one kind since the conversation was last cleared, less those that a rewind took back."""

    def __init__(self, kind: type[E], wanted: Callable[[E], bool] = lambda _: True) -> None:
        self._kind, self._wanted = kind, wanted
        self._events: list[Event] = []

    def apply(self, event: Event) -> bool:
        """Take an event, and return whether it can change the list."""
        ours = isinstance(event, self._kind) and self._wanted(event)
        if bears := ours or isinstance(event, Cleared | SessionStarted | Rewound):
            self._events.append(event)
        return bears

    def __iter__(self) -> Iterator[E]:
        kept: list[E] = []
        for event in not_rewound(lambda: self._events):
            if isinstance(event, self._kind):
                kept.append(event)
            elif not isinstance(event, Rewound):
                kept.clear()
        return iter(kept)


class ActiveReminders(Unrewound[Reminder]):
    """The reminders whose topic starts with `prefix`."""

    def __init__(self, prefix: str) -> None:
        super().__init__(Reminder, lambda reminder: reminder.topic.startswith(prefix))

    def told(self, agent_id: str) -> dict[str, str]:
        """The newest reminder that the agent has been given, by topic."""
        return {reminder.topic: reminder.text for reminder in self if reminder.agent_id == agent_id}

    def text(self, agent_id: str) -> str:
        return "\n\n".join(self.told(agent_id).values())


def quoted(text: str) -> str:
    """Escape outside text, so that it cannot close the reminder that holds it."""
    return text.replace("</system-reminder", "<\\/system-reminder")
