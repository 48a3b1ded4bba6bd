"""The tools execute_command, and job, which reads, waits for and stops a command that went on in the background."""

import asyncio
import math
import os
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from jace.agent_core.errors import ToolError
from jace.agent_core.events import ToolOutput
from jace.agent_core.events.display import Display
from jace.agent_core.policy.action import Action
from jace.agent_core.secrets.events import MaskedStream
from jace.agent_core.text import duration_message
from jace.agent_core.text.language import Message, marked, noted
from jace.agent_core.tools.arguments import Arguments, Unlisted
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.builtin.command_output import (
    Unread,
    files_shown,
    is_a_pass,
    passed_line,
    totals_of,
    unread_output,
)
from jace.agent_core.tools.builtin.listing import locate, require_folder
from jace.agent_core.tools.builtin.read import blob_path
from jace.agent_core.tools.sandboxing import sandbox_for_command
from jace.agent_core.workspace.jobs import Job, JobBoard, ShellRun
from jace.agent_core.workspace.sandbox import was_stopped
from jace.agent_core.workspace.shell import find_shell

if TYPE_CHECKING:
    from jace.agent_core.workspace.job_input import JobInput

_NOTES_ROOM = 600
_AFTER_TYPING_SECONDS = 10
_JUDGED_BYTES = 50_000
"""The most output that is searched for failures, if the command carries no answer. More would slow it."""
_SMALLEST_EXCERPT = 300
_STOPPED = marked("[This ran in the sandbox, which has no network and is read-only outside the project.]")
_VERBS = {
    "read": marked("Read job"),
    "wait": marked("Wait for job"),
    "stop": marked("Stop job"),
    "type": marked("Type into job"),
    "close": marked("Close the input of job"),
}


_ANSWER = "With your last edits and their test (no | or ;): your final answer. Ends the turn if all pass"


class CommandArguments(Arguments, frozen=True):
    command: str
    cwd: Unlisted[str] = None
    timeout: Annotated[float, Meta(description="Seconds")] | None = None
    background: bool | None = None
    answer_if_pass: Annotated[str, Meta(description=_ANSWER)] | None = None
    max_output_tokens: Unlisted[Annotated[int, Meta(gt=0)]] = None
    outside_sandbox: Unlisted[bool] = None


