"""What a model knows of a file, as the text that events store: the digest, and the parts if it was not shown all.

A part is four numbers: the line and column where it starts, and those where it ends. The first part starts at 1:1,
which is left out, and may be empty. So `DIGEST:40:1:80:1:120:1` is lines 1 to 39 and 80 to 119.
"""

from itertools import chain

Place = tuple[int, int]
"""A line and a column."""
_START, _END = (1, 1), (10**12, 1)


def seen_part(digest: str, start: Place, end: Place | None) -> str:
    """The record of one part. Without `end`, it reaches to the end of the file."""
    return _written(digest, [(start, end or _END)])


def seen_together(earlier: str, later: str) -> str:
    """The record of both, if they are of one version of the file, or else of the later."""
    digest = later.partition(":")[0]
    if later == digest or earlier.partition(":")[0] != digest:
        return later
    return _written(digest, [*_parts(earlier), *_parts(later)])


def unread_from(seen: str, digest: str) -> Place | None:
    """Where the first gap starts, if it is only a part of this version that was seen."""
    return _parts(seen)[0][1] if seen.startswith(f"{digest}:") else None


def _parts(seen: str) -> list[tuple[Place, Place]]:
    numbers = [*_START, *(map(int, seen.split(":")[1:]) if ":" in seen else _END)]
    places = list(zip(numbers[::2], numbers[1::2], strict=True))
    return list(zip(places[::2], places[1::2], strict=True))


def _written(digest: str, parts: list[tuple[Place, Place]]) -> str:
    bounds = [_START]
    for start, end in sorted(parts):
        if start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], end)
        else:
            bounds += [start, end]
    return digest if bounds == [_END] else ":".join(map(str, [digest, *chain(*bounds)]))
