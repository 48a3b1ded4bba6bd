"""Has the agents of one folder take turns where nobody can tell which files a call will write."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.check_commands import is_plain_check
from jace.agent_core.workspace.project_scripts import ProjectScripts

_FILTERS = ("cd", "echo", "grep", "head", "tail")


def only_checks(line: str, context: RunContext) -> bool:
    """Whether a line comes to well-known test runners and linters that rewrite nothing. Those may take minutes."""
    project = ProjectScripts(context.workspace.root, lambda path: context.policy.may_read(str(path)))
    steps = [step for step in project.steps(line) if step.program not in _FILTERS]
    return bool(steps) and all(map(is_plain_check, steps))


class WriteTurns:
    """Calls that name their files run together. One that does not runs alone. Both start in the order of asking."""

    def __init__(self) -> None:
        self._door = asyncio.Lock()
        self._together = 0
        self._empty = asyncio.Event()
        self._empty.set()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        async with self._door:
            await self._empty.wait()
            yield

    @asynccontextmanager
    async def together(self) -> AsyncIterator[None]:
        async with self._door:
            self._together += 1
            self._empty.clear()
        try:
            yield
        finally:
            self._together -= 1
            if not self._together:
                self._empty.set()
