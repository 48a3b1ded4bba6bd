"""Drives a program in a real pseudo-terminal, and reads its screen as a user would."""

import os
import re
import select
import signal
import struct
import subprocess
import time
from pathlib import Path

import pyte
from rich.cells import cell_len

from support.runs import BIN

if os.name == "posix":
    import fcntl
    import termios

ENTER, ESCAPE, CTRL_C, CTRL_D = "\r", "\x1b", "\x03", "\x04"
# pyte would print the tail of the kitty keyboard requests as text.
_UNKNOWN_TO_PYTE = (b"\x1b[<u", b"\x1b[>25u", b"\x1b[>1u")
_MEASURED = re.compile(r"^ scripted (· \S+ )?· ~?\d", re.MULTILINE)


def installed(program):
    return str(BIN.absolute() / program)


class Terminal:
    """`with Terminal([installed("jace-tui")], project) as terminal: terminal.wait_for("›")`."""

    def __init__(self, command, cwd, size=(80, 24), env=None):
        self.screen = pyte.Screen(*size)
        self.output = b""
        """Every byte that the program wrote."""
        self._text = ""
        self._stream = pyte.ByteStream(self.screen)
        self._master, slave = os.openpty()
        self._set_size(*size)
        self._modes = termios.tcgetattr(self._master)
        # Importing readline exports COLUMNS and LINES past `os.environ`, and they would outrank the size.
        env = os.environ if env is None else env
        self.process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=slave, stdout=slave, stderr=slave, start_new_session=True
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._master)

    @property
    def text(self):
        if self.screen.dirty:
            self.screen.dirty.clear()
            # pyte's own `display` fails while half of a wide character is overwritten.
            rows = (self.screen.buffer[y] for y in range(self.screen.lines))
            self._text = "\n".join("".join(row[x].data for x in range(self.screen.columns)).rstrip() for row in rows)
        return self._text

    @property
    def restored(self):
        """Echo and line editing are as they were, and the alternate screen was left."""
        left = self.output.rfind(b"\x1b[?1049l") >= self.output.rfind(b"\x1b[?1049h")
        return left and termios.tcgetattr(self._master)[3] == self._modes[3]

    @property
    def bells(self):
        """Not counting those that only end an escape sequence."""
        return re.sub(rb"\x1b\][^\a\x1b]*\a", b"", self.output).count(b"\a")

    def send(self, keys):
        os.write(self._master, keys.encode())

    def hang_up(self):
        """Close the terminal under the program, with no signal to warn it, and return its exit code."""
        with Path(os.devnull).open() as nothing:
            os.dup2(nothing.fileno(), self._master)
        return self.process.wait(30)

    def paste(self, text):
        self.send(f"\x1b[200~{text}\x1b[201~")

    def click(self, text):
        """Click the start of the last place where the text shows."""
        self.wait_for(text)
        above = self.text.rpartition(text)[0].split("\n")
        place = f"\x1b[<0;{cell_len(above[-1]) + 1};{len(above)}"
        self.send(f"{place}M{place}m")

    def submit(self, line):
        self.send(line)
        self.wait_for(line)
        self.send(ENTER)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self._set_size(columns, rows)
        self.process.send_signal(signal.SIGWINCH)

    def wait_for(self, *texts, timeout=30):
        self.wait_until(lambda: all(text in self.text for text in texts), timeout)

    def wait_for_session(self, timeout=30):
        """The full screen names the model before its host has joined, but shows the context only afterwards."""
        full_screen = b"\x1b[?1049h"
        self.wait_for("scripted", timeout=timeout)
        self.wait_until(lambda: full_screen not in self.output or _MEASURED.search(self.text), timeout)

    def wait_until(self, condition, timeout=30):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, f"Waited in vain. The screen:\n{self.text}"
            self._read(0.05)

    def repeat(self, keys, until):
        """Send keys until something holds. Echoed and unpaced, they would fill the terminal and block the test."""
        self.wait_until(lambda: until() or self.send(keys) or time.sleep(0.1))

    def wait_for_exit(self, timeout=30):
        self.wait_until(lambda: self.process.poll() is not None, timeout)
        while self._read(0):
            pass
        return self.process.returncode

    def _read(self, timeout):
        if not select.select([self._master], [], [], timeout)[0]:
            return False
        try:
            data = os.read(self._master, 65536)
        except OSError:  # the program has closed its side
            time.sleep(timeout)
            return False
        self.output += data
        for sequence in _UNKNOWN_TO_PYTE:
            data = data.replace(sequence, b"")
        self._stream.feed(data)
        return bool(data)

    def _set_size(self, columns, rows):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
