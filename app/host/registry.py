"""The live sessions. Each host keeps an entry beside its socket."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import Data, encode
from jace.app.host import transport

_STOP_SECONDS = 10


class Entry(Data, frozen=True, kw_only=True):
    """One host. Every version of Jace reads every other's, so fields are only ever added."""

    version: str
    pid: int
    home: str
    """The `JACE_HOME` that it was started with."""
    flags: dict[str, Any]
    id: str
    project: str
    title: str
    status: str

    @property
    def address(self) -> Path:
        return address_of(self.pid)


def address_of(pid: int) -> Path:
    return transport.socket_folder() / f"{pid}.sock"


def own_version() -> str:
    from importlib.metadata import version

    return version("jace")


def home_key(home: Path) -> str:
    return os.path.realpath(home).encode(errors="replace").decode()


def publish(entry: Entry) -> None:
    """Write an entry, once its socket listens. Readers see the old one or the new."""
    from jace.agent_core.settings.atomic import move_over

    draft = entry.address.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_bytes(encode(entry))
    move_over(draft, entry.address.with_suffix(".json"))


def remove(address: Path) -> None:
    for suffix in (".json", ".new", ".sock"):
        with suppress(OSError):
            address.with_suffix(suffix).unlink()


def live_sessions(home: Path) -> list[Entry]:
    """The live sessions of that `JACE_HOME`, oldest first. It also removes what killed hosts have left."""
    entries = []
    for file in transport.socket_folder().glob("*.json"):
        with suppress(OSError, ValueError, msgspec.DecodeError):
            entry = msgspec.json.decode(file.read_bytes(), type=Entry)
            if not _listens(entry.address):
                remove(entry.address)
            elif entry.home == home_key(home):
                entries.append(entry)
    return sorted(entries, key=lambda entry: entry.id)


def find_live(home: Path, session_id: str) -> Entry | None:
    with suppress(JaceError):  # Without a private folder, no host listens.
        return next((entry for entry in live_sessions(home) if entry.id == session_id), None)
    return None


def statuses(home: Path) -> dict[str, str]:
    """The status of each live session, by its id."""
    with suppress(JaceError):
        return {entry.id: entry.status for entry in live_sessions(home)}
    return {}


def stop(pid: int) -> None:
    """End a host of any version, and wait for it. One that does not end is killed, which also ends its commands."""
    import psutil

    with suppress(ConnectionRefusedError, FileNotFoundError, psutil.NoSuchProcess):
        host = psutil.Process(pid)
        # The socket shows that the id has not gone to another process.
        with suppress(BlockingIOError), transport.dial(address_of(pid), 1) as connection:
            if transport.peer_pid(connection) != pid:
                raise JaceError("That session's host runs in another container. Stop it from there.")
        transport.ask_to_end(host, address_of(pid))
        if not _ends(host):
            host.kill()
            _ends(host)
    remove(address_of(pid))


def _ends(host: Any) -> bool:
    """Whether a process ends in time. A zombie has ended, and in a container nothing may ever collect it."""
    deadline = time.monotonic() + _STOP_SECONDS
    while host.is_running() and host.status() != "zombie":
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def _listens(address: Path) -> bool:
    try:
        transport.dial(address, 1).close()
    except OSError as error:
        return not isinstance(error, ConnectionRefusedError | FileNotFoundError)
    return True
