"""A turn that runs a plan: agree on it, run it, replan what failed, and tell the main conversation."""

import asyncio
from collections.abc import Sequence
from importlib import import_module
from itertools import count
from typing import Literal

from jace.agent_core.context.size import measure
from jace.agent_core.engine.run import Ending
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.events import MAIN, AssistantMessage, Event, Status, UserMessage
from jace.agent_core.events.board import Board, BoardEnded, Boards, BoardSet, Node, TaskChanged
from jace.agent_core.events.messages import Reply
from jace.agent_core.events.tasks import Task
from jace.agent_core.features.plans import wording
from jace.agent_core.features.plans.agents import PlanAgents
from jace.agent_core.features.plans.job import Job, Method
from jace.agent_core.features.plans.planner import NoPlan, Planner
from jace.agent_core.features.plans.scheduler import Halt, Scheduler
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.text import one_line

REPLAN = (
    "Submit a plan for what is left, which deals with the cause of each failure. Leave out the tasks that are done or "
    "skipped; new tasks may depend on their ids. Leave out too what the user cancelled or reverted. "
    "Failed tasks may have left changes behind."
)
Kind = Literal["plan", "team"]


class PlanTurn:
    def __init__(self, agents: PlanAgents, boards: Boards, kind: Kind, method: Method) -> None:
        self.agents = agents
        self._boards, self._kind, self._method = boards, kind, method
        self._runner, self._emit = agents.runner, agents.runner.bus.publish
        self._scheduler: Scheduler | None = None

    def apply(self, event: Event) -> None:
        if isinstance(event, TaskChanged) and self._scheduler:
            self._scheduler.wake()
        elif isinstance(event, UserMessage) and event.steering and event.agent_id == MAIN:
            self.agents.notes.append(event)

    async def begin(self, goal: str) -> Ending:
        planner = Planner(self.agents, goal)
        asyncio.get_running_loop().run_in_executor(None, import_module, "networkx")  # while the planner thinks
        try:
            tasks = await planner.agree(f"# The goal\n{goal}")
            return await self._run_to_end(self._set(goal, tasks), planner)
        except NoPlan as refusal:
            self._say(refusal.ending.answer)
            return refusal.ending
        except Halt as halt:
            return Ending("failed", reason=str(halt), cause=halt.cause)
        finally:
            self._runner.release(planner.agent_id)

    async def resume(self, board: Board, again: Sequence[Node]) -> Ending:
        """Run what is pending, and the tasks in `again`."""
        planner = Planner(self.agents, board.goal)
        self._set(board.goal, tuple(node.task for node in board.nodes.values()))
        self._reopen(board, again)
        try:
            return await self._run_to_end(board, planner)
        finally:
            self._runner.release(planner.agent_id)

    def _set(self, goal: str, tasks: tuple[Task, ...]) -> Board:
        self._emit(BoardSet(board=self.agents.board_id, kind=self._kind, goal=goal, tasks=tasks))
        return self._boards.by_id[self.agents.board_id]

    def _reopen(self, board: Board, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.state != "pending":
                self._emit(node.changed(board.id, "pending"))

    async def _run_to_end(self, board: Board, planner: Planner) -> Ending:
        status: Status = "failed"
        cause = None
        try:
            why = await self._run(board, planner)
            status = "failed" if board.open else "success"
        except Halt as halt:
            why, cause = str(halt), halt.cause
        except asyncio.CancelledError:
            status = "cancelled"
            raise
        finally:
            self._emit(BoardEnded(board=board.id, status=status))
            self._say(answer := wording.outcome(board, self.agents.room))
        if status == "success":
            return Ending(status, answer)
        parts = [f"The plan is unfinished: {wording.progress(board)}.", why, "/plan resume goes on with it."]
        return Ending(status, answer, " ".join(filter(None, parts)), cause)

    async def _run(self, board: Board, planner: Planner) -> str:
        """Run the tasks, and replan after a failure. Returns why it gave up, if it did."""
        replans, why = self._runner.config.table(PlanSettings).replans, ""
        while True:
            self._scheduler = Scheduler(board, self._emit, self._method.parallel, self._name_worker, self._carry_out)
            await self._scheduler.run()
            failed = [node for node in board.nodes.values() if node.state == "failed"]
            reason = "\n".join(f"Task {node.task.id} failed: {one_line(node.note, 300)}" for node in failed[:3])
            if not (failed and replans):
                return f"{reason} {why}".strip()
            replans -= 1
            try:
                await self._replan(board, planner, reason)
            except NoPlan as refusal:
                # The scheduler runs once more, since the user may have skipped or retried a task meanwhile.
                replans, why = 0, f"No new plan ran. {refusal}"

    async def _replan(self, board: Board, planner: Planner, reason: str) -> None:
        parts = [
            f"# The goal\n{board.goal}",
            f"# The plan has stopped at a failure\n{wording.results(board.nodes.values(), self.agents.room)}",
            f"# The tasks that are not finished\n{wording.plan_text(node.task for node in board.open)}",
            REPLAN,
        ]
        # Otherwise a planner that repeats itself would multiply the limit on a reviewer's rejections.
        failed_before = [node.task for node in board.open if self._kind == "team"]
        tasks = await planner.agree("\n\n".join(parts), [node.task for node in board.finished], reason, failed_before)
        self._reopen(board, self._set(board.goal, tasks).open)

    def _name_worker(self, node: Node) -> str:
        """An unused agent id for this attempt. A slash would make it a sub-agent's."""
        name = f"{self.agents.board_id}-{node.task.id.replace('/', '-')}"
        taken = {*self._runner.log.heads, f"{self.agents.board_id}-planner"}
        taken.update(other.worker for other in self._boards.by_id[self.agents.board_id].nodes.values())
        return next(free for n in count(1) if (free := name if n == 1 else f"{name}.{n}") not in taken)

    async def _carry_out(self, node: Node) -> Ending:
        job = Job(self.agents, self._boards.by_id[self.agents.board_id], node)
        try:
            return await self._method.carry_out(job)
        finally:
            self._runner.release(job.agent_id)

    def _say(self, text: str) -> None:
        """Add an answer to the main conversation, which may have no prompt yet."""
        runner, history = self._runner, self._runner.history()
        if history.prompt is None:
            self._emit(runner.prepare(Assignment()).spec.fresh_prompt())
        if text.strip():
            self._emit(AssistantMessage(reply=Reply(text=text), composed=True))
        self._emit(measure(history, runner.model.chosen, runner.config.settings.context))
