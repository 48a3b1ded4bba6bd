"""The code graph's CPU time on a repository: `python benchmarks/graph.py [FOLDER [SYMBOL]]`.

The default is the installed networkx. An update after one edit must stay under 0.3 s, and a build grow linearly.
"""

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import networkx

from jace.agent_core.features.code_index.graph.relations import ways
from jace.agent_core.features.code_index.graph.service import GraphService
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

EDITS = 5
LARGER = 10


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def timed(repository: Path, symbol: str, copies: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "project"
        for copy in range(copies):
            shutil.copytree(
                repository, root / f"copy{copy}" / repository.name, ignore=shutil.ignore_patterns(".git", "*.pyc")
            )
        config = load(Origin(root, {"HOME": str(root.with_name("home"))}, {"graph.confirm_seconds": 0}))
        project, settings = Project(config, root), config.table(GraphSettings)
        figures = {
            name: seconds(lambda: GraphService(project).build(lambda _: None, settings))
            for name in ("build_seconds", "reopen_seconds")
        }
        service = GraphService(project)
        found = service.query(lambda _: None, settings, symbol, ways(""), 1).found[0].symbol
        updates = []
        for _ in range(EDITS):
            with (root / found.path).open("a") as file:
                file.write("\n")
            updates.append(seconds(lambda: service.query(lambda _: None, settings, found.address, ways(""), 1)))
        figures["edit_and_query_seconds"] = statistics.median(updates)
        if copies == 1:
            figures["outline_seconds"] = seconds(lambda: service.outline(lambda _: None, settings, ".", 1500))
        return figures


def measure(repository: str = "", symbol: str = "shortest_path") -> dict[str, float]:
    folder = Path(repository or networkx.__path__[0]).resolve()
    larger = timed(folder, symbol, LARGER)
    return timed(folder, symbol, 1) | {f"{name}_at_{LARGER}_times": value for name, value in larger.items()}


if __name__ == "__main__":
    for name, value in measure(*sys.argv[1:]).items():
        print(f"{name}: {value:.3f}")
