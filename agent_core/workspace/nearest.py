"""Explaining why text was not found, so that the next try succeeds. Nothing here chooses where to write."""

import re
from collections import Counter
from collections.abc import Iterable

from jace.agent_core.workspace.paging import numbered

_LISTED = 50
_SHOWN_LINES = 40


def line_list(text: str, positions: Iterable[int]) -> str:
    """`line 3`, `lines 3, 9, 12`."""
    numbers: list[int] = []
    line, at = 1, 0
    for position in positions:
        line, at = line + text.count("\n", at, position), position
        if line not in numbers[-1:]:
            numbers.append(line)
        if len(numbers) > _LISTED:
            break
    listed = ", ".join(map(str, numbers[:_LISTED])) + (" and more" if len(numbers) > _LISTED else "")
    return f"line{'s' * (len(numbers) > 1)} {listed}"


def explain_miss(text: str, old: str, new: str) -> str:
    notes = []
    if re.match(r" *\d+│", old):
        notes.append("Leave out the line numbers and the │ that read_file adds.")
    if len(new.strip()) > 10 and (at := text.find(new)) >= 0:
        notes.append(f"new_string is already at {line_list(text, [at])}, so the edit may have been made.")
    lines, wanted = text.removesuffix("\n").split("\n"), old.strip("\n").split("\n")
    starts = _likeliest([_squash(line) for line in lines], [_squash(line) for line in wanted])
    if not starts:
        return " ".join([*notes, "Nothing in the file is like it. Read the file again and copy the text exactly."])
    if len(starts) > 1:
        notes.append(f"Text like it starts at lines {', '.join(str(start + 1) for start in starts)}.")
    start = starts[0]
    window = lines[start : start + len(wanted)]
    differs = next((k for k, (ours, theirs) in enumerate(zip(window, wanted, strict=False)) if ours != theirs), 0)
    skipped = max(0, min(differs - 3, len(window) - _SHOWN_LINES))
    shown = enumerate(window[skipped : skipped + _SHOWN_LINES], start + skipped + 1)
    notes.append(f"The nearest match first differs at line {start + differs + 1}. Copy from it exactly:")
    return "\n".join([" ".join(notes), *(numbered(number, line[:500]) for number, line in shown)])


def _squash(line: str) -> str:
    return "".join(line[:300].split())


def _closest(text: str, lines: list[str]) -> list[str]:
    """The text may be a whole line, or a part of a longer one."""
    from rapidfuzz import fuzz

    def likeness(line: str) -> float:
        part = fuzz.partial_ratio(text, line, score_cutoff=70) if len(line) > len(text) else 0
        return max(fuzz.ratio(text, line), part * 0.9)

    best = max(lines, key=likeness)
    return [best] if likeness(best) >= 50 else []


def _likeliest(lines: list[str], wanted: list[str]) -> list[int]:
    """Each line that the file shares with the wanted text votes for where that text would start."""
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
