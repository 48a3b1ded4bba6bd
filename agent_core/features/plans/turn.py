"""A turn that runs a plan: get it from the planner, agree on it, run it, replan what failed, and report."""

import asyncio
import itertools
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Literal

import msgspec

from jace.agent_core.engine.children import ReadOnly, read_only_tools
from jace.agent_core.engine.run import Ending, Hook, Run, Stop
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event, Notice, Reminder, Status, ToolFinished
from jace.agent_core.events.board import Board, BoardEnded, Boards, BoardSet, Node, TaskChanged
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import ToolSchema
from jace.agent_core.events.questions import Answer, PlanReview
from jace.agent_core.events.tasks import Task
from jace.agent_core.features.plans import wording
from jace.agent_core.features.plans.agents import PlanAgents, say
from jace.agent_core.features.plans.job import Job, Method
from jace.agent_core.features.plans.proposal import BadPlan, Proposal, json_plan, read_tasks, whole_plan
from jace.agent_core.features.plans.scheduler import Halt, Scheduler
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.features.plans.wording import plan_text
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked, noted, tr
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.executor import Attempt
from jace.agent_core.tools.registry import Registry

NUDGE = "Nothing happens until you call submit_plan. If the goal is simple or a question, submit a plan of one task."
REPLAN = marked(
    "Submit a plan for what is left, which deals with the cause of each failure. Leave out the tasks that are done or "
    "skipped; new tasks may depend on their ids. Leave out too what the user cancelled or reverted. "
    "Failed tasks may have left changes behind."
)
Kind = Literal["plan", "team"]


class NoPlan(JaceError):
    """Raised when the planner gave no plan, or the user did not agree to it."""

    def __init__(
        self, status: Status, answer: str | Message = "", reason: str | Message = "", cause: Exception | None = None
    ) -> None:
        super().__init__(Message.of(reason))
        self.ending = Ending(status, str(answer), reason, cause)
        self.answer = answer


class SubmitPlan(Tool[Proposal], Hook):
    """Takes the plan of one run of the planner, also from plain text, and limits the planner's tries."""

    name = "submit_plan"
    description = "Submit the plan for the user's review. A valid one ends your work."
    arguments = Proposal
    effect = "read"
    repeatable = waits = True

    def __init__(self, finished: Sequence[Task]) -> None:
        self.tasks: tuple[Task, ...] = ()
        self._finished = finished
        self._faults: list[Message] = []
        self._nudged = False
        # Small models and some providers cannot follow a reference.
        parameters = dict(self.schema.parameters)
        task = parameters.pop("$defs")["Proposed"] | {"required": ["id", "title", "description", "depends_on"]}
        parameters["properties"] = {"tasks": {"type": "array", "items": task}}
        self.schema = ToolSchema(name=self.name, description=self.description, parameters=parameters)

    async def preview(self, arguments: Proposal, context: RunContext) -> Display:
        return Display(verb=marked("Plan")).worded(
            subject=Message.plural("{n} task", "{n} tasks", len(arguments.tasks))
        )

    async def run(self, arguments: Proposal, context: RunContext) -> ToolResult:
        self.tasks = await asyncio.to_thread(whole_plan, [each.task() for each in arguments.tasks], self._finished)
        return ToolResult(noted("The plan goes to the user for review."), ends_run=True)

    def tool_finished(self, attempt: Attempt, finished: ToolFinished, context: RunContext) -> None:
        if finished.tool == self.name and finished.status == "error":
            self._faults.append(Message.both(finished.text.removeprefix("Error: "), finished.local_text))

    async def before_request(self, run: Run) -> None:
        if len(self._faults) >= run.context.config.table(PlanSettings).plan_tries:
            raise Stop(
                Message.plural(
                    "The planner made no valid plan in {n} try. {fault}",
                    "The planner made no valid plan in {n} tries. {fault}",
                    len(self._faults),
                    fault=self._faults[-1],
                )
            )

    async def at_stop(self, run: Run) -> bool:
        if (written := json_plan(run.answer)) is None:
            if self._nudged:
                return False
            self._nudged = True
            run.context.emit(Reminder(topic="plan", text=NUDGE))
            return True
        try:
            self.tasks = await asyncio.to_thread(whole_plan, read_tasks(written), self._finished)
        except BadPlan as fault:
            self._faults.append(Message.of(fault))
            run.context.emit(Reminder(topic="plan", text=f"{fault}\nMend that, and call submit_plan."))
        return not self.tasks


