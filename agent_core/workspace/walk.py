"""The files under a folder, in name order, as .gitignore files leave them. No git repository is needed."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event

from jace.agent_core.errors import ToolError
from jace.agent_core.workspace.git import git_output
from jace.agent_core.workspace.globs import IgnoreRules
from jace.agent_core.workspace.programs import find_program

Parts = tuple[str, ...]
Rules = tuple[tuple[int, IgnoreRules], ...]
"""Innermost first, each with the depth of its folder."""

HISTORY = frozenset({".git", ".hg", ".svn", ".jj"})


def walk(root: Path, start: Path, stop: Event, enter: Callable[[str], bool] = lambda _: True) -> Iterator[Parts]:
    """Paths relative to `start`. Links to folders are not followed, nor links to files outside the project.

    `enter` is asked before each folder below `start` is read.
    """
    boundary = root if start.is_relative_to(root) else start
    top = next((folder for folder in (boundary, *boundary.parents) if os.path.lexists(folder / ".git")), boundary)
    base = start.relative_to(top).parts
    rules = with_rules((), _global_ignore_file(root), 0) if os.path.lexists(top / ".git") else ()
    rules = with_rules(rules, top / ".git/info/exclude", 0)
    for depth in range(len(base)):
        rules = with_rules(rules, top.joinpath(*base[:depth], ".gitignore"), depth)
        if is_ignored(rules, base[: depth + 1], True):
            # Whoever names an ignored folder wants to see inside it.
            rules = ()
    stack = [_entries(str(start), base, rules)]
    while stack and not stop.is_set():
        for entry, parts, inherited in stack[-1]:
            if entry.is_dir(follow_symlinks=False):
                if enter(entry.path):
                    stack.append(_entries(entry.path, parts, inherited))
                    break
            elif _leads_to_file(entry, boundary):
                yield parts[len(base) :]
        else:
            stack.pop()


def by_folder(paths: Iterable[str]) -> list[str]:
    """A row for each folder, as `src/: a.py b.py`. A folder's only file keeps its path."""
    folders: dict[str, list[str]] = {}
    for path in paths:
        folders.setdefault(path.rpartition("/")[0], []).append(path)
    return [
        f"{folder or '.'}/: {' '.join(as_word(path.rpartition('/')[2]) for path in held)}" if held[1:] else held[0]
        for folder, held in folders.items()
    ]


def as_word(name: str) -> str:
    """A name for a list that spaces divide."""
    return name if name.split() == [name] else json.dumps(name, ensure_ascii=False)


def _global_ignore_file(root: Path) -> Path:
    if git := find_program("git", os.environ, outside=root):
        with suppress(ToolError):
            named = git_output(git, ["config", "--global", "--path", "core.excludesFile"], root, os.environ)
            return Path(os.fsdecode(named).rstrip("\r\n"))
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")


def _entries(folder: str, above: Parts, rules: Rules) -> Iterator[tuple[os.DirEntry[str], Parts, Rules]]:
    try:
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
    except OSError:
        return
    if ".gitignore" in entries:
        rules = with_rules(rules, Path(folder, ".gitignore"), len(above))
    for name in sorted(entries.keys() - HISTORY):
        parts = (*above, name)
        if not is_ignored(rules, parts, entries[name].is_dir(follow_symlinks=False)):
            yield entries[name], parts, rules


def _leads_to_file(entry: os.DirEntry[str], boundary: Path) -> bool:
    try:
        return entry.is_file() and (not entry.is_symlink() or Path(entry.path).resolve().is_relative_to(boundary))
    except OSError:
        return False


def with_rules(rules: Rules, file: Path, depth: int) -> Rules:
    try:
        if file.is_file():
            return ((depth, IgnoreRules(file.read_text("utf-8-sig", "surrogateescape"))), *rules)
    except OSError:
        pass
    return rules


def is_ignored(rules: Rules, parts: Parts, folder: bool) -> bool:
    for depth, file in rules:
        if (verdict := file.ignores(parts[depth:], folder)) is not None:
            return verdict
    return False
