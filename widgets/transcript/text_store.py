"""Keeps long texts on disk, so that a session's memory levels off."""

import os
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import IO

TextSource = Callable[[], str]

_SHORT = 1000


class TextStore:
    """Holds texts. The largest are in the session's blobs, and other long ones go to a private temporary file."""

    def __init__(self, read_blob: Callable[[str], str]) -> None:
        self._read_blob = read_blob

    def keep(self, text: str, blob: str = "") -> TextSource:
        """Store a text, and return a function that reads it. `blob` names a file of the session that already has it."""
        if blob:
            return partial(self._read_blob, blob)
        if len(text) > _SHORT:
            data = text.encode(errors="replace")
            try:
                start = self._file.seek(0, os.SEEK_END)
                if self._file.write(data) == len(data):
                    return partial(self._read, start, len(data))
            except OSError:
                pass  # A full disk costs memory, not the text.
        return partial(str, text)

    @cached_property
    def _file(self) -> IO[bytes]:
        import tempfile

        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _read(self, start: int, size: int) -> str:
        self._file.seek(start)
        return self._file.read(size).decode()
