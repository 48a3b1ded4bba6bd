"""Replaces text, or explains why it was not found.

Matching may be loose about quotes and indentation, but whatever the edit does not change keeps its own characters.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from itertools import islice

from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import Message, marked
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.diffs import changes, split_lines
from jace.agent_core.workspace.paging import numbered

Span = tuple[int, int]

_QUOTES = {"'": "‘’‚‛", '"': "“”„‟"}
_INDENT = regex(r"^[ \t]+", re.MULTILINE)
_TOKENS = regex(r"\w+|.", re.DOTALL)
_LISTED = 50
_SHOWN_LINES = 40


class NoMatch(ToolError):
    """The text to replace was not found. After the `finding`, the message may `quote` the file."""

    def __init__(self, finding: Message, quote: str = "") -> None:
        copy = quote and Message.for_model(" Copy from it exactly:")
        super().__init__(Message.joined("\n", [Message.joined("", [finding, copy]), quote]))
        self.finding, self.quote = finding, quote


class Edited(Struct, frozen=True):
    text: str
    count: int
    ignored: str = ""
    """What had to be overlooked to find a match."""


def edit(text: str, old: str, new: str, replace_all: bool, name: str) -> Edited:
    view, old, new = _lf(text), _lf(old), _lf(new)
    if not old:
        raise ToolError(
            "old_string is empty. Give text that is in {name}, or use write_file for a whole file.", name=name
        )
    if old == new:
        raise ToolError("old_string and new_string are the same, line ends aside, so there is nothing to change.")
    spans, ignored = _find(view, old, overlapping=not replace_all)
    if len(spans) > 1 and (ignored or not replace_all):
        where = line_list(view, (start for start, _ in spans))
        if ignored:
            raise ToolError(
                "old_string is not in {name} exactly, and apart from {ignored} it matches at {where}. Copy the "
                "text exactly, with enough lines around it to be unique.",
                name=name,
                ignored=Message(ignored),
                where=where,
            )
        raise ToolError(
            "old_string matches more than once in {name}, at {where}. Add lines around it to make it unique, "
            "or set replace_all.",
            name=name,
            where=where,
        )
    reindent: Callable[[str], str] | None = str
    if "indentation" in ignored:
        # A first line sent without indentation starts after the file's, so it teaches nothing about it.
        skip = 0 if indent_of(old) else 1
        found = view[slice(*spans[0])]
        reindent = reindenter(old.split("\n")[skip:], found.split("\n")[skip:], new.split("\n")[skip:])
    if not spans or reindent is None:
        why, quote = explain_miss(view, old, new)
        raise NoMatch(Message("old_string was not found in {name}. {why}", name=name, why=why), quote)

    returns = [match.start() - k for k, match in enumerate(re.finditer("\r\n", text))]
    rewritten: dict[tuple[str, str], str] = {}
    pieces, at, line_end = [], 0, -1
    for span in spans:
        start, end = (position + bisect_left(returns, position) for position in span)
        if line_end < start:
            line_end = text.find("\n", start) % (len(text) + 1)
            ending = _ending(text[max(line_end - 1, 0) : line_end + 1]) or _usual_ending(text)
        key = (text[start:end], ending)
        if key not in rewritten:
            rewritten[key] = _rewrite(key[0], old, new, ending, reindent)
        pieces += [text[at:start], rewritten[key]]
        at = end
    return Edited("".join(pieces) + text[at:], len(spans), ignored)


def overwrite(text: str, new: str) -> str:
    """New content for a whole file, in the file's line ends unless it brings carriage returns of its own."""
    if "\r\n" in new or (legible(text) == text and "\r\n" not in text):
        return new
    return _rewrite(text, legible(_lf(text)), new, _usual_ending(text), str)


