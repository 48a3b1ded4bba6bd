"""A scripted model behind a real HTTP server on loopback, as strict as the strictest provider."""

import contextlib
import json
import select
import socket
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import responses_api
from support.messages_api import Content, MessagesApi, error
from support.model_replies import Fail, Raw, Say, call, chunk, tokens_in
from support.strict_provider import faults

__all__ = ["Fail", "ModelServer", "Raw", "Say", "call", "chunk"]

PASS_BACK = "The `reasoning_content` in the thinking mode must be passed back to the API."


class ModelServer:
    """A step is a str, a `Say`, a `Fail`, a `Raw`, or a function from the request's body to one of those."""

    def __init__(self):
        self.default = Fail(400, "The script has no more replies.")
        self.requests, self.raw, self.headers = [], [], []
        self.refused, self.overflows = [], []
        self.needs_reasoning = False
        """Refuse past assistant messages that lack `reasoning_content`, as DeepSeek does."""
        self.key = None
        """When set, any other key gets 401."""
        self.window = None
        """When set, a request of more tokens (bytes / 4) gets an overflow error."""
        self.pages = {"/v1/models": {"object": "list", "data": [{"id": "scripted", "object": "model"}]}}
        """What GET answers, by path: JSON, a `Fail`, or a function from the headers to either."""
        self.fetched = []
        """The paths of the GET requests."""
        self.speaks_responses = False
        """Serve `/v1/responses` too."""
        self.messages_path = None
        """Where to serve Anthropic's Messages API too, such as `/v1/messages`."""
        self.messages = MessagesApi()
        self.posted = []
        """The paths of the POST requests, also those that it does not serve."""
        self.connections = []
        self.hung_up = threading.Event()
        """Set when a client leaves in the middle of a reply."""
        self.closing = threading.Event()
        self._steps = deque()
        self._arrived = threading.Condition()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._http.request_queue_size = 64
        self._http.model = self
        self._http.server_bind()
        self._http.server_activate()
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self._thread = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        socket.create_connection(self._http.server_address).close()  # wakes the thread that accepts
        self._thread.join()
        self._http.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while not self.closing.is_set():
            self._http.handle_request()

    def script(self, *steps):
        self._steps.extend(steps)

    def wait_for(self, count, timeout=30):
        """Block until `count` requests have come. In an async test, run it with `asyncio.to_thread`."""
        with self._arrived:
            came = self._arrived.wait_for(lambda: len(self.requests) >= count, timeout)
        assert came, f"{len(self.requests)} of {count} requests came"

    def check_key(self, headers):
        given = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if self.key is None or given == self.key:
            return None
        return Fail(401, {"error": {"message": f"Incorrect API key provided: {given}", "code": "invalid_api_key"}})

    def answer(self, raw, headers, messages=False):
        body = json.loads(raw)
        with self._arrived:
            self.requests.append(body)
            self.raw.append(raw)
            self.headers.append(headers)
            step = self.check_key(headers) or (
                self._messages_refusal(body, headers) if messages else self._refusal(body) or self._overflow(raw)
            )
            if step is None:
                step = self._steps.popleft() if self._steps else self.default
            self._arrived.notify_all()
        while callable(step):
            step = step(body)
        return body, Say(step) if isinstance(step, str) else step

    def _refusal(self, body):
        reasons = list(responses_api.faults(body) if "input" in body else faults(body))
        past = [message for message in body.get("messages", ()) if message.get("role") == "assistant"]
        if self.needs_reasoning and any("reasoning_content" not in message for message in past):
            reasons.append(PASS_BACK)
        self.refused += reasons
        return Fail(400, "; ".join(reasons)) if reasons else None

    def _messages_refusal(self, body, headers):
        reasons = list(dict.fromkeys(self.messages.faults(body, headers, self.needs_reasoning)))
        self.refused += reasons
        if not reasons and self.window and (size := self.messages.tokens(body)) > self.window:
            self.overflows.append(size)
            reasons = [f"prompt is too long: {size} tokens > {self.window} maximum"]
        return error(400, "invalid_request_error", "; ".join(reasons)) if reasons else None

    def _overflow(self, raw):
        size = tokens_in(raw)
        if self.window is None or size <= self.window:
            return None
        self.overflows.append(size)
        message = f"This model's maximum context length is {self.window} tokens. However, you requested {size} tokens."
        return Fail(400, {"error": {"message": message, "code": "context_length_exceeded"}})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.model = self.server.model
        self.model.connections.append(self.connection)
        try:
            super().handle()
        except OSError:
            self.model.hung_up.set()

    def _headers(self):
        return {name.lower(): value for name, value in self.headers.items()}

    def do_GET(self):
        self.model.fetched.append(self.path)
        page = self.model.check_key(self._headers()) or self.model.pages.get(self.path, Fail(404, "Not found"))
        page = page(self._headers()) if callable(page) else page
        self._send(page if isinstance(page, Fail) else Fail(200, page))

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionResetError
        responses = self.model.speaks_responses and self.path == "/v1/responses"
        messages = self.path.partition("?")[0] == self.model.messages_path
        self.model.posted.append(self.path)
        if not (responses or messages or self.path.partition("?")[0].endswith("/v1/chat/completions")):
            self._send(Fail(404, "Not found"))
            return
        body, step = self.model.answer(raw, self._headers(), messages)
        if isinstance(step, Say | Content) and messages:
            step = self.model.messages.answer(step, body)
        elif isinstance(step, Say) and responses:
            step = responses_api.answer(step, body, raw)
        elif isinstance(step, Say) and body.get("stream"):
            step = step.streamed(raw)
        elif isinstance(step, Say):
            if step.hold:
                self._wait(step.hold)
            step = Fail(200, step.whole(raw))
        if isinstance(step, Raw):
            self._stream(step)
        else:
            self._send(step)

    def _send(self, step):
        body = {"error": {"message": step.body}} if isinstance(step.body, str) else step.body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(step.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **step.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def _wait(self, event):
        while not event.wait(0.01):
            # A client sends nothing during a reply, so a readable socket is a closed one.
            if self.model.closing.is_set() or select.select([self.connection], [], [], 0)[0]:
                raise ConnectionResetError

    def _stream(self, step):
        self.send_response(200)
        self.send_header("Content-Type", step.content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for item in [*step.chunks, *(["[DONE]"] if step.done and not step.cut else [])]:
            if isinstance(item, threading.Event):
                self._wait(item)
                continue
            if not isinstance(item, bytes):
                name = f"event: {item['type']}\n" if isinstance(item, dict) and "type" in item else ""
                item = f"{name}data: {item if isinstance(item, str) else json.dumps(item)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(item), item))
            if step.delay and self.model.closing.wait(step.delay):
                raise ConnectionResetError
        if step.cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")
