"""What the modals of all kinds of question share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup, VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import Answer
from jace.agent_core.text import one_line
from jace.agent_core.text.language import plural, tr
from jace.themes.palette import Palette
from jace.widgets.key_button import KeyButton
from jace.widgets.render.display import display_lines
from jace.widgets.render.lines import LazyLines


class Preview(Widget):
    """A diff or other display inside a question, drawn whole."""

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
        line = Strip(lines[y] if y < len(lines) else [])
        return line.adjust_cell_length(width).apply_style(self.rich_style)

    def _draw(self, width: int) -> LazyLines:
        return display_lines(self._shown, max(width, 20), self._palette)


Hints = list[tuple[str, str]]
# The status bar, a draft in the prompt and a little of the transcript.
_LINES_AROUND = 6
_FEWEST_DETAILS = 3


class Details(VerticalScroll, can_focus=False):
    """The part of a question that may be longer than the screen. It says how much is still below."""

    _below = 0

    def on_mount(self) -> None:
        self.watch(self, "scroll_y", self._say_what_is_below, init=False)
        # Its own size and that of its content agree only once a layout is complete.
        self.screen.screen_layout_refresh_signal.subscribe(self, lambda _: self._say_what_is_below())

    def _say_what_is_below(self) -> None:
        if (below := max(0, round(self.max_scroll_y - self.scroll_y))) != self._below:
            self._below = below
            self.border_subtitle = plural("↓ {n} more line", "↓ {n} more lines", below) if below else None


class QuestionModal(VerticalGroup, can_focus=True):
    """A question in the prompt's place. A subclass composes `Details` and buttons, and implements `choose`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "scroll_details(-1)"),
        Binding("down", "scroll_details(1)"),
        Binding("home", "scroll_details(-1000000)"),
        Binding("end", "scroll_details(1000000)"),
    ]
    ANSWERS_BY_LETTER: ClassVar[bool] = True
    """One stray key could answer it, so it takes none for a moment after it opens."""
    ROOM_NEEDED: ClassVar[int] = _FEWEST_DETAILS + 2
    """With fewer lines than this for its details, it covers the transcript."""
    KEYS: ClassVar[str] = ""
    """For its lower border, where it has no buttons."""

    @dataclass
    class Answered(Message):
        question_id: str
        answer: Answer

    def __init__(self, asked: QuestionAsked, title: str, choices: Mapping[str, str]) -> None:
        """`choices` maps each key to the choice that it makes."""
        super().__init__()
        self.question_id = asked.id
        self.choices = choices
        self.border_keys = self.KEYS
        self.editing = False
        """A field of the modal has the keyboard, so letters are text."""
        self.cramped = False
        """The window is too low for all of it, so it covers the transcript and shows only the main answers."""
        self._limit = 0
        self._window = Size()
        self._title = title
        self.border_title = Content(one_line(title))

    def name_asker(self, name: str) -> None:
        self.border_title = Content(one_line(tr("{name} asks: {title}", name=name, title=self._title)))

    def on_mount(self) -> None:
        self.screen.screen_layout_refresh_signal.subscribe(self, self._fit)

    def _fit(self, screen: Screen[object]) -> None:
        """Shrink the details, so that the rules and buttons are always in view."""
        if screen.size != self._window:
            self._window = screen.size
            self._cramp(False)
            return
        for details in self.query(Details) if self.outer_size.height else ():
            room = screen.size.height - (self.outer_size.height - details.outer_size.height)
            around = _LINES_AROUND + sum(strip.region.height for strip in screen.query("AgentStrip"))
            limit = max(_FEWEST_DETAILS, min(room - around, screen.size.height * 2 // 3))
            if self.cramped:
                limit = max(2, room - 1)
            elif room < self.ROOM_NEEDED and not self.editing:
                self._cramp(True)
            if limit != self._limit:
                self._limit = details.styles.max_height = limit

    def _cramp(self, cramped: bool) -> None:
        self.cramped = cramped
        self.set_class(self._window.height < _LINES_AROUND, "-tiny")
        if self.parent:
            self.parent.set_class(cramped, "-cramped")
        self.refresh(layout=True)

    def choose(self, choice: str) -> None:
        self.answer(Answer(choice=choice))

    def only_marks(self, key: str) -> bool:
        """Whether the key changes what is shown and answers nothing, so that it can take effect at once."""
        return False

    def answer(self, answer: Answer) -> None:
        # A message stops bubbling at its sender, which from the queue's timer would be the queue.
        self.post_message(self.Answered(self.question_id, answer).set_sender(self))

    def hints(self) -> Hints:
        """The keys that have no button."""
        return [("esc", tr("close")), ("↑↓", tr("scroll"))]

    def set_palette(self, palette: Palette) -> None:
        for preview in self.query(Preview):
            preview.set_palette(palette)

    def take_focus(self) -> None:
        self.screen.set_focus(self)

    def page(self, direction: int) -> bool:
        """Scroll the details by a page. False when they are all in view."""
        details = self.query_one(Details)
        self.action_scroll_details(direction * max(1, details.size.height - 1))
        return details.display and details.max_scroll_y > 0

    def action_scroll_details(self, lines: int) -> None:
        for details in self.query(Details):
            details.scroll_relative(y=lines, animate=False, immediate=True)

    def action_dismiss(self) -> None:
        self.answer(Answer(choice="no", by="nobody"))

    def on_key_button_pressed(self, event: KeyButton.Pressed) -> None:
        if event.key in self.choices and not self.editing:
            self.choose(self.choices[event.key])
