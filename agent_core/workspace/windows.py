"""A process tree on Windows: a job object, which the system ends when Jace's handle to it closes."""

import contextlib
import ctypes
import os
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

import psutil

from jace.agent_core.workspace.process import Spawn

assert sys.platform == "win32"

_ACCOUNTING, _EXTENDED_LIMITS = 1, 9
_KILL_ON_JOB_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE, _QUERY_PROCESS, _QUERY_JOB = 0x0101, 0x0400, 0x0004
_CREATE_SUSPENDED = 0x0004
_COMMANDS = "jace-commands-{}"
"""The name of the job that holds all the trees of one Jace, by its process id."""
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p
_commands = ctypes.c_void_p(_kernel.CreateJobObjectW(None, _COMMANDS.format(os.getpid())))


def agents_of(pid: int) -> set[int]:
    """The Jace processes whose commands started that process, however indirectly. Raises `OSError` if unsure."""
    agents = set()
    with contextlib.ExitStack() as handles:
        process = ctypes.c_void_p(_kernel.OpenProcess(_QUERY_PROCESS, False, pid))
        handles.callback(_kernel.CloseHandle, process)
        for other in psutil.pids():
            if job := ctypes.c_void_p(_kernel.OpenJobObjectW(_QUERY_JOB, False, _COMMANDS.format(other))):
                handles.callback(_kernel.CloseHandle, job)
                if not _kernel.IsProcessInJob(process, job, ctypes.byref(inside := ctypes.c_int())):
                    raise ctypes.WinError(ctypes.get_last_error())
                if inside:
                    agents.add(other)
    return agents


class WindowsProcessTree:
    def __init__(self, argv: Sequence[str] | str, spawn: Spawn) -> None:
        # Suspended, or it could start another program before it is in the job.
        self.child = spawn(argv, creationflags=subprocess.CREATE_NO_WINDOW | _CREATE_SUSPENDED)
        self._closing = threading.Lock()
        self._job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose flags follow two 64-bit times.
        limits = ctypes.create_string_buffer(144 if sys.maxsize > 2**32 else 112)
        struct.pack_into("I", limits, 16, _KILL_ON_JOB_CLOSE)
        _kernel.SetInformationJobObject(self._job, _EXTENDED_LIMITS, limits, len(limits))
        process = ctypes.c_void_p(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, self.child.pid))
        for job in (_commands, self._job):
            _kernel.AssignProcessToJobObject(job, process)
        _kernel.CloseHandle(process)
        psutil.Process(self.child.pid).resume()

    def wait(self) -> tuple[int, bool]:
        code = self.child.wait()
        # The hidden console's host leaves a moment after the program.
        deadline = time.monotonic() + 0.5
        while self._active() and time.monotonic() < deadline:
            time.sleep(0.01)
        return code, self._active()

    def wait_for_all(self) -> None:
        while self._active():
            time.sleep(0.1)
        with self._closing:
            _kernel.CloseHandle(self._job)
            self._job = ctypes.c_void_p()

    def end(self) -> None:
        with self._closing:
            if self._job:
                _kernel.TerminateJobObject(self._job, 1)
        with contextlib.suppress(OSError):
            self.child.kill()

    def _active(self) -> bool:
        # JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, with ActiveProcesses at byte 40.
        counts = ctypes.create_string_buffer(48)
        _kernel.QueryInformationJobObject(self._job, _ACCOUNTING, counts, len(counts), None)
        return bool(struct.unpack_from("I", counts, 40)[0])
