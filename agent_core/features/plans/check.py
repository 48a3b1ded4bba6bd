"""Runs a task's check through the gate, as a call of its worker."""

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.features.jobs.feature import Jobs
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.llm.tokens import shorten
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.executor import Executor

_NOTE_TOKENS = 500


class CheckFailed(ToolError):
    def __init__(self, command: str, output: str, ran: bool) -> None:
        fact = f"The check `{command}` {'failed' if ran else 'was not run'}:"
        super().__init__(f"{fact}\n{shorten(output, _NOTE_TOKENS)}")
        self.ran = ran
        """False when the gate refused it, which no worker can mend."""
        self.feedback = f"{fact}\n{output}\n\nMend the cause, not the check. Then give your whole result again."


async def run_check(command: str, runner: Runner, context: RunContext) -> str:
    """Its output. Raises `CheckFailed` unless it passes."""
    seconds = context.config.table(PlanSettings).check_timeout
    executor = Executor(runner.tools, context, runner.features)
    attempt, result = await executor.call("check", "execute_command", {"command": command, "timeout": seconds})
    output, ran = result.text, attempt.started is not None
    passed = ran and not result.failed
    # A command that outlasts its time goes on as a job, and is no failure for the tool. For a check it is one.
    for job in runner.feature(Jobs).board:
        if job.started.call_id == attempt.written.id and job.run:
            if job.run.process.code is None:
                passed, output = False, f"{output}\n[It took too long, and was stopped.]"
            await job.stop()
    if not passed:
        raise CheckFailed(command, output, ran)
    return output
