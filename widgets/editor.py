"""A text box in which Enter submits, and pasted text never does."""

from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.timer import Timer
from textual.widgets import TextArea

from jace.agent_core.text import printable

# Without bracketed paste, a paste is only keys that come faster than fingers can press them.
_PASTE_STARTS = 0.015
_PASTE_ENDS = 0.15


class Editor(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+j,shift+enter,alt+enter,shift+\r", "break_line")]

    @dataclass
    class Submitted(Message):
        text: str

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        super().__init__(text, highlight_cursor_line=False, placeholder=placeholder)
        self.cursor_blink = False
        self.match_cursor_bracket = False
        self._pending_enter: Timer | None = None
        self._last_key = ""
        self._last_time = 0.0
        self._pasting = False

    def action_break_line(self) -> None:
        self._type("\n")

    def submit(self) -> None:
        self.post_message(self.Submitted(self.text))

    async def _on_key(self, event: events.Key) -> None:
        gap, previous = event.time - self._last_time, self._last_key
        self._last_key, self._last_time = event.key, event.time
        self._pasting = self._pasting and gap < _PASTE_ENDS
        is_text = event.is_printable or event.key in ("enter", "ctrl+j", "tab")
        self._settle_enter(pasted=is_text and gap < _PASTE_STARTS)
        if self._pasting and event.key == "ctrl+j" and previous == "enter":
            pass  # the second half of CRLF
        elif self._pasting and event.key in ("enter", "tab"):
            self._type("\n" if event.key == "enter" else "\t")
        elif event.key == "enter":
            self._pending_enter = self.set_timer(_PASTE_STARTS, lambda: self.call_later(self._settle_enter))
        elif not await self._run_binding(event.key):
            return
        event.stop()
        event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self._settle_enter()
        self._type(printable(event.text.replace("\r\n", "\n").replace("\r", "\n")))

    async def _run_binding(self, key: str) -> bool:
        # Textual runs a binding only once its key has bubbled to the App, by when later letters are already in.
        bindings = self._bindings.key_to_bindings.get(key)
        return bool(bindings and await self.app.run_action(bindings[0].action, self))

    def _settle_enter(self, pasted: bool = False) -> None:
        if self._pending_enter is None:
            return
        self._pending_enter.stop()
        self._pending_enter = None
        if pasted:
            self._pasting = True
            self._type("\n")
        else:
            self.submit()

    def _type(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)
