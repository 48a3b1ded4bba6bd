"""Runs one check as a command, through the gate, and reads its result."""

import asyncio
import hashlib
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.engine.runner import Runner
from jace.agent_core.events import Event, ToolFinished, ToolStarted
from jace.agent_core.events.checks import CALLER
from jace.agent_core.features.checks.early_exits import go_runs, silent_packages, watching_node
from jace.agent_core.features.checks.extent import Extent, extent
from jace.agent_core.features.jobs.feature import Jobs
from jace.agent_core.policy.asking import Asker
from jace.agent_core.text import duration_message, one_line
from jace.agent_core.text.language import Message, marked
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.executor import Executor
from jace.agent_core.workspace.digest import digest
from jace.agent_core.workspace.failures import Failure
from jace.agent_core.workspace.output import sample
from jace.agent_core.workspace.output_lines import ERROR_WORD
from jace.agent_core.workspace.project_scripts import ProjectScripts
from jace.agent_core.workspace.shell import environment

_ROOM = 12_000
_MOST_KEYS = 5000
_ASSERTION_ROWS = 4
_PATH = re.compile(r"(?:[A-Za-z]:)?[/\\][^\s'\"`]+")
_INCIDENTAL = re.compile(rf"\d+|{_PATH.pattern}|npm notice.*\n?")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"|\[.*\]|\{.*\}")
_SUMS_UP = re.compile(
    r"'subtestsFailed'|^error: (?:(?:doc)?test failed, to rerun|\d+ targets? failed|could not compile|aborting due to)"
    r"|^> Task :\S+$|There were failing tests|docs\.gradle\.org/\S+/release-notes"
)
"""What Node says of a group around a failed test, Cargo of a program and Gradle of a task. They are no failures."""
_ENDED_EARLY = "\n\nerror: The test runner exited with status 0 before it had finished, so it has not passed."


class Output(Struct, frozen=True):
    """How a command ended, and what it printed."""

    passed: bool
    whole: str
    root: Path
    seconds: float = 0.0
    unfinished: str | Message = ""
    """Why it has no result: it was refused, or took too long."""
    started: bool = True
    text: str = ""
    """What a model would read of it."""
    extent: Extent = Extent()

    def judged(self, command: str) -> "Output":
        """The same with how far it got, and as a failure if that belies an exit code of 0."""
        if self.unfinished:
            return self
        found = extent(command, self.whole, self.passed, ProjectScripts(self.root, lambda _: True))
        why = _ENDED_EARLY if found.denial == "ended early" and self.passed else ""
        passed = self.passed and not found.denial
        return replace(self, passed=passed, whole=self.whole + why, text=self.text + why, extent=found)

    def is_unproven(self, command: str) -> bool:
        """Whether only `run_command` can tell if its tests ran."""
        return not self.unfinished and bool(go_runs(command, self.whole, self.passed, self.root))

    def failures(self) -> tuple[str, ...]:
        """A key for each failure, which stays the same when its line moves or the project is elsewhere."""
        if self.passed:
            return ()
        made = digest(self.whole, _ROOM, root=str(self.root))
        found = [each for each in made.failures if not _SUMS_UP.search(each.message)] if made else []
        keys = [key for each in [each for each in found if not each.warning] or found for key in _keys(each, self.root)]
        return tuple(keys[:_MOST_KEYS] or [_key(_INCIDENTAL.sub("", self.whole.replace(str(self.root), "")))])

    def digest(self, room: int, old: Counter[str]) -> str:
        """The output in short, without the failures that are `old`."""
        made = digest(
            self.whole, room, root=str(self.root), wanted=lambda each: bool(Counter(_keys(each, self.root)) - old)
        )
        return made.text if made else self.whole[-room:]


def _keys(failure: Failure, root: Path) -> Iterator[str]:
    rows = failure.message.split("\n")
    gist = next((row for row in rows if ERROR_WORD.search(row) and not row.startswith("Traceback")), rows[0])
    kind = _INCIDENTAL.sub("", _QUOTED.sub("", gist) if failure.names else rows[0])
    # A plain script has no names of tests, so only the statement or its values tell which assertion stopped it.
    if not failure.names and rows[0].startswith("Traceback"):
        kind = "\n".join([_INCIDENTAL.sub("", gist), *failure.source])
    elif not failure.names and rows[0].startswith("AssertionError"):
        kind = _PATH.sub("", "\n".join(rows[:_ASSERTION_ROWS]))
    sources = failure.names or tuple(place.rpartition(":")[0] for place in failure.places[: failure.times]) or ("",)
    for at in range(max(failure.times, len(sources))):
        yield _key(f"{sources[min(at, len(sources) - 1)].replace(str(root), '')}\0{kind}")


