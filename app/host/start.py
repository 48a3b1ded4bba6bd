"""Starts a host. It imports little, since a client calls it first and loads its screen while the host loads."""

import argparse
import json
import os
import socket
import subprocess
import sys
import threading
from typing import Any, NamedTuple

SUPPORTED = os.name == "posix"
"""Elsewhere a session runs in its front end's process."""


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
    with theirs:
        # Without -P, a module in the project could stand in for one of Jace's.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "jace.app.host", str(theirs.fileno()), json.dumps(flags)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    threading.Thread(target=process.wait, name="reap-host", daemon=True).start()
    return StartedHost(ours, argparse.Namespace(**flags))
