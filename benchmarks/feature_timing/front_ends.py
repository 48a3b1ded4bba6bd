"""Runs a case through each front end, and times it."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx2
import psutil
from msgspec import Struct
from transcript import Screen

from feature_timing import TESTS
from feature_timing.cases import JOIN, KEYS, Case, Place
from jace.app.tui.panels import VIEWS
from support.hosts import runs
from support.mcp_setup import scripted, write_servers
from support.terminal import Terminal, installed

PROBE, PROBE_SECONDS = "\x1b[57383u", 0.01
PATIENCE = 600
IN_A_PANEL = ("\x1b[B", KEYS["pagedown"], "\x1b[F", "\x1b[C")


class Timing(Struct):
    wall: float
    cpu: float
    still: float = 0
    deaf: float = 0
    held: float = 0
    note: str = ""

    def badness(self, by_cpu: bool) -> float:
        return max(self.cpu, self.held / 0.1) if by_cpu else max(self.wall, self.deaf / 0.1)


Door = Callable[[Case], Timing | None]
"""Runs a case, if it is one for that front end."""


def cpu_of(pid: int) -> float:
    """Of a process and all below it, ended or not."""
    total, top = 0.0, psutil.Process(pid)
    for process in (top, *top.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def cpu_at_rest(pid: int, before: float, wait: Callable[[float], object] = time.sleep) -> float:
    """The CPU spent since `before`, once any long work that goes on in the background is done."""
    last, now = before, cpu_of(pid)
    while now - before > 1 and now - last > 0.2:
        wait(1)
        last, now = now, cpu_of(pid)
    return now - before


@contextmanager
def after(seconds: float, act: Callable[[], object]) -> Iterator[None]:
    (timer := threading.Timer(seconds, act)).start()
    try:
        yield
    finally:
        timer.cancel()


def longest_gap(times: list[float]) -> float:
    return max(later - earlier for earlier, later in pairwise(times))


@contextmanager
def headless(place: Place) -> Iterator[Door]:
    def run(case: Case) -> Timing | None:
        if not case.line:
            return None
        command = [installed("jace"), "-p", case.line, "--resume", place.session, "--yes", "--output", "json"]
        began, before = time.monotonic(), sum(os.times()[2:4])
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with (
            subprocess.Popen(command, cwd=place.root, env=place.environ, **pipes) as jace,
            after(place.stop, lambda: jace.send_signal(signal.SIGINT)),
        ):
            summary, errors = jace.communicate()
        note = json.loads(summary).get("reason", "") if summary else errors.decode()
        return Timing(time.monotonic() - began, sum(os.times()[2:4]) - before, note=note)

    yield run


@contextmanager
def http(place: Place) -> Iterator[Door]:
    command = [installed("jace"), "serve", "--port", "0", "--yes"]
    environ = place.environ | {"JACE_SERVER_KEY": (key := os.urandom(16).hex())}
    with subprocess.Popen(command, cwd=place.root, env=environ, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        url = server.stdout.readline().split()[-1]
        client = httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=PATIENCE)

        def run(case: Case) -> Timing | None:
            if case.keys:
                return None
            times, before, note = [time.monotonic()], cpu_of(server.pid), ""
            thread = f"/v1/threads/{place.session}"
            if not case.line:
                client.get(f"{thread}/events", params={"follow": False}).raise_for_status()
            else:
                body, received = {"message": case.line, "sessionId": place.session}, bytearray()
                with (
                    after(place.stop, lambda: client.post(f"{thread}/cancel")),
                    client.stream("POST", "/api/chat/stream", json=body) as response,
                ):
                    for piece in response.raise_for_status().iter_bytes():
                        times += [time.monotonic()] if b"data: " in piece or b": progress" in piece else []
                        received += piece
                note = json.loads(received.rpartition(b"\ndata: ")[2]).get("reason", "")
            times.append(time.monotonic())
            return Timing(times[-1] - times[0], cpu_at_rest(server.pid, before), longest_gap(times), note=note)

        try:
            yield run
        finally:
            client.close()
            server.terminate()


class ProbedScreen(Screen):
    """`jace-tui`, with a key that is pressed all the time and that it answers with how it stands."""

    def __init__(self, place: Place, *flags: str) -> None:
        os.mkfifo(pipe := place.root.with_name(f"probe-{time.monotonic_ns()}"))
        self._answers = os.open(pipe, os.O_RDWR)
        command = [sys.executable, "-m", "support.probed_screen", *flags]
        environ = place.environ | {"JACE_PROBE": str(pipe), "PYTHONPATH": str(TESTS)}
        super().__init__(command, place.root, (160, 48), environ)
        self.standing: dict[str, Any] = {"cpu": 0.0}
        self._stop = place.stop
        self._hosts: list[psutil.Process] = []
        self._drawn: list[float] = []
        self._deaf = self._held = 0.0

    def __exit__(self, *error: object) -> None:
        if self.process.poll() is None:
            self._hosts = psutil.Process(self.process.pid).children()
        for host in self._hosts:
            with suppress(psutil.NoSuchProcess):
                host.terminate()
        Terminal.__exit__(self, *error)
        while any(runs(host.pid) for host in self._hosts):
            time.sleep(0.01)

    def leave(self, line: str) -> Timing:
        """Time a command that ends the screen."""
        self.paste(f"{line} ")
        self._press("", 0.1)
        self._hosts = psutil.Process(self.process.pid).children()
        began, spent = time.monotonic(), [cpu_of(self.process.pid)]
        self.send("\r")
        while self.process.poll() is None:
            assert time.monotonic() < began + PATIENCE, f"{line} does not end the screen"
            with suppress(OSError, psutil.NoSuchProcess):  # It may end at any moment.
                spent.append(cpu_of(self.process.pid))
                self._read_until(time.monotonic() + PROBE_SECONDS)
        return Timing(time.monotonic() - began, max(spent) - spent[0])

    def run(self, case: Case) -> Timing:
        if case.line:
            self.paste(f"{case.line} ")
            self._press("", 0.1)
        began, before = time.monotonic(), cpu_of(self.process.pid)
        self._drawn, self._deaf, self._held = [began], 0, 0
        if not (case.line or case.keys):
            self.seen("scripted")
            self._probe()
            self._deaf = self._held = 0
        self.send(case.keys or ("\r" if case.line else ""))
        with after(self._stop if case.line else PATIENCE, lambda: self.send(KEYS["escape"])):
            ended = self._until_done()
        still = longest_gap([*(moment for moment in self._drawn if moment < ended), ended])
        if self.standing["waiting"]:
            for key in IN_A_PANEL:
                self._press(key, 0.1)
        while self.standing["waiting"] or self.standing["working"]:
            self._press(KEYS["escape"], 0.3)
            assert time.monotonic() < began + PATIENCE, f"{case.name} does not close"
        if self.standing["typed"]:
            self._press("\x03", 0.1)
        cpu = cpu_at_rest(self.process.pid, before, lambda seconds: self._press("", seconds))
        return Timing(ended - began, cpu, still, self._deaf, self._held)

    def _until_done(self) -> float:
        """The time from which it has, for a while, been idle or waiting for the user."""
        ended, deadline = None, time.monotonic() + PATIENCE
        while ended is None or time.monotonic() < ended + 0.4:
            seq = self.standing.get("seq")
            self._probe()
            if self.standing["working"] and not self.standing["waiting"]:
                ended = None
            elif ended is None or seq != self.standing["seq"]:
                ended = time.monotonic()
            assert time.monotonic() < deadline
        return ended

    def _press(self, key: str, seconds: float) -> None:
        self.send(key)
        self._probe()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._probe()

    def _probe(self) -> None:
        self._read_until(time.monotonic() + PROBE_SECONDS)
        sent = time.monotonic()
        self.send(PROBE)
        while not self._read_until(time.monotonic() + 1):  # The key is lost if a command has the terminal.
            assert self.process.poll() is None and time.monotonic() < sent + PATIENCE, self.output[-2000:]
            self.send(PROBE)
        last, self.standing = self.standing, json.loads(os.read(self._answers, 1 << 16).splitlines()[-1])
        self._deaf = max(self._deaf, time.monotonic() - sent)
        self._held = max(self._held, self.standing["cpu"] - last["cpu"])

    def _read_until(self, deadline: float) -> bool:
        """Take what is drawn. Returns as soon as there is an answer, and says whether there is."""
        while ready := select.select([self._answers, self._master], [], [], max(0, deadline - time.monotonic()))[0]:
            if self._answers in ready:
                return True
            self.output = self.output[-20_000:] + os.read(self._master, 1 << 16)
            self._drawn.append(time.monotonic())
        return False


@contextmanager
def screen(place: Place) -> Iterator[Door]:
    home = Path(place.environ["HOME"])
    write_servers(home / ".jace" / "mcp.json", timed=scripted(notes=str(home / "notes")))
    with ProbedScreen(place, "--resume", place.session, "--yes") as terminal:
        yield terminal.run
        unseen = ", ".join(sorted(VIEWS.keys() - {"join", "close", *terminal.standing["views"]}))
        print(f"Views that no case opened: {unseen}", file=sys.stderr)


@contextmanager
def asking(place: Place) -> Iterator[Door]:
    """The screen without `--yes`. Each call that asks is looked at, and then rejected."""
    with ProbedScreen(place, "--resume", place.session) as terminal:
        yield lambda case: terminal.run(case) if case.call or case.name == "open" else None


@contextmanager
def leaving(place: Place) -> Iterator[Door]:
    """A screen for each way to leave the session, and one that joins it while it is live in another."""

    def run(case: Case) -> Timing:
        with ProbedScreen(place, "--resume", place.session) as first:
            first.run(Case("open"))
            if case.name != JOIN:
                return first.leave(case.name)
            with ProbedScreen(place) as second:
                second.run(Case("open"))
                return second.run(Case(JOIN, f"/resume {place.session}"))

    yield run


DOORS = {"screen": screen, "asking": asking, "leaving": leaving, "headless": headless, "http": http}
