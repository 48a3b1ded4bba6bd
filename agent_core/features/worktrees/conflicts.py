"""Conflicts in a worktree: takes in the user's files, finds those that remain, and takes a side."""

import asyncio
import hashlib
import re
from pathlib import Path
from typing import Literal

from msgspec import structs

from jace.agent_core.features.worktrees.worktrees import Worktree, Worktrees

Side = Literal["worktree", "user"]
_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
_CONFLICT = re.compile(rb"^<{7} .*?\n(?P<worktree>.*?)^={7}\r?\n(?P<user>.*?)^>{7} .*?\n", re.MULTILINE | re.DOTALL)


async def catch_up(worktrees: Worktrees, tree: Worktree) -> tuple[Worktree, list[str]]:
    """Take the user's newest files into a worktree, so that any conflict is there. Also gives its private files."""
    checkout = worktrees.checkout(tree)
    if still := await _unsettled(worktrees, tree):
        return await worktrees.save(structs.replace(tree, conflicts=still)), []
    private = await worktrees.commit(tree, f"Work in {tree.name}")
    if (base := (await worktrees.capture(tree.base, private)).commit) == tree.base:
        return await worktrees.save(structs.replace(tree, conflicts={})), private
    paths = await checkout.merge(base)
    conflicts = await asyncio.to_thread(lambda: {path: _digest(checkout.top / path) for path in paths})
    if not conflicts:
        await checkout.commit_staged("Take in your changes")
    return await worktrees.save(structs.replace(tree, base=base, conflicts=conflicts)), private


async def take_side(worktrees: Worktrees, tree: Worktree, side: Side) -> None:
    """Settle what is in conflict in favour of one side. The other side's other changes stay."""
    checkout = worktrees.checkout(tree)
    source = tree.base if side == "user" else "HEAD"
    for path in tree.conflicts:
        file, literal = checkout.top / path, f":(literal){path}"
        # A worker's failed attempt may have removed the markers. This fails for a conflict that never had any.
        await checkout.git("checkout", "--merge", "--", literal, fine=(0, 1))
        settled, found = _CONFLICT.subn(lambda match: match[side], await asyncio.to_thread(_content, file))
        if found and not _MARKER.search(settled):
            await asyncio.to_thread(file.write_bytes, settled)
        elif await checkout.find(f"{source}:{path}"):
            await checkout.git("checkout", source, "--", literal)
        else:
            await checkout.git("rm", "-qf", "--ignore-unmatch", "--", literal)
    await worktrees.save(structs.replace(tree, conflicts={}))


async def _unsettled(worktrees: Worktrees, tree: Worktree) -> dict[str, str]:
    """The conflicts that remain. One with no markers, as in a binary file, lasts until it is changed or added."""
    checkout = worktrees.checkout(tree)
    unmerged = await checkout.unmerged()

    def lasts(path: str) -> bool:
        file = checkout.top / path
        untouched = path in unmerged and tree.conflicts.get(path) == _digest(file)
        return untouched or bool(_MARKER.search(_content(file)))

    paths = {**dict.fromkeys(unmerged, ""), **tree.conflicts}
    return await asyncio.to_thread(lambda: {path: digest for path, digest in paths.items() if lasts(path)})


def _content(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() and not file.is_symlink() else b""


def _digest(file: Path) -> str:
    return hashlib.sha256(_content(file)).hexdigest()
