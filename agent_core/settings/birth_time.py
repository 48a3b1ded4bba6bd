"""When a file was created, which Python's `stat` does not tell on Linux."""

import os
import struct
import sys
from functools import cache
from pathlib import Path
from typing import Any

# From statx(2). The structure is the same on every processor.
_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET = -100, 0x800, 256, 80


def birth_time(path: Path) -> int:
    """In nanoseconds, or 0 where the system does not keep it."""
    if sys.platform != "linux":
        status = path.stat()
        return int(getattr(status, "st_birthtime", status.st_ctime if sys.platform == "win32" else 0) * 1e9)
    import ctypes

    answer, statx = ctypes.create_string_buffer(_STATX_SIZE), _statx()
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, answer):
        return 0
    (given,), (seconds, rest) = struct.unpack_from("I", answer), struct.unpack_from("qI", answer, _BTIME_OFFSET)
    return int(seconds * 1_000_000_000 + rest) if given & _STATX_BTIME else 0


@cache
def _statx() -> Any:
    """`None` with a C library that is too old."""
    import ctypes

    return getattr(ctypes.CDLL(None), "statx", None)
