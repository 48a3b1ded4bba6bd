"""How long the index takes to build, to answer and to follow an edit, on copies of a folder of Python code."""

import argparse
import asyncio
import os
import resource
import shutil
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path
from statistics import median

from jace.agent_core.features.code_index.client import GraphClient, SearchClient
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.settings.atomic import replace
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

QUERIES = ("how are passwords checked", "QuerySet", "remove expired entries from the cache", "读取配置文件")
ROUNDS = 40


async def timed(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


def spread(seconds: list[float]) -> str:
    return f"median {median(seconds) * 1000:.0f} ms, slowest {max(seconds) * 1000:.0f} ms"


async def first_answer(project: Project) -> None:
    client = SearchClient()
    seconds = await timed(client.search(project, QUERIES[0], 10, wait=False))
    await client.close()
    shutil.rmtree(project.folder)
    print(f"first answer, with no index: {seconds:.1f} s ({cpu_seconds():.1f} s of CPU)")


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


async def build(project: Project) -> None:
    search, graph, before = SearchClient(), GraphClient(), cpu_seconds()
    seconds = await timed(asyncio.gather(search.index(project, lambda _: None, wait=False), graph.build(project)))
    await asyncio.gather(search.close(), graph.close())
    print(f"text index and graph, from a cold start: {seconds:.1f} s ({cpu_seconds() - before:.1f} s of CPU)")


async def use(project: Project) -> None:
    client = SearchClient()
    indexed = await client.index(project, lambda _: None)
    print(f"{indexed.files:,} files, {indexed.chunks:,} chunks. {indexed.vectors}")
    queries = [await timed(client.search(project, QUERIES[turn % len(QUERIES)], 10)) for turn in range(ROUNDS)]
    print(f"warm query: {spread(queries)}")
    files, updates, sizes = sorted(project.root.rglob("*.py")), [], []
    for turn in range(ROUNDS):
        file = files[turn * len(files) // ROUNDS]
        replace(file, file.read_bytes() + f"\n\ndef added_{turn}():\n    pass\n".encode())
        updates.append(await timed(client.search(project, f"added_{turn}", 10)))
        sizes.append(sum(file.stat().st_size for file in project.folder.rglob("*") if file.is_file()) / 1e6)
    print(f"an edit, then a query: {spread(updates)}")
    print(f"on disk over {ROUNDS} edits: {sizes[0]:.0f} MB first, {max(sizes):.0f} MB at most, {sizes[-1]:.0f} MB last")
    await client.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--model", default="", help="an embedding model for the queries and edits (default: none)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary, "project").resolve()
        for copy in range(options.copies):
            shutil.copytree(options.folder, root / f"copy{copy}" / options.folder.name)
        environ = {**os.environ, "JACE_HOME": f"{temporary}/home", "EMBEDDING_PROVIDER": "off"}
        asyncio.run(first_answer(Project(load(Origin(root, environ)), root)))
        asyncio.run(build(Project(load(Origin(root, environ)), root)))
        if options.model:
            environ |= {"EMBEDDING_PROVIDER": "local", "EMBEDDING_MODEL": options.model}
        asyncio.run(use(Project(load(Origin(root, environ)), root)))


if __name__ == "__main__":
    main()
