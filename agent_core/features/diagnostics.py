"""After a write: runs the user's formatter and linter, and tells the model about new syntax errors."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from jace.agent_core.errors import ToolError
from jace.agent_core.features.feature import Feature
from jace.agent_core.settings.sections.tools import PATH, command_words
from jace.agent_core.text import count, one_line, printable
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.builtin.write import Written, diff_display
from jace.agent_core.tools.calls import Call
from jace.agent_core.workspace import files
from jace.agent_core.workspace.diffs import Diff, unified
from jace.agent_core.workspace.encoding import decode, readable
from jace.agent_core.workspace.globs import matcher
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.syntax import Unchecked, language_of, new_faults

_LISTED = 10
_NOTE_CHARACTERS = 4000


class Diagnostics(Feature):
    async def after_tool(self, call: Call, result: ToolResult, context: RunContext) -> ToolResult:
        if not isinstance(result, Written):
            return result
        check = _Check(result, context)
        await check.format()
        await check.parse()
        await check.run("linter", context.config.settings.tools.linters)
        return check.result


class _Check:
    """Each step adds to `result`. None fails it, because the write itself has happened."""

    def __init__(self, result: Written, context: RunContext) -> None:
        self.result = result
        self._context = context
        self._path = result.path
        self._name = context.workspace.name(result.path)
        self._may_quote = context.policy.may_read(str(result.path))

    async def format(self) -> None:
        settings, workspace = self._context.config.settings.tools, self._context.workspace
        if not _commands(settings.formatters, self._name, self._path):
            return
        written = self.result.after
        try:
            async with workspace.lock(self._path), files.locked(self._path):
                # Someone else's change must not pass for the formatter's, which the model may overwrite.
                if await asyncio.to_thread(files.load, self._path, self._name, settings.edit_bytes) != written:
                    return
                await self.run("formatter", settings.formatters)
                now = await asyncio.to_thread(files.load, self._path, self._name, settings.edit_bytes)
            if now is None:
                raise ToolError(f"{self._name} is gone.")
            if now == written:
                return
            formatting = await asyncio.to_thread(self._diff, written, now)
            whole = await asyncio.to_thread(self._diff, self.result.before, now)
        except (ToolError, OSError) as error:
            self._note(f"The formatter's result cannot be read. {error}")
            return
        seen = dict.fromkeys(self.result.seen, files.digest(now))
        workspace.remember(files.digest(now), now)
        verb = self.result.display.verb if self.result.display else "Write"
        self.result = replace(self.result, after=now, seen=seen, display=diff_display(verb, self._name, whole))
        self._note("The formatter then changed the file.", formatting.body, "formatted")

    async def parse(self) -> None:
        context, settings = self._context, self._context.config.settings.tools
        if not settings.syntax_check:
            return
        before, after = await asyncio.to_thread(lambda: (self._text(self.result.before), self._text(self.result.after)))
        if not (language := await asyncio.to_thread(language_of, self._path, after)):
            return
        try:
            environ = environment(context.config)
            faults = await new_faults(context.workspace, language, before, after, environ, settings.syntax_timeout)
        except (Unchecked, OSError) as error:
            self._note(f"The file was not parsed: {error}.")
            return
        if faults:
            rows = [
                f"{self._name}:{fault.line}: {one_line(fault.message)}\n    {one_line(fault.source, 160)}"
                for fault in faults[:_LISTED]
            ]
            if language in ("c", "cpp", "header"):
                rows.append("Macros are not expanded. If one is the cause, leave the code as it is.")
            errors = count(len(faults), "new syntax error")
            self._note(f"The file was written, but has {errors}.", "\n".join(rows), errors)

    async def run(self, role: str, table: Mapping[str, str]) -> None:
        context, seconds = self._context, self._context.config.settings.tools.formatter_timeout
        for words in _commands(table, self._name, self._path):
            program = f"The {role} {Path(words[0]).name}"
            try:
                finished = await context.workspace.run(words, environment(context.config), seconds=seconds)
            except OSError as error:
                self._note(f"{program}, from tools.{role}s, cannot run: {error.strerror}.", badge=f"no {role}")
                continue
            said = printable(await asyncio.to_thread(readable, (finished.output + finished.errors)[:100_000])).strip()
            if finished.code is None:
                self._note(f"{program} was stopped after {seconds:g} s.", said, f"{role} timed out")
            elif finished.code:
                self._note(f"{program} ended with exit {finished.code}.", said, f"{role} exit {finished.code}")
            elif said and role == "linter":
                self._note(f"{program} passed.", said)

    def _text(self, data: bytes | None) -> str:
        return decode(data, self._name)[0] if data else ""

    def _diff(self, before: bytes | None, after: bytes) -> Diff:
        return unified(self._text(before), self._text(after))

    def _note(self, text: str, quote: str = "", badge: str = "") -> None:
        room = self._context.room(_NOTE_CHARACTERS)
        if quote and self._may_quote:
            text += f"\n{quote[:room]}" + "\n[The rest is left out.]" * (len(quote) > room)
        display = self.result.display
        if badge and display:
            display = structs.replace(display, note=f"{display.note} · {badge}")
        self.result = replace(self.result, text=f"{self.result.text}\n{text}", display=display)


def _commands(table: Mapping[str, str], name: str, path: Path) -> list[list[str]]:
    """The path is absolute, so that no program takes it for an option."""
    return [
        [word.replace(PATH, str(path)) for word in command_words(command)]
        for pattern, command in table.items()
        if command.strip() and matcher(pattern)(name.split("/"))
    ]
