"""The path guard: where tools may work, and which files are too sensitive to touch unasked."""

import errno
import os
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from jace.agent_core.errors import JaceError
from jace.agent_core.secrets.files import is_secret_name, is_secret_path
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.files import is_inside, may_be_inside, name_in, native_path, without_links
from jace.agent_core.workspace.programs import project_around, steps

_PROTECTED = regex(r"(^|/)(\.git|\.jace|\.claude/hooks)(/|$)|(^|/)(\.mcp\.json|\.claude(/settings[^/]*\.json)?)$")
_PROTECTED_NAMES = (".git", ".jace", ".mcp.json", ".claude/settings.json", ".claude/settings.local.json")
_SYSTEM_FOLDERS = (Path("/bin"), Path("/usr"), Path("/etc"))


class BadPath(JaceError):
    """Raised for a path that names no file that may be used."""


class Place(Struct, frozen=True):
    """A path as it was named, and where it really leads."""

    named: Path
    """The path as named: absolute, with its links unresolved."""
    real: Path


def locate(text: str, folder: Path) -> Place:
    if plain := without_links(folder, text):
        return Place(plain, plain)
    if "\0" in text:
        raise BadPath("The path {text!r} has a NUL character. Give it without one.", text=text)
    try:
        path = folder / Path(native_path(text)).expanduser()
    except (RuntimeError, ValueError):
        raise BadPath(
            "The path {text!r} starts with the home of an unknown user. Put ./ before a name with ~.", text=text
        ) from None
    # Merely to look at such a path has Windows sign in to the machine that it names.
    if path.drive.startswith("\\\\") and path.drive.lower() != folder.drive.lower():
        raise BadPath("The path {text!r} is on the network or a device. Use one with a drive letter.", text=text)
    try:
        real = Path(os.path.realpath(path))
        # At a loop, realpath stops resolving, so what it returns may still lead through a link.
        if real != path and Path(os.path.realpath(real)) != real:
            raise OSError(errno.ELOOP, "")
        real.stat()
    except ValueError:
        raise BadPath("The path {text!r} is not valid text. Give it again.", text=text) from None
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise BadPath(
                "The path {text!r} leads into a loop of symbolic links. Use the real file.", text=text
            ) from None
        if error.errno == errno.ENAMETOOLONG:
            raise BadPath("The path {text!r}… is too long. Use a shorter name.", text=text[:60]) from None
    return Place(Path(os.path.normpath(path)), real)


class PathGuard:
    """Knows where tools may read and write, and which files there are secret or protected."""

    def __init__(
        self, config: Config, root: Path, added: Callable[[], list[Path]], readable: Collection[Path] = ()
    ) -> None:
        """`added` gives the folders that the user added, and `readable` holds those that may only be read."""
        self.root = root.resolve()
        self.main = config.root.resolve()
        """The user's working folder. It differs from `root` in a worktree."""
        self._config = config
        self.home = config.home.resolve()
        self.added, self._readable = added, readable
        self._settings = config.file.resolve()
        self._sessions = config.folder("sessions").resolve()
        own = [self.home, self._settings, self._sessions, config.origin.user_home / ".env"]
        own += [config.folder("state"), config.folder("audit")]
        # A worktree may itself lie under Jace's home.
        self._own = [path.resolve() for path in own if path.resolve() not in self.root.parents]

    def admit(self, path: str, *, writes: bool) -> Place:
        """The place of a path that may be used. Any other raises `BadPath`."""
        place = locate(path, self.root)
        if self.folder_of(place) if writes else self.readable(place):
            return place
        leads = "" if path == str(place.real) else Message(" (it leads to {real})", real=place.real)
        raise BadPath(
            "{path} is outside the project {root}{leads}. Use a path inside it, or ask the user to add the "
            "folder with /add-dir or --add-dir.",
            path=path,
            root=self.root,
            leads=leads,
        )

    def folder_of(self, place: Place) -> Path | None:
        """The project or added folder that holds it."""
        return next((folder for folder in (self.root, *self.added()) if is_inside(place.real, folder)), None)

    def readable(self, place: Place) -> bool:
        if self.folder_of(place) or any(map(place.real.is_relative_to, self._readable)):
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
        in_home = self.home != self.root and may_be_inside(real, self.home) and may_be_inside(self.home, real.parent)
        if in_home or may_be_inside(real, self._settings):
            return real.is_file()
        return is_secret_path(real)

    def is_protected(self, place: Place) -> bool:
        """Whether it is part of `.git` or of an agent's settings, where a write could run code or lift a rule."""
        for path in (place.named, place.real):
            parts = path.relative_to(self.root).parts if path.is_relative_to(self.root) else path.parts
            if _PROTECTED.search("/".join(part.lower().rstrip(". ") for part in parts)):
                return True
        folders = dict.fromkeys([self.root, *self._config.project_folders, self._config.origin.user_home])
        named = (folder / name for folder in folders for name in _PROTECTED_NAMES)
        linked = (Path(os.path.realpath(path)) for path in named if os.path.lexists(path))
        own = (path for path in (*self._own, *linked) if path not in self.root.parents)
        return any(may_be_inside(place.real, path) for path in own)

    def could_write(self, path: Path) -> bool:
        """Whether an agent, or whoever wrote the project, could have changed what this absolute path leads to."""
        folders = (self.root, self.main, *self.added(), *self._project_folders)
        for step in steps(path):
            system = any(is_inside(step, folder) for folder in _SYSTEM_FOLDERS) and not os.access(step.parent, os.W_OK)
            if not system and any(is_inside(step, folder) for folder in folders):
                return True
        return False

    @cached_property
    def _project_folders(self) -> list[Path]:
        around = project_around(self.main, self._config.origin.environ)
        return [self._config.folder("worktrees").resolve(), *([around] if around else [])]

    def with_main_copy(self, place: Place) -> list[Place]:
        """The place and, for one in a worktree, the same file in the user's folder, which the rules refer to."""
        if self.root == self.main:
            return [place]
        named, real = (
            self.main / path.relative_to(self.root) if is_inside(path, self.root) else path
            for path in (place.named, place.real)
        )
        return [place, Place(named, real)]

    def show(self, path: Path) -> str:
        return name_in(self.root, path)
