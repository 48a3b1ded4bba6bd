"""What a user types, and what the model calls, to use each feature once. `benchmarks/features.py` times them.

`{file}` stands for a source file, `{symbol}` for a much used name that it defines, `{many}` for 300 source files,
`{long}` for 5,000 lines of code and `{page}` for a page on loopback.
"""

import json
import re

from support.model_server import Say, call
from support.plans import submit, task

CALLS = [
    ("read_file", {"path": "{file}"}),
    ("read_file", {"path": "no/such/file.py"}),
    ("list_dir", {}),
    ("glob_files", {"pattern": "**/*.nothing"}),
    ("glob_files", {"pattern": "**/*"}),
    ("grep_code", {"pattern": "{symbol}"}),
    ("grep_code", {"pattern": "e"}),
    ("execute_command", {"command": "perl -e 1"}),
    ("execute_command", {"command": "perl -e 2"}),
    ("execute_command", {"command": "perl -pi -e 's/return /return  /' {many}"}),
    ("execute_command", {"command": "seq 200000"}),
    ("write_file", {"path": ".long.py", "content": "{long}"}),
    ("job", {}),
    ("write_file", {"path": "timed.py", "content": "def timed():\n    return 1\n"}),
    ("edit_file", {"path": "timed.py", "old_string": "1", "new_string": "2"}),
    ("revert_turn", {}),
    ("search_code", {"query": "where is an error reported"}),
    ("code_graph", {"symbol": "{symbol}", "relation": "callers", "depth": 2}),
    ("code_outline", {}),
    ("rename_symbol", {"path": "{file}", "symbol": "{symbol}", "new_name": "{symbol}_renamed"}),
    ("revert_turn", {"n": 1}),
    ("create_project", {"name": "timed", "type": "python"}),
    ("git_status", {}),
    ("git_diff", {}),
    ("git_commit", {"message": "Add a project", "paths": ["timed"]}),
    ("ask_user", {"question": "Which?", "options": ["One", "Two"]}),
    ("todo", {"items": [{"title": "Look", "status": "done"}]}),
    ("sub_agent", {"task": "Look around."}),
    ("spawn_teammate", {"name": "ada", "role": "Looks around", "task": "Look around."}),
    ("post_tasks", {"tasks": [{"id": "a", "title": "Look around"}]}),
    ("send_message", {"to": "ada", "text": "Hello"}),
    ("web_fetch", {"url": "{page}"}),
    ("save_memory", {"fact": "Prices are rounded once."}),
    ("take_note", {"text": "Prices are rounded once."}),
    ("load_skill", {"name": "code-review"}),
    ("recall", {"query": "coupons"}),
    ("find_tools", {"query": "rename a function"}),
]
"""Each is a turn of its own. Every tool must be here."""

LINES = [
    "Look at @{file}",
    "!true",
    "!!true",
    "/shell true",
    "/btw What is this?",
    "/react Look around",
    "/plan Change two things",
    "/tree",
    "/node show a",
    "/node diff a",
    "/agents",
    "/team Change two things",
    "/attempts 2 Look around",
    "/diff",
    "/diff turn",
    "/undo",
    "/redo",
    "/restore",
    "/search {symbol}",
    "/graph {symbol} callers 2",
    "/config all",
    "/context",
    "/context assistant",
    "/cost",
    "/cost turns",
    "/export ../export.md",
    "/copy all",
    "/model",
    "/model setup",
    "/save Prices are rounded once.",
    "/memory search prices",
    "/sessions",
    "/sessions coupons",
    "/worktree new timed",
    "/worktree diff timed",
    "/worktree remove timed",
    "/sidebar off",
    "/sidebar on",
    "/statusbar on",
    "/mouse on",
    "/commit --all",
    "/rewind",
    "/rewind 1 conversation",
    "/compress",
    "/fork",
    "/session fork",
    "/new",
    "/clear",
]
"""In this order, after the other commands, which are typed with no arguments."""
LEAVING = ("exit", "detach", "close")


def filled(template, **values):
    """A line or a call's arguments, with the values in place."""
    return json.loads(re.sub(r"\{(\w+)\}", lambda name: json.dumps(values[name[1]])[1:-1], json.dumps(template)))


class Model:
    """Makes the call that it was last given, plans and approves two tasks that each write a file, or answers."""

    def __init__(self):
        self.next_call = None
        self.result = ""
        """What the newest call gave."""

    def __call__(self, body):
        last, offered = body["messages"][-1], {tool["function"]["name"] for tool in body.get("tools", ())}
        if self.next_call and "execute_command" in offered:
            (name, arguments), self.next_call = self.next_call, None
            return Say(
                calls=[call(name, **arguments) if name in offered else call("use_tool", name=name, arguments=arguments)]
            )
        if last["role"] == "tool":
            self.result = last["content"]
        elif "submit_plan" in offered:
            return submit(task("a"), task("b", "a"))
        elif "submit_review" in offered:
            return Say(calls=[call("submit_review", approved=True)])
        elif "write_file" in offered and (own := re.search(r"# Your task\n\[(\w+)\]", str(last["content"]))):
            return Say(calls=[call("execute_command", command=f"date >> task_{own[1]}.txt")])
        return "Done."
