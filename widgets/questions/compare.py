"""The modal for a choice between sets of changes: a row for each, above the diff of one or, if there is room, two."""

from typing import ClassVar

from rich.cells import cell_len
from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer, Choice, Option
from jace.agent_core.text import one_line, revealed
from jace.agent_core.text.language import tr
from jace.themes.palette import Palette
from jace.widgets.key_button import KeyButton
from jace.widgets.prose import Prose
from jace.widgets.questions.modal import Details, Hints, QuestionModal
from jace.widgets.render.display import display_lines
from jace.widgets.render.lines import LazyLines, clean, clip, ink, wrap_text

_TWO_FIT = 110
_STEPS = {"up": -1, "down": 1, "left": -1, "right": 1}
_GAP = " │ "
_PREVIEW_LINES = 4


class _Rows(Widget):
    """The options, with the parts of their notes in columns."""

    DEFAULT_CSS = "_Rows { height: auto; text-wrap: nowrap; pointer: pointer; }"
    ALLOW_SELECT = False

    def __init__(self, modal: "CompareModal") -> None:
        super().__init__()
        self._modal = modal
        self._cells = [[one_line(each.label, 30), *one_line(each.note).split(" · ")] for each in modal.options]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._cells)

    def render(self) -> Content:
        return Content("\n").join(map(self._row, range(len(self._cells))))

    def on_click(self, event: events.Click) -> None:
        self._modal.move_to(event.y)

    def _row(self, index: int) -> Content:
        here = index == self._modal.cursor
        label, *facts = [
            cell + " " * (max(cell_len(row[at]) for row in self._cells if at < len(row)) - cell_len(cell))
            for at, cell in enumerate(self._cells[index])
        ]
        row = Content.assemble((f"{'›' if here else ' '} {label}", "bold $primary" if here else ""), "  ")
        row = (row + Content("  ".join(facts))).truncate(self.size.width, ellipsis=True, pad=True)
        return row.stylize_before("on $surface") if here else row


class _Diffs(Widget):
    """The changes of the option under the cursor. Where two fit, the best of the others is beside it."""

    DEFAULT_CSS = "_Diffs { height: auto; }"

    def __init__(self, modal: "CompareModal") -> None:
        super().__init__()
        self._modal = modal
        self._drawn: dict[tuple[int, int, bool], LazyLines] = {}

    def redraw(self) -> None:
        self._drawn.clear()
        self.refresh(layout=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return max(len(lines) for lines, _ in self._columns(width))

    def render_line(self, y: int) -> Strip:
        columns = self._columns(self.size.width)
        first, *others = [
            Strip(lines[y] if y < len(lines) else []).adjust_cell_length(width) for lines, width in columns
        ]
        gap = Strip([Segment(_GAP, ink(self._modal.palette.muted))])
        line = Strip.join([first, gap, *others]) if others else first
        return line.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def _columns(self, width: int) -> list[tuple[LazyLines, int]]:
        """Each column's lines and width."""
        cursor, shown = self._modal.cursor, [self._modal.cursor]
        if width >= _TWO_FIT and len(self._modal.options) > 1:
            shown, width = [0, cursor or 1], (width - len(_GAP)) // 2
        keys = [(index, max(width, 20), index == cursor) for index in shown]
        for key in keys:
            if key not in self._drawn:
                self._drawn[key] = _changes(self._modal.options[key[0]], key[1], key[2], self._modal.palette)
        return [(self._drawn[key], key[1]) for key in keys]


def _changes(option: Option, width: int, here: bool, palette: Palette) -> LazyLines:
    muted = ink(palette.muted)
    title = Segment(f"{one_line(option.label)} ", ink(palette.accent if here else palette.text, bold=True))
    about = wrap_text(clean(revealed(option.preview)), width, muted) if option.preview else []
    lines = LazyLines([[title, Segment("─" * width, muted)], *about[:_PREVIEW_LINES]])
    for shown in option.displays:
        name = Segment(one_line(f"{tr(shown.verb)} {shown.subject}"), ink(palette.text, bold=True))
        lines.extend([clip([name, Segment(f"  {one_line(shown.note)}", muted)], width)])
        lines.extend(display_lines(shown, width, palette) if shown.body else ())
    lines.extend([[], *about] if len(about) > _PREVIEW_LINES else ())
    return lines


class CompareModal(QuestionModal):
    DEFAULT_CSS = """
    CompareModal Details { scrollbar-gutter: stable; }
    CompareModal .about { max-height: 15vh; overflow-y: auto; color: $text-muted; }
    """
    ROOM_NEEDED = 20
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def __init__(self, asked: QuestionAsked, choice: Choice, palette: Palette) -> None:
        # As bindings, the arrows would be handled after an Enter that follows them closely.
        super().__init__(asked, choice.title, {"enter": "yes", "y": "yes", "n": "no", **{key: key for key in _STEPS}})
        self.options, self.palette, self.cursor = choice.options, palette, 0
        self._text, self._screen_size = choice.text, Size()
        self._rows, self._diffs = _Rows(self), _Diffs(self)

    def compose(self) -> ComposeResult:
        yield self._rows
        if self._text:
            yield Prose(Content(revealed(self._text)), classes="about")
        with Details() as details:
            # Until the modal fits it. Textual measures a parent without a child's limit, unless that is in lines.
            details.styles.max_height = 1
            yield self._diffs
        with HorizontalGroup(id="choosing", classes="buttons"):
            yield KeyButton("y", tr("Keep this one"), main=True)
            yield KeyButton("n", tr("Keep none"))

    def hints(self) -> Hints:
        return [("↑↓", tr("compare")), ("←→", tr("scroll")), ("esc", tr("later"))]

    def choose(self, choice: str) -> None:
        if choice in ("up", "down"):
            self.move_to(self.cursor + _STEPS[choice])
        elif choice in _STEPS:
            self.page(_STEPS[choice])
        else:
            self.answer(Answer(choice=choice, text=self.options[self.cursor].value if choice == "yes" else ""))

    def set_palette(self, palette: Palette) -> None:
        self.palette = palette
        self._diffs.redraw()

    def move_to(self, index: int) -> None:
        self.cursor = index % len(self.options)
        self._rows.refresh()
        self._diffs.refresh(layout=True)
        details = self.query_one(Details)
        # A shorter diff does not move the rows from under the pointer.
        details.styles.min_height = details.outer_size.height
        details.scroll_home(animate=False, immediate=True)

    def on_resize(self, event: events.Resize) -> None:
        if self.screen.size != self._screen_size:
            self._screen_size, self.query_one(Details).styles.min_height = self.screen.size, None
