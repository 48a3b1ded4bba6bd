"""The session's background jobs: those of this run, and those that its log tells of."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from jace.agent_core.errors import ToolError
from jace.agent_core.events import Emit, Event, Notice, Reminder, SessionStarted
from jace.agent_core.events.features import JobEnded, JobStarted
from jace.agent_core.text import duration, one_line
from jace.agent_core.workspace.shell_run import ShellRun


@dataclass
class Job:
    started: JobStarted
    run: ShellRun | None = None
    """`None` for a job from before a resume."""
    ended: JobEnded | None = None
    told: bool = False
    """The model knows that it has ended."""
    awaited: bool = False

    @property
    def id(self) -> int:
        return self.started.job

    @property
    def topic(self) -> str:
        """Of the reminder that tells of its end."""
        return f"job {self.id}"

    @property
    def name(self) -> str:
        return f"Job {self.id} ({one_line(self.started.command, 80)}{self.place})"

    @property
    def place(self) -> str:
        """To follow its command, where that runs elsewhere than in the project's folder."""
        return f", in {one_line(self.started.cwd)}/" if self.started.cwd else ""

    @property
    def state(self) -> str:
        return self.ended.outcome if self.ended else "running"

    @property
    def seconds(self) -> float:
        return self.ended.seconds if self.ended else self.run.seconds if self.run else 0.0

    @property
    def news(self) -> str:
        if not self.ended:
            return f"{self.name} is still running after {duration(self.seconds)}."
        return f"{self.name} ended{f' after {duration(self.seconds)}' if self.seconds else ''}: {self.state}."

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """An end inside this block goes into a tool's result, so needs no reminder."""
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
        known = f"The jobs are: {', '.join(map(str, self._jobs))}." if self._jobs else "None has been started."
        raise ToolError(f"There is no job {number}. {known}")

    def adopt(self, run: ShellRun, call_id: str, emit: Emit) -> Job:
        """Let a command go on as a job. `emit` also tells of its end."""
        number = max(self._jobs, default=0) + 1
        started = emit(JobStarted(job=number, call_id=call_id, command=run.command, log=run.log.name, cwd=run.cwd))
        assert isinstance(started, JobStarted)
        job = self._jobs[number] = Job(started, run)

        def tell(over: "asyncio.Task[None]") -> None:
            if over.cancelled() or self._jobs.get(number) is not job:
                return
            code = None if run.stopped else run.process.code
            seconds = round(run.seconds, 3)
            emit(
                JobEnded(
                    job=number, call_id=call_id, outcome=run.outcome, code=code, seconds=seconds, awaited=job.awaited
                )
            )
            emit(Notice(level="warning" if code else "info", text=job.news))

        run.over.add_done_callback(tell)
        return job

    def apply(self, event: Event) -> None:
        match event:
            case JobStarted():
                self._jobs[event.job] = Job(event)
            case JobEnded() if job := self._jobs.get(event.job):
                job.ended, job.told = event, event.awaited
            case Reminder():
                for job in self:
                    job.told |= event.topic == job.topic
            case SessionStarted():
                # The next session could neither list nor stop them.
                for job in self:
                    if job.run:
                        job.run.process.end()
                self._jobs.clear()

    async def stop_all(self) -> None:
        await asyncio.gather(*(job.stop() for job in self if not job.ended))
