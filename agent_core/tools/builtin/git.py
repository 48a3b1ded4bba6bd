"""git_status, git_diff and git_commit."""

import asyncio
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from pydantic import Field

from jace.agent_core.display import Display
from jace.agent_core.errors import ToolError
from jace.agent_core.events.git import Committed
from jace.agent_core.policy.action import Action
from jace.agent_core.text import count, one_line, some
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult
from jace.agent_core.workspace.encoding import legible, readable
from jace.agent_core.workspace.git import Entry, Repository, without_headers
from jace.agent_core.workspace.shell import environment

_NAMED = 20
_FOOTER_ROOM = 500
_FILE_START = re.compile(rb"(?m)^(?=diff --)")


async def _open(context: RunContext) -> Repository:
    return await Repository.open(context.workspace, environment(context.config))


def _name(path: str, context: RunContext) -> str:
    """To git a link is a file of its own, so the last part of the path is not resolved."""
    workspace, given = context.workspace, Path(path)
    real = workspace.resolve(path)
    if real != workspace.root and given.name != "..":
        real = workspace.resolve(str(given.parent)) / given.name
    if not real.is_relative_to(workspace.root):
        raise ToolError(f"{path} is outside the project, where the git tools do not reach. Use a git command.")
    return workspace.name(real)


def _under(path: str, folder: str) -> bool:
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def _shown(path: str) -> str:
    return legible(path).replace("\n", "\\n")


def _some(paths: Iterable[str]) -> str:
    return some(sorted(set(map(_shown, paths))), _NAMED)


def _protected(entries: list[Entry], named: list[str], context: RunContext) -> list[str]:
    """Those that need approval to be read. One that the call names has been through the gate."""
    paths = (entry.path for entry in entries if entry.path not in named)
    return [path for path in paths if not context.policy.may_read(str(context.workspace.root / path))]


class GitStatus(Tool[Arguments]):
    name = "git_status"
    verb = "Git status"
    description = "The branch, and the staged, unstaged and untracked files."
    arguments = Arguments
    effect = "read"
    on_demand = True

    async def preview(self, arguments: Arguments, context: RunContext) -> Display:
        return Display(verb="Git status")

    async def run(self, arguments: Arguments, context: RunContext) -> ToolResult:
        branch, entries = await (await _open(context)).status()
        limit = context.config.settings.tools.list_entries
        rows = [f"## {legible(branch)}", *(f"{entry.code} {_shown(entry.path)}" for entry in entries[:limit])]
        if not entries:
            rows.append("[Nothing to commit: the working tree is clean.]")
        elif entries[limit:]:
            rows.append(f"[{len(entries) - limit:,} more.]")
        note = count(len(entries), "change") if entries else "clean"
        return ToolResult("\n".join(rows), Display(verb="Git status", note=note))


class DiffArguments(Arguments):
    path: str | None = None
    staged: bool | None = None


class GitDiff(Tool[DiffArguments]):
    name = "git_diff"
    verb = "Git diff"
    description = "The unstaged changes, or the staged ones, of a path or the whole project."
    arguments = DiffArguments
    effect = "read"
    on_demand = True

    def action(self, arguments: DiffArguments) -> Action:
        return Action(self.name, self.effect, paths=(arguments.path or ".",))

    async def preview(self, arguments: DiffArguments, context: RunContext) -> Display:
        return Display(verb="Git diff", subject=f"{'--staged ' * bool(arguments.staged)}{arguments.path or ''}".strip())

    async def run(self, arguments: DiffArguments, context: RunContext) -> ToolResult:
        name, staged = _name(arguments.path or ".", context), bool(arguments.staged)
        repository = await _open(context)
        entries = [entry for entry in (await repository.status(every_file=True))[1] if _under(entry.path, name)]
        if not entries and not os.path.lexists(context.workspace.root / name):
            raise ToolError(f"{name} does not exist. See git_status for the files that have changed.")
        changed = [entry for entry in entries if entry.code[not staged] not in " ?"]
        hidden = await asyncio.to_thread(_protected, changed, [name], context)
        patch = await repository.diff(name, staged, hidden)
        room = context.room(context.config.settings.tools.output_characters) - _FOOTER_ROOM
        text = await asyncio.to_thread(lambda: "".join(map(readable, _FILE_START.split(patch[: room * 4 + 4]))))
        shown = text[:room].removesuffix("\n")
        rows = [shown or f"No {'staged' if staged else 'unstaged'} changes{' to show' * bool(hidden)}."]
        if text[room:]:
            rows.append(f"[The diff was cut. Give one path at a time: {_some(entry.path for entry in changed)}]")
        if hidden:
            rows.append(f"[Left out, because reading them needs approval: {_some(hidden)}]")
        if not staged and (untracked := [entry.path for entry in entries if entry.code == "??"]):
            rows.append(f"[Untracked, so not in the diff: {_some(untracked)}]")
        if not staged and not shown and any(entry.code[0] not in " ?" for entry in entries):
            rows.append("[There are staged ones: set staged.]")
        subject = (await self.preview(arguments, context)).subject
        body = without_headers("\n".join(rows))
        display = Display(verb="Git diff", subject=subject, note=count(len(changed), "file"), kind="diff", body=body)
        return ToolResult("\n".join(rows), display)


