"""The multi-line prompt, in which a short label stands for each large paste."""

import re
from collections.abc import Iterator, Sequence
from typing import ClassVar, cast

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets.text_area import Document, Edit, EditResult, Location

from jace.agent_core.events import Event, StatusChanged
from jace.agent_core.text import one_line
from jace.agent_core.text.language import plural, tr
from jace.widgets.clicking import clickable
from jace.widgets.editor import Editor, clean

_LABEL = re.compile(r"\[\w+ \d+\W ?[\d,]+ \w+\]")
"""The shape of a fold's label, in either language."""


class Folds:
    """Large pastes, each kept aside while a short label stands for it in the prompt."""

    def __init__(self, most_lines: int, most_characters: int) -> None:
        self._most_lines = most_lines
        self._most_characters = most_characters
        self._texts: dict[str, str] = {}

    def fold(self, text: str, tolerance: int = 1) -> str:
        """A label for the text, or the text itself if it is within `tolerance` times the limits."""
        lines = text.count("\n") + (not text.endswith("\n"))
        if lines <= self._most_lines * tolerance and len(text) <= self._most_characters * tolerance:
            return text
        size = (
            plural("{n} line", "{n} lines", lines)
            if lines > 1
            else plural("{n} character", "{n} characters", len(text))
        )
        known = next((label for label, folded in self._texts.items() if folded == text), None)
        label = known or tr("[Paste {number}: {size}]", number=len(self._texts) + 1, size=size)
        self._texts[label] = text
        return label

    def refold(self, message: str) -> str:
        """A message that comes back to the prompt, with labels again for the pastes in it."""
        for label, text in reversed(self._texts.items()):
            message = message.replace(text, label)
            # Sending took the blank space off the end.
            if (kept := text.rstrip()) and message.endswith(kept):
                message = message.removesuffix(kept) + label
        if not any(self.spans(message)):
            return self.fold(message, tolerance=10)
        return message

    def unfold(self, text: str) -> str:
        return _LABEL.sub(lambda label: self._texts.get(label[0], label[0]), text)

    def spans(self, line: str) -> Iterator[tuple[int, int]]:
        return (label.span() for label in _LABEL.finditer(line) if label[0] in self._texts)


_BORDER_LINES = 2


class Prompt(Editor):
    """The prompt. `text` is what shows, with a label for each folded paste; `message` is what would be sent."""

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
        super().__init__(placeholder=tr("Ask for a change.  / commands  @ files  ! shell"))
        self.auto_links = False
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
        """The cursor's place, as an index into `text`."""
        return cast(Document, self.document).get_index_from_location(self.cursor_location)

    def apply(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, StatusChanged):
                self.border_title = clickable(Content(one_line(event.permissions_shown)), "command", "/permissions")
                self.set_class(event.permissions == "auto" or event.approves_all, "-unguarded")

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
        self.put(self._folds.refold(clean(message)) + ("\n" if self.text else ""), 0, 0)
        self.move_cursor(self.document.end)

    def edit(self, edit: Edit) -> EditResult:
        """Apply an edit. A label changes only as a whole, or its paste would be dropped unnoticed."""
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
        """Unfold the paste at or before the cursor, or else the first."""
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
