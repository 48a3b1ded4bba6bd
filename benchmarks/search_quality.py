"""NDCG@10 of code search on a file of queries, beside semble's text-only ranking if that is given.

In the file, `@NAME FOLDER PREFIX` starts a repository: FOLDER of REPOSITORIES/NAME is indexed, and PREFIX goes before
each answer. Every other line is `kind|query|answers`, the answers being files. A file counts once, at its first hit.
"""

import argparse
import asyncio
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, stdev

from jace.agent_core.features.code_index.client import SearchClient
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

HITS = 10
SEMBLE = """
import json, sys, semble
root, model, *queries = sys.argv[1:]
index = semble.SembleIndex.from_path(root, model_path=model or None)
print(json.dumps([[hit.chunk.file_path for hit in index.search(query, top_k=10, alpha=0)] for query in queries]))
"""
Answers = dict[str, set[Path]]


def read_sets(file: Path, repositories: Path) -> Iterator[tuple[str, Path, Answers]]:
    for block in f"\n{file.read_text('utf-8')}".split("\n@")[1:]:
        heading, *lines = block.splitlines()
        name, folder, prefix = heading.split()
        top = (repositories / name).resolve()
        rows = [line.split("|") for line in lines if line.strip() and not line.startswith("#")]
        yield name, top / folder, {query: {top / prefix / path for path in paths.split()} for _, query, paths in rows}


def ndcg(root: Path, found: list[str], answers: set[Path]) -> float:
    ranks = [rank for rank, path in enumerate(found) if root / path in answers and path not in found[:rank]]
    return sum(1 / math.log2(rank + 2) for rank in ranks) / sum(1 / math.log2(rank + 2) for rank in range(len(answers)))


def with_interval(scores: list[float]) -> str:
    return f"{mean(scores):.3f} ± {1.96 * stdev(scores) / math.sqrt(len(scores)):.3f} (95%)"


async def by_jace(root: Path, queries: list[str], model: str) -> list[list[str]]:
    client = SearchClient()
    with tempfile.TemporaryDirectory() as home:
        variables = {"JACE_HOME": home, "EMBEDDING_PROVIDER": "local" if model else "off", "EMBEDDING_MODEL": model}
        project = Project(load(Origin(root, {**os.environ, **variables})), root)
        try:
            indexed = await client.index(project, lambda _: None)
            found = [await client.search(project, query, HITS) for query in queries]
        finally:
            await client.close()
    if model and found[0].note:
        raise SystemExit(indexed.vectors)
    return [[hit.path for hit in one.hits] for one in found]


def by_semble(python: str, root: Path, queries: list[str], model: str) -> list[list[str]]:
    output = subprocess.run([python, "-c", SEMBLE, root, model, *queries], stdout=subprocess.PIPE, check=True).stdout
    return list(json.loads(output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path)
    parser.add_argument("repositories", type=Path)
    parser.add_argument("--model", default="", help="an embedding model for Jace (default: none)")
    parser.add_argument("--semble", metavar="PYTHON", help="an interpreter that has semble installed")
    parser.add_argument("--semble-model", default="", help="semble loads one, though at alpha=0 it has no weight")
    options = parser.parse_args()
    totals: dict[str, list[float]] = {}
    for name, root, answers in read_sets(options.queries, options.repositories):
        rankings = {"jace": asyncio.run(by_jace(root, list(answers), options.model))}
        if options.semble:
            rankings["semble"] = by_semble(options.semble, root, list(answers), options.semble_model)
        for tool, found in rankings.items():
            scores = [ndcg(root, *pair) for pair in zip(found, answers.values(), strict=True)]
            totals.setdefault(tool, []).extend(scores)
            print(f"{name:<12}{tool:<8}{mean(scores):.3f}", flush=True)
    for tool, scores in totals.items():
        print(f"{'all':<12}{tool:<8}{with_interval(scores)} over {len(scores)} queries")
    if options.semble:
        gains = [ours - theirs for ours, theirs in zip(*totals.values(), strict=True)]
        print(f"difference {with_interval(gains)}")


if __name__ == "__main__":
    main()
