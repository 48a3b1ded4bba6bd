"""One attempt at one task: its worker, then its check."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from jace.agent_core.engine.children import SubmitResult, child_tools
from jace.agent_core.engine.run import Ending
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.events.board import Board, Node
from jace.agent_core.events.tasks import ACTIVE, TaskState
from jace.agent_core.features.plans.agents import PlanAgents
from jace.agent_core.features.plans.check import CheckFailed, run_check
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.features.plans.wording import results
from jace.agent_core.tools.registry import Registry


@dataclass(frozen=True)
class Method:
    """How the tasks of one kind of board are carried out."""

    parallel: Callable[[], int]
    carry_out: Callable[["Job"], Awaitable[Ending]]
    """With `success` the task is done, and the answer is its result."""


class Job:
    def __init__(self, crew: PlanAgents, board: Board, node: Node) -> None:
        self.crew, self.runner, self.board = crew, crew.runner, board
        self.task, self.agent_id = node.task, node.worker
        self.check_output = ""
        """Of the last run of its check."""
        self._node = node
        self._passed_before = len(crew.passed)

    def brief(self) -> str:
        """It starts with the goal, which all tasks share."""
        task, needed = self.task, [self.board.nodes[name] for name in self.task.depends_on]
        parts = [f"# The goal of the whole plan\n{self.board.goal}"]
        if needed:
            parts.append(f"# Results of the tasks that yours depends on\n{results(needed, self.crew.room)}")
        parts.append(f"# Your task\n[{task.id}] {task.title} ({task.type})\n{task.description}".rstrip())
        if task.check:
            parts.append(f"When you stop, Jace runs this check, which must pass: {task.check}")
        if self._node.attempt > 1:
            parts.append("This task was started before, so part of it may be done. Look before you repeat anything.")
        return "\n\n".join(parts)

    def mark(self, state: TaskState, note: str = "") -> None:
        """Show how far it is, unless the user has just stopped it."""
        if self._node.state in ACTIVE:
            self.runner.bus.publish(self._node.changed(self.board.id, state, note))

    async def work(self, feedback: str = "", root: Path | None = None) -> Ending:
        """With `feedback`, the same worker goes on. In a worktree, the check waits for the merge."""
        prompt = Path(__file__).with_name("worker.md").read_text(encoding="utf-8")
        text, fixes = feedback or self.brief(), self.runner.config.table(PlanSettings).check_fixes
        while True:
            submit = SubmitResult()
            tools = Registry([*child_tools(self.runner.tools), submit])
            assignment = Assignment(self.agent_id, prompt, tools, hooks=[submit], root=root)
            ending = await self.crew.run(assignment, text, "worker", self.task.id)
            if ending.status != "success" or root:
                return ending
            try:
                await self._check([])
            except CheckFailed as failure:
                if not (failure.ran and fixes):
                    return Ending("failed", ending.answer, str(failure))
                text, fixes = failure.feedback, fixes - 1
            else:
                return ending

    async def check_merge(self) -> None:
        """Its own check, and those that other tasks have passed since it began, which its work has never met."""
        await self._check(self.crew.passed[self._passed_before :])

    async def _check(self, others: list[str]) -> None:
        for command in dict.fromkeys(filter(None, [self.task.check, *others])):
            self.check_output = await run_check(command, self.runner, self.runner.context(self.agent_id))
        if self.task.check:
            self.crew.passed.append(self.task.check)
