"""The settings of one run, with where each came from."""

import hashlib
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, field

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.settings.project_top import main_checkout, project_folders, top_of
from jace.agent_core.text.language import Message, tr

if TYPE_CHECKING:
    from jace.agent_core.settings.project_names import ProjectNames
    from jace.agent_core.settings.schema import Settings
    from jace.agent_core.settings.table import Table

T = TypeVar("T", bound="Table")
READ_AT_LAUNCH = ("ui", "console", "prompt", "folders")


class Origin(Confidential, Struct, frozen=True, dict=True):
    """All that `load` reads from, so that it can be done again."""

    root: Path
    """The working folder."""
    environ: Mapping[str, str]
    flags: Mapping[str, Any] = field(default_factory=dict)
    """Values by dotted key, such as `limits.max_steps`. Rules and folders add to those of the files."""
    config_file: Path | None = None
    trust: bool = False
    headless: bool = False
    """Whether nobody watches the run. It then has `limits.headless_max_steps` unless `limits.max_steps` is set."""
    run_id: str = field(default_factory=lambda: os.urandom(8).hex())
    """Names one run of Jace. All agents whose settings come from this origin, or a copy of it, share a spending cap."""

    @cached_property
    def user_home(self) -> Path:
        return Path(self.environ.get("HOME") or self.environ.get("USERPROFILE") or Path.home())

    @cached_property
    def project_folders(self) -> tuple[Path, ...]:
        """The folders whose settings and guards apply: from the outermost enclosing project down to `root`."""
        return project_folders(self.root, self.user_home, self.default_home)

    @cached_property
    def project(self) -> Path:
        """The project's top folder, which is `root` or lies above it."""
        return top_of(self.project_folders, self.default_home)

    @property
    def default_home(self) -> Path:
        """Jace's own folder, unless `~/.env` names another."""
        return self.expand_user(self.environ.get("JACE_HOME", "").strip() or "~/.jace").absolute()

    def expand_user(self, path: str) -> Path:
        """The path with a leading `~` replaced by this run's home folder, not the process's."""
        parts = Path(path).parts
        return self.user_home.joinpath(*parts[1:]) if parts[:1] == ("~",) else Path(path)


class Consent(Struct, frozen=True):
    """A file of the project that does nothing until the user agrees."""

    path: Path
    title: str
    text: str
    """What it would set, without the values of keys."""
    digest: str
    declined: bool = False
    """Whether the user said no to this content before, and so is not asked again."""

    @property
    def warning(self) -> str:
        """What a front end prints if it cannot ask."""
        return tr(
            "jace: ignoring {path}, which you have not trusted. Any deny rules in it still hold. "
            "--trust uses the rest for one run.",
            path=self.path,
        )


class McpFile(Confidential, Struct, frozen=True):
    """An mcp.json, as it is written."""

    path: Path
    servers: Mapping[str, Any] = field(default_factory=dict)
    problem: str = ""
    folder: Path | None = None
    """The folder of the project that has it, where its servers start. `None` for the user's own."""


class HookFile(Confidential, Struct, frozen=True):
    """A file that lists hooks, as it is written."""

    path: Path
    events: Mapping[str, Any] = field(default_factory=dict)
    text: str = ""
    problem: str | Message = ""


class PromptFile(Struct, frozen=True):
    """A file that overrides the layer of the system prompt that it is named after."""

    path: Path
    text: str = ""
    problem: str | Message = ""


class RuleTable(Struct, frozen=True):
    """A set of saved rules that applies in the working folder."""

    name: Path
    folder: Path
    """Where its relative paths start."""
    allows: bool
    """Whether its allow rules count. If not, it is another project's, and only its refusals do."""


