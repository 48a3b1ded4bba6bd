"""The messages that the agent has not read yet, above the prompt."""

from collections.abc import Sequence

from textual.content import Content
from textual.widgets import Static

from jace.agent_core.events import Event, InboxChanged, Waiting
from jace.agent_core.text import one_line

_WHEN = {"step": "next step", "turn": "after this turn"}
_SHOWN = 3


class Inbox(Static):
    def apply(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, InboxChanged):
                self._show(event.waiting)

    def _show(self, waiting: Sequence[Waiting]) -> None:
        lines = [Content.assemble((f"↳ {_WHEN[one.when]}  ", "$primary"), one_line(one.text)) for one in waiting]
        if len(lines) > _SHOWN:
            lines[: 1 - _SHOWN] = [Content(f"↳ {len(lines) - _SHOWN + 1} more")]
        self.update(Content("\n").join(lines))
        self.display = bool(waiting)
