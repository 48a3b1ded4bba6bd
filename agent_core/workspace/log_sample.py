"""Reads as much of a log as can be digested in a moment: all of it, or its ends and the parts around error words."""

from collections import Counter
from pathlib import Path

_HEAD, _MIDDLE, _TAIL = 100_000, 600_000, 300_000
WHOLE_BYTES = _HEAD + _MIDDLE + _TAIL
_CHUNK = 1_000_000
_BEFORE, _AFTER = 1000, 1500
_MOST_HITS = 3000
"""For each word in a chunk."""
_WORDS = [word.encode() for word in ("error", "fail", "panic", "exception", "not ok", "✖", "✘", "●", "错误", "失败")]
_DIGITS = b"0123456789"


def sample(log: Path, start: int, end: int) -> str:
    """Of the bytes from `start` to `end`."""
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
    """`met` counts the lines so far, without their digits. One that keeps coming back is passed over."""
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
