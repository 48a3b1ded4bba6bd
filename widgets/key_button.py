"""A one-line button that shows the key which does the same."""

from textual.content import Content
from textual.widgets import Button


class KeyButton(Button, can_focus=False):
    def __init__(self, key: str, label: str, *, main: bool = False) -> None:
        super().__init__(Content.assemble((key, "bold"), " ", label), compact=True, classes="-main" if main else "")
        self.key = key
