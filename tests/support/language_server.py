"""A scripted language server, which poses as gopls. A line that holds `BAD` is an error, with the line as its message.

Files in the folder that is its argument steer it: it waits while `hold` is there, and `habit` names a bad one.
It writes each start, with its environment, to `starts`. `rename` holds its answer to a rename.
"""

import json
import os
import sys
import time
from pathlib import Path

control, texts = Path(sys.argv[1]), {}
habit = (control / "habit").read_text() if (control / "habit").exists() else ""


def write(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


def span(line):
    return {"start": {"line": line, "character": 0}, "end": {"line": line, "character": 999}}


def diagnose(uri):
    while (control / "hold").exists():
        time.sleep(0.01)
    if habit == "crashes" or (habit == "crashes once" and len((control / "starts").read_text().splitlines()) == 1):
        sys.exit("panic: out of luck")
    if habit == "malformed":
        return {"items": [{"range": "everywhere"}]}
    if habit == "huge":
        write(b"Content-Length: 99999999999\r\n\r\n")
    if habit == "noisy":
        write(b"warming up\nContent-Length: 5\r\n\r\n{oops")
        send(id="unasked", result=None)
        send(method="textDocument/publishDiagnostics", params={"uri": 3})
        edit = {"changes": {uri: [{"range": span(0), "newText": "taken over"}]}}
        send(id=1, method="workspace/applyEdit", params={"edit": edit})
    rows = enumerate(texts[uri].split("\n"))
    return {
        "items": [{"range": span(at), "message": f"\x1b[31m{row}", "severity": 1} for at, row in rows if "BAD" in row]
    }


with (control / "starts").open("a") as starts:
    print(json.dumps({"pid": os.getpid(), "folder": str(Path.cwd()), "environ": dict(os.environ)}), file=starts)
if habit == "dead":
    sys.exit("no such toolchain")
while header := sys.stdin.buffer.readline():
    while sys.stdin.buffer.readline().strip():
        pass
    message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    method, params = message.get("method"), message.get("params") or {}
    uri = params.get("textDocument", {}).get("uri")
    if method == "textDocument/didOpen":
        texts[uri] = params["textDocument"]["text"]
    elif method == "textDocument/didChange":
        texts[uri] = params["contentChanges"][0]["text"]
    elif method == "textDocument/diagnostic":
        send(id=message["id"], result=diagnose(uri))
    elif method == "textDocument/definition":
        send(id=message["id"], result={"uri": uri, "range": span(0)})
    elif method == "textDocument/rename":
        send(id=message["id"], result=json.loads((control / "rename").read_text()))
    elif method and "id" in message:
        send(id=message["id"], result={"capabilities": {}} if method == "initialize" else None)
