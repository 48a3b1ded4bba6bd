"""A command's output, without secrets: its head and tail in memory, a capped log on disk, and samples of that log."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from jace.agent_core.text.decoding import OutputDecoder
from jace.agent_core.text.language import noted

LATEST_CHARACTERS = 4000
Mask = Callable[[str, bool], str]
"""Takes each piece of the output, and whether it is the last, and returns what may be passed on."""
_HEAD, _MIDDLE, _TAIL = 100_000, 600_000, 300_000
WHOLE_BYTES = _HEAD + _MIDDLE + _TAIL
_CHUNK = 1_000_000
_BEFORE, _AFTER = 1000, 1500
_MOST_HITS = 3000
"""The most hits for each error word in a chunk."""
_WORDS = [word.encode() for word in ("error", "fail", "panic", "exception", "not ok", "✖", "✘", "●", "错误", "失败")]
_DIGITS = b"0123456789"


class Excerpt:
    """The head and tail of a stretch of output, and how much lies between. Sizes are in bytes of UTF-8."""

    def __init__(self, size: int, first_line: int = 1, start: int = 0) -> None:
        self.start = start
        """Where it begins in the log."""
        self.last_line = self._first_line = first_line
        self.size = size
        self._head = self._tail = b""
        self._length = 0

    @property
    def shortened(self) -> bool:
        return self._length > self.size

    @property
    def end(self) -> int:
        return self.start + self._length

    @property
    def tail(self) -> str:
        return self._tail.decode(errors="ignore")

    def add(self, data: bytes) -> None:
        self._length += len(data)
        self.last_line += data.count(b"\n")
        self._head += data[: self.size - len(self._head)]
        self._tail = (self._tail + data[-self.size :])[-self.size :]

    def text(self) -> str:
        if not self.shortened:
            return self._head.decode()
        head, tail = self._head[: self.size // 3], self._tail[self.size // 3 :]
        if (end := head.rfind(b"\n") + 1) > len(head) // 2:
            head = head[:end]
        if (start := tail.find(b"\n") + 1) < len(tail) // 2:
            tail = tail[start:]
        before, after = head.decode(errors="ignore"), tail.decode(errors="ignore")
        left_out = self._length - len((before + after).encode())
        first = self._first_line + before.count("\n")
        last = max(first, self.last_line - after.count("\n") - 1)
        gap = noted("[{n:,} bytes left out, lines {first}-{last}]", n=left_out, first=first, last=last)
        return "\n".join([before.removesuffix("\n"), gap, after])


class Output:
    """A command's output, fed on one thread and read on another."""

    def __init__(self, log: Path, excerpt_bytes: int, log_bytes: int, mask: Mask = lambda text, _: text) -> None:
        self.log_complete = True
        self.latest = ""
        self._log = log
        self._log_room = log_bytes
        self._excerpt_bytes = excerpt_bytes
        self._decoder = OutputDecoder()
        self._mask = mask
        self._lock = threading.Lock()
        self._unread = Excerpt(excerpt_bytes)
        self._fresh = ""

    @property
    def unread(self) -> Excerpt:
        """The output that the model has not read. It is steady only once the output is whole."""
        return self._unread

    def feed(self, data: bytes, final: bool = False) -> None:
        if not (text := self._mask(self._decoder.decode(data, final), final)):
            return
        clean = text.encode()
        if self.log_complete:
            self._append(clean)
        with self._lock:
            self._unread.add(clean)
            self._fresh = (self._fresh + text[-LATEST_CHARACTERS:])[-LATEST_CHARACTERS:]
            self.latest = (self.latest + text[-LATEST_CHARACTERS:])[-LATEST_CHARACTERS:]

    def take_fresh(self) -> str:
        """For the screen: what has arrived since the last call; of a flood, the newest part."""
        with self._lock:
            fresh, self._fresh = self._fresh, ""
        return fresh

    def take_unread(self) -> Excerpt:
        """For the model: what has arrived since the last call."""
        with self._lock:
            unread = self._unread
            self._unread = Excerpt(self._excerpt_bytes, unread.last_line, unread.end)
            self._fresh = ""
        return unread

    def _append(self, data: bytes) -> None:
        # A full disk costs the log, not the command.
        written = False
        with contextlib.suppress(OSError):
            with self._log.open("ab") as file:
                file.write(data[: self._log_room])
            written = True
        self._log_room -= len(data)
        self.log_complete = written and self._log_room >= 0


def sample(log: Path, start: int, end: int) -> str:
    """A log's bytes from `start` to `end`, as text: all of them, or the ends and the parts around error words."""
    with log.open("rb") as file:
        file.seek(start)
        if end - start <= WHOLE_BYTES:
            return file.read(end - start).decode(errors="replace")
        head = file.read(_HEAD) + file.readline(_AFTER)
        middle = bytearray()
        met: Counter[bytes] = Counter()
        while len(middle) < _MIDDLE and (left := end - _TAIL - file.tell()) > 0:
            if not (chunk := file.read(min(left, _CHUNK)) + file.readline(_AFTER)):
                break
            middle += _around_errors(chunk, met)
        file.seek(max(file.tell(), end - _TAIL))
        tail = file.read(end - file.tell())
    return b"\n".join([head, middle[:_MIDDLE], tail]).decode(errors="replace")


def _around_errors(chunk: bytes, met: Counter[bytes]) -> bytes:
    """The parts around error words. `met` counts the lines so far, without digits, so repeated ones are skipped."""
    lower, hits = chunk.lower(), []
    for word in _WORDS:
        end = 0
        for _ in range(_MOST_HITS):
            if (at := lower.find(word, end)) < 0:
                break
            end = lower.find(b"\n", at) + 1 or len(lower)
            line = lower[lower.rfind(b"\n", 0, at) + 1 : end][:300].translate(None, _DIGITS)
            met[line] += 1
            if met[line] <= 5:
                hits.append(at)
    parts, end = [], 0
    for at in sorted(hits):
        start = max(end, chunk.find(b"\n", at - _BEFORE, at) + 1 if at > _BEFORE else 0, at - _BEFORE)
        end = max(end, chunk.find(b"\n", at + _AFTER, at + 2 * _AFTER) + 1 or at + 2 * _AFTER)
        parts.append(chunk[start:end])
    return b"".join(parts)
