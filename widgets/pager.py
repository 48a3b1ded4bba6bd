"""A full screen for reading a long text, of which only the pages in view are ever loaded."""

import contextlib
from collections.abc import Iterator
from io import BytesIO
from itertools import starmap
from pathlib import Path
from typing import BinaryIO, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from jace.agent_core.events.display import Display
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr
from jace.themes.palette import Palette
from jace.widgets.overlay import CloseOnceScreen
from jace.widgets.render.excerpt import body_lines, hunk_header, settled
from jace.widgets.render.lines import ink, text_of, wrap_text
from jace.widgets.render.markdown import markdown_lines, markdown_parts
from jace.widgets.transcript.entry import Drawing, DrawStyle, Entry
from jace.widgets.transcript.reader import Reader

_PAGE_BYTES = 16_000
_STYLED_BYTES = 200_000
"""Up to this size a diff, code or Markdown is drawn in colour."""
_STYLED_PAGE_BYTES = 8_000
_MARKDOWN_PAGE = 2_000
"""In characters."""
_LINE_BYTES = 60
"""A guess, for the scrollbar."""


class _Page(Entry):
    """The lines that start within `size` bytes of a file. It needs no index, so any page opens at once."""

    spaced = False

    def __init__(self, file: BinaryIO, start: int, size: int, display: Display) -> None:
        self._file, self._start, self._size, self._display = file, start, size, display

    def estimate(self, width: int) -> int:
        return self._size // _LINE_BYTES + 1

    def source(self) -> str:
        start, end = self._edge(self._start), self._edge(self._start + self._size)
        self._file.seek(start)
        return settled(self._file.read(end - start).decode(errors="replace")).removesuffix("\n")

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        if self._display.kind in ("text", "command"):
            return Drawing(wrap_text(self.source(), draw_style.width, ink(draw_style.palette.text)))
        shown, lead = self._display, ""
        if shown.kind == "diff":
            start = self._edge(self._start)
            self._file.seek(0)
            lead = hunk_header(self._file.read(start).decode(errors="replace"))
        return Drawing(body_lines(lead + self.source(), shown.kind, shown.path, draw_style.width, draw_style.palette))

    def _edge(self, offset: int) -> int:
        """The next start of a line; in a huge line, the next start of a character."""
        if not offset:
            return 0
        self._file.seek(offset - 1)
        rest = self._file.readline(_PAGE_BYTES // 2)
        if len(rest) < _PAGE_BYTES // 2:
            return offset - 1 + len(rest)
        return offset + next((at for at, byte in enumerate(rest[1:5]) if byte & 0xC0 != 0x80), 0)


class _MarkdownPage(Entry):
    spaced = False

    def __init__(self, lead: str, text: str) -> None:
        self._lead, self._text = lead, text

    def estimate(self, width: int) -> int:
        return self._text.count("\n") + 1

    def source(self) -> str:
        return self._text.removesuffix("\n")

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        lines = markdown_lines(self._lead + self._text, draw_style.width, draw_style.palette)
        # A blank line inside a fence is drawn already.
        gap = self._text.endswith("\n\n") and lines and text_of(lines[-1]).strip()
        return Drawing([*lines, []] if gap else lines)


def pages(file: BinaryIO, display: Display) -> Iterator[Entry]:
    size = file.seek(0, 2)
    if size > _STYLED_BYTES or display.kind in ("text", "command"):
        return (_Page(file, at, _PAGE_BYTES, Display(verb=display.verb)) for at in range(0, size, _PAGE_BYTES))
    if display.kind == "markdown":
        file.seek(0)
        return starmap(_MarkdownPage, markdown_parts(settled(file.read().decode(errors="replace")), _MARKDOWN_PAGE))
    step = min(size, _STYLED_PAGE_BYTES)
    return (_Page(file, at, step, display) for at in range(0, size, step or 1))


class _Text(Reader, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down", "Down", id="transcript.pager_down"),
        Binding("k", "scroll_up", "Up", id="transcript.pager_up"),
        Binding("space", "page_down", "Next page", id="transcript.pager_page_down"),
        Binding("b", "page_up", "Previous page", id="transcript.pager_page_up"),
        Binding("g", "scroll_home", "Start", id="transcript.pager_start"),
        Binding("G", "scroll_end", "End", id="transcript.pager_end"),
    ]


class Pager(CloseOnceScreen):
    """Shows the file `log` if it can be read, and otherwise the display's body."""

    DEFAULT_CSS = """
    Pager {
        background: $background;
        & > Static { height: 1; padding: 0 1; background: $surface; text-wrap: nowrap; text-overflow: ellipsis; }
        & > #title { text-style: bold; }
        & > #keys { color: $text-muted; }
    }
    """
    AUTO_FOCUS = "_Text"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash,ctrl+f", "search", "Search", id="transcript.pager_search"),
        Binding("c", "copy", "Copy", id="transcript.pager_copy"),
        Binding("escape,q", "close", "Close", id="transcript.pager_close"),
    ]

    def __init__(
        self, display: Display, palette: Palette, log: Path | None = None, *, copy_on_select: bool = True
    ) -> None:
        super().__init__()
        self._display = display
        self._file: BinaryIO = BytesIO(display.body.encode(errors="replace"))
        if log:
            with contextlib.suppress(OSError):
                self._file = log.open("rb")
        self._text = _Text(palette, copy_on_select=copy_on_select)
        self._text.window.following = False
        self._text.sheet.reset(pages(self._file, display))

    def compose(self) -> ComposeResult:
        yield Static(one_line(f"{tr(self._display.verb)} {self._display.subject}"), id="title", markup=False)
        yield self._text
        yield Static(tr("↑↓ scroll · g start · G end · / search · c copy · esc close"), id="keys")

    def on_unmount(self) -> None:
        self._file.close()

    def action_search(self) -> None:
        self._text.open_search()

    def action_copy(self) -> None:
        if self._text.copy_selection():
            return
        if self._file.seek(0, 2) > _STYLED_BYTES:
            self.notify(tr("This is too long to copy whole. Select a part with the mouse."), severity="warning")
        else:
            self._file.seek(0)
            self._text.copy(settled(self._file.read().decode(errors="replace")))
