"""One agent's edits in one server's files, from when they are made until their errors are told."""

import asyncio
import logging
from pathlib import Path

from jace.agent_core.events import Notice, Reminder
from jace.agent_core.features.language_servers.comparison import Findings, compare
from jace.agent_core.features.language_servers.protocol import Lost
from jace.agent_core.features.language_servers.report import report
from jace.agent_core.features.language_servers.server import Server
from jace.agent_core.features.language_servers.sources import MOST_BYTES, stamps
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.builtin.file_change import Plan

_TOPIC = "errors"


class Watch:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.task: asyncio.Task[Findings | None] | None = None
        """The comparison that is running, or whose findings are not told yet."""
        self.is_late = False
        """Whether a step has gone on without the findings."""
        self._before: dict[Path, bytes | None] = {}
        """The edited files, as they were when the model last heard of their errors."""
        self._at_first: dict[Path, bytes | None] = {}
        self._edits = self._compared = 0
        self._is_broken = False
        self._told_missing: set[str] = set()

    @property
    def is_due(self) -> bool:
        """Whether there are edits to check. After a syntax error they wait for the next, since it causes others."""
        return bool(self._before) and not self._is_broken and not self.server.problem

    def begin_turn(self) -> None:
        self._at_first = dict(self._before)

    def add(self, plan: Plan, begins_batch: bool) -> None:
        self._edits += 1
        self._is_broken = plan.broken or (self._is_broken and not begins_batch)
        if len(plan.before or b"") <= MOST_BYTES:
            self._before.setdefault(plan.path, plan.before)
            self._at_first.setdefault(plan.path, plan.before)

    def start(self, context: RunContext) -> None:
        if self.task is None and self.is_due:
            self.task = asyncio.create_task(self._compare(context))

    def tell(self, context: RunContext) -> bool:
        """Tell the model and the user what was found, if it still holds. Returns whether there was anything."""
        if not (self.task and self.task.done()):
            return False
        task, self.task = self.task, None
        found = task.result()
        if found and (self._compared != self._edits or stamps(found.stamps) != found.stamps):
            self.start(context)
            return False
        is_late, self.is_late, self._before = self.is_late, False, {}
        if found is None:
            return False
        missing = [name for name in dict.fromkeys(found.missing) if name not in self._told_missing]
        self._told_missing.update(missing)
        if text := report(self.server.name, found.errors, missing, is_late, context):
            context.emit(Reminder(topic=_TOPIC, text=str(text)))
            context.emit(Notice(level="warning", text=text.local))
        return bool(text)

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()
        self.task, self._before = None, {}

    async def _compare(self, context: RunContext) -> Findings | None:
        """Compare until no edit has come in between. A server that ends meanwhile is started again, a few times."""
        while not self.server.problem:
            self._compared = self._edits
            try:
                found = await compare(self.server, dict(self._before), dict(self._at_first), context)
            except Lost:
                continue
            except Exception:  # The edits are made, and the turn must go on.
                logging.getLogger(__name__).exception("%s could not check the edits", self.server.name)
                return None
            if self._compared == self._edits or self._is_broken:
                return found
        return None
