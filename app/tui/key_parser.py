"""Textual's reader of terminal input, taught what it gets wrong."""

import re
import sys
from collections.abc import Iterable

from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.events import Key
from textual.message import Message

from jace.widgets.editor import Burst

_ENTERS = {
    "\x1b\r": "alt+enter",
    "\x1b[13;2u": "shift+enter",
    "\x1b[13;3u": "alt+enter",
    "\x1b[27;2;13~": "shift+enter",
    "\x1b[27;3;13~": "alt+enter",
}
_COMMITTED_TEXT = re.compile(r"\x1b\[[\d:]*;[\d:]*;(\d+(?::\d+)+|\d{4,})u")
_UNFINISHED = re.compile(r"\x1b\[[\d:;]+")
_CONTROL_KEYS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
# Nobody types on past an Enter, or ten lines, or a thousand characters, between two reads of the terminal.
_PASTED = re.compile(r"\r[^\r]|\A(?:.*\n){10}|\A(?s:.){1000}")


class KeyParser(XTermParser):
    _bracketed = False
    _tail = ""

    def feed(self, data: str) -> Iterable[Message]:
        """An unmarked paste skips the parser: as one event for each key, a long one would take minutes."""
        recent = self._tail + data
        self._tail = recent[-len(BRACKETED_PASTE_START) :]
        opened, closed = recent.rfind(BRACKETED_PASTE_START), recent.rfind(BRACKETED_PASTE_END)
        within_sequence = self._bracketed or self._timeout_time is not None
        if opened != closed:
            self._bracketed = opened > closed
        if not within_sequence and _PASTED.search(data) and not _CONTROL_KEYS.search(data):
            return [Burst(data)]
        return super().feed(data)

    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[Key]:
        if sequence in _ENTERS:
            yield Key(_ENTERS[sequence], None)
        elif committed := _COMMITTED_TEXT.fullmatch(sequence):
            # Textual would name each character after the key that committed it, which may be Enter.
            for code in committed[1].split(":"):
                if len(code) < 8 and int(code) <= sys.maxunicode:
                    yield from super()._sequence_to_key_events(chr(int(code)))
        elif not _UNFINISHED.fullmatch(sequence):  # Textual's pattern takes cubic time to turn these down.
            yield from super()._sequence_to_key_events(sequence, alt)
