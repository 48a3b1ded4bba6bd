"""Keeps the hooks in step with their files, runs those of one event together, and shows what they have to say."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import MAIN, Notice
from jace.agent_core.events.data import encode
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.hooks.settings import HookSettings
from jace.agent_core.features.hooks.table import Entry, Table
from jace.agent_core.settings.config import Config, HookFile
from jace.agent_core.settings.extension_files import written_hook_files
from jace.agent_core.settings.load import load
from jace.agent_core.settings.trust import decide
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.task_set import TaskSet
from jace.agent_core.text.language import Message, local, tr
from jace.agent_core.tools.base import RunContext

if TYPE_CHECKING:
    from jace.agent_core.features.hooks.process import Response

_MODES = {
    "ask": "default",
    "edits": "acceptEdits",
    "sandboxed": "acceptEdits",
    "auto": "bypassPermissions",
    "read-only": "plan",
}


class HookRunner:
    def __init__(self, runner: Runner, answered_late: Callable[["Response", RunContext], None]) -> None:
        """`answered_late` is called with the responses of background hooks, which nobody waits for."""
        self._runner = runner
        self._answered_late = answered_late
        self._read: tuple[Config, Table] | None = None
        self._written: tuple[HookFile, ...] = runner.config.hook_files
        self._checking = asyncio.Lock()
        self.background = TaskSet()
        self.guards_of_turn: list[Entry] = []
        """Guard hooks kept until the turn ends, so that a command which removes their file gains nothing by it."""

    @property
    def table(self) -> Table:
        """The hooks in use. They follow the settings, so trust that is given or revoked counts at once."""
        config = self._runner.config
        if self._read is None or self._read[0] is not config:
            self._read = (config, Table.of(config))
        return self._read[1]

    @property
    def has_hooks(self) -> bool:
        return bool(self.table.entries or self.guards_of_turn)

    # The files

    async def check_files(self, context: RunContext) -> str | Message:
        """Take in what has changed in the files. Returns why nothing may run, if that is so."""
        if not self._runner.config.table(HookSettings).enabled:
            return ""
        async with self._checking:
            config = self._runner.config
            if (written := written_hook_files(config.home, config.origin)) != self._written or self.table.faults:
                try:
                    await self.reload()
                    await self._ask_about_changed(context)
                except (JaceError, OSError) as error:
                    return Message("The hooks cannot be read again, so nothing runs. {error}", error=error)
                self._written = written
        if faults := self.table.faults:
            advice = Message("Nothing runs while a guard may be missing. Put it right, then go on.")
            return Message.joined("\n", [*faults, advice])
        return ""

    async def reload(self) -> None:
        """Read the hook files again, and leave all other settings as they are."""
        fresh = await asyncio.to_thread(load, self._runner.config.origin)
        config = replace(self._runner.config, hook_files=fresh.hook_files, pending=fresh.pending, trusted=fresh.trusted)
        self._runner.policy.reconfigure(config)
        self._runner.config = config

    async def _ask_about_changed(self, context: RunContext) -> None:
        config = self._runner.config
        changed = [file.path for file in config.hook_files if file.problem in self.table.faults]
        for consent in [each for each in config.pending if each.path in changed and context.asker.attended]:
            title = tr("{title} have changed. Run them?", title=consent.title)
            text = tr("{text}\n\nWith no, the work goes on without the guards in this file.", text=consent.text)
            question = Confirm(topic="trust", title=title, text=text, personal=True)
            if (answer := await context.asker.ask(question, context.emit)).by == "user":
                await asyncio.to_thread(decide, config, consent, answer.choice == "yes")
                self.guards_of_turn = [each for each in self.guards_of_turn if each.file != consent.path]
                await self.reload()

    # Running

    def entries(self, event: str, matching: str | None = None) -> list[Entry]:
        config = self._runner.config
        declined = [consent.path for consent in config.pending if consent.declined]
        kept = [
            entry for entry in self.guards_of_turn if config.table(HookSettings).enabled and entry.file not in declined
        ]
        listed = (entry for entry in (*self.table.entries, *kept) if entry.event == event)
        return [entry for entry in listed if matching is None or entry.matches(matching)]

    async def fire(
        self, event: str, context: RunContext, matching: str | None = None, **fields: Any
    ) -> list["Response"]:
        return await self.run(dict.fromkeys(self.entries(event, matching), fields), context)

    async def start(self, entries: Iterable[Entry], source: str, context: RunContext) -> list["Response"]:
        """Run start hooks, and give later commands what they export."""
        from jace.agent_core.features.hooks.process import new_env_file, take_exports

        responses: list[Response] = []
        try:
            env_file = await new_env_file(context)
            responses = await self.run({entry: {"source": source} for entry in entries}, context, env_file)
            await take_exports(env_file, context)
        except (JaceError, OSError, ValueError) as error:
            context.emit(
                Notice(
                    level="warning", text=tr("The start hooks' CLAUDE_ENV_FILE could not be used: {error}", error=error)
                )
            )
        return responses

    async def run(
        self, hooks: Mapping[Entry, dict[str, Any]], context: RunContext, env_file: str = ""
    ) -> list["Response"]:
        """Run hooks together, each with its own fields."""
        waited = []
        for entry, fields in hooks.items():
            if entry.background and entry.event != "SessionEnd":
                self.background.start(self._unwaited(entry, fields, context))
            else:
                waited.append(self._one(entry, fields, context, env_file))
        return await asyncio.gather(*waited)

    async def _unwaited(self, entry: Entry, fields: dict[str, Any], context: RunContext) -> None:
        self._answered_late(await self._one(entry, fields, context, ""), context)

    async def _one(self, entry: Entry, fields: dict[str, Any], context: RunContext, env_file: str) -> "Response":
        from jace.agent_core.features.hooks.process import failed, read_response, run_hook

        log, workspace = self._runner.log, context.workspace
        payload = {
            "session_id": log.id,
            "transcript_path": str(log.folder / LOG_FILE),
            "cwd": str(workspace.root),
            "permission_mode": _MODES[context.policy.mode],
            "hook_event_name": entry.event,
            **({} if context.agent_id == MAIN else {"agent_id": context.agent_id}),
        }
        # `./check.sh` means the same file when Jace starts in a subfolder. In a worktree it means that tree's.
        if entry.folder and entry.folder != workspace.root == context.config.root.resolve():
            workspace = self._runner.workspace(entry.folder)
        most = context.config.table(HookSettings).end_timeout if entry.event == "SessionEnd" else entry.timeout
        seconds = min(entry.timeout, most)
        try:
            ended = await run_hook(entry, encode(payload | fields) + b"\n", context, workspace, seconds, env_file)
        except (JaceError, OSError, ValueError) as error:
            response = failed(entry, Message("could not run: {error}", error=error))
        else:
            response = read_response(entry, ended, context, seconds)
        for text in filter(None, (response.failure, response.warning)):
            context.emit(Notice(level="warning", text=local(text)))
        return response
