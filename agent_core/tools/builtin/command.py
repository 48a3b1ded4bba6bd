"""execute_command."""

import asyncio
import os

from pydantic import Field, PositiveInt

from jace.agent_core.errors import ToolError
from jace.agent_core.events import ToolOutput
from jace.agent_core.events.display import Display
from jace.agent_core.policy.action import Action
from jace.agent_core.secrets.stream import MaskedStream
from jace.agent_core.text import duration
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult, unlisted
from jace.agent_core.tools.builtin.command_output import files_shown, is_a_pass, passed_line, unread_output
from jace.agent_core.tools.builtin.job import check_timeout, how_to_follow, wait_seconds
from jace.agent_core.tools.builtin.listing import locate, require_folder
from jace.agent_core.workspace.jobs import JobBoard
from jace.agent_core.workspace.shell import find_shell
from jace.agent_core.workspace.shell_run import ShellRun

_NOTES_ROOM = 600
_JUDGED_BYTES = 50_000
"""Of a command that carries no answer. To read more would slow it."""
_SMALLEST_EXCERPT = 300


class CommandArguments(Arguments):
    command: str
    cwd: str | None = unlisted()
    timeout: float | None = Field(default=None, description="Seconds")
    background: bool | None = None
    answer_if_pass: str | None = Field(
        default=None,
        description="With your last edits and their test (no | or ;): your final answer. Ends the turn if all pass",
    )
    max_output_tokens: PositiveInt | None = unlisted()


class ExecuteCommand(Tool[CommandArguments]):
    name = "execute_command"
    verb = "Run"
    arguments = CommandArguments
    effect = "shell"

    def __init__(self, jobs: JobBoard) -> None:
        self._jobs = jobs
        self.description = (
            f"Run {find_shell(os.environ)[0]} in the project folder: a new shell, no stdin. "
            "Test and build output is digested, so needs no tail."
        )

    def action(self, arguments: CommandArguments) -> Action:
        return Action(self.name, self.effect, command=arguments.command, cwd=arguments.cwd or "")

    async def preview(self, arguments: CommandArguments, context: RunContext) -> Display:
        if not arguments.command.strip() or "\0" in arguments.command:
            raise ToolError("The command is empty or holds a NUL character. Give a command line.")
        check_timeout(arguments.timeout)
        folder, name = locate(arguments.cwd, context)
        if not folder.is_dir():
            await asyncio.to_thread(require_folder, folder, name, context)
        note = _with_folder("in the background" if arguments.background else "", name)
        return Display(verb="Run", subject=arguments.command, kind="command", note=note)

    async def run(self, arguments: CommandArguments, context: RunContext) -> ToolResult:
        await keep_confined(context)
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
            context.policy.exports,
            folder,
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
        lines = [unread.text] if unread.text else []
        if code or (over and not lines):
            lines.append(f"[{outcome[0].upper()}{outcome[1:]}{'' if lines else ', no output'}.]")
        if not over:
            job = self._jobs.adopt(run, context.call_id, context.emit)
            if arguments.background:
                why = "Started"
            elif code is None:
                why = f"Still running after {duration(seconds)}, so it goes on"
            else:
                why = "The shell has ended, but what it started goes on"
            lines.append(f"[{why} as background job {job.id}. {how_to_follow(job)}]")
            outcome = f"job {job.id}"
        blob = log.name if log.exists() else ""
        note = _with_folder(outcome, name)
        body = "\n".join([unread.screen, *lines[1:]]) if unread.screen else ""
        display = Display(verb="Run", subject=arguments.command, kind="command", note=note, body=body, log=blob)
        answer = (arguments.answer_if_pass or "").strip()
        judged = bool(answer) or run.output.unread.end <= _JUDGED_BYTES
        passed = judged and over and code == 0 and await asyncio.to_thread(is_a_pass, run, folder)
        answer = f"{answer}\n\n{passed_line(run)}" if answer and passed else ""
        return ToolResult("\n".join(lines), display, failed=bool(code), seen=seen, passed=passed, answer=answer)


def _with_folder(note: str, folder: str) -> str:
    return note if folder == "." else " · ".join(filter(None, (note, f"in {folder}/")))


async def keep_confined(context: RunContext) -> None:
    """Bring the sandbox up to date with the settings and the fence. Once it is on, it stays on."""
    workspace = context.workspace
    if context.config.settings.commands.sandbox:
        await workspace.confine(context.config)
    if workspace.sandbox:
        workspace.sandbox.added = context.policy.folders[1:]


async def _follow(run: ShellRun, seconds: float, context: RunContext) -> None:
    def show(text: str) -> None:
        context.emit(ToolOutput(call_id=context.call_id, text=text))

    try:
        await run.follow(seconds, show)
    except BaseException:
        await run.stop()
        run.show(show)
        raise