def _lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _ending(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else "\n" if line.endswith("\n") else ""


def _usual_ending(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def _straight(text: str) -> str:
    for straight, curly in _QUOTES.items():
        for quote in curly:
            text = text.replace(quote, straight)
    return text


def _find(view: str, old: str, overlapping: bool) -> tuple[list[Span], str]:
    """Find the matches of the strictest kind that has any. Every folding keeps positions as they are."""
    view, old = legible(view), legible(old)
    limit = 1000 if overlapping else None
    if spans := list(islice(_occurrences(view, old, overlapping), limit)):
        return spans, ""
    plain_view, plain_old = _straight(view), _straight(old)
    if spans := list(islice(_occurrences(plain_view, plain_old, True), 1000)):
        return spans, marked("quote style")
    if old.strip() and (spans := list(islice(_at_any_indentation(plain_view, plain_old), 1000))):
        same_quotes = view[slice(*spans[0])].split() == old.split()
        return spans, marked("indentation") if same_quotes else marked("indentation and quote style")
    return [], ""


def _at_any_indentation(text: str, part: str) -> Iterator[Span]:
    """Find a part with both texts unindented, since a regex would start over at each of many equal lines."""
    cuts, removed = [], [0]
    for indent in _INDENT.finditer(text):
        cuts.append(indent.start() - removed[-1])
        removed.append(removed[-1] + len(indent[0]))
    # An indented first line matches only a whole line's start.
    lead = "\n" if indent_of(part) else ""
    first, last = (bisect_left if before_indent else bisect_right for before_indent in (lead, part.endswith("\n")))
    for start, end in _occurrences(lead + _INDENT.sub("", text), lead + _INDENT.sub("", part), True):
        stop = end - len(lead)
        yield start + removed[first(cuts, start)], stop + removed[last(cuts, stop)]


def _occurrences(text: str, part: str, overlapping: bool) -> Iterator[Span]:
    at = text.find(part)
    while at >= 0:
        yield at, at + len(part)
        at = text.find(part, at + (1 if overlapping else len(part)))


def _rewrite(found: str, old: str, new: str, ending: str, reindent: Callable[[str], str]) -> str:
    """Do to `found`, the file's own spelling of `old`, what turns `old` into `new`."""
    ours, sent, wanted = split_lines(found), split_lines(old), split_lines(new)
    ours += [""] * (len(sent) - len(ours))
    pieces, at = [], 0
    for a, b, c, d in changes(sent, wanted):
        lines = [line if k == 0 and not indent_of(old) else reindent(line) for k, line in enumerate(wanted[c:d], c)]
        block = _keep_spelling(_lf("".join(ours[a:b])), "".join(sent[a:b]), "".join(lines))
        pieces += ours[at:a]
        endings = [_ending(line) or ending for line in ours[a:b] or ours[max(a - 1, 0) : max(a, 1)]] or [ending]
        for k, line in enumerate(split_lines(block)):
            pieces.append(line.replace("\n", endings[min(k, len(endings) - 1)]))
        at = b
    return "".join(pieces + ours[at:])


def _keep_spelling(found: str, old: str, new: str) -> str:
    """Within changed lines, give quotes and undecodable bytes that were left alone the file's characters back."""
    found, old = (_INDENT.sub("", text) for text in (found, old))
    if found == old:
        return new
    ours, sent, wanted = _TOKENS.findall(found), _TOKENS.findall(old), _TOKENS.findall(new)
    pieces, at = [], 0
    for a, b, c, d in changes(sent, wanted):
        pieces += ours[at:a] + wanted[c:d]
        at = b
    return "".join(pieces + ours[at:])


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def reindenter(sent: list[str], found: list[str], new: list[str]) -> Callable[[str], str] | None:
    """Learn from lines as sent and as found. `None` if they nest differently, as that can change their meaning."""
    known: dict[str, str] = {}
    for theirs, ours in zip(sent, found, strict=True):
        if theirs.strip() and known.setdefault(indent_of(theirs), indent_of(ours)) != indent_of(ours):
            return None
    levels = sorted(known, key=lambda indent: len(indent.expandtabs(4)))
    depths = [len(known[level].expandtabs(8)) for level in levels]
    if depths != sorted(set(depths)):
        return None
    if not levels:
        return lambda line: line
    used = [*levels, *(indent_of(line) for line in new if line.strip())]
    unit = ("".join(known.values()) or "".join(used) or " ")[0]
    scale = _scale(known, levels, used, unit)

    def reindent(line: str) -> str:
        indent = indent_of(line)
        if not line.strip():
            return line
        if indent in known:
            return known[indent] + line[len(indent) :]
        base = next((level for level in reversed(levels) if len(level) < len(indent)), levels[0])
        steps, rest = divmod((len(indent) - len(base)) * scale, 1)
        whole = known[base] + unit * steps if steps >= 0 else known[base][:steps]
        return whole + " " * int(rest / scale) + line[len(indent) :]

    return reindent


def _scale(known: dict[str, str], levels: list[str], used: list[str], unit: str) -> Fraction:
    """Characters of the file's indentation for each one of the model's."""
    first = levels[0]
    if len(levels) > 1:
        theirs, ours = len(levels[1]) - len(first), len(known[levels[1]]) - len(known[first])
        if theirs > 0 and ours > 0:
            return Fraction(ours, theirs)
    if "".join(used)[:1] in ("", unit):
        return Fraction(1)
    if unit == " ":
        return Fraction(max(len(known[first]) // len(first), 1) if first else 4)
    if first and len(first) in (4 * len(known[first]), 8 * len(known[first])):
        return Fraction(len(known[first]), len(first))
    step = math.gcd(*map(len, used))
    return Fraction(1, step if step in (2, 8) else 4)


def line_list(text: str, positions: Iterable[int]) -> Message:
    """The lines of these positions as text: `line 3`, `lines 3, 9, 12`."""
    numbers: list[int] = []
    line, at = 1, 0
    for position in positions:
        line, at = line + text.count("\n", at, position), position
        if line not in numbers[-1:]:
            numbers.append(line)
        if len(numbers) > _LISTED:
            break
    listed = ", ".join(map(str, numbers[:_LISTED]))
    if len(numbers) > _LISTED:
        return Message("lines {listed} and more", listed=listed)
    return Message("lines {listed}" if len(numbers) > 1 else "line {listed}", listed=listed)


def explain_miss(text: str, old: str, new: str) -> tuple[Message, str]:
    """What is known of why `old` is not in the text, and the lines that are most like it."""
    notes = []
    if re.match(r" *\d+│", old):
        notes.append(Message("Leave out the line numbers and the │ that read_file adds."))
    if len(new.strip()) > 10 and (at := text.find(new)) >= 0:
        where = line_list(text, [at])
        notes.append(Message("new_string is already at {where}, so the edit may have been made.", where=where))
    lines, wanted = text.removesuffix("\n").split("\n"), old.strip("\n").split("\n")
    starts = _likeliest([_squash(line) for line in lines], [_squash(line) for line in wanted])
    if not starts:
        return Message.joined(
            " ", [*notes, Message("Nothing in the file is like it. Read the file again and copy the text exactly.")]
        ), ""
    if len(starts) > 1:
        notes.append(
            Message("Text like it starts at lines {listed}.", listed=", ".join(str(start + 1) for start in starts))
        )
    start = starts[0]
    window = lines[start : start + len(wanted)]
    differs = next((k for k, (ours, theirs) in enumerate(zip(window, wanted, strict=False)) if ours != theirs), 0)
    skipped = max(0, min(differs - 3, len(window) - _SHOWN_LINES))
    shown = enumerate(window[skipped : skipped + _SHOWN_LINES], start + skipped + 1)
    notes.append(Message("The nearest match first differs at line {n}.", n=start + differs + 1))
    return Message.joined(" ", notes), "\n".join(numbered(number, line[:500]) for number, line in shown)


def _squash(line: str) -> str:
    return "".join(line[:300].split())


def _closest(text: str, lines: list[str]) -> list[str]:
    """The line most like the text, if any is. The text may be a whole line, or a part of a longer one."""
    from rapidfuzz import fuzz

    def likeness(line: str) -> float:
        part = fuzz.partial_ratio(text, line, score_cutoff=70) if len(line) > len(text) else 0
        return max(fuzz.ratio(text, line), part * 0.9)

    best = max(lines, key=likeness)
    return [best] if likeness(best) >= 50 else []


def _likeliest(lines: list[str], wanted: list[str]) -> list[int]:
    """Where the wanted text most likely starts, judged by the lines that the file shares with it."""
    places = {line: k for k, line in enumerate(wanted) if line}
    if not any(len(line) > 2 and line in places for line in lines):
        longest = max(wanted, key=len)
        candidates = list(dict.fromkeys(lines))
        holding = [line for line in candidates if longest and longest in line]
        close = holding[:_LISTED] or _closest(longest, candidates)
        places |= dict.fromkeys(filter(None, close), wanted.index(longest))
    votes: Counter[int] = Counter()
    for number, line in enumerate(lines):
        if line in places:
            votes[max(0, number - places[line])] += len(line)
    best = max(votes.values(), default=0)
    return sorted(start for start, score in votes.items() if score == best)[:_LISTED]
