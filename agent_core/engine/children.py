"""What child agents have in common: their tools and limits, and how they report the outcome of a task."""

import asyncio
import copy
import re
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from jace.agent_core.engine.run import Ending, Hook, Run
from jace.agent_core.errors import ToolError
from jace.agent_core.events import Reminder, ToolFinished
from jace.agent_core.events.display import Display
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Limits
from jace.agent_core.text.language import Message, marked, noted
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.calls import Call
from jace.agent_core.tools.executor import Attempt
from jace.agent_core.tools.registry import Registry

_SHELL = "execute_command"
_WEB = ("web_search", "web_fetch")
Outcome = Literal["done", "failed", "waiting"]
_OUTCOMES = {"done": marked("done"), "failed": marked("failed"), "waiting": marked("waiting")}
A = TypeVar("A", bound=Arguments)

_ASK = "It is not clear whether your task is done, and it counts as failed until you say. Call submit_result now."
_NOT_RECORDED = "Your result was not recorded, since another call of that reply failed. See to that, then submit again."
_DOUBT = regex(
    r"^(?:<\w+>|[^\w\n]|[_\d])*+(?:(?:task|status|result|outcome|i|任务|状态|结果)(?:[^\w\n]|_)*+)?"
    r"(?:(?:fail(?:ed|ure)?|waiting|blocked)(?![a-z])|失败|失敗|等待|受阻)",
    re.IGNORECASE | re.MULTILINE,
)
"""Words in an answer that suggest failure. They only make Jace ask for a `submit_result` call."""


def limits_for(config: Config, steps: int) -> Limits:
    """A child's limits. Nobody watches its steps, so it always has a step limit, and never more than the user's."""
    limits = config.settings.limits
    return replace(limits, max_steps=min(steps, limits.max_steps or steps))


def child_tools(registry: Registry) -> list[Tool[Any]]:
    return [tool for tool in registry if not tool.main_only]


def read_only_tools(registry: Registry) -> list[Tool[Any]]:
    """The tools of a child that may only read. The shell is offered only on demand, since most of it is refused."""
    tools = [tool for tool in child_tools(registry) if tool.effect == "read" or tool.name in _WEB]
    for shell in [copy.copy(tool) for tool in registry if tool.name == _SHELL]:
        shell.on_demand = True
        tools.append(shell)
    return tools


class ReadOnly(Hook):
    """A tool hook that refuses every call that could do more than read."""

    async def before_tool(self, call: Call, context: RunContext) -> str | Message | None:
        if call.action.command:
            reads = (await asyncio.to_thread(context.policy.judge, call.action)).risk == "safe"
        else:
            reads = call.action.effect == "read" or call.tool.name in _WEB
        return None if reads else Message("Refused: you may only read, and this call could do more.")


class SubmitVerdict(Tool[A], Hook):
    """The tool that ends a review. A reviewer that stops without calling it is asked once more."""

    effect = "read"
    waits = True
    reminder: str

    def __init__(self) -> None:
        self.verdict: A | None = None
        self._reminded = False

    async def run(self, arguments: A, context: RunContext) -> ToolResult:
        self.verdict = arguments
        return ToolResult(noted("Your verdict is recorded."), ends_run=True)

    async def at_stop(self, run: Run) -> bool:
        if self._reminded:
            return False
        self._reminded = True
        run.context.emit(Reminder(topic="review", text=self.reminder))
        return True


class Result(Arguments, frozen=True):
    status: Outcome
    result: Annotated[str, Meta(description="What you found or changed, or why you could not")] | None = None

    @classmethod
    def tidy(cls, values: dict[str, Any]) -> dict[str, Any]:
        return values | {"status": str(values.get("status")).strip().lower()}


class SubmitResult(Tool[Result], Hook):
    """The tool that reports a run's outcome. Without it, a plain answer counts as done, a doubtful one as failed."""

    name = "submit_result"
    description = "Say whether your task is done, and give its result. This ends your work."
    arguments = Result
    effect = "read"
    waits = True

    def __init__(self, can_wait: bool = False) -> None:
        self.outcome: Outcome | None = None
        """The outcome of the agent's task, or `None` while it has not finished."""
        self._can_wait = can_wait
        self._given: Result | None = None
        self._a_call_failed = False
        self._doubtful: str | None = None
        """The answer that suggested failure, after which the call was asked for."""
        self._unreported: Message | None = None

    def ending(self, ending: Ending) -> Ending:
        if ending.status != "success":
            said = Message.joined("\n", [(self._doubtful or "").lstrip(), ending.reason])
            return replace(ending, reason=said)
        if self.outcome == "failed":
            return Ending("failed", ending.answer, self._unreported or ending.answer or Message("It gave no reason."))
        return ending

    async def preview(self, arguments: Result, context: RunContext) -> Display:
        if arguments.status == "waiting" and not self._can_wait:
            raise ToolError("Nobody can answer you, so the status must be done or failed.")
        display = Display(verb=marked("Result"), kind="markdown", body=arguments.result or "")
        return display.worded(subject=Message(_OUTCOMES[arguments.status]))

    async def run(self, arguments: Result, context: RunContext) -> ToolResult:
        # Of two results in one reply, the one that is not `done` stands.
        if self._given is None or self._given.status == "done":
            self._given = arguments
        return ToolResult.saying(Message("Received."))

    def tool_finished(self, attempt: Attempt, finished: ToolFinished, context: RunContext) -> None:
        self._a_call_failed |= finished.status != "ok"

    async def before_request(self, run: Run) -> None:
        self.outcome, self._given, self._a_call_failed = None, None, False

    def has_answered(self, run: Run) -> bool:
        if self._given is None:
            return False
        if self._given.status == "done" and self._a_call_failed:
            run.context.emit(Reminder(topic="result", text=_NOT_RECORDED))
            return False
        run.answer = self._given.result or run.answer.strip() or self._doubtful or self._given.status.capitalize()
        self.outcome, self._unreported = self._given.status, None
        # If a hook or the user makes it go on, only another call takes a failure back.
        self._doubtful = run.answer if self.outcome == "failed" else None
        return True

    async def at_stop(self, run: Run) -> bool:
        if self.outcome:
            return False
        if self._doubtful is not None:
            said = "\n".join(dict.fromkeys(filter(None, [self._doubtful, run.answer.strip()])))
            self._unreported = Message.joined(" ", [Message("It did not report its task as done."), said])
            self.outcome, run.answer = "failed", str(self._unreported).strip()
        elif _DOUBT.search(run.answer):
            self._doubtful = run.answer.strip()
            run.context.emit(Reminder(topic="result", text=_ASK))
            return True
        else:
            self.outcome = "done"
        return False
