"""Search and the code graph as Jace's own process sees them. The work is done by a worker process for each project."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from msgspec import structs

from jace.agent_core.errors import JaceError
from jace.agent_core.events.graph import Answer, Impact, Size
from jace.agent_core.events.search import Found, Indexed, IndexProgress
from jace.agent_core.features.code_index.graph.relations import ways
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.features.code_index.worker import WorkerDied, Workers
from jace.agent_core.task_set import TaskSet
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import local, tr

Listener = Callable[[IndexProgress], object]
Say = Callable[[object], str]
"""Writes an answer's notes for their reader: `local` for a person, `str` for a model."""
_PROGRESS_SECONDS = 0.2
_LONGEST_QUERY = 2000
_ANSWER_SECONDS = 2.2
"""When a search that does not wait for the whole index stops reading files."""
Progress = Callable[[tuple[int, int]], None]
"""Called with how many files have been read, and of how many."""


class NoLanceDb(JaceError):
    """LanceDB is not installed."""


class SearchClient:
    def __init__(self, book: Callable[[], object] = lambda: None) -> None:
        """`book` is called whenever the worker may have filed bills."""
        self._book = book
        self._workers = Workers("jace.agent_core.features.code_index.search.service:Service")
        self._building = TaskSet()
        self._unfinished: dict[Path, Project] = {}
        """The projects whose index is being built in the background, with their newest settings and rules."""
        self._stuck: set[Path] = set()
        """Those where that failed. Their next search waits for the index, and so meets the fault and names it."""

    async def search(
        self,
        project: Project,
        query: str,
        most: int,
        listen: Listener = lambda _: None,
        say: Say = local,
        wait: bool = True,
    ) -> Found:
        """The best hits for a query. It brings the index up to date first, or builds it.

        Without `wait`, a long build goes on in the background, and the answer is partial.
        """
        if not query.strip():
            raise JaceError("The query is empty. Give some words or a name to search for.")
        wait = wait or project.root in self._stuck
        text, until = legible(query.strip()[:_LONGEST_QUERY]), None if wait else time.time() + _ANSWER_SECONDS
        found: Found = await self._call(project, listen, "search", text, most, say, until)
        if wait:
            self._stuck.discard(project.root)
        if found.partial and project.root not in self._unfinished:
            self._unfinished[project.root] = project
            self._building.start(self._build(project.root))
        return found

    async def index(self, project: Project, listen: Listener, under: str = "", wait: bool = True) -> Indexed:
        """Build or refresh the index. Without `wait`, embedding goes on in the background."""
        indexed: Indexed = await self._call(project, listen, "index", under, wait)
        return indexed

    async def close(self) -> None:
        await self._building.stop()
        await self._workers.close()
        self._book()

    async def _build(self, root: Path) -> None:
        """Index step by step, so that searches get their turn, for as long as each step leaves less to do."""
        left = math.inf
        try:
            with suppress(JaceError, OSError):
                while left and root.is_dir():
                    before, left = left, await self._call(self._unfinished[root], lambda _: None, "index_more")
                    if left >= before:
                        break
        finally:
            del self._unfinished[root]
            if left:
                self._stuck.add(root)

    async def _call(self, project: Project, listen: Listener, method: str, *arguments: object) -> Any:
        """Call the worker. If it dies on a file, the next skips that file; if elsewhere, the index starts afresh."""
        if not find_spec("lancedb"):
            raise NoLanceDb(
                "Code search needs LanceDB, which is not installed: it has no wheel for some systems. "
                "Only grep (grep_code) and the graph (/graph, code_graph) are available."
            )
        unparsable: list[str] = []
        damaged = False
        parsing, stage, reported_at = "", "", time.monotonic()

        def on_progress(progress: IndexProgress) -> None:
            nonlocal parsing, stage, reported_at
            parsing = progress.path
            if time.monotonic() - reported_at >= _PROGRESS_SECONDS or not progress.total:
                listen(structs.replace(progress, begins=progress.doing != stage))
                stage, reported_at = progress.doing, time.monotonic()

        if project.root in self._unfinished:
            self._unfinished[project.root] = project
        worker = await self._workers.of(project)
        if not worker.running:
            on_progress(IndexProgress(doing=tr("Opening the index")))
        try:
            while True:
                try:
                    return await worker.call(method, *arguments, listen=on_progress)
                except WorkerDied:
                    if parsing in unparsable or (damaged and not parsing):
                        raise
                    unparsable += filter(None, [parsing])
                    damaged = damaged or not parsing
                    await worker.call("recover", unparsable, not parsing)
                    parsing = ""
        finally:
            self._book()
            if stage:
                listen(IndexProgress(doing=""))


class GraphClient:
    def __init__(self) -> None:
        self._workers = Workers("jace.agent_core.features.code_index.graph.service:GraphService")
        self._unawaited = TaskSet()

    async def build(self, project: Project, progress: Progress | None = None) -> Size:
        return cast(Size, await self._call(project, "build", progress=progress))

    async def query(
        self,
        project: Project,
        symbol: str,
        relation: str = "",
        depth: int = 1,
        progress: Progress | None = None,
        say: Say = local,
    ) -> Answer:
        """A symbol's edges. Raises `JaceError`, with the nearest names, if it is unknown."""
        if not symbol.strip():
            raise JaceError("Name a class, a function or a file, as in Cart.total or shop/cart.py.")
        if depth < 1:
            raise JaceError("The depth must be 1 or more, not {depth}.", depth=depth)
        return cast(
            Answer, await self._call(project, "query", symbol.strip(), ways(relation), depth, say, progress=progress)
        )

    async def outline(self, project: Project, within: str, tokens: int, progress: Progress | None = None) -> str:
        return cast(str, await self._call(project, "outline", within, tokens, progress=progress))

    async def impact(
        self, project: Project, diffs: Mapping[str, str], progress: Progress | None = None
    ) -> dict[str, list[Impact]]:
        return cast(dict[str, list[Impact]], await self._call(project, "impact", diffs, progress=progress))

    def near_tests(
        self, project: Project, old: Mapping[str, bytes], tests: Sequence[str]
    ) -> asyncio.Task[dict[str, tuple[float, int]]]:
        """Start `GraphService.near_tests`, which nobody need wait for. Its answer is empty if the graph fails."""

        async def ask() -> dict[str, tuple[float, int]]:
            try:
                return cast(dict[str, tuple[float, int]], await self._call(project, "near_tests", old, tests))
            except (JaceError, OSError):
                return {}

        return self._unawaited.start(ask())

    async def close(self) -> None:
        await self._unawaited.stop()
        await self._workers.close()

    async def _call(self, project: Project, method: str, *arguments: object, progress: Progress | None = None) -> Any:
        worker = await self._workers.of(project)
        return await worker.call(
            method, project.config.table(GraphSettings), *arguments, listen=progress or (lambda _: None)
        )
