import json

import pytest

from jace.agent_core.events import TextDelta
from jace.agent_core.workspace.output_lines import suggests_failure
from support.model_server import Say, call
from support.runs import said
from support.tool_calls import lay_out

WRITE = call("write_file", path="a.py", content="x = 1\n")


def check(command):
    return call("execute_command", command=command, answer_if_pass="已修复。")


async def test_a_pass_ends_the_turn_with_no_further_request_and_the_next_turn_is_valid(hands, server):
    server.script(Say(calls=[WRITE, check("test -f a.py && echo '3 passed in 0.1s' 2>&1")]), "Welcome.")
    events = [event async for event in hands.agent.stream("Fix it.")]
    summary = events[-1].summary
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == summary.answer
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
        "inner shell": [WRITE, check("bash -c 'false | true'")],
        "early failure": [WRITE, check("sh fails.sh && seq 3000")],
        "only counted": [WRITE, check("echo '2 failed, 1 passed'")],
        "only shows": [WRITE, check("cat a.py")],
        "wrong exit code": [WRITE, check("sh fails.sh")],
        "no tests": [WRITE, check("echo 'ok  shop 0.1s [no tests to run]'")],
        "earlier failure": [WRITE, call("execute_command", command="false"), check("true")],
        "a read": [WRITE, call("read_file", path="a.py"), check("true")],
        "a read by a command": [WRITE, call("execute_command", command="cat a.py"), check("true")],
        "an earlier hidden failure": [WRITE, call("execute_command", command="false | true"), check("true")],
        "a tool that waits": [WRITE, call("code_graph", symbol="x"), check("true")],
        "a later call": [WRITE, check("true"), call("execute_command", command="true")],
        "syntax error": [call("write_file", path="b.py", content="x = (\n"), check("true")],
        "failed edit": [WRITE, call("edit_file", path="a.py", old_string="y", new_string="z"), check("true")],
        "longer words": [
            call("write_file", path="d.txt", content="id width"),
            call("edit_file", path="d.txt", old_string="id", new_string="key", replace_all=True),
            check("true"),
        ],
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


@pytest.mark.parametrize(
    ("said", "status", "requests"),
    [
        ({"continue": False}, "failed", 1),
        ({"hookSpecificOutput": {"additionalContext": "Mind the docs."}}, "success", 2),
    ],
)
async def test_what_a_hook_says_of_a_call_is_heard(make_agent, server, home, said, status, requests):
    hook = {"type": "command", "command": f"echo '{json.dumps(said)}'"}
    event = "PostToolUse" if "continue" in said else "PreToolUse"
    lay_out(home, {".jace/hooks.json": json.dumps({"hooks": {event: [{"matcher": "Bash", "hooks": [hook]}]}})})
    server.script(Say(calls=[WRITE, check("true")]), "I looked.")
    summary = await (await make_agent(answers="yes")).send("Fix it.")
    assert (summary.status, len(server.requests)) == (status, requests)


def test_output_that_belies_its_exit_code():
    doubted = [
        "not ok 1 - a",
        "a.c:1:2: error: no",
        "make: [Makefile:2: t] Error 1 (ignored)",
        "== 3 skipped in 0.1s ==",
    ]
    doubted += ["running 0 tests", "# tests 0", "?  \tshop\t[no test files]", "Traceback (most recent call last):"]
    assert [text for text in doubted if not suggests_failure(text)] == []
    sound = ["running 0 tests\ntest result: ok. 4 passed; 0 failed", "?\ta\t[no test files]\nok  \tb\t0.1s", ""]
    sound += ["=== warnings summary ===\n3 passed, 1 xfailed in 1s", "✓ gives 1 error", "a.c:1:2: warning: unused"]
    sound += ["Tests run: 3, Failures: 0, Errors: 0", "# tests 2\n# pass 2\n# fail 0"]
    assert [text for text in sound if suggests_failure(text)] == []


async def test_rows_that_count_nothing_are_left_out_of_the_totals(hands, server):
    tests = check("printf '# tests 2\\n# pass 2\\n# fail 0\\n# todo 0\\n'")
    server.script(Say(calls=[WRITE, call("execute_command", command="true"), tests]))
    assert (await hands.agent.send("Fix it.")).answer.endswith("→ # tests 2; # pass 2`")


async def test_the_model_is_told_when_news_holds_its_answer_back(hands, server):
    server.script(Say(calls=[call("write_file", path="b.py", content="x = (\n"), check("true")]), "I looked.")
    await hands.agent.send("Fix it.")
    assert "answer_if_pass was not sent" in server.requests[1]["messages"][-1]["content"]
