"""Times every command, tool, key and panel in a session of 10,000 entries, and prints the worst first.

Each runs through the screen, `jace -p` and HTTP, on a small project and on a clone of each given repository.
The model is scripted, and answers at once. A tool's time is that of a whole turn with one call.

  wall, cpu   seconds until it is done, and the CPU seconds of all of Jace's processes
  deaf        on the screen, the longest wait for the answer to a key, in ms; `held` is the screen's CPU in such a wait
  still       on the screen and over HTTP, the longest time in which nothing new was shown or sent, in seconds

The worst is what is furthest past its limit: 1 s of work, or 100 ms of deafness. On a busy machine, use --by-cpu.
"""

import argparse
import asyncio
import json
import os
import re
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx2
import psutil
from msgspec import Struct
from textual.binding import Binding
from transcript import SECTION, Screen

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import all_commands, run_command
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Reply, Usage
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from jace.agent_core.text import one_line
from jace.app.commands import terminal_commands
from jace.app.tui.keys import BINDINGS
from jace.app.tui.panels import VIEWS

sys.path.insert(0, str(TESTS := Path(__file__).parents[1] / "tests"))
from support.every_feature import CALLS, LEAVING, LINES, Model, filled
from support.hosts import runs
from support.mcp_setup import scripted, write_servers
from support.model_server import ModelServer
from support.terminal import Terminal, installed

ENTRIES = 10_000
UNCOMPRESSED = 400
PROBE, PROBE_SECONDS = "\x1b[57383u", 0.01
PATIENCE = 600
LONG = "".join(f"def price_{n}(item):\n    '''Rounds.'''\n    return round(item.cost * {n})\n\n\n" for n in range(1000))
KEYS = {"escape": "\x1b[27u", "shift+tab": "\x1b[Z", "ctrl+up": "\x1b[1;5A", "pageup": "\x1b[5~", "pagedown": "\x1b[6~"}
KEYS |= {f"f{n}": f"\x1b[{code}~" for n, code in enumerate((11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24), 1)}
IN_A_PANEL = ("\x1b[B", KEYS["pagedown"], "\x1b[F", "\x1b[C")
JOIN = "/resume a live session"
COMING_AND_GOING = (JOIN, *(f"/{name}" for name in LEAVING))
TYPED = {"@ and a few letters": "@tes", "/ and a letter": "/c", "search the transcript": "\x06coupon"}


class Case(Struct):
    name: str
    line: str = ""
    call: tuple[str, dict[str, Any]] | None = None
    keys: str = ""


class Timing(Struct):
    wall: float
    cpu: float
    still: float = 0
    deaf: float = 0
    held: float = 0
    note: str = ""

    def badness(self, by_cpu: bool) -> float:
        return max(self.cpu, self.held / 0.1) if by_cpu else max(self.wall, self.deaf / 0.1)


class Place(Struct):
    root: Path
    environ: dict[str, str]
    stop: float
    """The seconds after which each case is stopped."""
    session: str = ""


Door = Callable[[Case], Timing | None]
"""Runs a case, if it is one for that front end."""


# The project, the session and the cases


def git(root: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=root, encoding="utf-8", errors="replace")


def make_small(root: Path) -> None:
    root.mkdir()
    (root / "prices.py").write_text("def round_price(value):\n    return round(value, 2)\n")
    for n in range(30):
        (root / f"part{n}.py").write_text(
            f"from prices import round_price\n\n\ndef f{n}():\n    return round_price({n})\n"
        )
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "-c", "user.name=Jace", "-c", "user.email=jace@example.com", "commit", "-qm", "First")


