"""Cuts a file into chunks: code by its definitions, documents by their headings, the rest by lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from jace.agent_core.features.code_index.syntax.parsing import Definition, Parsed

_WORD = re.compile(r"\w")
_HEADING = re.compile(r"(?:#{1,6}|={1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"([=~^-])\1{2,}\s*")
_DOCUMENTS = (".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc")


@dataclass(frozen=True)
class Chunk:
    start_line: int
    end_line: int
    symbol: str = ""
    """The definition or heading that it is part of."""
    defines: str = ""
    """The kind of definition that is declared in it, if one is."""
    declared: int = 0
    """The line of that declaration, which a long comment may come before."""


def chunks(path: str, lines: Sequence[str], parsed: Parsed | None, most_lines: int) -> Iterator[Chunk]:
    """They do not overlap, and every line with a word on it is in one."""
    if parsed:
        parts = _by_definitions(parsed, len(lines), most_lines)
    elif path.lower().endswith(_DOCUMENTS):
        parts = _by_headings(lines)
    else:
        parts = iter([Chunk(1, len(lines))])
    for part in parts:
        yield from _cut(part, lines, most_lines)


def _by_definitions(parsed: Parsed, length: int, most_lines: int) -> Iterator[Chunk]:
    """A line belongs to the innermost definition around it. A short function keeps those inside it."""
    owners: list[Definition | None] = [None] * length
    for definition in parsed.definitions:
        start, end = definition.start_line - 1, min(definition.end_line, length)
        owner = owners[start]
        if owner and (
            owner.start_line == definition.start_line
            or (owner.kind == "function" and owner.end_line - owner.start_line < most_lines)
        ):
            continue
        owners[start:end] = [definition] * (end - start)
    line = 1
    for owner, run in groupby(owners):
        size = len(list(run))
        whose = (owner.symbol, owner.kind, owner.node.start_point[0] + 1) if owner else ("", "", 0)
        yield Chunk(line, line + size - 1, *whose)
        line += size


def _by_headings(lines: Sequence[str]) -> Iterator[Chunk]:
    start, title, fenced = 1, "", False
    for number, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=False), 1):
        underlined = _WORD.match(line) and _UNDERLINE.fullmatch(below)
        if line.lstrip().startswith("```"):
            fenced = not fenced
        elif not fenced and ((marked := _HEADING.match(line)) or underlined):
            yield Chunk(start, number - 1, title)
            start, title = number, (marked[1] if marked else line).strip(" \t#")[:100]
    yield Chunk(start, len(lines), title)


def _cut(part: Chunk, lines: Sequence[str], most_lines: int) -> Iterator[Chunk]:
    """Into pieces of at most `most_lines`, at a blank line where there is one, and without blank edges."""
    start = part.start_line
    while start <= part.end_line:
        if not lines[start - 1].strip():
            start += 1
            continue
        end = min(part.end_line, start + most_lines - 1)
        if end < part.end_line:
            end = next((at for at in range(end, start + most_lines // 2, -1) if not lines[at - 1].strip()), end)
        while not lines[end - 1].strip():
            end -= 1
        if any(map(_WORD.search, lines[start - 1 : end])):
            declared = (part.defines, part.declared) if start <= part.declared <= end else ("", 0)
            yield Chunk(start, end, part.symbol, *declared)
        start = end + 1
