"""Screens that open over the session: their base class, and a card that Esc or a click beside it closes."""

from contextlib import ExitStack
from functools import lru_cache
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.app import ComposeResult, RenderResult
from textual.binding import Binding, BindingType
from textual.color import Color
from textual.containers import VerticalGroup
from textual.content import Content
from textual.renderables.background_screen import BackgroundScreen
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.visual import Visual
from textual.widget import Widget

from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr
from jace.widgets.textual_fixes import lines_of


class _Backdrop(Visual):
    """The screen below, tinted. Textual's own works out the colours anew for each piece of text, in every frame."""

    def __init__(self, below: BackgroundScreen) -> None:
        self._screen, self._tint = below.screen, below.color

    def render_strips(self, *_: object, **__: object) -> list[Strip]:
        return [
            Strip([Segment(text, _tinted(style, self._tint)) for text, style, _ in line], line.cell_length)
            for line in lines_of(self._screen)
        ]

    def get_optimal_width(self, *_: object, **__: object) -> int:
        return self._screen.size.width

    def get_height(self, *_: object, **__: object) -> int:
        return self._screen.size.height


@lru_cache(maxsize=512)
def _tinted(style: Style | None, tint: Color) -> Style | None:
    [segment] = BackgroundScreen.process_segments([Segment("", style)], tint)
    return segment.style


class CloseOnceScreen(ModalScreen[str | None]):
    def on_screen_resume(self, event: events.ScreenResume) -> None:
        if not self.outer_size:
            # It has only just been styled, and is painted once its widgets have been told their sizes.
            event.refresh_styles = False
            (unpainted := ExitStack()).enter_context(self.app.batch_update())
            self.call_next(unpainted.close)

    def render(self) -> RenderResult:  # type: ignore[override]  # Any widget may give a Visual.
        return _Backdrop(ground) if isinstance(ground := super().render(), BackgroundScreen) else ground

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
