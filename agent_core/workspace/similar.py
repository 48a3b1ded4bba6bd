"""Finds what a path that does not exist may have been meant for."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from threading import Event

from jace.agent_core.errors import ToolError
from jace.agent_core.workspace.files import fold_name, name_in
from jace.agent_core.workspace.walk import walk

_SEARCH_SECONDS = 1.0
_SUGGESTED = 3
_JUDGED = 200


def missing(path: Path, name: str, root: Path, may_read: Callable[[str], bool]) -> ToolError:
    """The error for a path that is not there. It walks the project, so call it off the event loop."""
    return ToolError(f"{name} does not exist. {suggestion(path, root, may_read) or 'Look for it with glob_files.'}")


def suggestion(path: Path, root: Path, may_read: Callable[[str], bool]) -> str:
    """A question that names the same name in other folders, or else close spellings. Empty if there are none."""
    wanted = _simple(path.name)
    is_close = _closeness_to(wanted)
    found: set[Path] = set()
    with suppress(OSError):
        found.update(path.with_name(name) for name in os.listdir(path.parent) if is_close(name))  # noqa: PTH208
    stop, deadline = Event(), time.monotonic() + _SEARCH_SECONDS

    def enter(folder: str) -> bool:
        if _simple(folder.rpartition(os.sep)[2]) == wanted:
            found.add(Path(folder))
        if time.monotonic() > deadline:
            stop.set()
        return True

    found.update([root.joinpath(*parts) for parts in walk(root, root, stop, enter) if is_close(parts[-1])])
    # A close spelling elsewhere is a poor guess beside the very name.
    if any(_simple(each.name) == wanted for each in found):
        found = {each for each in found if _simple(each.name) == wanted or each.parent == path.parent}

    def rank(other: Path) -> tuple[bool, bool, int, int, Path]:
        shared = len(set(other.parent.parts) & set(path.parent.parts))
        return _simple(other.name) != wanted, other.parent != path.parent, -shared, len(other.parts), other

    readable = (each for each in sorted(found - {path}, key=rank)[:_JUDGED] if may_read(str(each)))
    names = [name_in(root, each) for each in islice(readable, _SUGGESTED)]
    return f"Did you mean {' or '.join(names)}?" if names else ""


def _simple(name: str) -> str:
    return fold_name(name).lower().replace("-", "_")


def _closeness_to(wanted: str) -> Callable[[str], bool]:
    """Close is the same name with another extension, or one slip of the keys: two in a long name, none in a short."""
    from rapidfuzz.distance import OSA

    stem = wanted.rpartition(".")[0] or wanted
    slips = 0 if len(stem) < 4 else 1 if len(stem) < 16 else 2

    def is_close(name: str) -> bool:
        name = _simple(name)
        return (name.rpartition(".")[0] or name) == stem or OSA.distance(name, wanted, score_cutoff=slips) <= slips

    return is_close
