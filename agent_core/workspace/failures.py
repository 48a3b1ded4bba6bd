"""Groups the lines of a test run, build or lint into its failures, and the stretches between them."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct, field

from jace.agent_core.workspace.output_lines import (
    BANNER,
    DURATION,
    ERROR_WORD,
    MARK,
    PLACE,
    WARNING_WORD,
    Line,
)

_INCIDENTAL = re.compile(r"0x[0-9a-f]{6,}|^thread '.*?'(?: \(\d+\))?")
"""Matches what differs between runs: addresses and the names of threads."""
_AROUND_NAME = re.compile(r"^\[ERROR\] |(?: --)? +Time elapsed:")
_LIST_HEADING = re.compile(r"(?i)fail(?:ures|ed tests):$")


class Failure(Struct, frozen=True):
    """One message, with every test and place that gave it."""

    message: str
    places: tuple[str, ...]
    """The places, each as `path:line`."""
    names: tuple[str, ...]
    """The names of the tests. A compiler's errors have none."""
    times: int
    warning: bool
    source: tuple[str, ...] = ()
    """The lines of source that it points at."""


class Block(Struct, eq=False, dict=True):
    """The lines of one failure, or a stretch between failures."""

    lines: list[Line] = field(default_factory=list)
    opened_by_error: bool = False

    @property
    def titled(self) -> bool:
        return self.lines[0].kind == "title"

    @property
    def opened(self) -> bool:
        return self.opened_by_error or self.lines[0].kind in ("title", "diagnostic")

    @cached_property
    def _title(self) -> tuple[str, str]:
        """The name, and the message where the title has one."""
        text = self.lines[0].text if self.titled else ""
        if banner := BANNER.match(text):
            return banner[1].removesuffix(" stdout"), ""
        name, _, message = MARK.sub("", text).partition(" - ") if len(self.lines) == 1 else (MARK.sub("", text), "", "")
        return _AROUND_NAME.sub("", DURATION.sub("", name)).strip(" :"), message

    @property
    def name(self) -> str:
        return self._title[0]

    @cached_property
    def places(self) -> list[str]:
        return list(dict.fromkeys(line.place for line in self.lines if line.place and line.kind != "aside"))

    @cached_property
    def message(self) -> str:
        """What it says, without what differs between failures of one cause."""
        said = [self._title[1], *(line.text for line in self.lines if line.kind in ("diagnostic", "text"))]
        # The cause of a bare `assert code == 0` is often in what the test printed.
        printed = [line.text for line in self.lines if line.kind == "aside" and ERROR_WORD.search(line.text)]
        said += [without_numbers(text) for text in printed[-1:] if not re.match(r"\w+ = ", text)]
        rows = (PLACE.sub("", _INCIDENTAL.sub("", row)).removeprefix("E ").strip(" :|") for row in said)
        return "\n".join(row.lstrip() for row in rows if row)

    @cached_property
    def fails(self) -> bool:
        if self.titled and BANNER.match(self.lines[0].text):
            return bool(self.places or ERROR_WORD.search(self.message))
        return self.opened

    @cached_property
    def warning(self) -> bool:
        head = self.lines[0].text
        found, error = WARNING_WORD.search(head), ERROR_WORD.search(PLACE.sub(lambda place: " " * len(place[0]), head))
        return (
            not (self.titled and not head.startswith("="))
            and found is not None
            and (error is None or found.start() < error.start())
        )


def read_blocks(lines: list[Line]) -> list[Block]:
    return _without_restated(list(_blocks(lines)))


