"""Serves one session to its clients, and decides when it ends."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec.structs import replace

from jace.agent_core.commands.command import Outcome
from jace.agent_core.errors import JaceError, SessionBusy
from jace.agent_core.events import ReasoningDelta, TextDelta
from jace.agent_core.events.client import CommandInfo
from jace.agent_core.events.data import encode
from jace.agent_core.events.questions import Answer, Choice, Option
from jace.agent_core.llm.client import preload
from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.session import ClientCommand, Session
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import marked, tr
from jace.app import launch
from jace.app.commands import terminal_commands
from jace.app.host import registry, transport
from jace.app.host.greeting import Failure, Greeting
from jace.app.host.unsent import Unsent
from jace.app.host.wire import Channel, Disconnected, is_leaving
from jace.app.signals import on_signals

log = logging.getLogger(__name__)

DETACH = CommandInfo(name="detach", summary=marked("Leave, and let the work go on"), topic="Sessions")
T = TypeVar("T")

_WATCH_SECONDS = 0.1
_TASKS_SECONDS = 1
"""How often it looks for background tasks, which begin and end without an event."""
_GOODBYE_SECONDS = 1
_HELLO_SECONDS = 10
_RENEW_SECONDS = 3600
"""Systems clear files in /tmp that have not been touched for days."""
_CALLS = frozenset(name for name in vars(SessionProtocol) if not name.startswith("_"))
_CALLER: ContextVar[Channel] = ContextVar("caller")
"""The client whose call is being served. The tasks that the call starts inherit it."""
_hints = cache(get_type_hints)


class Host:
    """Holds a session, which lasts while it has a client or work to do."""

    def __init__(
        self, config: Config, flags: dict[str, Any], resume: str | None, has_tasks: Callable[[], bool]
    ) -> None:
        """Open the session. A client that joins must not contradict `flags`.

        `has_tasks` says whether this process runs work that belongs to no session, such as a queued task.
        """
        self._config, self._flags, self._has_tasks = config, flags, has_tasks
        self._home = config.origin.default_home
        self._session = Session.create(
            config,
            answers="yes-or-ask" if flags.get("yes") else "ask",
            resume=resume,
            commands=self._commands(),
            live_sessions=partial(registry.statuses, self._home),
        )
        self._clients: set[Channel] = set()
        """Those that have not detached."""
        self._servers: set[Channel] = set()
        """Those that stand for no terminal."""
        self._leaving: set[Channel] = set()
        """Those whose last command was to leave."""
        self._exits = 0
        """How many of the running commands are to leave, which is no work to ask about."""
        self._exit_question: asyncio.Task[Answer] | None = None
        self._unsent = Unsent(config)
        self._drafting: Channel | None = None
        """The client that set the draft."""
        self._taken_back: list[str] = []
        """Messages that are on their way from the inbox to a client's draft."""
        self._connections: dict[Channel, socket.socket] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._changed, self._ending, self._closed = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._entry: registry.Entry | None = None
        self._listener: transport.Listener | None = None

    async def run(self, first_client: socket.socket) -> None:
        """Serve until the session ends."""
        on_signals(lambda _: self._ending.set(), "SIGTERM", "SIGINT")
        on_signals(lambda _: None, "SIGHUP")
        try:
            await self._session.set_draft(self._unsent.take_over((await self._session.state()).session_id))
            self._starting = self._spawn(self._start())
            await self._admit(first_client)
            await self._listen()
            self._spawn(self._watch())
            self._spawn(self._supervise())
            self._spawn(self._watch_tasks())
            self._spawn(self._renew())
            await self._ending.wait()
        finally:
            await self._close()

    async def _start(self) -> None:
        try:
            await self._session.start()
            await asyncio.to_thread(preload)
        finally:
            launch.settle()

    # Clients

    async def _listen(self) -> None:
        try:
            transport.socket_folder(create=True)
            self._listener = await transport.listen(registry.address_of(os.getpid()))
        except (JaceError, OSError) as error:
            text = tr("No other terminal can join this session, and it ends with this one. {error}", error=error)
            await self._session.query("notice", type(None), text=text, level="warning")
            return
        await self._publish()
        self._accepting = self._spawn(self._accept(self._listener))

    async def _accept(self, listener: transport.Listener) -> None:
        while True:
            try:
                self._spawn(self._greet(await listener.accept()))
            except OSError:
                log.exception("Cannot accept a client")
                await asyncio.sleep(1)

    async def _greet(self, connection: socket.socket) -> None:
        """Admit a client that names this session. A check that the host is alive names none."""
        try:
            async with asyncio.timeout(_HELLO_SECONDS):
                wanted = (await asyncio.get_running_loop().sock_recv(connection, 1024)).strip()
            if wanted:
                await asyncio.to_thread(transport.check_peer, connection)
                if wanted == (await self._session.state()).session_id.encode():
                    return await self._admit(connection)
        except JaceError as error:
            with suppress(OSError):
                connection.sendall(encode(Greeting(failure=Failure.of(SessionBusy(error)))) + b"\n")
        except OSError:
            pass
        return connection.close()

    async def _admit(self, connection: socket.socket) -> None:
        greeting = Greeting(
            session_id=(await self._session.state()).session_id,
            front_end=self._config.settings.ui.front_end,
            home=registry.home_key(self._home),
        )
        channel: Channel = await Channel.over(connection, lambda *call: self._serve(channel, *call))
        if self._ending.is_set():
            channel.close()
            return
        channel.greet(greeting)
        self._connections[channel] = connection
        self._clients.add(channel)
        self._note_clients()
        self._spawn(self._read(channel))

    async def _read(self, channel: Channel) -> None:
        try:
            await channel.run()
        finally:
            del self._connections[channel]
            self._drop(channel)

    def _drop(self, channel: Channel) -> None:
        self._clients.discard(channel)
        self._servers.discard(channel)
        self._leaving.discard(channel)
        self._note_clients()
        self._changed.set()

    def _note_clients(self) -> None:
        self._session.set_watched(bool(self._clients))
        self._session.set_in_person(bool(self._clients - self._servers))

    async def _serve(self, channel: Channel, method: str, arguments: dict[str, Any]) -> Any:
        if method == "mark_as_server":
            self._servers.add(channel)
            return self._note_clients()
        if method not in _CALLS:
            raise JaceError("A session has no call {method!r}.", method=method)
        _CALLER.set(channel)
        if method in ("close", "detach"):
            self._drop(channel)
            if method == "detach" and await self._goes_on():
                return True
            self._ending.set()
            await self._closed.wait()
            return False
        if method == "query":
            return await self._session.query(arguments["name"], object, **arguments["arguments"])
        types = _hints(getattr(Session, method))
        typed = {key: msgspec.convert(value, types[key]) for key, value in arguments.items()}
        if method == "start":
            await asyncio.shield(self._starting)
        work = getattr(self._session, method)(**typed)
        if method == "events":
            return work
        leaves = method == "command" and is_leaving(typed["line"])
        if method in ("send", "command"):
            (self._leaving.add if leaves else self._leaving.discard)(channel)
        self._exits += leaves
        try:
            result = await work
        finally:
            self._exits -= leaves
        if method == "set_draft":
            self._drafting, self._taken_back = channel, []
        elif method == "cancel":
            self._taken_back += result
        elif method == "send" and channel is self._drafting:
            # A client sets the draft a little late, so it would be kept beside the message that it became.
            if typed["line"].strip().startswith((await self._session.draft()).strip()):
                await self._session.set_draft("")
            self._taken_back = []
        if method in ("send", "command", "set_draft"):
            await self._keep_unsent()
        if method == "command":
            await self._publish()
        return result

    async def _keep_unsent(self) -> None:
        if not self._closed.is_set():
            texts = [*self._taken_back, *self._session.unlogged(), await self._session.draft()]
            self._unsent.keep((await self._session.state()).session_id, texts)

    # Commands that concern a client

    def _commands(self) -> list[ClientCommand]:
        leave = CommandInfo(
            name="exit",
            summary=marked("Leave; --continue picks the session up again"),
            aliases=("quit",),
            topic="Basics",
        )
        return [
            *(replace(each, run=partial(_in_client, each.info.name)) for each in terminal_commands(self._config)),
            ClientCommand(DETACH, self._detach, tuple),
            ClientCommand(leave, self._exit, tuple),
        ]

    async def _detach(self, *_: object) -> Outcome:
        if not self._listener:
            raise JaceError("This session has no socket, so nothing could join it again. Its first notice says why.")
        return Outcome(action="detach")

    async def _exit(self, *_: object) -> Outcome:
        """Have the client close the session, or only leave it if others watch or the user wants the work to go on."""
        state = await self._session.state()
        work = {
            tr("This session is not saved yet, and is lost if you exit"): state.unsaved,
            tr("A turn is still running"): state.busy,
            tr("A background job is still running"): state.jobs,
            tr("A background task is still running"): self._has_tasks(),
            tr("A command is still running"): state.commands > max(1, self._exits),
        }
        if not (self._listener and (running := next(filter(work.get, work), ""))):
            return Outcome(action="detach" if len(self._clients) > 1 else "exit")
        options = (
            Option(value="exit", label=tr("Stop it and exit")),
            Option(value="detach", label=tr("Leave it running"), note=tr("--continue joins it again")),
        )
        # Clients that leave together get one question.
        if not self._exit_question or self._exit_question.done():
            question = Choice(topic="exit", title=running, options=options)
            self._exit_question = self._spawn(self._session.ask(question))
        answer = await self._exit_question
        return Outcome(action=answer.text if answer.choice == "yes" and answer.text in ("exit", "detach") else "")

    # Lifetime

    async def _watch(self) -> None:
        async for batch in self._session.events(None, pace=_WATCH_SECONDS):
            if batch.events and all(isinstance(event, TextDelta | ReasoningDelta) for event in batch.events):
                continue
            await self._keep_unsent()
            await self._publish()
            self._changed.set()

    async def _watch_tasks(self) -> None:
        while self._entry:
            await asyncio.sleep(_TASKS_SECONDS)
            await self._publish()

    async def _supervise(self) -> None:
        while await self._is_needed():
            # A command or a task may end without an event.
            polling = not self._clients and (self._has_tasks() or (await self._session.state()).commands)
            with suppress(TimeoutError):
                async with asyncio.timeout(_WATCH_SECONDS if polling else None):
                    await self._changed.wait()
            self._changed.clear()
        self._ending.set()

    async def _renew(self) -> None:
        while self._entry:
            await asyncio.sleep(_RENEW_SECONDS)
            with suppress(JaceError, OSError):
                registry.publish(self._entry)
                os.utime(self._entry.address)

    async def _goes_on(self) -> bool:
        """Whether the session outlasts a client that has detached. Others that are leaving too get a moment."""
        if self._clients and self._clients <= self._leaving:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ending.wait(), _GOODBYE_SECONDS)
        return not self._ending.is_set() and await self._is_needed()

    async def _is_needed(self) -> bool:
        """Whether it has a client, or work that one could come back to. A command's own question is no such work."""
        if self._clients or not self._listener:
            return bool(self._clients)
        state = await self._session.state()
        for asked in state.questions:
            if isinstance(asked.question, Choice) and asked.question.topic == "exit":
                await self._session.answer(asked.id, Answer(choice="no", by="nobody"))
        return state.busy or state.jobs or state.unsaved or self._has_tasks() or state.commands > len(state.questions)

    async def _publish(self) -> None:
        if not self._listener or self._ending.is_set():
            return
        state = await self._session.state()
        entry = registry.Entry(
            version=self._entry.version if self._entry else registry.own_version(),
            pid=os.getpid(),
            home=registry.home_key(self._home),
            flags=self._flags,
            id=state.session_id,
            project=state.status.folder,
            title=state.title,
            status="running" if state.activity == "idle" and self._has_tasks() else state.activity,
        )
        if entry != self._entry:
            with suppress(JaceError, OSError):
                registry.publish(entry)
                self._entry = entry

    async def _close(self) -> None:
        self._ending.set()
        try:
            if self._listener:
                self._accepting.cancel()
                registry.remove(self._listener.address)
                await asyncio.wait([self._accepting])
                self._listener.close()
            self._taken_back += await self._session.cancel()
        finally:
            try:
                await self._session.close()
            finally:
                await self._keep_unsent()
                self._unsent.close()
                self._closed.set()
                for connection in self._connections.values():
                    # This copy closes with the process, which is how a client learns that it has exited.
                    socket.dup(connection.fileno())
                await asyncio.gather(*(channel.finish(_GOODBYE_SECONDS) for channel in self._connections))

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task


async def _in_client(name: str, _: SessionProtocol, text: str) -> Outcome:
    """Run a command in the client that typed it."""
    try:
        return msgspec.json.decode(await _CALLER.get().call(name, {"text": text}), type=Outcome)
    except Disconnected:
        return Outcome()
