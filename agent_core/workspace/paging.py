"""Reading numbered lines from a file of any size in constant memory."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from threading import Event
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import noted
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace import files, notebooks
from jace.agent_core.workspace.encoding import SAMPLE_BYTES, Encoding, Hints, detect, with_line_ends
from jace.agent_core.workspace.seen import seen_part

NUMBER_EVERY = 10
"""How often a line is numbered. Every line adds a fifth or more to the tokens of code, every tenth a fiftieth."""

_CHUNK = 1 << 18
_NOTEBOOK_BYTES = 100_000_000
_NUMBER = regex(r"^\d{1,9}│", re.MULTILINE)


class Page(Struct, frozen=True):
    size: int
    encoding: Encoding | None
    """The file's encoding, or `None` for a binary file, which has no lines."""
    lines: tuple[str, ...] = ()
    more: bool = False
    cut_at: int = 0
    """The column at which the page was cut, if it is one line and even that did not fit."""
    total: int | None = None
    """Lines in the file. A huge one is not read to its end to count them."""
    data: bytes | None = None
    """The whole file, unless it is huge."""
    text: str = ""
    """All that can be paged through, unless the file is huge."""
    note: str = ""
    """A line for the model on how the file was read, if that is not plain."""


def numbered(number: int, line: str) -> str:
    """A line after its number. The separator is no tab or space, which a model would take for indentation."""
    return f"{number}│{legible(line)}"


def with_numbers(lines: Iterable[str], first: int) -> list[str]:
    """The lines as a read shows them, where `first` is the number of the first."""
    return [_gutter(number, first, line) + legible(line) for number, line in enumerate(lines, first)]


def without_numbers(text: str, old: str, new: str) -> tuple[str, str]:
    """An edit's two strings without the numbers copied from a read, unless the file's own lines start so."""
    if not _NUMBER.search(old) or old in text or _NUMBER.search(text):
        return old, new
    return _NUMBER.sub("", old), _NUMBER.sub("", new)


def _gutter(number: int, first: int, line: str) -> str:
    """The number before a line, if any. A line that looks numbered gets one too, so the first is never content."""
    is_numbered = number == first or number % NUMBER_EVERY == 0 or ("│" in line and _NUMBER.match(line))
    return f"{number}│" if is_numbered else ""


def read_page(
    path: Path,
    name: str,
    hints: Hints,
    mask: Callable[[str], str],
    offset: int,
    limit: int | None,
    characters: int,
    stop: Event,
    column: int = 1,
) -> Page:
    """A page of a file, from `column` of its first line. `mask` hides secrets before a page's edge can split one."""
    with files.open_regular(path, name) as file:
        size = os.fstat(file.fileno()).st_size
        note = ""
        if notebooks.is_notebook(name):
            try:
                if size > _NOTEBOOK_BYTES:
                    raise notebooks.Broken("it is over {size}", size=files.size(_NOTEBOOK_BYTES))
                cells = notebooks.as_cells(data := file.read(), mask)
                page = page_of(mask(cells), offset, limit, characters, column)
                return replace(page, size=size, data=data, note=noted(notebooks.LEGEND))
            except notebooks.Broken as problem:
                note = noted("[This notebook is shown and edited as plain text, because {problem}.]", problem=problem)
                file.seek(0)
        head = file.read(min(size or SAMPLE_BYTES, SAMPLE_BYTES))
        whole = size <= SAMPLE_BYTES
        encoding = detect(head, name, hints, cut=not whole)
        if encoding is None:
            return Page(size, None)
        if encoding.guess:
            guess = noted("[Read as {name}, which is a guess: the file is not valid UTF-8.]", name=encoding.name)
            note = f"{guess}\n{note}".rstrip()
        if not whole:
            page = _page(_chunks(head, file, encoding, stop), offset, limit, characters, column, mask)
            return replace(page, size=size, encoding=encoding, note=note)
    text = "".join(_chunks(head, None, encoding, stop))
    page = page_of(mask(with_line_ends(encoding, text).as_decoded(text)), offset, limit, characters, column)
    return replace(page, size=size, encoding=encoding, data=head, note=note)


