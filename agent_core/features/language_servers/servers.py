"""The language servers of a session, and the edits that wait for them."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from jace.agent_core.features.language_servers import consent
from jace.agent_core.features.language_servers.languages import Language, Program, language_of, programs_for, top_of
from jace.agent_core.features.language_servers.protocol import Lost
from jace.agent_core.features.language_servers.server import Server
from jace.agent_core.features.language_servers.watch import Watch
from jace.agent_core.task_set import TaskSet
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.builtin.file_change import Plan
from jace.agent_core.workspace.shell import environment

STEP_SECONDS = 1.8
"""How long one step waits for the servers."""
_MOST_RUNNING = 4
_IDLE_SECONDS = 900


class Servers:
    def __init__(self) -> None:
        self.all: dict[tuple[Language, Path, Path], Server] = {}
        """By language, workspace and top folder."""
        self._programs: dict[Language, list[Program]] = {}
        self._watches: dict[str, dict[Server, Watch]] = {}
        self._users: dict[Server, set[str]] = {}
        """The agents that have asked for each."""
        self._batches: set[Watch] = set()
        """Those that have an edit from the reply that is running."""
        self._waited: dict[str, float] = {}
        self._tasks = TaskSet()
        self._asking = asyncio.Lock()
        self._warmed: set[tuple[str, Path, str]] = set()
        """Each agent, folder and ending that a read has had in this turn. Finding a server would slow every read."""
        self._idle: asyncio.TimerHandle | None = None

    def server_for(self, path: Path, context: RunContext) -> Server | None:
        """The server of a file in the workspace, if one is installed. This does not start it."""
        root = context.workspace.root
        if not (path.is_relative_to(root) and (language := language_of(path))):
            return None
        if language not in self._programs:
            self._programs[language] = programs_for(language, environment(context.config), context.config.root)
        key = (language, root, top_of(path, language, root))
        if key not in self.all and self._programs[language]:
            self.all[key] = Server(language, self._programs[language], key[2])
        if server := self.all.get(key):
            self._users.setdefault(server, set()).add(context.agent_id)
        return server

    async def warm(self, path: Path, context: RunContext) -> None:
        """Start a file's server in the background, as an edit is likely to follow."""

        async def start(server: Server) -> None:
            with suppress(Lost):
                async with server.in_use(context):
                    pass
            self.trim()

        if (kind := (context.agent_id, path.parent, path.suffix)) in self._warmed:
            return
        self._warmed.add(kind)
        server = self.server_for(path, context)
        if server and not (server.is_running or server.is_busy) and await consent.is_given(context):
            self._tasks.start(start(server))

    async def allowed(self, servers: Iterable[Server], context: RunContext) -> bool:
        """Whether servers may run. Agents that work side by side share one question."""
        async with self._asking:
            return await consent.is_given(context) or await consent.ask_once(servers, context)

    def edited(self, plans: Iterable[Plan], context: RunContext) -> None:
        for plan in plans:
            if (server := self.server_for(plan.path, context)) and context.policy.may_read(str(plan.path)):
                watch = self._watches.setdefault(context.agent_id, {}).setdefault(server, Watch(server))
                watch.add(plan, begins_batch=watch not in self._batches)
                self._batches.add(watch)

    def begin_turn(self) -> None:
        self._warmed.clear()
        for watches in self._watches.values():
            for watch in watches.values():
                watch.begin_turn()

    def begin_step(self, context: RunContext) -> None:
        self._waited[context.agent_id] = 0
        for watch in self._watches.get(context.agent_id, {}).values():
            watch.tell(context)

    async def report(self, context: RunContext, at_stop: bool) -> bool:
        """Check an agent's edits, and wait a little for the findings. Returns whether the model was told of any."""
        self._batches -= {*self._watches.get(context.agent_id, {}).values()}
        watches = [watch for watch in self._watches.get(context.agent_id, {}).values() if watch.is_due]
        if not watches:
            return False
        if at_stop and not await self.allowed([watch.server for watch in watches], context):
            self.forget_edits(context.agent_id)
            return False
        if not (at_stop or await consent.is_given(context)):
            return False
        told, began = False, time.monotonic() - self._waited.get(context.agent_id, 0)
        while True:
            for watch in watches:
                watch.start(context)
                told |= watch.tell(context)
            # A server that is still at work from an earlier step is not waited for at every step.
            awaited = [watch.task for watch in watches if watch.task and (at_stop or not watch.is_late)]
            if not awaited or (left := STEP_SECONDS - (time.monotonic() - began)) <= 0:
                break
            await asyncio.wait(awaited, timeout=left)
        self._waited[context.agent_id] = time.monotonic() - began
        for watch in watches:
            watch.is_late = watch.task is not None
        self.trim()
        return told

    def trim(self) -> None:
        """Stop the servers that were used longest ago, if there are many, and those that have long been idle."""
        running = sorted((each for each in self.all.values() if each.is_running), key=lambda each: -each.last_used)
        for rank, server in enumerate(running):
            if not server.is_busy and (rank >= _MOST_RUNNING or time.monotonic() - server.last_used >= _IDLE_SECONDS):
                server.stop()
        if self._idle:
            self._idle.cancel()
        if any(server.is_running or server.is_busy for server in self.all.values()):
            self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.trim)

    def forget_edits(self, agent_id: str = "") -> None:
        """Drop the edits that an agent, or every agent, has not been told about."""
        for each in [agent_id] if agent_id else list(self._watches):
            for watch in self._watches.pop(each, {}).values():
                watch.cancel()

    def agent_ended(self, agent_id: str, home: Path) -> None:
        """Forget a child agent's edits, and stop the servers that it alone used outside the `home` workspace."""
        self.forget_edits(agent_id)
        for key, server in list(self.all.items()):
            self._users[server].discard(agent_id)
            if key[1] != home and not self._users[server]:
                del self.all[key], self._users[server]
                server.close()

    async def reset(self) -> None:
        """Stop all servers, and forget what was found, so that the next use begins afresh."""
        self.forget_edits()
        for server in self.all.values():
            server.close()
        self.all, self._users, self._programs = {}, {}, {}
        self.trim()
        await self._tasks.stop()
