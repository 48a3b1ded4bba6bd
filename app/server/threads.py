"""The open threads. A stored session opens on demand, and an unused one is closed."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from jace.agent_core.agent import Agent
from jace.agent_core.errors import SessionError, SettingsError
from jace.agent_core.features.memory.checkpoint_writer import forget_session
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.load import load
from jace.agent_core.storage.store import Store, Stored
from jace.agent_core.text import one_line
from jace.app.server.thread import Thread

log = logging.getLogger(__name__)


class Threads:
    def __init__(self, config: Config, yes: bool) -> None:
        self.config = config
        self.store = Store(config, whole_project=False)
        self.model = ""
        """Chosen in the page, for threads that open later. It outranks the flags and variables."""
        self._yes = yes
        self._open: list[Thread] = []
        self._changing = asyncio.Lock()
        self._stopping = False

    def find(self, thread_id: str) -> Thread | None:
        return next((thread for thread in self._open if thread.id == thread_id), None)

    async def stored(self, session_id: str) -> Stored:
        """The id is matched against the project's sessions, and never joined to a path."""
        with suppress(SessionError, SettingsError):
            if (stored := await asyncio.to_thread(self.store.find, session_id)).id == session_id:
                return stored
        raise HTTPException(404, f"This project has no session {one_line(session_id, 60)!r}. /api/sessions lists them.")

    async def get(self, thread_id: str | None) -> Thread:
        """With `None`, a new one."""
        if not (thread := self.find(thread_id or "")):
            async with self._changing:
                thread = self.find(thread_id or "") or await self._start(thread_id)
        self._refuse_when_stopping()
        thread.used = time.monotonic()
        return thread

    async def delete(self, session_id: str) -> None:
        async with self._changing:
            if thread := self.find(session_id):
                await self._close(thread)
                if not thread.agent.has_turns:
                    return
            await asyncio.to_thread(self.store.delete, await self.stored(session_id))
            await asyncio.to_thread(forget_session, self.config, session_id)

    async def sweep(self) -> None:
        """Runs until it is cancelled. A thread without a turn stays, since there is no session to open it from."""
        patience = self.config.settings.server.idle_seconds
        while True:
            await asyncio.sleep(patience / 4)
            async with self._changing:
                for thread in list(self._open):
                    if thread.agent.has_turns and not thread.in_use and time.monotonic() - thread.used > patience:
                        await asyncio.shield(self._close(thread))

    async def close(self) -> None:
        self._stopping = True
        async with self._changing:
            await asyncio.gather(*map(self._close, list(self._open)))

    async def _start(self, session_id: str | None) -> Thread:
        self._refuse_when_stopping()
        if session_id is not None:
            await self.stored(session_id)
        await self._make_room()
        thread = Thread(await asyncio.to_thread(self._agent, session_id))
        self._open.append(thread)
        try:
            await thread.agent.start()
        except Exception:
            await self._close(thread)
            raise
        if self.model:
            with suppress(SettingsError):
                thread.agent.configure(thread.agent.config, self.model)
        return thread

    def _agent(self, session_id: str | None) -> Agent:
        origin = self.config.origin
        if "memory.earlier_work" not in self.config.sources:
            # The checkpoint quotes the last requests, which here are those of other threads.
            origin = replace(origin, flags={**origin.flags, "memory.earlier_work": False})
        agent = Agent(load(origin), answers="yes-or-ask" if self._yes else "ask", resume=session_id)
        agent.runner.load_features()
        return agent

    async def _make_room(self) -> None:
        if len(self._open) < (most := self.config.settings.server.open_threads):
            return
        if not (idle := [thread for thread in self._open if not thread.in_use]):
            raise HTTPException(429, f"All {most} threads are in use (server.open_threads). Try again when one ends.")
        await self._close(min(idle, key=lambda thread: thread.used))

    async def _close(self, thread: Thread) -> None:
        self._open.remove(thread)
        try:
            await thread.close()
        except Exception:
            log.exception("Thread %s did not close cleanly", thread.id)

    def _refuse_when_stopping(self) -> None:
        if self._stopping:
            raise HTTPException(503, "The server is stopping.")


async def _of_app(request: Request) -> Threads:
    threads: Threads = request.app.state.threads
    return threads


AllThreads = Annotated[Threads, Depends(_of_app)]


async def _in_path(id: str, threads: AllThreads) -> Thread:
    return await threads.get(id)


ThisThread = Annotated[Thread, Depends(_in_path)]
