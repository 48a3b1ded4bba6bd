"""A static model small enough to make in a test, and a loopback server for Ollama, OpenAI's API and the model hub."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "0" * 40
MEANINGS = (("automobile", "car"), ("feline", "cat"), ("def",))


def vector(text):
    return [float(sum(word in text for word in words)) for words in MEANINGS]


def save_static_model(folder):
    import numpy as np
    from model2vec import StaticModel
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["[UNK]", *(word for words in MEANINGS for word in words)]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    StaticModel(np.array([vector(word) for word in words], np.float32), tokenizer).save_pretrained(folder)
    return folder


class EmbeddingServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        """Each is its path, its Authorization header and its body."""
        self.most_inputs = 1000
        self.padding = []
        self.model = None
        """The folder that it serves as the hub."""
        self.answer = None
        """A status and a body to give in place of vectors."""
        self.open = threading.Event()
        self.open.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def texts(self):
        return [text for _, _, body in self.requests for text in body["input"]]

    def __exit__(self, *_):
        self.open.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.open.wait()
        if self.server.answer:
            return self._reply(*self.server.answer)
        if len(body["input"]) > self.server.most_inputs:
            return self._reply(400, {"error": "too many inputs"})
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        vectors = [vector(text) + self.server.padding for text in body["input"]]
        data = [{"index": at, "embedding": one} for at, one in enumerate(vectors)][::-1]
        return self._reply(200, {"embeddings": vectors} if self.path == "/api/embed" else {"data": data})

    def do_GET(self):
        if not (model := self.server.model):
            return self._reply(404, {"error": "no such model"})
        sizes = {file.name: file.stat().st_size for file in model.iterdir()}
        name = self.path.partition("?")[0].rpartition("/")[2]
        if name in sizes:
            data = (model / name).read_bytes()
            return self._reply(200, data, {"ETag": hashlib.sha1(data).hexdigest(), "X-Repo-Commit": COMMIT})
        if "/tree/" in self.path:
            return self._reply(
                200, [{"type": "file", "path": name, "size": sizes[name], "oid": name} for name in sizes]
            )
        return self._reply(200, {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": name} for name in sizes]})

    do_HEAD = do_GET

    def _reply(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for header in (headers or {}).items():
            self.send_header(*header)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def log_message(self, *_):
        pass