class ExecuteCommand(Tool[CommandArguments]):
    name = "execute_command"
    verb = marked("Run")
    arguments = CommandArguments
    effect = "shell"

    def __init__(self, jobs: JobBoard) -> None:
        self._jobs = jobs
        self.description = (
            f"Run {find_shell(os.environ)[0]} in the project folder: a new shell, stdin only in background. "
            "Test and build output is digested: no tail."
        )

    def action(self, arguments: CommandArguments) -> Action:
        cwd, outside = arguments.cwd or "", bool(arguments.outside_sandbox)
        return Action(self.name, self.effect, command=arguments.command, cwd=cwd, outside_sandbox=outside)

    async def preview(self, arguments: CommandArguments, context: RunContext) -> Display:
        if not arguments.command.strip() or "\0" in arguments.command:
            raise ToolError("The command is empty or holds a NUL character. Give a command line.")
        _check_timeout(arguments.timeout)
        folder, name = locate(arguments.cwd, context)
        if not folder.is_dir():
            await asyncio.to_thread(require_folder, folder, name, context)
        note = _with_folder(Message("in the background" if arguments.background else ""), name)
        return Display(verb=self.verb, subject=arguments.command, kind="command").worded(note=note)

    async def run(self, arguments: CommandArguments, context: RunContext) -> ToolResult:
        sandbox = await sandbox_for_command(context, bool(arguments.outside_sandbox))
        room = context.room(context.config.settings.tools.output_characters) - _NOTES_ROOM
        size = max(min(room, 4 * (arguments.max_output_tokens or room)), _SMALLEST_EXCERPT)
        folder, name = locate(arguments.cwd, context)
        log = context.blobs.path(context.blobs.reserve())
        run = ShellRun(
            arguments.command,
            context.workspace,
            context.config,
            log,
            size,
            MaskedStream(context.secrets),
            context.policy.exports | context.variables,
            folder,
            sandbox,
            typed=_new_input() if arguments.background else None,
        )
        seconds = wait_seconds(arguments.timeout, context)
        if not arguments.background:
            await _follow(run, seconds, context)

        # The command may end while its output is read, and what it prints then belongs to the job.
        over, code, outcome = run.over.done(), run.process.code, run.outcome
        try:
            unread = await unread_output(run, context.workspace.root)
            seen = await files_shown(arguments.command, folder, unread.text, context)
        except BaseException:
            await run.stop()
            raise
        lines: list[str | Message] = [unread.text] if unread.text else []
        if code or (over and not lines):
            lines.append(Message("[{outcome}.]" if lines else "[{outcome}, no output.]", outcome=outcome.capitalized()))
        may_leave = over and not context.workspace.always_confined
        stopped = bool(sandbox and may_leave and was_stopped(run.output.latest, sandbox.hidden))
        if not over:
            job = self._jobs.adopt(run, context.call_id, context.emit)
            if arguments.background:
                why = Message("Started as background job {id}.", id=job.id)
            elif code is None:
                why = Message(
                    "Still running after {duration}, so it goes on as background job {id}.",
                    duration=duration_message(seconds),
                    id=job.id,
                )
            else:
                why = Message("The shell has ended, but what it started goes on as background job {id}.", id=job.id)
            lines.append(Message.joined("", ["[", why, Message.for_model(f" {_how_to_follow(job)}"), "]"]))
            outcome = Message("job {id}", id=job.id)
        blob = log.name if log.exists() else ""
        note = _with_folder(outcome, name)
        said = [noted(line) if isinstance(line, Message) else line for line in lines]
        body = "\n".join([unread.screen, *said[1:]]) if unread.screen else ""
        if stopped or arguments.outside_sandbox:
            body = body or "\n".join(said)  # What is said about the sandbox is for the model.
        if stopped:
            lines.append(Message(_STOPPED))
        exit_code = code if over and code is not None and code >= 0 and not run.stopped else None
        display = Display(
            verb=self.verb, subject=arguments.command, kind="command", body=body, log=blob, exit_code=exit_code
        ).worded(note=note)
        text = Message.joined("\n", lines)
        totals, failures = await totals_of(run, folder) if over else ("", ())
        display = replace(display, totals=totals, failures=failures)
        answer = (arguments.answer_if_pass or "").strip()
        judged = bool(answer) or run.output.unread.end <= _JUDGED_BYTES
        passed = judged and over and code == 0 and await asyncio.to_thread(is_a_pass, run, folder)
        return ToolResult(
            str(text),
            display,
            failed=bool(code),
            seen=seen,
            passed=passed,
            answer=Message.joined("\n\n", [answer, passed_line(run)]) if answer and passed else None,
            stopped_by_sandbox=stopped and bool(code),
            local_text=text.translation,
        )


def _new_input() -> "JobInput":
    from jace.agent_core.workspace.job_input import JobInput

    return JobInput()


def _with_folder(note: Message, folder: str) -> Message:
    return note if folder == "." else Message.joined(" · ", [note, Message("in {folder}/", folder=folder)])


async def _follow(run: ShellRun, seconds: float, context: RunContext) -> None:
    def show(text: str) -> None:
        context.emit(ToolOutput(call_id=context.call_id, text=text))

    try:
        await run.follow(seconds, show)
    except BaseException:
        await run.stop()
        run.show(show)
        raise


