import os
import time
from pathlib import Path

import pytest

from jace.agent_core.events import ToolFinished
from jace.agent_core.events.checks import CheckRan, ChecksReported
from jace.agent_core.features.checks import affected
from jace.agent_core.features.code_index.feature import CodeGraph
from support.changes import edit, repository, write
from support.checks import BREAK_TOTAL, FIX_TOTAL, TIDY, UNITTEST, WRONG_TAX, run_by_jace, shop, statuses, turn
from support.model_server import Say
from support.runs import stored

OTHER = "import unittest\n\nimport {0}\n\n\nclass T(unittest.TestCase):\n    def test_{0}(self):\n        {1}\n"
NARROW = f"{UNITTEST} -k '*test_prices.*'"


def wait_for_the_graph(monkeypatch):
    """The graph must be there under any load."""
    monkeypatch.setattr(affected, "_WAIT_SECONDS", 100)
    monkeypatch.setattr(affected, "_COLD_SECONDS", 100)


@pytest.fixture
def larger_shop(project, home, monkeypatch, make_agent):
    """Makes an agent in a shop with nine more modules, each with its test."""
    wait_for_the_graph(monkeypatch)

    def make(files=None, flags=None, assertion="self.assertEqual({0}.{0}(), 1)"):
        others = {}
        for name in (f"part{number}" for number in range(9)):
            others[f"{name}.py"] = f"def {name}():\n    return 1\n"
            others[f"test_{name}.py"] = OTHER.format(name, assertion.format(name))
        shop(project, home, monkeypatch, others | (files or {}))
        return make_agent(flags or {}, answers="yes")

    return make


def line(agent):
    return stored(agent, ChecksReported)[-1].line


async def test_an_affected_tests_failure_goes_back_without_the_suite_and_its_pass_is_not_enough(larger_shop, server):
    agent = await larger_shop()
    summary, _ = await turn(agent, server, BREAK_TOTAL, "Done.", FIX_TOTAL, "Fixed.")
    assert run_by_jace(agent) == [NARROW, NARROW, NARROW, UNITTEST]
    verbs = [event.display.verb for event in stored(agent, ToolFinished) if event.call_id.startswith("check")]
    assert verbs == ["Affected tests", "Before this turn:", "Affected tests", "Check"]
    assert "test_total" in server.requests[2]["messages"][-1]["content"]
    assert [ran.command for ran in stored(agent, CheckRan)] == [UNITTEST]
    assert summary.status == "success" and line(agent) == "Checks: unittest passed (11 tests)."


async def test_a_check_that_failed_in_its_affected_tests_says_that_the_rest_did_not_run(larger_shop, server):
    agent = await larger_shop({"prices.py": WRONG_TAX})
    summary, _ = await turn(agent, server, BREAK_TOTAL, "Done.", "I cannot.")
    told = server.requests[2]["messages"][-1]["content"]
    assert "test_total" in told and "test_tax" not in told
    assert UNITTEST not in run_by_jace(agent)
    assert (summary.status, statuses(summary)) == ("failed", {UNITTEST: "failed"})
    assert line(agent) == "Checks: unittest failed (affected tests: 2 failed; 1 new; the rest not run)."


async def test_old_failures_among_the_affected_tests_do_not_stop_the_suite(larger_shop, server):
    agent = await larger_shop({"prices.py": WRONG_TAX})
    summary, _ = await turn(agent, server, TIDY, "Done.")
    assert run_by_jace(agent) == [NARROW, NARROW, UNITTEST, UNITTEST]
    assert summary.status == "success" and "as before this turn" in line(agent)


async def test_a_new_test_file_runs_first_and_is_not_asked_of_the_old_files(larger_shop, server):
    agent = await larger_shop()
    summary, _ = await turn(agent, server, write("test_new.py", OTHER.format("part1", "self.fail()")), "Done.", "No.")
    assert run_by_jace(agent) == [f"{UNITTEST} -k '*test_new.*'"]
    assert summary.status == "failed"


async def test_a_test_is_found_through_calls_and_when_what_it_calls_is_gone(larger_shop, server):
    files = {
        "deep.py": "def one():\n    return 1\n",
        "part3.py": "import deep\n\n\ndef part3():\n    return deep.one()\n",
    }
    agent = await larger_shop(files)
    await turn(agent, server, edit("deep.py", "def one", "def two"), "Done.", "No.")
    assert run_by_jace(agent) == [f"{UNITTEST} -k '*test_part3.*'"] * 2


async def test_the_suite_just_runs_when_most_tests_are_affected(larger_shop, server):
    agent = await larger_shop(
        {"one.py": "def one():\n    return 1\n"}, assertion="import one; self.assertTrue(one.one())"
    )
    await turn(agent, server, edit("one.py", "return 1", "return 2"), "Done.")
    assert run_by_jace(agent) == [UNITTEST]


async def test_the_suite_just_runs_when_the_graph_is_not_ready(larger_shop, server, monkeypatch):
    agent = await larger_shop()
    monkeypatch.setattr(affected, "_COLD_SECONDS", 0)
    summary, _ = await turn(agent, server, TIDY, "Done.")
    assert run_by_jace(agent) == [UNITTEST] and summary.status == "success"


