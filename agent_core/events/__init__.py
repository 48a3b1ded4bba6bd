"""The events that the core publishes. The session log is these events, a line each, so fields are only ever added.

A feature's own events go in a module of this package, where the log's reader finds them.
"""

from collections.abc import Callable
from typing import ClassVar, Literal

import msgspec

from jace.agent_core.events.data import Data
from jace.agent_core.events.display import Display, Effect, Report, mode_name
from jace.agent_core.events.messages import Image, Reply, ToolSchema, Usage
from jace.agent_core.events.questions import Answer, Question
from jace.agent_core.text import language, local_money, tokens
from jace.agent_core.text.language import tr

MAIN = "main"

Status = Literal["success", "failed", "cancelled"]
ToolStatus = Literal["ok", "error", "denied", "skipped", "cancelled", "interrupted"]


def _tag(class_name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in class_name).lstrip("_")


class Event(Data, frozen=True, kw_only=True, tag_field="type", tag=_tag):
    """The base class of events. The bus fills in these fields when it publishes."""

    durable: ClassVar[bool] = True

    seq: int = 0
    parent: int = 0
    """The same agent's previous durable event."""
    turn: int = 0
    agent_id: str = MAIN
    time: float = 0.0


Emit = Callable[[Event], Event]
"""Publishes an event and returns it, stamped."""


class Live(Event, frozen=True, kw_only=True):
    """An event that matters only while it happens: a later durable one holds the outcome, and a resume omits it."""

    durable: ClassVar[bool] = False


# The session


class SessionStarted(Event, frozen=True, kw_only=True):
    """The first event of every session. A screen that sees it starts afresh."""

    version: int
    session_id: str
    project: str
    """The working folder."""
    stored_as: str = ""
    """That folder's lasting name, where it is not its path."""


class PromptSet(Event, frozen=True, kw_only=True):
    """The system prompt and tools, kept so that a resumed request is the same to the byte."""

    system: str
    tools: tuple[ToolSchema, ...]


class Cleared(Event, frozen=True, kw_only=True):
    """The conversation starts over. The log keeps what came before."""


class Rewound(Event, frozen=True, kw_only=True):
    """The conversation goes back to before a turn. The log keeps what is taken back."""

    to_turn: int


class StatusChanged(Live, frozen=True, kw_only=True):
    """The model, the mode or something else on the status bar has changed."""

    model: str
    """The model's name, or empty while none is set."""
    platform: str
    mode: str
    permissions: str
    folder: str
    counts: dict[str, int] = msgspec.field(default_factory=dict)
    """What the agent has, such as `tools`, `servers` and `skills`."""
    approves_all: bool = False
    """Whether every approval is answered with yes, as by `--yes`."""

    @property
    def permissions_shown(self) -> str:
        """The permission mode, with what overrides its questions."""
        return mode_name(self.permissions) + (" --yes" if self.approves_all else "")


class Notice(Event, frozen=True, kw_only=True):
    """A message for the user, which the model never sees."""

    text: str
    level: Literal["info", "warning", "error"] = "info"


class CommandRunning(Live, frozen=True, kw_only=True):
    """A command has been at work for a while, or, when not `active`, that command has ended."""

    line: str
    since: float
    active: bool = True


class CommandRan(Event, frozen=True, kw_only=True):
    """A slash command or a `!` command has run."""

    line: str
    report: Report


# A turn


class TurnStarted(Event, frozen=True, kw_only=True):
    """A turn has begun."""

    mode: str = "react"


class Attachment(Data, frozen=True, kw_only=True):
    """Text that goes to the model with a message, such as a mentioned file."""

    source: str
    text: str
    local_source: str = ""
    """`source` in the user's language, where it is words and no name."""

    @classmethod
    def called(cls, source: language.Message, text: str) -> "Attachment":
        return cls(source=str(source), text=text, local_source=source.translation)


class UserMessage(Event, frozen=True, kw_only=True):
    """A message from the user has joined the conversation."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    images: tuple[Image, ...] = ()
    steering: bool = False
    """Whether it arrived in the middle of a turn."""
    seen: dict[str, str] = msgspec.field(default_factory=dict)
    """By real path, the digests of the files that are attached whole."""
    typed: str = ""
    """What the user sees in its place: the command that wrote the text, such as `/init`, or a translation."""

    @property
    def shown(self) -> str:
        """What the user knows the message by."""
        return self.typed or self.text


class Reminder(Event, frozen=True, kw_only=True):
    """Text that Jace adds to the conversation for the model."""

    topic: str
    text: str


class Waiting(Data, frozen=True, kw_only=True):
    id: int
    text: str
    when: Literal["step", "turn"]
    """When the agent reads it: at its next step, or after this turn."""
    mode: str = ""
    """The mode of the turn that it starts; empty for the agent's own."""


class InboxChanged(Live, frozen=True, kw_only=True):
    """The messages that the user sent while the agent worked, and that it has not read yet."""

    waiting: tuple[Waiting, ...]


Limit = Literal["", "steps", "tokens", "output", "content"]
"""What can cut a turn short: its steps, its token budget, the model's output limit or the provider's filter."""


CheckStatus = Literal["passed", "failed", "stale", "not_run"]
Verdict = Literal["good", "doubtful", "bad"]
"""All checks passed; some did not, or tests were weakened; or one keeps the turn from being a success."""


class CheckResult(Data, frozen=True, kw_only=True):
    command: str
    status: CheckStatus


