"""What the planner wrote beside its plan and why it planned anew, above the tasks under review."""

from textual.content import Content
from textual.geometry import Size
from textual.reactive import reactive
from textual.widget import Widget

from jace.agent_core.text import revealed
from jace.agent_core.text.language import plural
from jace.themes.palette import Palette
from jace.widgets.render.lines import text_of, wrap_text
from jace.widgets.render.markdown import markdown_lines


class Remarks(Widget):
    """Until it is expanded, it takes a quarter of the screen at most, and says how much it leaves out."""

    expanded = reactive(False, layout=True)

    def __init__(self, reason: str, text: str, palette: Palette) -> None:
        super().__init__()
        self._reason, self._text, self._palette = revealed(reason), revealed(text), palette
        self.display = bool(reason or text)

    def render(self) -> Content:
        return Content("\n").join(self._lines(self.size.width))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    @property
    def is_long(self) -> bool:
        return self.display and len(self._whole(self.size.width)) > self._most

    @property
    def _most(self) -> int:
        return max(2, self.app.size.height // 4)

    def _whole(self, width: int) -> list[Content]:
        width = max(1, width)
        # The reason quotes a command's output, which is no Markdown, and would push a warning out of sight.
        drawn = map(text_of, [*markdown_lines(self._text, width, self._palette), *wrap_text(self._reason, width, None)])
        return [Content(line) for line in drawn if line.strip()]

    def _lines(self, width: int) -> list[Content]:
        lines, most = self._whole(width), self._most
        if self.expanded or len(lines) <= most:
            return lines
        more = plural("↓ {n} more line", "↓ {n} more lines", len(lines) - most + 1)
        return [*lines[: most - 1], Content.styled(f"{more} · ctrl+o", "$text-muted")]
