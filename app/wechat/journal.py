"""The chat's state on disk. Each step is one atomic write, so after a crash a message is in exactly one place."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from typing import Self

import msgspec
from msgspec.structs import replace

from jace.agent_core.events.data import Data
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.app.wechat.gateway import Message
from jace.app.wechat.login import Binding, folder

_KEYS_KEPT = 1_000


class Begun(Data, frozen=True, kw_only=True):
    """Where in a session's log the work on the inbox's first message starts."""

    session: str
    after: int


class Unsent(Data, frozen=True, kw_only=True):
    id: str
    text: str
    """What is left of an answer."""

    @property
    def client_id(self) -> str:
        """The id of its next part: the same for each attempt, also after a restart."""
        return f"jace-{self.id}-{len(self.text)}"


class State(Data, frozen=True, kw_only=True):
    user: str = ""
    bot: str = ""
    cursor: str = ""
    seen: tuple[str, ...] = ()
    context: str = ""
    """The token of the user's latest message, which replies must carry."""
    heard: int = 0
    """How many messages have come."""
    replies_left: int = 0
    inbox: tuple[str, ...] = ()
    begun: Begun | None = None
    outbox: tuple[Unsent, ...] = ()
    sessions: dict[str, str] = msgspec.field(default_factory=dict)
    """The id of each project's session."""

    def bound(self, binding: Binding) -> "State":
        """The state for a binding: empty for another account, and without the chat's position for another bot."""
        if self.user != binding.user:
            return State(user=binding.user, bot=binding.bot)
        if self.bot != binding.bot:
            return replace(self, bot=binding.bot, cursor="", context="", replies_left=0)
        return self

    def received(self, cursor: str, messages: Sequence[Message], replies: int) -> Self:
        state = replace(self, cursor=cursor or self.cursor)
        for message in messages:
            if message.key not in state.seen:
                state = replace(
                    state,
                    seen=tuple(filter(None, (*state.seen, message.key)))[-_KEYS_KEPT:],
                    context=message.context_token or state.context,
                    heard=state.heard + 1,
                    replies_left=replies,
                    inbox=(*state.inbox, message.text),
                )
        return state

    def beginning(self, project: str, begun: Begun) -> Self:
        return replace(self, begun=begun, sessions=self.sessions | {project: begun.session})

    def answered(self, text: str, also: int = 0) -> Self:
        """The state once the first message is answered, which also drops the one at `also`."""
        inbox = tuple(message for at, message in enumerate(self.inbox) if at not in (0, also))
        answer = (Unsent(id=secrets.token_hex(8), text=text),) if text.strip() else ()
        return replace(self, inbox=inbox, begun=None, outbox=self.outbox + answer)

    def delivered(self, characters: int) -> Self:
        first, later = self.outbox[0], self.outbox[1:]
        rest = (replace(first, text=text),) if (text := first.text[characters:]).strip() else ()
        return replace(self, outbox=rest + later, replies_left=self.replies_left - 1)

    def refused(self, heard: int) -> Self:
        """The state after a refused reply: no more may be sent, unless a message has come since the attempt."""
        return replace(self, replies_left=0) if heard == self.heard else self


class Journal:
    def __init__(self, config: Config) -> None:
        self._file = StateFile(folder(config) / "journal.json")
        self._changed = asyncio.Condition()
        self.state = self._file.shaped(self._file.read(), State)

    async def note(self, step: Callable[[State], State]) -> None:
        """Apply a step to the state. Nobody sees the new state before it is on disk."""
        async with self._changed:
            self.state = await asyncio.to_thread(self._write, step)
            self._changed.notify_all()

    async def until(self, test: Callable[[State], object]) -> State:
        async with self._changed:
            await self._changed.wait_for(lambda: test(self.state))
            return self.state

    def _write(self, step: Callable[[State], State]) -> State:
        with self._file.edit() as data:
            state = step(self._file.shaped(data, State))
            data.update(msgspec.to_builtins(state))
        return state
