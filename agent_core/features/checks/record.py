"""What is known of the checks in one folder: each run, and the state of the files that it holds for."""

import asyncio
import re

from msgspec import Struct

from jace.agent_core.events.checks import CheckRan
from jace.agent_core.features.checks.file_state import FileState, FileStates
from jace.agent_core.features.checks.running import Output
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.check_commands import Check
from jace.agent_core.workspace.output_lines import ran_no_tests
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.totals import Totals

SOURCE = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|[ch](?:c|h|pp|xx)?|java|kts?|scala|groovy|gradle|cs|rb|php|swift|dart|lua"
    r"|exs?|zig|sh|sql|toml|ya?ml|ini|cfg)$|(?:^|/)(?:Makefile|package\.json|tsconfig\.json|go\.mod|pom\.xml)$"
)
"""Files whose change during a run voids it. A change to any other is taken for the run's own report or cache."""
_NOT_INSTALLED = re.compile(r"(?:>.*\n|\n)*(?:\S+: No module named \w+|.*: (?:command )?not found)")
"""All that Python or a shell prints then, after what npm says of its script."""
_GAVE_UP = re.compile(r"(?im)^(?:!+ Interrupted: \d+ errors? during collection|(?:=+ )?no tests ran\b)")
"""What pytest or unittest says if it ran nothing."""


class Result(Struct, frozen=True):
    ran: CheckRan
    output: Output | None = None
    """Kept only for a failure, and only until something else has run, which may have fixed it without a file."""


class Record:
    def __init__(self, context: RunContext, in_project: bool) -> None:
        markers = context.config.folder("index") / "watch" if in_project else None
        self.states = FileStates(context.workspace, environment(context.config), markers)
        self.before: FileState | None = None
        """The files before the turn's first change."""
        self.acted = False
        """Whether the turn has made a call that may change files."""
        self.too_slow: dict[str, float] = {}
        """By command, the seconds after which a check was stopped on the files as they were, too."""
        self._in_project = in_project
        self._results: dict[tuple[str, str], Result] = {}
        self._same_as: dict[str, str] = {}
        """For a state that differs from another only by what a check wrote, that other."""

    def key(self, digest: str) -> str:
        return self._same_as.get(digest, digest)

    def at(self, command: str, state: FileState) -> Result | None:
        return self._results.get((command, self.key(state.digest)))

    def has_run(self, command: str) -> bool:
        return any(ran == command for ran, _ in self._results)

    def seconds(self, command: str) -> float | None:
        """The longest that a check has taken. A run that failed may have ended early."""
        return max((result.ran.seconds for (ran, _), result in self._results.items() if ran == command), default=None)

    def most_tests(self, command: str) -> int:
        return max((result.ran.tests or 0 for (ran, _), result in self._results.items() if ran == command), default=0)

    def remember(self, result: Result) -> None:
        self._results[result.ran.command, self.key(result.ran.files)] = result

    def forget_outputs(self) -> None:
        self._results = {key: Result(result.ran) for key, result in self._results.items()}

    async def add(self, check: Check, output: Output, start: FileState, context: RunContext | None) -> FileState:
        """Record a run that began on the files of `start`, and return those that it left. `context` is told of it."""
        end = await self.states.take()
        void = any(map(SOURCE.search, end.changed_since(start)))
        if not void:
            self._same_as[end.digest] = self.key(start.digest)
        ran = await asyncio.to_thread(described, check, output, "" if void else end.digest, self._in_project)
        self.remember(Result(ran, None if output.passed else output))
        if context:
            context.emit(ran)
        return end


def described(check: Check, output: Output, files: str, in_project: bool = False) -> CheckRan:
    totals = Totals(output.whole)
    if output.passed:
        nothing = Message("it found no tests") if check.kind == "test" and ran_no_tests(output.whole) else ""
    else:
        nothing = Message("it is not installed") if _NOT_INSTALLED.fullmatch(output.whole.strip()) else ""
    counts = Message.of(nothing or totals.message)
    if not (output.passed or totals.passed) and _GAVE_UP.search(output.whole):
        counts = Message.joined(", ", [counts, Message("no test ran")])
    elif output.extent.denial == "ended early":
        counts = Message.joined(", ", [counts, Message("it ended before its tests did")])
    return CheckRan(
        command=check.command,
        name=check.name,
        passed=output.passed,
        files=files,
        counts=str(counts),
        local_counts=counts.translation,
        failures=output.failures(),
        counted=totals.failures,
        seconds=round(output.seconds, 3),
        in_project=in_project,
        empty=bool(nothing),
        tests=0 if nothing else output.extent.tests,
        unsure=output.extent.unsure or bool(nothing),
        unreached=() if nothing else output.extent.unreached,
    )