class Config(Confidential, Struct, frozen=True, dict=True):
    """The checked settings of one run, and all else that `load` found."""

    origin: Origin
    settings: "Settings"
    home: Path
    names: "ProjectNames"
    variables: Mapping[str, str] = field(default_factory=dict)
    """The environment, over the project's `.env` if agreed to, over `~/.env`. Never given to a command."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """By dotted key, the flag, variable or file that set it."""
    pending: tuple[Consent, ...] = ()
    trusted: tuple[Consent, ...] = ()
    secrets: frozenset[str] = frozenset()
    """The values of all keys that Jace was given."""
    unresolved: Mapping[tuple[str, ...], Message] = field(default_factory=dict)
    """Keys of platforms that need a variable which is not set, each with its error."""
    mcp_files: tuple[McpFile, ...] = ()
    hook_files: tuple[HookFile, ...] = ()
    prompt_files: tuple[PromptFile, ...] = ()
    """The files that override the prompt. Of each kind, the user's, then the project's that are trusted."""
    rule_folders: Mapping[tuple[str, str], tuple[Path, ...]] = field(default_factory=dict)
    """By `allow` or `deny` and a rule's text, the folders that its relative paths start from."""
    sandbox_hides: tuple[Path, ...] = ()
    sandbox_shows: tuple[Path, ...] = ()
    """What else the sandbox hides, and what it lets programs read even inside a folder that is hidden."""

    def table(self, kind: type[T]) -> T:
        """A feature's table of settings. A feature that is not listed has its defaults."""
        return getattr(self.settings, kind.table_name, None) or kind()

    @property
    def root(self) -> Path:
        """The working folder: where relative paths start, commands run and files may be changed."""
        return self.origin.root

    @property
    def project(self) -> Path:
        return self.origin.project

    @property
    def project_folders(self) -> tuple[Path, ...]:
        return self.origin.project_folders

    def stored_as(self, folder: Path) -> Path:
        """The name of one of `project_folders` in Jace's stores. It stays the same when the project moves."""
        return self.names.of(Path(os.path.realpath(folder)))[-1]

    def trusted_as(self, folder: Path) -> Path:
        """A folder's name in the stores of trust and rules. Another folder that takes its place does not get it."""
        return self.names.of(Path(os.path.realpath(folder)))[0]

    def folder_named(self, name: Path) -> Path | None:
        """Where the folder that is stored under this name is today, if that is known. It reads a file."""
        return self.names.read(self.folder("state")).folder_named(name)

    def relocated(self, text: str) -> str:
        """A path or a pattern that names a place where the project was, for the place where it is."""
        from jace.agent_core.settings.project_names import with_new_path

        if with_new_path(text, self.project, "") == text:
            for path in sorted(self.names.earlier_paths(self.project), reverse=True):
                if (moved := with_new_path(text, path, self.project)) != text:
                    return moved
        return text

    @cached_property
    def rule_tables(self) -> tuple[RuleTable, ...]:
        """The saved rules of the project's folders, of projects around and before it, and of a main checkout."""
        tables: dict[tuple[Path, Path], RuleTable] = {}
        main = main_checkout(self.project)
        for folder in self.project_folders:
            own, *others = self.names.of(folder)
            tables[own, folder] = RuleTable(own, folder, allows=folder.is_relative_to(self.project))
            if main and folder.is_relative_to(self.project):
                others += self.names.of(main / folder.relative_to(self.project))
            for name in others:
                tables.setdefault((name, folder), RuleTable(name, folder, allows=False))
        return tuple(tables.values())

    def folders_of_rule(self, verdict: str, text: str) -> tuple[Path, ...]:
        """Where the relative paths of a rule in `permissions.allow` or `permissions.deny` start."""
        return self.rule_folders.get((verdict, text), (self.root,))

    @cached_property
    def project_key(self) -> str:
        """Names what is kept for the working folder in a state folder."""
        return hashlib.sha256(os.fsencode(self.stored_as(self.root))).hexdigest()[:16]

    def delayed_since(self, before: "Config") -> str:
        """A sentence on the changes that a running Jace does not follow, if there are any."""
        names = [name for name in READ_AT_LAUNCH if getattr(self.settings, name) != getattr(before.settings, name)]
        tables = ", ".join(f"[{name}]" for name in names)
        return tr("The changes to {tables} take full effect at the next start.", tables=tables) if tables else ""

    @property
    def file(self) -> Path:
        """The user's config.toml. It may not exist yet."""
        return self.origin.config_file or self.home / "config.toml"

    def check_platform(self, name: str) -> None:
        """Raise `SettingsError` if the platform needs a variable that is not set. Call it before using one."""
        if problems := [problem for key, problem in self.unresolved.items() if key[1] == name]:
            raise SettingsError(Message.joined("\n", problems))

    def folder(self, name: str) -> Path:
        """One of the state folders under `[folders]`. It may not exist yet."""
        if (key := getattr(self.settings.folders, name)) not in self._folders:
            self._folders[key] = self.home / self.origin.expand_user(key)
        return self._folders[key]

    @cached_property
    def _folders(self) -> dict[str, Path]:
        return {}
