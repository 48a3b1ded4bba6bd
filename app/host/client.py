"""A session that runs in a host, as its client holds it. This imports neither the engine nor the settings."""

import argparse
import asyncio
import socket
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from jace.agent_core.errors import HostLost, JaceError, SessionBusy, SessionClosed
from jace.agent_core.events import Attachment, Summary
from jace.agent_core.events.client import Batch, Result, State
from jace.agent_core.events.data import Data
from jace.agent_core.events.messages import Image
from jace.agent_core.events.questions import Answer
from jace.agent_core.protocol import FRAME, SessionProtocol
from jace.agent_core.storage import codec
from jace.agent_core.text.language import tr
from jace.app.host import registry, transport
from jace.app.host.greeting import Greeting
from jace.app.host.start import StartedHost, start_host
from jace.app.host.wire import Channel, Disconnected, is_leaving

T = TypeVar("T")

_JOIN_SECONDS = 5
_EXIT_SECONDS = 3
SILENT_SECONDS = 3
"""A host that takes longer to tell its state counts as frozen, until it does."""
_AGENT_FLAGS = (
    "model",
    "max_steps",
    "max_cost",
    "check",
    "attempts",
    "attempt_model",
    "yes",
    "allow",
    "deny",
    "sandbox",
    "add_dir",
    "config",
    "trust",
)


def early_look(started: StartedHost) -> dict[str, Any] | None:
    """Wait for the settings of the screen, which a host sends before it loads the engine. Call it before `connect`."""
    return _next_greeting(started).look


def connect(started: StartedHost) -> "RemoteSession":
    """Wait for a host and return its session or, if that is live already, join it. On an event loop, use a thread.

    An error at the host's start is raised here, with its class.
    """
    for _ in range(3):
        while (greeting := _next_greeting(started)).look:
            pass
        if not greeting.elsewhere:
            return RemoteSession(started.connection, greeting)
        started.connection.close()
        if session := join(Path(greeting.home), greeting.session_id, started.options):
            session.front_end = greeting.front_end
            return session
        started = start_host(started.options)  # The other host has just exited.
    started.connection.close()
    raise SessionBusy(
        "That session is live, but its host lets nobody join. `{jace} ps` and `{jace} stop` end it.", jace=_jace()
    )


def join(home: Path, session_id: str, options: argparse.Namespace | None = None) -> "RemoteSession | None":
    """Join a session, or return `None` if it is not live. It blocks, so on an event loop, use a thread.

    Raises `SessionBusy` if it cannot be joined, as when `options` has a flag that its host was not started with.
    """
    if not (entry := registry.find_live(home, session_id)):
        return None

    if entry.version != (version := registry.own_version()):
        raise SessionBusy(
            "Session {id} is live in Jace {theirs}, and this is {ours}. First end it with: {jace} stop {id}",
            jace=_jace(),
            id=entry.id,
            theirs=entry.version,
            ours=version,
        )
    given = agent_flags(options) if options else {}
    if other := [f"--{name.replace('_', '-')}" for name in given if given[name] != entry.flags.get(name)]:
        raise SessionBusy(
            "Session {id} is live, so {flags} would have no effect. "
            "Join it without, or first end it with: {jace} stop {id}",
            jace=_jace(),
            id=entry.id,
            flags=", ".join(other),
        )
    try:
        connection = transport.dial(entry.address, _JOIN_SECONDS)
        greeting = _greeting(connection, hello=entry.id)
    except (TimeoutError, BlockingIOError):
        raise SessionBusy(not_answering(entry.id)) from None
    except (ConnectionError, FileNotFoundError):
        return None
    return RemoteSession(connection, greeting) if greeting else None


async def is_frozen(session: SessionProtocol) -> bool:
    return isinstance(session, RemoteSession) and await session.is_frozen()


def _jace() -> str:
    from jace.agent_core.workspace.programs import own_command

    return own_command()


def not_answering(session_id: str) -> str:
    return tr(
        "Session {id} is live, but its host does not answer. You can end it with: {jace} stop {id}",
        jace=_jace(),
        id=session_id,
    )


def agent_flags(options: argparse.Namespace) -> dict[str, Any]:
    """The flags that were given and that only a host's start can apply."""
    return {name: value for name in _AGENT_FLAGS if (value := vars(options).get(name))}


