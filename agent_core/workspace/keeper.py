"""A script that runs one program for Jace, and ends all that the program started when Jace closes its connection.

Its argument is a socket whose other end only Jace holds, so Jace hangs up by dying too, however it dies. Jace sends
the program and its environment. The keeper answers with the program's id and later its exit code, and leaves when no
descendant is left. It runs for every program, so it imports little.
"""

# ruff: noqa: PTH123, PTH208, SIM105

import marshal
import os
import sys
import time
from _thread import start_new_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` adds only enums, which would be a third of this script's time.

_GRACE = 0.4
_SECONDS_FOR_CHILDREN = 0.2
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36


def main(channel: int) -> None:
    os.set_inheritable(channel, False)
    with open(channel, "rb", closefd=False) as request:
        argv, environ = marshal.load(request)
    if sys.platform == "linux":
        import ctypes

        prctl = ctypes.CDLL(None).prctl
        # Orphans now become the keeper's children, so neither setsid nor a double fork gets away.
        prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # A command that kills every `python` should not hit the keepers.
        prctl(_PR_SET_NAME, b"keeper", 0, 0, 0)
    ignored = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ)
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        leader = os.posix_spawn(argv[0], argv, environ, setpgroup=0, setsigdef=ignored)
    except OSError as error:
        print(f"Cannot run {os.fsdecode(argv[0])}: {error.strerror}", file=sys.stderr)
        sys.exit(126)
    os.closerange(0, 3)
    start_new_thread(_end_on_hang_up, (channel, leader))

    try:
        os.write(channel, b"%d\n" % leader)
        while (ended := os.wait())[0] != leader:
            pass
        left = not _all_end(leader, _SECONDS_FOR_CHILDREN)
        os.write(channel, b"%d %d\n" % (os.waitstatus_to_exitcode(ended[1]), left))
    finally:
        while _any_left(leader, wait=True):
            time.sleep(0.05)
    os._exit(0)


def _any_left(leader: int, wait: bool = False) -> bool:
    try:
        if sys.platform == "linux":
            while os.waitpid(-1, 0 if wait else os.WNOHANG)[0]:
                pass
        else:
            os.killpg(leader, 0)
    except OSError:
        return False
    return True


def _all_end(leader: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while _any_left(leader):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def _end_on_hang_up(channel: int, leader: int) -> None:
    try:
        os.read(channel, 1)
    except OSError:
        pass
    number = signal.SIGTERM
    while True:
        for pid in _descendants() if sys.platform == "linux" else [-leader]:
            try:
                os.kill(pid, number)
            except OSError:
                continue
        time.sleep(_GRACE if number == signal.SIGTERM else 0.05)
        number = signal.SIGKILL


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except (EOFError, ConnectionError):
        sys.exit("Stopped before it began.")
