"""The transcript widget: takes in events, and lets the keyboard and the mouse open blocks."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Static

from jace.agent_core.events import MAIN, AssistantMessage, Event
from jace.agent_core.events.context import Compacted, replaced
from jace.agent_core.events.display import Report
from jace.agent_core.text.language import marked, tr
from jace.themes.palette import Palette
from jace.widgets.overlay import CloseOnceScreen
from jace.widgets.render.lines import Line, fill, ink, width_of
from jace.widgets.transcript.builder import TranscriptBuilder
from jace.widgets.transcript.notes import CompactionCard, ReportEntry
from jace.widgets.transcript.reader import Reader
from jace.widgets.transcript.sheet import Place
from jace.widgets.transcript.text_store import TextStore


class ReplacedScreen(CloseOnceScreen):
    """A full screen for what a compression replaced."""

    DEFAULT_CSS = """
    ReplacedScreen {
        background: $background;
        & > Static { height: 1; padding: 0 1; background: $surface; text-wrap: nowrap; text-overflow: ellipsis; }
    }
    """
    AUTO_FOCUS = "Transcript"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close")]

    def __init__(self, transcript: Widget) -> None:
        super().__init__()
        self._transcript = transcript

    def compose(self) -> ComposeResult:
        yield Static("[b]" + tr("What the summary replaced"))
        yield self._transcript
        yield Static("[$text-muted]" + tr("↑↓ move · enter open · → read in full · esc close"))


_MARKER = marked("new output")


class Transcript(Reader, can_focus=True):
    """One agent's conversation, as quick with 10,000 entries as with ten.

    With `blob_path`, the pager shows a command's whole log; without, what the model got of it.
    """

    # None is a letter, because typing goes back to the prompt.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,ctrl+up", "move(-1)", "Previous block", id="transcript.previous"),
        Binding("down,ctrl+down", "move(1)", "Next block", id="transcript.next"),
        Binding("enter,space", "fold", "Open or fold", id="transcript.fold"),
        Binding("right", "read", "Read in full", id="transcript.read"),
        Binding("ctrl+y", "copy", "Copy the block", id="transcript.copy"),
        Binding("escape", "leave", "Back to the prompt", id="transcript.leave"),
    ]
    search_step = -1

    def __init__(
        self,
        palette: Palette,
        read_blob: Callable[[str], str],
        *,
        blob_path: Callable[[str], Path] | None = None,
        read_log: Callable[[], Awaitable[Sequence[Event]]] | None = None,
        agent_id: str = MAIN,
        copy_on_select: bool = True,
        id: str | None = None,
    ) -> None:
        super().__init__(palette, copy_on_select=copy_on_select, id=id)
        self._builder = TranscriptBuilder(self.sheet, TextStore(read_blob), agent_id)
        self._read_blob, self._blob_path, self._read_log = read_blob, blob_path, read_log
        self._cursor: int | None = None
        self._unseen = False
        self._came_from: Widget | None = None

    @property
    def is_empty(self) -> bool:
        return self.sheet.neighbour(-1, 1) is None

    def apply(self, events: Sequence[Event]) -> None:
        """Take in events. Drawing waits for the next frame, except for the end of a reply."""
        changes, generation = self.sheet.changes, self.sheet.generation
        for event in events:
            self._builder.apply(event)
        if self.sheet.generation != generation:
            self.window.following, self._cursor, self.places = True, None, []
            self.rewrapped()
        if self.sheet.changes != changes:
            self._unseen = True
            if self.is_attached and any(isinstance(event, AssistantMessage) for event in events):
                self.call_later(self.draw)
            else:
                self.draw_soon()

    def show(self, report: Report) -> None:
        """Add text that is not part of the session, such as an error of the screen's own."""
        self._builder.add(ReportEntry(report))
        self.window.following = True
        self.draw_soon()

    def release(self) -> None:
        """Let go of all entries. The garbage collector does not free a removed widget that it was told to pass over."""
        self.sheet.reset()
        self._builder, self.places = TranscriptBuilder(self.sheet, TextStore(self._read_blob), MAIN), []

    def toggle_all(self) -> None:
        """Open every block; the next call folds them again."""
        self.sheet.toggle_all()
        self.select(None)

    def browse(self) -> None:
        """Take the keyboard for moving between blocks, until Esc or typing gives it back."""
        if self.screen.focused is not self and not self.is_empty:
            self._came_from, self._cursor = self.screen.focused, None
            self.screen.set_focus(self)

    def copy_selection(self) -> bool:
        """Copy the selection. While browsing, the block at the cursor counts as selected."""
        if super().copy_selection():
            return True
        if self.has_focus:
            self.action_copy()
            self.action_leave()
            return True
        return False

    def clicked(self, place: Place) -> None:
        if self._unseen and place == self.places[-1]:
            self.action_scroll_end()
        elif place.line >= 0:
            self._cursor = place.entry
            if place.line == self.sheet.drawing(place.entry).more:
                self.action_read()
            elif place.line == 0:
                self.action_fold()

    def rows(self) -> list[Line]:
        rows = super().rows()
        if self.has_focus:
            self._mark_cursor(rows)
        self._unseen &= not self.window.following
        if self._unseen and rows:
            marker = Segment(
                f" ↓ {tr(_MARKER)} ", ink(self.sheet.draw_style.palette.accent, bold=True) + Style(reverse=True)
            )
            room = max(0, self.sheet.draw_style.width + 1 - width_of([marker]))
            rows[-1] = [*Segment.adjust_line_length(rows[-1], room), marker]
        return rows

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.draw()

    def on_key(self, event: events.Key) -> None:
        bound = self.screen.active_bindings.get(event.key)
        if event.is_printable and not (bound and bound.node is self and self.screen.focused is self):
            self._hand_over(event, events.Key(event.key, event.character))

    def on_paste(self, event: events.Paste) -> None:
        self._hand_over(event, events.Paste(event.text))

    def action_leave(self) -> None:
        if self._came_from:
            self.screen.set_focus(self._came_from)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "leave" or self._came_from is not None

    def action_scroll_end(self) -> None:
        self._cursor = None
        super().action_scroll_end()

    def action_move(self, step: int) -> None:
        if self._cursor is None or not self.places:
            return
        sheet, window = self.sheet, self.window
        edge = self.places[0 if step < 0 else -1]
        if edge.entry == self._cursor and (edge.line > 0 if step < 0 else edge.line < sheet.span(edge.entry)[-1]):
            # The rest of a tall block comes before the next block.
            window.scroll(step * max(1, window.height // 4))
        elif (index := sheet.neighbour(self._cursor, step)) is not None:
            self._cursor = index
            if len(sheet.span(index)) <= window.height:
                window.reveal(index)
            elif not any(place.entry == index and place.line >= 0 for place in self.places):
                window.scroll(step * max(2, window.height // 4))
        self.draw()

    def action_fold(self) -> None:
        if self._cursor is not None and (entry := self.sheet.entries[self._cursor]).foldable:
            self.sheet.touch(*entry.toggle())
            if not entry.hidden:
                self.window.reveal(entry.index)
            self.select(None)

    def action_read(self) -> None:
        from jace.widgets.pager import Pager

        if self._cursor is None:
            return
        if isinstance(entry := self.sheet.entries[self._cursor], CompactionCard):
            self._read_replaced(entry.event)
        else:
            display = entry.in_full()
            log = self._blob_path(display.log) if display.log and self._blob_path else None
            self.app.push_screen(Pager(display, self.sheet.draw_style.palette, log, copy_on_select=self.copy_on_select))

    def action_copy(self) -> None:
        if self._cursor is not None:
            entry = self.sheet.entries[self._cursor]
            self.copy(entry.in_full().body or entry.source())

    @work(group="replaced", exclusive=True)
    async def _read_replaced(self, card: Compacted) -> None:
        earlier = Transcript(
            self.sheet.draw_style.palette,
            self._read_blob,
            blob_path=self._blob_path,
            read_log=self._read_log,
            agent_id=card.agent_id,
            copy_on_select=self.copy_on_select,
        )
        log = await self._read_log() if self._read_log else ()
        earlier.apply(replaced(card, lambda: log))
        earlier.window.following = earlier._unseen = False
        await self.app.push_screen(ReplacedScreen(earlier))

    def _hand_over(self, event: events.Event, again: events.Event) -> None:
        if self._came_from:
            event.stop()
            self.action_leave()
            again.stop()
            self._came_from.post_message(again)

    def _mark_cursor(self, rows: list[Line]) -> None:
        entries, draw_style = self.sheet.entries, self.sheet.draw_style
        in_view = sorted({place.entry for place in self.places if place.line >= 0})
        if self._cursor not in in_view:
            foldable = [index for index in in_view if entries[index].foldable]
            self._cursor = (foldable or in_view)[-1] if in_view else None
        for y, place in enumerate(self.places):
            if place.entry == self._cursor and place.line >= 0:
                line = rows[y][1:]
                if place.line == 0 and entries[place.entry].foldable:
                    line = fill(line, draw_style.width, draw_style.palette.selection)
                rows[y] = [Segment("▎", ink(draw_style.palette.accent)), *line]
