"""Finds sessions on disk and names new ones."""

import secrets
import time
from pathlib import Path

import msgspec

from jace.agent_core.data import Data
from jace.agent_core.errors import SessionError
from jace.agent_core.session.codec import VERSION
from jace.agent_core.session.log import LOG_FILE


class Header(Data, frozen=True, kw_only=True):
    """The part of a log's first line that every version keeps."""

    version: int
    project: str


def new_session(sessions: Path) -> Path:
    return sessions / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def latest_session(sessions: Path, project: Path) -> Path | None:
    for folder in newest_first(sessions):
        if (header := read_header(folder)) and header.project == project_name(project):
            return _readable(folder, header)
    return None


def named_session(sessions: Path, project: Path, name: str) -> Path:
    """The session whose id is `name`, or the only one that starts or ends with it."""
    folders = newest_first(sessions)
    matches = [folder for folder in folders if folder.name == name] or [
        folder for folder in folders if folder.name.startswith(name) or folder.name.endswith(name)
    ]
    if not matches:
        raise SessionError(f"There is no session {name!r} in {sessions}. --continue opens this project's newest.")
    if len(matches) > 1:
        raise SessionError(f"{name!r} fits several sessions: {', '.join(folder.name for folder in matches[:5])}.")
    header = read_header(matches[0])
    if header and header.project != project_name(project) and Path(header.project).is_dir():
        raise SessionError(f"Session {matches[0].name} belongs to {header.project}. Resume it there, or with -C.")
    return _readable(matches[0], header)


def newest_first(sessions: Path) -> list[Path]:
    dated = []
    for log in sessions.glob(f"*/{LOG_FILE}"):
        try:
            dated.append((log.stat().st_mtime_ns, log.parent))
        except OSError:
            continue
    return [folder for _, folder in sorted(dated, reverse=True)]


def read_header(folder: Path) -> Header | None:
    try:
        with (folder / LOG_FILE).open("rb") as file:
            return msgspec.json.decode(file.readline(65_536), type=Header)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def project_name(project: Path) -> str:
    """The path as JSON can hold it."""
    return str(project).encode(errors="backslashreplace").decode()


def _readable(folder: Path, header: Header | None) -> Path:
    if header and header.version > VERSION:
        raise SessionError(
            f"Session {folder.name} was written by a newer Jace (format {header.version}; this one reads {VERSION})."
            " Upgrade Jace to open it."
        )
    return folder
