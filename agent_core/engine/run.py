"""The types of one run of the loop: its model, spec, state and outcome, and the hooks that it calls."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from jace.agent_core.context.history import History
from jace.agent_core.events import Emit, Limit, PromptSet, Status
from jace.agent_core.events.messages import Reply, Request
from jace.agent_core.llm.current_model import Admit
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Limits
from jace.agent_core.text.language import Message, local
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.executor import ToolHook
from jace.agent_core.tools.registry import Registry


class Model(Protocol):
    """The interface of a model, as the loop uses it."""

    @property
    def chosen(self) -> Endpoint | None:
        """The model's endpoint, or `None` while no model is set, when `endpoint` raises `NoModel`."""

    @property
    def endpoint(self) -> Endpoint: ...

    async def complete(self, request: Request, emit: Emit, admit: Admit | None = None) -> Reply: ...

    async def prepare(self, emit: Emit) -> None:
        """Ask the server about the model, to complete `endpoint`. It is called before each run."""

    def for_role(self, role: str) -> "Model":
        """The model of the `planner`, `reviewer` or `summariser`; this one unless the settings name another."""
        ...

    def named(self, name: str, config: Config) -> "Model":
        """Another model, with its own fallbacks. Raises `SettingsError` if it cannot be used."""
        ...

    def learn_window(self, tokens: int) -> None:
        """Record the real context window, as the server has revealed it."""


class Spec(Struct, frozen=True):
    """How an agent runs: its prompt, tools, model, limits and hooks."""

    prompt: str
    """The system prompt. It is used only if the history has none yet."""
    tools: Registry
    model: Model
    limits: Limits
    hooks: Sequence["Hook"] = ()

    def fresh_prompt(self) -> PromptSet:
        return PromptSet(system=self.prompt, tools=self.tools.schemas())


class Run(Struct):
    """One run of the loop, and how far it has come."""

    spec: Spec
    history: History
    context: RunContext
    steps: int = 0
    answer: str = ""


class Ending(Struct, frozen=True):
    """The outcome of a run."""

    status: Status
    answer: str = ""
    reason: str | Message = ""
    """Why it did not succeed. `str` gives it for a model or a file, and `local` for a person."""
    cause: Exception | None = None
    """The error that ended a failed run."""

    @property
    def limit(self) -> Limit:
        if isinstance(self.cause, Stop):
            return self.cause.limit
        return "content" if isinstance(self.cause, ModelError) and self.cause.kind == "filtered" else ""


class Stop(Exception):
    """Raised by a guard or a hook to end the run. The message tells the user why."""

    def __init__(self, message: str | Message, limit: Limit = "") -> None:
        super().__init__(str(message))
        self.local = local(message)
        self.limit = limit


class Hook(ToolHook):
    """The points at which the loop calls others. A hook adds to the conversation by emitting events."""

    async def before_request(self, run: Run) -> None:
        """Called before each request to the model. Raise `Stop` to end the run."""

    async def on_model_error(self, run: Run, error: ModelError) -> bool:
        """Called when a request fails. Return True, having fixed the cause, to send it again."""
        return False

    async def after_calls(self, run: Run) -> None:
        """Called after a reply's calls have run. What it tells the model is read before the run can end."""

    def has_answered(self, run: Run) -> bool:
        """Whether the calls that just ran end the model's work. Set `run.answer` before returning True."""
        return False

    async def at_stop(self, run: Run) -> bool:
        """Called when the model is done. Return True, having given it something to answer, to go on."""
        return False

    def ending(self, ending: Ending) -> Ending:
        """Turn the end of a child agent's run into the outcome of its task."""
        return ending
