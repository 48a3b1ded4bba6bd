"""Reads hand-written files for the prompt. Those of a project need no trust, so they may not lead anywhere else."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from jace.agent_core.errors import SettingsError
from jace.agent_core.policy.path_guard import BadPath, PathGuard, locate
from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.redact import redact_known
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text import printable
from jace.agent_core.text.language import Message

_LARGEST = 2_000_000
_NAME_CHARACTERS = 64
_JACE = Path(__file__).parents[1]
"""Jace's own folder, whose files need no check."""


class Source(Struct, frozen=True):
    """Reads the user's files, or a project's, which may not lead outside it."""

    config: Config
    policy: Policy
    within: Path | None
    """The folder that the files must stay in, besides the project; `None` for the user's own."""

    def read(self, path: Path) -> str:
        self.admit(path)
        return redact_known(printable(read_typed(path)), self.config.secrets)

    def admit(self, path: Path) -> None:
        """Check that a path may be read.

        Raises `SettingsError`, which names the file or folder and says why it is not used.
        """
        try:
            why = self._refusal(path)
        except (BadPath, OSError) as error:
            raise SettingsError("{path} is not used. {error}", path=path, error=error) from None
        if why:
            raise SettingsError("{path} is not used: {why}.", path=path, why=why)

    def _refusal(self, path: Path) -> str | Message:
        if self.within is None and path.is_relative_to(_JACE):
            return ""
        place, folders = locate(str(path), self.config.root), self.policy.folders
        guard = PathGuard(self.config, self.within or self.config.root, lambda: list(folders))
        if self.within and not guard.folder_of(place):
            return Message("it leads out of the project, to {real}", real=place.real)
        if place.real.is_dir():
            return ""
        # Markdown is what belongs in Jace's own folders, where any other file may be a setting.
        is_markdown = place.real.suffix.lower() == ".md"
        is_secret = guard.is_secret(place) and (self.within or not is_markdown)
        if is_secret or (guard.is_protected(place) and not is_markdown):
            return Message("it may hold secrets")
        if self.within and any(map(place.real.is_relative_to, folders)) and not self.policy.may_read(str(place.real)):
            return Message("a rule forbids reading it")
        return Message("it is larger than 2 MB") if place.real.exists() and place.real.stat().st_size > _LARGEST else ""


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in order; nothing if it cannot be listed."""
    try:
        return sorted(folder.iterdir())
    except (OSError, ValueError):
        return []


def markdown_files(folder: Path, depth: int = 3) -> Iterator[Path]:
    for path in (each for each in entries(folder) if not each.name.startswith(".")):
        if path.suffix.lower() == ".md":
            yield path
        elif depth > 1:
            yield from markdown_files(path, depth - 1)


def one_word(written: str) -> str:
    """The name as one word, so that it can be typed after a slash."""
    return re.sub(r"[^\w.:+]+", "-", written).strip("-")[:_NAME_CHARACTERS]
