"""What one run of the loop is made of, and the points at which others may step in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from jace.agent_core.bus import Emit
from jace.agent_core.context.history import History
from jace.agent_core.events import Status
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.messages import Reply, Request
from jace.agent_core.settings.sections.limits import Limits
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.executor import ToolHook
from jace.agent_core.tools.registry import Registry


class Model(Protocol):
    @property
    def endpoint(self) -> Endpoint: ...

    async def complete(self, request: Request, emit: Emit) -> Reply: ...


@dataclass(frozen=True)
class Spec:
    prompt: str
    """Used only if the history has none yet."""
    tools: Registry
    model: Model
    limits: Limits
    hooks: Sequence["Hook"] = ()


@dataclass
class Run:
    spec: Spec
    history: History
    context: RunContext
    steps: int = 0
    answer: str = ""


@dataclass(frozen=True)
class Ending:
    status: Status
    answer: str = ""
    reason: str = ""


class Stop(Exception):
    """A guard or a hook ends the run. The message tells the user why."""


class Hook(ToolHook):
    """A hook adds to the conversation by emitting events, so that the log has them."""

    async def before_request(self, run: Run) -> None:
        """Raise `Stop` to end the run."""

    async def at_stop(self, run: Run) -> bool:
        """The model is done. Return True, having given it something to answer, to go on."""
        return False
