"""Shortens the output of a test run, build or lint to each distinct failure, the totals and a little of the rest."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import groupby

from msgspec import Struct, field

from jace.agent_core.text import count
from jace.agent_core.workspace.output_lines import (
    BANNER,
    DURATION,
    ERROR_WORD,
    MARK,
    PLACE,
    SOME_FAILED,
    WARNING_WORD,
    Line,
    read_lines,
)

_DETAILED = 10_000
"""The characters for failures in full. Those past this are given in brief."""
_OTHER = 3000
"""The characters for what belongs to no failure."""
_MESSAGE_LINES, _BRIEF_LINES, _FRAMES, _ASIDES, _NAMES = 40, 9, 8, 20, 30
_UNUSUAL_TIMES, _UNUSUAL_ROWS = 3, 10
_MANY = 15
"""How many passed tests, or complaints, make the output of a command that succeeded count as a report."""
_INCIDENTAL = re.compile(r"0x[0-9a-f]{6,}|^thread '.*?'(?: \(\d+\))?")
"""Matches what differs between runs: addresses and the names of threads."""
_LIST_HEADING = re.compile(r"(?i)fail(?:ures|ed tests):$")
_PARTICULAR = re.compile(r"\d+|`[^`]*`|'[^']*'|‘[^’]*’|\"[^\"]*\"")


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


class Digest(Struct, frozen=True):
    text: str
    failures: tuple[Failure, ...] = ()


def digest(
    output: str, room: int, failed: bool = True, root: str = "", wanted: Callable[[Failure], bool] | None = None
) -> Digest | None:
    """Shorten output to `room` characters, or return `None` if it is no report of a run and should stay as it is.

    `failed` is what the exit code says; totals that count a failure overrule it. Places under `root` become relative.
    The text leaves out the failures that are not `wanted`, unless none is.
    """
    lines = read_lines(output, root)
    totals = [line.text for line in lines if line.kind == "totals"]
    diagnostics = [line.text for line in lines if line.kind == "diagnostic"]
    complaints = sum(bool(ERROR_WORD.search(text) or WARNING_WORD.search(text)) for text in diagnostics)
    marked = bool(diagnostics) or any(line.kind in ("title", "frame") for line in lines)
    if not (failed or complaints >= _MANY or (marked and any(map(SOME_FAILED.search, totals)))):
        passed = sum(line.kind == "passed" for line in lines)
        kept = [line.text for line in lines if line.kind not in ("passed", "noise")]
        if passed < _MANY or not (totals or passed > 9 * len(kept)):
            return None
        rows = [f"[{passed:,} lines of passed tests or progress]", *_folded(kept, str)]
        return Digest("\n".join(_ends(rows, room)))
    blocks = _without_restated(list(_blocks(lines)))
    groups: dict[str, list[_Block]] = {}
    for block in blocks:
        if block.fails:
            groups.setdefault(block.message or block.name, []).append(block)
    if groups:
        chosen = [group for group in groups.values() if wanted and wanted(_failure(group))]
        text = _layout(blocks, chosen or list(groups.values()), room)
    else:
        kept = [line.text for line in lines if line.kind != "passed"]
        text = "\n".join(_ends(_folded(kept, str), room)).strip("\n")
    return Digest(text, tuple(map(_failure, groups.values()))) if text else None


class _Block(Struct, eq=False, dict=True):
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
        return DURATION.sub("", name).strip(" :"), message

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
        said += [_without_numbers(text) for text in printed[-1:] if not re.match(r"\w+ = ", text)]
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


def _blocks(lines: list[Line]) -> Iterator[_Block]:
    block, printed, gap = _Block(), False, False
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
            block = _Block(opened_by_error=error)
        if line.kind != "passed":
            block.lines.append(line)
        gap = False
    if block.lines:
        yield block


def _is_verdict(line: Line) -> bool:
    return line.kind == "title" and (mark := MARK.search(line.text)) is not None and mark.start() > 0


def _opens_error(line: Line, block: _Block, gap: bool) -> bool:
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


def _without_restated(blocks: list[_Block]) -> list[_Block]:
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
            block = _Block(rest)
        if block.lines:
            kept.append(block)
    return kept


def _only_names(line: Line, names: set[tuple[str, ...]]) -> bool:
    return tuple(re.findall(r"\w+", line.text)) in names


def _failure(group: list[_Block]) -> Failure:
    places = dict.fromkeys(place for block in group for place in block.places)
    names = dict.fromkeys(block.name for block in group if block.name)
    first = group[0]
    source = tuple(line.text.strip() for line in first.lines if line.kind == "pointed")
    return Failure(first.message or first.name, tuple(places), tuple(names), len(group), first.warning, source)


def _layout(blocks: list[_Block], groups: list[list[_Block]], room: int) -> str:
    """Lay the blocks out in their order. Totals get room first, then errors, then warnings, then the rest."""
    totals = [block for block in blocks if block.lines[0].kind == "totals"]
    texts: dict[_Block, str] = {}
    left = room - 80
    for block in reversed(totals):
        if room - left + len(text := _tidied(block.lines[0])) < room // 4:
            texts[block] = text
            left -= len(text) + 1
    reserved = min(left // 8, 600)
    ranked = sorted(groups, key=lambda group: group[0].warning)
    told = _failure_texts(ranked, left - reserved)
    texts |= {group[0]: text for group, text in zip(ranked, told, strict=False)}
    left -= sum(len(text) + 1 for text in told)

    others = [block for block in blocks if not block.fails and block.lines[0].kind != "totals"]
    left = min(left, _OTHER) if groups else left
    rows = {block: _folded([_tidied(line) for line in block.lines], _without_numbers) for block in others}
    # The last words are the likeliest to matter, then the first.
    said: set[str] = set()
    for number, block in enumerate([*others[-1:], *others[:-1]]):
        share = left if number == len(others) - 1 else left * 2 // 3
        if share > 60 and (text := "\n".join(_ends(rows[block], share))) not in said:
            said.add(texts.setdefault(block, text))
            left -= len(text) + 1
    parts = [texts[block] for block in blocks if block in texts]
    if missing := len(groups) - len(told):
        parts.append(f"[{missing:,} more distinct errors or warnings did not fit.]")
    return "\n".join(parts)


def _failure_texts(groups: list[list[_Block]], room: int) -> list[str]:
    """The failures as text: as many as fit in one line each; of those, as many as fit in brief, and then in full."""
    texts: list[str] = []
    used = 0
    for group in groups:
        if used + len(text := _one_line(group)) >= room:
            break
        texts.append(text)
        used += len(text) + 1
    for lines, limit in ((_BRIEF_LINES, min(room, 2 * _DETAILED)), (_MESSAGE_LINES, min(room, _DETAILED))):
        shapes: set[str] = set()
        for at, group in enumerate(groups[: len(texts)]):
            # Of errors that differ only in a name or a number, the first shows the source for all.
            shape = _PARTICULAR.sub("", group[0].message)
            head, _, rest = group[0].message.partition("\n")
            head_says_all = not head.startswith("Traceback") and all(each in head for each in _PARTICULAR.findall(rest))
            if shape in shapes and head_says_all and not group[0].titled:
                continue
            shapes.add(shape)
            text = "\n".join([*_detail(group[0], lines), *_same(group, lines)])
            if (more := len(text) - len(texts[at])) <= 0 or used + more < limit:
                texts[at], used = text, used + more
    return texts


def _one_line(group: list[_Block]) -> str:
    block = group[0]
    rows = block.message.split("\n")
    gist = next((row for row in rows if ERROR_WORD.search(row) and not row.startswith("Traceback")), rows[0])
    gist = gist if block.titled or rows[0].startswith("Traceback") else rows[0]
    text = " ".join(filter(None, (block.name, *block.places[:1], gist[:300])))
    return " ".join([text, *_same(group, 0)])


def _detail(block: _Block, most: int) -> list[str]:
    lines = block.lines
    frames = [at for at, line in enumerate(lines) if line.kind == "frame"]
    firsts = list({lines[at].place: at for at in reversed(frames)}.values())[::-1]
    kept = {*firsts[: _FRAMES // 2], *firsts[-_FRAMES // 2 :]}
    dropped = set(frames) - kept
    dropped |= {at + 1 for at in dropped if lines[at].text.lstrip().startswith("File ")}
    asides = [at for at, line in enumerate(lines) if line.kind == "aside"]
    shown = _ASIDES // 2 if most == _MESSAGE_LINES else 0
    cut = set(asides[shown : max(0, len(asides) - shown)])
    said = [at for at, line in enumerate(lines) if line.kind == "text"]
    cut |= _unchanged(lines)
    dropped |= {at for at in said if block.titled and lines[at].text.startswith("Traceback (")}
    said = [at for at in said if at not in cut]
    if most == _MESSAGE_LINES:
        # Where titles of an unknown shape have left several failures in one block, each brings its own frames.
        most *= max(1, sum(lines[at - 1].kind == "text" for at in frames))
    middle = said[most * 2 // 3 : max(0, len(said) - most // 3)]
    cut |= set(middle) - {middle[at] for at in _unusual([lines[at].text for at in middle])}
    pointed = [at for at, line in enumerate(lines) if line.kind == "pointed" and at not in dropped]
    cut |= set(pointed[_FRAMES // 2 : -_FRAMES // 2])
    rows: list[str] = []
    for is_cut, run in groupby((at for at in range(len(lines)) if at not in dropped), cut.__contains__):
        texts = [_tidied(lines[at]) for at in run]
        rows += [f"[… {count(len(texts), 'line')}]"] if is_cut and len(texts) > 1 else texts
    return _folded(rows, str)


def _unchanged(lines: list[Line]) -> set[int]:
    """The lines of a diff that are far from any change. They are indented further than its signs."""
    rows = [re.sub(r"^E ", "  ", line.text) if line.kind == "text" else "" for line in lines]
    changed = [at for at, row in enumerate(rows) if re.match(r" *[-+] ", row)]
    found: set[int] = set()
    for start in changed:
        indent = " " * (len(rows[start]) - len(rows[start].lstrip()) + 2)
        for step in (-1, 1):
            at = start + step
            while 0 <= at < len(rows) and at not in found and rows[at].startswith(indent):
                found.add(at)
                at += step
    found -= {at + step for at in changed for step in range(-2, 3)}
    return found if len(found) > 10 else set()


def _same(group: list[_Block], most: int) -> list[str]:
    """List the other failures with this message. One that fails elsewhere than the first shows its source too."""
    first, *others = group
    if not others:
        return []
    names: dict[str, str] = {}
    file = first.places[0].rpartition(":")[0] if first.places else ""
    suite = "".join(re.findall(r"^.*(?:::| [>›] |\.(?=\w+$))", first.name))
    for block in others:
        place = next((place for place in block.places if place not in first.places), "")
        name = re.sub(r"^(\w+) \([\w.]+\)", r"\1", block.name.removeprefix(suite))
        if not name and place:
            path, _, line = place.rpartition(":")
            name, file = f":{line}" if path == file else place, path
        elif place and set(block.places).isdisjoint(first.places):
            source = next((line.text for line in block.lines if line.kind == "pointed"), "")
            name += f" {place}" + (f" `{source.strip('> ')}`" if source and most and len(names) < 8 else "")
        if name and (place or block.name != first.name):
            names[f"{block.name} {place}"] = name
    limit = _NAMES if first.name else 4 * _NAMES
    listed = list(names.values())[: limit if most or not first.name else 3]
    rest = ", …" if len(listed) < len(names) else ""
    if first.name and not names:
        return []
    return [
        f"[Same in {len(names) if first.name else len(others):,} more{': ' if listed else ''}{', '.join(listed)}{rest}]"
    ]


def _tidied(line: Line) -> str:
    if banner := BANNER.match(line.text):
        return f"__ {banner[1].removesuffix(' stdout')}" if line.kind == "title" else banner[1]
    if line.kind in ("frame", "pointed"):
        return " " + re.sub(r"^([>\d |]*?) {2,}", r"\1 ", line.text.strip())
    return line.text


def _without_numbers(row: str) -> str:
    return re.sub(r"\d+", "0", row)


def _folded(rows: Iterable[str], likeness: Callable[[str], str]) -> list[str]:
    folded: list[str] = []
    for _, alike in groupby(rows, likeness):
        run = list(alike)
        if len(run) > 2 and len(set(run)) == 1:
            run = [f"{run[0]} [{len(run):,} times]"]
        elif len(run) > 20:
            run = [*run[:3], f"[… {len(run) - 6:,} similar lines]", *run[-3:]]
        folded += run
    return folded


def _ends(rows: list[str], room: int) -> list[str]:
    """The first and last rows that fit."""
    if sum(len(row) + 1 for row in rows) <= room:
        return rows
    odd = _unusual(rows)
    if (needed := sum(len(rows[at]) + 25 for at in odd)) > room // 3:
        odd, needed = [], 0
    room -= needed
    start, end, left = 0, len(rows), room - 24
    while len(rows[start]) < left - room * 2 // 3:
        left -= len(rows[start]) + 1
        start += 1
    while len(rows[end - 1]) < left:
        end -= 1
        left -= len(rows[end]) + 1
    middle: list[str] = []
    for kept, run in groupby(range(start, end), odd.__contains__):
        texts = [rows[at] for at in run]
        middle += texts if kept else [f"[… {count(len(texts), 'line')}]"]
    return [*rows[:start], *middle, *rows[end:]]


def _unusual(rows: list[str]) -> list[int]:
    """Where the few rows are that start as no other does. Among a log's routine, a failure in unknown words is one."""
    starts = ["".join(re.findall(r"[^\W\d]+", row)[:1]) for row in rows]
    times = Counter(starts)
    odd = [at for at, start in enumerate(starts) if times[start] <= _UNUSUAL_TIMES and start]
    return odd if len(odd) <= min(_UNUSUAL_ROWS, len(rows) // 10) else []
