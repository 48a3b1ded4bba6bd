"""The seam between Jace's messages and one wire protocol."""

from typing import Any, Protocol

from jace.agent_core.bus import Emit
from jace.agent_core.llm.failures import Failure
from jace.agent_core.messages import Reply, Request, Usage


class Reader(Protocol):
    """Builds one reply from a stream's events, or from a whole response given as a single event."""

    usage: Usage | None

    @property
    def finished(self) -> bool: ...

    def feed(self, event: Any) -> None:
        """Raises `Failure` for an event that reports one."""

    def reply(self) -> Reply:
        """What has come so far."""


class Wire(Protocol):
    path: str

    def encode(self, request: Request) -> bytes: ...

    def reader(self, request: Request, emit: Emit) -> Reader: ...

    def adapt(self, failure: Failure) -> str:
        """Learn from a refusal how this server wants its requests. Says what changed, if anything did."""
