"""The bodies of requests and answers. Programs rely on these names, so fields are only ever added."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from jace.agent_core.events import Status
from jace.agent_core.events.questions import Scope

MESSAGE_NAMES = ("message", "prompt", "input", "text")


class Shape(BaseModel):
    """camelCase on the wire. A request may use snake_case too."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


def _sendable(text: str) -> str:
    if not text.strip():
        raise PydanticCustomError("empty", "It is empty")
    return text.encode(errors="replace").decode()


class Problem(Shape):
    error: str


class Sent(Shape):
    message: Annotated[str, AfterValidator(_sendable)] = Field(
        validation_alias=AliasChoices(*MESSAGE_NAMES),
        description="For the model, or a /command. Also called `prompt`, `input` or `text`.",
    )
    mode: Literal["", "react", "plan", "team", "attempts"] = Field(default="", description="Default: the thread's own.")


class Turn(Sent):
    steer: bool = Field(default=False, description="A running turn reads it at its next step. Otherwise it queues.")


class Chat(Sent):
    session_id: str | None = Field(default=None, description="Goes on with this session. Default: a new one.")


class StreamedChat(Chat):
    ask: bool = Field(default=False, description="Send `question` events and wait for answers. Otherwise they are no.")


class Answered(Shape):
    id: str = Field(validation_alias=AliasChoices("id", "questionId", "question_id"), description="The question's.")
    choice: str = Field(description="yes or no; for an approval also always, sandbox, skip, modify; for a plan revise.")
    text: str = Field(default="", description="The reason for no, the instructions of revise, or an option's value.")
    data: dict[str, Any] | None = Field(default=None, description="New arguments, edited `tasks`, or a form's values.")
    scope: Scope = Field(default="session", description="How far always reaches.")
    also: dict[str, str] = Field(
        default={}, description="By call id, a choice for each of an approval's following calls."
    )


class ThreadState(Shape):
    id: str
    session_id: str = Field(description="The same as `id`.")
    status: Literal["idle", "running", "waiting"]
    turns: int
    last_event_id: int
    questions: list[dict[str, Any]] = Field(description="The `question_asked` events that wait for an answer.")


class Cancelled(ThreadState):
    cancelled: bool = Field(description="Whether anything was running.")
    unsent: list[str] = Field(description="Queued messages, which were dropped.")


class RunSummary(BaseModel):
    """As `jace -p --output json` prints it, with `sessionId`."""

    sessionId: str
    status: Status
    answer: str
    session_id: str
    steps: int
    tool_calls: int
    sub_agents: int
    usage: dict[str, int]
    cost: dict[str, float] | None
    reason: str = Field(default="", description="Only when it did not succeed.")
    checks: list[dict[str, str]] = Field(description="Each check's `command` and `status`.")
    checked: str = Field(default="", description="The checks' closing line, if there is one.")
    unpriced: list[str] = Field(default=[], description="The models that `cost` leaves out, if only some have a price.")


class Session(Shape):
    id: str
    session_id: str = Field(description="The same as `id`.")
    title: str
    updated_at: float = Field(description="In seconds since 1970.")
    turns: int
    cost: dict[str, float] | None
    running: bool
    waiting: bool = Field(description="Whether a question waits for an answer.")


class Call(Shape):
    tool_call_id: str
    tool_name: str
    input: dict[str, Any]


class Message(Shape):
    """Fields that do not apply to its role are left out."""

    id: int = Field(description="The id of its event.")
    role: Literal["user", "assistant", "tool", "compaction"]
    content: str = Field(description="For a compaction, its summary.")
    time: float
    thinking: str | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    status: str | None = None
    transcript_file: str | None = Field(default=None, description="An id for /api/transcripts.")


class Teammate(Shape):
    agent_id: str
    name: str
    role: str = Field(description="teammate, sub-agent, planner, worker or reviewer.")
    status: str = Field(description="running, done, failed or cancelled.")
    doing: str
