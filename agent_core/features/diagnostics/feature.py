"""After a write: runs the user's formatter and linter, and tells the model about new syntax errors."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.engine.feature import Feature
from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.settings.core_tables import PATH, command_words
from jace.agent_core.text import one_line, printable, some
from jace.agent_core.text.decoding import readable
from jace.agent_core.text.language import Message, marked
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.builtin.file_change import Plan, Written, diff_display, joined
from jace.agent_core.tools.calls import Call
from jace.agent_core.workspace import files, notebooks
from jace.agent_core.workspace.diffs import Diff, unified
from jace.agent_core.workspace.encoding import decode
from jace.agent_core.workspace.globs import matcher
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.syntax import Change, Fault, language_of, new_faults

_LISTED = 10
_NOTE_CHARACTERS = 4000
_ALL_QUOTES_CHARACTERS = 12_000


class Diagnostics(Feature):
    async def after_tool(self, call: Call, result: ToolResult, context: RunContext) -> ToolResult:
        if not isinstance(result, Written):
            return result
        checks = [_Check(plan, context) for plan in result.plans]
        for check in checks:
            await check.format()
        if context.config.settings.tools.syntax_check:
            await _parse(checks, context)
        for check in checks:
            await check.run(marked("linter"), context.config.settings.tools.linters)
        plans = tuple(check.plan for check in checks)
        display, seen = joined([plan.display for plan in plans]), dict(result.seen)
        if display.files and (badges := dict.fromkeys(badge for check in checks for badge in check.badges)):
            display = _with_badges(display, badges)
        for plan, written in zip(plans, result.plans, strict=True):
            if plan.known and plan.after is not written.after:
                seen[plan.path] = files.digest(plan.after)
                context.workspace.remember(seen[plan.path], plan.after)
        text = "\n".join([result.text, *_notes(checks, context)])
        return replace(result, text=text, display=display, seen=seen, plans=plans)


async def _parse(checks: list["_Check"], context: RunContext) -> None:
    changes = await asyncio.to_thread(lambda: {check: change for check in checks if (change := check.change())})
    environ, seconds = environment(context.config), context.config.settings.tools.syntax_timeout
    try:
        verdicts = await new_faults(context.workspace, list(changes.values()), environ, seconds)
    except OSError as error:
        verdicts = [str(error)] * len(changes)
    for (check, change), verdict in zip(changes.items(), verdicts, strict=True):
        check.parsed(change.language, verdict)


def _with_badges(display: Display, badges: Iterable[Message]) -> Display:
    note = Message.both(display.in_english().note, display.note)
    return display.worded(note=Message.joined(" · ", [note, *badges]))


def _notes(checks: list["_Check"], context: RunContext) -> Iterator[str]:
    """The checks' notes for the model. What holds for several files is said once, and quotes share one limit."""
    names: dict[tuple[str, str], list[str]] = {}
    for check in checks:
        for note in check.notes:
            names.setdefault(note, []).append(check.plan.display.path)
    quotes = sum(bool(quote) for _, quote in names) or 1
    room = min(context.room(_NOTE_CHARACTERS), context.room(_ALL_QUOTES_CHARACTERS) // quotes)
    for (text, quote), about in names.items():
        yield f"{some(about, _LISTED)}: {text}" if len(checks) > 1 else text
        if quote:
            yield quote[:room] + ("\n[The rest is left out.]" if len(quote) > room else "")


class _Check:
    """The checks of one file. None fails the call, because the write itself has happened."""

    def __init__(self, plan: Plan, context: RunContext) -> None:
        self.plan = plan
        self.notes: list[tuple[str, str]] = []
        """Notes for the model, each with what it quotes."""
        self.badges: list[Message] = []
        self._context = context
        self._path, self._name = plan.path, plan.display.path
        self._may_quote = context.policy.may_read(str(plan.path))

    async def format(self) -> None:
        settings, workspace = self._context.config.settings.tools, self._context.workspace
        if not _commands(settings.formatters, self._name, self._path):
            return
        written = self.plan.after
        try:
            async with workspace.lock(self._path), files.locked(self._path):
                # Someone else's change must not pass for the formatter's, which the model may overwrite.
                if await asyncio.to_thread(files.load, self._path, self._name, settings.edit_bytes) != written:
                    return
                await self.run(marked("formatter"), settings.formatters)
                now = await asyncio.to_thread(files.load, self._path, self._name, settings.edit_bytes)
            if now is None:
                raise ToolError("{name} is gone.", name=self._name)
            if now == written:
                return
            formatting = await asyncio.to_thread(self._diff, written, now)
            whole = await asyncio.to_thread(self._diff, self.plan.before, now)
        except (ToolError, OSError) as error:
            self._note(f"The formatter's result cannot be read. {error}")
            return

        display = diff_display(self.plan.display.verb, self._name, whole)
        self.plan = replace(self.plan, after=now, display=_with_badges(display, self.badges))
        self._note("The formatter then changed the file.", formatting.body, Message("formatted"))

    def change(self) -> Change | None:
        """What there is to parse."""
        language = language_of(self._path, after := self._text(self.plan.after))
        return Change(language, self._text(self.plan.before), after) if language else None

    def parsed(self, language: str, faults: list[Fault] | str) -> None:
        if isinstance(faults, str):
            self._note(f"The file was not parsed: {faults}.")
        elif faults:
            self.plan = replace(self.plan, broken=True)
            rows = [
                f"{self._name}:{fault.line}: {one_line(fault.message)}\n    {one_line(fault.source, 160)}"
                for fault in faults[:_LISTED]
            ]
            if language in ("c", "cpp", "header"):
                rows.append("Macros are not expanded. If one is the cause, leave the code as it is.")
            errors = Message.plural("{n} new syntax error", "{n} new syntax errors", len(faults))
            self._note(f"The file was written, but has {errors}.", "\n".join(rows), errors)

    async def run(self, role: str, table: Mapping[str, str]) -> None:
        context, seconds = self._context, self._context.config.settings.tools.formatter_timeout
        for words in _commands(table, self._name, self._path):
            program = f"The {role} {Path(words[0]).name}"
            try:
                finished = await context.workspace.run(words, environment(context.config), seconds=seconds)
            except OSError as error:
                badge = Message("no {role}", role=Message(role))
                self._note(f"{program}, from tools.{role}s, cannot run: {error.strerror}.", badge=badge)
                continue
            said = printable(await asyncio.to_thread(readable, (finished.output + finished.errors)[:100_000])).strip()
            if finished.code is None:
                self._note(
                    f"{program} was stopped after {seconds:g} s.", said, Message("{role} timed out", role=Message(role))
                )
            elif finished.code:
                badge = Message("{role} exit {code}", role=Message(role), code=finished.code)
                self._note(f"{program} ended with exit {finished.code}.", said, badge)
            elif said and role == "linter":
                self._note(f"{program} passed.", said)

    def _text(self, data: bytes | None) -> str:
        return decode(data, self._name)[0] if data else ""

    def _diff(self, before: bytes | None, after: bytes) -> Diff:
        mask = self._context.secrets.mask
        old, new = (notebooks.shown(data, self._name, mask) or self._text(data) for data in (before or b"", after))
        return unified(old, new)

    def _note(self, text: str, quote: str = "", badge: Message | None = None) -> None:
        self.notes.append((text, quote if self._may_quote else ""))
        if badge:
            self.badges.append(badge)
            self.plan = replace(self.plan, display=_with_badges(self.plan.display, [badge]))


def _commands(table: Mapping[str, str], name: str, path: Path) -> list[list[str]]:
    """The commands for a file. Its path is absolute, so that no program takes it for an option."""
    return [
        [word.replace(PATH, str(path)) for word in command_words(command)]
        for pattern, command in table.items()
        if command.strip() and matcher(pattern)(name.split("/"))
    ]