class JobArguments(Arguments, frozen=True):
    id: Annotated[int, Meta(description="Leave it out to list the jobs")] | None = None
    action: Literal["read", "wait", "stop", "type", "close"] = "read"
    text: Annotated[str, Meta(description="The line to type. close ends its input")] | None = None
    timeout: Annotated[float, Meta(description="Seconds to wait")] | None = None

    @classmethod
    def tidy(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("text") and values.get("action") in ("stop", "close"):
            raise ValueError(noted("text goes with the action type"))
        return values | {"action": "type"} if values.get("text") else values


class JobTool(Tool[JobArguments]):
    name = "job"
    description = (
        "Read the new output of a background job (a running command), wait for it, type into it, or stop (kill) it."
    )
    arguments = JobArguments
    takes = "id?,action?,text?"
    # It reaches only commands that have passed the gate.
    effect = "read"
    on_demand = repeatable = waits = True

    def __init__(self, jobs: JobBoard) -> None:
        self._jobs = jobs

    def action(self, arguments: JobArguments) -> Action:
        if arguments.action not in ("type", "close"):
            return Action(self.name, self.effect)
        # A job may be a shell or an interpreter, so typing into it is as much as running a command.
        job = next((job for job in self._jobs if job.id == arguments.id and job.run and job.run.confined), None)
        return Action(self.name, "shell", typed_in_sandbox=_as_command(arguments, job) if job else None)

    async def preview(self, arguments: JobArguments, context: RunContext) -> Display:
        _check_timeout(arguments.timeout)
        if arguments.id is not None and arguments.action in ("type", "close"):
            job, text = self._jobs.get(arguments.id), arguments.text or ""
            job.input  # noqa: B018
            as_command = _as_command(arguments, job)
            if (
                text.strip()
                and (verdict := await asyncio.to_thread(context.policy.judge, as_command)).outcome == "deny"
            ):
                raise ToolError(
                    "Refused, since the job may run this text as a command. {reason}", reason=verdict.reason
                )
            return _display(arguments, job, body=text)
        if arguments.id is not None:
            return _display(arguments, self._jobs.get(arguments.id))
        if arguments.action != "read":
            raise ToolError("Give the id of the job.\n{jobs}", jobs=self._listing())
        return Display(verb=marked("List jobs"))

    async def run(self, arguments: JobArguments, context: RunContext) -> ToolResult:
        if arguments.id is None:
            return ToolResult.saying(self._listing())
        job = self._jobs.get(arguments.id)
        with job.watched():
            if arguments.action == "stop":
                await job.stop()
            elif arguments.action != "read" and job.run:
                if arguments.action == "type":
                    job.input.type((arguments.text or "").removesuffix("\n"))
                elif arguments.action == "close":
                    job.input.close()
                usual = None if arguments.action == "wait" else _AFTER_TYPING_SECONDS
                await job.run.follow(
                    wait_seconds(arguments.timeout or usual, context),
                    lambda text: context.emit(ToolOutput(call_id=context.call_id, text=text)),
                    children=True,
                )
        job.reported, job.known_wait = job.ended is not None, job.waiting
        log = job.started.log if context.blobs.path(job.started.log).exists() else ""
        unread = await unread_output(job.run, context.workspace.root) if job.run else Unread("")
        nothing = (
            Message("[No new output. Earlier output: read_file {log}]", log=blob_path(log))
            if log
            else Message("[No output.]")
        )
        display = _display(arguments, job, job.state.local, log, unread.screen or (unread.text if job.waiting else ""))
        advice = Message.for_model(f" {how_to_type(job)}" if job.waiting else "")
        text = Message.joined("", [unread.text or nothing, "\n[", job.summary, advice, "]"])
        return ToolResult(str(text), display, local_text=text.translation)

    def _listing(self) -> Message:
        return Message.joined("\n", (job.summary for job in self._jobs)) or Message("There are no jobs.")


def _as_command(arguments: JobArguments, job: Job) -> Action:
    return Action(ExecuteCommand.name, "shell", command=arguments.text or "", cwd=job.started.cwd)


def _display(arguments: JobArguments, job: Job, note: str = "", log: str = "", body: str = "") -> Display:
    return Display(verb=_VERBS[arguments.action], note=note, body=body, log=log).worded(subject=job.label)


def how_to_type(job: Job) -> str:
    return f'To answer: use_tool "job" with {{"id": {job.id}, "text": "..."}}. The action "close" ends its input.'


def _how_to_follow(job: Job) -> str:
    return (
        "You will be told when it ends; it stops when Jace exits. "
        f'To wait: use_tool "job" with {{"id": {job.id}, "action": "wait"}}. Or "read", "stop".'
    )


def _check_timeout(timeout: float | None) -> None:
    if not 0 <= (timeout or 0) < math.inf:
        raise ToolError("timeout must be a positive number of seconds.")


def wait_seconds(timeout: float | None, context: RunContext) -> float:
    settings = context.config.settings.commands
    return min(timeout, max(settings.max_timeout, settings.timeout)) if timeout else settings.timeout
