"""write_file and edit_file."""

import asyncio
import errno
import re
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from pydantic import ConfigDict, PositiveInt, model_validator

from jace.agent_core.display import Display
from jace.agent_core.errors import ToolError
from jace.agent_core.secrets.secrets import Secrets
from jace.agent_core.settings.redact import MASK
from jace.agent_core.text import count
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult, unlisted
from jace.agent_core.tools.builtin.encoding_question import Unconfirmed, confirm, needs_answer
from jace.agent_core.workspace import edits, files
from jace.agent_core.workspace.diffs import Diff, split_lines, unified
from jace.agent_core.workspace.encoding import SAMPLE_BYTES, Encoding, Hints, added_text, decode, encoding_after
from jace.agent_core.workspace.encoding_hints import hints_for
from jace.agent_core.workspace.paging import unread_from
from jace.agent_core.workspace.similar import missing


class FileArguments(Arguments):
    path: str


F = TypeVar("F", bound=FileArguments)

UNCHANGED = "unchanged"
_EMPTY = files.digest(b"")
_TOKEN = re.compile("[\U0010f000-\U0010fffd][\U000f0000-\U000fefff]")
_TRIES = 100
"""Each try that fails means that another process wrote the file meanwhile."""


@dataclass(frozen=True)
class Plan:
    before: bytes | None
    after: bytes
    diff: Diff
    report: str
    known: bool
    """The model will know the whole of the new content."""


@dataclass(frozen=True, kw_only=True)
class Written(ToolResult):
    """The result of a call that changed a file, for the hooks that check it."""

    path: Path
    before: bytes | None
    after: bytes


class FileChange(Tool[F]):
    """`run` plans afresh under the file's lock, because the file may have changed while the user looked at the diff."""

    effect = "write"

    @abstractmethod
    def plan(self, arguments: F, path: Path, name: str, context: RunContext) -> Plan: ...

    async def preview(self, arguments: F, context: RunContext) -> Display:
        path, name = context.workspace.locate(arguments.path)
        return diff_display(self.verb, name, (await self._confirmed_plan(arguments, path, name, context)).diff)

    async def _confirmed_plan(self, arguments: F, path: Path, name: str, context: RunContext) -> Plan:
        """The plan, once the user has been asked about an encoding that it depends on."""
        try:
            return await asyncio.to_thread(self.plan, arguments, path, name, context)
        except Unconfirmed as doubt:
            await confirm(doubt, str(arguments.model_dump()), context)
        return await asyncio.to_thread(self.plan, arguments, path, name, context)

    async def _write(self, arguments: F, path: Path, name: str, context: RunContext) -> Plan:
        for _ in range(_TRIES):
            plan = await self._confirmed_plan(arguments, path, name, context)
            try:
                if plan.after != plan.before:
                    await context.workspace.write(path, plan.before, plan.after)
            except files.Changed:
                continue
            except OSError as error:
                full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                advice = "Ask the user to free some space." if full else "Tell the user."
                raise ToolError(f"{name} was not written: {error.strerror or error}. {advice}") from None
            return plan
        raise ToolError(f"Another program keeps changing {name}, so it was left alone. Try again once that has ended.")

    async def run(self, arguments: F, context: RunContext) -> ToolResult:
        workspace = context.workspace
        path, name = workspace.locate(arguments.path)
        async with workspace.lock(path):
            plan = await self._write(arguments, path, name, context)
        seen = {}
        if plan.known:
            seen[path] = files.digest(plan.after)
            workspace.remember(seen[path], plan.after)
        if plan.after == plan.before:
            return ToolResult(plan.report, Display(verb=self.verb, subject=name, path=name, note=UNCHANGED), seen=seen)
        display = diff_display(self.verb, name, plan.diff)
        return Written(plan.report, display, seen=seen, path=path, before=plan.before, after=plan.after)


def diff_display(verb: str, name: str, diff: Diff) -> Display:
    return Display(
        verb=verb,
        subject=name,
        note=f"+{diff.added} −{diff.removed}",
        kind="diff",
        body=diff.body,
        path=name,
        added=diff.added,
        removed=diff.removed,
    )


