"""Command lines while they run, and the session's background jobs: those of this run, and those in its log."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.events import Emit, Event, Notice, Reminder, SessionStarted
from jace.agent_core.events.features import JobEnded, JobStarted
from jace.agent_core.settings.config import Config
from jace.agent_core.text import duration_message, one_line
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.output import Mask, Output
from jace.agent_core.workspace.sandbox import Sandbox
from jace.agent_core.workspace.shell import environment, shell_command
from jace.agent_core.workspace.workspace import Workspace

if TYPE_CHECKING:
    from jace.agent_core.workspace.job_input import JobInput

_LIVE_SECONDS = 0.1


def outcome_of(code: int) -> Message:
    """How a process with this exit code ended."""
    if code >= 0:
        return Message("exit {code}", code=code)
    return Message("ended by signal {number} ({name})", number=-code, name=signal.strsignal(-code))


def job_outcome(ended: JobEnded) -> Message:
    return Message(ended.outcome) if ended.code is None else outcome_of(ended.code)


class ShellRun:
    def __init__(
        self,
        command: str,
        workspace: Workspace,
        config: Config,
        log: Path,
        excerpt_bytes: int,
        mask: Mask,
        exports: Mapping[str, str],
        folder: Path,
        sandbox: Sandbox | None,
        typed: "JobInput | None" = None,
    ) -> None:
        """Without `typed`, its input is empty."""
        self.command = command
        self.input = typed
        self.confined = sandbox is not None
        self.cwd = "" if folder == workspace.root else workspace.name(folder)
        self.log = log
        self.output = Output(log, excerpt_bytes, config.settings.commands.log_bytes, mask)
        self.stopped = False
        environ = environment(config) | dict(workspace.variables) | dict(exports) | {"PWD": str(folder)}
        argv = shell_command(command, environ, project=workspace.root)
        self.process = workspace.start(
            argv, environ, self.output.feed, stdin=typed or b"", folder=folder, sandbox=sandbox
        )
        self._started = time.monotonic()
        self.over = asyncio.create_task(self._finish())
        """A future that is done when every process has ended and the output is whole."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def waiting(self) -> object:
        """While it waits for input, something that tells this wait from the others. Otherwise `None`."""
        return self.input and self.input.wait_id(self.output)

    @property
    def outcome(self) -> Message:
        code = self.process.code
        if self.stopped or code is None:
            return Message("stopped" if self.stopped else "running")
        return outcome_of(code)

    async def follow(self, seconds: float, show: Callable[[str], object], children: bool = False) -> None:
        """Show its output until the shell has ended, or its `children` too, it waits for input, or time is up."""
        deadline = time.monotonic() + seconds
        try:
            while not (self.over.done() or self.waiting) and (left := deadline - time.monotonic()) > 0:
                if not children and self.process.code is not None and not self.process.gone:
                    return
                await asyncio.wait([self.over], timeout=min(left, _LIVE_SECONDS))
                self.show(show)
        finally:
            self.show(show)

    async def stop(self) -> None:
        self.stopped |= not self.process.gone
        await self.process.stop()
        if self.process.gone:
            await asyncio.wait([self.over])

    def show(self, show: Callable[[str], object]) -> None:
        if fresh := self.output.take_fresh():
            show(fresh)

    async def _finish(self) -> None:
        try:
            await self.process.wait_until_gone()
        finally:
            if self.input:
                self.input.close()
        await asyncio.to_thread(self.output.feed, b"", final=True)


