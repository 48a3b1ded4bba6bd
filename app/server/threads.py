"""The open threads. A stored session opens on demand, and an unused one is closed."""

import argparse
import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from msgspec.structs import replace

from jace.agent_core.commands.launch import forget_session
from jace.agent_core.errors import HostLost, SessionBusy, SessionClosed, SessionError, SettingsError
from jace.agent_core.events.client import State
from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.session import Session
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.load import load
from jace.agent_core.storage.store import Store, Stored
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr
from jace.app.commands import terminal_commands
from jace.app.host.client import RemoteSession, is_frozen, join, not_answering

log = logging.getLogger(__name__)

_LIMITS = {"deny": "permissions.deny", "sandbox": "commands.sandbox", "max_cost": "limits.max_cost"}
"""The server's flags that a live session must have too, or else a request could get round them."""


@dataclass(eq=False)
class Thread:
    """An open session, and what tells when it may be closed. Its id is the session's, which a command can change."""

    session: SessionProtocol
    ping_seconds: float
    used: float = field(default_factory=time.monotonic)
    _seq: int = 0
    _streams: int = 0
    _pages: int = 0

    def in_use(self, state: State) -> bool:
        """Whether closing it would cut something short. It also counts any new event as a use."""
        if state.seq != self._seq:
            self._seq, self.used = state.seq, time.monotonic()
        return not state.idle or state.jobs or self._streams > 0

    @contextmanager
    def streaming(self) -> Iterator[None]:
        self._streams += 1
        try:
            yield
        finally:
            self._streams -= 1
            self.used = time.monotonic()

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Surrounds the stream of a page, at which a person sits."""
        self._count_pages(1)
        try:
            yield
        finally:
            self._count_pages(-1)

    def _count_pages(self, change: int) -> None:
        self._pages += change
        if isinstance(self.session, Session):  # A host counts only its terminals.
            self.session.set_in_person(self._pages > 0)


class Threads:
    def __init__(self, config: Config, yes: bool) -> None:
        self.config = config
        self.store = Store(config, whole_project=False)
        self.model = ""
        """The model chosen in the page, for threads that open later. It outranks the flags and variables."""
        self.open: list[Thread] = []
        self._yes = yes
        self._joined: set[str] = set()
        """The sessions that were last open in a host, and not here."""
        self._changing = asyncio.Lock()
        self._stopping = False

    async def states(self) -> dict[Thread, State]:
        """The open threads, but for those whose host is frozen."""
        threads = list(self.open)
        states = await asyncio.gather(*map(self._state_of, threads))
        return {thread: state for thread, state in zip(threads, states, strict=True) if state}

    async def find(self, thread_id: str | None) -> Thread | None:
        """Only the thread's own host is asked, so a frozen one holds up no other."""
        for thread in list(self.open):
            if isinstance(session := thread.session, RemoteSession):
                if session.session_id != thread_id:
                    continue
                if await session.is_frozen():
                    raise SessionBusy(not_answering(session.session_id))
            if (state := await self._state_of(thread)) and state.session_id == thread_id:
                return thread
        return None

    async def _state_of(self, thread: Thread) -> State | None:
        """A thread whose host has gone is dropped, so that its next use opens the stored session."""
        if await is_frozen(thread.session):
            return None
        try:
            return await thread.session.state()
        except (HostLost, SessionClosed):
            await self._close(thread)
            return None

    async def stored(self, session_id: str) -> Stored:
        """The stored session of that id, which is matched against the list and never joined to a path."""
        with suppress(SessionError, SettingsError):
            if (stored := await asyncio.to_thread(self.store.find, session_id)).id == session_id:
                return stored
        raise HTTPException(
            404, tr("This project has no session {id!r}. /api/sessions lists them.", id=one_line(session_id, 60))
        )

    async def get(self, thread_id: str | None, take_over: bool = True) -> Thread:
        """The thread of that id, opened if need be; with `None`, a new one.

        Without `take_over`, a session whose host has ended is left to its terminal, which opening it would lock out.
        """
        if not (thread := await self.find(thread_id) or await self._join(thread_id)):
            if not take_over and thread_id in self._joined:
                raise HTTPException(
                    503, tr("This session's host has ended. Resume it in a terminal, or send a message.")
                )
            async with self._changing:
                thread = await self.find(thread_id) or await self._start(thread_id)
        self._refuse_when_stopping()
        thread.used = time.monotonic()
        return thread

    async def delete(self, session_id: str) -> None:
        async with self._changing:
            if thread := await self.find(session_id):
                turns = (await thread.session.state()).turns
                await self._close(thread)
                if not turns:
                    return
            await asyncio.to_thread(self.store.delete, await self.stored(session_id))
            await asyncio.to_thread(forget_session, self.config, session_id)

    async def sweep(self) -> None:
        """Close idle threads until cancelled. One without a turn stays, since it has no session to reopen."""
        idle_seconds = self.config.settings.server.idle_seconds
        while True:
            await asyncio.sleep(idle_seconds / 4)
            async with self._changing:
                for thread, state in (await self.states()).items():
                    if not thread.in_use(state) and time.monotonic() - thread.used > idle_seconds and state.turns:
                        await asyncio.shield(self._close(thread))

    async def close(self) -> None:
        self._stopping = True
        async with self._changing:
            await asyncio.gather(*map(self._close, list(self.open)))

    async def _join(self, session_id: str | None) -> Thread | None:
        """Join the stored session if it is live. No lock is held while its host is waited for."""
        if session_id is None:
            return None
        self._refuse_when_stopping()
        await self.stored(session_id)
        origin = self.config.origin
        limits = argparse.Namespace(**{flag: origin.flags.get(key) for flag, key in _LIMITS.items()})
        if not (session := await asyncio.to_thread(join, origin.default_home, session_id, limits)):
            return None
        joined = Thread(session, self.config.settings.server.ping_seconds)
        try:
            await session.mark_as_server()
            await session.start()
            async with self._changing:
                if thread := await self.find(session_id):
                    return thread
                self._refuse_when_stopping()
                await self._make_room()
                self.open.append(joined)
                self._joined.add(session_id)
                return joined
        finally:
            if joined not in self.open:
                await self._close(joined)

    async def _start(self, session_id: str | None) -> Thread:
        self._refuse_when_stopping()
        await self._make_room()
        thread = await asyncio.to_thread(self._create, session_id)
        self.open.append(thread)
        self._joined -= {session_id}
        try:
            await thread.session.start()
        except Exception:
            await self._close(thread)
            raise
        await self._give_model(thread)
        return thread

    async def choose_model(self, name: str) -> None:
        """Use it in the threads that open later, and in those that have none."""
        self.model = name
        for thread, state in (await self.states()).items():
            if not state.status.model:
                await self._give_model(thread)

    async def _give_model(self, thread: Thread) -> None:
        if self.model:
            with suppress(SettingsError):
                await thread.session.query("use_model", type(None), name=self.model, save=False)

    def _create(self, session_id: str | None) -> Thread:
        origin = self.config.origin
        if "memory.earlier_work" not in self.config.sources:
            # The checkpoint quotes the last requests, which here are those of other threads.
            origin = replace(origin, flags={**origin.flags, "memory.earlier_work": False})
        config = load(origin)
        session = Session.create(
            config, answers="yes-or-ask" if self._yes else "ask", resume=session_id, commands=terminal_commands(config)
        )
        session.preload()
        return Thread(session, config.settings.server.ping_seconds)

    async def _make_room(self) -> None:
        if len(self.open) < (most := self.config.settings.server.open_threads):
            return
        if not (idle := [thread for thread, state in (await self.states()).items() if not thread.in_use(state)]):
            raise HTTPException(
                429, tr("All {most} threads are in use (server.open_threads). Try again when one ends.", most=most)
            )
        await self._close(min(idle, key=lambda thread: thread.used))

    async def _close(self, thread: Thread) -> None:
        self.open = [other for other in self.open if other is not thread]
        try:
            await thread.session.detach()
        except Exception:
            log.exception("A thread did not close cleanly")

    def _refuse_when_stopping(self) -> None:
        if self._stopping:
            raise HTTPException(503, tr("The server is stopping."))


async def _of_app(request: Request) -> Threads:
    threads: Threads = request.app.state.threads
    return threads


AllThreads = Annotated[Threads, Depends(_of_app)]


async def _in_path(id: str, threads: AllThreads) -> Thread:
    return await threads.get(id)


ThisThread = Annotated[Thread, Depends(_in_path)]
