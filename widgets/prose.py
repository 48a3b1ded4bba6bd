"""A widget for sentences. Textual's own breaks lines only at spaces, of which Chinese has hardly any."""

from rich.cells import cell_len
from textual.content import Content
from textual.geometry import Size
from textual.widgets import Static

from jace.widgets.render.lines import word_spans


class Prose(Static):
    def render(self) -> Content:
        return self._broken(self.size.width)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self._broken(width).get_height(self.styles.get_rules(), width) if width else 0

    def _broken(self, width: int) -> Content:
        text = self.visual
        assert isinstance(text, Content)
        if width < 2 or text.plain.isascii():
            return text
        rows: list[Content] = []
        for line in text.split(allow_blank=True):
            is_narrow = line.cell_length <= width or cell_len(line.plain) == len(line.plain)
            rows += [line] if is_narrow else [line[start:end] for start, end in word_spans(line.plain, width)]
        return Content("\n").join(rows)
