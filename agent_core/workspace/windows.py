"""A process tree on Windows: a job object, which the system ends when Jace's handle to it closes."""

import contextlib
import ctypes
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

from jace.agent_core.workspace.process import Spawn

assert sys.platform == "win32"

_ACCOUNTING, _EXTENDED_LIMITS = 1, 9
_KILL_ON_JOB_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0101
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p


class WindowsProcessTree:
    def __init__(self, argv: Sequence[str] | str, spawn: Spawn) -> None:
        self.child = spawn(argv, creationflags=subprocess.CREATE_NO_WINDOW)
        self._closing = threading.Lock()
        self._job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose flags follow two 64-bit times.
        limits = ctypes.create_string_buffer(144 if sys.maxsize > 2**32 else 112)
        struct.pack_into("I", limits, 16, _KILL_ON_JOB_CLOSE)
        _kernel.SetInformationJobObject(self._job, _EXTENDED_LIMITS, limits, len(limits))
        process = ctypes.c_void_p(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, self.child.pid))
        _kernel.AssignProcessToJobObject(self._job, process)
        _kernel.CloseHandle(process)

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
