"""Tells how far a run of a check got. Its exit code does not: code can exit early, and a failure can stop the rest."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from jace.agent_core.workspace.check_commands import tool_of
from jace.agent_core.workspace.project_scripts import ProjectScripts, Step
from jace.agent_core.workspace.runners import bails, runner_of
from jace.agent_core.workspace.totals import Totals

ANYWHERE = ""
"""Stands for the whole check among the places that a run did not reach."""
_ENDS = {
    "pytest": r"\b(?:passed|failed|errors?|skipped|deselected|xfailed|no tests ran)\b.* in [\d.]+ ?s|^Results \("
    r"|\[100%\]|\[ *(\d+)/\1\]|^[.sxXFE]+\n",
    "unittest": r"^Ran \d+ tests? in ",
    "jest": r"^Tests: |^No tests found",
    "vitest": r"^ +Tests +\S|No test files found",
    "mocha": r"^ +\d+ passing\b",
    "node": r"^[#ℹ] tests \d+",
}
"""What each runner prints once its tests have run."""
_COUNTS_NOTHING = ("go", "maven", "gradle")
"""The runners whose counts depend on how much they are told to print."""
_ONLY_LISTS = re.compile(r" --?(?:co|collect-only|list|listTests|version|help|h|no-run|fixtures)(?: |$)")
_SETTINGS = (".mocharc*", "jest.config.*", "vitest.config.*", "vite.config.*", "package.json")
_OWN_REPORT = re.compile(r"""(?<![\w/-])(?:--(?:test-)?)?reporters?["']?[ :=]| -R | --json\b|no:terminal""")
_SET_TO_BAIL = re.compile(r"""\bbail["']?\s*:\s*(?:true|[1-9])""")
_INTERRUPTED = re.compile(r"(?m)^!{3,} \S*(?:Exit|KeyboardInterrupt)\b")
_STOPPED = re.compile(
    r"(?m)^!{3,} .*(?:Interrupted|stopping after)|^error: could not compile|^\[ERROR\] COMPILATION ERROR"
    r"|^> Compilation (?:failed|error)|\(errors prevented further checking\)|: error TS1\d{3}:|^vet: "
)
_GO_PACKAGE = re.compile(r"(?m)^(?:FAIL\t(\S+) \[\w+ failed\]|panic: (?:(?!FAIL\t).*\n)*FAIL\t(\S+))")
_FILE_AS_TEST = re.compile(r"(?m)^(?:ok \d+ -|✔) \S+\.[cm]?[jt]s\b")
"""How Node lists a file that ended before any of its tests did."""
_NODE_EXITED = "Error: process.exit() ended this file before its tests did."
"""From node_exits.cjs."""
_OTHER_RUNNER = re.compile(
    r"(?:bundle exec )?(?:rspec|phpunit|pest|ctest|bats|prove|(?:dotnet|mix|swift|dart|flutter|rails) test)\b"
)
_RUNS_CODE = re.compile(r"python[\d.]*|node|tsx|ts-node|deno|bun|ruby|perl|php|java|lua|(?:ba|z|da)?sh|make|just|rake")
_LAST_LINES = 15
_SURELY_WHOLE = 300_000
"""A longer output may lack its middle."""


class Extent(Struct, frozen=True):
    denial: Literal["", "ended early", "failed"] = ""
    """Why a run that exited with 0 has not passed."""
    tests: int | None = None
    """How many tests passed or failed, where another run of the check would count them alike."""
    unsure: bool = False
    """Whether its output leaves open if it ran all its tests."""
    unreached: tuple[str, ...] = ()
    """The Go packages whose tests a failure kept from running, or `ANYWHERE`."""


