"""Runs the agents of one plan: tells each what the main conversation holds, and what the user sends meanwhile."""

import asyncio
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.context.history import History, from_jace
from jace.agent_core.context.retelling import retold
from jace.agent_core.context.size import measure
from jace.agent_core.engine.run import Ending, Hook, Run
from jace.agent_core.engine.runner import Assignment, Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import MAIN, AssistantMessage, Attachment, Event, UserMessage
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.messages import Reply
from jace.agent_core.features.plans.scheduler import Halt
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.text.language import Message, marked, tr

OPENING = marked("You are one of the agents that work on a request from the user. Any background to it is attached.")
_RECALL = "recall(query) searches the rest of the conversation, with its replies and results."
_TOLD_TO_ALL = ("date", "permissions", "cancelled")
ROLES = {
    "planner": marked("planner"),
    "worker": marked("worker"),
    "reviewer": marked("reviewer"),
    "teammate": marked("teammate"),
    "sub-agent": marked("sub-agent"),
}
_EARLIER_IMAGES = 4
_WORKER_TOKENS = 1200
STEERING = marked("The user says this to all who work on the request. Follow it where it bears on your own part:")
_FATAL_ERRORS = ("auth", "balance", "missing", "unreachable")


class OpeningMessages(Struct, frozen=True):
    """The first message of each kind of agent. All workers get the same, so they share a cached prefix."""

    planner: UserMessage
    worker: UserMessage
    """What workers and reviewers get: the user's words and the last answer. The planner writes what else they need."""


def opening_messages(history: History, request: UserMessage | None, tokens: int) -> OpeningMessages:
    """Make the first messages. `request` is the newest of `history` if that is the goal; its attachments go along."""
    known = {from_jace(history.reminded.get(topic, "")) for topic in _TOLD_TO_ALL}
    earlier = [message for message in history.messages if message.text not in known]
    if request:
        newest = next((each for each in reversed(earlier) if each.role == "user" and not each.injected), None)
        earlier = [message for message in earlier if message is not newest]
    goal = request or UserMessage(text="")
    images = [image for message in earlier if message.role == "user" for image in message.images]

    def opening(text: str, source: Message, told: str) -> UserMessage:
        background = (Attachment.called(source, told),) if told else ()
        return UserMessage(
            text=text,
            typed=Message(OPENING).translation,
            attachments=background + goal.attachments,
            images=(*images[-_EARLIER_IMAGES:], *goal.images),
            seen=goal.seen,
        )

    # After a compression the first message is the summary, which holds the user's earlier words.
    said = [each for at, each in enumerate(earlier) if each.role == "user" and not (each.injected and at)]
    # A goal such as "do the second" points to the last answer.
    said += [each for each in earlier if each.role == "assistant" and not each.tool_calls][-1:]
    words = retold(said, min(tokens, _WORKER_TOKENS))
    return OpeningMessages(
        opening(OPENING, Message("the conversation so far"), retold(earlier, tokens)),
        opening(f"{OPENING} {_RECALL}" if earlier else OPENING, Message("what was said before"), words),
    )


class PlanAgents(Hook):
    def __init__(self, runner: Runner, board_id: str, steering: Hook, request: UserMessage | None) -> None:
        """`request` is the message that holds the goal, if that is the one which began this turn."""
        self.runner, self.board_id = runner, board_id
        endpoint, most = runner.model.chosen, runner.config.table(PlanSettings).background_tokens
        self.room = min(most, endpoint.context_window // 6) if endpoint and endpoint.context_window else most
        """Tokens for the planner's background, and as many for the results that one task is given."""
        self.notes: list[UserMessage] = []
        """What the user has sent since the plan began."""
        self.approved: set[str] = set()
        """The checks that the review showed when the user ran the plan."""
        self.passed: list[str] = []
        """The checks that tasks have passed, in order."""
        self.openings = opening_messages(runner.history(), request, self.room)
        self._steering = steering
        self._told: dict[str, int] = {}
        self._fetching = asyncio.Lock()
        self._halt: Halt | None = None

    async def run(
        self,
        assignment: Assignment,
        text: str | Message,
        role: Literal["planner", "worker", "reviewer"],
        task: str = "",
    ) -> Ending:
        """Have an agent answer `text`. Raises `Halt` where no other agent would fare better."""
        opening = self.openings.planner if role == "planner" else self.openings.worker
        started = AgentStarted(name=f"{tr(ROLES[role])} {task}".strip(), role=role, board=self.board_id, task=task)
        ending = await self.runner.run_child(
            replace(assignment, hooks=[self, *assignment.hooks]), started, opening, text
        )
        if ending.status == "failed" and self._stops_all_agents(ending.cause):
            self._halt = self._halt or Halt(ending)
            raise self._halt
        return ending

    def hear(self, event: Event) -> None:
        if isinstance(event, UserMessage) and event.steering and event.agent_id == MAIN:
            self.notes.append(event)

    async def before_request(self, run: Run) -> None:
        if self._halt:
            raise self._halt
        await self._pass_on(run)

    async def at_stop(self, run: Run) -> bool:
        return await self._pass_on(run)

    async def _pass_on(self, run: Run) -> bool:
        async with self._fetching:
            await self._steering.before_request(run)
        agent_id = run.context.agent_id
        news, self._told[agent_id] = self.notes[self._told.get(agent_id, 0) :], len(self.notes)
        for note in news:
            text = Message.joined("\n", [Message(STEERING), note.text])
            told = UserMessage(text=str(text), typed=text.translation, steering=True)
            run.context.emit(replace(told, attachments=note.attachments, images=note.images))
        return bool(news)

    def _stops_all_agents(self, cause: Exception | None) -> bool:
        if isinstance(cause, ModelError):
            return cause.kind in _FATAL_ERRORS
        budget, usage = self.runner.config.settings.limits.max_tokens, self.runner.tally.usage
        return isinstance(cause, JaceError) or (budget is not None and usage.input + usage.output >= budget)


def say(runner: Runner, text: str | Message) -> None:
    """Add an answer to the main conversation, which may have no prompt yet."""
    history, emit = runner.history(), runner.bus.publish
    if history.prompt is None:
        emit(runner.prepare(Assignment()).spec.fresh_prompt())
    if str(text).strip():
        emit(AssistantMessage(reply=Reply(text=str(text)), composed=True, local_text=Message.of(text).translation))
    emit(measure(history, runner.model.chosen, runner.config.settings.context))
