"""Seeds faults in repositories through `jace -p`, and sees whether the affected tests catch them, and how soon.

Each repository needs its dependencies installed, and no uncommitted change. Its files are changed and put back.
A fault is one random condition, operator or constant in a function. One that the whole suite misses does not count.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import median
from typing import Any, NamedTuple

from tree_sitter import Node

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from jace.agent_core.features.code_index.syntax import language_of, parse
from jace.agent_core.workspace.check_commands import find_checks
from jace.agent_core.workspace.roles import Role, role_of
from support.model_server import ModelServer, Say, call

PAIRS = (("==", "!="), ("===", "!=="), ("<", ">="), (">", "<="), ("+", "-"), ("and", "or"), ("&&", "||"))
SWAPS = {old: new for pair in (*PAIRS, ("True", "False"), ("true", "false")) for old, new in (pair, pair[::-1])}
ASIDE = ("doc/", "docs/", "tools/", "scripts/", "build/", ".")


class Fault(NamedTuple):
    path: str
    line: int
    text: str
    """The whole file, with the fault."""


class Turn(NamedTuple):
    status: str
    rows: list[dict[str, Any]]
    seconds: list[tuple[str, float]]
    """Each command that Jace ran, with its time."""

    @property
    def line(self) -> str:
        return " · ".join(f"{row['name']} {row['status']} ({row.get('note', '')})" for row in self.rows)


def sites(node: Node, python: bool) -> Iterator[tuple[Node, str]]:
    if node.type == "if_statement" and (condition := node.child_by_field_name("condition")):
        yield condition, ("not ({})" if python else "(!({}))").format((condition.text or b"").decode())
    for child in node.children:
        written = (child.text or b"").decode()
        if written in SWAPS and (child.is_named or node.type.startswith(("binary", "boolean", "comparison"))):
            yield child, SWAPS[written]
        elif child.type not in ("string", "comment"):
            yield from sites(child, python)


def faults(root: Path, random: Random) -> Iterator[Fault]:
    listed = subprocess.run(["git", "ls-files"], cwd=root, capture_output=True, text=True, check=True).stdout
    found = set()
    for path in listed.splitlines():
        if language_of(path) and role_of(path) == Role.CODE and not path.startswith(ASIDE):
            parsed = parse(path, (root / path).read_bytes().decode())
            for function in [each.node for each in parsed.definitions if each.kind == "function"] if parsed else ():
                found |= {(path, at.start_byte, at.end_byte, new) for at, new in sites(function, path.endswith(".py"))}
    for path, start, end, new in random.sample(sorted(found), len(found)):
        data = (root / path).read_bytes()
        yield Fault(path, data.count(b"\n", 0, start) + 1, (data[:start] + new.encode() + data[end:]).decode())


@contextmanager
def restored(file: Path) -> Iterator[None]:
    data = file.read_bytes()
    try:
        yield
    finally:
        file.write_bytes(data)


def after_some_thought(_: object) -> str:
    """A turn does not wait for the graph, which works while the model does."""
    time.sleep(2)
    return "Done."


def turn(root: Path, home: Path, path: str, text: str, settings: str) -> Turn:
    """A turn that writes one file. The model looks at an outline first, so the graph is warm."""
    (home / "config.toml").write_text(settings)
    (home / "new").write_bytes(text.encode())
    steps = [call("code_outline", path=path, tokens=50_000), call("execute_command", command=f"cp {home}/new {path}")]
    with ModelServer() as server, restored(root / path):
        server.script(*(Say(calls=[step]) for step in steps), after_some_thought, "I cannot fix it.")
        environ = {"JACE_BASE_URL": server.url, "JACE_MODEL": "scripted", "JACE_CONTEXT_WINDOW": "200000"}
        command = [str(Path(sys.executable).with_name("jace")), "-p", "Change it", "--yes", "--output", "jsonl"]
        environ = {**os.environ, **environ, "JACE_HOME": str(home)}
        done = subprocess.run(command, cwd=root, env=environ, stdin=subprocess.DEVNULL, capture_output=True)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    if not (reports := [event for event in events if event["type"] == "checks_reported"]):
        raise SystemExit(f"No checks were reported in {root}. {done.stderr.decode()}")
    ran = [each for each in events if each["type"] == "tool_finished" and each["call_id"].startswith("check")]
    seconds = [(each["display"]["subject"], each["seconds"]) for each in ran]
    return Turn("failed" if done.returncode else "success", reports[-1]["rows"], seconds)


def measure(root: Path, home: Path, wanted: int, seed: int, most_seconds: int) -> tuple[int, int]:
    checks = find_checks(root, lambda _: True, os.environ)
    print(f"{root.name}: found {'; '.join(check.command for check in checks)}", flush=True)
    suite = next(check.command for check in checks if check.kind == "test")
    limit = f"[commands]\nmax_timeout = {most_seconds}\n"
    only_tests = f"{limit}[checks]\ncommands = {json.dumps([suite])}\n"
    caught: dict[Fault, float] = {}
    missed, unseen, narrowed = 0, 0, []
    for fault in faults(root, Random(seed)):
        if len(caught) + missed == wanted:
            break
        result = turn(root, home, fault.path, fault.text, only_tests)
        first, seconds = result.seconds[0]
        if result.status == "success":
            outcome, unseen = "no test fails", unseen + 1
        elif all(command != suite for command, _ in result.seconds):
            outcome, caught[fault] = "caught", seconds
        else:
            outcome, missed = "MISSED", missed + 1
        narrowed += [first] if result.status != "success" and first != suite else []
        print(f"  {fault.path}:{fault.line} {outcome}: {result.line}", flush=True)
    whole, *parts = (cpu_seconds(command, root) for command in (suite, *narrowed))
    print(
        f"  Caught {len(caught)} of {wanted}; {unseen} more failed no test. Without the faults, the affected tests "
        f"take a median of {median(parts):.1f} s of CPU, {median(parts) / whole:.0%} of the suite's {whole:.1f} s.",
        flush=True,
    )
    old, *others = sorted(caught, key=caught.__getitem__)
    with restored(root / old.path):
        (root / old.path).write_bytes(old.text.encode())
        remark = "# A remark.\n" if old.path.endswith(".py") else "// A remark.\n"
        harmless = turn(root, home, old.path, old.text + remark, limit)
        print(f"  A remark beside an old fault: {harmless.status}. {harmless.line}", flush=True)
        for new in [fault for fault in others if fault.path != old.path][:1]:
            both = turn(root, home, new.path, new.text, only_tests)
            print(f"  A new fault beside an old one: {both.status}. {both.line}", flush=True)
    return len(caught), wanted


def cpu_seconds(command: str, root: Path) -> float:
    began = os.times()
    subprocess.run(command, shell=True, cwd=root, stdin=subprocess.DEVNULL, capture_output=True)
    return sum(os.times()[2:4]) - sum(began[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", type=Path, nargs="+")
    parser.add_argument("--faults", type=int, default=10, help="for each repository")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=600, help="the longest that a check may take")
    arguments = parser.parse_args()
    results = []
    for root in arguments.repositories:
        with tempfile.TemporaryDirectory() as home:
            results.append(measure(root.resolve(), Path(home), arguments.faults, arguments.seed, arguments.seconds))
    print("The affected tests caught {} of {} faults.".format(*map(sum, zip(*results, strict=True))))


if __name__ == "__main__":
    main()
