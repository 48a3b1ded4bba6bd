"""Gets a valid plan from the planner, and the user's agreement to it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import msgspec

from jace.agent_core.engine.children import ReadOnly, read_only_tools
from jace.agent_core.engine.run import Ending, Hook, Run, Stop
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Reminder, ToolFinished
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import ToolSchema
from jace.agent_core.events.questions import Answer, PlanReview
from jace.agent_core.events.tasks import Task
from jace.agent_core.features.plans.agents import PlanAgents
from jace.agent_core.features.plans.proposal import BadPlan, Proposal, json_plan, read_tasks, whole_plan
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.features.plans.wording import plan_text
from jace.agent_core.text import count
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.executor import Attempt
from jace.agent_core.tools.registry import Registry

NUDGE = "Nothing happens until you call submit_plan. If the goal is simple or a question, submit a plan of one task."


class NoPlan(JaceError):
    """Raised when the planner gave no plan, or the user did not agree to it."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending.reason)
        self.ending = ending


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
        self._faults: list[str] = []
        self._nudged = False
        # Small models and some providers cannot follow a reference.
        parameters = dict(self.schema.parameters)
        task = parameters.pop("$defs")["Proposed"] | {"required": ["id", "title", "description", "depends_on"]}
        parameters["properties"] = {"tasks": {"type": "array", "items": task}}
        self.schema = ToolSchema(name=self.name, description=self.description, parameters=parameters)

    async def preview(self, arguments: Proposal, context: RunContext) -> Display:
        return Display(verb="Plan", subject=count(len(arguments.tasks), "task"))

    async def run(self, arguments: Proposal, context: RunContext) -> ToolResult:
        self.tasks = await asyncio.to_thread(whole_plan, [each.task() for each in arguments.tasks], self._finished)
        return ToolResult("The plan goes to the user for review.", ends_run=True)

    def tool_finished(self, attempt: Attempt, finished: ToolFinished, context: RunContext) -> None:
        if finished.tool == self.name and finished.status == "error":
            self._faults.append(finished.text.removeprefix("Error: "))

    async def before_request(self, run: Run) -> None:
        if len(self._faults) >= run.context.config.table(PlanSettings).plan_tries:
            raise Stop(
                f"The planner made no valid plan in {count(len(self._faults), 'try', 'tries')}. {self._faults[-1]}"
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
            self._faults.append(str(fault))
            run.context.emit(Reminder(topic="plan", text=f"{fault}\nMend that, and call submit_plan."))
        return not self.tasks


class Planner:
    """Asks one agent for a plan and for each replan, so that a replan starts from what it has read."""

    def __init__(self, agents: PlanAgents, goal: str) -> None:
        self.agent_id = f"{agents.board_id}-planner"
        self._agents, self._goal = agents, goal

    async def agree(
        self, text: str, finished: Sequence[Task] = (), reason: str = "", failed_before: Sequence[Task] = ()
    ) -> tuple[Task, ...]:
        """The tasks that the user agreed to, the finished ones first. Raises `NoPlan`, also for `failed_before`."""
        while True:
            proposed = await self._propose(text, finished)
            if failed_before and set(proposed[len(finished) :]) == set(failed_before):
                raise NoPlan(Ending("failed", reason="The planner proposed the same tasks again."))
            tasks, answer = await self._review(proposed, finished, reason)
            if answer.choice == "yes":
                return tasks
            if answer.by == "nobody":
                why = "The plan was not run, because there is nobody to review it. To run it, add --yes."
                raise NoPlan(Ending("failed", f"Proposed, and not run:\n\n{plan_text(tasks[len(finished) :])}", why))
            if answer.choice != "revise":
                raise NoPlan(Ending("cancelled", "The plan was declined, and was not run.", "You declined the plan."))
            text = f"The user wants the plan changed. Submit it again.\n\n{answer.text}"
            if tasks != proposed:
                text += f"\n\nThey have edited it by hand too. Start from their version:\n{encode(tasks).decode()}"

    async def _propose(self, text: str, finished: Sequence[Task]) -> tuple[Task, ...]:
        submit = SubmitPlan(finished)
        assignment = Assignment(
            self.agent_id,
            prompt=Path(__file__).with_name("planner.md").read_text(encoding="utf-8"),
            tools=Registry([*read_only_tools(self._agents.runner.tools), submit]),
            role="planner",
            hooks=[ReadOnly(), submit],
        )
        ending = await self._agents.run(assignment, text, "planner")
        if not submit.tasks:
            why = ending.reason or "The planner submitted no plan."
            raise NoPlan(Ending("failed", ending.answer, why, ending.cause))
        return submit.tasks

    async def _review(
        self, tasks: tuple[Task, ...], finished: Sequence[Task], reason: str
    ) -> tuple[tuple[Task, ...], Answer]:
        """Asks until the answer is no, a wish for changes, or yes to a valid plan."""
        runner, ids = self._agents.runner, tuple(task.id for task in finished)
        while True:
            question = PlanReview(goal=self._goal, tasks=tasks, finished=ids, reason=reason)
            answer = await runner.asker.ask(question, runner.bus.publish)
            try:
                if answer.data and answer.choice in ("yes", "revise"):
                    tasks = read_tasks(msgspec.to_builtins(answer.data))
                if answer.choice == "yes":
                    tasks = await asyncio.to_thread(whole_plan, tasks, finished)
            except BadPlan as fault:
                if answer.choice == "yes":
                    reason = str(fault)
                    continue
            return tasks, answer
