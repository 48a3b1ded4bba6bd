"""Holds what the user sends while the agent works, until the agent reads it or the user takes it back."""

from itertools import count
from typing import Literal

from jace.agent_core.events import Emit, InboxChanged, Waiting


class Inbox:
    def __init__(self, emit: Emit) -> None:
        self.waiting: tuple[Waiting, ...] = ()
        self._emit = emit
        self._ids = count(1)

    def add(self, text: str, when: Literal["step", "turn"], mode: str = "") -> None:
        self._set((*self.waiting, Waiting(id=next(self._ids), text=text, when=when, mode=mode)))

    def take(self, item_id: int) -> Waiting | None:
        """`None` if the agent has read it already."""
        taken = next((item for item in self.waiting if item.id == item_id), None)
        if taken:
            self._set(tuple(item for item in self.waiting if item is not taken))
        return taken

    def steering(self) -> list[Waiting]:
        return [item for item in self.waiting if item.when == "step"]

    def _set(self, waiting: tuple[Waiting, ...]) -> None:
        self.waiting = waiting
        self._emit(InboxChanged(waiting=waiting))