class CommitArguments(Arguments):
    message: str
    paths: list[str] | None = Field(default=None, description="Default: the files that this session changed")


class GitCommit(Tool[CommitArguments]):
    name = "git_commit"
    verb = "Commit"
    description = "Commit files, staged or not. Whatever else the user has staged stays staged. Hooks run."
    arguments = CommitArguments
    effect = "commit"
    on_demand = True

    def __init__(self, session_files: Callable[[], Mapping[str, bool]]) -> None:
        """`session_files` gives each file that changed, and whether that is surely this session's doing."""
        self._session_files = session_files

    def action(self, arguments: CommitArguments) -> Action:
        return Action(self.name, self.effect, paths=tuple(arguments.paths or ()))

    async def preview(self, arguments: CommitArguments, context: RunContext) -> Display:
        _, entries, notes = await self._choose(arguments, context)
        rows = {entry.path: f"{_state(entry):9}{_shown(entry.path)}" for entry in entries}
        body = "\n".join([arguments.message.strip(), "", *rows.values(), *notes])
        return Display(verb="Commit", subject=_title(arguments), note=count(len(rows), "file"), body=body)

    async def run(self, arguments: CommitArguments, context: RunContext) -> ToolResult:
        # Two commits at once would each be built on the same parent, and the second would take back the first.
        async with context.workspace.lock(context.workspace.root / ".git"):
            repository, entries, notes = await self._choose(arguments, context)
            said = await repository.commit(arguments.message, entries, context.config.settings.tools.commit_timeout)
            commit = await repository.head()
        paths = tuple(sorted({legible(entry.path) for entry in entries}))
        context.emit(Committed(commit=commit, paths=paths))
        display = Display(verb="Commit", subject=_title(arguments), note=f"{commit[:7]} · {count(len(paths), 'file')}")
        return ToolResult("\n".join([said, f"[Committed: {_some(paths)}]", *notes]).strip(), display)

    async def _choose(
        self, arguments: CommitArguments, context: RunContext
    ) -> tuple[Repository, list[Entry], list[str]]:
        if not arguments.message.strip() or "\0" in arguments.message:
            raise ToolError("The message is empty or holds a NUL character. Say what the commit does.")
        repository = await _open(context)
        repository.require_idle()
        # Neither a nested repository nor a file that was staged and then deleted is a change to commit.
        everything = (await repository.status(every_file=True))[1]
        changes = [entry for entry in everything if entry.code != "AD" and not entry.path.endswith("/")]
        named = [_name(path, context) for path in arguments.paths or ()]
        if named:
            entries = [entry for entry in changes if any(_under(entry.path, name) for name in named)]
            idle = [name for name in named if not any(_under(entry.path, name) for entry in entries)]
            if absent := [name for name in idle if not os.path.lexists(context.workspace.root / name)]:
                raise ToolError(f"Nothing was committed, because there is no {_some(absent)}. See git_status.")
            left_out = {"they are unchanged or ignored": idle}
        else:
            ours = self._session_files()
            entries = [entry for entry in changes if ours.get(legible(entry.path))]
            unclear = [entry.path for entry in changes if ours.get(legible(entry.path)) is False]
            left_out = {"the user may have changed them; name them to commit them": unclear}
        hidden = await asyncio.to_thread(_protected, entries, named, context)
        left_out["they may hold secrets; name them to commit them"] = hidden
        notes = [f"[Left out: {_some(paths)}, because {why}.]" for why, paths in left_out.items() if paths]
        if not (entries := [entry for entry in entries if entry.path not in hidden]):
            advice = "" if named else " No file that this session changed differs from HEAD. Name others in paths."
            raise ToolError("\n".join([f"Nothing to commit.{advice * (not notes)}", *notes]))
        return repository, entries, notes


def _title(arguments: CommitArguments) -> str:
    return one_line(arguments.message.strip().partition("\n")[0])


def _state(entry: Entry) -> str:
    return "deleted" if "D" in entry.code else "new" if {"A", "?"} & set(entry.code) else "changed"
