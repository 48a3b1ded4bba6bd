"""What a task changed, to read and search."""

from collections.abc import Sequence

from rich.segment import Segment

from jace.agent_core.events.display import Display
from jace.agent_core.text import one_line, printable
from jace.themes.palette import Palette
from jace.widgets.pager import Pager
from jace.widgets.render.excerpt import body_lines
from jace.widgets.render.lines import clip, ink
from jace.widgets.transcript.entry import Drawing, DrawStyle, Entry


class _File(Entry):
    def __init__(self, change: Display) -> None:
        self._change = change

    def estimate(self, width: int) -> int:
        return 1 + self._change.body.count("\n")

    def source(self) -> str:
        return printable(f"{self._change.verb} {self._change.subject}\n{self._change.body}")

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        change, palette = self._change, draw_style.palette
        title = Segment(one_line(f"{change.verb} {change.subject}", 1000), ink(palette.text, bold=True))
        head = clip([title, Segment(f"  {one_line(change.note)}", ink(palette.muted))], draw_style.width)
        return Drawing(
            [head, *(body_lines(change.body, "diff", change.path, draw_style.width, palette) if change.body else ())]
        )


class ChangesPager(Pager):
    def __init__(self, title: str, patch: str, changes: Sequence[Display], palette: Palette) -> None:
        """`patch` is what copying gives."""
        super().__init__(Display(verb=title, body=patch), palette)
        self._text.sheet.reset(map(_File, changes))
