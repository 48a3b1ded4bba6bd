"""One attempt at one task: its worker, then its check."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from jace.agent_core.events.board_state import Board, Node
from jace.agent_core.llm.tokens import shorten
from jace.agent_core.plans.check import run_check
from jace.agent_core.plans.crew import Crew
from jace.agent_core.plans.result import SubmitResult
from jace.agent_core.plans.wording import results
from jace.agent_core.run import Ending
from jace.agent_core.runner import Assignment
from jace.agent_core.tasks import ACTIVE, TaskState
from jace.agent_core.tools.registry import Registry

_NOTE_TOKENS = 500


@dataclass(frozen=True)
class Method:
    """How the tasks of one kind of board are carried out."""

    parallel: Callable[[], int]
    carry_out: Callable[["Job"], Awaitable[Ending]]
    """With `success` the task is done, and the answer is its result."""


class Job:
    def __init__(self, crew: Crew, board: Board, node: Node, tools: Registry) -> None:
        self.crew, self.runner, self.board = crew, crew.runner, board
        self.task, self.agent_id = node.task, node.worker
        self.check_output = ""
        """Of the last run of its check."""
        self._node, self._tools = node, tools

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
        """With `feedback`, the same worker goes on from its last answer."""
        prompt = Path(__file__).with_name("worker.md").read_text(encoding="utf-8")
        text, fixes = feedback or self.brief(), self.runner.config.settings.plans.check_fixes
        while True:
            submit = SubmitResult()
            assignment = Assignment(self.agent_id, prompt, Registry([*self._tools, submit]), hooks=[submit], root=root)
            ending = submit.ending(await self.crew.run(assignment, text, "worker", self.task.id))
            if ending.status != "success" or not self.task.check:
                return ending
            checked = await run_check(self.task.check, self.runner, self.runner.context(self.agent_id, root))
            self.check_output = checked.output
            if checked.passed:
                return ending
            fact = f"The check `{self.task.check}` {'failed' if checked.ran else 'was not run'}:"
            if not (checked.ran and fixes):
                return Ending("failed", ending.answer, f"{fact}\n{shorten(checked.output, _NOTE_TOKENS)}")
            fixes -= 1
            text = f"{fact}\n{checked.output}\n\nMend the cause, not the check. Then give your whole result again."
