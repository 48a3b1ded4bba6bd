"""Cuts a response's bytes into JSON events.

The SDK's own reader fails on an empty keep-alive event, and drops a plain JSON answer without a word.
"""

from collections.abc import Iterator
from typing import Any

from jace.agent_core.events.data import parse_json
from jace.agent_core.llm.failures import Failure

_FIELDS = (b":", b"event:", b"id:", b"retry:")
# Some servers send no blank line after an event, so a short one is taken as soon as it parses.
_EAGER_LINES = 20


class EventStream:
    def __init__(self) -> None:
        self.done = False
        self._streamed = False
        self._line = bytearray()
        self._data: list[bytes] = []
        self._is_error = False
        self._plain: list[bytes] = []

    def add(self, chunk: bytes) -> Iterator[Any]:
        self._line += chunk
        if b"\n" in chunk:
            *lines, self._line = self._line.split(b"\n")
            for line in lines:
                yield from self._read(bytes(line).removeprefix(b"\xef\xbb\xbf").strip())

    def end(self) -> Iterator[Any]:
        """What is left: a last event with no line end, or a body that was no stream at all."""
        yield from self.add(b"\n\n")
        if self._plain and not self.done:
            text = b"\n".join(self._plain).decode(errors="replace")
            try:
                event = parse_json(text)
            except ValueError:
                if self._streamed or text.startswith(("{", "[")):
                    raise Failure(text, kind="broken") from None
                raise Failure(f"the answer is not from a model API: {text}", kind="missing") from None
            yield event[0] if isinstance(event, list) and event else event

    def _read(self, line: bytes) -> Iterator[Any]:
        if self.done:
            return
        if line.startswith((b"data:", b"error:")):
            self._streamed = True
            name, _, data = line.partition(b":")
            if data := data.strip():
                self._data.append(data)
                self._is_error = name == b"error"
                self.done = self._data == [b"[DONE]"]
                if len(self._data) <= _EAGER_LINES and not self.done:
                    yield from self._take(whole=False)
        elif not line and self._data:
            yield from self._take(whole=True)
        elif line and not line.startswith(_FIELDS):
            self._plain.append(line)

    def _take(self, *, whole: bool) -> Iterator[Any]:
        text = b"".join(self._data).decode(errors="replace")
        try:
            event = parse_json(text, strict=False)
        except ValueError:
            if whole:
                raise Failure(f"it sent an event that is not JSON: {text}", kind="broken") from None
            return
        self._data = []
        if event:
            yield {"error": event} if self._is_error else event
