"""Asks the code graph, which lives in a worker process for each project."""

from collections.abc import Callable, Mapping
from typing import Any, cast

from jace.agent_core.errors import JaceError
from jace.agent_core.events.graph import Answer, Impact, Size
from jace.agent_core.features.code_index.graph.relations import ways
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.features.code_index.worker import Workers

Progress = Callable[[tuple[int, int]], None]
"""Is told how many files have been read, and of how many."""


class GraphClient:
    def __init__(self) -> None:
        self._workers = Workers("jace.agent_core.features.code_index.graph.service:GraphService")

    async def build(self, project: Project, progress: Progress | None = None) -> Size:
        return cast(Size, await self._call(project, "build", progress=progress))

    async def query(
        self, project: Project, symbol: str, relation: str = "", depth: int = 1, progress: Progress | None = None
    ) -> Answer:
        """Raises `JaceError`, with the nearest names, for one that is unknown."""
        if not symbol.strip():
            raise JaceError("Name a class, a function or a file, as in Cart.total or shop/cart.py.")
        if depth < 1:
            raise JaceError(f"The depth must be 1 or more, not {depth}.")
        return cast(
            Answer, await self._call(project, "query", symbol.strip(), ways(relation), depth, progress=progress)
        )

    async def outline(self, project: Project, within: str, tokens: int) -> str:
        return cast(str, await self._call(project, "outline", within, tokens))

    async def impact(self, project: Project, diffs: Mapping[str, str]) -> dict[str, list[Impact]]:
        return cast(dict[str, list[Impact]], await self._call(project, "impact", diffs))

    async def close(self) -> None:
        await self._workers.close()

    async def _call(self, project: Project, method: str, *arguments: object, progress: Progress | None = None) -> Any:
        worker = await self._workers.of(project)
        return await worker.call(
            method, project.config.table(GraphSettings), *arguments, listen=progress or (lambda _: None)
        )
