"""Finds, names, copies and deletes the sessions on disk."""

import contextlib
import os
import re
import secrets
import shutil
import time
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from jace.agent_core.errors import SessionError
from jace.agent_core.events import MAIN, SessionStarted
from jace.agent_core.events.data import Data, encode
from jace.agent_core.events.sessions import SessionForked
from jace.agent_core.settings.atomic import private_opener, replacing
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.project_top import main_checkout
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.storage import codec
from jace.agent_core.storage.log import BLOBS, LOG_FILE, lock_session
from jace.agent_core.storage.moves import Move
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message

LATEST = "latest"
_LONGEST_NAME = 80
OUTLINE_FILE = "outline-1.json"
_SHORTEST_PART = 4


class Header(Data, frozen=True, kw_only=True):
    """The part of a log's first line that every version keeps."""

    version: int
    project: str
    stored_as: str = ""

    @property
    def name(self) -> str:
        """The lasting name of its working folder."""
        return self.stored_as or self.project


class Stored(NamedTuple):
    """A session on disk."""

    folder: Path
    used: float
    """When its log was last written to."""
    header: Header | None
    """Its log's header, or `None` if that is damaged, when the project is not known either."""

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def newer(self) -> bool:
        return self.header is not None and self.header.version > codec.VERSION

    def refuse_newer(self) -> None:
        if self.header and self.newer:
            raise SessionError(
                "Session {id} was written by a newer Jace (format {version}; this one reads {codec}). "
                "Upgrade Jace to use it.",
                id=self.id,
                version=self.header.version,
                codec=codec.VERSION,
            )

    def usable(self) -> Path:
        """Return the session's folder, or raise `SessionError` for one that must be left untouched."""
        self.refuse_newer()
        if self.header is None:
            raise SessionError(
                "Session {id} is damaged: its first line cannot be read. /session fork {id} opens a copy of the rest.",
                id=self.id,
            )
        return self.folder