def subjects(root: Path) -> dict[str, str]:
    """The values for the cases: of the long names that are defined once, the one that most of some files use."""
    kinds = ("*.py", "*.js", "*.ts")
    files = git(root, "grep", "-lzF", "return ", "--", *kinds).split("\0")[:-1]
    defined = git(root, "grep", "-zoE", r"^(export )?(def|class|function) \w{8,}", "--", *kinds).splitlines()
    homes = {row.rpartition(" ")[2]: row.partition("\0")[0] for row in defined}
    times = Counter(row.rpartition(" ")[2] for row in defined)
    some = files[:: max(1, len(files) // 300)][:300]
    words = (set(re.findall(r"\w+", (root / name).read_text(errors="replace"))) for name in some)
    symbol = Counter(word for each in words for word in each if times[word] == 1).most_common(1)[0][0]
    return {"file": homes[symbol], "symbol": symbol, "many": shlex.join(some)}


async def fill(place: Place) -> tuple[list[str], list[str]]:
    """Store the session. Returns the names of the commands and tools that Jace has."""
    config = load(Origin(place.root, place.environ, {"snapshots.enabled": False}))
    async with Agent(config) as agent:
        for number in range(ENTRIES // 4):
            agent.emit(ev.TurnStarted())
            agent.emit(ev.UserMessage(text=f"Question {number}"))
            agent.emit(ev.AssistantMessage(reply=Reply(text=SECTION.format(number))))
            shown = Display(verb="Run", subject=f"make {number}", kind="command")
            agent.emit(
                ev.ToolFinished(call_id="user_1", tool="t", effect="shell", status="ok", text="ok", display=shown)
            )
            agent.emit(ev.Spent(model="scripted", platform="p", usage=Usage(input=9000), cost={"USD": 0.01}))
            agent.emit(ev.TurnEnded(summary=ev.Summary(status="success")))
            if number == (ENTRIES - UNCOMPRESSED) // 4:
                assert not (outcome := await run_command(agent, "/compress full")).failed, outcome
        place.session = agent.session_id
        commands = [*all_commands(agent), *(each.info for each in terminal_commands(config))]
        return [command.name for command in commands], [tool.name for tool in agent.tools]


def sequence(key: str) -> str:
    modifier, _, letter = key.rpartition("+")
    return KEYS.get(key) or {"ctrl": chr(ord(letter) & 31), "alt": f"\x1b{letter}"}[modifier]


def cases(commands: list[str], tools: list[str], values: dict[str, str]) -> list[Case]:
    if forgotten := set(tools) - {name for name, _ in CALLS}:
        sys.exit(f"tests/support/every_feature.py has no call of {', '.join(sorted(forgotten))}.")
    covered = {*LEAVING, *(line.split()[0][1:] for line in LINES)}
    lines = [*(f"/{name}" for name in commands if name not in covered), *LINES]
    keys = [each.key.split(",")[0] for each in BINDINGS if isinstance(each, Binding) and each.id != "app.interrupt"]
    calls = [
        Case(f"{name} {' '.join(map(str, given.values()))}".strip(), "Go", (name, filled(given, **values)))
        for name, given in CALLS
    ]
    # So often that each switch is back where it was.
    pressed = [Case(f"key {key}", keys=sequence(key)) for key in keys for _ in range(5 if key == "shift+tab" else 2)]
    typed = [Case(name, keys=keys) for name, keys in TYPED.items()]
    return [Case("open"), *calls, *pressed, *typed, *(Case(line, filled(line, **values)) for line in lines)]


def cpu_of(pid: int) -> float:
    """Of a process and all below it, ended or not."""
    total, top = 0.0, psutil.Process(pid)
    for process in (top, *top.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


@contextmanager
def after(seconds: float, act: Callable[[], object]) -> Iterator[None]:
    (timer := threading.Timer(seconds, act)).start()
    try:
        yield
    finally:
        timer.cancel()


def longest_gap(times: list[float]) -> float:
    return max(later - earlier for earlier, later in pairwise(times))


# The front ends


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
                body = {"message": case.line, "sessionId": place.session}
                with (
                    after(place.stop, lambda: client.post(f"{thread}/cancel")),
                    client.stream("POST", "/api/chat/stream", json=body) as response,
                ):
                    for row in response.raise_for_status().iter_lines():
                        if row.startswith("data: "):
                            times.append(time.monotonic())
                            note = json.loads(row[6:]).get("reason", "")
            times.append(time.monotonic())
            return Timing(times[-1] - times[0], cpu_of(server.pid) - before, longest_gap(times), note=note)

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
        return Timing(ended - began, cpu_of(self.process.pid) - before, still, self._deaf, self._held)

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


def measure(source: Path | None, door: str, only: str, stop: float) -> Iterator[tuple[Case, Timing]]:
    """Each front end gets a fresh clone and home, so that each pays for the first snapshot and the first index."""
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        root, home = Path(folder).resolve() / "project", Path(folder, "home")
        git(root.parent, "clone", "-q", str(source), str(root)) if source else make_small(root)
        home.mkdir()
        (home / ".gitconfig").write_text("[user]\nname = Jace\nemail = jace@example.com\n")
        environ = {"PATH": os.environ["PATH"], "HOME": str(home), "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        environ |= {"JACE_BASE_URL": server.url, "JACE_MODEL": "scripted", "JACE_CONTEXT_WINDOW": "1000000"}
        environ |= {"JACE_SOCKETS": f"{folder}/sockets", "HF_HUB_OFFLINE": "1", "JACE_CHECKS__COMMANDS": '["true"]'}
        environ["JACE_WEB__ALLOW_HOSTS"] = json.dumps([server.url.split("/")[2]])
        server.default = model = Model()
        place = Place(root, environ, stop)
        values = subjects(root) | {"page": f"{server.url}/models", "long": LONG}
        known = cases(*asyncio.run(fill(place)), values)
        if door == "leaving":
            known = [Case(name) for name in COMING_AND_GOING]
        wanted = [case for case in known if re.search(f"^open$|{only}", case.name)]
        with DOORS[door](place) as run:
            for case in wanted:
                model.next_call, model.result = case.call, ""
                if timing := run(case):
                    timing.note = timing.note or (model.result if case.call else "")
                    server.requests.clear()
                    server.raw.clear()
                    yield case, timing


def row(project: str, door: str, case: Case, timing: Timing) -> str:
    figures = (
        f"{timing.wall:6.2f} {timing.cpu:6.2f} {timing.still:6.2f} {timing.deaf * 1000:5.0f} {timing.held * 1000:5.0f}"
    )
    return f"{figures}  {project:10.10} {door:8} {one_line(case.name, 36):36} {one_line(timing.note, 60)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="*", type=Path, help="of Python, JavaScript or TypeScript; only cloned")
    parser.add_argument("--no-small", action="store_true", help="leave out the small project")
    parser.add_argument("--through", nargs="+", choices=DOORS, default=list(DOORS))
    parser.add_argument("--only", default="", metavar="REGEX", help="only the cases whose names match")
    parser.add_argument("--stop", type=float, default=PATIENCE, metavar="SECONDS", help="Esc, Ctrl+C or cancel by then")
    parser.add_argument("--by-cpu", action="store_true", help="rank by cpu and held, not by wall and deaf")
    given = parser.parse_args()
    rows = []
    for source in [*([] if given.no_small else [None]), *map(Path.resolve, given.repositories)]:
        for door in given.through:
            for case, timing in measure(source, door, given.only, given.stop):
                rows.append((timing.badness(given.by_cpu), row(source.name if source else "small", door, case, timing)))
                print(rows[-1][1], file=sys.stderr)
    print("  wall    cpu  still  deaf  held", *(text for _, text in sorted(rows, reverse=True)), sep="\n")


if __name__ == "__main__":
    main()
