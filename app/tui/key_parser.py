"""Textual's reader of terminal input, taught what it gets wrong."""

import re
import select
import sys
from collections.abc import Iterable

from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.events import Key, Paste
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
_CONTROL_KEYS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f]|\x1b(?!\[[\d;]*m)")
# Between two reads of the terminal nobody types on past Enter or Tab, or ten lines, or a thousand characters.
_PASTED = re.compile(r"\r[^\r]|\t[^\t\r]|\A(?:.*\n){10}|\A(?s:.){1000}")
_MOST_TYPED_AHEAD = 32
"""Characters. The terminal keeps no times, but nobody types more while Jace starts."""
_KEY_SECONDS = 0.05


class KeyParser(XTermParser):
    """Pastes skip Textual's parser, which is slow over a long one and takes what follows an escape in it for keys."""

    _paste: list[str] | None = None
    """The pieces so far, inside a bracketed paste."""
    _tail = ""
    """The end of the last read, where a paste's marker may have begun."""

    def feed(self, data: str) -> Iterable[Message]:
        marker = BRACKETED_PASTE_START if self._paste is None else BRACKETED_PASTE_END
        _, marked, rest = (self._tail + data).partition(marker)
        piece = data[: len(data) - len(rest)]
        self._tail = "" if marked else (self._tail + data)[-len(marker) :]
        if self._paste is None:
            yield from [Burst(piece)] if self._is_paste(piece) else super().feed(piece)
            self._paste = [] if marked else None
        else:
            self._paste.append(piece)
            if marked:
                text, self._paste = "".join(self._paste).removesuffix(marker), None
                yield from (Paste(text) for _ in super().feed(marker))
        if rest:
            yield from self.feed(rest)

    def _is_paste(self, data: str) -> bool:
        within_sequence = self._timeout_time is not None
        return not within_sequence and bool(_PASTED.search(data)) and not _CONTROL_KEYS.search(data)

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


class PosixKeyParser(KeyParser):
    """Until the App takes the terminal over, the terminal turns Enter into the line feed that Ctrl+J sends."""

    def __init__(self, debug: bool = False) -> None:
        super().__init__(debug)
        self._typed_ahead = bool(select.select([0], [], [], 0)[0])

    def feed(self, data: str) -> Iterable[Message]:
        if not self._typed_ahead:
            return super().feed(data)
        self._typed_ahead, data = False, data.replace("\n", "\r")
        if len(data) > _MOST_TYPED_AHEAD:
            return super().feed(data)
        # The keys come all at once, which the prompt would take for a paste.
        messages = [message for character in data for message in KeyParser.feed(self, character)]
        for earlier, message in enumerate(reversed(messages)):
            message.time -= earlier * _KEY_SECONDS
        return messages
