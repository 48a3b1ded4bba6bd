"""A check that one task or merge must pass. It is a model's or a file's word, so it needs approval like any command."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jace.agent_core.engine.run import Hook
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.features.checks.feature import Checks
from jace.agent_core.llm.tokens import shorten
from jace.agent_core.text.language import Message, local
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.calls import Call

_NOTE_TOKENS = 500
_OUTPUT_CHARACTERS = 12_000


class CheckFailed(ToolError):
    def __init__(self, command: str, output: str | Message, ran: bool) -> None:
        fact = Message(
            "The check `{command}` failed:" if ran else "The check `{command}` was not run:", command=command
        )
        super().__init__(
            Message.joined(
                "\n", [fact, Message.both(shorten(str(output), _NOTE_TOKENS), shorten(local(output), _NOTE_TOKENS))]
            )
        )
        self.ran = ran
        """Whether the check ran. False when the gate refused it, which no worker can fix."""
        self.feedback = Message(
            "{fact}\n{output}\n\nFix the cause, not the check. Then give your whole result again.",
            fact=fact,
            output=output,
        )


class OwnRun(Hook):
    """A worker's own run of its task's check. A pass holds until it makes another call that acts, or a file changes."""

    def __init__(self, command: str, runner: Runner) -> None:
        self._command, self._runner = command, runner
        self._files = ""
        """The digest of the files on which the run began, or nothing if the last call that acted was another."""
        self._output: str | None = None

    @asynccontextmanager
    async def around_tool(self, call: Call, context: RunContext) -> AsyncIterator[None]:
        action, workspace = call.action, context.workspace
        if action.command or action.effect != "read":
            self._files, self._output = "", None
            if self._command and action.command == self._command and workspace.resolve(action.cwd) == workspace.root:
                from jace.agent_core.features.checks.running import variables_for

                self._files = await self._digest(context)
                context.variables = await variables_for(self._command, context)
        yield

    async def after_tool(self, call: Call, result: ToolResult, context: RunContext) -> ToolResult:
        if self._files and call.action.command and result.display and result.display.exit_code == 0:
            from jace.agent_core.features.checks.running import Output, read_log

            whole = await read_log(context.blobs.path(result.display.log)) if result.display.log else result.text
            output = await asyncio.to_thread(Output(True, whole, context.workspace.root).judged, self._command)
            self._output = result.text if output.passed and not output.is_unproven(self._command) else None
        return result

    async def fresh_output(self, context: RunContext) -> str | None:
        """The output of a pass that still holds."""
        return self._output if self._output is not None and self._files == await self._digest(context) else None

    async def _digest(self, context: RunContext) -> str:
        return (await self._runner.feature(Checks).watcher(context).record.states.take()).digest


async def run_check(command: str, runner: Runner, context: RunContext, seconds: float) -> str:
    """Run a check and return its output. Raises `CheckFailed` unless it passes.

    One of the project's is recorded, and is not run if it has a result for these files.
    """
    from jace.agent_core.features.checks.matching import starts_alike
    from jace.agent_core.features.checks.running import run_command

    watcher = runner.feature(Checks).watcher(context)
    await watcher.catch_up(context)
    check = watcher.check_run_by(command, "", context)
    start = await watcher.record.states.take() if check else None
    if check and start and (known := watcher.record.at(check.command, start)):
        if known.ran.passed:
            return f"It has already passed on these files. {known.ran.counts}".rstrip()
        if known.output:
            raise CheckFailed(command, known.output.digest(context.room(_OUTPUT_CHARACTERS), Counter()), ran=True)
    output = await run_command(command, runner, context, seconds)
    tells = check and (output.passed or starts_alike(check.command, command, context.workspace.root))
    if check and start and tells and not output.unfinished:
        await watcher.record.add(check, output, start, context)
    if output.passed:
        return output.text
    late = Message("[It took too long, and was stopped.]") if output.started and output.unfinished else ""
    raise CheckFailed(command, Message.joined("\n", [output.text, late]), output.started)
