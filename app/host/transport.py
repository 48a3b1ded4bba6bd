"""The sockets of hosts: where they are, and who may connect. For Windows, see `named_pipes.py` too."""

import asyncio
import os
import socket
import stat
import struct
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from jace.agent_core.errors import JaceError
from jace.agent_core.text.language import Message

if TYPE_CHECKING:
    from psutil import Process

if sys.platform == "win32":
    from jace.app.host import named_pipes

_LONGEST_PATH = 100
"""A socket's address holds 104 bytes on macOS and 108 on Linux."""
_SOL_LOCAL, _LOCAL_PEERPID = 0, 2
_KEEPER = "agent_core/workspace/keeper.py"


def socket_folder(*, create: bool = False) -> Path:
    """The folder of this user's sockets. Raises `JaceError` if anyone else could use it.

    It is not in the home, which may be too long a path, read-only or shared by machines, and not in the system's
    runtime folder, which goes at logout.
    """
    if sys.platform == "win32":  # There it holds only the names of pipes, which guard themselves.
        folder = Path(os.environ.get("JACE_SOCKETS") or Path.home() / "AppData/Local/jace-hosts").absolute()
        if create:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder
    folder = Path(os.environ.get("JACE_SOCKETS") or f"/tmp/jace-{os.getuid()}").absolute()
    fix = Message("Set JACE_SOCKETS to a short path for a folder of your own.")
    if len(os.fsencode(folder / "4194304.sock")) > _LONGEST_PATH:
        raise JaceError("{folder} is too long a path for sockets. {fix}", folder=folder, fix=fix)
    try:
        if create:
            folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not create:
            return folder
        raise JaceError(
            "Cannot use {folder} for sockets: {reason}. {fix}", folder=folder, reason=Message.detail(error), fix=fix
        ) from None
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise JaceError(
            "{folder} is not a folder that only you can open, so it cannot hold sockets. {fix}", folder=folder, fix=fix
        )
    return folder


class Listener(Protocol):
    address: Path

    async def accept(self) -> socket.socket: ...

    def close(self) -> None: ...


class _SocketListener:
    def __init__(self, address: Path) -> None:
        self.address = address
        address.unlink(missing_ok=True)
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.bind(os.fsencode(address))
            address.chmod(0o600)
            self._socket.listen()
        except OSError:
            self._socket.close()
            raise
        self._socket.setblocking(False)

    async def accept(self) -> socket.socket:
        return (await asyncio.get_running_loop().sock_accept(self._socket))[0]

    def close(self) -> None:
        self._socket.close()


async def listen(address: Path) -> Listener:
    if sys.platform == "win32":
        await (listener := named_pipes.PipeListener(address)).open()
        return listener
    return _SocketListener(address)


def dial(address: Path, seconds: float) -> socket.socket:
    """Connect, with a timeout that also holds for reading. Raises `OSError`."""
    if sys.platform == "win32":
        return named_pipes.dial(address, seconds)
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(seconds)
    try:
        connection.connect(os.fsencode(address))
    except OSError:
        connection.close()
        raise
    return connection


def peer_pid(connection: socket.socket) -> int:
    """The process at the other end, as the kernel knows it. It is 0 for one that this process cannot see."""
    if sys.platform == "win32":
        return connection.peer if isinstance(connection, named_pipes.Connection) else 0
    if sys.platform == "linux":
        return int(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)


def ask_to_end(host: "Process", address: Path) -> None:
    if sys.platform == "win32":
        named_pipes.ask_to_end(address)
    else:
        host.terminate()
    host.resume()


def check_peer(connection: socket.socket) -> None:
    """Raise `JaceError` unless the other end is the user's own process, and no agent's command.

    A client can answer approvals.
    """
    import psutil

    try:
        host, peer = psutil.Process(), psutil.Process(peer_pid(connection) or -1)
        own = peer.username() == host.username() if sys.platform == "win32" else peer.uids().effective == os.geteuid()
        from_agent = _is_agents(peer, host)
    except (psutil.Error, OSError, ValueError):
        raise JaceError("The session's host cannot tell which process is joining, so it refuses.") from None
    if from_agent or not own:
        raise JaceError("Only you can join a live session, and not from a command that an agent runs.")


def _is_agents(peer: "Process", host: "Process") -> bool:
    """Whether an agent's command started the peer.

    Each program that an agent runs has a keeper, which stays an ancestor of all that the program starts, or on
    Windows a job. One that holds this host too is no sign, as when an agent tests Jace itself.
    """
    import psutil

    if sys.platform == "win32":
        from jace.agent_core.workspace.windows import agents_of

        return bool(agents_of(peer.pid) - agents_of(host.pid))

    def is_keeper(process: psutil.Process) -> bool:
        try:
            return any(word.endswith(_KEEPER) for word in process.cmdline()[:4])
        except psutil.AccessDenied:
            return False

    ancestors = {peer, *peer.parents()} - set(host.parents())
    return host in ancestors or any(map(is_keeper, ancestors))
