"""Puts the real values back into text that the model wrote from a masked copy."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from jace.agent_core.errors import ToolError
from jace.agent_core.settings.redact import MASK, Span, masked, places
from jace.agent_core.text import one_line


def label_before(text: str, at: int) -> str:
    """The last word before this place on its line, which says which secret stands there."""
    line = text[max(at - 100, 0) : at].rpartition("\n")[2].rpartition("│")[2]
    words: list[str] = re.findall(r"[^\W\d][\w-]*", line)
    return words[-1] if words else ""


def restored(new: str, old: str, spans: Sequence[Span], stands_for_secret: Callable[[str, int], bool]) -> str:
    """`new`, with each mask replaced by the secret of `old` that it stands for. `spans` are the secrets of `old`.

    Raises `ToolError` for a mask that stands for a secret, where it is unclear for which.
    """
    lines, real_lines, shown_lines = new.split("\n"), old.split("\n"), masked(old, spans).split("\n")
    origin = _origins(lines, shown_lines, real_lines)
    kept = set(origin.values())
    by_label: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for start, end in spans:
        by_label[label_before(old, start)].append((old.count("\n", 0, start), old[start:end]))
    dropped = {value for values in by_label.values() for line, value in values if line not in kept}
    changed = [number for number, line in enumerate(lines) if MASK in line and number not in origin]
    only_one = sum(lines[number].count(MASK) for number in changed) == 1

    def value_at(line: str, at: int) -> str:
        known = by_label.get(label_before(line, at), [])
        values = {value for number, value in known if number not in kept} or {value for _, value in known}
        if len(values := values or (dropped if only_one else set())) == 1:
            return next(iter(values))
        if values or dropped or stands_for_secret(line, at):
            raise refusal(line)
        return MASK

    for number in changed:
        line = lines[number]
        for start, end in reversed(list(places(line, MASK))):
            lines[number] = lines[number][:start] + value_at(line, start) + lines[number][end:]
    for number, source in origin.items():
        lines[number] = real_lines[source]
    return "\n".join(lines)


def refusal(line: str) -> ToolError:
    return ToolError(
        f"Nothing was done, because {MASK} in `{one_line(line, 100)}` stands for a secret that is hidden from you, "
        "and the mask would take its place. With edit_file, change the text around it and leave its line as it is. "
        "To copy or move a secret, use a command such as cp or sed, or ask the user."
    )


def _origins(lines: list[str], shown: list[str], real: list[str]) -> dict[int, int]:
    """For each line with a mask that is unchanged, the number of the line that it was."""
    sources: dict[str, list[int]] = defaultdict(list)
    for number, line in enumerate(shown):
        if MASK in line:
            sources[line].append(number)
    wanted = [number for number, line in enumerate(lines) if line in sources]
    alike = {line for line, numbers in sources.items() if len({real[number] for number in numbers}) > 1}
    origin: dict[int, int] = {}
    if alike:  # Lines that look the same and hide different values are told apart by what is around them.
        for source, start, size in SequenceMatcher(
            None, shown, lines, autojunk=len(lines) > 3000
        ).get_matching_blocks():
            if any(line.strip() and line not in alike for line in lines[start : start + size]) or size == len(shown):
                origin |= {start + n: source + n for n in range(size) if lines[start + n] in sources}
    for number in (number for number in wanted if number not in origin):
        free = [source for source in sources[lines[number]] if source not in origin.values()]
        if lines[number] in alike and len({real[source] for source in free}) != 1:
            raise refusal(lines[number])
        origin[number] = (free or sources[lines[number]])[0]
    return origin