@dataclass(frozen=True)
class _File:
    """A file as a change finds it. One that does not exist has no `data` and an empty `text`."""

    path: Path
    name: str
    data: bytes | None
    text: str
    encoding: Encoding
    hints: Hints

    @staticmethod
    def load(path: Path, name: str, limit: int, context: RunContext) -> "_File":
        data, hints = files.load(path, name, limit), hints_for(path, context.config)
        return _File(path, name, data, *decode(data or b"", name, hints), hints)

    def encode(self, new: str, context: RunContext) -> tuple[bytes, str]:
        """The bytes that hold `new`, and what else the model should know of the write. Raises if it is not safe."""
        from jace.agent_core.workspace.placeholders import refuse_placeholders

        old, name, encoding = self.text, self.name, self.encoding
        refuse_placeholders(old, new, name)
        target, converts = encoding_after(old, new, encoding, name, self.hints)
        notes = (
            [f" Its encoding is {target.name} now, as its declaration asks."] if target is not encoding and old else []
        )
        if (encoding.guess or self.hints.problem) and (added := added_text("" if converts else old, new)):
            if self.hints.problem:
                raise ToolError(f"{name} was not changed, because its encoding is not known. {self.hints.problem}")
            if encoding.guess and needs_answer(encoding.guess, added, context):
                raise Unconfirmed(name, self.data or b"", encoding.guess, added)
            notes.append(f" Its encoding was taken to be {encoding.name}, which is a guess.")
        if self.data is not None and self.path.stat().st_nlink > 1:
            notes.append(" It was a hard link, and is a file of its own now: its other names keep the old content.")
        return (target if converts else encoding).encode(new, name), "".join(notes)