def page_of(text: str, offset: int, limit: int | None, characters: int, column: int = 1) -> Page:
    """A page of text that is in memory, with its secrets masked already."""
    total = text.count("\n") + (bool(text) and not text.endswith("\n"))
    if (offset, limit, column) == (1, None, 1) and "│" not in text and len(text) + 2 * total < characters:
        return Page(0, Encoding(), _all_lines(text, total), total=total, text=text)
    return replace(_page(iter([text]), offset, limit, characters, column), total=total, text=text)


def _all_lines(text: str, total: int) -> tuple[str, ...]:
    """The usual page, of a whole file in which no line looks numbered, in a tenth of the time."""
    lines = legible(text).replace("\r\n", "\n").split("\n")[:total]
    for number in (1, *range(NUMBER_EVERY, total + 1, NUMBER_EVERY)) if lines else ():
        lines[number - 1] = f"{number}│{lines[number - 1]}"
    return tuple(lines)


def _page(
    chunks: Iterator[str],
    offset: int,
    limit: int | None,
    characters: int,
    column: int,
    mask: Callable[[str], str] = str,
) -> Page:
    lines: list[str] = []
    more, cut_at, room = False, 0, characters
    shown_chunks = (legible(mask(chunk)) for chunk in _between_words(_from(chunks, offset - 1, 0)))
    for number, line in enumerate(_lines(_from(shown_chunks, 0, column - 1), characters), offset):
        gutter = _gutter(number, offset, line)
        shown = gutter + line
        if lines and (len(lines) == limit or len(shown) > room):
            more = True
            break
        lines.append(shown[:room])
        if len(shown) > room:
            cut_at = column + room - len(gutter)
            break
        room -= len(shown) + 1
    return Page(0, Encoding(), tuple(lines), more, cut_at)


def seen_in(page: Page, digest: str, offset: int, column: int = 1) -> str:
    """What a model knows of a file from this page alone."""
    end = (offset, page.cut_at) if page.cut_at else (offset + len(page.lines), 1) if page.more else None
    return seen_part(digest, (offset, column), end)


def _chunks(head: bytes, rest: BinaryIO | None, encoding: Encoding, stop: Event) -> Iterator[str]:
    errors = "surrogateescape" if encoding.name == "utf-8" else "replace"
    decoder = codecs.getincrementaldecoder(encoding.name)(errors)
    for start in range(len(encoding.bom), len(head), _CHUNK):
        yield decoder.decode(head[start : start + _CHUNK])
    while rest and not stop.is_set() and (data := rest.read(_CHUNK)):
        yield decoder.decode(data)
    yield decoder.decode(b"", final=True)


def _from(chunks: Iterator[str], lines: int, columns: int) -> Iterator[str]:
    """The text after so many lines, and then after so many characters of the next."""
    for chunk in chunks:
        if lines and (ends := chunk.count("\n")) < lines:
            lines -= ends
            continue
        rest, lines = chunk.split("\n", lines)[-1], 0
        end = rest.find("\n", 0, columns)
        yield rest[columns if end < 0 else end :]
        columns = max(0, columns - len(rest)) if end < 0 else 0


def _between_words(chunks: Iterator[str]) -> Iterator[str]:
    """The same text, cut at a line's end or else after a comma, so that no secret is split."""
    held = ""
    for chunk in chunks:
        text = held + chunk
        end = text.rfind("\n") + 1 or text.rfind(",") + 1 or len(text)
        yield text[:end]
        held = text[end:]
    yield held


def _lines(chunks: Iterator[str], width: int) -> Iterator[str]:
    """Lines without their ends. One that runs on past `width` is the last, so that nobody waits for its end."""
    line = ""
    for chunk in chunks:
        *ended, line = (line + chunk).replace("\r\n", "\n").split("\n")
        yield from ended
        if len(line) > width + 1:
            break
    if line:
        yield line
