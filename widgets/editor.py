"""A text box in which Enter submits, and pasted text never does."""

import asyncio
from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.timer import Timer
from textual.widget import Widget

from jace.agent_core.text import printable
from jace.widgets.textual_fixes import Burst, FixedTextArea, after, bindings_for

# Without bracketed paste, a paste is only keys that come faster than fingers can press them.
_PASTE_STARTS = 0.015
_PASTE_ENDS = 0.15
_SPACING = {"enter": "\r", "ctrl+j": "\n", "tab": "\t"}


def clean(text: str) -> str:
    """Text from outside, as an editor can hold it."""
    return printable(text.replace("\r\n", "\n").replace("\r", "\n"))


def text_of_key(key: events.Key) -> str:
    """The text that a key types. Unlike `is_printable`, it includes the ideographic space and emoji joiners."""
    return _SPACING.get(key.key) or printable(key.character or "")


class Editor(FixedTextArea):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+j,shift+enter", "break_line", "New line", id="prompt.newline"),
        Binding("alt+enter", "break_line", show=False),
    ]

    _coloured: tuple[object, object] | None = None

    @dataclass
    class Submitted(Message):
        text: str

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        super().__init__(text, highlight_cursor_line=False, placeholder=placeholder)
        self.cursor_blink = False
        self.match_cursor_bracket = False
        self.key_owners: list[DOMNode] = [self]
        """Whose bindings run the moment that a key arrives, in this order."""
        self._last_time = 0.0
        self._quick_keys = ""
        self._pending_enter: Timer | None = None
        self._pasting = False
        self._gathered: list[str] = []
        self._gathering: Timer | None = None

    def action_break_line(self) -> None:
        self.type("\n")

    def submit(self) -> None:
        self.post_message(self.Submitted(self.text))

    def type(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)

    def paste(self, text: str) -> None:
        self.type(text)

    async def catch_up(self) -> None:
        """Wait until every key and paste that it was sent has had its effect."""
        done = asyncio.Event()
        if all(map(self.call_later, (self._settle_enter, self._flush, done.set))):
            await done.wait()

    def render_lines(self, crop: Region) -> list[Strip]:
        # An input method opens its window at the terminal's cursor, which Textual leaves behind when the box moves.
        if self.has_focus:
            self.app.cursor_position = self.cursor_screen_offset
        # TextArea would work its colours out anew for every key, which is a quarter of an echo.
        colours = self.theme, self.rich_style
        if self._coloured == colours:
            return Widget.render_lines(self, crop)
        self._coloured = colours
        return super().render_lines(crop)

    def notify_style_update(self) -> None:
        self._coloured = None
        super().notify_style_update()

    async def on_key(self, event: events.Key) -> None:
        text = text_of_key(event)
        self._note_arrival(event.time, is_text=bool(text))
        if self._pasting and text:
            self._gather(text)
        elif event.key == "enter":
            self._pending_enter = after(self, _PASTE_STARTS, lambda: self.call_later(self._settle_enter))
        elif await self._run_binding(event.key):
            self._quick_keys = ""
        elif text and event.key not in _SPACING:
            self._quick_keys += text
            self.type(text)
        else:
            return
        event.stop()
        event.prevent_default()

    async def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self._note_arrival(event.time, is_text=isinstance(event, Burst))
        if isinstance(event, Burst):
            self._gather(event.text)
        else:
            self.paste(clean(event.text))

    async def _run_binding(self, key: str) -> bool:
        for owner in self.key_owners:
            for binding in bindings_for(owner, key):
                if await self.app.run_action(binding.action, owner):
                    return True
        return False

    def _note_arrival(self, time: float, is_text: bool) -> None:
        gap, self._last_time = time - self._last_time, time
        quick = is_text and gap < _PASTE_STARTS
        self._settle_enter(pasted=quick)
        self._pasting = self._pasting and gap < _PASTE_ENDS
        if not quick:
            self._quick_keys = ""
        if not (self._pasting and is_text):
            self._flush()

    def _settle_enter(self, pasted: bool = False) -> None:
        if self._pending_enter is None:
            return
        self._pending_enter.stop()
        self._pending_enter = None
        if pasted:
            self._gather("\r")
        else:
            self._quick_keys = ""
            self.submit()

    def _gather(self, text: str) -> None:
        # The first line of a paste was typed in before anything showed that it was one.
        (row, column), start = self.cursor_location, self._quick_keys
        if start and self.document[row][:column].endswith(start):
            self.delete((row, column - len(start)), (row, column))
            self._gathered.append(start)
        self._gathered.append(text)
        self._pasting, self._quick_keys = True, ""
        if self._gathering is None:
            self._gathering = self.set_interval(_PASTE_ENDS, lambda: self.call_later(self._flush))
        self._gathering.reset()

    def _flush(self) -> None:
        if self._gathering:
            self._gathering.stop()
            text, self._gathered, self._gathering = "".join(self._gathered), [], None
            self.paste(clean(text))
