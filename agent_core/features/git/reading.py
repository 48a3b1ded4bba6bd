"""The tools git_status and git_diff, and reading a repository's changes, with those of its submodules."""

import asyncio
import os
import re
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.policy.action import Action
from jace.agent_core.text import some_message
from jace.agent_core.text.decoding import legible, readable
from jace.agent_core.text.language import Message, marked, noted, plural, tr
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.workspace.git import Entry, Repository, without_headers
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.workspace import Workspace

_NAMED = 20
_FOOTER_ROOM = 500
_FILE_START = regex(rb"(?m)^(?=diff --)")
_DIFF_SIDE = regex(rb' "?[ab]/')


async def open_repository(context: RunContext) -> Repository:
    return await Repository.open(context.workspace, environment(context.config))


async def open_submodules(repository: Repository, context: RunContext) -> dict[str, Repository]:
    """The checked-out submodules at any depth, by their path and a slash. Each is read with its own precautions."""
    root, found = repository.workspace.root, {}
    if os.path.lexists(repository.top / ".gitmodules"):
        listed = await repository.run("ls-files", "--stage", "-z")
        for path in re.findall(r"(?:^|\0)160000 \w+ \d\t([^\0]+)", os.fsdecode(listed.output)):
            if os.path.lexists(root / path / ".git") and (root / path).resolve() == root / path:
                workspace = Workspace(root / path)
                workspace.sandbox = context.workspace.sandbox
                inner = await Repository.open(workspace, environment(context.config))
                if not inner.prefix:
                    found[f"{path}/"] = inner
                    found |= {f"{path}/{name}": each for name, each in (await open_submodules(inner, context)).items()}
    return found


async def changes_in(submodules: Mapping[str, Repository], every_file: bool) -> dict[str, list[Entry]]:
    """Each submodule's changes, with paths from the project."""
    return {
        folder: [Entry(entry.code, folder + entry.path) for entry in (await each.status(every_file))[1]]
        for folder, each in submodules.items()
    }


def _from_project(patch: bytes, folder: str) -> bytes:
    """A submodule's diff, with its files named as the project knows them."""

    def renamed(part: bytes) -> bytes:
        header, mark, hunks = part.partition(b"\n@@")
        return _DIFF_SIDE.sub(lambda side: side[0] + os.fsencode(folder), header) + mark + hunks

    return b"".join(map(renamed, _FILE_START.split(patch)))


def project_name(path: str, context: RunContext) -> str:
    """A path's name in the project. Its last part is not resolved, since to git a link is a file of its own."""
    workspace, given = context.workspace, Path(path)
    real = workspace.resolve(path)
    if real != workspace.root and given.name != "..":
        real = workspace.resolve(str(given.parent)) / given.name
    if not real.is_relative_to(workspace.root):
        raise ToolError(
            "{path} is outside the project, where the git tools do not reach. Use a git command.", path=path
        )
    return workspace.name(real)


def is_under(path: str, folder: str) -> bool:
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def shown_path(path: str) -> str:
    return legible(path).replace("\n", "\\n")


def some_paths(paths: Iterable[str]) -> Message:
    return some_message(sorted(set(map(shown_path, paths))), _NAMED)


def protected(entries: list[Entry], named: list[str], context: RunContext) -> list[str]:
    """The paths that need approval to be read. One that the call names has been through the gate."""
    paths = (entry.path for entry in entries if entry.path not in named)
    return [path for path in paths if not context.policy.may_read(str(context.workspace.root / path))]


