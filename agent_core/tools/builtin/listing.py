"""The tools list_dir and glob_files."""

import asyncio
import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.policy.action import Action
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import Message, marked, noted, plural, tr
from jace.agent_core.tools.arguments import Arguments, Unlisted
from jace.agent_core.tools.base import A, RunContext, Tool, ToolResult
from jace.agent_core.workspace import files
from jace.agent_core.workspace.globs import matcher
from jace.agent_core.workspace.walk import as_word, by_folder, missing, stop_on_exit, walk

_LARGE_BYTES = 30_000


class FolderTool(Tool[A]):
    """The base of tools that read a folder: the project's, unless `path` is given."""

    effect = "read"

    def action(self, arguments: A) -> Action:
        return Action(self.name, self.effect, paths=(getattr(arguments, "path", None) or ".",))


def locate(path: str | None, context: RunContext) -> tuple[Path, str]:
    return context.workspace.locate(path or ".")


def within(pattern: str, folder: str) -> str | Message:
    return pattern if folder == "." else Message("{pattern} in {folder}", pattern=pattern, folder=folder)


def require_folder(path: Path, name: str, context: RunContext) -> None:
    if not path.exists():
        raise missing(path, name, context.workspace.root, context.policy.may_read)
    if not path.is_dir():
        raise ToolError("{name} is not a folder. Give its folder, or use read_file for a file.", name=name)


def _limit(asked: int | None, context: RunContext) -> int:
    most = context.config.settings.tools.list_entries
    return min(asked or most, most)


class ListArguments(Arguments, frozen=True):
    path: str | None = None
    limit: Unlisted[Annotated[int, Meta(ge=0)]] = None


class ListDir(FolderTool[ListArguments]):
    name = "list_dir"
    verb = marked("List")
    description = "List one folder (default: the project)."
    arguments = ListArguments
    on_demand = True

    async def preview(self, arguments: ListArguments, context: RunContext) -> Display:
        return Display(verb=self.verb, subject=locate(arguments.path, context)[1])

    async def run(self, arguments: ListArguments, context: RunContext) -> ToolResult:
        path, name = locate(arguments.path, context)
        rows, total = await asyncio.to_thread(_list, path, name, _limit(arguments.limit, context), context)
        text = " ".join(rows)
        if total > len(rows):
            text += "\n" + noted("[{n:,} more. Use glob_files to find particular ones.]", n=total - len(rows))
        display = Display(verb=self.verb, subject=name, note=plural("{n} entry", "{n} entries", total))
        return ToolResult(legible(text) or noted("[The folder is empty.]"), display)


def _list(path: Path, name: str, limit: int, context: RunContext) -> tuple[list[str], int]:
    require_folder(path, name, context)
    with os.scandir(path) as scan:
        entries = sorted(scan, key=lambda entry: (not entry.is_dir(follow_symlinks=False), entry.name))
    return [_row(entry) for entry in entries[:limit]], len(entries)


def _row(entry: os.DirEntry[str]) -> str:
    """An entry's name, with a remark only where reading it would fail or surprise."""
    name = as_word(entry.name)
    try:
        if entry.is_symlink():
            return f"{name} (-> {Path(entry.path).readlink()})"
        if entry.is_dir():
            return f"{name}/"
        if not entry.is_file():
            return noted("{name} (not a regular file)", name=name)
        return f"{name} ({files.size(size)})" if (size := entry.stat().st_size) >= _LARGE_BYTES else name
    except OSError:
        return name


class GlobArguments(Arguments, frozen=True):
    pattern: str
    path: str | None = None
    limit: Unlisted[Annotated[int, Meta(ge=0)]] = None
    ignore_case: Unlisted[bool] = None


class GlobFiles(FolderTool[GlobArguments]):
    name = "glob_files"
    verb = marked("Find")
    description = "Find files by glob, such as src/**/*.{ts,tsx}. One without / matches at any depth. Obeys .gitignore."
    arguments = GlobArguments
    on_demand = True

    async def preview(self, arguments: GlobArguments, context: RunContext) -> Display:
        return Display(verb=self.verb).worded(subject=within(arguments.pattern, locate(arguments.path, context)[1]))

    async def run(self, arguments: GlobArguments, context: RunContext) -> ToolResult:
        path, name = locate(arguments.path, context)
        limit = _limit(arguments.limit, context)

        def find() -> list[str]:
            require_folder(path, name, context)
            case: Callable[[str], str] = str.lower if arguments.ignore_case else str
            matches = matcher(case(arguments.pattern.removeprefix(f"{path.as_posix()}/")))
            found = (parts for parts in walk(context.workspace.root, path, stop) if matches([*map(case, parts)]))
            return [Path(name, *parts).as_posix() for parts in islice(found, limit + 1)]

        with stop_on_exit() as stop:
            paths = await asyncio.to_thread(find)
        rows, note = by_folder(paths[:limit]), plural("{n} file", "{n} files", len(paths))
        if len(paths) > limit:
            rows.append(noted("[Only the first {n} are shown. Narrow the pattern or the path.]", n=limit))
            note = tr("over {found}", found=plural("{n} file", "{n} files", limit))
        text = legible("\n".join(rows)) or noted("No files match. To look in an ignored folder, give it as path.")
        return ToolResult(text, Display(verb=self.verb, note=note).worded(subject=within(arguments.pattern, name)))
