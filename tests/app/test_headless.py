import json
import signal
import threading

import pytest

from support.model_server import Fail, Say, call
from support.runs import jace, results, start_jace


@pytest.mark.installed
def test_a_bug_is_fixed_in_a_project_that_has_its_own_app_package(server, project, monkeypatch):
    for package in ("app", "widgets", "themes", "agent_core"):
        (project / package).mkdir()
        (project / package / "__init__.py").write_text("raise SystemExit('the wrong package')\n")
    (project / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    monkeypatch.setenv("PYTHONPATH", ".")
    server.script(
        Say(calls=[call("grep_code", pattern="def add"), call("read_file", path="calc.py")]),
        Say(calls=[call("edit_file", path="calc.py", old_string="a - b", new_string="a + b")]),
        Say(calls=[call("execute_command", command="grep -c 'a + b' calc.py")]),
        "修好了。",
    )
    done = jace(project, "-p", "Fix add", "--yes", input="2 + 2 gave 0")

    assert (done.returncode, done.stdout) == (0, "修好了。\n"), done.stderr
    assert done.stderr.splitlines()[-1].startswith("success · 4 steps · 4 tool calls")
    assert done.stderr.endswith("cost unknown\n")
    assert server.requests[0]["messages"][-1]["content"] == "Fix add\n\n2 + 2 gave 0"
    assert results(server.requests[-1])[-1] == "1"


@pytest.mark.only_builtins
def test_without_yes_a_refusal_reaches_the_model_and_names_the_flag(server, project):
    server.script(Say(calls=[call("execute_command", command="touch made")]), "I may not.")
    done = jace(project, "-p", "go", "--output", "json")

    summary = json.loads(done.stdout)
    assert " ".join(summary) == "status answer session_id steps tool_calls sub_agents usage cost checks"
    assert (summary["status"], summary["cost"]) == ("success", None)
    assert list(summary["usage"]) == ["input", "cached", "output"]
    assert "--allow 'execute_command(touch" in done.stderr
    assert results(server.requests[1])[0].startswith("Denied")
    assert not (project / "made").exists()


def test_jsonl_is_every_event_in_order_and_a_failure_exits_with_1(server, project):
    server.script(Say("Hm", calls=[call("list_dir")]), Fail(402, "Insufficient Balance"))
    done = jace(project, "-p", "go", "--output", "jsonl")

    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert {"text_delta", "tool_finished"} < {event["type"] for event in events}
    assert events[-1]["summary"]["status"] == "failed"


def test_an_interrupt_exits_with_130(server, project):
    server.script(Say("Thinking", hold=threading.Event()))
    with start_jace(project, "-p", "go", "--output", "json") as process:
        server.wait_for(1)
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)

    assert (process.returncode, json.loads(out)["status"]) == (130, "cancelled")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-p", "go"], "JACE_MODEL"),
        (["-p", " "], "prompt is empty"),
        (["-p", "go", "--max-steps", "many"], "--max-steps"),
        (["-p", "go", "-C", "nowhere"], "nowhere"),
        (["--output", "json"], "goes with -p"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(project, arguments, cause):
    done = jace(project, *arguments)

    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_a_command_runs_without_a_model(project):
    done = jace(project, "-p", "/help")

    assert (done.returncode, "/clear" in done.stdout) == (0, True)


def test_the_summary_counts_what_a_command_spends_and_names_what_has_no_price(server, project, home):
    (home / ".jace").mkdir()
    (home / ".jace/config.toml").write_text("[models.scripted]\ninput_price = 1\noutput_price = 1\n")
    server.script("Hello.", "A summary.", Say(calls=[call("submit_plan", tasks=[{"id": "a", "title": "A"}])]), "Done.")
    jace(project, "-p", "go")
    compressed = json.loads(jace(project, "-p", "/compress", "--continue", "--output", "json").stdout)
    with (home / ".jace/config.toml").open("a") as settings:
        settings.write("[roles]\nplanner = 'other'\n")
    planned = json.loads(jace(project, "-p", "/plan go", "--yes", "--output", "json").stdout)

    assert compressed["usage"]["input"] == len(server.raw[1]) // 4
    assert (list(planned["cost"]), planned["unpriced"]) == (["USD"], ["other"])


def test_one_long_cell_does_not_widen_a_whole_table(server, project):
    rows = jace(project, "-p", "/config all").stdout.splitlines()

    assert len(next(row for row in rows if row.startswith("version"))) < 160
