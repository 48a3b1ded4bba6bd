"""The CPU time of Jace's own bookkeeping for checks, in a turn that edits a source file and a test. Linux only.

It counts Jace, git and the graph's process, but not the graph's reading of the last turn's changes, which goes on in
the background while the model works. The checks are a linter and a test runner that do nothing.
The two files are changed and put back.
"""

import argparse
import asyncio
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import psutil

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from jace.agent_core.agent import Agent
from jace.agent_core.features.checks import affected, consent, verification, watcher
from jace.agent_core.features.checks.file_state import FileStates
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from support.model_server import ModelServer, Say, call

TURNS = 7
spent: Counter[str] = Counter()
calls: Counter[str] = Counter()
workers: list[Path] = []


def used() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    graph = sum(int(file.read_text().split()[0]) for file in workers) / 1e9
    return time.process_time() + children.ru_utime + children.ru_stime + graph


def count(owner: object, name: str, part: str) -> None:
    inner: Callable[..., Any] = getattr(owner, name)

    async def counted(*arguments: Any) -> Any:
        began = used()
        result = await inner(*arguments)
        spent[part] += used() - began
        calls[part] += 1
        return result

    setattr(owner, name, counted)


async def measure(root: Path, files: list[str], home: Path, server: ModelServer) -> None:
    runner = "pytest" if files[0].endswith(".py") else "jest"
    for program in ("ruff", runner):
        (home / program).write_text("#!/bin/sh\n")
        (home / program).chmod(0o755)
    environ = {"PATH": f"{home}:{os.environ['PATH']}", "HOME": str(home), "JACE_BASE_URL": server.url}
    environ |= {"JACE_MODEL": "scripted", "JACE_CONTEXT_WINDOW": "200000"}
    # Undo's snapshots have their own benchmark, and their thread would be counted here.
    flags = {"checks.commands": ["ruff check .", runner], "snapshots.enabled": False}
    agent = Agent(load(Origin(root, environ, flags)), answers="yes")
    await agent.start()
    turns = []
    for number in range(TURNS + 1):
        spent.clear()
        calls.clear()
        began = used()
        # The named checks spare the turn this search, so it is made here.
        consent.find_checks(root, lambda _: True, environ)
        spent["finding"] = 2 * (used() - began)
        line = "x = 1" if runner == "pytest" else "void 0;"
        change = "sleep 3; " + "; ".join(f"echo '{line}' >> {path}" for path in files)
        server.script(Say(calls=[call("execute_command", command=change)]), "Done.")
        await agent.send("Change it")
        turns += [spent + Counter(all=spent.total())] if number else []
        graphs = [each for each in psutil.Process().children() if "code_index.worker" in each.cmdline()[-1]]
        workers[:] = [Path(f"/proc/{each.pid}/schedstat") for each in graphs]
    workers.clear()
    await agent.close()
    parts = ", ".join(f"{part} {median(turn[part] for turn in turns) * 1000:.0f} ms" for part in turns[0])
    print(f"{root.name}: {parts}. {calls['file states']} states were taken.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("source", help="a Python or JavaScript file, relative to the repository")
    parser.add_argument("test")
    arguments = parser.parse_args()
    affected._SHORT_SECONDS, affected._WAIT_SECONDS = 0, 600
    count(FileStates, "take", "file states")
    count(verification, "affected", "selection")
    count(watcher, "prepare", "selection")
    count(verification, "weakened", "weakening")
    root, files = arguments.repository.resolve(), [arguments.source, arguments.test]
    kept = {root / path: (root / path).read_bytes() for path in files}
    try:
        with tempfile.TemporaryDirectory() as home, ModelServer() as server:
            asyncio.run(measure(root, files, Path(home), server))
    finally:
        for file, data in kept.items():
            file.write_bytes(data)


if __name__ == "__main__":
    main()
