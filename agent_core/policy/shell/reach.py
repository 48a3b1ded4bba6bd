"""The files that a command opens without naming them, as `grep -r` does."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from threading import Event

from jace.agent_core.policy.shell.line import Command
from jace.agent_core.workspace.walk import walk

_RG_WIDENS = ("u.gt", "hidden", "unrestricted", "glob", "iglob", "type")


def reached(folder: Path, command: Command, root: Path) -> Iterator[Path]:
    """The files below a folder that the command may open. Where its options are unclear, all of them."""
    if command.program == "rg" and not command.has(*_RG_WIDENS):
        # Outside a repository, ripgrep does not read .gitignore.
        ignores = (root / ".git").exists() and not command.has_argument("--(no-)?(ignore|require).*")
        files = walk(root, folder, Event()) if ignores else _below(folder, [".*"])
        return (folder.joinpath(*parts) for parts in files if not any(part.startswith(".") for part in parts))
    skipped = [".git", *command.values("--exclude-dir")] if "grep" in command.program else [".git"]
    wanted = _wanted_names(command)
    return (
        folder.joinpath(*parts)
        for parts in _below(folder, skipped)
        if any(fnmatchcase(parts[-1], pattern) for pattern in wanted)
    )


def _wanted_names(command: Command) -> list[str]:
    patterns = []
    if command.program == "rg" and not command.has("t", "type", "iglob"):
        patterns = command.values("-g", "--glob")
    elif "grep" in command.program and not command.has_argument("--exclude(-from)?(=.*)?"):
        patterns = command.values("--include")
    plain = all(set(pattern).isdisjoint("!/{[\\") for pattern in patterns) and "--" not in command.arguments
    return patterns if patterns and plain else ["*"]


def _below(folder: Path, skipped: list[str]) -> Iterator[tuple[str, ...]]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not any(fnmatchcase(name, pattern) for pattern in skipped)]
        above = Path(parent).relative_to(folder).parts
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from ((*above, name) for name in (*files, *links))