def extent(command: str, output: str, passed: bool, project: ProjectScripts) -> Extent:
    """`passed` is what the exit code says."""
    steps = project.steps(command)
    runs = [step for step in steps if runner_of(step) and not _ONLY_LISTS.search(step.line)]
    runners, totals = set(map(runner_of, runs)), Totals(output)
    settings = line = " ".join(step.line for step in runs)
    if runners & {"jest", "vitest", "mocha"}:
        settings += "".join(f"\n{project.read(path.name)}" for name in _SETTINGS for path in project.root.glob(name))
    ended = all(_has_ended(runner, output) for runner in runners)
    is_readable = bool(runners) and not _OWN_REPORT.search(settings)
    cut = is_readable and not ended and _is_shown(runs, steps)
    if _NODE_EXITED in output:
        return Extent(denial="ended early", unreached=(ANYWHERE,))
    if not passed:
        stops = _SET_TO_BAIL.search(settings) or any(_stops_at_a_failure(step, output, project) for step in runs)
        stops = stops and not re.search(" --(?:no-bail|bail=0)", line)
        only_errors = runners and totals.failures and not (totals.passed or totals.failed)
        if cut or stops or only_errors or _STOPPED.search(output):
            return Extent(unreached=(ANYWHERE,))
        packages = tuple(one or other for one, other in _GO_PACKAGE.findall(output))
        nothing_ran = is_readable and not (totals.passed or totals.failed or (ended and runners <= _ENDS.keys()))
        tests = None if runners.intersection(_COUNTS_NOTHING) else totals.ran or None
        unsure = not ((is_readable or totals.failures) and _ends_in_one_runner(steps))
        return Extent(tests=tests, unsure=unsure, unreached=(ANYWHERE,) if nothing_ran else packages)
    if cut or (runners and _INTERRUPTED.search(output)):
        return Extent(denial="ended early", unreached=(ANYWHERE,))
    last = "\n".join(output.rstrip().split("\n")[-_LAST_LINES:])
    if (runners - {"go"} and Totals(last).failed) or ("maven" in runners and "There are test failures" in output):
        return Extent(denial="failed")
    if runners.intersection(_COUNTS_NOTHING) or ("pytest" in runners and ended and not (totals.ran or totals.skipped)):
        return Extent()
    lists_a_file = "node" in runners and bool(_FILE_AS_TEST.search(output))
    return Extent(tests=totals.ran, unsure=not ended or lists_a_file or totals.skipped > totals.ran)


def _has_ended(runner: str, output: str) -> bool:
    if runner == "cargo":  # Each of its test programs has totals of its own.
        marks = "".join(each[0] for each in re.findall(r"(?m)^running \d+ tests?$|test result: \w+\. ", output))
        return not marks.endswith("r") and ("rr" not in marks or len(output) > _SURELY_WHOLE)
    return bool(re.search(_ENDS.get(runner, ""), output, re.MULTILINE))


def _is_shown(runs: Sequence[Step], steps: Sequence[Step]) -> bool:
    """Whether the runners surely start, and what they print is neither sent to a file nor piped."""
    is_last = all(map(tool_of, steps[steps.index(runs[0]) :]))
    redirects = any(">" in word and word != "2>&1" for step in runs for word in step.written)
    in_file = any(name.startswith("file:") for step in runs for name in step.within)
    return is_last and len(runs) == 1 and not (redirects or in_file or runs[0].folder)


def _ends_in_one_runner(steps: Sequence[Step]) -> bool:
    """Whether all its tests are one run of a runner, which goes on after a failure. A script may stop at the first."""

    def is_runner(step: Step) -> bool:
        return bool((tool := tool_of(step)) and tool[1] == "test") or bool(_OTHER_RUNNER.match(step.line))

    def is_unknown(step: Step) -> bool:
        return not tool_of(step) and bool(_RUNS_CODE.fullmatch(step.program) or "/" in step.words[step.start])

    tests = [at for at, step in enumerate(steps) if is_runner(step)]
    return len(tests) == 1 and not any(map(is_unknown, steps[tests[0] + 1 :]))


def _stops_at_a_failure(step: Step, output: str, project: ProjectScripts) -> bool:
    match runner_of(step):
        case "cargo":
            return "--no-fail-fast" not in step.arguments and "doctest failed" not in output
        case "maven":
            return "<module>" in project.read("pom.xml")
        case "gradle":
            parts = project.read("settings.gradle") + project.read("settings.gradle.kts")
            return "--continue" not in step.arguments and bool(re.search(r"(?m)^\s*include\b", parts))
    return bails(step)
