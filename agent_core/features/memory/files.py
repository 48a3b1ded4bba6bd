"""Workspace memory: one project's Markdown files, which people edit too. Call its methods in a thread."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jace.agent_core.errors import JaceError
from jace.agent_core.features.memory.settings import MemorySettings
from jace.agent_core.settings.atomic import locked, make_private_folder, replace
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.redact import redact
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text import printable

MEMORY, NOTES, GOAL, CHECKPOINT = "MEMORY.md", "notes.md", "goal.md", "checkpoint.md"


def state_folder(config: Config) -> Path:
    """The folder of the memory files: the project's, unless the working folder has memory of its own."""
    own = _folder_of(config.root, config)
    return own if config.root == config.project or own.is_dir() else _folder_of(config.project, config)


def _folder_of(folder: Path, config: Config) -> Path:
    stored = config.stored_as(folder)
    name = re.sub(r"\W+", "-", stored.name)[:40]
    return config.folder("memory") / "projects" / f"{name}-{hashlib.sha256(os.fsencode(stored)).hexdigest()[:12]}"


def progress_file(task: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,59}", name := task.strip().removeprefix("#")):
        raise JaceError("{task!r} is no task id. An id has up to 60 letters, digits, dots and hyphens.", task=task[:80])
    return f"tasks/{name}/progress.md"


class Files:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._in_project = config.table(MemorySettings).location == "project"
        self.folder = config.root / ".jace" / "memory" if self._in_project else state_folder(config)

    def read(self, name: str) -> str:
        """A file's text, or nothing if it is missing. Raises `JaceError` for one that cannot be read."""
        path = self._path(name)
        text = read_typed(path, missing_ok=True)
        if "\0" in text.strip("\0"):
            line = text.count("\n", 0, text.index("\0")) + 1
            raise JaceError(
                "Cannot read {path}: line {line} is not text. Fix the file, or move it away.", path=path, line=line
            )
        return printable(text).strip()

    def change(self, name: str, change: Callable[[str], str]) -> None:
        """Change a file's text under a lock. With no text left, the file is deleted."""
        path = self._path(name)
        with locked(state_folder(self._config) / "files"):
            old = self.read(name)
            if (new := printable(change(old)).strip()) == old:
                return
            if new:
                make_private_folder(path.parent)
                replace(path, f"{new}\n".encode(), stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600)
            else:
                path.unlink()

    def append(self, name: str, text: str) -> None:
        entry = redact(text.strip(), self._config.secrets).replace("\n", "\n  ")
        self.change(name, lambda old: f"{old}\n- {time.strftime('%Y-%m-%d %H:%M')} {entry}")

    def progress(self) -> list[str]:
        """The names of the progress files, the last changed first."""
        paths = sorted(self.folder.glob("tasks/*/progress.md"), key=lambda path: -path.lstat().st_mtime)
        return [path.relative_to(self.folder).as_posix() for path in paths]

    def drop_progress(self, prefix: str) -> None:
        """Delete the progress files of the tasks whose ids start so."""
        for name in self.progress():
            if name.startswith(f"tasks/{prefix}"):
                self.change(name, lambda _: "")
                with suppress(OSError):
                    self._path(name).parent.rmdir()

    def _path(self, name: str) -> Path:
        path = self.folder / name
        # A cloned project could link these names to any file of the user's.
        if self._in_project and Path(os.path.realpath(path)) != self._config.root.resolve() / ".jace/memory" / name:
            raise JaceError(
                "{path} is reached through a link, which memory in a project may not be. Remove the link.", path=path
            )
        return path
