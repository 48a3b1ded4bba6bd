"""A list to pick from by key or mouse: searchable, grouped, with a preview of the highlighted option."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input, Static

from jace.agent_core.events.questions import Option
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import tr

_PREVIEW_COLUMNS = 70
# Groups whose labels differ in width by no more than this share one column of notes.
_ALIGN_WITHIN = 10


def matching(options: Sequence[Option], text: str) -> list[Option]:
    """The options that hold every word, best first and still together by group. Failing that, by letters in order."""
    wanted = text.casefold().strip()
    words = wanted.split()

    def rank(option: Option) -> int | None:
        label = option.label.casefold()
        beside = f"{label} {option.note} {option.group}".casefold()
        tests = (
            wanted in (label, label.lstrip("/")),
            label.lstrip("/").startswith(wanted),
            *(all(word in place for word in words) for place in (label, beside, beside + option.preview.casefold())),
        )
        return tests.index(True) if any(tests) else None

    def has_letters(option: Option) -> bool:
        letters = iter(option.label.casefold())
        return all(letter in letters for letter in "".join(words))

    ranked = [(place, option) for option in options if (place := rank(option)) is not None]
    found = [option for _, option in sorted(ranked, key=lambda pair: pair[0])] or list(filter(has_letters, options))
    groups: dict[str, list[Option]] = {}
    for option in found:
        groups.setdefault(option.group, []).append(option)
    return [option for group in groups.values() for option in group]


class Rows(Widget):
    """The list of options. It draws only the rows in view, so that thousands cost no more than ten."""

    ALLOW_SELECT = False

    def __init__(self, current: str | None, moved: Callable[[], object], picked: Callable[[], object]) -> None:
        super().__init__()
        self.options: list[Option] = []
        self.cursor = 0
        self.tallest = 1
        self._current, self._moved, self._picked = current, moved, picked
        self._lines: list[int | str] = []
        """An option's index, or the name of a group."""
        self._top = 0
        self._label_widths: dict[str, int] = {}

    @property
    def highlighted(self) -> Option | None:
        return self.options[self.cursor] if self.options else None

    def show(self, options: list[Option], start: str | None) -> int:
        """Returns how many lines they take."""
        self.options, self._lines, self._top, self._label_widths = options, [], 0, {}
        for index, option in enumerate(options):
            if option.group and (not index or option.group != options[index - 1].group):
                self._lines.append(option.group)
            self._lines.append(index)
            self._label_widths[option.group] = max(self._label_widths.get(option.group, 0), cell_len(option.label))
        self.move_to(next((index for index, option in enumerate(options) if option.value == start), 0))
        return len(self._lines)

    def move_to(self, index: int) -> None:
        self.cursor = max(0, min(index, len(self.options) - 1))
        self.refresh()
        self._moved()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self.tallest

    def render(self) -> Content:
        if not self.options:
            return Content.styled("  " + tr("Nothing matches."), "$text-muted")
        height, line = self.size.height, self._lines.index(self.cursor)
        heading = line > 0 and isinstance(self._lines[line - 1], str)
        self._top = max(min(self._top, line - heading, len(self._lines) - height), line - height + 1, 0)
        return Content("\n").join(map(self._draw, self._lines[self._top : self._top + height]))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if (index := self._index_at(event.y)) not in (None, self.cursor):
            self.move_to(index or 0)

    def on_click(self, event: events.Click) -> None:
        if (index := self._index_at(event.y)) is not None:
            self.move_to(index)
            self._picked()

    def on_mouse_scroll_down(self) -> None:
        self.move_to(self.cursor + 1)

    def on_mouse_scroll_up(self) -> None:
        self.move_to(self.cursor - 1)

    def _index_at(self, y: int) -> int | None:
        return next((line for line in self._lines[self._top + y :][:1] if isinstance(line, int)), None)

    def _draw(self, line: int | str) -> Content:
        if isinstance(line, str):
            return Content.styled(one_line(line), "bold $text-muted")
        option, here, width = self.options[line], line == self.cursor, self.size.width
        note = " · ".join(filter(None, (tr("current") if option.value == self._current else "", one_line(option.note))))
        own = self._label_widths[option.group]
        column = max(other for other in self._label_widths.values() if other <= own + _ALIGN_WITHIN)
        room = min(column, max(width // 2, width - 5 - cell_len(note)))
        label = Content.styled(one_line(option.label), "bold $primary" if here else "")
        row = Content.assemble(
            ("› " if here else "  ", "bold $primary"),
            label.truncate(room, ellipsis=True, pad=True),
            (f"   {note}", "$text-muted"),
        ).truncate(width, ellipsis=True, pad=True)
        return row.stylize_before("on $surface") if here else row


class Picker(VerticalGroup):
    DEFAULT_CSS = """
    Picker {
        .count { width: auto; color: $text-muted; }
        Input, Input:focus { width: 1fr; margin-left: 2; background: transparent; background-tint: transparent; }
        Input > .input--placeholder { color: $text-muted; }
        Rows { height: auto; max-height: 35vh; text-wrap: nowrap; }
        .preview { max-height: 27vh; border-top: solid $border-blurred; color: $text-muted; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,ctrl+p,shift+tab", "move(-1)"),
        Binding("down,ctrl+n,tab", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
    ]

    @dataclass
    class Highlighted(Message):
        option: Option

    @dataclass
    class Picked(Message):
        option: Option

    def __init__(
        self,
        options: Sequence[Option],
        current: str | None = None,
        placeholder: str = "",
        typed: Callable[[str], Option] | None = None,
    ) -> None:
        """With `typed`, text that names no option can be picked too."""
        super().__init__()
        self._options, self._current, self._typed = options, current, typed
        self._search = Input(placeholder=placeholder or tr("Type to search"), compact=True, select_on_focus=False)
        self._search.cursor_blink = False
        self._rows = Rows(current, self._follow_cursor, self._pick)
        self._count = Static(classes="count")
        self._preview = Static()

    def compose(self) -> ComposeResult:
        yield HorizontalGroup(self._search, self._count)
        yield self._rows
        if previews := [option.preview for option in self._options if option.preview]:
            box = VerticalScroll(self._preview, classes="preview", can_focus=False)
            box.styles.height = 2 + max(text.count("\n") + cell_len(text) // _PREVIEW_COLUMNS for text in previews)
            yield box

    def on_mount(self) -> None:
        # The height stays as the search narrows the list, so that nothing jumps.
        self._rows.tallest = self._rows.show(matching(self._options, ""), self._current) + bool(self._typed) or 1

    def take_focus(self) -> None:
        self.screen.set_focus(self._search)

    def on_input_changed(self, event: Input.Changed) -> None:
        text = event.value.strip()
        found = matching(self._options, text)
        if text and self._typed and all(option.label != text for option in found):
            found.append(self._typed(text))
        self._rows.show(found, None if text else self._current)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._pick()

    def action_move(self, step: int) -> None:
        self._rows.move_to((self._rows.cursor + step) % max(1, len(self._rows.options)))

    def action_page(self, direction: int) -> None:
        self._rows.move_to(self._rows.cursor + direction * max(1, self._rows.size.height - 1))

    def _follow_cursor(self) -> None:
        option = self._rows.highlighted
        self._count.update(f"{self._rows.cursor + 1}/{len(self._rows.options)}" if option else "")
        self._preview.update(Content(printable(option.preview) if option else ""))
        if option:
            self.post_message(self.Highlighted(option))

    def _pick(self) -> None:
        if option := self._rows.highlighted:
            self.post_message(self.Picked(option))
