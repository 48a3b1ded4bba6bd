"""Serves the script on loopback as a provider would, so that the demo runs the real client too."""

import json
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

from jace.app.demo.script import Json, Line, next_line

_SECONDS_A_WORD = 0.015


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
