"""Reads a PDF as text, by page. A process does it, since a thread has no limit on its time or its memory."""

import asyncio
import json
import sys
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import Message, marked, noted
from jace.agent_core.text.regex import regex

SECONDS = 20.0

_SIGNATURE = b"%PDF-"
_HEAD_BYTES = 1024
_LONGEST_PAGE_BYTES = 50_000_000
_NO_TEXT = marked("[No text. It is blank, or an image such as a scan, which needs OCR or must be viewed as an image.]")
_LOOK_ALIKES = regex("[\u2f00-\u2fd5\ufb00-\ufb06]")
"""Fonts often give a ligature for "fi", or a radical for the Chinese character of the same shape."""


class Pages(Struct, frozen=True):
    text: str
    first: int
    last: int
    total: int
    cut_at: int = 0
    """The character at which the text was cut, if it is one page and even that did not fit."""

    @property
    def extent(self) -> Message:
        return Message("pages {first}-{last} of {total}", first=self.first, last=self.last, total=self.total)

    @property
    def footer(self) -> str:
        """A line that says how read_file goes on, or nothing at the end."""
        if self.cut_at:
            return "\n" + noted(
                "[Page {page} is too long and was cut. Go on with offset={page}, column={column}.]",
                page=self.last,
                column=self.cut_at,
            )
        if self.last < self.total:
            return "\n" + noted(
                "[Shown: {extent}. Go on with offset={offset}.]", extent=self.extent, offset=self.last + 1
            )
        return ""


def starts_like_pdf(data: bytes, named_so: bool) -> bool:
    """Whether data is a PDF. Only one named so may have bytes before the signature, which a text could mention."""
    return _SIGNATURE in data[:_HEAD_BYTES] if named_so else data.startswith(_SIGNATURE)


def is_pdf(path: Path) -> bool:
    with suppress(OSError):
        # A file of /proc has no size, and reading it may block.
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                return starts_like_pdf(file.read(_HEAD_BYTES), path.suffix.lower() == ".pdf")
    return False


async def read_pages(
    file: IO[bytes],
    name: str,
    mask: Callable[[str], str],
    room_for: Callable[[str], int],
    first: int = 1,
    limit: int | None = None,
    column: int = 1,
    seconds: float = SECONDS,
) -> Pages:
    """Whole pages from `first` on, as many as fit and as can be read in time. `file` has to be a real one.

    `room_for` gives the characters that text like its argument may take.
    """
    last = first + limit - 1 if limit else sys.maxsize
    total, found = await _extracted(file, name, (first, last, room_for("") + column), seconds)
    if first > total:
        raise ToolError(
            Message.plural(
                "{name} has {n} page, so there is no page {first}.",
                "{name} has {n} pages, so there is no page {first}.",
                total,
                name=name,
                first=first,
            )
        )
    if not found:
        raise ToolError(
            "Page {first} of {name} takes too much time or memory. Try another page, or a command.",
            first=first,
            name=name,
        )

    def fitted() -> Pages:
        texts = [mask(_plain(text)) for text in found]
        if not any(texts):
            return Pages(noted(_NO_TEXT), first, first + len(texts) - 1, total)
        texts[0] = texts[0][column - 1 :]
        room = room_for("".join(texts))
        if len(texts[0]) > room:
            return Pages(_headed(first, texts[0][:room]), first, first, total, column + room)
        rows: list[str] = []
        for number, text in enumerate(texts, first):
            row = _headed(number, text or noted("[No text.]"))
            if (room := room - len(row) - 1) < 0 and rows:
                break
            rows.append(row)
        return Pages("\n".join(rows), first, first + len(rows) - 1, total)

    return await asyncio.to_thread(fitted)


def _headed(page: int, text: str) -> str:
    return noted("[Page {page}]", page=page) + f"\n{text}"


def _plain(text: str) -> str:
    text = _LOOK_ALIKES.sub(lambda match: unicodedata.normalize("NFKC", match[0]), printable(legible(text)))
    return "\n".join(line.rstrip() for line in text.split("\n") if line.strip())


async def _extracted(file: IO[bytes], name: str, wanted: tuple[int, int, int], seconds: float) -> tuple[int, list[str]]:
    """The number of pages, and the text of those that came in time."""
    # -P keeps the modules beside the program, and the project's, from standing in for libraries.
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", str(Path(__file__).with_name("pdf_text.py")), *map(str, wanted)),
        stdin=file,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        limit=_LONGEST_PAGE_BYTES,
    )
    said = []
    try:
        with suppress(TimeoutError, ValueError):
            async with asyncio.timeout(seconds):
                while process.stdout and (line := await process.stdout.readline()):
                    said.append(json.loads(line))
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
    if not said or "problem" in said[0]:
        raise ToolError(
            "The PDF {name} cannot be read: {problem}.", name=name, problem=_problem(said[0] if said else {})
        )
    return said[0]["total"], [
        noted("[This page cannot be read: {error}.]", error=page["error"]) if page["error"] else page["text"]
        for page in said
        if "text" in page
    ]


def _problem(said: dict[str, str]) -> Message:
    if not said:
        return Message("it takes too much time or memory. Try a command")
    if said["problem"] == "encrypted":
        return Message("it is encrypted. Ask the user for a copy without a password")
    return Message("it is damaged ({error})", error=one_line(said["error"], 280))
