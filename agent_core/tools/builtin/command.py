"""execute_command."""

import asyncio
import os
import signal
import time

from pydantic import Field

from jace.agent_core.display import Display
from jace.agent_core.errors import ToolError
from jace.agent_core.events import ToolOutput
from jace.agent_core.policy.action import Action
from jace.agent_core.text import duration
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult
from jace.agent_core.tools.builtin.read import blob_path
from jace.agent_core.workspace.output import Output
from jace.agent_core.workspace.shell import environment, shell_command

_LIVE_SECONDS = 0.1
_FOOTER_ROOM = 400


class CommandArguments(Arguments):
    command: str
    timeout: float | None = Field(default=None, description="Seconds")


class ExecuteCommand(Tool[CommandArguments]):
    name = "execute_command"
    description = (
        f"Run a {'PowerShell' if os.name == 'nt' else 'bash'} command in the project folder. "
        "Each call is a new shell, with no stdin or terminal. Long output is cut to head and tail."
    )
    arguments = CommandArguments
    effect = "shell"

    def action(self, arguments: CommandArguments) -> Action:
        return Action(self.name, self.effect, command=arguments.command)

    async def preview(self, arguments: CommandArguments, context: RunContext) -> Display:
        _check(arguments)
        return Display(verb="Run", subject=arguments.command, kind="command")

    async def run(self, arguments: CommandArguments, context: RunContext) -> ToolResult:
        _check(arguments)
        settings = context.config.settings.tools
        seconds = arguments.timeout or settings.command_timeout
        blob = context.blobs.reserve()
        log = context.blobs.path(blob)
        output = Output(log, settings.output_characters - _FOOTER_ROOM, settings.log_bytes)

        def show() -> None:
            if fresh := output.take_fresh():
                context.emit(ToolOutput(call_id=context.call_id, text=fresh))

        environ = environment(context.config) | {"PWD": str(context.workspace.root)}
        process = context.workspace.start(shell_command(arguments.command, environ), environ, output.feed)
        deadline = time.monotonic() + seconds
        ended = False
        try:
            while not ended and (left := deadline - time.monotonic()) > 0:
                ended = await process.wait(min(left, _LIVE_SECONDS))
                show()
        finally:
            if not ended:
                await process.stop()
            await asyncio.to_thread(output.feed, b"", final=True)
            show()

        notes = []
        if not ended:
            outcome = "timed out"
            notes.append(f"Stopped after {duration(seconds)}. If it needs longer, give a larger timeout.")
        else:
            outcome = _outcome(process.code or 0)
            if process.code or not output.text().strip():
                notes.append(f"{outcome.capitalize()}{'' if output.text().strip() else ', no output'}.")
            if not process.gone:
                notes.append("It left processes running, which stop when Jace exits. Their output is not captured.")
        kept = log.exists()
        if output.shortened and kept:
            part = "whole" if output.log_complete else "first part of the"
            notes.append(f"For the {part} output, read_file {blob_path(blob)}")
        text = "\n".join(filter(None, [output.text().rstrip("\n"), *(f"[{note}]" for note in notes)]))
        display = Display(verb="Run", subject=arguments.command, kind="command", note=outcome, log=blob if kept else "")
        return ToolResult(text, display, failed=not ended or process.code != 0)


def _check(arguments: CommandArguments) -> None:
    if not arguments.command.strip() or "\0" in arguments.command:
        raise ToolError("The command is empty or holds a NUL character. Give a command line.")
    if not 0 <= (arguments.timeout or 0) < float("inf"):
        raise ToolError("timeout must be a positive number of seconds.")


def _outcome(code: int) -> str:
    return f"exit {code}" if code >= 0 else f"ended by signal {-code} ({signal.strsignal(-code)})"