class Store:
    """The stored sessions of one project. Every method touches the disk."""

    def __init__(self, config: Config, *, whole_project: bool = True, live: Mapping[str, str] | None = None) -> None:
        """Without `whole_project`, it has only the sessions that began in the working folder.

        `live` has the status of each live session, by id. With it, those in the project's worktrees count too.
        """
        self.live = live or {}
        self._whole_project = whole_project
        self.folder = config.folder("sessions")
        self._config, self._root = config, config.project_folders[-1]
        self._name = project_name(config.trusted_as(self._root))
        self._name_starts = config.names.inside(config.project)
        self._working_folders: dict[str, Path | None] = {}
        self.names = Names(self.folder, self._name, lambda name: self._folder_named(name) is not None)

    def new(self) -> Path:
        return self.folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"

    def header(self, folder: Path) -> SessionStarted:
        path = project_name(self._config.root)
        name = "" if self._name == path else self._name
        return SessionStarted(version=codec.VERSION, session_id=folder.name, project=path, stored_as=name)

    def working_folder(self, stored: Stored) -> Path | None:
        """Where in this project the session began, as that folder is called today. It may be gone."""
        return self._folder_named(stored.header.name) if stored.header else None

    def began_here(self, stored: Stored) -> bool:
        return self.working_folder(stored) == self._root

    def live_worktree(self, stored: Stored) -> Path | None:
        """The top of the worktree of this project in which the session is live, if it is."""
        if stored.header and stored.id in self.live and not self.working_folder(stored):
            folder = _as_path(stored.header.project)
            for top in (folder, *folder.parents):
                if main := main_checkout(top):
                    return top if (main / folder.relative_to(top)).is_relative_to(self._config.project) else None
        return None

    def to_resume(self, wanted: str) -> Stored | None:
        """Find what `--resume` names. Only `LATEST` may give `None`."""
        return self.latest() if wanted == LATEST else self.find(wanted)

    def newest_first(self) -> Iterator[Stored]:
        """The project's sessions, and the damaged ones that may be."""
        return filter(self._ours, (_read(*dated) for dated in self._dated()))

    def latest(self, other_than: str = "") -> Stored | None:
        """The newest that began in the working folder or is live in a worktree, or else the project's newest."""
        elsewhere = None
        for stored in self.newest_first():
            if stored.id == other_than:
                continue
            if (folder := self.working_folder(stored)) == self._root or self.live_worktree(stored):
                return stored
            elsewhere = elsewhere or (stored if folder and folder.is_dir() else None)
        return elsewhere

    def find(self, wanted: str) -> Stored:
        """Find a session by id, by name, or by a start or an end that only one id has."""
        dated = {folder.name: (folder, used) for folder, used in self._dated()}
        if wanted in dated:
            found = [_read(*dated[wanted])]
        elif (named := self.names.find(wanted)) in dated:
            found = [_read(*dated[named])]
        else:
            fitting = [name for name in dated if name.startswith(wanted) or name.endswith(wanted)]
            found = [_read(*dated[name]) for name in fitting if len(wanted) >= _SHORTEST_PART]
            found = list(filter(self._ours, found)) or found
        if not found:
            raise SessionError(
                "There is no session {wanted!r}. "
                "Give a saved name, or {shortest_part} or more characters from either end of an id. "
                "/sessions lists this project's.",
                wanted=wanted,
                shortest_part=_SHORTEST_PART,
            )
        if len(found) > 1:
            raise SessionError(
                "{wanted!r} fits several sessions: {names}.",
                wanted=wanted,
                names=", ".join(stored.id for stored in found[:5]),
            )
        stored = found[0]
        if stored.header and not self._ours(stored):
            elsewhere = self._config.names.folder_named(_as_path(stored.header.name))
            if elsewhere and elsewhere.is_dir():
                raise SessionError(
                    "Session {id} belongs to {elsewhere}. Use it there, or with -C.", id=stored.id, elsewhere=elsewhere
                )
        return stored

    def follow(self, stored: Stored) -> None:
        """Move a session to the working folder, if its log was written at another path or in another project.

        The log is replaced in one step, so a kill leaves the old or the new. Raises `SessionError`.
        """
        if (move := self._move(stored)) is None:
            return
        lock, log = lock_session(stored.usable()), stored.folder / LOG_FILE
        try:
            # Another Jace may have done it before the lock was taken.
            if (move := self._move(_read(stored.folder, stored.used))) is None:
                return
            times, new = log.stat(), self.header(stored.folder)
            with replacing(log) as draft, log.open("rb") as old, open(draft, "xb", opener=private_opener) as file:
                first = msgspec.json.decode(old.readline()) | {"project": new.project, "stored_as": new.stored_as}
                file.write(msgspec.json.encode(first) + b"\n")
                file.writelines(map(move.line, old))
                file.flush()
                os.fsync(file.fileno())
                os.utime(draft, ns=(times.st_atime_ns, times.st_mtime_ns))
                (stored.folder / OUTLINE_FILE).unlink(missing_ok=True)
        except OSError as error:
            raise SessionError(
                "Session {id} could not follow its project to {root}: {why}. "
                "Make room in {folder}, or make it writable, and try again.",
                id=stored.id,
                root=self._root,
                why=Message.detail(error),
                folder=self.folder,
            ) from None
        finally:
            lock.release()

    def fork(self, source: Stored) -> str:
        """Copy a session's events and blobs to a new one, and return its id. The source is only read."""
        source.refuse_newer()
        began = self.working_folder(source)
        if began and began != self._root and began.is_dir():
            return Store(replace(self._config, origin=replace(self._config.origin, root=began))).fork(source)
        folder = self.new()
        folder.mkdir(mode=0o700)
        try:
            draft = folder / "draft"
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.writelines(self._forked_lines(source, folder))
                file.flush()
                os.fsync(file.fileno())
            if (source.folder / BLOBS).is_dir():
                shutil.copytree(source.folder / BLOBS, folder / BLOBS, copy_function=_link_or_copy)
            draft.replace(folder / LOG_FILE)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return folder.name

    def delete(self, stored: Stored) -> None:
        """Delete a session. Raises `SessionBusy` if any Jace has it open."""
        stored.refuse_newer()
        lock = lock_session(stored.folder)
        try:
            (stored.folder / LOG_FILE).unlink(missing_ok=True)
        finally:
            lock.release()
        shutil.rmtree(stored.folder)

    def _forked_lines(self, source: Stored, folder: Path) -> Iterator[bytes]:
        now = round(time.time(), 3)
        yield encode(msgspec.structs.replace(self.header(folder), seq=1, time=now)) + b"\n"
        seq, parent, turn, move = 1, 1, 0, self._move(source)
        with (source.folder / LOG_FILE).open("rb") as file:
            for line in file:
                if (event := codec.decode(line)) and not isinstance(event, SessionStarted):
                    seq, turn = max(seq, event.seq), max(turn, event.turn)
                    parent = event.seq if event.agent_id == MAIN else parent
                    yield (move.line(line) if move else line).removesuffix(b"\n") + b"\n"
        if not turn:
            raise SessionError("Session {id} has no turn that can be read, so there is nothing to fork.", id=source.id)
        yield encode(SessionForked(seq=seq + 1, parent=parent, turn=turn, time=now, source=source.id)) + b"\n"

    def _ours(self, stored: Stored) -> bool:
        return stored.header is None or bool(self.working_folder(stored) or self.live_worktree(stored))

    def _folder_named(self, name: str) -> Path | None:
        """The folder with this lasting name, or `None` if it is another project's, as a nested repository is."""
        if name not in self._working_folders:
            config, path = self._config, _as_path(name)
            folder = config.names.folder_named(path) if str(path).startswith(self._name_starts) else None
            ours = folder == self._root or (
                self._whole_project and folder and replace(config.origin, root=folder).project == config.project
            )
            self._working_folders[name] = folder if ours else None
        return self._working_folders[name]

    def _move(self, stored: Stored) -> Move | None:
        header, path = stored.header, project_name(self._config.root)
        if header is None or (header.project, header.name) == (path, self._name):
            return None
        old, new = _as_path(header.project), self._root
        while new != self._config.project and old.name == new.name:
            old, new = old.parent, new.parent
        return Move(old, new, same_project=header.name == self._name)

    def _dated(self) -> list[tuple[Path, float]]:
        dated = []
        for folder in self.folder.glob("*"):
            with contextlib.suppress(OSError):
                # A full disk or a kill can leave a log that never got its first line.
                if (status := (folder / LOG_FILE).stat()).st_size:
                    dated.append((folder, status.st_mtime))
        return sorted(dated, key=lambda pair: (pair[1], pair[0].name), reverse=True)


