"""Makes a setting from a folder above the working folder mean the same files as when Jace starts in that folder."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.entries import Entry
from jace.agent_core.settings.merge import resolve


def for_working_folder(entries: Sequence[Entry], origin: Origin, variables: Mapping[str, str]) -> Iterator[Entry]:
    """A value of the wrong type is left for the schema to report."""
    root = origin.project_folders[-1]
    for entry in entries:
        if entry.folder is None or entry.folder == root:
            yield entry
        elif entry.key == ("permissions", "add_dirs") and all(isinstance(p, str) for p in resolve(entry, variables)):
            paths = [str(entry.folder / origin.expand_user(path)) for path in resolve(entry, variables)]
            yield replace(entry, value=paths, file=None)
        elif entry.key[:-1] in (("tools", "formatters"), ("tools", "linters")) and isinstance(entry.value, str):
            if pattern := _pattern_within(entry.key[-1], root.relative_to(entry.folder)):
                command = _with_whole_paths(resolve(entry, variables), entry.folder)
                yield replace(entry, key=(*entry.key[:-1], pattern), value=command, file=None)
        else:
            yield entry


def rule_folders(
    entries: Sequence[Entry], origin: Origin, variables: Mapping[str, str]
) -> dict[tuple[str, str], tuple[Path, ...]]:
    """Where each rule's relative paths start. A refusal of the user's own may be meant for any of the folders."""
    found: dict[tuple[str, str], tuple[Path, ...]] = {}
    for entry in entries:
        if entry.key in (("permissions", "allow"), ("permissions", "deny")):
            kind = entry.key[1]
            unplaced = origin.project_folders[-1:] if kind == "allow" else origin.project_folders
            for text in resolve(entry, variables):
                starts = (*found.get((kind, text), ()), *([entry.folder] if entry.folder else unplaced))
                found[kind, text] = tuple(dict.fromkeys(starts))
    return found


def _pattern_within(pattern: str, subfolder: Path) -> str:
    """The glob as seen from the subfolder. Empty if it matches nothing there."""
    parts = pattern.removeprefix("./").split("/")
    for name in subfolder.parts if len(parts) > 1 else ():
        if parts[0] == "**":
            break
        if len(parts) == 1 or not any(fnmatchcase(name, choice) for choice in parts[0].strip("{}").split(",")):
            return ""
        del parts[0]
    return "/".join(parts)


def _with_whole_paths(command: str, folder: Path) -> str:
    """Each word that names a file or a path in the folder, such as `scripts/format` or `--config=ruff.toml`."""

    def whole(word: str, is_program: bool) -> str:
        option, equals, value = word.rpartition("=")
        named = os.path.exists(folder / value) if "/" in value else not is_program and os.path.isfile(folder / value)  # noqa: PTH110, PTH113 - Path raises for a long word
        return f"{option}{equals}{folder / value}" if named else word

    try:
        words = shlex.split(command)
    except ValueError:
        return command
    changed = [whole(word, index == 0) for index, word in enumerate(words)]
    return command if changed == words else shlex.join(changed)
