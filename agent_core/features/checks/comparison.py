"""Compares a check's run after a turn with its run before: which failures are new, and which tests no longer run."""

import asyncio
import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from jace.agent_core.errors import ToolError
from jace.agent_core.events.checks import CheckRan
from jace.agent_core.features.checks.extent import ANYWHERE
from jace.agent_core.features.checks.file_state import FileState, FileStates

_EXIT = re.compile(rb"\b(?:os\._exit|process(?:\.|::)(?:exit|reallyExit)|pytest\.exit|Deno\.exit)\(")
_FAR_FEWER = 0.5


def new_failures(ran: CheckRan, old: CheckRan | None) -> int:
    """The totals show those that are written in a way that Jace cannot read. So does a run that now stops early."""
    if ran.passed or not old:
        return len(ran.failures)
    stops = bool(set(ran.unreached) - set(old.unreached)) and ANYWHERE not in old.unreached
    return max((Counter(ran.failures) - Counter(old.failures)).total(), ran.counted - old.counted, stops)


def misses(ran: CheckRan, changed: Sequence[str]) -> bool:
    """Whether a failure kept it from reaching these files."""
    folders = {posixpath.dirname(path) for path in changed}
    return any(
        place == ANYWHERE or not folder or place.endswith(f"/{folder}") for place in ran.unreached for folder in folders
    )


def has_lost_tests(ran: CheckRan, earlier: int | None, may_exit: bool) -> bool:
    """Whether it ran far fewer tests than `earlier`, or any fewer where something may have ended it."""
    return ran.tests is not None and ran.tests < (earlier or 0) * (1 if may_exit or ran.unsure else _FAR_FEWER)


async def adds_an_exit(before: FileState, now: FileState, states: FileStates) -> bool:
    """Whether a file has gained a call that ends the process. Some runners take that for the end of a test file."""

    async def exits(state: FileState, path: str) -> int:
        try:
            return len(await asyncio.to_thread(_EXIT.findall, await states.content(state, path) or b""))
        except ToolError:
            return 0

    for path in (path for path in now.changed_since(before) if path.endswith((".py", "js", "ts", "sx", ".rs"))):
        if (found := await exits(now, path)) and found > await exits(before, path):
            return True
    return False
