"""A full screen for what a compression replaced."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Static

from jace.widgets.close_once import CloseOnceScreen


class Earlier(CloseOnceScreen):
    DEFAULT_CSS = """
    Earlier {
        background: $background;
        & > Static { height: 1; padding: 0 1; background: $surface; text-wrap: nowrap; text-overflow: ellipsis; }
    }
    """
    AUTO_FOCUS = "Transcript"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close")]

    def __init__(self, transcript: Widget) -> None:
        super().__init__()
        self._transcript = transcript

    def compose(self) -> ComposeResult:
        yield Static("[b]What the summary replaced")
        yield self._transcript
        yield Static("[$text-muted]↑↓ move · enter open · → read in full · esc close")
