"""Finds the skills and the commands that are written in Markdown."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from jace.agent_core.context.sources import Source, entries
from jace.agent_core.errors import SettingsError
from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings.config import Config
from jace.agent_core.skills.front_matter import Document, broken, parse
from jace.agent_core.text import one_line

BUILT_IN = Path(__file__).parent / "built_in"
_DESCRIPTION_CHARACTERS = 1024
_NAME_CHARACTERS = 64
_DEPTH = 3
"""Of folders that group skills or commands."""


@dataclass(frozen=True)
class Item:
    """A skill or a command."""

    name: str
    description: str
    origin: str
    """`built-in`, `user` or `project`."""
    path: Path
    document: Document
    source: Source

    @property
    def folder(self) -> Path:
        return Path(os.path.realpath(self.path.parent))

    @property
    def first_argument(self) -> int:
        """Codex counts a prompt's arguments from $1, and Claude Code from $0."""
        return int(self.path.parent.parts[-2:] == (".codex", "prompts"))

    def body(self) -> str:
        """As the file is now. Raises `SettingsError`."""
        return parse(self.source.read(self.path), self.path).body


@dataclass
class Library:
    skills: dict[str, Item] = field(default_factory=dict)
    commands: dict[str, Item] = field(default_factory=dict)
    """Both by name in lower case."""
    problems: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, config: Config, policy: Policy) -> Self:
        """Places are read weakest first, so that a name means the nearest."""
        library, own, home = cls(), Source(config, policy, None), config.origin.user_home
        others = [home / ".codex", home / ".claude"] if config.settings.skills.other_agents else []
        library._add_skills(BUILT_IN, "built-in", own)
        for base in (*others, home / ".agents", config.home):
            library._add_all(base, "user", own)
        for folder in config.project_folders:
            source = Source(config, policy, folder)
            library._add_skills(folder / "skills", "project", source)
            if folder != home.resolve():
                for name in (".claude", ".agents", ".jace"):
                    library._add_all(folder / name, "project", source)
        return library

    def _add_all(self, base: Path, origin: str, source: Source) -> None:
        self._add_skills(base / "skills", origin, source)
        folder = base / ("prompts" if base.name == ".codex" else "commands")
        for path in _command_files(folder):
            if document := self._read(path, source):
                description = document.fields.get("description") or document.body.lstrip("# ").partition("\n")[0]
                # A command in a subfolder is `folder:name`.
                full = one_word(":".join(path.relative_to(folder).with_suffix("").parts))
                self.commands[full.lower()] = Item(full, one_line(description, 100), origin, path, document, source)

    def _add_skills(self, folder: Path, origin: str, source: Source) -> None:
        for path in _skill_files(folder):
            if not (document := self._read(path, source)):
                continue
            if description := one_line(document.fields.get("description", ""), _DESCRIPTION_CHARACTERS):
                name = one_word(document.fields.get("name", "")) or one_word(path.parent.name)
                self.skills[name.lower()] = Item(name, description, origin, path, document, source)
            else:
                why = "a skill needs front matter with a `description:` that says when to use it"
                self.problems.append(str(broken(path, 1, why)))

    def _read(self, path: Path, source: Source) -> Document | None:
        try:
            # The folder is opened to the model, so it must be the project's as well as the file.
            if source.within:
                source.admit(path.parent)
            return parse(source.read(path), path)
        except SettingsError as error:
            self.problems.append(str(error))
            return None


def one_word(written: str) -> str:
    """A name is typed after a slash."""
    return re.sub(r"[^\w.:+]+", "-", written).strip("-")[:_NAME_CHARACTERS]


def _skill_files(folder: Path, depth: int = _DEPTH) -> Iterator[Path]:
    for inner in (each for each in entries(folder) if not each.name.startswith(".") and each.name != "node_modules"):
        if file := next((each for each in entries(inner) if each.name.lower() == "skill.md"), None):
            yield file
        elif depth > 1:
            yield from _skill_files(inner, depth - 1)


def _command_files(folder: Path, depth: int = _DEPTH) -> Iterator[Path]:
    for path in (each for each in entries(folder) if not each.name.startswith(".")):
        if path.suffix.lower() == ".md":
            yield path
        elif depth > 1:
            yield from _command_files(path, depth - 1)
