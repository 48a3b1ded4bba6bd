"""The demo's model, served on loopback. A reply follows from the request and the files, so any order works."""

import json
import re
import secrets
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from itertools import takewhile
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

from jace.agent_core.text.language import marked, tr
from jace.agent_core.workspace.programs import own_command
from jace.app.demo import sample

Json = dict[str, Any]

GOAL = marked("Add coupon codes to the cart")
TEST = f"{Path(sys.executable).name} -B -m unittest"
_TASKS: list[Json] = [
    {
        "id": "1",
        "title": marked("Coupon table"),
        "description": marked("Write coupons.py, with discount()."),
        "depends_on": [],
    },
    {
        "id": "2",
        "title": marked("Discount the total"),
        "description": marked("Use it in cart.total()."),
        "depends_on": ["1"],
    },
    {
        "id": "3",
        "title": marked("Run the tests"),
        "description": marked("All must pass."),
        "depends_on": ["2"],
        "type": "command",
    },
]
_STUCK = marked("The step was refused or did not work, and a script has no second idea.")
_OFF_SCRIPT = marked(
    "I am a script, so I cannot read your words. `/plan {goal}` plays the tour. "
    "For a real model, leave with `/exit` and run `{jace}` in a project of yours."
)
_SECONDS_A_WORD = 0.015


@dataclass(frozen=True)
class Line:
    """One reply: some text, and perhaps a tool call."""

    text: str = ""
    tool: str = ""
    arguments: Json = field(default_factory=dict)


def next_line(request: Json, root: Path) -> Line:
    tools = {tool["function"]["name"] for tool in request.get("tools", ())}
    messages = request["messages"]
    calls = [call["function"]["name"] for message in messages for call in message.get("tool_calls", ())]
    if "submit_plan" in tools:
        return _plan(calls)
    if "submit_review" in tools:
        return Line(tr("A script approves of everything."), "submit_review", {"approved": True})
    brief = "".join(str(m["content"]) for m in takewhile(lambda m: m["role"] != "assistant", messages))
    if tasks := re.findall(r"# Your task\n\[(.*?)\]", brief):
        result = next((message["content"] for message in reversed(messages) if message["role"] == "tool"), "")
        return _work(tasks[-1], calls, result, root)
    return Line(tr(_OFF_SCRIPT, goal=tr(GOAL), jace=own_command("jace-tui")))


def _plan(calls: list[str]) -> Line:
    if not calls:
        return Line(tr("First, a look at the cart."), "read_file", {"path": "cart.py"})
    tasks = [task | {key: tr(task[key]) for key in ("title", "description")} for task in _TASKS]
    return Line("", "submit_plan", {"tasks": tasks})


def _work(task: str, calls: list[str], result: str, root: Path) -> Line:
    match task:
        case "1":
            steps = [Line("", "write_file", {"path": "coupons.py", "content": sample.COUPONS})]
            done, outcome = _holds(root / "coupons.py", "def discount"), tr("`coupons.py` has the codes.")
        case "2":
            edit = {"path": "cart.py", "old_string": sample.OLD_TOTAL, "new_string": sample.NEW_TOTAL}
            steps = [Line("", "read_file", {"path": "cart.py"}), Line("", "edit_file", edit)]
            done, outcome = _holds(root / "cart.py", "coupon"), tr("`total()` takes a coupon.")
        case "3":
            steps = [Line("", "execute_command", {"command": TEST})]
            done, outcome = bool(re.search(r"^OK\b", result, re.MULTILINE)), tr("The tests pass.")
        case _:
            return Line(tr("This task is not in my script, so I did nothing."))
    if done:
        return Line(outcome)
    if len(calls) < len(steps):
        return steps[len(calls)]
    return Line("", "submit_result", {"status": "failed", "result": tr(_STUCK)})


def _holds(file: Path, text: str) -> bool:
    return file.is_file() and text.encode() in file.read_bytes()


@contextmanager
def scripted_model(root: Path) -> Iterator[str]:
    """Serve the script while the block runs, and yield its base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            with suppress(OSError, ValueError):  # The turn was stopped.
                line = next_line(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), root)
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                for choice in _choices(line):
                    self.wfile.write(f"data: {json.dumps({'choices': [{'index': 0, **choice}]})}\n\n".encode())
                    time.sleep(_SECONDS_A_WORD)
                self.wfile.write(b"data: [DONE]\n\n")

        def log_message(self, *_: Any) -> None:
            """Log nothing, since it would print over the screen."""

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.2,), name="demo-model", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/v1"
        finally:
            server.shutdown()


def _choices(line: Line) -> Iterator[Json]:
    for word in re.findall(r"\S+\s*", line.text):
        yield {"delta": {"content": word}}
    if line.tool:
        function = {"name": line.tool, "arguments": json.dumps(line.arguments)}
        call = {"index": 0, "id": f"call_{secrets.token_hex(4)}", "type": "function", "function": function}
        yield {"delta": {"tool_calls": [call]}}
    yield {"delta": {}, "finish_reason": "tool_calls" if line.tool else "stop"}
