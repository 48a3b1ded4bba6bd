"""What Jace's bookkeeping for checks adds to a turn that edits a source file and a test. Linux only.

The same turns are made with checks and without, and the difference is given: in the time until the turn ends, less the
model's, and in CPU until its last snapshot has been taken. Each session has a new process and an empty home, so its
first turn finds no graph and no snapshot. The graph's own CPU, which no turn waits for when it is behind, is left out.
The checks are a linter and a test runner that do nothing, and the suite is taken for a long one.
The two files are changed and put back.
"""

import argparse
import asyncio
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import NamedTuple

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from jace.agent_core.agent import Agent
from jace.agent_core.events import ToolFinished, TurnEnded
from jace.agent_core.events.checks import CALLER
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from support.model_server import ModelServer, Say, call

SESSIONS, TURNS = 7, 2
SUMMARIES = {"ruff": "All checks passed!", "pytest": "1 passed in 0.01s", "jest": "Tests: 1 passed, 1 total"}


def programs_used() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime


class Cost(NamedTuple):
    """A turn's seconds."""

    waited: float
    commands: float
    """Of `waited`, those from the start of each check's process to its result."""
    own_cpu: float
    programs_cpu: float


async def turn(agent: Agent, server: ModelServer, root: Path, files: list[str], thinking: float) -> Cost:
    line = f"x = {time.time_ns()}\n" if files[0].endswith(".py") else f"void {time.time_ns()};\n"
    edits = [
        call("edit_file", path=path, old_string=(old := first_line(root / path)), new_string=old + line)
        for path in files
    ]

    def slowly(reply: Say | str) -> object:
        return lambda _: time.sleep(thinking) or reply

    server.script(slowly(Say(calls=edits)), slowly("Done."))
    began, own, programs = time.monotonic(), time.process_time(), programs_used()
    events = [event async for event in agent.stream("Change it")]
    waited = time.monotonic() - began - 2 * thinking
    [summary] = [event.summary for event in events if isinstance(event, TurnEnded)]
    assert summary.status == "success" and all(check.status == "passed" for check in summary.checks), summary
    ran = sum(each.seconds for each in events if isinstance(each, ToolFinished) and each.call_id.startswith(CALLER))
    await agent.feature(Undo).settled(agent.context())
    return Cost(waited, ran, time.process_time() - own, programs_used() - programs)


def first_line(file: Path) -> str:
    """The first import that the file has only once."""
    text = file.read_text()
    starts = ("import ", "from ", "const ")
    lines = (line for line in text.splitlines(keepends=True) if line.startswith(starts) and "__future__" not in line)
    return next(line for line in lines if text.count(line) == 1 and line.rstrip()[-1] not in "({")


async def turns(root: Path, files: list[str], thinking: float, checked: bool, home: Path) -> list[Cost]:
    for program, summary in SUMMARIES.items():
        (home / program).write_text(f"#!/bin/sh\necho '{summary}'\n")
        (home / program).chmod(0o755)
    checks = ["ruff check .", "pytest" if files[0].endswith(".py") else "jest"]
    flags = {"checks.commands": checks} if checked else {"checks.enabled": False}
    flags |= {"language_servers.enabled": False}
    with ModelServer() as server:
        environ = {"PATH": f"{home}:{os.environ['PATH']}", "HOME": str(home), "JACE_BASE_URL": server.url}
        environ |= {"JACE_MODEL": "scripted", "JACE_CONTEXT_WINDOW": "200000"}
        async with Agent(load(Origin(root, environ, flags)), answers="yes") as agent:
            first = await turn(agent, server, root, files, thinking)
            # Imported only now, since the first turn must pay for that.
            from jace.agent_core.features.checks import affected, consent

            affected._SHORT_SECONDS = 0
            costs = [first, *[await turn(agent, server, root, files, thinking) for _ in range(TURNS - 1)]]
    # The named checks spare a turn this search, which it would wait for twice.
    began = time.process_time()
    consent.find_checks(root, lambda _: True, environ)
    finding = 2 * (time.process_time() - began) if checked else 0
    return [cost._replace(waited=cost.waited + finding, own_cpu=cost.own_cpu + finding) for cost in costs]


def session(root: Path, files: list[str], thinking: float, checked: bool) -> list[Cost]:
    with tempfile.TemporaryDirectory() as home:
        return asyncio.run(turns(root, files, thinking, checked, Path(home)))


def measure(root: Path, files: list[str], thinking: float) -> None:
    first: dict[bool, list[Cost]] = {True: [], False: []}
    later: dict[bool, list[Cost]] = {True: [], False: []}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for checked in [True, False] * SESSIONS:
            costs = pool.submit(session, root, files, thinking, checked).result()
            first[checked] += costs[:1]
            later[checked] += costs[1:]
    for name, found in {"the first turn": first, "a later turn": later}.items():
        more, less = (map(median, zip(*found[checked], strict=True)) for checked in (True, False))
        added = Cost(*(1000 * (one - other) for one, other in zip(more, less, strict=True)))
        print(
            f"{root.name}: {name} takes {added.waited:.0f} ms longer, {added.commands:.0f} of them in the checks' "
            f"commands. CPU: {added.own_cpu:.0f} ms in Jace, {added.programs_cpu:.0f} ms in git and those commands."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("source", help="a Python or JavaScript file, relative to the repository")
    parser.add_argument("test")
    parser.add_argument("--thinking", type=float, default=2, help="the seconds that each of the model's replies takes")
    arguments = parser.parse_args()
    root, files = arguments.repository.resolve(), [arguments.source, arguments.test]
    kept = {root / path: (root / path).read_bytes() for path in files}
    try:
        measure(root, files, arguments.thinking)
    finally:
        for file, data in kept.items():
            file.write_bytes(data)


if __name__ == "__main__":
    main()