def _key(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


async def read_log(log: Path) -> str:
    return await asyncio.to_thread(lambda: sample(log, 0, log.stat().st_size) if log.is_file() else "")


def labelled(context: RunContext, verb: str, folded: bool = False) -> RunContext:
    """A context whose calls are shown under this verb, which tells them from the model's."""

    def shown(event: Event) -> Event:
        if not isinstance(event, ToolStarted | ToolFinished):
            return event
        return replace(event, display=replace(event.display, verb=verb, folded=folded))

    return replace(context, emit=lambda event: context.emit(shown(event)))


def allowed(context: RunContext) -> RunContext:
    """A context for what the user has allowed. Refusals hold, and so does a list of the only calls allowed."""
    return context if context.policy.confined else replace(context, asker=Asker("yes", by="user"))


async def run_command(command: str, runner: Runner, context: RunContext, seconds: float) -> Output:
    async def probe(line: str, folder: str, variables: dict[str, str]) -> Output:
        # It starts only the programs that have just run.
        shown = labelled(replace(allowed(context), variables=variables), marked("Do the tests start?"), folded=True)
        return await _run(line, folder, runner, shown, seconds)

    watched = replace(context, variables=await variables_for(command, context))
    return await proven(await _run(command, "", runner, watched, seconds), command, probe)


async def variables_for(command: str, context: RunContext) -> dict[str, str]:
    """What a run of a check needs in its environment to count."""
    given = {**environment(context.config), **context.workspace.variables, **context.policy.exports}
    return await asyncio.to_thread(watching_node, command, context.workspace.root, given)


async def proven(output: Output, command: str, run: Callable[[str, str, dict[str, str]], Awaitable[Output]]) -> Output:
    """The output judged, after any further runs that this takes. `run` gets a command, its folder and variables."""
    if output.unfinished:
        return output
    output, unfinished = await asyncio.to_thread(output.judged, command), list[Output]()

    async def probe(line: str, folder: str, variables: dict[str, str]) -> str:
        if (ran := await run(line, folder, variables)).unfinished:
            unfinished.append(ran)
        return ran.whole

    steps = await asyncio.to_thread(go_runs, command, output.whole, output.passed, output.root)
    silent = sorted({package for step in steps for package in await silent_packages(step, output.root, probe)})
    if not silent:
        return unfinished[0] if unfinished and output.passed else output
    why = "".join(f"\n\nerror: The test program of {each} exits with status 0 before its tests run." for each in silent)
    found = Extent("ended early", unreached=(*output.extent.unreached, *silent))
    return replace(output, passed=False, whole=output.whole + why, text=output.text + why, extent=found)


async def _run(command: str, folder: str, runner: Runner, context: RunContext, seconds: float) -> Output:
    executor, root = Executor(runner.tools, context, runner.features), context.workspace.root
    arguments = {"command": command, "timeout": seconds} | ({"cwd": folder} if folder else {})
    attempt, result = await executor.call(CALLER, "execute_command", arguments)
    if attempt.started is None or result.display is None:
        why = Message.both(one_line(result.text), one_line(result.local_text))
        return Output(False, result.text, root, unfinished=why, started=False, text=result.text)
    took, late = time.monotonic() - attempt.started, Message("")
    # A command that outlasts its time goes on as a job, and is no failure for the tool. For a check it is one.
    for job in runner.feature(Jobs).board:
        if job.started.call_id == attempt.written.id and job.run:
            late = (
                Message("it was stopped after {took}", took=duration_message(took))
                if job.run.process.code is None
                else Message("")
            )
            with job.watched():
                await job.stop()
    whole = await read_log(context.blobs.path(result.display.log)) if result.display.log else result.text
    return Output(not (result.failed or late), whole, root, took, late, text=result.text)