def _utf8(text: str, argument: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(f"{argument} holds half a character, {text[error.start]!a}. Send the whole one.") from None


class WriteArguments(FileArguments):
    content: str


class WriteFile(FileChange[WriteArguments]):
    name = "write_file"
    description = "Create a file (and its folders), or replace all of one you have read. For changes prefer edit_file."
    arguments = WriteArguments
    verb = "Write"

    def plan(self, arguments: WriteArguments, path: Path, name: str, context: RunContext) -> Plan:
        limit = context.config.settings.tools.write_bytes
        if (length := len(_utf8(arguments.content, "content"))) > limit:
            raise ToolError(
                f"content is {length:,} bytes, and write_file takes {limit:,} at most. "
                "Split it into several files, or generate it with a command."
            )
        if arguments.path.endswith("/"):
            raise ToolError(f"{arguments.path} names a folder. Give a file's path; its folders are made for it.")
        file = _File.load(path, name, SAMPLE_BYTES, context)
        before, old = file.data, file.text
        content = arguments.content.removeprefix("\ufeff") if file.encoding.bom else arguments.content
        new = edits.overwrite(old, context.secrets.restore(content, old.replace("\r\n", "\n")))
        if before is not None and file.encoding.as_decoded(new) == old:
            return Plan(before, before, unified("", ""), f"{name} already has this content.", known=True)
        # An empty file holds nothing to lose, unless somebody has emptied it since it was read.
        if before is not None and context.seen.get(path, _EMPTY) != files.digest(before):
            raise ToolError(_refusal(file, files.digest(before), context))
        after, notes = file.encode(new, context)
        report = f"{'Created' if before is None else 'Wrote'} {name} ({count(len(split_lines(new)), 'line')}).{notes}"
        return Plan(before, after, unified(old, new), report, known=True)


def _refusal(file: _File, digest: str, context: RunContext) -> str:
    path, name = file.path, file.name
    if path not in context.seen:
        return f"{name} exists and you have not read it, so it was not overwritten. Read it first, or use edit_file."
    if place := unread_from(context.seen[path], digest):
        rest = f"offset={place[0]}" + (f", column={place[1]}" if place[1] > 1 else "")
        return f"You have read only a part of {name}, so it was not overwritten. Read on from {rest}, or use edit_file."
    message = f"{name} has changed since you read it, so it was not overwritten. Read it again, or use edit_file."
    earlier = context.workspace.recall(context.seen[path].partition(":")[0])
    if earlier is None or not context.policy.may_read(str(path)):
        return message
    return f"{message} What changed:\n{unified(decode(earlier, name, file.hints)[0], file.text, 6000).body}"


def _edit(text: str, old: str, new: str, replace_all: bool, name: str, secrets: Secrets) -> edits.Edited:
    """Edit the text as the model saw it, with its secrets masked. They keep their values, and no search finds them."""
    if MASK in old or MASK in new:
        edited = edits.edit(secrets.mask(text), secrets.mask(old), new, replace_all, name)
        return replace(edited, text=secrets.restore(edited.text, text))
    # Each secret is stood in for by two private-use characters, because old_string could match a part of a mask.
    tokens: dict[str, str] = {}
    pieces, at = [], 0
    for start, end in secrets.spans(text):
        if (value := text[start:end]) not in old:
            high, low = divmod(len(tokens), 0xF000)
            pieces += [text[at:start], tokens.setdefault(value, chr(0x10F000 + high) + chr(0xF0000 + low))]
            at = end
    if not tokens:
        return edits.edit(text, old, new, replace_all, name)
    try:
        edited = edits.edit("".join(pieces) + text[at:], old, new, replace_all, name)
    except edits.NoMatch as error:
        raise edits.NoMatch(_TOKEN.sub(MASK, str(error))) from None
    values = {token: value for value, token in tokens.items()}
    return replace(edited, text=_TOKEN.sub(lambda match: values.get(match[0], match[0]), edited.text))


class Replacement(Arguments):
    old_string: str
    new_string: str
    replace_all: bool | None = None
    expected_replacements: PositiveInt | None = unlisted()


class EditArguments(FileArguments):
    model_config = ConfigDict(json_schema_extra={"required": ["path", "old_string", "new_string"]})

    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool | None = None
    expected_replacements: PositiveInt | None = unlisted()
    edits: list[Replacement] | None = unlisted()
    """Made in order, and all or none."""

    @model_validator(mode="after")
    def _has_one_form(self) -> "EditArguments":
        if self.edits and (self.old_string or self.new_string or self.replace_all or self.expected_replacements):
            raise ValueError("give either edits, or old_string and new_string with their options")
        if not self.edits and (self.old_string is None or self.new_string is None):
            raise ValueError("old_string and new_string are required")
        return self

    def replacements(self) -> list[Replacement]:
        return self.edits or [Replacement.model_validate(self, from_attributes=True)]


class EditFile(FileChange[EditArguments]):
    name = "edit_file"
    description = (
        "Replace old_string, copied exactly from the file, with new_string. "
        "It must match once (add nearby lines) unless replace_all."
    )
    arguments = EditArguments
    verb = "Edit"

    def plan(self, arguments: EditArguments, path: Path, name: str, context: RunContext) -> Plan:
        limit = context.config.settings.tools.edit_bytes
        file = _File.load(path, name, limit, context)
        before, old = file.data, file.text
        if before is None:
            absent = missing(path, name, context.workspace.root, context.policy.may_read)
            raise ToolError(f"{absent} To create it, use write_file.")
        replacements, done = arguments.replacements(), list[edits.Edited]()
        for replacement in replacements:
            try:
                done.append(_replace(done[-1].text if done else old, replacement, file, context))
            except ToolError as error:
                if len(replacements) == 1:
                    raise
                raise ToolError(
                    f"Edit {len(done) + 1} of {len(replacements)} failed, so none was made. {error}"
                ) from None
        after, notes = file.encode(done[-1].text, context)
        diff, places = unified(old, done[-1].text), sum(edited.count for edited in done)
        where = f"in {places:,} places" if places > 1 else f"at line {diff.first_line}"
        report = f"Edited {name} {where} (+{diff.added} -{diff.removed})."
        if ignored := ", ".join(dict.fromkeys(edited.ignored for edited in done if edited.ignored)):
            report += f" old_string matched only apart from {ignored}; the file's own style was kept."
        known = context.seen.get(path) == files.digest(before)
        return Plan(before, after, diff, report + notes, known)


def _replace(text: str, replacement: Replacement, file: _File, context: RunContext) -> edits.Edited:
    limit, name = context.config.settings.tools.edit_bytes, file.name
    growth, expected = len(_utf8(replacement.new_string, "new_string")), replacement.expected_replacements
    every = bool(replacement.replace_all) or (expected or 1) > 1
    if every and replacement.old_string and text.count(replacement.old_string) * growth > limit:
        raise ToolError(f"This edit would make {name} larger than {files.size(limit)}. Narrow old_string.")
    sought, wanted = map(file.encoding.as_decoded, (replacement.old_string, replacement.new_string))
    try:
        edited = _edit(text, sought, wanted, every, name, context.secrets)
    except edits.NoMatch:
        if context.policy.may_read(str(file.path)):
            raise
        raise ToolError(f"old_string was not found in {name}. Read the file and copy the text exactly.") from None
    if expected and expected != edited.count:
        found = count(edited.count, "time")
        raise ToolError(
            f"old_string is in {name} {found}, and expected_replacements is {expected}. Correct one of them."
        )
    return edited
