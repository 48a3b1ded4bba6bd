"""The names under which a project's sessions are saved."""

import unicodedata
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from jace.agent_core.errors import SessionError
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.text import one_line

LATEST = "latest"
LONGEST = 80


def tidy(name: str) -> str:
    """As it is stored: without quotes around it, and the same however the keyboard composed it."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    return name[1:-1].strip() if name[:1] + name[1:][-1:] in ('""', "''", "“”") else name


class Names:
    """A session may have several. A damaged or newer file raises `SettingsError`."""

    def __init__(self, sessions: Path, folder: str, is_in_project: Callable[[str], bool]) -> None:
        """`folder` is the lasting name of the working folder."""
        self._sessions = sessions
        self._folder, self._is_in_project = folder, is_in_project
        self._file = StateFile(sessions / "names.json")

    def read(self) -> dict[str, str]:
        """Each name with its session's id."""
        return self._ours(self._file.read())

    def find(self, name: str) -> str | None:
        names, name = self.read(), tidy(name)
        alike = {session for known, session in names.items() if known.casefold() == name.casefold()}
        return names.get(name) or (alike.pop() if len(alike) == 1 else None)

    def give(self, name: str, session_id: str) -> str | None:
        """If another session had the name, that one gets a numbered one, which is returned."""
        if not name or one_line(name, LONGEST) != name:
            raise SessionError(f"A session's name is 1 to {LONGEST} printable characters.")
        if name == LATEST or name.startswith("-") or name in {folder.name for folder in self._sessions.glob("*/")}:
            raise SessionError(f"--resume would take {name!r} for something else. Choose another name.")
        with self._file.edit() as data:
            tables, taken, moved = self._tables(data), set(self._ours(data)), None
            for names in tables.values():
                if (holder := names.pop(name, session_id)) != session_id:
                    moved = next(free for number in count(1) if (free := f"{name}.{number}") not in taken)
                    names[moved] = holder
                    taken.add(moved)
            tables.setdefault(self._folder, {})[name] = session_id
            data.setdefault("projects", {}).update(tables)
        return moved

    def _ours(self, data: dict[str, Any]) -> dict[str, str]:
        return {name: session for names in self._tables(data).values() for name, session in names.items()}

    def _tables(self, data: dict[str, Any]) -> dict[str, dict[str, str]]:
        """One for each folder of the project, the working folder's last. The name of a deleted session is free."""
        tables = self._file.shaped(data.get("projects", {}), dict[str, dict[str, str]])
        return {
            folder: {name: it for name, it in tables[folder].items() if (self._sessions / it / LOG_FILE).is_file()}
            for folder in sorted(filter(self._is_in_project, tables), key=lambda folder: folder == self._folder)
        }
