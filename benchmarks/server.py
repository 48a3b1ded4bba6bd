"""50 threads streaming at once from a real `jace serve`, without and with a client that has stopped reading."""

import asyncio
import os
import re
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.model_server import ModelServer, Say
from support.runs import said, start_jace
from support.serving import KEY, Api, Frame, text_of

THREADS = 50
DELTAS = 200
FLOOD = "".join(f"{number:08}" for number in range(50_000))
"""As events it is 7 MB, which is more than the sockets' buffers and a subscriber's queue hold."""


class Round(NamedTuple):
    seconds: float
    cpu: float
    broken: int
    """Streams that were not whole and in order."""


def expected(number: int) -> str:
    return "".join(f"{number:03}:{delta:03} " for delta in range(DELTAS))


def is_whole(found: list[Frame], text: str) -> bool:
    return text_of(found) == text and [frame.id for frame in found] == list(range(1, len(found) + 1))


def clocks(pid: int) -> tuple[float, float]:
    """The wall's, and the CPU time of a Linux process, which other work on the machine disturbs less."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return time.monotonic(), (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def all_at_once(api: Api, model: ModelServer, pid: int) -> Round:
    """Timed from the moment when all have asked the model."""
    began: list[float] = []
    everyone = threading.Barrier(THREADS, lambda: began.extend(clocks(pid)), timeout=120)

    def reply(body: dict[str, Any]) -> Say:
        everyone.wait()
        return Say(expected(int(re.findall(r"Count (\d+)", said(body))[-1])), piece=8)

    model.default = reply
    threads = [await api.thread(f"Count {number}") for number in range(THREADS)]
    streams = await asyncio.gather(*map(api.read, threads))
    wall, cpu = clocks(pid)
    for thread in threads:
        await api.data("DELETE", thread.replace("/v1/threads", "/api/sessions"))
    broken = sum(not is_whole(found, expected(number)) for number, found in enumerate(streams))
    return Round(wall - began[0], cpu - began[1], broken)


def stall(api: Api, thread: str) -> socket.socket:
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect((api.base_url.host, api.base_url.port))
    client.sendall(f"GET {thread}/events HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n\r\n".encode())
    return client


def read_on(client: socket.socket) -> list[int]:
    """The ids that it gets, to the end of the turn."""
    client.settimeout(120)
    ids, ended = [], False
    with client.makefile("rb") as lines:
        for line in lines:
            ended |= line == b"event: turn_ended\n"
            if line.startswith(b"id: "):
                ids.append(int(line[4:]))
                if ended:
                    break
    return ids


async def _measure(url: str, model: ModelServer, pid: int) -> dict[str, float]:
    async with Api(url) as api:
        model.script(Say(FLOOD, piece=8, usage={"prompt_tokens": 1, "completion_tokens": 1}))
        thread = await api.thread()
        with stall(api, thread) as stalled:
            await api.data("POST", f"{thread}/turns", message="Flood")
            flood = await api.read(thread)
            beside = await all_at_once(api, model, pid)
            late = await asyncio.to_thread(read_on, stalled)
        alone = await all_at_once(api, model, pid)
    return {
        "seconds_for_50_streams": alone.seconds,
        "seconds_beside_a_stalled_client": beside.seconds,
        "server_cpu_for_50_streams": alone.cpu,
        "server_cpu_beside_a_stalled_client": beside.cpu,
        "broken_streams": alone.broken + beside.broken + (not is_whole(flood, FLOOD)),
        "stalled_client_broken": late != [frame.id for frame in flood],
    }


def measure() -> dict[str, float]:
    with ModelServer() as model, tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project:
        environ = {"PATH": os.environ["PATH"], "HOME": home, "JACE_BASE_URL": model.url, "JACE_MODEL": "scripted"}
        with start_jace(project, "serve", "--port", "0", env=environ | {"JACE_SERVER_KEY": KEY}) as process:
            try:
                return asyncio.run(_measure(process.stdout.readline().split()[-1], model, process.pid))
            finally:
                process.terminate()


if __name__ == "__main__":
    for label, figure in measure().items():
        print(f"{label}: {figure:.3f}")
