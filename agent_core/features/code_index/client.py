"""Search and indexing as Jace's own process sees them. The work is done by a worker."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from msgspec import structs

from jace.agent_core.errors import JaceError
from jace.agent_core.events.search import Found, Indexed, IndexProgress
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.features.code_index.worker import WorkerDied, Workers
from jace.agent_core.text.decoding import legible

Listener = Callable[[IndexProgress], object]
_PROGRESS_SECONDS = 0.2
_LONGEST_QUERY = 2000


class NoLanceDb(JaceError):
    """LanceDB is not installed."""


class SearchClient:
    def __init__(self) -> None:
        self._workers = Workers("jace.agent_core.features.code_index.search.service:Service")

    async def search(self, project: Project, query: str, most: int, listen: Listener = lambda _: None) -> Found:
        """It brings the index up to date first, or builds it."""
        if not query.strip():
            raise JaceError("The query is empty. Give some words or a name to search for.")
        found: Found = await self._call(project, listen, "search", legible(query.strip()[:_LONGEST_QUERY]), most)
        return found

    async def index(self, project: Project, listen: Listener, under: str = "", wait: bool = True) -> Indexed:
        """Without `wait`, embedding goes on in the background."""
        indexed: Indexed = await self._call(project, listen, "index", under, wait)
        return indexed

    async def close(self) -> None:
        await self._workers.close()

    async def _call(self, project: Project, listen: Listener, method: str, *arguments: object) -> Any:
        """A worker that dies on a file is told to pass over it. One that dies elsewhere starts the index afresh."""
        if not find_spec("lancedb"):
            raise NoLanceDb(
                "Code search needs LanceDB, which is not installed: it has no wheel for some systems. "
                "Only grep (grep_code) and the graph (/graph, code_graph) are available."
            )
        unparsable: list[str] = []
        damaged = False
        parsing, stage, told = "", "", time.monotonic()

        def hear(progress: IndexProgress) -> None:
            nonlocal parsing, stage, told
            parsing = progress.path
            if time.monotonic() - told >= _PROGRESS_SECONDS or not progress.total:
                listen(structs.replace(progress, begins=progress.doing != stage))
                stage, told = progress.doing, time.monotonic()

        worker = await self._workers.of(project)
        if not worker.running:
            hear(IndexProgress(doing="Opening the index"))
        try:
            while True:
                try:
                    return await worker.call(method, *arguments, listen=hear)
                except WorkerDied:
                    if parsing in unparsable or (damaged and not parsing):
                        raise
                    unparsable += filter(None, [parsing])
                    damaged = damaged or not parsing
                    await worker.call("mend", unparsable, not parsing)
                    parsing = ""
        finally:
            if stage:
                listen(IndexProgress(doing=""))