class Job(Struct):
    started: JobStarted
    run: ShellRun | None = None
    """Its running command, or `None` for a job from before a resume."""
    ended: JobEnded | None = None
    reported: bool = False
    """Whether the model knows that it has ended."""
    awaited: bool = False
    known_wait: object = None
    """The last wait for input that the model was told of."""
    watcher: asyncio.Task[None] | None = None

    @property
    def id(self) -> int:
        return self.started.job

    @property
    def topic(self) -> str:
        """The topic of the reminder about its end."""
        return f"job {self.id}"

    @property
    def label(self) -> Message:
        return Message(
            "{id} ({command}{place})", id=self.id, command=one_line(self.started.command, 80), place=self.place
        )

    @property
    def name(self) -> Message:
        return Message("Job {label}", label=self.label)

    @property
    def place(self) -> Message:
        """Words to follow its command, where that runs elsewhere than in the project's folder."""
        return Message(", in {cwd}/", cwd=one_line(self.started.cwd)) if self.started.cwd else Message("")

    @property
    def state(self) -> Message:
        return job_outcome(self.ended) if self.ended else Message("waiting for input" if self.waiting else "running")

    @property
    def waiting(self) -> object:
        return self.run and self.run.waiting

    @property
    def input(self) -> "JobInput":
        """Raises `ToolError` if nothing can be typed into it."""
        if self.ended or not self.run:
            raise ToolError("{name} has ended, so it reads no input.", name=self.name)
        if not self.run.input:
            raise ToolError(
                "{name} has no input. Only a command that is started in the background has.", name=self.name
            )
        if self.run.input.closed:
            raise ToolError("The input of job {id} is closed.", id=self.id)
        return self.run.input

    @property
    def seconds(self) -> float:
        return self.ended.seconds if self.ended else self.run.seconds if self.run else 0.0

    @property
    def summary(self) -> Message:
        if self.waiting:
            return Message("{name} is waiting for input.", name=self.name)
        if not self.ended:
            return Message(
                "{name} is still running after {duration}.", name=self.name, duration=duration_message(self.seconds)
            )
        if self.seconds:
            return Message(
                "{name} ended after {duration}: {state}.",
                name=self.name,
                duration=duration_message(self.seconds),
                state=self.state,
            )
        return Message("{name} ended: {state}.", name=self.name, state=self.state)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Mark the job as awaited: an end inside this block goes into a tool's result, so needs no reminder."""
        self.awaited = True
        try:
            yield
        finally:
            self.awaited = False

    async def stop(self) -> None:
        if self.run:
            await self.run.stop()


class JobBoard:
    def __init__(self) -> None:
        self._jobs: dict[int, Job] = {}

    def __iter__(self) -> Iterator[Job]:
        return iter(list(self._jobs.values()))

    def get(self, number: int) -> Job:
        if job := self._jobs.get(number):
            return job
        known = (
            Message("The jobs are: {ids}.", ids=", ".join(map(str, self._jobs)))
            if self._jobs
            else Message("None has been started.")
        )
        raise ToolError("There is no job {number}. {known}", number=number, known=known)

    def adopt(self, run: ShellRun, call_id: str, emit: Emit) -> Job:
        """Let a command go on as a job. `emit` also tells of its end."""
        number = max(self._jobs, default=0) + 1
        started = emit(JobStarted(job=number, call_id=call_id, command=run.command, log=run.log.name, cwd=run.cwd))
        assert isinstance(started, JobStarted)
        job = self._jobs[number] = Job(started, run)

        def report_wait() -> None:
            if not job.awaited:
                prompt = one_line(run.output.latest.rstrip().rpartition("\n")[2])
                how = Message("/jobs type {number} TEXT sends it a line.", number=number)
                told = Message.joined(" ", [job.summary, how])
                emit(Notice(level="warning", text=Message.joined("\n", [told, prompt]).local))

        def report_end(over: "asyncio.Task[None]") -> None:
            if job.watcher:
                job.watcher.cancel()
            if over.cancelled() or self._jobs.get(number) is not job:
                return
            code = None if run.stopped else run.process.code
            seconds = round(run.seconds, 3)
            emit(
                JobEnded(
                    job=number,
                    call_id=call_id,
                    outcome=str(run.outcome),
                    code=code,
                    seconds=seconds,
                    awaited=job.awaited,
                )
            )
            emit(Notice(level="warning" if code else "info", text=job.summary.local))

        if run.input:
            job.watcher = asyncio.create_task(run.input.watch(run.process, run.output, report_wait))
        run.over.add_done_callback(report_end)
        return job

    def apply(self, event: Event) -> None:
        match event:
            case JobStarted():
                self._jobs[event.job] = Job(event)
            case JobEnded() if job := self._jobs.get(event.job):
                job.ended, job.reported = event, event.awaited
            case Reminder():
                for job in self:
                    job.reported |= event.topic == job.topic
            case SessionStarted():
                # The next session could neither list nor stop them.
                for job in self:
                    if job.run:
                        job.run.process.end()
                self._jobs.clear()

    async def stop_all(self) -> None:
        await asyncio.gather(*(job.stop() for job in self if not job.ended))
