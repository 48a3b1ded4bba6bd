"""The session's half of `!!command`. The client runs the command, and here it passes the gate and is audited."""

import asyncio
import os
from typing import Any

from jace.agent_core.agent import Agent
from jace.agent_core.context.reminders import quoted
from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events import Reminder
from jace.agent_core.events.display import Display
from jace.agent_core.text.language import Message, marked
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.builtin.command import CommandArguments, ExecuteCommand
from jace.agent_core.tools.registry import Registry
from jace.agent_core.workspace.jobs import JobBoard, outcome_of

_SHARED = "The user ran a command in their terminal, so you cannot see its output.\n$ {command}\n{result}"
_CLIENT_CHECK_SECONDS = 1


class InTerminal(ExecuteCommand):
    """One call of `execute_command` that starts nothing, and lasts until a client says how the command ended."""

    def __init__(self, pid: int) -> None:
        super().__init__(JobBoard())
        self.admitted: asyncio.Future[str] = asyncio.Future()
        """The call's id, once it has passed the gate."""
        self.code: asyncio.Future[int | None] = asyncio.Future()
        self._pid = pid

    async def run(self, arguments: CommandArguments, context: RunContext) -> ToolResult:
        import psutil

        self.admitted.set_result(context.call_id)
        while not self.code.done():
            if self._pid != os.getpid() and not psutil.pid_exists(self._pid):
                raise ToolError("The terminal was closed while the command ran.")
            await asyncio.wait([self.code], timeout=_CLIENT_CHECK_SECONDS)
        if (code := self.code.result()) is None:
            raise ToolError("The command did not get the terminal, or was stopped.")
        outcome = outcome_of(code) if code >= 0 else Message("ended by signal {number}", number=-code)
        display = Display(verb=marked("Run"), subject=arguments.command, kind="command").worded(note=outcome)
        text = Message("[In the terminal: {outcome}.]", outcome=outcome)
        return ToolResult(str(text), display, failed=bool(code), local_text=text.translation)


_RUNNING: dict[str, tuple[InTerminal, asyncio.Task[None]]] = {}
"""By its call's id, each command that has a terminal now."""


async def begin_in_terminal(agent: Agent, command: str, pid: int) -> tuple[str, str]:
    """The call's id and the folder to run in. The id is empty if it was refused, which the call's event tells."""
    if agent.config.settings.commands.sandbox or agent.workspace.always_confined:
        raise JaceError(
            "--sandbox is on, and a command in your terminal would run outside it. Use ! or another window."
        )
    tool = InTerminal(pid)

    async def call() -> None:
        result = await agent.call(tool.name, {"command": command}, Registry([tool]))
        if result.display is not None:
            agent.emit(Reminder(topic="shell", text=quoted(_SHARED.format(command=command, result=result.text))))

    either: list[asyncio.Future[Any]] = [task := asyncio.create_task(call()), tool.admitted]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if not tool.admitted.done():
        await task
        return "", ""
    _RUNNING[call_id := tool.admitted.result()] = tool, task
    task.add_done_callback(lambda _: _RUNNING.pop(call_id))
    return call_id, str(agent.workspace.root)


async def end_in_terminal(agent: Agent, call_id: str, code: int | None) -> None:
    if call_id in _RUNNING:
        tool, task = _RUNNING[call_id]
        tool.code.set_result(code)
        await asyncio.shield(task)


QUERIES = (begin_in_terminal, end_in_terminal)
