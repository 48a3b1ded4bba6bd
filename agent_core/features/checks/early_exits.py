"""Finds the exits that a runner reports as a pass: `go test` says ok to a program that ends before its first test,
and `node --test` to a file that ends at any point."""

import json
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from jace.agent_core import workspace
from jace.agent_core.workspace.check_commands import tool_of
from jace.agent_core.workspace.project_scripts import ProjectScripts, Step
from jace.agent_core.workspace.runners import runner_of

Probe = Callable[[str, str, dict[str, str]], Awaitable[str]]
"""Runs a command in a folder with more variables, and returns its output."""
_BUILD_OPTION = re.compile(r" (-race|-(?:tags|mod)[= ][\w,]+)(?= |$)")
_SOME_OK = re.compile(r'(?m)^(?:ok\s|✓)|"Action":"pass"')
_PACKAGE = re.compile(r"(?m)^(ok|FAIL|\?) *\t([\w./~+-]+)\s.*")
_MAY_SKIP = re.compile(r"(?ms)^func TestMain\((?:(?!^\}).)*?(?:os\.Exit\(0\)|\breturn\b)(?:(?!^\}).)*?\.Run\(\)")


def watching_node(command: str, root: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables with which a file under `node --test` fails if it is ended by an exit."""
    steps = ProjectScripts(root, lambda _: True).steps(command)
    if "node" not in map(runner_of, steps):
        return {}
    script = json.dumps(Path(workspace.__file__).with_name("node_exits.cjs").as_posix(), ensure_ascii=False)
    return {"NODE_OPTIONS": f"{environ.get('NODE_OPTIONS', '')} --require {script}".lstrip()}


def go_runs(command: str, output: str, passed: bool, root: Path) -> list[Step]:
    """The runs of Go's tests in a command whose output calls some package ok. That is no proof yet."""
    steps = ProjectScripts(root, lambda _: True).steps(command) if passed or _SOME_OK.search(output) else []
    return [step for step in steps if tool_of(step) == ("go", "test")]


async def silent_packages(step: Step, root: Path, probe: Probe) -> list[str]:
    """The packages whose programs exit with 0 before their tests. The others say that they found none to run."""
    written = (word.partition("=") for word in step.words[: step.start])
    variables = {name: value for name, equals, value in written if equals and name.isidentifier() and "$" not in value}
    start = " ".join(["go test -v -vet=off -run=NoSuchTest", *_BUILD_OPTION.findall(step.line)])
    places = [
        word
        for word in step.arguments
        if re.fullmatch(r"\.(?:/[\w./-]*)?", word) and _is_package(word, root / step.folder)
    ]
    if not places:
        places = ["./..." if "$" in step.line or step.program != "go" or "/" in step.line else "."]
    output = await probe(f"{start} {shlex.join(places)}", step.folder, variables)
    silent, begins = [], 0
    for found in _PACKAGE.finditer(output):
        if found[1] == "ok" and "no tests to run" not in output[begins : found.end()]:
            silent.append(found[2])
        begins = found.end()
    # A `TestMain` may skip its package, as for lack of a database. That holds only if the program got as far.
    traced = variables | {"GODEBUG": "inittrace=1"}
    for package in [each for each in silent if _may_skip(each, root / step.folder)]:
        output = await probe(f"{start} -count=1 {package}", step.folder, traced)
        if re.findall(r"(?m)^init (\S+) @", output)[-1:] == ["main"]:  # Go's own programs come first.
            silent.remove(package)
    return silent


def _is_package(word: str, folder: Path) -> bool:
    return word.endswith("...") or any((folder / word).glob("*.go"))


def _may_skip(package: str, folder: Path) -> bool:
    project = ProjectScripts(folder, lambda _: True)
    module = re.search(r'(?m)^module\s+"?([^\s"]+)', project.read("go.mod"))
    files = (folder / package.removeprefix(module[1] if module else "").lstrip("/")).glob("*_test.go")
    return any(_MAY_SKIP.search(project.read(str(file))) for file in files)
