"""The tools write_file and create_project."""

import asyncio
import keyword
import os
import re
import sys
import tomllib
from functools import cache
from pathlib import Path
from string import Template
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.policy.action import Action
from jace.agent_core.text.language import Message, marked, noted, tr
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.builtin.file_change import File, FileChange, Plan, diff_display, utf8
from jace.agent_core.workspace import edits, files, notebooks
from jace.agent_core.workspace.diffs import split_lines, unified
from jace.agent_core.workspace.encoding import SAMPLE_BYTES, decode
from jace.agent_core.workspace.seen import unread_from

_EMPTY = files.digest(b"")
_TAKEN = {*sys.stdlib_module_names, "test", "tests", "pytest"}


class WriteArguments(Arguments, frozen=True):
    path: str
    content: str


class WriteFile(FileChange[WriteArguments]):
    name = "write_file"
    description = "Create a file, or replace one you have read."
    arguments = WriteArguments
    verb = marked("Write")

    def plan(self, arguments: WriteArguments, context: RunContext) -> list[Plan]:
        path, name = context.workspace.locate(arguments.path)
        limit = context.config.settings.tools.write_bytes
        if (length := len(utf8(arguments.content, "content"))) > limit:
            raise ToolError(
                "content is {length:,} bytes, and write_file takes {limit:,} at most. Split it into several "
                "files, or generate it with a command.",
                length=length,
                limit=limit,
            )
        if arguments.path.endswith("/"):
            raise ToolError(
                "{path} names a folder. Give a file's path; its folders are made for it.", path=arguments.path
            )
        file = File.load(path, name, SAMPLE_BYTES, context)
        before, old = file.data, file.text
        content = arguments.content.removeprefix("\ufeff") if file.encoding.bom else arguments.content
        new = edits.overwrite(old, context.secrets.restore(content, old.replace("\r\n", "\n")))
        if before is not None and file.encoding.as_decoded(new) == old:
            display = diff_display(self.verb, name, unified("", ""))
            return [
                Plan(path, before, before, display, noted("{name} already has this content.", name=name), known=True)
            ]
        # An empty file holds nothing to lose, unless somebody has emptied it since it was read.
        if before is not None and context.seen.get(path, _EMPTY) != files.digest(before):
            raise ToolError(_refusal(file, files.digest(before), context))
        after, notes = file.encode(new, context, whole=True)
        lines = Message.plural("{n} line", "{n} lines", len(split_lines(new)))
        report = (
            noted("Created {name} ({lines})." if before is None else "Wrote {name} ({lines}).", name=name, lines=lines)
            + notes
        )
        return [
            Plan(path, before, after, diff_display(self.verb, name, file.diff(new, after, context)), report, known=True)
        ]


def _refusal(file: File, digest: str, context: RunContext) -> Message:
    path, name = file.path, file.name
    if path not in context.seen:
        return Message(
            "{name} exists and you have not read it, so it was not overwritten. Read it first, or use edit_file.",
            name=name,
        )
    if place := unread_from(context.seen[path], digest):
        rest = f"offset={place[0]}" + (f", column={place[1]}" if place[1] > 1 else "")
        return Message(
            "You have read only a part of {name}, so it was not overwritten. Read on from {rest}, or use edit_file.",
            name=name,
            rest=rest,
        )
    message = Message(
        "{name} has changed since you read it, so it was not overwritten. Read it again, or use edit_file.", name=name
    )
    earlier = context.workspace.recall(context.seen[path].partition(":")[0])
    if earlier is None or not context.policy.may_read(str(path)):
        return message
    was = notebooks.shown(earlier, name, context.secrets.mask) or decode(earlier, name, file.hints)[0]
    return Message("{message} What changed:\n{diff}", message=message, diff=unified(was, file.text, 6000).body)


class ProjectArguments(Arguments, frozen=True):
    name: Annotated[str, Meta(description="Its folder, which must be new or empty")]
    type: Literal["python", "node", "java"]

    @classmethod
    def tidy(cls, values: dict[str, Any]) -> dict[str, Any]:
        return values | {"type": str(values.get("type")).lower()}


class Project(Struct, frozen=True):
    contents: dict[str, str]
    """By path within the project."""
    test: str


class CreateProject(Tool[ProjectArguments]):
    name = "create_project"
    verb = marked("Create project")
    description = "Start a project that has one passing test. Overwrites nothing."
    arguments = ProjectArguments
    effect = "write"
    on_demand = True

    def action(self, arguments: ProjectArguments) -> Action:
        paths = tuple(Path(arguments.name, path).as_posix() for path in _render(arguments).contents)
        return Action(self.name, self.effect, paths=paths)

    async def preview(self, arguments: ProjectArguments, context: RunContext) -> Display:
        planned = await asyncio.to_thread(_plan, arguments, context)
        diffs = {context.workspace.name(path): unified("", text) for path, text in planned.items()}
        return Display(
            verb=self.verb,
            subject=f"{arguments.name} ({arguments.type})",
            kind="diff",
            body="\n".join(f"{tr('File')} {name}\n{diff.body}" for name, diff in diffs.items()),
            added=sum(diff.added for diff in diffs.values()),
        ).worded(note=Message.plural("{n} file", "{n} files", len(planned)))

    async def run(self, arguments: ProjectArguments, context: RunContext) -> ToolResult:
        workspace, seen = context.workspace, {}
        for path, text in (await asyncio.to_thread(_plan, arguments, context)).items():
            async with workspace.lock(path):
                await workspace.write(path, None, text.encode())
            seen[path] = files.digest(text.encode())
        project = _render(arguments)
        rows = [
            noted("Created in {name}:", name=arguments.name),
            *project.contents,
            noted("In that folder, test it with: {command}", command=project.test),
        ]
        return ToolResult("\n".join(rows), seen=seen)


def _plan(arguments: ProjectArguments, context: RunContext) -> dict[Path, str]:
    folder = context.workspace.resolve(arguments.name)
    planned = {folder / path: text for path, text in _render(arguments).contents.items()}
    if next(above for above in (folder, *folder.parents) if above.exists()).is_file():
        raise ToolError("{name} already exists as a file, or lies under one. Choose another name.", name=arguments.name)
    # An empty repository, or an editor's settings, do not make a project yet.
    occupied = folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir())
    if occupied or any(map(os.path.lexists, planned)):
        raise ToolError(
            "{name} already exists and is not empty, so nothing was made. Choose another name.", name=arguments.name
        )
    return planned


def _render(arguments: ProjectArguments) -> Project:
    if not arguments.name.strip() or not arguments.name.isprintable():
        raise ToolError("name is empty or holds a control character. Give the new project's folder.")
    title = Path(arguments.name).name or "app"
    package = "_".join(re.findall("[a-z0-9]+", title.lower())) or "app"
    if not package.isidentifier() or keyword.iskeyword(package) or package in _TAKEN:
        package = f"app_{package}"
    template = _templates()[arguments.type]
    values = {"title": title, "package": package, "slug": package.replace("_", "-"), "test": template["test"]}
    contents = {
        Template(path).safe_substitute(values): Template(text).safe_substitute(values)
        for path, text in template["files"].items()
    }
    return Project(contents, template["test"])


@cache
def _templates() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("projects.toml").read_text("utf-8"))
