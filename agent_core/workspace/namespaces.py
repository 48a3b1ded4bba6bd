"""A script for the two parts of the sandbox that bubblewrap lacks: a network that commands share, and cache overlays.

`create LAYERS CACHE...` makes the namespaces, prints the number of each cache that got its overlay, and waits until its
input ends. Jace opens the namespaces meanwhile, which keeps them alive.
`enter LAYERS USER NET MNT PROGRAM...` joins them, and becomes the program. It runs for each one, so it imports little.
"""

# ruff: noqa: PTH103, PTH123, PTH208

import ctypes
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

_CLONE_NEWUSER, _CLONE_NEWNET, _CLONE_NEWNS = 0x10000000, 0x40000000, 0x20000
_MS_REMOUNT, _SIOCSIFFLAGS, _IFF_UP = 32, 0x8914, 1
_libc = ctypes.CDLL(None, use_errno=True)


def create(layers: str, *caches: str) -> None:
    import fcntl
    import socket
    import struct

    user, group = os.getuid(), os.getgid()
    _checked(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNET | _CLONE_NEWNS))
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w", encoding="ascii") as file:
            file.write(text)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    print(*(number for number, cache in enumerate(caches) if _overlay(cache, f"{layers}/{number}")), flush=True)
    sys.stdin.read()


def _overlay(cache: str, layer: str) -> bool:
    """Mount a view of the cache at `layer/view`, whose changes go to `layer/upper`. Not every file system allows it."""
    for name in ("upper", "work", "view"):
        os.makedirs(f"{layer}/{name}")
    # The options could not hold a path with a comma or a colon.
    folders = {"lowerdir": cache, "upperdir": f"{layer}/upper", "workdir": f"{layer}/work"}
    options = ",".join(f"{name}=/proc/self/fd/{os.open(path, os.O_PATH)}" for name, path in folders.items())
    return not _libc.mount(b"overlay", os.fsencode(f"{layer}/view"), b"overlay", 0, f"{options},userxattr".encode())


def enter(layers: str, user: str, net: str, mounts: str, *argv: str) -> None:
    for namespace in [os.open(path, os.O_RDONLY) for path in (user, net, mounts)]:
        _checked(_libc.setns(namespace, 0))
    # An overlay remembers which files the cache lacked. This makes it see what was downloaded since.
    for number in os.listdir(layers):
        _libc.mount(None, os.fsencode(f"{layers}/{number}/view"), None, _MS_REMOUNT, None)
    # Python has changed these signals, and perhaps the locale's variable.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as file:
        pairs = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    os.execve(argv[0], argv, {name: value for name, _, value in pairs if name})


def _checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    try:
        (create if sys.argv[1] == "create" else enter)(*sys.argv[2:])
    except OSError as error:
        sys.exit(f"sandbox: {error.strerror}")