def _next_greeting(started: StartedHost) -> Greeting:
    if greeting := _greeting(started.connection):
        return greeting
    raise HostLost(tr("The session's host ended as it started. `{jace} doctor` checks the installation.", jace=_jace()))


def _greeting(connection: socket.socket, hello: str = "") -> Greeting | None:
    """Read a host's first line, which is `None` if it hung up. Unless it greets, the connection is closed."""
    try:
        if hello:
            connection.sendall(hello.encode() + b"\n")
        # A buffer could take the next line too.
        with connection.makefile("rb", buffering=0) as lines:
            line = lines.readline()
        greeting = msgspec.json.decode(line, type=Greeting) if line else None
        if greeting and greeting.failure:
            raise greeting.failure.error()
    except BaseException:
        connection.close()
        raise
    if greeting is None:
        connection.close()
    return greeting


class _WireBatch(Data, frozen=True):
    state: State
    events: tuple[msgspec.Raw, ...]
    more: bool


class RemoteSession:
    """A `Session` in another process. It belongs to the event loop that makes its first call.

    Each call raises `HostLost` once the host has died, and `SessionClosed` once the session was ended on purpose.
    The streams of events then raise `HostLost`, or just end.
    """

    def __init__(self, connection: socket.socket, greeting: Greeting) -> None:
        self.front_end = greeting.front_end
        """The setting `ui.front_end`, or the flag."""
        self.home = Path(greeting.home)
        """For `join`."""
        self.session_id = greeting.session_id
        self.last_state: State | None = None
        """Both are as last seen, and outlast the host."""
        self.goes_on = False
        """This client has detached, and the session is still live."""
        self.left_frozen = False
        """It has left without a word from the host."""
        self._unconfirmed: list[str] = []
        """The lines that were sent, and that the host may not have."""
        self._connection = connection
        self._opening = asyncio.Lock()
        self._channel: Channel | None = None
        self._reading: asyncio.Task[None] | None = None
        self._left = False
        self._probe: tuple[asyncio.Task[None], float] | None = None
        """The last request for a sign of life, and when it is overdue."""

    @property
    def stored(self) -> bool:
        """Whether the session is on disk, which it is from its first message."""
        return self.last_state is None or Path(self.last_state.blobs).with_name("log.jsonl").exists()

    @property
    def frozen_farewell(self) -> str:
        """What to tell a user who has left a frozen host."""
        lost = [tr("It may not have what you sent:"), *self._unconfirmed] if self._unconfirmed else []
        return "\n".join([not_answering(self.session_id), *lost])

    async def is_frozen(self) -> bool:
        """Whether the host lives and does not answer. Once that is known, asking again takes no time."""

        async def ask() -> None:
            with suppress(HostLost, SessionClosed):
                await self.state()

        now = asyncio.get_running_loop().time()
        if not self._probe or self._probe[0].done():
            self._probe = asyncio.create_task(ask()), now + SILENT_SECONDS
        probe, overdue = self._probe
        await asyncio.wait([probe], timeout=max(0, overdue - now))
        return not probe.done()

    async def start(self, *, ask_trust: bool = False) -> None:
        await self._call("start", type(None), ask_trust=ask_trust)

    async def mark_as_server(self) -> None:
        """Say that this client is no terminal, so that under `--yes` the model asks it nothing."""
        await self._call("mark_as_server", type(None))

    async def close(self) -> None:
        """End the session for all its clients, and wait for the host to exit."""
        await self._leave("close")

    async def detach(self) -> bool:
        """Leave, and return whether the session goes on. If it does not, this waits for the host to exit."""
        return await self._leave("detach")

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
    ) -> int:
        line = await self._pasted(line, as_message)
        self._unconfirmed.append(line)
        options = {"when": when, "mode": mode, "attended": attended, "always": always, "as_message": as_message}
        try:
            request_id = await self._call("send", int, line=line, attachments=attachments, images=images, **options)
        except JaceError:
            if not self._left:
                self._unconfirmed.remove(line)
            raise
        self._unconfirmed.remove(line)
        return request_id

    async def command(
        self,
        line: str,
        *,
        views: Sequence[str] = (),
        attachments: Sequence[Attachment] = (),
        images: Sequence[Image] = (),
        attended: bool = True,
        always: bool = False,
    ) -> Result:
        if is_leaving(line) and await self.is_frozen():
            return Result(summary=Summary(status="success", session_id=self.session_id), view="detach")
        line = await self._pasted(line, False)
        options = {"views": list(views), "attended": attended, "always": always}
        return await self._call("command", Result, line=line, attachments=attachments, images=images, **options)

    async def wait(self, request_id: int) -> Summary:
        return await self._call("wait", Summary, request_id=request_id)

    async def settle(self) -> None:
        with suppress(SessionClosed):
            await self._call("settle", type(None))

    async def answer(self, question_id: str, answer: Answer) -> bool:
        return await self._call("answer", bool, question_id=question_id, answer=answer)

    async def cancel(self, waiting_id: int | None = None) -> list[str]:
        return await self._call("cancel", list[str], waiting_id=waiting_id)

    async def state(self) -> State:
        return self._seen(await self._call("state", State))

    async def draft(self) -> str:
        return await self._call("draft", str)

    async def set_draft(self, text: str) -> None:
        await self._call("set_draft", type(None), text=text)

    async def events(
        self,
        after: int | None = 0,
        *,
        session_id: str = "",
        until: int | Literal["now", "idle", "closed"] = "closed",
        whole: bool = False,
        pace: float = FRAME,
    ) -> AsyncGenerator[Batch]:
        arguments = {"after": after, "session_id": session_id, "until": until, "whole": whole, "pace": pace}
        try:
            async with aclosing((await self._opened()).stream("events", arguments)) as items:
                async for item in items:
                    batch = msgspec.json.decode(item, type=_WireBatch)
                    events = tuple(event for line in batch.events if (event := codec.decode(bytes(line))))
                    yield Batch(state=self._seen(batch.state), events=events, more=batch.more)
        except Disconnected:
            if isinstance(error := self._gone(), HostLost):
                raise error from None

    async def query(self, name: str, kind: type[T], /, **arguments: Any) -> T:
        return await self._call("query", kind, name=name, arguments=arguments)

    async def _call(self, method: str, kind: type[T], /, **arguments: Any) -> T:
        try:
            return msgspec.json.decode(await (await self._opened()).call(method, arguments), type=kind)
        except Disconnected:
            raise self._gone() from None

    async def _pasted(self, line: str, as_message: bool) -> str:
        """Read `@clipboard` here, since the host would read that of the terminal which started it."""
        if "@clipboard" not in line or (line.lstrip().startswith("!") and not as_message):
            return line
        from jace.app.pasting import with_clipboard_pasted

        return await with_clipboard_pasted(self, line)

    async def _opened(self) -> Channel:
        async with self._opening:
            if self._channel is None:
                self._channel = await Channel.over(self._connection, self._run_command)
                self._reading = asyncio.create_task(self._channel.run())
        return self._channel

    async def _leave(self, method: str) -> bool:
        if self.left_frozen:
            return True
        channel, self._left = await self._opened(), True
        assert self._reading
        try:
            self.goes_on = self.left_frozen = await self.is_frozen()
            if not self.left_frozen:
                with suppress(HostLost, SessionClosed):
                    self.goes_on = await self._call(method, bool)
            if not self.goes_on:
                await asyncio.wait([self._reading], timeout=_EXIT_SECONDS)
        finally:
            channel.close()
        await asyncio.wait([self._reading])
        return self.goes_on

    async def _run_command(self, name: str, arguments: dict[str, Any]) -> Any:
        """Run a command that needs this terminal. The host calls this for a line that came from here."""
        from jace.app.commands import run_terminal_command

        return await run_terminal_command(self, name, arguments["text"])

    def _seen(self, state: State) -> State:
        self.session_id, self.last_state = state.session_id, state
        return state

    def _gone(self) -> JaceError:
        if self._left or (self._channel and self._channel.said_goodbye):
            return SessionClosed("Session {id} has been closed.", id=self.session_id)
        from jace.app.way_back import way_back

        saved, folder = self.stored, self.last_state.status.folder if self.last_state else ""
        way = tr(
            "All that it showed is saved. To go on: {command}", command=way_back(f"--resume {self.session_id}", folder)
        )
        fix = f" {way}" if saved else ""
        return HostLost(
            tr("The session's host died, with its commands.{fix}", fix=fix), self.session_id if saved else ""
        )
