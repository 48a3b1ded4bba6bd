"""job: the model's way to read, wait for and stop background jobs."""

import math
from typing import Literal

from pydantic import Field

from jace.agent_core.errors import ToolError
from jace.agent_core.events import ToolOutput
from jace.agent_core.events.display import Display
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult
from jace.agent_core.tools.builtin.command_output import Unread, unread_output
from jace.agent_core.tools.builtin.read import blob_path
from jace.agent_core.workspace.jobs import Job, JobBoard

_VERBS = {"read": "Read job", "wait": "Wait for job", "stop": "Stop job"}


class JobArguments(Arguments):
    id: int | None = Field(default=None, description="Leave it out to list the jobs")
    action: Literal["read", "wait", "stop"] = "read"
    timeout: float | None = Field(default=None, description="Seconds to wait")


class JobTool(Tool[JobArguments]):
    name = "job"
    description = "Read the new output of a background job (a running command), wait for its end, or stop (kill) it."
    arguments = JobArguments
    # It reaches only commands that have passed the gate.
    effect = "read"
    on_demand = repeatable = waits = True

    def __init__(self, jobs: JobBoard) -> None:
        self._jobs = jobs

    async def preview(self, arguments: JobArguments, context: RunContext) -> Display:
        check_timeout(arguments.timeout)
        if arguments.id is not None:
            return _display(arguments, self._jobs.get(arguments.id))
        if arguments.action != "read":
            raise ToolError(f"Give the id of the job.\n{self._listing()}")
        return Display(verb="List jobs")

    async def run(self, arguments: JobArguments, context: RunContext) -> ToolResult:
        if arguments.id is None:
            return ToolResult(self._listing())
        job = self._jobs.get(arguments.id)
        with job.watched():
            if arguments.action == "stop":
                await job.stop()
            elif arguments.action == "wait" and job.run:
                await job.run.follow(
                    wait_seconds(arguments.timeout, context),
                    lambda text: context.emit(ToolOutput(call_id=context.call_id, text=text)),
                    children=True,
                )
        job.told = job.ended is not None
        log = job.started.log if context.blobs.path(job.started.log).exists() else ""
        unread = await unread_output(job.run, context.workspace.root) if job.run else Unread("")
        nothing = f"[No new output. Earlier output: read_file {blob_path(log)}]" if log else "[No output.]"
        display = _display(arguments, job, job.state, log, unread.screen)
        return ToolResult(f"{unread.text or nothing}\n[{job.news}]", display)

    def _listing(self) -> str:
        return "\n".join(job.news for job in self._jobs) or "There are no jobs."


def _display(arguments: JobArguments, job: Job, note: str = "", log: str = "", body: str = "") -> Display:
    return Display(verb=_VERBS[arguments.action], subject=job.name.removeprefix("Job "), note=note, body=body, log=log)


def how_to_follow(job: Job) -> str:
    return (
        "You will be told when it ends; it stops when Jace exits. "
        f'To wait: use_tool "job" with {{"id": {job.id}, "action": "wait"}}. Or "read", "stop".'
    )


def check_timeout(timeout: float | None) -> None:
    if not 0 <= (timeout or 0) < math.inf:
        raise ToolError("timeout must be a positive number of seconds.")


def wait_seconds(timeout: float | None, context: RunContext) -> float:
    settings = context.config.settings.commands
    return min(timeout, max(settings.max_timeout, settings.timeout)) if timeout else settings.timeout
