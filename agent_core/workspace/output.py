"""A command's output: its head and tail in memory, and a capped log on disk."""

import contextlib
import threading
from pathlib import Path

from jace.agent_core.workspace.decoding import OutputDecoder

_LIVE_CHARACTERS = 4000


class Output:
    """Fed on one thread and read on another."""

    def __init__(self, log: Path, characters: int, log_bytes: int) -> None:
        self.log_complete = True
        self._log = log
        self._log_room = log_bytes
        self._limit = characters
        self._decoder = OutputDecoder()
        self._lock = threading.Lock()
        self._head = self._tail = self._fresh = ""
        self._characters = self._lines = 0

    @property
    def shortened(self) -> bool:
        return self._characters > self._limit

    def feed(self, data: bytes, final: bool = False) -> None:
        text = self._decoder.decode(data, final)
        with self._lock:
            self._characters += len(text)
            self._lines += text.count("\n")
            self._head += text[: self._limit - len(self._head)]
            self._tail = (self._tail + text)[-self._limit :]
            self._fresh = (self._fresh + text)[-_LIVE_CHARACTERS:]
        if text and self.log_complete:
            self._append(text.encode())

    def _append(self, data: bytes) -> None:
        # A full disk costs the log, not the command.
        written = False
        with contextlib.suppress(OSError):
            with self._log.open("ab") as file:
                file.write(data[: self._log_room])
            written = True
        self._log_room -= len(data)
        self.log_complete = written and self._log_room >= 0

    def take_fresh(self) -> str:
        """What has arrived since the last call; of a flood, the newest part."""
        with self._lock:
            fresh, self._fresh = self._fresh, ""
        return fresh

    def text(self) -> str:
        """All of it, or its head and tail around a true count of the rest."""
        with self._lock:
            if not self.shortened:
                return self._head
            head, tail = self._head[: self._limit // 3], self._tail[self._limit // 3 :]
            if (end := head.rfind("\n") + 1) > len(head) // 2:
                head = head[:end]
            if (start := tail.find("\n") + 1) < len(tail) // 2:
                tail = tail[start:]
            first, last = head.count("\n") + 1, self._lines - tail.count("\n")
            left_out = self._characters - len(head) - len(tail)
        gap = f"[{left_out:,} characters left out, lines {first}-{max(first, last)}]"
        return "\n".join([head.removesuffix("\n"), gap, tail])
