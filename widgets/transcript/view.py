"""The transcript widget."""

from collections.abc import Callable, Sequence

from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from jace.agent_core import events as ev
from jace.agent_core.display import Display, Report
from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, ink, wrap_text


class Transcript(ScrollView, can_focus=True):
    class OpenPager(Message):
        def __init__(self, title: str, text: str, display: Display) -> None:
            super().__init__()
            self.title, self.text, self.display = title, text, display

    def __init__(self, palette: Palette, read_blob: Callable[[str], str], *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._palette = palette
        self._lines: list[Line] = []

    def apply(self, events: Sequence[ev.Event]) -> None:
        for event in events:
            if isinstance(event, ev.UserMessage | ev.Notice):
                self.show(Report(text=event.text))
            elif isinstance(event, ev.AssistantMessage):
                self.show(Report(text=event.reply.text))
            elif isinstance(event, ev.CommandRan):
                self.show(event.report)

    def show(self, report: Report) -> None:
        self._lines += wrap_text(report.text, self.size.width or 78, ink(self._palette.text))
        self.virtual_size = Size(0, len(self._lines))
        self.scroll_end(animate=False)

    def set_palette(self, palette: Palette) -> None:
        self._palette = palette

    def toggle_all(self) -> None:
        self.refresh()

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        return Strip(self._lines[y] if y < len(self._lines) else []).apply_style(self.rich_style)
