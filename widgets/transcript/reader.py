"""A sheet that can be searched, selected with the mouse, and copied from."""

import re

from rich.style import Style
from textual import events, work

from jace.themes.palette import Palette
from jace.widgets.clipboard import copy
from jace.widgets.render.lines import Line, paint, text_of
from jace.widgets.transcript.entry import Entry
from jace.widgets.transcript.selection import FAR, Spot, Stretch, column_at, word_at
from jace.widgets.transcript.sheet_view import SheetView
from jace.widgets.transcript.window import Place

# No colours, so that every theme and NO_COLOR show them.
_SELECTED = Style(reverse=True)
_FOUND = Style(bold=True, underline=True)


class Reader(SheetView):
    search_step = 1
    """1 searches from the top, and -1 from the newest entry."""

    def __init__(self, palette: Palette, *, copy_on_select: bool, id: str | None = None) -> None:
        super().__init__(palette, id=id)
        self.copy_on_select = copy_on_select
        self.selection: Stretch | None = None
        self.sought: re.Pattern[str] | None = None
        self._pressed: Spot | None = None
        self._peeked: Entry | None = None

    def open_search(self) -> None:
        from jace.widgets.transcript.search import SearchBar

        if self.screen.is_active:
            self.app.push_screen(SearchBar(self))

    def copy_selection(self) -> bool:
        """Copy what is selected and let go of it. Returns whether there was anything."""
        text = self.selection.source(self.sheet) if self.selection else ""
        self.select(None)
        if text:
            self.copy(text)
        return bool(text)

    @work(group="copy", exclusive=True)
    async def copy(self, text: str) -> None:
        outcome = await copy(text, self.app.copy_to_clipboard)
        self.notify(outcome.message, severity="information" if outcome.sure else "warning", markup=False)

    def select(self, stretch: Stretch | None) -> None:
        self.selection = stretch
        self.draw()

    def expose(self, entry: Entry, start: int, end: int) -> None:
        """Open an entry at a part of its source, scroll there and select it. The one before folds again."""
        sheet = self.sheet
        for changed, peek in ((self._peeked, None), (entry, start)):
            if changed is not None:
                changed.peek = peek
                if self._holds(changed):
                    sheet.touch(changed)
        self._peeked = entry
        if self._holds(entry) and not entry.hidden:
            source_map = sheet.source_map(entry.index)
            first, last = source_map.point(start), source_map.point(end - 1)
            self.window.centre(Place(entry.index, first[0]))
            self.select(Stretch(Spot(entry.index, *first), Spot(entry.index, last[0], last[1] + 1)))

    def clicked(self, place: Place) -> None:
        """Told of a click that was no drag."""

    def rewrapped(self) -> None:
        self.selection = self._pressed = None

    def row(self, place: Place) -> Line:
        line = super().row(place)
        if self.sought:
            for match in self.sought.finditer(text_of(line)):
                line = paint(line, *match.span(), _FOUND)
        if self.selection and (columns := self.selection.columns(*place)):
            line = paint(line, *columns, _SELECTED)
        return line

    def focus_on_click(self) -> bool:
        # The mouse leaves the keyboard with the prompt.
        return False

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == 1 and self.places:
            self.select(None)
            self._pressed = self._spot(event)
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed is None:
            return
        if not event.button:
            # The button came up somewhere that never told us, such as outside the terminal.
            self._pressed = None
            self.release_mouse()
            return
        y = event.y - self.gutter.top
        if self.selection and not 0 < y < self.window.height:
            self.window.scroll(-1 if y <= 0 else 1)
            self.draw()
        if (spot := self._spot(event)) != self._pressed or self.selection:
            start, end = sorted((self._pressed, spot))
            self.select(Stretch(start, end._replace(column=end.column + 1)))

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        pressed, self._pressed = self._pressed, None
        if pressed is not None:
            if self.selection:
                self._selected()
            elif 0 <= (y := event.y - self.gutter.top) < len(self.places):
                self.clicked(self.places[y])

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and self.places and (spot := self._spot(event)).line >= self._first_text_line(spot):
            start, end = word_at(super().row(Place(*spot[:2])), min(spot.column, self.size.width))
            if start < end:
                self.select(Stretch(spot._replace(column=start), spot._replace(column=end)))
                self._selected()

    def _first_text_line(self, spot: Spot) -> int:
        """Two clicks on the head of a block open and fold it."""
        return int(self.sheet.entries[spot.entry].foldable)

    def _selected(self) -> None:
        if self.copy_on_select and self.selection and (text := self.selection.source(self.sheet)):
            self.copy(text)

    def _spot(self, event: events.MouseEvent) -> Spot:
        y = event.y - self.gutter.top
        place = self.places[max(0, min(y, len(self.places) - 1))]
        return Spot(
            *place, FAR if y >= len(self.places) else column_at(super().row(place), event.x - self.gutter.left - 1)
        )

    def _holds(self, entry: Entry) -> bool:
        return self.sheet.entries[entry.index : entry.index + 1] == [entry]
