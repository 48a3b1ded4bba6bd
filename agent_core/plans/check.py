"""Runs a task's check through the gate, as a call of its worker."""

from dataclasses import dataclass

from jace.agent_core.features.jobs import Jobs
from jace.agent_core.runner import Runner
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.executor import Executor


@dataclass(frozen=True)
class Checked:
    passed: bool
    output: str
    ran: bool
    """False when the gate refused it, which no worker can mend."""


async def run_check(command: str, runner: Runner, context: RunContext) -> Checked:
    seconds = context.config.settings.plans.check_timeout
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
    return Checked(passed, output, ran)
