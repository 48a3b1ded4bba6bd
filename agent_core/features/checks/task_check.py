"""A check that one task or merge must pass. It is a model's or a file's word, so it needs approval like any command."""

from collections import Counter

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.features.checks.feature import Checks
from jace.agent_core.llm.tokens import shorten
from jace.agent_core.text.language import Message, local
from jace.agent_core.tools.base import RunContext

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
        self.feedback = f"{fact}\n{output}\n\nFix the cause, not the check. Then give your whole result again."


async def run_check(command: str, runner: Runner, context: RunContext, seconds: float) -> str:
    """Run a check and return its output. Raises `CheckFailed` unless it passes.

    One of the project's is recorded, and is not run if it has a result for these files.
    """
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
    if check and start and not output.unfinished:
        await watcher.record.add(check, output, start, context)
    if output.passed:
        return output.text
    late = Message("[It took too long, and was stopped.]") if output.started and output.unfinished else ""
    raise CheckFailed(command, Message.joined("\n", [output.text, late]), output.started)