class Planner:
    """Asks one agent for a plan and for each replan, so that a replan starts from what it has read."""

    def __init__(self, agents: PlanAgents, goal: str) -> None:
        self.agent_id = f"{agents.board_id}-planner"
        self._agents, self._goal = agents, goal

    async def agree(
        self, text: Message, finished: Sequence[Task] = (), reason: str = "", failed_before: Sequence[Task] = ()
    ) -> tuple[Task, ...]:
        """The tasks that the user agreed to, the finished ones first. Raises `NoPlan`, also for `failed_before`."""
        while True:
            proposed = await self._propose(text, finished)
            if failed_before and set(proposed[len(finished) :]) == set(failed_before):
                raise NoPlan("failed", reason=Message("The planner proposed the same tasks again."))
            tasks, answer = await self._review(proposed, finished, reason)
            if answer.choice == "yes":
                self._agents.approved.update(task.check for task in tasks if answer.by == "user")
                return tasks
            if answer.by == "nobody":
                why = Message("The plan was not run, because there is nobody to review it. To run it, add --yes.")
                raise NoPlan(
                    "failed", Message("Proposed, and not run:\n\n{plan}", plan=plan_text(tasks[len(finished) :])), why
                )
            if answer.choice != "revise":
                raise NoPlan(
                    "cancelled", Message("The plan was declined, and was not run."), Message("You declined the plan.")
                )
            if wish := answer.text.strip():
                self._agents.runner.bus.publish(Notice(text=tr("You asked for a change: {wish}", wish=wish)))
            text = Message("The user wants the plan changed. Submit it again.\n\n{wish}", wish=answer.text)
            if tasks != proposed:
                edited = Message(
                    "They have edited it by hand too. Start from their version:\n{plan}", plan=encode(tasks).decode()
                )
                text = Message.joined("\n\n", [text, edited])

    async def _propose(self, text: Message, finished: Sequence[Task]) -> tuple[Task, ...]:
        submit = SubmitPlan(finished)
        assignment = Assignment(
            self.agent_id,
            prompt=Path(__file__).with_name("planner.md").read_text(encoding="utf-8"),
            tools=Registry([*read_only_tools(self._agents.runner.tools), submit]),
            role="planner",
            hooks=[ReadOnly(), submit],
            reads_only=True,
        )
        ending = await self._agents.run(assignment, text, "planner")
        if not submit.tasks:
            why = ending.reason or Message("The planner submitted no plan.")
            raise NoPlan("failed", ending.answer, why, ending.cause)
        return submit.tasks

    def _remarks(self) -> str:
        """What the planner wrote for the user once it had stopped reading, without a plan that it gave as text."""
        texts: list[str] = []
        for message in reversed(self._agents.runner.history(self.agent_id).messages):
            reads = any(call.name != SubmitPlan.name for call in message.tool_calls)
            if reads or (message.role == "user" and not message.injected):
                break
            if message.role == "assistant":
                is_plan = json_plan(message.text) is not None
                texts.insert(0, re.split(r"```|[\[{]", message.text)[0] if is_plan else message.text)
        return "\n\n".join(dict.fromkeys(filter(None, map(str.strip, texts))))

    async def _review(
        self, tasks: tuple[Task, ...], finished: Sequence[Task], reason: str
    ) -> tuple[tuple[Task, ...], Answer]:
        """Asks until the answer is no, a wish for changes, or yes to a valid plan."""
        runner, ids = self._agents.runner, tuple(task.id for task in finished)
        while True:
            question = PlanReview(goal=self._goal, tasks=tasks, finished=ids, reason=reason, remarks=self._remarks())
            answer = await runner.asker.ask(question, runner.bus.publish)
            try:
                if answer.data and answer.choice in ("yes", "revise"):
                    tasks = read_tasks(msgspec.to_builtins(answer.data))
                if answer.choice == "yes":
                    tasks = await asyncio.to_thread(whole_plan, tasks, finished)
            except BadPlan as fault:
                if answer.choice == "yes":
                    reason = fault.local
                    continue
            return tasks, answer


