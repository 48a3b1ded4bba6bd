"""What Jace's bookkeeping for checks adds to a turn that edits a source file and a test. Linux only.

The same turn is made with checks and without, by turns, and the difference is given: in the time until the turn ends,
and in CPU until its last snapshot has been taken. Undo's snapshots count. The graph's reading of
the changes, which goes on while the model works, does not. The checks are a linter and a test runner that do nothing.
The two files are changed and put back.
"""

import argparse
import asyncio
import os
import resource
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from jace.agent_core.agent import Agent
from jace.agent_core.features.checks import affected, consent
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from support.model_server import ModelServer, Say, call

TURNS = 11
SUMMARIES = {"ruff": "All checks passed!", "pytest": "1 passed in 0.01s", "jest": "Tests: 1 passed, 1 total"}


def programs_used() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime


def graph_used() -> float:
    graphs = [each for each in psutil.Process().children() if "code_index.worker" in " ".join(each.cmdline())]
    return sum(int(Path(f"/proc/{each.pid}/schedstat").read_text().split()[0]) for each in graphs) / 1e9


async def turn(agent: Agent, server: ModelServer, root: Path, files: list[str]) -> tuple[float, float, float]:
    """The seconds that a turn takes besides the model's, and the CPU of Jace and of its programs."""
    line = f"x = {time.time_ns()}\n" if files[0].endswith(".py") else f"void {time.time_ns()};\n"
    edits = [
        call("edit_file", path=path, old_string=(old := first_line(root / path)), new_string=old + line)
        for path in files
    ]
    marks: list[tuple[float, float]] = []

    def think(_: object) -> str:
        began = time.monotonic()
        time.sleep(3)
        marks.append((time.monotonic() - began, graph_used()))
        return "Done."

    server.script(Say(calls=edits), think)
    began, own, programs = time.monotonic(), time.process_time(), programs_used()
    summary = await agent.send("Change it")
    took = time.monotonic() - began - marks[0][0]
    assert summary.status == "success" and all(check.status == "passed" for check in summary.checks), summary
    graph = graph_used() - marks[0][1]
    await agent.feature(Undo).settled(agent.context())
    return took, time.process_time() - own + graph, programs_used() - programs


def first_line(file: Path) -> str:
    """The first import that the file has only once."""
    text = file.read_text()
    starts = ("import ", "from ", "const ")
    lines = (line for line in text.splitlines(keepends=True) if line.startswith(starts) and "__future__" not in line)
    return next(line for line in lines if text.count(line) == 1 and line.rstrip()[-1] not in "({")


async def measure(root: Path, files: list[str], home: Path, server: ModelServer) -> None:
    for program, summary in SUMMARIES.items():
        (home / program).write_text(f"#!/bin/sh\necho '{summary}'\n")
        (home / program).chmod(0o755)
    environ = {"PATH": f"{home}:{os.environ['PATH']}", "HOME": str(home), "JACE_BASE_URL": server.url}
    environ |= {"JACE_MODEL": "scripted", "JACE_CONTEXT_WINDOW": "200000", "JACE_LANGUAGE_SERVERS__ENABLED": "false"}
    checks = ["ruff check .", "pytest" if files[0].endswith(".py") else "jest"]
    agents = [
        Agent(load(Origin(root, environ, flags)), answers="yes")
        for flags in ({"checks.commands": checks}, {"checks.enabled": False})
    ]
    added = []
    async with agents[0], agents[1]:
        for _ in range(TURNS + 1):
            one, other = [await turn(agent, server, root, files) for agent in agents]
            added.append([(more - less) * 1000 for more, less in zip(one, other, strict=True)])
    # The named checks spare the turn this search, which it would make twice.
    began = time.process_time()
    consent.find_checks(root, lambda _: True, environ)
    finding = 2000 * (time.process_time() - began)
    waited, own, programs = map(median, zip(*added[1:], strict=True))
    print(
        f"{root.name}: a turn takes {waited + finding:.0f} ms longer, the first {added[0][0] + finding:.0f} ms. "
        f"CPU: {own + finding:.0f} ms in Jace and the graph, {programs:.0f} ms in git and in starting the checks."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("source", help="a Python or JavaScript file, relative to the repository")
    parser.add_argument("test")
    arguments = parser.parse_args()
    affected._SHORT_SECONDS, affected._WAIT_SECONDS = 0, 600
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
