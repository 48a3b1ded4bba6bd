"""list_dir and glob_files."""

import asyncio
import os
from itertools import islice
from pathlib import Path

from jace.agent_core.display import Display
from jace.agent_core.errors import ToolError
from jace.agent_core.policy.action import Action
from jace.agent_core.text import count
from jace.agent_core.tools.base import A, Arguments, RunContext, Tool, ToolResult
from jace.agent_core.workspace import files
from jace.agent_core.workspace.encoding import legible
from jace.agent_core.workspace.globs import matcher
from jace.agent_core.workspace.stopping import stop_on_exit
from jace.agent_core.workspace.walk import walk


class FolderTool(Tool[A]):
    """A read whose `path` is the project unless given."""

    effect = "read"

    def action(self, arguments: A) -> Action:
        return Action(self.name, self.effect, paths=(getattr(arguments, "path", None) or ".",))


def locate(path: str | None, context: RunContext) -> tuple[Path, str]:
    return context.workspace.locate(path or ".")


def within(pattern: str, folder: str) -> str:
    return pattern if folder == "." else f"{pattern} in {folder}"


def _require_folder(path: Path, name: str) -> None:
    if not path.exists():
        raise files.missing(path, name)
    if not path.is_dir():
        raise ToolError(f"{name} is not a folder. Use read_file for a file.")


class ListArguments(Arguments):
    path: str | None = None


class ListDir(FolderTool[ListArguments]):
    name = "list_dir"
    verb = "List"
    description = "List one folder (default: the project)."
    arguments = ListArguments

    async def preview(self, arguments: ListArguments, context: RunContext) -> Display:
        return Display(verb="List", subject=locate(arguments.path, context)[1])

    async def run(self, arguments: ListArguments, context: RunContext) -> ToolResult:
        path, name = locate(arguments.path, context)
        rows, total = await asyncio.to_thread(_list, path, name, context.config.settings.tools.list_entries)
        if total > len(rows):
            rows.append(f"[{total - len(rows):,} more. Use glob_files to find particular ones.]")
        display = Display(verb="List", subject=name, note=count(total, "entry", "entries"))
        return ToolResult(legible("\n".join(rows)) or "[The folder is empty.]", display)


def _list(path: Path, name: str, limit: int) -> tuple[list[str], int]:
    _require_folder(path, name)
    with os.scandir(path) as scan:
        entries = sorted(scan, key=lambda entry: (not entry.is_dir(follow_symlinks=False), entry.name))
    return [_row(entry) for entry in entries[:limit]], len(entries)


def _row(entry: os.DirEntry[str]) -> str:
    try:
        if entry.is_symlink():
            return f"{entry.name} -> {Path(entry.path).readlink()}"
        if entry.is_dir():
            return f"{entry.name}/"
        return f"{entry.name} ({files.size(entry.stat().st_size) if entry.is_file() else 'not a regular file'})"
    except OSError:
        return entry.name


class GlobArguments(Arguments):
    pattern: str
    path: str | None = None


class GlobFiles(FolderTool[GlobArguments]):
    name = "glob_files"
    verb = "Find"
    description = "Find files by glob, such as src/**/*.{ts,tsx}. One without / matches at any depth. Obeys .gitignore."
    arguments = GlobArguments

    async def preview(self, arguments: GlobArguments, context: RunContext) -> Display:
        return Display(verb="Find", subject=within(arguments.pattern, locate(arguments.path, context)[1]))

    async def run(self, arguments: GlobArguments, context: RunContext) -> ToolResult:
        path, name = locate(arguments.path, context)
        limit = context.config.settings.tools.list_entries

        def find() -> list[str]:
            _require_folder(path, name)
            matches = matcher(arguments.pattern.removeprefix(f"{path.as_posix()}/"))
            found = islice(filter(matches, walk(context.workspace.root, path, stop)), limit + 1)
            return [Path(name, *parts).as_posix() for parts in found]

        with stop_on_exit() as stop:
            rows = await asyncio.to_thread(find)
        note = count(len(rows), "file")
        if len(rows) > limit:
            rows[-1] = f"[Only the first {limit} are shown. Narrow the pattern or the path.]"
            note = f"over {count(limit, 'file')}"
        text = legible("\n".join(rows)) or "No files match. To look in an ignored folder, give it as path."
        return ToolResult(text, Display(verb="Find", subject=within(arguments.pattern, name), note=note))