def project_name(project: Path) -> str:
    """The path as JSON can hold it."""
    return str(project).encode(errors="backslashreplace").decode()


def _as_path(name: str) -> Path:
    """The reverse of `project_name`."""
    return Path(re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda escape: chr(int(escape[1], 16)), name))


def _read(folder: Path, used: float) -> Stored:
    try:
        with (folder / LOG_FILE).open("rb") as file:
            return Stored(folder, used, msgspec.json.decode(file.readline(65_536), type=Header))
    except (OSError, ValueError, msgspec.DecodeError):
        return Stored(folder, used, None)


def _link_or_copy(source: str, target: str) -> None:
    """Hard-link a blob, or else copy it. A blob is never rewritten, so two sessions may share the file."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def normalised_name(name: str) -> str:
    """Normalise a session's name: no quotes around it, and the same however the keyboard composed it."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    return name[1:-1].strip() if name[:1] + name[1:][-1:] in ('""', "''", "“”") else name


class Names:
    """The saved names of a project's sessions. A damaged or newer file raises `SettingsError`."""

    def __init__(self, sessions: Path, folder: str, is_in_project: Callable[[str], bool]) -> None:
        """`folder` is the lasting name of the working folder."""
        self._sessions = sessions
        self._folder, self._is_in_project = folder, is_in_project
        self._file = StateFile(sessions / "names.json")

    def read(self) -> dict[str, str]:
        """Each name with its session's id."""
        return self._ours(self._file.read())

    def find(self, name: str) -> str | None:
        names, name = self.read(), normalised_name(name)
        alike = {session for known, session in names.items() if known.casefold() == name.casefold()}
        return names.get(name) or (alike.pop() if len(alike) == 1 else None)

    def give(self, name: str, session_id: str) -> str | None:
        """Name a session. If another had the name, that one gets a numbered name, which is returned."""
        if not name or one_line(name, _LONGEST_NAME) != name:
            raise SessionError(
                "A session's name is 1 to {longest_name} printable characters.", longest_name=_LONGEST_NAME
            )
        if name == LATEST or name.startswith("-") or name in {folder.name for folder in self._sessions.glob("*/")}:
            raise SessionError("--resume would take {name!r} for something else. Choose another name.", name=name)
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
        """The table of names for each folder of the project, the working folder's last. A deleted session's is free."""
        tables = self._file.shaped(data.get("projects", {}), dict[str, dict[str, str]])
        return {
            folder: {name: it for name, it in tables[folder].items() if (self._sessions / it / LOG_FILE).is_file()}
            for folder in sorted(filter(self._is_in_project, tables), key=lambda folder: folder == self._folder)
        }
