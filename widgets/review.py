"""The review of changes: a list of files beside one file's hunks. It posts what the user wants done."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from msgspec.structs import replace
from rich.cells import cell_len
from rich.segment import Segment
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, HorizontalGroup, VerticalScroll
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Static

from jace.agent_core.events.display import Display
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import marked, plural, tr
from jace.themes.palette import Palette
from jace.widgets.editor import Editor
from jace.widgets.fitting import left_aligned, path_end
from jace.widgets.key_button import KeyButton
from jace.widgets.overlay import CloseOnceScreen, Overlay
from jace.widgets.render.display import display_lines
from jace.widgets.render.lines import LazyLines, Line, clip, ink, wrap_text


def _button() -> str:
    return f" {tr('revert')} "


def hunks_of(shown: Display) -> list[str]:
    return list(filter(None, re.split(r"(?m)^(?=@@ )", shown.body)))


class Hunks(ScrollView, can_focus=False):
    """One file's diff, with a cursor that moves hunk by hunk."""

    DEFAULT_CSS = "Hunks { overflow-x: hidden; overflow-y: scroll; background: $background; }"

    class Revert(Message):
        """The button of the hunk under the cursor was clicked."""

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self.cursor = 0
        self._palette = palette
        self._shown = Display(verb="")
        self.count = 0
        self._laid_out: tuple[Display, int] | None = None
        self._lines = LazyLines()
        self._starts: list[int] = []
        """The line of each hunk's heading."""

    def show(self, shown: Display, cursor: int = 0) -> None:
        """Show the files, starting at `path` or as near as possible to where the cursor was."""
        self._shown, self.count = shown, len(hunks_of(shown))
        self._lay_out()
        self.select(cursor)

    def select(self, cursor: int) -> None:
        self.cursor = max(0, min(cursor, self.count - 1))
        if self._laid_out != (self._shown, self._width):
            return
        start, end = [*self._starts, len(self._lines), 0][self.cursor : self.cursor + 2]
        if not self.scroll_y <= start < end <= self.scroll_y + self.size.height:
            self.scroll_to(y=start if self.count else 0, animate=False)
        self.refresh()

    def page(self, direction: int) -> None:
        self.scroll_relative(y=direction * max(1, self.size.height - 2), animate=False, immediate=True)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        """Move the cursor along, so that the hunk which a key reverts is always in view."""
        super().watch_scroll_y(old_value, new_value)
        first, last = (bisect_right(self._starts, y) - 1 for y in (new_value, new_value + self.size.height - 1))
        self.cursor = max(0, first, min(self.cursor, last))

    def on_resize(self) -> None:
        self.show(self._shown, self.cursor)

    def on_click(self, event: events.Click) -> None:
        y = event.y + self.scroll_offset.y
        if self.count and y < len(self._lines):
            self.cursor = bisect_right(self._starts, y) - 1
            self.refresh()
            # A double click would revert the next hunk too, which has moved under the pointer.
            if y in self._starts and event.x >= self._width - cell_len(_button()) and event.chain == 1:
                self.post_message(self.Revert())

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        if y >= len(self._lines):
            return Strip.blank(self._width, self.rich_style)
        chosen = bisect_right(self._starts, y) - 1 == self.cursor
        line = self._heading(self._starts.index(y), chosen) if y in self._starts else self._lines[y]
        bar = Segment("▌" if chosen else " ", ink(self._palette.accent))
        return Strip([bar, *line]).adjust_cell_length(self._width, self.rich_style).apply_style(self.rich_style)

    @property
    def _width(self) -> int:
        return max(24, self.size.width - 1)

    def _heading(self, hunk: int, chosen: bool) -> Line:
        palette = self._palette
        title = left_aligned(
            " " + tr("Hunk {number} of {count}", number=hunk + 1, count=self.count) + " ",
            self._width - cell_len(_button()) - 2,
            "─",
        )
        colour = palette.accent if chosen else palette.muted
        return [Segment(f"{title} ", ink(colour, bold=chosen)), Segment(_button(), ink(colour, palette.surface))]

    def _lay_out(self) -> None:
        if not self.size.width or self._laid_out == (self._shown, self._width):
            return
        self._laid_out, self._lines, self._starts = (self._shown, self._width), LazyLines(), []
        for hunk in hunks_of(self._shown):
            self._starts.append(len(self._lines))
            self._lines.extend([[]])
            self._lines.extend(display_lines(replace(self._shown, body=hunk), self._width - 1, self._palette))
        if not self._lines:
            self._lines.extend(wrap_text(" " + tr("No lines to show."), self._width - 1, ink(self._palette.muted)))
        self.virtual_size = Size(self._width, len(self._lines))


_WIDE = 110
_PATH_WIDTH = 28
_BUTTONS = {
    "enter": (marked("Comment"), "comment"),
    "r": (marked("Revert hunk"), "revert_hunk"),
    "f": (marked("Revert file"), "revert_file"),
    "u": (marked("Put back"), "put_back"),
    "t": (marked("Turn/session"), "next_scope"),
    "esc": (marked("Close"), "close"),
}