def _blocks(lines: list[Line]) -> Iterator[Block]:
    block, printed, gap = Block(), False, False
    for line in lines:
        if line.kind == "source" and block.lines and not block.opened:
            line = Line(line.text, "text")
        if line.kind in ("noise", "source", "library"):
            gap |= not line.text
            continue
        banner = line.kind == "title" and BANNER.match(line.text)
        if banner:
            printed = "Captured" in line.text and bool(block.lines) and block.lines[0].text.startswith("_")
        printed &= line.kind != "totals"
        if printed:
            block.lines.append(Line(f"{banner[1]}:" if banner else line.text, "aside"))
            continue
        first = block.lines[0] if block.lines else line
        error = line.kind == "text" and _opens_error(line, block, gap)
        # A verdict after a name ends the matter, unless something is indented below it.
        closed = first.kind == "totals" or (block.lines and _is_verdict(first) and not line.text[:1].isspace())
        if (
            error
            or closed
            or _LIST_HEADING.match(line.text)
            or line.kind in ("title", "diagnostic", "passed", "totals")
        ):
            if block.lines:
                yield block
            block = Block(opened_by_error=error)
        if line.kind != "passed":
            block.lines.append(line)
        gap = False
    if block.lines:
        yield block


def _is_verdict(line: Line) -> bool:
    return (
        line.kind == "title"
        and (mark := MARK.search(line.text)) is not None
        and mark.start() > 0
        and "<<<" not in mark[0]
    )


def _opens_error(line: Line, block: Block, gap: bool) -> bool:
    """Whether a line of no known shape begins a failure."""
    first = block.lines[0] if block.lines else None
    section = first and first.text.startswith("=")
    if (first and first.kind == "title" and not section) or re.fullmatch(r"\w+:", line.text):
        return False
    if first and (block.opened_by_error or first.kind == "diagnostic"):
        deeper = len(line.text) - len(line.text.lstrip()) > len(first.text) - len(first.text.lstrip())
        ends_traceback = first.text.startswith("Traceback") and block.lines[-1].kind != "text"
        if (deeper and not gap) or ends_traceback or re.search(r"\b(?:note|help):|^Caused by", line.text):
            return False
    return bool(line.place or ERROR_WORD.search(line.text) or WARNING_WORD.search(line.text))


def _without_restated(blocks: list[Block]) -> list[Block]:
    """Drop the lines that only name a test whose failure is told elsewhere."""

    def ends(name: str) -> list[tuple[str, ...]]:
        words = re.findall(r"\w+", name)[-30:]
        return [tuple(words[at:]) for at in range(len(words))]

    detailed = [block for block in blocks if block.titled and block.fails and block.places]
    told = [ends(re.sub(r"^ERROR at \w+ of ", "", block.name)) for block in detailed]
    descriptions = {block.message.partition("\n")[0] for block in detailed}
    descriptions |= {f"{block.name} {block.message}".partition("\n")[0] for block in detailed}
    names, endings = {each[0] for each in told if each}, {end for each in told for end in each}

    def restates(name: str) -> bool:
        return bool(own := ends(name)) and (own[0] in endings or name in descriptions or not names.isdisjoint(own))

    kept = []
    for block in blocks:
        if not block.fails:
            block.lines = [line for line in block.lines if line.kind != "text" or not _only_names(line, names)]
            if len(block.lines) == 1 and (block.titled or _LIST_HEADING.match(block.lines[0].text)):
                continue
        elif block.titled and not block.places and restates(block.name):
            rest = [line for line in block.lines[1:] if not _only_names(line, names)]
            block = Block(rest)
        if block.lines:
            kept.append(block)
    return kept


def _only_names(line: Line, names: set[tuple[str, ...]]) -> bool:
    return tuple(re.findall(r"\w+", line.text)) in names


def failure_of(group: list[Block]) -> Failure:
    places = dict.fromkeys(place for block in group for place in block.places)
    names = dict.fromkeys(block.name for block in group if block.name)
    first = group[0]
    source = tuple(line.text.strip() for line in first.lines if line.kind == "pointed")
    return Failure(first.message or first.name, tuple(places), tuple(names), len(group), first.warning, source)


def without_numbers(row: str) -> str:
    return re.sub(r"\d+", "0", row)
