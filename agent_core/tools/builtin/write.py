"""The tool write_file."""

from jace.agent_core.errors import ToolError
from jace.agent_core.text import count
from jace.agent_core.tools.base import Arguments, RunContext
from jace.agent_core.tools.builtin.file_change import File, FileChange, Plan, diff_display, utf8
from jace.agent_core.workspace import edits, files, notebooks
from jace.agent_core.workspace.diffs import split_lines, unified
from jace.agent_core.workspace.encoding import SAMPLE_BYTES, decode
from jace.agent_core.workspace.paging import unread_from

_EMPTY = files.digest(b"")


class WriteArguments(Arguments):
    path: str
    content: str


class WriteFile(FileChange[WriteArguments]):
    name = "write_file"
    description = "Create a file, or replace one you have read."
    arguments = WriteArguments
    verb = "Write"

    def plan(self, arguments: WriteArguments, context: RunContext) -> list[Plan]:
        path, name = context.workspace.locate(arguments.path)
        limit = context.config.settings.tools.write_bytes
        if (length := len(utf8(arguments.content, "content"))) > limit:
            raise ToolError(
                f"content is {length:,} bytes, and write_file takes {limit:,} at most. "
                "Split it into several files, or generate it with a command."
            )
        if arguments.path.endswith("/"):
            raise ToolError(f"{arguments.path} names a folder. Give a file's path; its folders are made for it.")
        file = File.load(path, name, SAMPLE_BYTES, context)
        before, old = file.data, file.text
        content = arguments.content.removeprefix("\ufeff") if file.encoding.bom else arguments.content
        new = edits.overwrite(old, context.secrets.restore(content, old.replace("\r\n", "\n")))
        if before is not None and file.encoding.as_decoded(new) == old:
            display = diff_display(self.verb, name, unified("", ""))
            return [Plan(path, before, before, display, f"{name} already has this content.", known=True)]
        # An empty file holds nothing to lose, unless somebody has emptied it since it was read.
        if before is not None and context.seen.get(path, _EMPTY) != files.digest(before):
            raise ToolError(_refusal(file, files.digest(before), context))
        after, notes = file.encode(new, context, whole=True)
        report = f"{'Created' if before is None else 'Wrote'} {name} ({count(len(split_lines(new)), 'line')}).{notes}"
        return [
            Plan(path, before, after, diff_display(self.verb, name, file.diff(new, after, context)), report, known=True)
        ]


def _refusal(file: File, digest: str, context: RunContext) -> str:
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
    was = notebooks.shown(earlier, name, context.secrets.mask) or decode(earlier, name, file.hints)[0]
    return f"{message} What changed:\n{unified(was, file.text, 6000).body}"