async def test_a_graph_that_was_asked_while_the_model_thought_needs_no_wait(larger_shop, server, monkeypatch):
    agent = await larger_shop()
    monkeypatch.setattr(affected, "_WAIT_SECONDS", 0)
    monkeypatch.setattr(affected, "_COLD_SECONDS", 0)
    client, asked = agent.feature(CodeGraph).client, []
    ask = client.near_tests
    monkeypatch.setattr(client, "near_tests", lambda *each: asked.append(ask(*each)) or asked[-1])

    def once_answered(questions, reply):
        def think(_):
            deadline = time.monotonic() + 60
            while sum(task.done() for task in asked) < questions and time.monotonic() < deadline:
                time.sleep(0.01)
            return reply

        return think

    await turn(agent, server, once_answered(1, Say(calls=[TIDY])), once_answered(2, "Done."))
    assert run_by_jace(agent) == [NARROW, UNITTEST] and len(asked) == 2


async def test_no_part_runs_of_a_check_that_a_rule_denies(larger_shop, server):
    flags = {"permissions.deny": ["execute_command(make test)"], "checks.commands": ["make test"]}
    agent = await larger_shop({"Makefile": f"test:\n\t{UNITTEST}\n"}, flags)
    summary, _ = await turn(agent, server, BREAK_TOTAL, "Done.")
    assert statuses(summary) == {"make test": "not_run"} and NARROW not in run_by_jace(agent)


async def test_a_suite_that_was_always_too_slow_is_not_run_again_but_its_affected_tests_are(larger_shop, server):
    slow = {"test_part0.py": OTHER.format("part0", "import time; time.sleep(100)")}
    agent = await larger_shop(slow, {"commands.max_timeout": 4, "commands.timeout": 4})
    summary, _ = await turn(agent, server, TIDY, "Done.")
    assert (summary.status, statuses(summary)) == ("success", {UNITTEST: "not_run"})
    assert "it takes over" in line(agent) and "affected tests: 2 passed" in line(agent)
    summary, _ = await turn(agent, server, edit("prices.py", "// 10", "// 5"), "Done.", "No.")
    assert summary.status == "failed" and run_by_jace(agent).count(UNITTEST) == 2


@pytest.fixture
def outside_programs(monkeypatch):
    outside = Path(__file__).parents[4] / ".outside"
    folders = [outside / "language-servers/go/bin", outside / "node/bin", "/usr/bin", "/bin"]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.setenv("GOPROXY", "off")
    monkeypatch.setenv("CGO_ENABLED", "0")
    wait_for_the_graph(monkeypatch)


@pytest.mark.outside("Node")
async def test_the_affected_tests_of_node_run_first_behind_npm(outside_programs, make_agent, server, project, home):
    files = {"package.json": '{"scripts": {"test": "node --test"}}'}
    for name in (f"part{number}" for number in range(8)):
        files[f"{name}.js"] = f"function {name}() {{\n  return 1;\n}}\nmodule.exports = {{ {name} }};\n"
        files[f"{name}.test.js"] = (
            f"const {{ {name} }} = require('./{name}');\n"
            f"require('node:test')('{name}', () => require('assert').ok({name}()));\n"
        )
    repository(project, home, files)
    agent = await make_agent(answers="yes")
    await turn(agent, server, edit("part3.js", "1;", "0;"), "Done.", edit("part3.js", "0;", "2;"), "Fixed.")
    *parts, whole = run_by_jace(agent)
    assert ([part.split()[:3] for part in parts], whole) == ([["node", "--test", "part3.test.js"]] * 3, "npm test")
    assert "part7" not in parts[0]
    assert line(agent) == "Checks: npm test passed (8 tests)."


@pytest.mark.outside("Go")
@pytest.mark.timeout(600)  # Go first compiles its own library.
async def test_the_affected_package_of_go_runs_first(outside_programs, make_agent, server, project, home):
    files = {"go.mod": "module shop\n\ngo 1.21\n"}
    for name in (f"part{number}" for number in range(8)):
        files[f"{name}/{name}.go"] = f"package {name}\n\nfunc One() int {{ return 1 }}\n"
        files[f"{name}/{name}_test.go"] = (
            f'package {name}\n\nimport "testing"\n\nfunc TestOne(t *testing.T) {{ if One() != 1 {{ t.Fail() }} }}\n'
        )
    repository(project, home, files)
    agent = await make_agent({"checks.commands": ["go test -vet=off ./..."]}, answers="yes")
    await turn(agent, server, edit("part3/part3.go", "return 1", "return 0"), "Done.", "No.")
    assert run_by_jace(agent) == [*["go test -vet=off ./part3"] * 2, "go test -v -vet=off -run=NoSuchTest ./part3"]
    assert "TestOne" in server.requests[2]["messages"][-1]["content"]
    assert line(agent).endswith("failed (affected tests: 1 failed; the rest not run).")
