"""The settings of one run, with where each came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jace.agent_core.settings.schema import Settings


@dataclass(frozen=True)
class Origin:
    """All that `load` reads from, so that it can be done again."""

    root: Path
    environ: Mapping[str, str] = field(repr=False)
    flags: Mapping[str, Any] = field(default_factory=dict)
    """Values by dotted key, such as `limits.max_steps`. Rules and folders add to those of the files."""
    config_file: Path | None = None
    trust: bool = False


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
class Config:
    origin: Origin
    settings: Settings
    home: Path
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The environment, over the project's `.env` if agreed to, over `~/.env`. Never given to a command."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """By dotted key, the flag, variable or file that set it."""
    pending: tuple[Consent, ...] = ()
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """The values of all keys that Jace was given."""

    @property
    def root(self) -> Path:
        return self.origin.root

    def folder(self, name: str) -> Path:
        """One of the state folders under `[folders]`. It may not exist yet."""
        return self.home / Path(getattr(self.settings.folders, name)).expanduser()
