"""A project's first frame, kept so that the next launch can draw it before the settings and the core are loaded.

It is a cache: one that is damaged, or made from other flags, variables or files, is passed over and written anew.
"""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path

import msgspec

from jace.agent_core.errors import JaceError
from jace.agent_core.events import ContextMeasured, Event, StatusChanged
from jace.agent_core.settings.config import Config, Origin
from jace.app.tui.look import Look, look_of

_SETTINGS_ENDINGS = ("_MODEL", "_BASE_URL", "_API_KEY")


class FirstFrame(msgspec.Struct, frozen=True):
    look: Look
    events: list[StatusChanged | ContextMeasured]
    files: list[str]
    variables: list[str]
    """Those that the files refer to."""
    fingerprint: str


def recall(origin: Origin) -> FirstFrame | None:
    try:
        frame = msgspec.json.decode(_path(origin).read_bytes(), type=FirstFrame)
        return frame if frame.fingerprint == _fingerprint(origin, frame.files, frame.variables) else None
    except (OSError, ValueError, RecursionError):
        return None


def remember(config: Config, events: Sequence[Event], loaded: float = inf) -> None:
    """Cache a new session's first frame, made of `events`. `loaded` is the time of `config`. It never raises."""
    from jace.agent_core.settings.atomic import make_private_folder, replace
    from jace.agent_core.settings.typed_file import read_typed
    from jace.app.theme_files import theme_files

    origin, state = config.origin, config.folder("state")
    if state not in (path := _path(origin)).parents:
        return
    local = (folder / name for folder in origin.project_folders for name in (".jace/config.toml", ".env"))
    settings = [config.file, origin.user_home / ".env", *local]
    others = [Path(__file__), state / "trust.json", config.folder("themes"), *theme_files(config).values()]
    files = list(map(str, settings + others))
    with suppress(JaceError, OSError, ValueError):
        texts = (read_typed(file) for file in settings if file.is_file())
        variables = sorted({name for text in texts for name in re.findall(r"\$\{(\w+)", text)})
        shown = [event for event in events if isinstance(event, StatusChanged | ContextMeasured)]
        frame = FirstFrame(look_of(config), shown, files, variables, _fingerprint(origin, files, variables))
        # A file that has changed since, as by an early /theme, no longer says what `config` does.
        if all(stamp[-1] / 1e9 < loaded for stamp in map(_stamp, files) if stamp):
            make_private_folder(path.parent)
            replace(path, msgspec.json.encode(frame))


def _path(origin: Origin) -> Path:
    """The cache's file, in the default state folder, since no file of settings has been read yet."""
    key = hashlib.sha256(os.fsencode(origin.root)).hexdigest()[:16]
    return origin.default_home / "state" / "openings" / f"{key}-1.json"


def _fingerprint(origin: Origin, files: Iterable[str], variables: Sequence[str]) -> str:
    environ = [
        (name, value)
        for name, value in sorted(origin.environ.items())
        if name.startswith("JACE_") or name.endswith(_SETTINGS_ENDINGS) or name in variables
    ]
    given = origin.flags, origin.config_file, origin.trust, origin.project_folders
    made_from = sys.prefix, given, environ, list(map(_stamp, files))
    return hashlib.sha256(ascii(made_from).encode()).hexdigest()


def _stamp(file: str) -> tuple[int, ...]:
    try:
        status = Path(file).stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
