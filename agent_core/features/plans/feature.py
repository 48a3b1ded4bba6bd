"""Joins plans and the to-do list to an agent."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from jace.agent_core import events as ev
from jace.agent_core.engine.feature import Feature, Mode
from jace.agent_core.engine.run import Ending, Hook, Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events.board import Board, BoardEnded, Boards
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.plans import todo, wording
from jace.agent_core.features.plans.agents import PlanAgents
from jace.agent_core.features.plans.job import Job, Method
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr
from jace.agent_core.tools.base import RunContext, Tool

if TYPE_CHECKING:
    from jace.agent_core.features.plans.turn import Kind, PlanTurn

RESUME = "Resume the plan."
RETRY = "Retry task {} of the plan."
"""The messages that, in a plan's mode, go on with the newest plan instead of making one."""
_TOLD_TOKENS = 1000
_AFTER_RESUMING = "Jace has now finished the plan. Do what the user's last message asks beyond that, if anything."


class Plans(Feature):
    def __init__(self, runner: Runner) -> None:
        self.boards = Boards()
        self.methods = {"plan": Method(lambda: runner.config.table(PlanSettings).parallel, self._carry_out)}
        """How tasks are carried out, by the kind of board."""
        self.in_worktree: Callable[[Job], Awaitable[Ending]] = Job.work
        """Carries out a task that asks for a worktree."""
        self._runner = runner
        self._todo = todo.Todo(self.boards)
        self._turn: PlanTurn | None = None

    def tools(self) -> Sequence[Tool[Any]]:
        return [self._todo]

    def modes(self) -> Mapping[str, Mode]:
        modes: dict[str, Mode] = {"plan": partial(self.take_turn, "plan")}
        return modes | ({"react": self._react} if self._interrupted() else {})

    def carry(self, agent_id: str) -> str:
        if agent_id != ev.MAIN:
            return ""
        parts = [self._todo.open_list()]
        if (board := self.boards.plan) and board.open:
            parts.append(f"## The last plan is unfinished\n{wording.results(board.nodes.values(), _TOLD_TOKENS)}")
        return "\n\n".join(filter(None, parts))

    def apply(self, event: ev.Event) -> None:
        self.boards.apply(event)
        self._todo.apply(event)
        if self._turn:
            self._turn.apply(event)

    async def start(self, context: RunContext) -> None:
        if board := self._interrupted():
            text = tr(
                "The plan “{goal}” is unfinished: {progress}. /plan resume goes on with it.",
                goal=one_line(board.goal, 60),
                progress=wording.progress(board),
            )
            context.emit(ev.Notice(level="warning", text=text))

    async def before_request(self, run: Run) -> None:
        self._todo.remind(run)

    def is_running(self, board: Board) -> bool:
        return self._turn is not None and self._turn.agents.board_id == board.id

    def unfinished(self) -> Board:
        """Return the newest plan, or raise `JaceError` if it has no tasks left."""
        if not ((board := self.boards.plan) and board.open):
            raise JaceError("There is no unfinished plan in this session. /plan TASK starts one.")
        return board

    async def take_turn(self, kind: "Kind", message: ev.UserMessage, steering: Hook) -> Ending:
        """Run a turn that makes or resumes a plan, of any kind in `methods`."""
        board = self.boards.plan
        retried = [node for name, node in board.nodes.items() if message.text == RETRY.format(name)] if board else []
        if retried or message.text == RESUME:
            board = board if board and retried else self.unfinished()
            with self._running(kind, board.id, steering) as turn:
                return await turn.resume(board, retried or ([] if board.interrupted else board.open))
        if board := self._interrupted():
            if self._runner.mode != kind:
                self._leave(board)
            elif ending := await self._offer_to_resume(board, steering):
                return ending
        with self._running(kind, f"{kind}{self._runner.log.last_turn}", steering, message) as turn:
            return await turn.begin(message.text)

    def _interrupted(self) -> Board | None:
        board = self.boards.plan
        return board if board and board.interrupted and board.open else None

    async def _react(self, message: ev.UserMessage, steering: Hook) -> Ending:
        board = self._interrupted()
        ending = await self._offer_to_resume(board, steering) if board else None
        return ending or await self._runner.run_main(steering)

    async def _offer_to_resume(self, board: Board, steering: Hook) -> Ending | None:
        """Offer to finish the plan before the message is answered. Returns `None` unless the user agrees."""
        emit = self._runner.bus.publish
        text = tr(
            "“{goal}”: {progress}. Finished tasks are not run again.",
            goal=one_line(board.goal),
            progress=wording.progress(board),
        )
        answer = await self._runner.asker.ask(
            Confirm(topic="plan", title=tr("Resume the plan first?"), text=text), emit
        )
        if answer.choice != "yes":
            self._leave(board, for_good=answer.by != "nobody")
            return None
        with self._running("team" if board.kind == "team" else "plan", board.id, steering) as turn:
            if (plan := await turn.resume(board, ())).status != "success":
                return plan
        emit(ev.Reminder(topic="plan", text=_AFTER_RESUMING))
        return await self._runner.run_main(steering)

    def _leave(self, board: Board, for_good: bool = True) -> None:
        """Leave an interrupted plan, and tell the model how far it came, since the turn that was killed could not."""
        text = f"Jace was killed during a plan, which was not resumed.\n{wording.outcome(board, _TOLD_TOKENS)}"
        if self._runner.history().reminded.get("plan") != text:
            self._runner.bus.publish(ev.Reminder(topic="plan", text=text))
        if for_good:
            self._runner.bus.publish(BoardEnded(board=board.id, status="failed"))

    @contextmanager
    def _running(
        self, kind: "Kind", board_id: str, steering: Hook, request: ev.UserMessage | None = None
    ) -> Iterator["PlanTurn"]:
        from jace.agent_core.features.plans.turn import PlanTurn

        agents = PlanAgents(self._runner, board_id, steering, request)
        self._turn = PlanTurn(agents, self.boards, kind, self.methods[kind])
        try:
            yield self._turn
        finally:
            self._turn = None

    async def _carry_out(self, job: Job) -> Ending:
        return await (self.in_worktree(job) if job.task.worktree else job.work())
