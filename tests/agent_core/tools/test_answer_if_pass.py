import json

from support.model_server import Say, call
from support.runs import said
from support.tool_calls import lay_out

WRITE = call("write_file", path="a.py", content="x = 1\n")


def check(command):
    return call("execute_command", command=command, answer_if_pass="已修复。")


async def test_a_pass_ends_the_turn_with_no_further_request_and_the_next_turn_is_valid(hands, server):
    server.script(Say(calls=[WRITE, check("test -f a.py && echo '3 passed in 0.1s' 2>&1")]), "Welcome.")
    summary = await hands.agent.send("Fix it.")
    assert (summary.status, summary.steps, len(server.requests)) == ("success", 1, 1)
    assert summary.answer == "已修复。\n\nPassed: `test -f a.py && echo '3 passed in 0.1s' 2>&1 → 3 passed in 0.1s`"
    await hands.agent.send("Thanks.")
    assert server.requests[1]["messages"][-2]["content"] == summary.answer


async def test_the_model_sees_the_results_wherever_they_hold_news(hands, server, project):
    lay_out(project, {"sub/AGENTS.md": "Use tabs.", "fails.sh": "echo 'FAILED t.py::a - no'; echo '1 failed in 0.1s'"})
    cases = {
        "nothing changed": [check("true")],
        "fails": [WRITE, check("false")],
        "pipe": [WRITE, check("false | true")],
        "list": [WRITE, check("false; true")],
        "or": [WRITE, check("false || true")],
        "only shows": [WRITE, check("cat a.py")],
        "wrong exit code": [WRITE, check("sh fails.sh")],
        "no tests": [WRITE, check("echo 'ok  shop 0.1s [no tests to run]'")],
        "earlier failure": [WRITE, call("execute_command", command="false"), check("true")],
        "a read": [WRITE, call("read_file", path="a.py"), check("true")],
        "a later call": [WRITE, check("true"), call("execute_command", command="true")],
        "syntax error": [call("write_file", path="b.py", content="x = (\n"), check("true")],
        "failed edit": [WRITE, call("edit_file", path="a.py", old_string="y", new_string="z"), check("true")],
        "folder rules": [call("write_file", path="sub/c.txt", content=""), check("true")],
    }
    for name, calls in cases.items():
        server.script(Say(calls=calls), "I looked.")
        assert (await hands.agent.send("Fix it.")).answer == "I looked.", name


async def test_a_stop_hook_can_still_have_the_turn_go_on(make_agent, server, home):
    script = "test -f told || { touch told; echo 'Add a test.' >&2; exit 2; }"
    lay_out(
        home,
        {".jace/hooks.json": json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": script}]}]}})},
    )
    server.script(Say(calls=[WRITE, check("true")]), "Added.")
    assert (await (await make_agent(answers="yes")).send("Fix it.")).answer == "Added."
    assert "Add a test." in said(server.requests[1])
