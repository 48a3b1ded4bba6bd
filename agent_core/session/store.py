"""Finds, copies and deletes the sessions on disk."""

import contextlib
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from jace.agent_core.data import Data, encode
from jace.agent_core.errors import SessionError
from jace.agent_core.events import MAIN, SessionStarted
from jace.agent_core.events.sessions import SessionForked
from jace.agent_core.session import codec
from jace.agent_core.session.log import BLOBS, LOG_FILE, lock_session
from jace.agent_core.session.names import Names
from jace.agent_core.settings.config import Config

_SHORTEST_PART = 4


class Header(Data, frozen=True, kw_only=True):
    """The part of a log's first line that every version keeps."""

    version: int
    project: str


class Stored(NamedTuple):
    folder: Path
    used: float
    """When its log was last written to."""
    header: Header | None
    """`None` if it is damaged, when the project is not known either."""

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def newer(self) -> bool:
        return self.header is not None and self.header.version > codec.VERSION

    def refuse_newer(self) -> None:
        if self.header and self.newer:
            raise SessionError(
                f"Session {self.id} was written by a newer Jace (format {self.header.version}; this one reads "
                f"{codec.VERSION}). Upgrade Jace to use it."
            )

    def usable(self) -> Path:
        """Its folder. Raises `SessionError` for one that must be left untouched."""
        self.refuse_newer()
        if self.header is None:
            raise SessionError(
                f"Session {self.id} is damaged: its first line cannot be read. "
                f"/session fork {self.id} opens a copy of the rest."
            )
        return self.folder


class Store:
    """One project's view of the sessions folder. Every method touches the disk."""

    def __init__(self, config: Config) -> None:
        self.folder = config.folder("sessions")
        self.project = project_name(config.root)
        self.names = Names(self.folder, self.project)

    def new(self) -> Path:
        return self.folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"

    def header(self, folder: Path) -> SessionStarted:
        return SessionStarted(version=codec.VERSION, session_id=folder.name, project=self.project)

    def newest_first(self) -> Iterator[Stored]:
        """The project's sessions, and the damaged ones that may be."""
        return filter(self._ours, (_read(*dated) for dated in self._dated()))

    def latest(self, other_than: str = "") -> Stored | None:
        return next((stored for stored in self.newest_first() if stored.header and stored.id != other_than), None)

    def find(self, wanted: str) -> Stored:
        """By id, by name, or by a start or an end that only one id has."""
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
                f"There is no session {wanted!r}. Give a saved name, or {_SHORTEST_PART} or more characters from "
                "either end of an id. /sessions lists this project's."
            )
        if len(found) > 1:
            raise SessionError(f"{wanted!r} fits several sessions: {', '.join(stored.id for stored in found[:5])}.")
        stored = found[0]
        if stored.header and not self._ours(stored) and Path(stored.header.project).is_dir():
            raise SessionError(f"Session {stored.id} belongs to {stored.header.project}. Use it there, or with -C.")
        return stored

    def fork(self, source: Stored) -> str:
        """Copy a session's events and blobs to a new one, and return its id. The source is only read."""
        source.refuse_newer()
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
        """Raises `SessionBusy` if any Jace has it open."""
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
        seq, parent, turn = 1, 1, 0
        with (source.folder / LOG_FILE).open("rb") as file:
            for line in file:
                if (event := codec.decode(line)) and not isinstance(event, SessionStarted):
                    seq, turn = max(seq, event.seq), max(turn, event.turn)
                    parent = event.seq if event.agent_id == MAIN else parent
                    yield line.removesuffix(b"\n") + b"\n"
        if not turn:
            raise SessionError(f"Session {source.id} has no turn that can be read, so there is nothing to fork.")
        yield encode(SessionForked(seq=seq + 1, parent=parent, turn=turn, time=now, source=source.id)) + b"\n"

    def _ours(self, stored: Stored) -> bool:
        return stored.header is None or stored.header.project == self.project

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


def _read(folder: Path, used: float) -> Stored:
    try:
        with (folder / LOG_FILE).open("rb") as file:
            return Stored(folder, used, msgspec.json.decode(file.readline(65_536), type=Header))
    except (OSError, ValueError, msgspec.DecodeError):
        return Stored(folder, used, None)


def _link_or_copy(source: str, target: str) -> None:
    """A blob is never rewritten, so two sessions may share the file."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