class PlanTurn:
    def __init__(self, agents: PlanAgents, boards: Boards, kind: Kind, method: Method) -> None:
        self.agents = agents
        self._boards, self._kind, self._method = boards, kind, method
        self._runner, self._emit = agents.runner, agents.runner.bus.publish
        self._scheduler: Scheduler | None = None

    def apply(self, event: Event) -> None:
        if isinstance(event, TaskChanged) and self._scheduler:
            self._scheduler.wake()
        self.agents.hear(event)

    async def begin(self, goal: str) -> Ending:
        planner = Planner(self.agents, goal)
        asyncio.get_running_loop().run_in_executor(None, import_module, "networkx")  # while the planner thinks
        try:
            tasks = await planner.agree(wording.section(Message("The goal"), goal))
            return await self._run_to_end(self._set(goal, tasks), planner)
        except NoPlan as refusal:
            say(self._runner, refusal.answer)
            return refusal.ending
        except Halt as halt:
            return Ending("failed", reason=Message.of(halt), cause=halt.cause)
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
            why, cause = Message.of(halt), halt.cause
        except asyncio.CancelledError:
            status = "cancelled"
            raise
        finally:
            self._emit(BoardEnded(board=board.id, status=status))
            say(self._runner, answer := wording.outcome(board, self.agents.room))
        if status == "success":
            return Ending(status, str(answer))
        parts = [
            Message("The plan is unfinished: {progress}.", progress=wording.progress(board)),
            why,
            Message("/plan resume goes on with it."),
        ]
        return Ending(status, str(answer), Message.joined(" ", parts), cause)

    async def _run(self, board: Board, planner: Planner) -> Message:
        """Run the tasks, and replan after a failure. Returns why it gave up, if it did."""
        replans, why = self._runner.config.table(PlanSettings).replans, Message("")
        while True:
            self._scheduler = Scheduler(board, self._emit, self._method.parallel, self._name_worker, self._carry_out)
            await self._scheduler.run()
            failed = [node for node in board.nodes.values() if node.state == "failed"]
            reason = Message.joined(
                "\n",
                (
                    Message(
                        "Task {id} failed: {note}",
                        id=node.task.id,
                        note=Message.both(one_line(node.note, 300), one_line(node.local_note, 300)),
                    )
                    for node in failed[:3]
                ),
            )
            if not (failed and replans):
                return Message.joined(" ", [reason, why])
            replans -= 1
            try:
                await self._replan(board, planner, failed)
            except NoPlan as refusal:
                # The scheduler runs once more, since the user may have skipped or retried a task meanwhile.
                replans, why = 0, Message("No new plan ran. {refusal}", refusal=refusal)

    async def _replan(self, board: Board, planner: Planner, failed: Sequence[Node]) -> None:
        reason = "\n".join(
            tr("Task {id} failed: {note}", id=node.task.id, note=node.local_note or node.note) for node in failed[:3]
        )
        results = wording.told_results(board.nodes.values(), self.agents.room)
        parts = [
            wording.section(Message("The goal"), board.goal),
            wording.section(Message("The plan has stopped at a failure"), results),
            wording.section(
                Message("The tasks that are not finished"), wording.plan_text(node.task for node in board.open)
            ),
            Message(REPLAN),
        ]
        # Otherwise a planner that repeats itself would multiply the limit on a reviewer's rejections.
        failed_before = [node.task for node in board.open if self._kind == "team"]
        tasks = await planner.agree(
            Message.joined("\n\n", parts), [node.task for node in board.finished], reason, failed_before
        )
        self._reopen(board, self._set(board.goal, tasks).open)

    def _name_worker(self, node: Node) -> str:
        """An unused agent id for this attempt. A slash would make it a sub-agent's."""
        name = f"{self.agents.board_id}-{node.task.id.replace('/', '-')}"
        taken = {*self._runner.log.heads, f"{self.agents.board_id}-planner"}
        taken.update(other.worker for other in self._boards.by_id[self.agents.board_id].nodes.values())
        return next(free for n in itertools.count(1) if (free := name if n == 1 else f"{name}.{n}") not in taken)

    async def _carry_out(self, node: Node) -> Ending:
        job = Job(self.agents, self._boards.by_id[self.agents.board_id], node)
        try:
            return await self._method.carry_out(job)
        finally:
            self._runner.release(job.agent_id)
