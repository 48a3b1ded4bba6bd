"""A diff or other display inside a question, drawn whole."""

from functools import lru_cache

from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from jace.agent_core.events.display import Display
from jace.themes.palette import Palette
from jace.widgets.render.display import display_lines


class Preview(Widget):
    def __init__(self, shown: Display, palette: Palette) -> None:
        super().__init__()
        self._shown = shown
        self._palette = palette
        # Layout asks for two widths in turn: with the scroll bar and without.
        self._lines = lru_cache(maxsize=2)(self._draw)

    def set_palette(self, palette: Palette) -> None:
        self._palette = palette
        self._lines.cache_clear()
        self.refresh()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        lines = self._lines(width)
        line = lines[y] if y < len(lines) else Strip([])
        return line.adjust_cell_length(width).apply_style(self.rich_style)

    def _draw(self, width: int) -> list[Strip]:
        return [Strip(line) for line in display_lines(self._shown, max(width, 20), self._palette)]
