"""Finds the skills and the commands that are written in Markdown."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from msgspec import Struct, field

from jace.agent_core.context.front_matter import Document, Fields, broken, parse
from jace.agent_core.context.sources import Source, entries, markdown_files, one_word
from jace.agent_core.errors import SettingsError
from jace.agent_core.features.skills.settings import SkillSettings
from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked

BUILT_IN = Path(__file__).parent / "built_in"
ORIGINS = {"built-in": marked("built-in"), "user": marked("user"), "project": marked("project")}
_DESCRIPTION_CHARACTERS = 1024
_DEPTH = 3
"""How deep the folders that group skills may nest."""


class Item(Struct, frozen=True):
    """A skill or a command."""

    name: str
    description: str
    origin: str
    """`built-in`, `user` or `project`."""
    path: Path
    document: Document
    source: Source
    hint: str
    """What to type after its name."""
    arguments: tuple[str, ...]
    """The names of its arguments, in order."""
    for_model: bool
    for_user: bool
    unused: tuple[str, ...]
    """The fields of its front matter that have no effect."""

    @property
    def folder(self) -> Path:
        return Path(os.path.realpath(self.path.parent))

    @property
    def first_argument(self) -> int:
        """The number of its first argument: Codex counts from $1, and Claude Code from $0."""
        return int(self.path.parent.parts[-2:] == (".codex", "prompts"))

    def body(self) -> str:
        """Read its text as the file is now. Raises `SettingsError`."""
        return parse(self.source.read(self.path), self.path).body


class Library(Struct):
    """The skills and commands that were found."""

    skills: dict[str, Item] = field(default_factory=dict)
    commands: dict[str, Item] = field(default_factory=dict)
    """The commands. Like the skills, they are by name in lower case."""
    problems: list[str] = field(default_factory=list)
    opened: set[str] = field(default_factory=set)
    """The real path of each file that it has read, or has named in `problems`."""
    replaced: list[tuple[Item, Item]] = field(default_factory=list)
    """Each item whose name a nearer one has taken, with that one."""

    @classmethod
    def read(cls, config: Config, policy: Policy) -> Self:
        """Read every place, the weakest first, so that a name means the nearest."""
        library, own, home = cls(), Source(config, policy, None), config.origin.user_home
        others = [home / ".codex", home / ".claude"] if config.table(SkillSettings).other_agents else []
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
        for path in markdown_files(folder):
            if document := self._read(path, source):
                fields = Fields(document)
                description = fields.text("description") or document.body.lstrip("# ").partition("\n")[0]
                # A command in a subfolder is `folder:name`.
                full = one_word(":".join(path.relative_to(folder).with_suffix("").parts))
                item = _item(full, one_line(description, 100), origin, path, document, source, fields)
                self._add(self.commands, item)

    def _add_skills(self, folder: Path, origin: str, source: Source) -> None:
        for path in _skill_files(folder):
            if not (document := self._read(path, source)):
                continue
            fields = Fields(document)
            if description := one_line(
                f"{fields.text('description')} {fields.text('when-to-use')}", _DESCRIPTION_CHARACTERS
            ):
                name = one_word(fields.text("name")) or one_word(path.parent.name)
                for_user = fields.switch("user-invocable", default=True)
                self._add(self.skills, _item(name, description, origin, path, document, source, fields, for_user))
            else:
                why = Message("a skill needs front matter with a `description:` that says when to use it")
                self.problems.append(broken(path, 1, why).local)

    def _add(self, items: dict[str, Item], item: Item) -> None:
        if weaker := items.get(item.name.lower()):
            self.replaced.append((weaker, item))
        items[item.name.lower()] = item

    def _read(self, path: Path, source: Source) -> Document | None:
        self.opened.add(os.path.realpath(path))
        try:
            # The folder is opened to the model, so it must be the project's as well as the file.
            if source.within:
                source.admit(path.parent)
            return parse(source.read(path), path)
        except SettingsError as error:
            self.problems.append(error.local)
            return None


def _item(
    name: str,
    about: str,
    origin: str,
    path: Path,
    document: Document,
    source: Source,
    fields: Fields,
    for_user: bool = True,
) -> Item:
    return Item(
        name,
        about,
        origin,
        path,
        document,
        source,
        hint=fields.text("argument-hint"),
        arguments=tuple(word for each in fields.items("arguments") for word in each.split()),
        for_model=not fields.switch("disable-model-invocation", default=False),
        for_user=for_user,
        unused=fields.unasked(),
    )


def _skill_files(folder: Path, depth: int = _DEPTH) -> Iterator[Path]:
    for inner in (each for each in entries(folder) if not each.name.startswith(".") and each.name != "node_modules"):
        if file := next((each for each in entries(inner) if each.name.lower() == "skill.md"), None):
            yield file
        elif depth > 1:
            yield from _skill_files(inner, depth - 1)
