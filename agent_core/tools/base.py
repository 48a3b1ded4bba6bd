"""What a tool is, what it is given and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec import Struct, field
from msgspec.structs import fields

from jace.agent_core.events import Attachment, Emit, Event
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Display, Effect
from jace.agent_core.events.messages import Image, ToolSchema
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.asking import Asker
from jace.agent_core.policy.policy import Policy
from jace.agent_core.secrets.secrets import Secrets
from jace.agent_core.settings.config import Config
from jace.agent_core.storage.blobs import Blobs
from jace.agent_core.text.language import Message
from jace.agent_core.tools.arguments import Arguments, compact, json_schema
from jace.agent_core.workspace.workspace import Workspace


class RunContext(Struct):
    """What the tools of one run work with. Runs share a process, so there is no `chdir` and there are no globals."""

    agent_id: str
    config: Config
    workspace: Workspace
    policy: Policy
    blobs: Blobs
    asker: Asker
    emit: Emit
    secrets: Secrets
    seen: dict[Path, str] = field(default_factory=dict)
    """By real path, the digest of each file as this run last read or wrote it."""
    call_id: str = ""
    """The id of the running call. The executor gives each call a copy of the context with this set."""
    endpoint: Endpoint | None = None
    """The model that will read the results."""
    stored: Callable[[], Iterable[Event]] = tuple
    """Reads the session's durable events from its log."""
    log_failure: Callable[[], str] = str
    """Why the session's events are not reaching the disk, or empty."""
    confined: bool | None = None
    """Whether its commands run in the sandbox, also if the mode changes meanwhile. With `None` the mode decides."""
    variables: dict[str, str] = field(default_factory=dict)
    """More variables for its commands."""

    @property
    def window(self) -> int | None:
        return self.endpoint.context_window if self.endpoint else None

    def room(self, characters: int) -> int:
        """Lower a limit on one result for a small window, so that the result takes about an eighth of it."""
        if not (window := self._small_window):
            return characters
        return min(characters * 2 // 3, max(min(characters, 1000), window // 2))

    def room_to_attach(self, attachments: Iterable[Attachment] = ()) -> int:
        """How many more characters a message may take beside these attachments."""
        limit = self.config.settings.prompt.attach_characters
        return max(0, min(limit, self.window or limit) - sum(len(each.text) for each in attachments))

    def hits(self, most: int) -> int:
        """Halve a limit on the hits of one search if the window is small."""
        return (most + 1) // 2 if self._small_window else most

    def room_for(self, text: str, room: int) -> int:
        """Like `room`, but lower for dense text: a CJK character takes four times the tokens of an ASCII one."""
        if self.window is None or text.isascii():
            return room
        return min(room, max(self.window // 8, 250) * len(text) // estimate(text))

    @property
    def _small_window(self) -> int | None:
        return self.window if self.window and self.window < self.config.settings.context.large_window else None


class ToolResult(Struct, frozen=True):
    text: str
    """The result as the model reads it."""
    display: Display | None = None
    """The result as the screen shows it. Without one, the preview stays."""
    failed: bool = False
    images: tuple[Image, ...] = ()
    ends_run: bool = False
    closes_work: bool = False
    """Whether it only records that all the work is done, so the text beside the call may be the answer."""
    surprising: bool = False
    """Whether it succeeded but may have done more than the model meant, so the model must read it."""
    passed: bool = False
    """Whether it is a command that succeeded, with nothing in its output that the model must read."""
    answer: Message | None = None
    """The final answer that the model gave in advance, for the case that this check passes."""
    seen: dict[Path, str] = field(default_factory=dict)
    """Files whose content the model now knows, with their digests. Logged, so it holds after a resume."""
    stopped_by_sandbox: bool = False
    """Whether it is a command that failed at a wall of the sandbox, so that the user is offered to run it outside."""
    local_text: str = ""
    """`text` in the user's language, where the screen shows it and that differs."""
    binary: bool = False
    """Whether it only says that the file to be read is not text."""

    @staticmethod
    def saying(message: Message, failed: bool = False) -> "ToolResult":
        return ToolResult(str(message), failed=failed, local_text=message.translation)


A = TypeVar("A", bound=Arguments)


class Tool(ABC, Generic[A]):
    """The base class of tools. The executor validates the arguments, passes the gate and reports.

    `preview` and `run` raise `ToolError` with a message that lets the model's next try succeed.
    A cancel arrives as `CancelledError` in `run`.
    """

    name: str
    description: str
    arguments: type[A]
    effect: Effect
    verb = ""
    """The verb shown for a call that has no preview, such as a refused one. Default: its name."""
    on_demand = False
    """Whether the prompt has only its `signature`, and the model calls it through `use_tool`."""
    main_only = False
    """Whether it is kept from child agents."""
    takes = ""
    """Its arguments in the signature. Default: those that it requires, or else all."""
    repeatable = False
    """Whether the same call with the same result is no sign of a loop, as when waiting for a job."""
    waits = False
    """Whether it has its own timeout, and so runs in order and outside the timeout for reads."""
    built_in = True
    """Whether Jace defines its arguments, so other agents' names for them apply and `path` is in the project."""

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of all that it accepts. Override it, with `schema`, to bring a raw one."""
        return {"additionalProperties": False} | json_schema(self.arguments)

    @cached_property
    def schema(self) -> ToolSchema:
        """The name, description and parameters that the model is shown."""
        parameters = compact(self.parameters)
        del parameters["additionalProperties"]
        parameters.pop("description", None)
        return ToolSchema(name=self.name, description=self.description, parameters=parameters)

    @property
    def signature(self) -> str:
        """A short form that is enough for an ordinary call, such as `web_fetch(url)`."""
        given = fields(self.arguments)  # Building every tool's schema would slow the start.
        names, required = [each.name for each in given], [each.name for each in given if each.required]
        return f"{self.name}({self.takes or ','.join(required or (f'{name}?' for name in names))})"

    def read(self, values: dict[str, Any]) -> A:
        """The arguments that these values stand for. Raises `ValueError`, with a message for the model."""
        return self.arguments.read(values)

    def action(self, arguments: A) -> Action:
        """What the gate judges. Override it to name other paths or a command, or to work out the effect."""
        path = getattr(arguments, "path", None)
        return Action(self.name, self.effect, paths=(path,) if isinstance(path, str) else ())

    async def name_each_file(self, arguments: A, context: RunContext) -> tuple[dict[str, Any], str] | None:
        """Expand a glob into arguments that name each file, with a note for the model. Runs before the gate."""
        return None

    def overlaps(self, arguments: A) -> bool:
        """Whether a call of a tool that `waits` may run at the same time as such calls next to it."""
        return False

    async def preview(self, arguments: A, context: RunContext) -> Display:
        """What the call would do, changing nothing. It runs only once policy has not refused the call."""
        return Display(verb=self.name, subject=encode(arguments).decode())

    @abstractmethod
    async def run(self, arguments: A, context: RunContext) -> ToolResult: ...