class Summary(Data, frozen=True, kw_only=True):
    status: Status
    answer: str = ""
    local_answer: str = ""
    """The same in the user's language, where Jace wrote it and that differs."""
    session_id: str = ""
    steps: int = 0
    tool_calls: int = 0
    sub_agents: int = 0
    usage: Usage = msgspec.field(default_factory=Usage)
    cost: dict[str, float] | None = None
    """The cost by currency, or `None` where no price is known."""
    reason: str = ""
    """Why it did not succeed, in the user's language."""
    english_reason: str = ""
    """The same for a model or a file, where it differs."""
    limit: Limit = ""
    """The limit that it failed at, if any."""
    seconds: float = 0.0
    unpriced: tuple[str, ...] = ()
    """Models without a price, whose requests `cost` leaves out."""
    context: int = 0
    """Tokens in use at the end."""
    window: int | None = None
    checks: tuple[CheckResult, ...] = ()
    """How each check stands against the files that the turn left."""
    checked: str = ""
    """The same as a line for the user, with counts, and with the tests that were weakened."""
    english_checked: str = ""
    """The same for a model or a file, where it differs."""
    verdict: Verdict = "good"

    def figures(self) -> list[str]:
        """What the turn used and cost, for the line that every front end shows after it."""
        usage, about = self.usage, "~" if self.usage.estimated else ""
        if not (usage.input or usage.output):
            return []
        return [
            tr("{tokens} in ({cached} cached)", tokens=about + tokens(usage.input), cached=tokens(usage.cached)),
            tr("{tokens} out", tokens=about + tokens(usage.output)),
            tr("context {used}", used=f"{self.context / self.window:.0%}" if self.window else tokens(self.context)),
            tr("cost {cost}", cost=local_money(self.cost, bool(self.unpriced))),
        ]


class TurnEnded(Event, frozen=True, kw_only=True):
    """The last event of a turn."""

    summary: Summary


# A request to the model


class RequestStarted(Live, frozen=True, kw_only=True):
    """A request has been sent to the model."""

    step: int
    model: str


class ReasoningDelta(Live, frozen=True, kw_only=True):
    """More of the model's reasoning has arrived."""

    text: str


class TextDelta(Live, frozen=True, kw_only=True):
    """More of the model's answer has arrived."""

    text: str


class CallDelta(Live, frozen=True, kw_only=True):
    """The model is writing a tool call."""

    name: str
    characters: int


class DeltasWithdrawn(Live, frozen=True, kw_only=True):
    """What has streamed of this reply is void: it was a loop, or was not the answer but reasoning, which follows."""

    note: str
    """A line for a front end that cannot take back text that it has shown."""


class Retrying(Event, frozen=True, kw_only=True):
    """The request failed and is sent again. What streamed from the failed attempt is void."""

    reason: str
    attempt: int
    attempts: int
    delay: float


class Spent(Event, frozen=True, kw_only=True):
    """One billed request: a line of the ledger."""

    model: str
    platform: str
    usage: Usage
    cost: dict[str, float] | None
    purpose: str = "turn"


class AssistantMessage(Event, frozen=True, kw_only=True):
    """A whole reply. It replaces the deltas that led to it."""

    reply: Reply
    thinking_seconds: float = 0.0
    composed: bool = False
    """Whether Jace wrote it, as with a plan's outcome. If so, it is no step."""
    local_text: str = ""
    """What Jace wrote, in the user's language, where that differs."""


class ContextMeasured(Live, frozen=True, kw_only=True):
    """How full the window is. `used` is what triggers compression. The marks are `None` while the window is unknown."""

    used: int
    window: int | None
    estimated: bool
    parts: dict[str, int] = msgspec.field(default_factory=dict)
    """`system`, `injected`, `tools`, `user`, `assistant` and `results`, which add up to `used`."""
    limit: int | None = None
    """The window less the room kept for the reply."""
    warn_at: int | None = None
    compact_at: int | None = None
    stop_at: int | None = None


# Tool calls. Every call gets one `ToolFinished`; one that never ran gets no `ToolStarted`.


class ToolStarted(Event, frozen=True, kw_only=True):
    """A tool call has begun."""

    call_id: str
    tool: str
    effect: Effect
    display: Display


class ToolOutput(Live, frozen=True, kw_only=True):
    """More output of a running call. A flood is thinned to its newest part."""

    call_id: str
    text: str


class ToolFinished(Event, frozen=True, kw_only=True):
    """A tool call has ended, with its result."""

    call_id: str
    tool: str
    effect: Effect
    status: ToolStatus
    text: str
    """What the model gets. When `blob` is set, an event read back from the log has it there instead."""
    display: Display
    blob: str = ""
    images: tuple[Image, ...] = ()
    seconds: float = 0.0
    seen: dict[str, str] = msgspec.field(default_factory=dict)
    """By real path, the digests of the files whose content the model now knows."""
    local_text: str = ""
    """`text` in the user's language, where that differs."""
    local_notes: tuple[tuple[str, str], ...] = ()
    """Jace's own English words amid the text or the display's body, each with its translation; the longest first."""


# Questions


class QuestionAsked(Event, frozen=True, kw_only=True):
    """A question that is open until its `QuestionAnswered`. Answer it with `Agent.answer`."""

    id: str
    question: Question


class QuestionAnswered(Event, frozen=True, kw_only=True):
    """A question has been answered or withdrawn."""

    id: str
    answer: Answer
