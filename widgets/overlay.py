"""Screens that open over the session: their base class, and a card that Esc or a click beside it closes."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget

from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr


class CloseOnceScreen(ModalScreen[str | None]):
    def action_close(self, result: str | None = None) -> None:
        # A second key or click can arrive before the screen has gone, and would close the one below.
        if self.is_active:
            self.dismiss(result)


class Overlay(CloseOnceScreen):
    DEFAULT_CSS = """
    Overlay {
        align: center middle;
        background: $background 70%;
        &:ansi { background: transparent; }
    }
    Overlay > .card {
        width: 100%;
        max-width: 84;
        padding: 0 1;
        background: $background;
        border: round $primary;
        border-title-color: $foreground;
        border-title-style: bold;
        border-subtitle-color: $text-muted;
    }
    """
    AUTO_FOCUS = "*"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "close")]

    def __init__(self, title: str, keys: str, *content: Widget) -> None:
        super().__init__()
        self._card = VerticalGroup(*content, classes="card")
        self._card.border_title = Content(one_line(title))
        self._card.border_subtitle = Content(tr("{keys} · esc close", keys=keys) if keys else tr("esc close"))

    def compose(self) -> ComposeResult:
        yield self._card

    def on_click(self, event: events.Click) -> None:
        if not self._card.region.contains(event.screen_x, event.screen_y):
            self.action_close()
