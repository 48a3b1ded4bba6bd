"""The screen of a code search: the query, its hits, and a preview of the one under the cursor."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.segment import Segment, Segments
from rich.style import Style
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input, Static

from jace.agent_core.events.questions import Option
from jace.agent_core.events.search import Found, Hit
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr
from jace.themes.palette import Palette
from jace.widgets.overlay import Overlay
from jace.widgets.picker import Rows
from jace.widgets.render.code import highlight, language_of
from jace.widgets.render.lines import Line, clean, clip, ink, paint, text_of

_LONGEST_LINE = 500


class HitPreview(Widget):
    """A hit's lines, in their syntax colours and with the matching words marked."""

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self._palette = palette
        self._lines: list[Line] = []
        self._best = 0
        self._top: int | None = None
        """`None` until it is scrolled, when it shows the best match."""

    def show(self, hit: Hit | None, words: Sequence[str]) -> None:
        self._lines = self._drawn(hit, words) if hit else []
        self._best, self._top = hit.best_line(words) if hit else 0, None
        self.refresh()

    def move(self, lines: int) -> None:
        self._top = self._first_shown() + lines
        self.refresh()

    def on_mouse_scroll_down(self) -> None:
        self.move(3)

    def on_mouse_scroll_up(self) -> None:
        self.move(-3)

    def render(self) -> Segments:
        shown = self._lines[self._first_shown() :][: self.size.height]
        return Segments([part for line in shown for part in (*clip(line, self.size.width), Segment.line())])

    def _first_shown(self) -> int:
        top = self._best - self.size.height // 2 if self._top is None else self._top
        return max(0, min(top, len(self._lines) - self.size.height))

    def _drawn(self, hit: Hit, words: Sequence[str]) -> list[Line]:
        mark = ink(self._palette.accent, bold=True) + Style(underline=True)
        spelt = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        matching = re.compile(rf"(?<![A-Za-z0-9_])(?:{spelt})(?![A-Za-z0-9_])|(?=[^\x00-\x7f])(?:{spelt})")
        code = "\n".join(line[:_LONGEST_LINE] for line in clean(hit.text).split("\n"))
        drawn = []
        for number, line in enumerate(highlight(code, language_of(hit.path), self._palette), hit.start_line):
            for match in matching.finditer(text_of(line)) if words else ():
                line = paint(line, *match.span(), mark)
            drawn.append([Segment(f"{number:>{len(str(hit.end_line)) + 2}}  ", ink(self._palette.muted)), *line])
        return drawn


class SearchScreen(Overlay):
    DEFAULT_CSS = """
    SearchScreen > .card { max-width: 130; height: 100%; max-height: 44; }
    SearchScreen Input, SearchScreen Input:focus { background: transparent; background-tint: transparent; }
    SearchScreen Rows { height: auto; max-height: 40%; text-wrap: nowrap; border-top: solid $border-blurred; }
    SearchScreen HitPreview { height: 1fr; border-top: solid $border-blurred; }
    SearchScreen .note { max-height: 3; color: $text-muted; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,ctrl+p,shift+tab", "move(-1)"),
        Binding("down,ctrl+n,tab", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
    ]

    @dataclass
    class Asked(Message):
        query: str

    @dataclass
    class Picked(Message):
        hit: Hit

    def __init__(self, palette: Palette, found: Found) -> None:
        self._found = found
        self._input = Input(found.query, tr("Words, or a symbol's name"), compact=True, select_on_focus=False)
        self._input.cursor_blink = False
        self._rows = Rows(None, self._follow_cursor, self._pick)
        self._preview = HitPreview(palette)
        self._note = Static(classes="note")
        keys = tr("↑↓ move · pgup pgdn scroll · enter attach")
        super().__init__(tr("Search"), keys, self._input, self._rows, self._preview, self._note)

    def on_mount(self) -> None:
        self.show(self._found)

    def show(self, found: Found) -> None:
        self._found = found
        options = [Option(value=hit.place, label=hit.place, note=hit.symbol) for hit in found.hits]
        self._rows.tallest = max(self._rows.tallest, self._rows.show(options, None) + 1)
        self._rows.visible = bool(found.query)
        self._rows.refresh(layout=True)
        self.say(found.note)

    def say(self, text: str) -> None:
        self._note.update(Content(one_line(text, 400)))

    def on_input_changed(self, event: Input.Changed) -> None:
        self.post_message(self.Asked(event.value.strip()))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        # The hits of an earlier query may still be showing.
        if event.value.strip() == self._found.query:
            self._pick()

    def action_move(self, step: int) -> None:
        self._rows.move_to((self._rows.cursor + step) % max(1, len(self._found.hits)))

    def action_page(self, direction: int) -> None:
        self._preview.move(direction * max(1, self._preview.size.height - 1))

    @property
    def _hit(self) -> Hit | None:
        return self._found.hits[self._rows.cursor] if self._found.hits else None

    def _follow_cursor(self) -> None:
        self._preview.show(self._hit, self._found.words)

    def _pick(self) -> None:
        if self._hit:
            self.post_message(self.Picked(self._hit))
