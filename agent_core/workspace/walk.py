"""The files under a folder, in name order, as .gitignore files leave them. No git repository is needed."""

import os
from collections.abc import Iterator
from pathlib import Path
from threading import Event

from jace.agent_core.workspace.globs import IgnoreRules

Parts = tuple[str, ...]
Rules = tuple[tuple[int, IgnoreRules], ...]
"""Innermost first, each with the depth of its folder."""

_HISTORY = frozenset({".git", ".hg", ".svn", ".jj"})


def walk(root: Path, start: Path, stop: Event) -> Iterator[Parts]:
    """Paths relative to `start`. Links to folders are not followed, nor links to files outside the project."""
    fence = root if start.is_relative_to(root) else start
    top = next((folder for folder in (fence, *fence.parents) if os.path.lexists(folder / ".git")), fence)
    base = start.relative_to(top).parts
    rules = _with_rules((), top / ".git/info/exclude", 0)
    for depth in range(len(base)):
        rules = _with_rules(rules, top.joinpath(*base[:depth], ".gitignore"), depth)
        if _ignored(rules, base[: depth + 1], True):
            # Whoever names an ignored folder wants to see inside it.
            rules = ()
    stack = [_entries(str(start), base, rules)]
    while stack and not stop.is_set():
        for entry, parts, inherited in stack[-1]:
            if entry.is_dir(follow_symlinks=False):
                stack.append(_entries(entry.path, parts, inherited))
                break
            if _leads_to_file(entry, fence):
                yield parts[len(base) :]
        else:
            stack.pop()


def _entries(folder: str, above: Parts, rules: Rules) -> Iterator[tuple[os.DirEntry[str], Parts, Rules]]:
    try:
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
    except OSError:
        return
    if ".gitignore" in entries:
        rules = _with_rules(rules, Path(folder, ".gitignore"), len(above))
    for name in sorted(entries.keys() - _HISTORY):
        parts = (*above, name)
        if not _ignored(rules, parts, entries[name].is_dir(follow_symlinks=False)):
            yield entries[name], parts, rules


def _leads_to_file(entry: os.DirEntry[str], fence: Path) -> bool:
    try:
        return entry.is_file() and (not entry.is_symlink() or Path(entry.path).resolve().is_relative_to(fence))
    except OSError:
        return False


def _with_rules(rules: Rules, file: Path, depth: int) -> Rules:
    try:
        if file.is_file():
            return ((depth, IgnoreRules(file.read_text("utf-8-sig", "surrogateescape"))), *rules)
    except OSError:
        pass
    return rules


def _ignored(rules: Rules, parts: Parts, folder: bool) -> bool:
    for depth, file in rules:
        if (verdict := file.ignores(parts[depth:], folder)) is not None:
            return verdict
    return False
