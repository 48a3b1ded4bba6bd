"""Line diffs that stay quick and small however large the files are."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from io import StringIO

from msgspec import Struct

from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import noted

Change = tuple[int, int, int, int]
"""A change, in which `old[a:b]` becomes `new[c:d]`."""

_CONTEXT = 3
_WIDTH = 4000
_BLOCK = 16_384
# difflib is at least quadratic, so it gets only gaps this small, and only so many of them.
_GAP_PAIRS = 40_000
_ALL_PAIRS = 1_000_000


class Diff(Struct, frozen=True):
    body: str
    added: int
    removed: int
    lines: tuple[int, ...]
    """Where each change starts in the new text."""


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `splitlines`, only a line feed ends one. Equal lines share their memory."""
    known: dict[str, str] = {}
    return [known.setdefault(line, line) for line in StringIO(text, "\n")]


def changes(old: Sequence[str], new: Sequence[str]) -> list[Change]:
    """Diff two lists: anchor on items that occur once on each side, then compare the gaps between them."""
    start, old_end, _, new_end = _trim(old, new, (0, len(old), 0, len(new)))
    anchors = [(start + i, start + j) for i, j in _anchors(old[start:old_end], new[start:new_end])]
    found: list[Change] = []
    budget = _ALL_PAIRS
    after_old = after_new = start
    for i, j in [*anchors, (old_end, new_end)]:
        if (after_old, after_new) != (i, j):
            a, b, c, d = _trim(old, new, (after_old, i, after_new, j))
            pairs = (b - a) * (d - c)
            if 1 < pairs <= min(_GAP_PAIRS, budget):
                budget -= pairs
                steps = SequenceMatcher(None, old[a:b], new[c:d], autojunk=False).get_opcodes()
                found += [(a + w, a + x, c + y, c + z) for tag, w, x, y, z in steps if tag != "equal"]
            elif b - a == d - c:
                found += [(a + k, a + k + 1, c + k, c + k + 1) for k in range(b - a) if old[a + k] != new[c + k]]
            else:
                found.append((a, b, c, d))
        after_old, after_new = i + 1, j + 1
    joined: list[Change] = []
    for a, b, c, d in found:
        if joined and joined[-1][1] == a:
            a, _, c, _ = joined.pop()
        joined.append((a, b, c, d))
    return joined


def _trim(old: Sequence[str], new: Sequence[str], change: Change) -> Change:
    a, b, c, d = change
    while a < b and c < d and old[a] == new[c]:
        a, c = a + 1, c + 1
    while a < b and c < d and old[b - 1] == new[d - 1]:
        b, d = b - 1, d - 1
    return a, b, c, d


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The longest run of unique items that keep their order (patience sorting)."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: j for j, item in enumerate(new) if in_new[item] == 1 and in_old.get(item) == 1}
    pairs = [(i, places[item]) for i, item in enumerate(old) if item in places]
    tops: list[int] = []
    heights = []
    for _, j in pairs:
        height = bisect_left(tops, j)
        tops[height : height + 1] = [j]
        heights.append(height)
    run: list[tuple[int, int]] = []
    for pair, height in zip(reversed(pairs), reversed(heights), strict=True):
        if height == len(tops) - len(run) - 1:
            run.append(pair)
    return run[::-1]


def unified(before: str, after: str, characters: int = 200_000) -> Diff:
    """A unified diff without file headers. The counts are true even where the body is cut short."""
    start, rest = _same_ends(before, after)
    old, new = (split_lines(text[start : len(text) - rest]) for text in (before, after))
    skipped = before.count("\n", 0, start)
    found = changes(old, new)
    body = []
    for line in _hunks(old, new, found, skipped):
        shown = line.removesuffix("\n").removesuffix("\r")
        if len(shown) > _WIDTH:
            shown = f"{shown[:_WIDTH]}… " + noted("[{n:,} more characters]", n=len(shown) - _WIDTH)
        characters -= len(shown) + 1
        if characters < 0:
            body.append("\\ The rest of this diff is too long to show")
            break
        body.append(legible(shown))
        if not line.endswith("\n"):
            body.append("\\ No newline at end of file")
    added, removed = sum(d - c for _, _, c, d in found), sum(b - a for a, b, _, _ in found)
    return Diff("\n".join(body), added, removed, tuple(skipped + c + 1 for _, _, c, _ in found))


def _same_ends(before: str, after: str) -> tuple[int, int]:
    """How many characters at the start and at the end are whole lines, the same in both and too far off to show."""
    most, start, rest = min(len(before), len(after)), 0, 0
    while start + _BLOCK <= most and after.startswith(before[start : start + _BLOCK], start):
        start += _BLOCK
    # Within the last equal block, the lines are left to tell where the change begins.
    most -= start + _BLOCK
    while rest + _BLOCK <= most and after.endswith(before[-rest - _BLOCK : -rest or None], 0, len(after) - rest):
        rest += _BLOCK
    end = len(before) - rest
    for _ in range(_CONTEXT + 1):
        start = max(0, before.rfind("\n", 0, start))
        end = before.find("\n", end) + 1 or len(before)
    return start + 1 if start else 0, len(before) - end


def _hunks(old: list[str], new: list[str], found: list[Change], skipped: int) -> Iterator[str]:
    groups: list[list[Change]] = []
    for change in found:
        if not groups or change[0] - groups[-1][-1][1] > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(change)
    for group in groups:
        lead, trail = min(_CONTEXT, group[0][0]), min(_CONTEXT, len(old) - group[-1][1])
        at, end = group[0][0] - lead, group[-1][1] + trail
        was, now = (at, end), (group[0][2] - lead, group[-1][3] + trail)
        yield f"@@ -{_span(*was, skipped)} +{_span(*now, skipped)} @@\n"
        for a, b, c, d in [*group, (end, end, 0, 0)]:
            for sign, lines in ((" ", old[at:a]), ("-", old[a:b]), ("+", new[c:d])):
                yield from (sign + line for line in lines)
            at = b


def _span(start: int, end: int, skipped: int) -> str:
    return f"{skipped + start + (end > start)},{end - start}"
