"""Indexing and searching as commands and subcommands run and report them."""

import asyncio
import os
from dataclasses import replace
from typing import TYPE_CHECKING

from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.display import Report
from jace.agent_core.events.search import Found, Indexed, IndexProgress
from jace.agent_core.features.code_index.client import Listener, NoLanceDb, SearchClient
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.text import count, one_line

if TYPE_CHECKING:
    from jace.agent_core.features.code_index.client import GraphClient

_PREVIEW_LINES = 3
_PROBLEMS_SHOWN = 20


async def build(
    project: Project, path: str, search: SearchClient, graph: "GraphClient", listen: Listener, *, wait: bool
) -> Report:
    """Build the index and the graph. `path` is a part of the project, or the folder of another."""
    target = project.root / project.config.origin.expand_user(path)
    if not os.path.exists(target):  # noqa: PTH110 (pathlib raises for a name that is too long)
        raise SettingsError(f"Cannot index {one_line(path)}: there is no such file or folder.")
    target = target.resolve()
    if not target.is_relative_to(project.root):
        project = replace(project, root=target if target.is_dir() else target.parent)
    under = "/".join(target.relative_to(project.root).parts)
    graphing = asyncio.ensure_future(graph.build(project))
    try:
        try:
            lines = _indexed_lines(await search.index(project, listen, under, wait))
        except NoLanceDb as absent:
            lines = [str(absent)]
        try:
            if not graphing.done():
                listen(IndexProgress(doing="Building the graph", begins=True))
            lines.insert(1, str(await graphing))
        except JaceError as error:
            lines.insert(1, f"The graph could not be built. {error}")
    finally:
        listen(IndexProgress(doing=""))
        graphing.cancel()
        await asyncio.gather(graphing, return_exceptions=True)
    return Report(title=f"Index of {target}", text="\n".join(lines))


def _indexed_lines(indexed: Indexed) -> list[str]:
    changes = f"{indexed.changed:,} read, {indexed.removed:,} removed" if indexed.changed + indexed.removed else ""
    lines = [
        f"{count(indexed.files, 'file')} in {count(indexed.chunks, 'chunk')} ({changes or 'up to date'})",
        f"Vectors: {indexed.vectors}",
    ]
    if indexed.skipped:
        lines.append("Skipped: " + ", ".join(f"{number:,} {why}" for why, number in sorted(indexed.skipped.items())))
    if problems := list(indexed.problems.items()):
        lines.append(f"Could not parse {count(len(problems), 'file')}; the text of those that were read is searched:")
        lines += [f"  {one_line(path)}: {why}" for path, why in problems[:_PROBLEMS_SHOWN]]
        if more := problems[_PROBLEMS_SHOWN:]:
            lines.append(f"  and {len(more):,} more; index one folder to see its own")
    return lines


def hits_text(found: Found) -> str:
    """Each hit's place, then its lines from the best match on."""
    blocks = []
    for hit in found.hits:
        best = hit.best_line(found.words)
        lines = enumerate(hit.text.split("\n")[best : best + _PREVIEW_LINES], hit.start_line + best)
        preview = [f"{number:>6}  {line.expandtabs(4)[:160]}".rstrip() for number, line in lines]
        blocks.append("\n".join([f"{hit.place}  {hit.symbol}".rstrip(), *preview]))
    return "\n\n".join(blocks) or f"No matches for {one_line(found.query, 60)}."
