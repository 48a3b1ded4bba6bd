"""An iLink gateway on loopback, which enforces the headers, the reply count and the length."""

import base64
import contextlib
import json
import threading
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

OWNER = "owner@im.wechat"
TOKEN = "b0t@im.bot:06f1c2d3e4a5968778695a4b"
LINK = "https://liteapp.example/q/7GiQu1?qrcode=0123456789abcdef0123456789abcdef&bot_type=3"


class WechatGateway:
    def __init__(self):
        self.token = TOKEN
        self.allowance, self.length = 10, 4000
        self.left = 0
        """The replies that it still takes."""
        self.requests = []
        """Each as its path, its query or body, and its headers."""
        self.faults = []
        """What a client did against the protocol."""
        self.messages, self.accepted, self.attempts = [], {}, []
        self.scans = deque()
        """Answers to status polls. After them, the scan is confirmed."""
        self.mishaps = defaultdict(deque)
        """By path, what comes in place of the next answers: a status, a body, or a function of the usual answer."""
        self.ignores_cursor = False
        self._closing = False
        self._changed = threading.Condition()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.gateway = self
        self.host = f"127.0.0.1:{self._http.server_port}"
        self.url = f"http://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._http.shutdown()
        self._http.server_close()

    def write(self, text, sender=OWNER, **fields):
        """A message from a phone."""
        with self._changed:
            number = len(self.messages) + 1
            if sender == OWNER:
                self.left = self.allowance
            message = {
                "message_id": 2**64 - number,
                "from_user_id": sender,
                "message_type": 1,
                "context_token": f"context-{number}",
                "item_list": [{"type": 1, "text_item": {"text": text}}],
            }
            self.messages.append(message | fields)
            self._changed.notify_all()

    @property
    def replies(self):
        return list(self.accepted.values())

    def sent_to(self, path):
        return [fields for name, fields, _ in self.requests if name == path]

    def confirmed(self, **fields):
        answer = {"bot_token": self.token, "ilink_bot_id": "b0t@im.bot", "baseurl": self.url, "ilink_user_id": OWNER}
        return {"status": "confirmed", **answer, **fields}

    def answer(self, path, fields, headers, posted):
        self.requests.append((path, fields, headers))
        self._check_headers(headers, posted)
        if not path.startswith("get_"):
            if headers.get("Authorization") != f"Bearer {self.token}":
                return {"errcode": -14, "errmsg": "session timeout"}
            self._expect(fields.get("base_info", {}).get("channel_version"), "base_info")
        usual = getattr(self, f"_{path}", lambda _: {})
        if not self.mishaps[path]:
            return usual(fields)
        mishap = self.mishaps[path].popleft()
        return mishap(usual(fields)) if callable(mishap) else mishap

    def _expect(self, held, what):
        if not held:
            self.faults.append(what)

    def _check_headers(self, headers, posted):
        self._expect(headers["iLink-App-Id"] == "bot" and headers["iLink-App-ClientVersion"] == "132105", "client")
        if posted:
            self._expect(headers["Content-Type"] == "application/json", "Content-Type")
            self._expect(headers["AuthorizationType"] == "ilink_bot_token", "AuthorizationType")
            self._expect(base64.b64decode(headers.get("X-WECHAT-UIN", "")).isdigit(), "X-WECHAT-UIN")

    def _get_bot_qrcode(self, fields):
        self._expect(fields.get("bot_type") == "3", "bot_type")
        return {"qrcode": f"key+{len(self.sent_to('get_bot_qrcode'))}", "qrcode_img_content": LINK, "ret": 0}

    def _get_qrcode_status(self, _):
        scan = self.scans.popleft() if self.scans else self.confirmed()
        return {"status": scan} if isinstance(scan, str) else scan

    def _getupdates(self, fields):
        at = int(fields["get_updates_buf"] or 0)
        with self._changed:
            self._changed.wait_for(lambda: self.messages[at:] or self._closing)
            return {
                "msgs": self.messages[0 if self.ignores_cursor else at :],
                "get_updates_buf": str(len(self.messages)),
            }

    def _getconfig(self, _):
        return {"typing_ticket": "ticket"}

    def _sendmessage(self, fields):
        message = fields["msg"]
        (item,) = message["item_list"]
        text = item["text_item"]["text"]
        self._expect(message["to_user_id"] == OWNER and message["from_user_id"] == "", "addressee")
        self._expect((message["message_type"], message["message_state"], item["type"]) == (2, 2, 1), "kind")
        self._expect(0 < len(text.encode("utf-16-le")) // 2 <= self.length, "length")
        with self._changed:
            self.attempts.append(message)
            if message["client_id"] in self.accepted:
                return {}
            if self.left <= 0 or not message["context_token"]:
                return {"ret": -2}
            self.left -= 1
            self.accepted[message["client_id"]] = text
        return {}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._answer(b"")

    def do_POST(self):
        if body := self.rfile.read(int(self.headers["Content-Length"])):
            self._answer(body)

    def _answer(self, body):
        url = urlsplit(self.path)
        fields = dict(parse_qsl(url.query)) | json.loads(body or "{}")
        answer = self.server.gateway.answer(url.path.removeprefix("/ilink/bot/"), fields, self.headers, bool(body))
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        with contextlib.suppress(OSError):
            self.send_response(answer if isinstance(answer, int) else 200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
