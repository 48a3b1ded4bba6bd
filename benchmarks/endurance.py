"""One `jace -p` turn that reads fifty windows' worth of files, in windows of 8K, 32K and 200K."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.model_server import ModelServer, Say, call

INSTRUCTION = "Read every file. Never touch b.py."
WINDOWS = 50


class Reader:
    """A model that reads on and on, and notes Jace's resident memory after each window's worth."""

    def __init__(self, server: ModelServer, project: Path, window: int) -> None:
        self.pid = self.steps = self.lost = 0
        self.megabytes: list[float] = []
        self._server, self._project, self._window = server, project, window
        self._numbers, self._read = itertools.count(), 0

    def __call__(self, body: dict[str, Any]) -> Say:
        for kept in (self._server.requests, self._server.raw, self._server.headers):
            kept.clear()
        messages = body["messages"]
        if "replaced by your summary" in messages[-1]["content"]:
            return Say("Some files were read.")
        self.steps += 1
        self.lost += not any(INSTRUCTION in (message.get("content") or "") for message in messages)
        since_reply = itertools.takewhile(lambda message: message["role"] != "assistant", reversed(messages))
        self._read += sum(len(message["content"]) // 4 for message in since_reply if message["role"] == "tool")
        if self._read // self._window >= len(self.megabytes):
            self.megabytes.append(_resident_megabytes(self.pid))
        if self._read >= WINDOWS * self._window:
            return Say("Done.")
        return Say(calls=[call("read_file", path=self._new_file()) for _ in range(1 + self._window // 60_000)])

    def _new_file(self) -> str:
        name = f"{next(self._numbers)}.txt"
        (self._project / name).write_text("".join(f"value_{n} = compute({name!r}, {n})\n" for n in range(800)))
        return name


def measure() -> dict[str, float]:
    figures = {}
    for window in (8_000, 32_000, 200_000):
        with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
            found = _read_all(Path(folder).resolve(), server, window)
        figures |= {f"{window // 1000}K: {name}": value for name, value in found.items()}
    return figures


def _read_all(home: Path, server: ModelServer, window: int) -> dict[str, float]:
    (project := home / "project").mkdir()
    reader = Reader(server, project, window)
    server.window, server.default = window, reader
    variables = {"HOME": str(home), "JACE_BASE_URL": server.url, "JACE_MODEL": "m", "JACE_CONTEXT_WINDOW": str(window)}
    started = time.perf_counter()
    with subprocess.Popen(
        [Path(sys.executable).with_name("jace"), "-p", INSTRUCTION, "--max-steps", "10000"],
        cwd=project,
        env={"PATH": os.environ["PATH"], **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as jace:
        reader.pid = jace.pid
        _, progress = jace.communicate()
    if jace.returncode:
        raise SystemExit(progress.decode()[-500:])
    return {
        "steps": reader.steps,
        "overflow errors": len(server.overflows),
        "requests without the instruction": reader.lost,
        **{f"MB after {windows} windows": reader.megabytes[windows] for windows in (10, 30, WINDOWS)},
        "seconds": time.perf_counter() - started,
    }


def _resident_megabytes(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name}: {value:.4g}")
