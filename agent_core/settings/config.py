"""The settings of one run, with where each came from."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.project_top import project_folders, top_of

if TYPE_CHECKING:
    from jace.agent_core.settings.schema import Settings

READ_AT_LAUNCH = ("ui", "console", "prompt", "folders")


@dataclass(frozen=True)
class Origin:
    """All that `load` reads from, so that it can be done again."""

    root: Path
    """The working folder."""
    environ: Mapping[str, str] = field(repr=False)
    flags: Mapping[str, Any] = field(default_factory=dict)
    """Values by dotted key, such as `limits.max_steps`. Rules and folders add to those of the files."""
    config_file: Path | None = None
    trust: bool = False

    @property
    def user_home(self) -> Path:
        return Path(self.environ.get("HOME") or self.environ.get("USERPROFILE") or Path.home())

    @property
    def project_key(self) -> str:
        """Names what is kept of this project in a state folder."""
        return hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]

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
        """With a leading `~` read from this run's environment, not the process's."""
        parts = Path(path).parts
        return self.user_home.joinpath(*parts[1:]) if parts[:1] == ("~",) else Path(path)


@dataclass(frozen=True)
class Consent:
    """A file of the project that does nothing until the user agrees."""

    path: Path
    title: str
    text: str
    """What it would set, without the values of keys."""
    digest: str
    declined: bool = False
    """The user said no to this content before, so is not asked again."""


@dataclass(frozen=True)
class McpFile:
    """An mcp.json, as it is written."""

    path: Path
    servers: Mapping[str, Any] = field(default_factory=dict, repr=False)
    problem: str = ""


@dataclass(frozen=True)
class HookFile:
    """A file that lists hooks, as it is written."""

    path: Path
    events: Mapping[str, Any] = field(default_factory=dict, repr=False)
    text: str = field(default="", repr=False)
    problem: str = ""


@dataclass(frozen=True)
class PromptFile:
    """It overrides the layer of the system prompt that it is named after."""

    path: Path
    text: str = ""
    problem: str = ""


@dataclass(frozen=True)
class Config:
    origin: Origin
    settings: "Settings"
    home: Path
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The environment, over the project's `.env` if agreed to, over `~/.env`. Never given to a command."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """By dotted key, the flag, variable or file that set it."""
    pending: tuple[Consent, ...] = ()
    trusted: tuple[Consent, ...] = ()
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """The values of all keys that Jace was given."""
    unresolved: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    """Keys of platforms that need a variable which is not set, each with its error."""
    mcp_files: tuple[McpFile, ...] = ()
    hook_files: tuple[HookFile, ...] = ()
    prompt_files: tuple[PromptFile, ...] = ()
    """Of each kind, the user's, then those of the project that are trusted."""
    rule_folders: Mapping[tuple[str, str], tuple[Path, ...]] = field(default_factory=dict)
    """By `allow` or `deny` and a rule's text, the folders that its relative paths start from."""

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
        return folder

    def trusted_as(self, folder: Path) -> Path:
        """The same for what the user has allowed, which another folder that takes its place must not inherit."""
        return folder

    def folders_of_rule(self, verdict: str, text: str) -> tuple[Path, ...]:
        """Where the relative paths of a rule in `permissions.allow` or `permissions.deny` start."""
        return self.rule_folders.get((verdict, text), (self.root,))

    @property
    def project_key(self) -> str:
        return self.origin.project_key

    def delayed_since(self, before: "Config") -> str:
        """A sentence on the changes that a running Jace does not follow, if there are any."""
        names = [name for name in READ_AT_LAUNCH if getattr(self.settings, name) != getattr(before.settings, name)]
        tables = ", ".join(f"[{name}]" for name in names)
        return tables and f"The changes to {tables} take full effect at the next start."

    @property
    def file(self) -> Path:
        """The user's config.toml. It may not exist yet."""
        return self.origin.config_file or self.home / "config.toml"

    def check_platform(self, name: str) -> None:
        """Call before using a platform: a variable that it lacks is an error only then."""
        if problems := [problem for key, problem in self.unresolved.items() if key[1] == name]:
            raise SettingsError("\n".join(problems))

    def folder(self, name: str) -> Path:
        """One of the state folders under `[folders]`. It may not exist yet."""
        return self.home / self.origin.expand_user(getattr(self.settings.folders, name))
