"""The files that a command opens without naming them, as `grep -r` does."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from threading import Event

from jace.agent_core.errors import SettingsError
from jace.agent_core.policy.shell.line import Command
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.workspace.walk import walk

_RG_WIDENS = ("u.gt", "hidden", "unrestricted", "glob", "iglob", "type")
_VALUED = re.compile(r"-[ABCmgt]|--(include|exclude|exclude-dir|glob|type)")
_PLAIN_OPTION = re.compile(rf"-[rnHhIiwlcoEFPsSu]*([ABCm]\d+)?|({_VALUED.pattern}|--color)=.*|--(hidden|line-number)")
_LEADING_WORD = re.compile(r"\^?(?:\\b)?(\w+)(?!\\?[?*{])")
_MAX_SECRET_BYTES = 1_000_000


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


def may_print_from(file: Path, command: Command) -> bool:
    """False only if the file lacks a word that each match of the search must hold."""
    words = [_LEADING_WORD.match(branch) for branch in re.split(r"\\?\||\n", _search_pattern(command))]
    try:
        if not all(words) or not file.is_file() or file.stat().st_size > _MAX_SECRET_BYTES:
            return True
        content = read_typed(file).casefold()
    except (OSError, SettingsError):
        return True
    return any(word[1].casefold() in content for word in words if word)


def _search_pattern(command: Command) -> str:
    """Empty unless all of its options are known to print only matches and the lines around them."""
    words = [word for before, word in pairwise(command.words) if not _VALUED.fullmatch(before.text)]
    options = [word.text for word in words if word.text.startswith("-") and not _VALUED.fullmatch(word.text)]
    pattern = next((word for word in words if not word.text.startswith("-")), None)
    plain = command.program != "diff" and command.known and all(map(_PLAIN_OPTION.fullmatch, options))
    return pattern.text if plain and pattern and not pattern.glob else ""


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
