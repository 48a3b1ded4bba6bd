"""Shortens the output of a test run, build or lint to each distinct failure, the totals and a little of the rest."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import groupby

from msgspec import Struct

from jace.agent_core.text import count
from jace.agent_core.workspace.failures import Block, Failure, failure_of, read_blocks, without_numbers
from jace.agent_core.workspace.output_lines import (
    BANNER,
    ERROR_WORD,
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
_GIST = 300
_MANY = 15
"""How many passed tests, or complaints, make the output of a command that succeeded count as a report."""
_DOTS = re.compile(r"(?<!\S)[.sx]+(?= +\[ *\d+%\]$|$)")
"""A row of progress, with a sign for each test."""
_TAP_PLAN = re.compile(r" *1\.\.[1-9]\d*")
_WIDE, _COLUMNS, _TABLE_ROWS = 160, 8, 5
"""The least characters, columns and rows of a table that is left out of a report of passed tests."""
_PARTICULAR = re.compile(r"\d+|`[^`]*`|'[^']*'|‘[^’]*’|\"[^\"]*\"")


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
        dots = sum(len(found[0]) - 1 for line in lines if line.kind == "passed" and (found := _DOTS.search(line.text)))
        said = [line for line in lines if line.kind not in ("passed", "noise") and not _TAP_PLAN.fullmatch(line.text)]
        if passed + dots < _MANY or not (totals or passed > 9 * len(said)):
            return None
        texts = _without_wide_tables(_tidied(line) if BANNER.match(line.text) else line.text for line in said)
        rows = [f"[{count(passed, 'line')} of passed tests or progress]", *_folded(texts, str)]
        return Digest("\n".join(_ends(rows, room)))
    blocks = read_blocks(lines)
    if groups := _grouped(blocks):
        chosen = [group for group in groups.values() if wanted and wanted(failure_of(group))]
        text = _layout(blocks, chosen or list(groups.values()), room)
    else:
        kept = [line.text for line in lines if line.kind != "passed"]
        text = "\n".join(_ends(_folded(kept, str), room)).strip("\n")
    return Digest(text, tuple(map(failure_of, groups.values()))) if text else None


def failure_lines(output: str, root: str, most: int) -> tuple[str, ...]:
    """A line on each of the first distinct errors, for a person."""
    firsts = [group[0] for group in _grouped(read_blocks(read_lines(output, root))).values() if not group[0].warning]
    # A long message is left out and not cut, since half a key would not be masked.
    rows = ((block.name, *block.places[:1], _gist(block)) for block in firsts[:most])
    return tuple(filter(None, (" ".join(part for part in row if 0 < len(part) < _GIST) for row in rows)))


def _grouped(blocks: list[Block]) -> dict[str, list[Block]]:
    groups: dict[str, list[Block]] = {}
    for block in blocks:
        if block.fails:
            groups.setdefault(block.message or block.name, []).append(block)
    return groups


def _layout(blocks: list[Block], groups: list[list[Block]], room: int) -> str:
    """Lay the blocks out in their order. Totals get room first, then errors, then warnings, then the rest."""
    totals = [block for block in blocks if block.lines[0].kind == "totals"]
    texts: dict[Block, str] = {}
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
    rows = {block: _folded([_tidied(line) for line in block.lines], without_numbers) for block in others}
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


def _failure_texts(groups: list[list[Block]], room: int) -> list[str]:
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


def _gist(block: Block) -> str:
    rows = block.message.split("\n")
    gist = next((row for row in rows if ERROR_WORD.search(row) and not row.startswith("Traceback")), rows[0])
    return gist if block.titled or rows[0].startswith("Traceback") else rows[0]


def _one_line(group: list[Block]) -> str:
    block = group[0]
    text = " ".join(filter(None, (block.name, *block.places[:1], _gist(block)[:_GIST])))
    return " ".join([text, *_same(group, 0)])


def _detail(block: Block, most: int) -> list[str]:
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


def _same(group: list[Block], most: int) -> list[str]:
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


def _without_wide_tables(rows: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for wide, alike in groupby(rows, lambda row: len(row) >= _WIDE and len(re.split(r" {2,}", row)) >= _COLUMNS):
        run = list(alike)
        kept += [f"[… a table of {len(run):,} rows]"] if wide and len(run) >= _TABLE_ROWS else run
    return kept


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
