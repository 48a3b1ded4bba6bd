"""write_file and edit_file."""

import asyncio
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from jace.agent_core.display import Display
from jace.agent_core.errors import ToolError
from jace.agent_core.text import count
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult
from jace.agent_core.workspace import edits, files
from jace.agent_core.workspace.diffs import Diff, split_lines, unified
from jace.agent_core.workspace.encoding import SAMPLE_BYTES, Encoding, decode
from jace.agent_core.workspace.paging import unread_from


class FileArguments(Arguments):
    path: str


F = TypeVar("F", bound=FileArguments)

UNCHANGED = "unchanged"
_EMPTY = files.digest(b"")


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
        plan = await asyncio.to_thread(self.plan, arguments, path, name, context)
        return diff_display(self.verb, name, plan.diff)

    async def run(self, arguments: F, context: RunContext) -> ToolResult:
        workspace = context.workspace
        path, name = workspace.locate(arguments.path)
        async with workspace.lock(path):
            plan = await asyncio.to_thread(self.plan, arguments, path, name, context)
            if plan.after != plan.before:
                await workspace.write(path, plan.before, plan.after)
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
        before = files.load(path, name, SAMPLE_BYTES)
        old, encoding = decode(before, name) if before else ("", Encoding())
        new = edits.overwrite(old, arguments.content.removeprefix("\ufeff") if encoding.bom else arguments.content)
        after = encoding.encode(new, name)
        # An empty file holds nothing to lose, unless somebody has emptied it since it was read.
        if before is not None and before != after and context.seen.get(path, _EMPTY) != files.digest(before):
            raise ToolError(_refusal(path, name, files.digest(before), old, context))
        lines = count(len(split_lines(new)), "line")
        report = f"{'Created' if before is None else 'Wrote'} {name} ({lines})."
        if before == after:
            report = f"{name} already has this content."
        return Plan(before, after, unified(old, new), report, known=True)


def _refusal(path: Path, name: str, digest: str, now: str, context: RunContext) -> str:
    if path not in context.seen:
        return f"{name} exists and you have not read it, so it was not overwritten. Read it first, or use edit_file."
    if place := unread_from(context.seen[path], digest):
        rest = f"offset={place[0]}" + f", column={place[1]}" * (place[1] > 1)
        return f"You have read only a part of {name}, so it was not overwritten. Read on from {rest}, or use edit_file."
    message = f"{name} has changed since you read it, so it was not overwritten. Read it again, or use edit_file."
    earlier = context.workspace.recall(context.seen[path].partition(":")[0])
    if earlier is None or not context.policy.may_read(str(path)):
        return message
    return f"{message} What changed:\n{unified(decode(earlier, name)[0], now, 6000).body}"


class EditArguments(FileArguments):
    old_string: str
    new_string: str
    replace_all: bool | None = None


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
        growth = len(_utf8(arguments.new_string, "new_string"))
        before = files.load(path, name, limit)
        if before is None:
            raise ToolError(f"{files.missing(path, name)} To create it, use write_file.")
        old, encoding = decode(before, name)
        if arguments.replace_all and arguments.old_string and old.count(arguments.old_string) * growth > limit:
            raise ToolError(f"This edit would make {name} larger than {files.size(limit)}. Narrow old_string.")
        sought, wanted = map(encoding.as_decoded, (arguments.old_string, arguments.new_string))
        try:
            edited = edits.edit(old, sought, wanted, bool(arguments.replace_all), name)
        except edits.NoMatch:
            if context.policy.may_read(str(path)):
                raise
            raise ToolError(f"old_string was not found in {name}. Read the file and copy the text exactly.") from None
        diff = unified(old, edited.text)
        where = f"in {edited.count:,} places" if edited.count > 1 else f"at line {diff.first_line}"
        report = f"Edited {name} {where} (+{diff.added} -{diff.removed})."
        if edited.ignored:
            report += f" old_string matched only apart from {edited.ignored}; the file's own style was kept."
        known = context.seen.get(path) == files.digest(before)
        return Plan(before, encoding.encode(edited.text, name), diff, report, known)
