"""The multi-line prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message

from jace.agent_core.events import Event, StatusChanged
from jace.agent_core.text import one_line
from jace.widgets.editor import Editor

_BORDER_LINES = 2


class Prompt(Editor):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+d", "delete_or_quit")]

    @dataclass
    class Sent(Message):
        text: str

    def __init__(self, max_lines: int) -> None:
        super().__init__(placeholder="Ask for a change, or type /help")
        self.styles.max_height = max_lines + _BORDER_LINES

    def apply(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, StatusChanged):
                self.border_title = Content(one_line(event.permissions))
                self.set_class(event.permissions == "auto", "-unguarded")

    def submit(self) -> None:
        if text := self.text.rstrip().lstrip("\n"):
            self.clear()
            self.post_message(self.Sent(text))

    def restore(self, text: str) -> None:
        """Put back text that could not be sent, before whatever was typed since."""
        self.insert(f"{text}\n" if self.text else text, (0, 0))
        self.move_cursor(self.document.end)

    async def action_delete_or_quit(self) -> None:
        if self.text:
            self.action_delete_right()
        else:
            await self.app.run_action("quit")

    def on_text_area_changed(self) -> None:
        if self.has_class("-drafting") != bool(self.text):
            self.toggle_class("-drafting")
