"""One attempt at one task: its worker, then its check, which passes the gate as a call of that worker."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec import Struct

from jace.agent_core.engine.children import SubmitResult, child_tools
from jace.agent_core.engine.run import Ending, Hook, Run
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.events.board import Board, Node
from jace.agent_core.events.tasks import ACTIVE, TaskState
from jace.agent_core.features.checks.task_check import CheckFailed, OwnRun, run_check
from jace.agent_core.features.plans.agents import PlanAgents
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.features.plans.wording import section, task_text, told_results
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.registry import Registry


class Method(Struct, frozen=True):
    """How the tasks of one kind of board are carried out."""

    parallel: Callable[[], int]
    carry_out: Callable[["Job"], Awaitable[Ending]]
    """Does one task. With `success` the task is done, and the answer is its result."""


class _Approvals(Hook):
    """Lets a worker run the checks that the user approved with the plan."""

    def __init__(self, checks: set[str]) -> None:
        self._checks = checks

    def give(self, context: RunContext) -> None:
        context.policy = context.policy.approving(self._checks, Message("The user approved it with the plan."))

    async def before_request(self, run: Run) -> None:
        self.give(run.context)


class Job:
    def __init__(self, agents: PlanAgents, board: Board, node: Node) -> None:
        self.agents, self.runner, self.board = agents, agents.runner, board
        self.task, self.agent_id = node.task, node.worker
        self.check_output = ""
        """The output of the last run of its check."""
        self._node = node
        self._approvals = _Approvals(agents.approved)
        self._passed_before = len(agents.passed)

    def brief(self) -> Message:
        """The worker's first instructions. They start with the goal, which all tasks share."""
        task, needed = self.task, [self.board.nodes[name] for name in self.task.depends_on]
        parts = [section(Message("The goal of the whole plan"), self.board.goal)]
        if needed:
            results = told_results(needed, self.agents.room)
            parts.append(section(Message("Results of the tasks that yours depends on"), results))
        parts.append(section(Message("Your task"), task_text(task)))
        if task.check:
            parts.append(Message("When you stop, Jace runs this check, which must pass: {check}", check=task.check))
        if self._node.attempt > 1:
            parts.append(
                Message("This task was started before, so part of it may be done. Look before you repeat anything.")
            )
        return Message.joined("\n\n", parts)

    def mark(self, state: TaskState, note: str | Message = "") -> None:
        """Publish the task's state, unless the user has just stopped it."""
        if self._node.state in ACTIVE:
            self.runner.bus.publish(self._node.changed(self.board.id, state, note))

    async def work(self, feedback: str | Message = "", root: Path | None = None) -> Ending:
        """Run the worker, then the check, which in a worktree waits for the merge. `feedback` continues it."""
        prompt = Path(__file__).with_name("worker.md").read_text(encoding="utf-8")
        text, fixes = feedback or self.brief(), self.runner.config.table(PlanSettings).check_fixes
        while True:
            submit, own = SubmitResult(), OwnRun(self.task.check, self.runner)
            tools = Registry([*child_tools(self.runner.tools), submit])
            assignment = Assignment(
                self.agent_id, prompt, tools, hooks=[submit] if root else [submit, self._approvals, own], root=root
            )
            ending = await self.agents.run(assignment, text, "worker", self.task.id)
            if ending.status != "success" or root:
                return ending
            try:
                await self._check([], own)
            except CheckFailed as failure:
                if not (failure.ran and fixes):
                    return Ending("failed", ending.answer, Message.of(failure))
                text, fixes = failure.feedback, fixes - 1
            else:
                return ending

    async def check_merge(self) -> None:
        """Run its own check, and those that other tasks have passed since it began."""
        await self._check(self.agents.passed[self._passed_before :])

    async def _check(self, others: list[str], own: OwnRun | None = None) -> None:
        seconds = self.runner.config.table(PlanSettings).check_timeout
        for command in dict.fromkeys(filter(None, [self.task.check, *others])):
            context = self.runner.context(self.agent_id)
            self._approvals.give(context)
            known = await own.fresh_output(context) if own else None
            self.check_output = await run_check(command, self.runner, context, seconds) if known is None else known
        if self.task.check:
            self.agents.passed.append(self.task.check)
