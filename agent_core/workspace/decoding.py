"""Turning a program's bytes into clean text as they arrive."""

import codecs
import os
import re

from jace.agent_core.settings.charset import decode_mixed
from jace.agent_core.text import count, printable, with_line_feeds
from jace.agent_core.workspace.encoding import has_controls

_PLAIN = bytes([9, 10, *range(32, 127)])
_UNFINISHED = re.compile(r"(?:\r|\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[()*+])?)\Z")
_TEXT_LINES = re.compile(rb"(?:[\t -~]{4,}\r?\n+)*")
_HELD = 4096


class OutputDecoder:
    """A character, escape or line end that is split between two reads waits for its other half."""

    def __init__(self, code_page: str = "oem" if os.name == "nt" else "") -> None:
        """`code_page` is for what is not UTF-8. Without one, it is guessed."""
        self._code_page = code_page
        self._bytes = b""
        self._text = ""
        self._binary = 0

    def decode(self, data: bytes, final: bool = False) -> str:
        if not (self._bytes or self._text or self._binary or data.translate(None, _PLAIN)):
            return data.decode()
        text, self._text = self._text + self._characters(self._bytes + data, final), ""
        if final:
            text += self._describe_binary()
        elif unfinished := _UNFINISHED.search(text, max(0, len(text) - _HELD)):
            text, self._text = text[: unfinished.start()], unfinished[0]
        return printable(with_line_feeds(text).replace("\0", "\n"))

    def _characters(self, data: bytes, final: bool) -> str:
        self._bytes = b""
        try:
            text, used = codecs.utf_8_decode(data, "strict", final)
        except UnicodeDecodeError:
            return self._count_binary(data) if self._binary or has_controls(data, 0.02) else self._legacy(data, final)
        if has_controls(data, 0.34):
            return self._count_binary(data)
        self._bytes = data[used:]
        return self._describe_binary() + text

    def _count_binary(self, data: bytes) -> str:
        lines = _TEXT_LINES.match(data)
        before = lines[0] if lines and not self._binary else b""
        self._binary += len(data) - len(before)
        return before.decode()

    def _describe_binary(self) -> str:
        length, self._binary = self._binary, 0
        return f"[{count(length, 'byte')} of binary output]\n" if length else ""

    def _legacy(self, data: bytes, final: bool) -> str:
        end = data.rfind(b"\n") + 1
        if not final and len(data) - end < _HELD:
            data, self._bytes = data[:end], data[end:]
        return decode_mixed(data, self._code_page)
