"""Takes one change out of a file that has been changed again since."""

from itertools import pairwise

from jace.agent_core.workspace.diffs import changes, split_lines


def lines_of(data: bytes) -> list[str]:
    """One character for each byte, so that no encoding is harmed."""
    return split_lines(data.decode("latin-1"))


def bytes_of(lines: list[str]) -> bytes:
    return "".join(lines).encode("latin-1")


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to `base`, or `None` where they touch the same lines or the file is binary."""
    if any(b"\0" in data for data in (base, ours, theirs)):
        return None
    old = lines_of(base)
    edits = sorted(
        {(a, b, tuple(new[c:d])) for new in (lines_of(ours), lines_of(theirs)) for a, b, c, d in changes(old, new)}
    )
    if any(later[0] < earlier[1] or later[:2] == earlier[:2] for earlier, later in pairwise(edits)):
        return None
    merged: list[str] = []
    done = 0
    for start, end, lines in edits:
        merged += [*old[done:start], *lines]
        done = end
    merged += old[done:]
    return bytes_of(merged) if all(line.endswith("\n") for line in merged[:-1]) else None
