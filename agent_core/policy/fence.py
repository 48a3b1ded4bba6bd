"""The path guard: where tools may work, and which files are too sensitive to touch unasked."""

import errno
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from jace.agent_core.errors import JaceError
from jace.agent_core.settings.config import Config
from jace.agent_core.workspace.files import is_inside, name_in

_SECRET = re.compile(
    r"\.env([._-].+|rc)?|.+\.env|id_(rsa|dsa|ecdsa|ed25519)(_\w+)?|.+\.(pem|key|p12|pfx|jks|keystore|ppk)"
    r"|\.(netrc|pgpass|pypirc|npmrc|git-credentials)|credentials\.json"
)
_PUBLIC = re.compile(r".*\.(example|sample|template|dist|pub)(\.\w+)?|(cacert|cert|fullchain|public)\.pem")
_SECRET_FOLDERS = {".ssh", ".aws", ".gnupg"}


class BadPath(JaceError):
    """Text that names no file that may be used."""


@dataclass(frozen=True)
class Place:
    named: Path
    """Absolute, with its links unresolved."""
    real: Path


def locate(text: str, folder: Path) -> Place:
    if "\0" in text:
        raise BadPath(f"The path {text!r} has a NUL character. Give it without one.")
    try:
        path = folder / Path(text).expanduser()
    except (RuntimeError, ValueError):
        raise BadPath(
            f"The path {text!r} starts with the home of an unknown user. Put ./ before a name with ~."
        ) from None
    try:
        real = Path(os.path.realpath(path))
        # At a loop, realpath stops resolving, so what it returns may still lead through a link.
        if real != path and Path(os.path.realpath(real)) != real:
            raise OSError(errno.ELOOP, "")
        real.stat()
    except ValueError:
        raise BadPath(f"The path {text!r} is not valid text. Give it again.") from None
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise BadPath(f"The path {text!r} leads into a loop of symbolic links. Use the real file.") from None
        if error.errno == errno.ENAMETOOLONG:
            raise BadPath(f"The path {text[:60]!r}… is too long. Use a shorter name.") from None
    return Place(Path(os.path.normpath(path)), real)


def is_secret_name(name: str) -> bool:
    name = name.lower()
    return bool(_SECRET.fullmatch(name)) and not _PUBLIC.fullmatch(name)


class Fence:
    def __init__(
        self, config: Config, root: Path, added: Callable[[], list[Path]], lent: Collection[Path] = ()
    ) -> None:
        """`lent` are folders that may only be read."""
        self.root = root.resolve()
        self.home = config.home.resolve()
        self._added, self._lent = added, lent
        self._settings = config.file.resolve()
        self._sessions = config.folder("sessions").resolve()
        own = [self.home, self._settings, self._sessions, config.origin.user_home / ".env"]
        own += [config.folder("state"), config.folder("audit"), config.origin.user_home / ".claude" / "settings.json"]
        # A worktree may itself lie under Jace's home.
        self._own = [path.resolve() for path in own if path.resolve() not in self.root.parents]

    def admit(self, path: str, *, writes: bool) -> Place:
        """Raises `BadPath` unless the path is inside."""
        place = locate(path, self.root)
        if self.folder_of(place) if writes else self.readable(place):
            return place
        leads = "" if path == str(place.real) else f" (it leads to {place.real})"
        raise BadPath(
            f"{path} is outside the project {self.root}{leads}. Use a path inside it, "
            "or ask the user to add the folder with /add-dir or --add-dir."
        )

    def folder_of(self, place: Place) -> Path | None:
        """The project or added folder that holds it."""
        return next((folder for folder in (self.root, *self._added()) if is_inside(place.real, folder)), None)

    def readable(self, place: Place) -> bool:
        if self.folder_of(place) or any(map(place.real.is_relative_to, self._lent)):
            return True
        # Results point the model to full logs, which are kept beside the session.
        return (
            place.real.is_relative_to(self._sessions) and "blobs" in place.real.relative_to(self._sessions).parts[1:3]
        )

    def is_secret(self, place: Place) -> bool:
        real = place.real
        if is_secret_name(place.named.name) or is_secret_name(real.name):
            # A virtual environment is often called `.env`.
            return not real.is_dir()
        if real == self._settings or real.parent == self.home != self.root:
            return real.is_file()
        return not _SECRET_FOLDERS.isdisjoint(real.parts) and real.suffix != ".pub"

    def is_protected(self, place: Place) -> bool:
        """Whether it is part of `.git` or of Jace's settings, where a write could run code or lift a rule."""
        for path in (place.named, place.real):
            parts = path.relative_to(self.root).parts if path.is_relative_to(self.root) else path.parts
            if any(part.lower().rstrip(". ") in (".git", ".jace") for part in parts):
                return True
        linked = ((self.root / name).resolve() for name in (".git", ".jace") if (self.root / name).is_dir())
        return any(place.real.is_relative_to(path) for path in (*self._own, *linked))

    def show(self, path: Path) -> str:
        return name_in(self.root, path)
