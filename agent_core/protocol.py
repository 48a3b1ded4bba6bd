"""What a front end needs of a session, whether it runs in this process or in a host. It does not load the engine."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any, Literal, Protocol, TypeVar

from jace.agent_core.events import Attachment, Summary
from jace.agent_core.events.client import Batch, Result, State
from jace.agent_core.events.messages import Image
from jace.agent_core.events.questions import Answer

T = TypeVar("T")

FRAME = 1 / 30


class SessionProtocol(Protocol):
    """The calls of `Session`, which describes each, and of `RemoteSession`."""

    async def start(self, *, ask_trust: bool = False) -> None: ...

    async def close(self) -> None: ...

    async def detach(self) -> bool: ...

    async def send(
        self,
        line: str,
        *,
        when: Literal["step", "turn"] = "step",
        mode: str = "",
        attachments: Sequence[Attachment] = (),
        images: Sequence[Image] = (),
        attended: bool = True,
        always: bool = False,
        as_message: bool = False,
    ) -> int: ...

    async def command(
        self,
        line: str,
        *,
        views: Sequence[str] = (),
        attachments: Sequence[Attachment] = (),
        images: Sequence[Image] = (),
        attended: bool = True,
        always: bool = False,
    ) -> Result: ...

    async def wait(self, request_id: int) -> Summary: ...

    async def settle(self) -> None: ...

    async def answer(self, question_id: str, answer: Answer) -> bool: ...

    async def cancel(self, waiting_id: int | None = None) -> list[str]: ...

    async def state(self) -> State: ...

    async def draft(self) -> str: ...

    async def set_draft(self, text: str) -> None: ...

    def events(
        self,
        after: int | None = 0,
        *,
        session_id: str = "",
        until: int | Literal["now", "idle", "closed"] = "closed",
        whole: bool = False,
        pace: float = FRAME,
    ) -> AsyncGenerator[Batch]: ...

    async def query(self, name: str, kind: type[T], /, **arguments: Any) -> T: ...
