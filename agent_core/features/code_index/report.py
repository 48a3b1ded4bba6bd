"""Indexing and searching as commands and subcommands run and report them."""

import asyncio
import os
from dataclasses import replace
from typing import TYPE_CHECKING

from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.display import Report
from jace.agent_core.events.graph import Size
from jace.agent_core.events.search import Found, Indexed, IndexProgress
from jace.agent_core.features.code_index.client import Listener, NoLanceDb, SearchClient
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.text import one_line
from jace.agent_core.text.language import plural, tr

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
        raise SettingsError("Cannot index {path}: there is no such file or folder.", path=one_line(path))
    target = target.resolve()
    if not target.is_relative_to(project.root):
        project = replace(project, root=target if target.is_dir() else target.parent)
    under = "/".join(target.relative_to(project.root).parts)
    graphing = asyncio.ensure_future(graph.build(project))
    try:
        try:
            lines = _indexed_lines(await search.index(project, listen, under, wait))
        except NoLanceDb as absent:
            lines = [absent.local]
        try:
            if not graphing.done():
                listen(IndexProgress(doing=tr("Building the graph"), begins=True))
            lines.insert(1, _size_line(await graphing))
        except JaceError as error:
            lines.insert(1, tr("The graph could not be built. {error}", error=error))
    finally:
        listen(IndexProgress(doing=""))
        graphing.cancel()
        await asyncio.gather(graphing, return_exceptions=True)
    return Report(title=tr("Index of {target}", target=target), text="\n".join(lines))


def _size_line(size: Size) -> str:
    return tr(
        "Graph: {symbols} in {files}.",
        symbols=plural("{n} symbol", "{n} symbols", size.symbols),
        files=plural("{n} file", "{n} files", size.files),
    )


def _problem(stored: str) -> str:
    """Why a file was not parsed. The index holds it in English, at most with a line's number at its end."""
    line = stored.rpartition(" ")[2]
    return tr("syntax not understood at line {line}", line=line) if line.isdecimal() else tr(stored)


def _indexed_lines(indexed: Indexed) -> list[str]:
    changes = (
        tr("{changed:,} read, {removed:,} removed", changed=indexed.changed, removed=indexed.removed)
        if indexed.changed + indexed.removed
        else ""
    )
    lines = [
        tr(
            "{files} in {chunks} ({changes})",
            files=plural("{n} file", "{n} files", indexed.files),
            chunks=plural("{n} chunk", "{n} chunks", indexed.chunks),
            changes=changes or tr("up to date"),
        ),
        tr("Vectors: {vectors}", vectors=indexed.vectors),
    ]
    if indexed.skipped:
        lines.append(
            tr(
                "Skipped: {files}",
                files=", ".join(
                    tr("{n:,} {why}", n=number, why=tr(why)) for why, number in sorted(indexed.skipped.items())
                ),
            )
        )
    if problems := list(indexed.problems.items()):
        lines.append(
            tr(
                "Could not parse {files}; the text of those that were read is searched:",
                files=plural("{n} file", "{n} files", len(problems)),
            )
        )
        lines += [f"  {one_line(path)}: {_problem(why)}" for path, why in problems[:_PROBLEMS_SHOWN]]
        if more := problems[_PROBLEMS_SHOWN:]:
            lines.append("  " + tr("and {n:,} more; index one folder to see its own", n=len(more)))
    return lines


def hits_text(found: Found) -> str:
    """Each hit's place, then its lines from the best match on."""
    blocks = []
    for hit in found.hits:
        best = hit.best_line(found.words)
        lines = enumerate(hit.text.split("\n")[best : best + _PREVIEW_LINES], hit.start_line + best)
        preview = [f"{number:>6}  {line.expandtabs(4)[:160]}".rstrip() for number, line in lines]
        blocks.append("\n".join([f"{hit.place}  {hit.symbol}".rstrip(), *preview]))
    return "\n\n".join(blocks) or tr("No matches for {query}.", query=one_line(found.query, 60))
