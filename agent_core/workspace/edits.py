"""Replacing text. Matching may be loose, but whatever the edit does not change keeps its own characters."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from jace.agent_core.errors import ToolError
from jace.agent_core.text.decoding import legible
from jace.agent_core.workspace.diffs import changes, split_lines
from jace.agent_core.workspace.indentation import indent_of, reindenter
from jace.agent_core.workspace.nearest import explain_miss, line_list

Span = tuple[int, int]

_QUOTES = {"'": "‘’‚‛", '"': "“”„‟"}
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_TOKENS = re.compile(r"\w+|.", re.DOTALL)


class NoMatch(ToolError):
    """Its message quotes the file."""


@dataclass(frozen=True)
class Edited:
    text: str
    count: int
    ignored: str = ""
    """What had to be overlooked to find a match."""


def edit(text: str, old: str, new: str, replace_all: bool, name: str) -> Edited:
    view, old, new = _lf(text), _lf(old), _lf(new)
    if not old:
        raise ToolError(f"old_string is empty. Give text that is in {name}, or use write_file for a whole file.")
    if old == new:
        raise ToolError("old_string and new_string are the same, line ends aside, so there is nothing to change.")
    spans, ignored = _find(view, old, overlapping=not replace_all)
    if len(spans) > 1 and (ignored or not replace_all):
        where = line_list(view, (start for start, _ in spans))
        if ignored:
            raise ToolError(
                f"old_string is not in {name} exactly, and apart from {ignored} it matches at {where}. "
                "Copy the text exactly, with enough lines around it to be unique."
            )
        raise ToolError(
            f"old_string matches more than once in {name}, at {where}. "
            "Add lines around it to make it unique, or set replace_all."
        )
    reindent: Callable[[str], str] | None = str
    if "indentation" in ignored:
        # A first line sent without indentation starts after the file's, so it teaches nothing about it.
        skip = 0 if indent_of(old) else 1
        found = view[slice(*spans[0])]
        reindent = reindenter(old.split("\n")[skip:], found.split("\n")[skip:], new.split("\n")[skip:])
    if not spans or reindent is None:
        raise NoMatch(f"old_string was not found in {name}. {explain_miss(view, old, new)}")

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
    """The matches of the strictest kind that has any. Every folding keeps positions as they are."""
    view, old = legible(view), legible(old)
    limit = 1000 if overlapping else None
    if spans := list(islice(_occurrences(view, old, overlapping), limit)):
        return spans, ""
    plain_view, plain_old = _straight(view), _straight(old)
    if spans := list(islice(_occurrences(plain_view, plain_old, True), 1000)):
        return spans, "quote style"
    if old.strip() and (spans := list(islice(_at_any_indentation(plain_view, plain_old), 1000))):
        same_quotes = view[slice(*spans[0])].split() == old.split()
        return spans, "indentation" if same_quotes else "indentation and quote style"
    return [], ""


def _at_any_indentation(text: str, part: str) -> Iterator[Span]:
    """A plain search with both unindented, since a regex would start over at each of many equal lines."""
    cuts, removed = [], [0]
    for indent in _INDENT.finditer(text):
        cuts.append(indent.start() - removed[-1])
        removed.append(removed[-1] + len(indent[0]))
    # An indented first line matches only a whole line's start.
    lead = "\n" * bool(indent_of(part))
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
