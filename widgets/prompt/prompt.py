"""The multi-line prompt."""

from collections.abc import Sequence
from typing import ClassVar, cast

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets.text_area import Document, Edit, EditResult, Location

from jace.agent_core.events import Event, StatusChanged
from jace.agent_core.text import one_line
from jace.widgets.editor import Editor, clean
from jace.widgets.prompt.folds import Folds

_BORDER_LINES = 2


class Prompt(Editor):
    """`text` is what shows, with a label for each folded paste; `message` is what would be sent."""

    DEFAULT_CSS = """
    Prompt {
        height: auto;
        border-title-align: right;
        & > .prompt--fold { color: $primary; text-style: underline; }
    }
    """
    COMPONENT_CLASSES: ClassVar[set[str]] = {"prompt--fold"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+t", "unfold", "Unfold a paste to edit it", id="prompt.unfold"),
        Binding("ctrl+d", "delete_or_quit", "Quit, on an empty prompt", id="prompt.quit"),
    ]

    def __init__(self, max_lines: int, folds: Folds | None = None) -> None:
        self._folds = folds or Folds(max_lines, 1000)
        super().__init__(placeholder="Ask for a change.  / commands  @ files  ! shell")
        self.styles.max_height = max_lines + _BORDER_LINES
        self.enter_pressed = super().submit
        """Called at once, not posted, so that keys typed ahead find the prompt as Enter left it."""

    @property
    def message(self) -> str:
        return self._folds.unfold(self.text)

    @property
    def has_folds(self) -> bool:
        return any(self._folds.spans(self.text))

    @property
    def cursor(self) -> int:
        """As an index into `text`."""
        return cast(Document, self.document).get_index_from_location(self.cursor_location)

    def apply(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, StatusChanged):
                self.border_title = Content(one_line(event.permissions))
                self.set_class(event.permissions == "auto", "-unguarded")

    def submit(self) -> None:
        self.enter_pressed()

    def paste(self, text: str) -> None:
        self.type(self._folds.fold(text))

    def put(self, text: str, start: int, end: int) -> None:
        """Replace `self.text[start:end]`, and leave the cursor after it."""
        locate = cast(Document, self.document).get_location_from_index
        self.replace(text, locate(start), locate(end), maintain_selection_offset=False)

    def show(self, message: str) -> None:
        """Replace everything, in a way that undo takes back."""
        self.put(self._folds.refold(clean(message)), 0, len(self.text))

    def restore(self, message: str) -> None:
        """Put back a message that was not sent, before whatever was typed since."""
        self.put(self._folds.refold(clean(message)) + "\n" * bool(self.text), 0, 0)
        self.move_cursor(self.document.end)

    def edit(self, edit: Edit) -> EditResult:
        """A label changes only as a whole, or its paste would be dropped unnoticed."""
        top, bottom = edit.top, edit.bottom
        if around := self._label_around(bottom):
            top, bottom = around[1] if top == bottom else top, around[1]
        if around := self._label_around(top):
            top = around[0]
        return super().edit(Edit(edit.text, top, bottom, edit.maintain_selection_offset))

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        for start, end in self._folds.spans(line.plain):
            line.stylize(self.get_component_rich_style("prompt--fold", partial=True), start, end)
        return line

    def action_unfold(self) -> None:
        """The paste at or before the cursor, or else the first."""
        text, cursor = self.text, self.cursor
        if spans := list(self._folds.spans(text)):
            start, end = max((span for span in spans if span[0] <= cursor), default=spans[0])
            self.put(self._folds.unfold(text[start:end]), start, end)
            self.call_after_refresh(self.scroll_cursor_visible)

    async def action_delete_or_quit(self) -> None:
        if self.text:
            self.action_delete_right()
        else:
            await self.app.run_action("quit")

    def on_click(self, event: events.Click) -> None:
        if self._label_around(self.get_target_document_location(event)):
            self.action_unfold()

    def on_text_area_changed(self) -> None:
        if self.has_class("-drafting") != bool(self.text):
            self.toggle_class("-drafting")

    def _label_around(self, location: Location) -> tuple[Location, Location] | None:
        row, column = location
        spans = self._folds.spans(self.document[row]) if row < self.document.line_count else ()
        return next((((row, start), (row, end)) for start, end in spans if start < column < end), None)
