"""Runs one check as a command, through the gate, and reads its result."""

import asyncio
import hashlib
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.engine.runner import Runner
from jace.agent_core.events import Event, ToolFinished, ToolStarted
from jace.agent_core.events.checks import CALLER
from jace.agent_core.features.checks.extent import Extent, extent
from jace.agent_core.features.jobs.feature import Jobs
from jace.agent_core.text import duration_message, one_line
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.executor import Executor
from jace.agent_core.workspace.digest import digest
from jace.agent_core.workspace.failures import Failure
from jace.agent_core.workspace.output import sample
from jace.agent_core.workspace.output_lines import ERROR_WORD
from jace.agent_core.workspace.project_scripts import ProjectScripts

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
        why = _ENDED_EARLY if found.denial == "ended early" else ""
        passed = self.passed and not found.denial
        return replace(self, passed=passed, whole=self.whole + why, text=self.text + why, extent=found)

    def failures(self) -> tuple[str, ...]:
        """A key for each failure, which stays the same when its line moves or the project is elsewhere."""
        if self.passed:
            return ()
        made = digest(self.whole, _ROOM, root=str(self.root))
        found = [each for each in made.failures if not _SUMS_UP.search(each.message)] if made else []
        keys = [key for each in [each for each in found if not each.warning] or found for key in _keys(each)]
        return tuple(keys[:_MOST_KEYS] or [_key(_INCIDENTAL.sub("", self.whole.replace(str(self.root), "")))])

    def digest(self, room: int, old: Counter[str]) -> str:
        """The output in short, without the failures that are `old`."""
        made = digest(self.whole, room, root=str(self.root), wanted=lambda each: bool(Counter(_keys(each)) - old))
        return made.text if made else self.whole[-room:]


def _keys(failure: Failure) -> Iterator[str]:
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
        yield _key(f"{sources[min(at, len(sources) - 1)]}\0{kind}")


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


async def run_command(command: str, runner: Runner, context: RunContext, seconds: float) -> Output:
    executor, root = Executor(runner.tools, context, runner.features), context.workspace.root
    attempt, result = await executor.call(CALLER, "execute_command", {"command": command, "timeout": seconds})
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
    output = Output(not (result.failed or late), whole, root, took, late, text=result.text)
    return await asyncio.to_thread(output.judged, command)