class GitStatus(Tool[Arguments]):
    name = "git_status"
    verb = marked("Git status")
    description = "The branch, and the staged, unstaged and untracked files."
    arguments = Arguments
    effect = "read"
    on_demand = True

    async def preview(self, arguments: Arguments, context: RunContext) -> Display:
        return Display(verb=self.verb)

    async def run(self, arguments: Arguments, context: RunContext) -> ToolResult:
        repository = await open_repository(context)
        branch, entries = await repository.status()
        for inner in (await changes_in(await open_submodules(repository, context), every_file=False)).values():
            entries += inner
        limit = context.config.settings.tools.list_entries
        rows = [f"## {legible(branch)}", *(f"{entry.code} {shown_path(entry.path)}" for entry in entries[:limit])]
        if not entries:
            rows.append(noted("[Nothing to commit: the working tree is clean.]"))
        elif entries[limit:]:
            rows.append(noted("[{n:,} more.]", n=len(entries) - limit))
        note = plural("{n} change", "{n} changes", len(entries)) if entries else tr("clean")
        return ToolResult("\n".join(rows), Display(verb=self.verb, note=note))


class DiffArguments(Arguments, frozen=True):
    path: str | None = None
    staged: bool | None = None


class GitDiff(Tool[DiffArguments]):
    name = "git_diff"
    verb = marked("Git diff")
    description = "The unstaged changes, or the staged ones, of a path or the whole project."
    arguments = DiffArguments
    effect = "read"
    on_demand = True

    def action(self, arguments: DiffArguments) -> Action:
        return Action(self.name, self.effect, paths=(arguments.path or ".",))

    async def preview(self, arguments: DiffArguments, context: RunContext) -> Display:
        return Display(
            verb=self.verb, subject=f"{'--staged ' if arguments.staged else ''}{arguments.path or ''}".strip()
        )

    async def run(self, arguments: DiffArguments, context: RunContext) -> ToolResult:
        name, staged = project_name(arguments.path or ".", context), bool(arguments.staged)
        repository = await open_repository(context)
        submodules = await open_submodules(repository, context)
        inner = await changes_in(submodules, every_file=True)
        own = (await repository.status(every_file=True))[1]
        entries = [entry for entry in chain(own, *inner.values()) if is_under(entry.path, name)]
        if not entries and not os.path.lexists(context.workspace.root / name):
            raise ToolError("{name} does not exist. See git_status for the files that have changed.", name=name)
        changed = [entry for entry in entries if entry.code[not staged] not in " ?"]
        hidden = await asyncio.to_thread(protected, changed, [name], context)
        patch = b""
        for folder, each in {"": repository, **submodules}.items():
            if not set(inner.get(folder, own)).isdisjoint(changed):
                path = name.removeprefix(folder) if name.startswith(folder) else "."
                without = [other.removeprefix(folder) for other in hidden if other.startswith(folder)]
                patch += _from_project(await each.diff(path, staged, without), folder)
        room = context.room(context.config.settings.tools.output_characters) - _FOOTER_ROOM
        text = await asyncio.to_thread(lambda: "".join(map(readable, _FILE_START.split(patch[: room * 4 + 4]))))
        shown = text[:room].removesuffix("\n")
        if hidden:
            rows = [shown or noted("No staged changes to show." if staged else "No unstaged changes to show.")]
        else:
            rows = [shown or noted("No staged changes." if staged else "No unstaged changes.")]
        if text[room:]:
            paths = some_paths(entry.path for entry in changed)
            rows.append(noted("[The diff was cut. Give one path at a time: {paths}]", paths=paths))
        if hidden:
            rows.append(noted("[Left out, because reading them needs approval: {paths}]", paths=some_paths(hidden)))
        if not staged and (untracked := [entry.path for entry in entries if entry.code == "??"]):
            rows.append(noted("[Untracked, so not in the diff: {paths}]", paths=some_paths(untracked)))
        if not staged and not shown and any(entry.code[0] not in " ?" for entry in entries):
            rows.append(noted("[There are staged ones: set staged.]"))
        subject = (await self.preview(arguments, context)).subject
        body = without_headers("\n".join(rows))
        display = Display(
            verb=self.verb, subject=subject, note=plural("{n} file", "{n} files", len(changed)), kind="diff", body=body
        )
        return ToolResult("\n".join(rows), display)
