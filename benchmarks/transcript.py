"""What the launch, streaming and a long session cost the installed `jace-tui`, in a real pseudo-terminal of 120x40."""

import asyncio
import os
import select
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Reply
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.hosts import runs
from support.model_server import ModelServer, Raw, chunk
from support.terminal import Terminal, installed

SECTION = """## Step {0}

The **checkout** calls `price_{0}()` for each item, 然后按优惠券计算总价, and rounds the sum once at the end.

- keeps the old behaviour
- adds a test for [coupons](https://example.com/{0})

```python
def price_{0}(item: Item) -> Decimal:
    return item.cost * (1 - item.discount)  # never negative
```

| case | 结果 |
|---|---|
| empty | {0} |

"""
STREAMS = {
    "markdown": "".join(SECTION.format(number) for number in range(200))[:40_000],
    "fence": "```python\n" + "".join(f"total_{n} = price(item, {n})  # adds up\n" for n in range(1100))[:40_000],
}


class Screen(Terminal):
    """Watches the raw bytes, because emulating the terminal would cost more than Jace does."""

    def seen(self, text: str) -> float:
        """The time at which the text is written."""
        tail = b""
        while text.encode() not in tail:
            if not select.select([self._master], [], [], 60)[0]:
                raise TimeoutError(f"{text} never came: {tail[-2000:]!r}")
            tail = tail[-2000:] + os.read(self._master, 1 << 16)
        return time.monotonic()

    def settle(self, quiet: float) -> None:
        while select.select([self._master], [], [], quiet)[0]:
            os.read(self._master, 1 << 16)

    def timed(self, keys: str, text: str) -> float:
        """Milliseconds from sending keys until the text shows."""
        self.settle(0.1)
        start = time.monotonic()
        self.send(keys)
        return 1000 * (self.seen(text) - start)

    def cpu(self) -> float:
        """Of the screen and its host."""
        screen = psutil.Process(self.process.pid)
        return sum(sum(each.cpu_times()[:2]) for each in (screen, *screen.children()))

    def __exit__(self, *error: object) -> None:
        """Also wait for the host, which would otherwise write to a folder that is being deleted."""
        hosts = psutil.Process(self.process.pid).children()
        super().__exit__(*error)
        while any(runs(host.pid) for host in hosts):
            time.sleep(0.01)


class Pace(threading.Event):
    """A step of a scripted stream that waits until its moment, counted from the first step."""

    def __init__(self, times: list[float], seconds: float) -> None:
        super().__init__()
        self._times, self._seconds = times, seconds

    def wait(self, timeout: float | None = None) -> bool:
        if self._times:
            time.sleep(max(0, self._times[0] + self._seconds - time.monotonic()))
        self._times.append(time.monotonic())
        return True


async def _fill(project: Path, environ: dict[str, str], entries: int) -> None:
    async with Agent(load(Origin(project, environ))) as agent:
        for number in range(entries // 4):
            agent.emit(ev.TurnStarted())
            agent.emit(ev.UserMessage(text=f"Question {number}"))
            agent.emit(ev.AssistantMessage(reply=Reply(text=SECTION.format(number))))
            display = Display(verb="Run", subject=f"make {number}", kind="command")
            agent.emit(
                ev.ToolFinished(call_id="user_1", tool="t", effect="shell", status="ok", text="ok", display=display)
            )
            agent.emit(ev.TurnEnded(summary=ev.Summary(status="success")))
        agent.emit(ev.Notice(text="OPENED"))


@contextmanager
def _place() -> Iterator[tuple[Path, dict[str, str], ModelServer]]:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        project = Path(folder, "project")
        project.mkdir()
        environ = {"PATH": os.environ["PATH"], "HOME": folder, "TERM": "xterm-256color", "COLORTERM": "truecolor"}
        environ |= {"JACE_BASE_URL": server.url, "JACE_MODEL": "scripted", "JACE_CONTEXT_WINDOW": "200000"}
        yield project, environ, server


@contextmanager
def _session(entries: int) -> Iterator[tuple[Screen, ModelServer, float]]:
    """A resumed session, and the seconds until its last entry showed."""
    with _place() as (project, environ, server):
        asyncio.run(_fill(project, environ, entries))
        start = time.monotonic()
        with Screen([installed("jace-tui"), "--continue"], project, (120, 40), environ) as screen:
            opened = screen.seen("OPENED") - start
            screen.settle(2)
            yield screen, server, opened


def _stream(name: str) -> dict[str, float]:
    text, times = STREAMS[name], list[float]()
    pieces = [*(text[at : at + 4] for at in range(0, len(text), 4)), "\n\nLASTBYTE"]
    steps = [step for number, piece in enumerate(pieces) for step in (Pace(times, number / 1000), chunk(content=piece))]
    with _session(4) as (screen, server, _):
        server.script(Raw([*steps, chunk("stop")]))
        screen.timed("go", "go")
        before = screen.cpu()
        screen.send("\r")
        lag = screen.seen("LASTBYTE") - times[-1]
        screen.settle(0.5)
        return {f"{name}_stream_cpu_s": screen.cpu() - before, f"{name}_last_byte_ms": 1000 * lag}


def _launches() -> list[float]:
    """Seconds until a key echoes: in a project's first launch, and in its next."""
    times = []
    with _place() as (project, environ, _):
        for _launch in range(2):
            start = time.monotonic()
            with Screen([installed("jace-tui")], project, (120, 40), environ) as screen:
                screen.seen("scripted")
                screen.send("Ж")
                times.append(screen.seen("Ж") - start)
                screen.settle(2)
    return times


def _opened(entries: int) -> float:
    with _session(entries) as (_, _, opened):
        return opened


def _long_session(entries: int) -> tuple[float, float]:
    with _session(entries) as (screen, _, _):
        echoes, appends = [], []
        for number in range(25):
            echoes.append(screen.timed("Ж", "Ж"))
            screen.timed(f"\x7f/zz{number} ", f"zz{number}")
            appends.append(screen.timed("\r", f"command /zz{number}."))
        return median(echoes), median(appends)


def measure() -> dict[str, float]:
    launches = [_launches() for _ in range(5)]
    short, long = _long_session(4), _long_session(10_000)
    return {
        "launch_first_s": median(first for first, _ in launches),
        "launch_later_s": median(later for _, later in launches),
        **_stream("markdown"),
        **_stream("fence"),
        "open_10000_added_s": median(_opened(10_000) - _opened(4) for _ in range(5)),
        "key_echo_ms": short[0],
        "key_echo_10000_ratio": long[0] / short[0],
        "append_ms": short[1],
        "append_10000_ratio": long[1] / short[1],
    }


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name:28} {value:8.2f}")
