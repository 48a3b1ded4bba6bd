"""The messages that the agent has not read yet, above the prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from jace.agent_core.events import Event, InboxChanged, Waiting
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, tr

_WHEN = {"step": marked("next step"), "turn": marked("after this turn")}
_SHOWN = 3


class Inbox(Static):
    ALLOW_SELECT = False
    DEFAULT_CSS = """
    Inbox {
        display: none;
        height: auto;
        padding: 0 2;
        color: $text-muted;
        text-wrap: nowrap;
        text-overflow: ellipsis;
        pointer: pointer;
    }
    """

    @dataclass
    class Clicked(Message):
        item: Waiting

    waiting: tuple[Waiting, ...] = ()

    def apply(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, InboxChanged):
                self.waiting = event.waiting
                self._show()

    def on_click(self, event: events.Click) -> None:
        """Post the message that was clicked. The line that counts hidden messages stands for the newest of them."""
        if 0 <= event.y < len(shown := self.waiting[-_SHOWN:]):
            self.post_message(self.Clicked(shown[event.y]))

    def _show(self) -> None:
        lines = [
            Content.assemble((f"↳ {tr(_WHEN[one.when])}  ", "$primary"), one_line(one.text)) for one in self.waiting
        ]
        if len(lines) > _SHOWN:
            lines[: 1 - _SHOWN] = [Content(tr("↳ {count} more", count=len(lines) - _SHOWN + 1))]
        self.update(Content("\n").join(lines))
        self.display = bool(self.waiting)
