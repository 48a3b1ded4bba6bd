"""Reading numbered lines from a file of any size in constant memory."""

import codecs
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import BinaryIO

from jace.agent_core.workspace import files
from jace.agent_core.workspace.encoding import SAMPLE_BYTES, Encoding, detect, legible

_CHUNK = 1 << 18


@dataclass(frozen=True)
class Page:
    size: int
    encoding: Encoding | None
    """`None` for a binary file, which has no lines."""
    lines: tuple[str, ...] = ()
    more: bool = False
    cut: bool = False
    """The page is one line, and even that did not fit."""
    total: int | None = None
    """Lines in the file. A huge one is not read to its end to count them."""
    data: bytes | None = None
    """The whole file, unless it is huge."""


def numbered(number: int, line: str) -> str:
    """The gutter is no tab or space, which a model would take for indentation."""
    return f"{number}│{legible(line)}"


def read_page(path: Path, name: str, offset: int, limit: int | None, characters: int, stop: Event) -> Page:
    with files.open_regular(path, name) as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(min(size or SAMPLE_BYTES, SAMPLE_BYTES))
        encoding = detect(head)
        if encoding is None:
            return Page(size, None)
        whole = size <= SAMPLE_BYTES
        total = None
        if whole:
            text = "".join(_chunks(head, None, encoding, stop))
            total = text.count("\n") + (bool(text) and not text.endswith("\n"))
        chunks = iter([text]) if whole else _chunks(head, file, encoding, stop)
        lines: list[str] = []
        more = cut = False
        room = characters
        for number, line in enumerate(_lines(chunks, offset - 1, characters), offset):
            shown = numbered(number, line)
            if lines and (cut or len(lines) == limit or len(shown) > room):
                more = True
                break
            cut = len(shown) > room
            lines.append(shown[:room])
            room -= len(shown) + 1
        return Page(size, encoding, tuple(lines), more, cut, total, head if whole else None)


def _chunks(head: bytes, rest: BinaryIO | None, encoding: Encoding, stop: Event) -> Iterator[str]:
    errors = "surrogateescape" if encoding.name == "utf-8" else "replace"
    decoder = codecs.getincrementaldecoder(encoding.name)(errors)
    for start in range(len(encoding.bom), len(head), _CHUNK):
        yield decoder.decode(head[start : start + _CHUNK])
    while rest and not stop.is_set() and (data := rest.read(_CHUNK)):
        yield decoder.decode(data)
    yield decoder.decode(b"", final=True)


def _lines(chunks: Iterator[str], skip: int, width: int) -> Iterator[str]:
    """The lines after the first `skip`, without their ends. Of a long one only `width` characters are kept."""
    line = ""
    for chunk in chunks:
        if skip and (ends := chunk.count("\n")) < skip:
            skip -= ends
            continue
        start = 0
        while (end := chunk.find("\n", start)) >= 0:
            if skip:
                skip -= 1
            else:
                yield (line + chunk[start : min(end, start + width)]).removesuffix("\r")
                line = ""
            start = end + 1
        line = (line + chunk[start : start + width])[:width]
    if line:
        yield line
