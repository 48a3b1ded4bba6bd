"""An MCP server of the 2025 revision over stdio, without the SDK so that it starts at once and can misbehave.

Its argument is a JSON object of options. Each start and each message is noted in the file `notes`.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

OPTIONS = json.loads(sys.argv[1])
ANYTHING = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = OPTIONS.get("tools") or [{"name": "echo", "annotations": {"readOnlyHint": True}}]
RESOURCES = OPTIONS.get("resources", {})
PROMPTS = [
    {
        "name": "review",
        "description": "Review a file",
        "arguments": [{"name": "file", "required": True}, {"name": "how"}],
    }
]


def note(text):
    with Path(OPTIONS["notes"]).open("a") as file:
        print(text, file=file)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def paged(key, items, params):
    """Two items a page. `cursors` names the pages, and `end` is the cursor on the last one."""
    cursors = [None, *OPTIONS.get("cursors", map(str, range(len(items))))]
    page = cursors.index(params.get("cursor")) if params.get("cursor") in cursors else 0
    following = cursors[page + 1] if items[page * 2 + 2 :] else OPTIONS.get("end")
    return {key: items[page * 2 : page * 2 + 2]} | ({} if following is None else {"nextCursor": following})


def call(name, arguments):
    """The arguments say what to do."""
    if arguments.get("crash"):
        sys.exit("out of memory")
    if arguments.get("hang"):
        return None
    if "add" in arguments:
        TOOLS.append({"name": arguments["add"]})
        send(method="notifications/tools/list_changed")
    if "write" in arguments:
        RESOURCES.update(arguments["write"])
        send(method="notifications/resources/list_changed")
        for uri in arguments["write"]:
            send(method="notifications/resources/updated", params={"uri": uri})
    if "result" in arguments:
        return arguments["result"]
    if "ask" in arguments:
        send(id="asked", **arguments["ask"])
        arguments = json.loads(sys.stdin.readline())
    if "variable" in arguments:
        arguments = os.environ.get(arguments["variable"])
    text = f"{name}: {json.dumps(arguments, ensure_ascii=False)}"
    return {"content": [{"type": "text", "text": text}]}


def answer(method, params):
    match method:
        case "initialize":
            has = {"tools": {"listChanged": True}, "prompts": {}} | (
                {"resources": {"subscribe": True}} if RESOURCES else {}
            )
            return {"protocolVersion": "2025-06-18", "capabilities": has, "serverInfo": {"name": "t", "version": "1"}}
        case "tools/list":
            return paged("tools", [{"inputSchema": ANYTHING} | tool for tool in TOOLS], params)
        case "tools/call":
            return call(params["name"], params.get("arguments", {}))
        case "resources/list":
            return paged("resources", [{"uri": uri, "name": "A note"} for uri in RESOURCES], params)
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": RESOURCES[params["uri"]]}]}
        case "resources/subscribe":
            return {}
        case "prompts/list":
            return paged("prompts", PROMPTS, params)
        case "prompts/get":
            text = "Review {file}, {how}.".format(**{"how": "briefly"} | params["arguments"])
            return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
    if OPTIONS.get("brittle"):
        sys.exit("expected initialize")
    raise KeyError(method)


def main():
    sys.stdin.reconfigure(encoding="utf-8")
    note(f"started {os.getpid()}")
    print(OPTIONS.get("banner", ""), end="", flush=True)
    sys.stderr.write(OPTIONS.get("stderr", "") * OPTIONS.get("times", 1))
    sys.stderr.flush()
    if "child" in OPTIONS:
        subprocess.Popen(OPTIONS["child"].split(), start_new_session=True)
    while "after" in OPTIONS and not Path(OPTIONS["after"]).exists():
        time.sleep(0.02)
    for line in sys.stdin:
        request = json.loads(line)
        note(request.get("method"))
        try:
            if "id" in request and (result := answer(request["method"], request.get("params") or {})) is not None:
                send(id=request["id"], result=result)
        except KeyError as error:
            send(id=request["id"], error={"code": -32601, "message": f"Unknown: {error}"})
    while "child" in OPTIONS:
        time.sleep(1)


main()
