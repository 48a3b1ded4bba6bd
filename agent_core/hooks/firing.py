"""Runs the hooks of one event together, and shows the user what they have to say."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from jace.agent_core.chores import Chores
from jace.agent_core.events import MAIN, Notice
from jace.agent_core.hooks.table import Entry, Table
from jace.agent_core.runner import Runner
from jace.agent_core.session.log import LOG_FILE
from jace.agent_core.settings.config import Config
from jace.agent_core.tools.base import RunContext

if TYPE_CHECKING:
    from jace.agent_core.hooks.response import Response

_MODES = {"ask": "default", "edits": "acceptEdits", "auto": "bypassPermissions", "read-only": "plan"}


class Firing:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._read: tuple[Config, Table] | None = None
        self.background = Chores()

    @property
    def table(self) -> Table:
        """It follows the settings, so trust that is given or revoked counts at once."""
        config = self._runner.config
        if self._read is None or self._read[0] is not config:
            self._read = (config, Table.of(config))
        return self._read[1]

    def entries(self, event: str, matching: str | None = None) -> list[Entry]:
        listed = (entry for entry in self.table.entries if entry.event == event)
        return [entry for entry in listed if matching is None or entry.matches(matching)]

    async def fire(
        self, event: str, context: RunContext, matching: str | None = None, **fields: Any
    ) -> list["Response"]:
        return await self.run(dict.fromkeys(self.entries(event, matching), fields), context)

    async def run(self, hooks: Mapping[Entry, dict[str, Any]], context: RunContext) -> list["Response"]:
        """Each hook with its own fields. A command that several files list runs once."""
        waited = []
        for entry in {entry.command: entry for entry in hooks}.values():
            running = self._one(entry, hooks[entry], context)
            if entry.background and entry.event != "SessionEnd":
                self.background.start(running)
            else:
                waited.append(running)
        return await asyncio.gather(*waited)

    async def _one(self, entry: Entry, fields: dict[str, Any], context: RunContext) -> "Response":
        from jace.agent_core.hooks.response import respond

        log = self._runner.log
        payload = {
            "session_id": log.id,
            "transcript_path": str(log.folder / LOG_FILE),
            "cwd": str(context.workspace.root),
            "permission_mode": _MODES[context.policy.mode],
            "hook_event_name": entry.event,
            **({} if context.agent_id == MAIN else {"agent_id": context.agent_id}),
        }
        most = context.config.settings.hooks.end_timeout if entry.event == "SessionEnd" else entry.timeout
        response = await respond(entry, payload | fields, context, min(entry.timeout, most))
        if response.warning:
            context.emit(Notice(level="warning", text=response.warning))
        return response
