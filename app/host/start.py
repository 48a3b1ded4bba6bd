"""Starts a host. It imports little, since a client calls it first and loads its screen while the host loads."""

import argparse
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any, NamedTuple


class StartedHost(NamedTuple):
    """A host that may still be loading, for `client.connect`. It exits if this process goes first."""

    connection: socket.socket
    options: argparse.Namespace


def start_host(options: argparse.Namespace, **changes: Any) -> StartedHost:
    """Start a host with this process's folder and environment, and return at once.

    `options` is the parsed command line. `changes` replace some of it, such as `resume` or `working_dir`.
    """
    flags = vars(options) | changes
    ours, theirs = socket.socketpair()
    # Without -P, a module in the project could stand in for one of Jace's.
    command = [sys.executable, "-P", "-m", "jace.app.host", str(theirs.fileno()), json.dumps(flags)]
    if sys.platform == "win32":
        # A hidden console of its own outlasts the terminal's, and keeps those of its programs hidden.
        pipe, hidden = subprocess.PIPE, subprocess.CREATE_NO_WINDOW
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, creationflags=hidden)
        threading.Thread(target=_hand_over, args=(theirs, process), name="reap-host", daemon=True).start()
    else:
        with theirs:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=process.wait, name="reap-host", daemon=True).start()
    return StartedHost(ours, argparse.Namespace(**flags))


def first_client(descriptor: int) -> socket.socket:
    """In a host, its end of the connection that `start_host` made."""
    if sys.platform != "win32":
        return socket.socket(fileno=descriptor)
    print(os.getpid(), flush=True)
    connection = socket.fromshare(bytes.fromhex(sys.stdin.readline()))
    with open(os.devnull, "r+b") as null:  # noqa: PTH123
        for standard in (0, 1):
            os.dup2(null.fileno(), standard)
    return connection


def _hand_over(connection: socket.socket, process: "subprocess.Popen[bytes]") -> None:
    """Give a socket to a host on Windows. It must say its id, since a virtual environment's Python starts another."""
    if sys.platform != "win32":
        raise NotImplementedError
    assert process.stdin and process.stdout
    with suppress(OSError, ValueError), connection, process.stdin, process.stdout:
        process.stdin.write(connection.share(int(process.stdout.readline())).hex().encode() + b"\n")
    process.wait()
