"""A web site on loopback, and ways to have an agent use it."""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from support.gate import turn
from support.model_server import call


@dataclass
class Visit:
    target: str
    headers: dict
    body: bytes

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Served:
    """`body` is text, bytes, JSON data, or a function of the visit that returns one of them or yields bytes."""

    body: object = ""
    kind: str = "text/html; charset=utf-8"
    status: int = 200
    headers: dict = field(default_factory=dict)


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.pages, self.visits, self.closing = {}, [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def serve(self, path, *arguments, **options):
        self.pages[path] = Served(*arguments, **options)
        return self.url + path

    def redirect(self, path, location, **headers):
        return self.serve(path, status=302, headers={"Location": location, **headers})


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        visit = Visit(self.path, dict(self.headers), self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.server.visits.append(visit)
        page = self.server.pages.get(urlsplit(self.path).path) or Served("No such page", status=404)
        body, kind = page.body(visit) if callable(page.body) else page.body, page.kind
        if isinstance(body, dict):
            body, kind = json.dumps(body), "application/json"
        body = body.encode() if isinstance(body, str) else body
        with contextlib.suppress(OSError):
            self.send_response(page.status)
            for name, value in {**({"Content-Type": kind} if kind else {}), **page.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)

    do_POST = do_GET


async def use(agent, server, tool, answers=(), **arguments):
    """Have the model call a tool, and return the call's end."""
    _, results = await turn(agent, server, call(tool, **arguments), answers=answers)
    return results[-1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
