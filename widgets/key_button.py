"""A one-line button that shows the key which does the same."""

from dataclasses import dataclass

from textual.content import Content
from textual.message import Message
from textual.widgets import Static


class KeyButton(Static):
    ALLOW_SELECT = False

    @dataclass
    class Pressed(Message):
        key: str

    def __init__(self, key: str, label: str, *, main: bool = False) -> None:
        super().__init__(classes="-main" if main else "")
        self.key = key
        self.set_label(label)

    def set_label(self, label: str) -> None:
        key = self.key, "bold" if self.has_class("-main") else "bold $primary"
        # Spaces, because padding is not drawn in reverse.
        self.update(Content.assemble(" ", key, f" {label} "))

    def on_click(self) -> None:
        self.post_message(self.Pressed(self.key))