class _Files(ScrollView, can_focus=False):
    """The list of changed files. It draws only the rows in view, so that thousands cost no more than ten."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {"files--chosen"}

    @dataclass
    class Clicked(Message):
        file: int

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self._palette = palette
        self._files: Sequence[Display] = ()
        self._chosen = 0

    def show(self, files: Sequence[Display], chosen: int) -> None:
        self._files, self._chosen = files, chosen
        self.virtual_size = Size(0, len(files))
        self._reveal()
        self.refresh()

    def on_resize(self) -> None:
        self._reveal()

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and (file := at.y + self.scroll_offset.y) < len(self._files):
            self.post_message(self.Clicked(file))

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        ground = self.get_component_rich_style("files--chosen") if y == self._chosen else self.rich_style
        width = self.scrollable_content_region.width
        line = clip(self._label(self._files[y]), width) if y < len(self._files) else []
        return Strip(line).adjust_cell_length(width).apply_style(ground)

    def _reveal(self) -> None:
        if self.size:
            self.scroll_to_region(Region(0, self._chosen, 1, 1), animate=False, immediate=True, x_axis=False)

    def _label(self, shown: Display) -> Line:
        palette = self._palette
        marks = {"Create": ("A", palette.success), "Delete": ("D", palette.error), "Change": ("M", palette.warning)}
        mark, colour = marks[shown.verb]
        return [
            Segment(f" {mark} ", ink(colour)),
            Segment(f"{path_end(one_line(shown.path, 1000), _PATH_WIDTH)}  "),
            Segment(f"+{shown.added} ", ink(palette.success)),
            Segment(f"−{shown.removed}", ink(palette.error)),
        ]


class _Box(Container):
    BLANK = True


class CommentBox(Overlay):
    """Takes a comment, which is its result. What was typed is kept in `text` if it is closed."""

    # The hunk stays readable behind it.
    DEFAULT_CSS = """
    CommentBox { align: center bottom; background: transparent; }
    CommentBox > .card { max-width: 100%; }
    """

    def __init__(self, title: str, text: str) -> None:
        self._editor = Editor(text)
        self._editor.move_cursor(self._editor.document.end)
        super().__init__(title, tr("enter send to the model"), self._editor)

    @property
    def text(self) -> str:
        return self._editor.text

    def on_editor_submitted(self) -> None:
        self.action_close(self.text.strip() or None)


class ReviewScreen(CloseOnceScreen):
    BLANK = True
    DEFAULT_CSS = """
    ReviewScreen {
        background: $background;
        #title, #file, #status { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
        #top { background: $surface; }
        #title { width: 1fr; text-style: bold; }
        #body { height: 1fr; }
        _Files {
            height: auto;
            max-height: 5;
            overflow-x: hidden;
            border-bottom: solid $border-blurred;
            background: $background;
        }
        _Files > .files--chosen { background: $primary 25%; color: $foreground; text-style: bold; }
        _Files:ansi > .files--chosen { background: transparent; text-style: bold underline; }
        #body.-wide { layout: horizontal; }
        #body.-wide _Files {
            width: 44;
            height: 100%;
            max-height: 100%;
            border: none;
            border-right: solid $border-blurred;
        }
        #impact { height: auto; max-height: 40%; padding: 0 1; border-top: solid $border-blurred; color: $text-muted; }
        #impact { border-title-color: $foreground; scrollbar-size-vertical: 1; }
        #file { height: auto; text-wrap: wrap; }
        #status { height: auto; max-height: 4; text-wrap: wrap; color: $text-muted; }
        #status.-failed { color: $error; }
        .buttons { height: 1; padding: 0 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "hunk(1)", "Next hunk", id="review.next_hunk"),
        Binding("up,k", "hunk(-1)", "Previous hunk", id="review.previous_hunk"),
        Binding("right,tab,n", "file(1)", "Next file", id="review.next_file"),
        Binding("left,shift+tab,p", "file(-1)", "Previous file", id="review.previous_file"),
        Binding("pagedown,space", "page(1)", "Next page", id="review.page_down"),
        Binding("pageup,b", "page(-1)", "Previous page", id="review.page_up"),
        Binding("c", "more_impact", "Scroll the callers and tests", id="review.callers"),
        Binding("enter", "comment", "Comment on the hunk, for the model", id="review.comment"),
        Binding("r", "revert_hunk", "Revert the hunk", id="review.revert_hunk"),
        Binding("f", "revert_file", "Revert the file", id="review.revert_file"),
        Binding("u", "put_back", "Put back the last revert", id="review.put_back"),
        Binding("t", "next_scope", "Show each turn, then the session", id="review.scope"),
        Binding("escape,q", "close", "Close", id="review.close"),
    ]

    @dataclass
    class Revert(Message):
        files: Sequence[Display]
        """What was on the screen, so that a request which comes late is not applied to something else."""
        file: int
        hunk: int | None

    @dataclass
    class Comment(Message):
        """The user wants to write about a hunk."""

        path: str
        hunk: str

    class PutBack(Message):
        pass

    class NextScope(Message):
        pass

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self.files: Sequence[Display] = ()
        self._list = _Files(palette)
        self._hunks = Hunks(palette)
        self._file = 0
        self._impacts: Mapping[str, str] = {}
        self._impact = VerticalScroll(Static(), id="impact", can_focus=False)
        self._impact.border_title = " " + tr("Callers and tests · c scrolls") + " "

    def compose(self) -> ComposeResult:
        with HorizontalGroup(id="top"):
            yield Static(id="title")
            yield KeyButton("esc", tr("Close"))
        with _Box(id="body", classes="-wide" if self.app.size.width >= _WIDE else ""):
            yield self._list
            with _Box():
                yield Static(id="file")
                yield self._hunks
                yield self._impact
        yield Static(id="status")
        with HorizontalGroup(classes="buttons"):
            yield from (KeyButton(key, tr(label)) for key, (label, _) in _BUTTONS.items() if key != "esc")

    def show(self, scope: str, files: Sequence[Display], path: str = "") -> None:
        """Start at `path`, or stay as near as can be to where the cursor was."""
        path = path or (self.files[self._file].path if self.files else "")
        same = next((index for index, shown in enumerate(files) if shown.path == path), None)
        self.files = files
        added, removed = sum(shown.added for shown in files), sum(shown.removed for shown in files)
        title = plural(
            "Changes in {scope} · {n} file +{added} −{removed}",
            "Changes in {scope} · {n} files +{added} −{removed}",
            len(files),
            scope=scope,
            added=added,
            removed=removed,
        )
        self.query_one("#title", Static).update(Content(one_line(title)))
        self._open(self._file if same is None else same, 0 if same is None else self._hunks.cursor)

    def show_impacts(self, impacts: Mapping[str, str]) -> None:
        """Show the callers and tests of the changed symbols, which are given by path."""
        self._impacts = impacts
        text = impacts.get(self.files[self._file].path, "") if self.files else ""
        self._impact.display = bool(text)
        self._impact.query_one(Static).update(Content(printable(text)))
        self._impact.scroll_home(animate=False)

    def say(self, text: str = "", failed: bool = False) -> None:
        status = self.query_one("#status", Static)
        status.update(Content(one_line(text, 400) or tr("↑↓ hunk · ←→ file · space, b page")))
        status.set_class(failed, "-failed")

    def on_resize(self, event: events.Resize) -> None:
        self.query_one("#body").set_class(event.size.width >= _WIDE, "-wide")

    @on(_Files.Clicked)
    def open_clicked(self, message: _Files.Clicked) -> None:
        self._open(message.file)

    def on_hunks_revert(self) -> None:
        self.action_revert_hunk()

    async def on_key_button_pressed(self, event: KeyButton.Pressed) -> None:
        await self.run_action(_BUTTONS[event.key][1])

    def action_hunk(self, step: int) -> None:
        if 0 <= self._hunks.cursor + step < self._hunks.count:
            self._hunks.select(self._hunks.cursor + step)
        elif 0 <= self._file + step < len(self.files):
            self._open(self._file + step, 0 if step > 0 else len(self.files[self._file + step].body))

    def action_file(self, step: int) -> None:
        self._open((self._file + step) % max(1, len(self.files)))

    def action_page(self, direction: int) -> None:
        self._hunks.page(direction)

    def action_more_impact(self) -> None:
        at_end = self._impact.scroll_y >= self._impact.max_scroll_y
        (self._impact.scroll_home if at_end else self._impact.scroll_page_down)(animate=False)

    def action_comment(self) -> None:
        if self.files and self._hunks.count:
            shown = self.files[self._file]
            self.post_message(self.Comment(shown.path, hunks_of(shown)[self._hunks.cursor]))

    def action_revert_hunk(self) -> None:
        if self.files:
            self.post_message(self.Revert(self.files, self._file, self._hunks.cursor))

    def action_revert_file(self) -> None:
        if self.files:
            self.post_message(self.Revert(self.files, self._file, None))

    def action_put_back(self) -> None:
        self.post_message(self.PutBack())

    def action_next_scope(self) -> None:
        self.post_message(self.NextScope())

    def _open(self, file: int, hunk: int = 0) -> None:
        self._file = max(0, min(file, len(self.files) - 1))
        shown = self.files[self._file] if self.files else Display(verb="", subject=tr("No changes are left."))
        self._list.show(self.files, self._file)
        heading = Content.assemble((one_line(shown.subject), "bold"), "  ", (one_line(shown.note), "$text-muted"))
        self.query_one("#file", Static).update(heading)
        self._hunks.show(shown, hunk)
        self.show_impacts(self._impacts)
