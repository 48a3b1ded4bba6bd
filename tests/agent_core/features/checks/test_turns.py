import asyncio
import json
import os
import sys
import time
from pathlib import Path

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import run_query
from jace.agent_core.events import ToolOutput, TurnEnded
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.checks import CheckBoard, CheckRan
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from jace.agent_core.workspace.walk import remove_folder
from support.changes import edit, git, on_disk, says, shell, write
from support.checks import (
    BREAK_TOTAL,
    FIX_TOTAL,
    PRICES,
    TESTS,
    TIDY,
    UNITTEST,
    WRONG_TAX,
    replies,
    run_by_jace,
    shop,
    statuses,
    turn,
)
from support.model_server import Fail, call
from support.runs import jace, said, stored, until
from support.tool_calls import lay_out

AUTO = {"permissions.mode": "auto"}


@pytest.fixture(autouse=True)
def _shop(project, home, monkeypatch):
    shop(project, home, monkeypatch)


def board(agent):
    made = CheckBoard()
    for event in agent.stored():
        made.apply(event)
    return {command: row.status for command, row in made.rows.items()}


def newest(server):
    return server.requests[-1]["messages"][-1]["content"]


async def test_a_pass_costs_no_request_and_a_turn_with_no_change_runs_nothing(make_agent, server):
    agent = await make_agent(answers="yes")
    summary, _ = await turn(agent, server, TIDY, "Tidied.")
    assert (summary.status, summary.answer, len(server.requests)) == ("success", "Tidied.", 2)
    assert summary.checked == "Checks: unittest passed (2 tests)."

    there_and_back = edit("prices.py", "// 10", "// 5"), edit("prices.py", "// 5", "// 10")
    for steps in [(), (shell("echo hello > /dev/null"),), there_and_back]:
        summary, _ = await turn(agent, server, *steps, "Nothing to do.")
        assert (summary.status, summary.checked) == ("success", "")
    assert run_by_jace(agent) == [UNITTEST]


async def test_a_new_failure_goes_back_and_its_fix_is_checked(make_agent, server):
    agent = await make_agent(answers="yes")
    summary, _ = await turn(agent, server, BREAK_TOTAL, "All tests pass.", FIX_TOTAL, "Fixed.")
    assert "test_total" in said(server.requests[2]).rpartition("Jace ran")[2]
    assert "7 != 12" in said(server.requests[2])
    assert (summary.status, summary.answer, statuses(summary)) == ("success", "Fixed.", {UNITTEST: "passed"})


async def test_failures_go_back_a_bounded_number_of_times(make_agent, server):
    agent = await make_agent({"checks.fixes": 2}, answers="yes")
    tries = [step for name in "ab" for step in (write(f"{name}.py", "x = 1\n"), "Now it passes.")]
    summary, _ = await turn(agent, server, BREAK_TOTAL, "It passes.", *tries)
    assert (summary.status, statuses(summary), len(server.requests)) == ("failed", {UNITTEST: "failed"}, 6)
    assert summary.checked == "Checks: unittest failed (1 failed, 1 passed)."


async def test_an_old_failure_is_not_the_turns_and_is_kept_from_the_model(make_agent, server, project):
    lay_out(project, {"prices.py": WRONG_TAX})
    agent = await make_agent(answers="yes")
    summary, _ = await turn(agent, server, edit("prices.py", "def total", "# Sums.\ndef total"), "Done.")
    assert (summary.status, summary.verdict, len(server.requests)) == ("success", "doubtful", 2)
    assert "as before this turn" in summary.checked

    summary, _ = await turn(agent, server, BREAK_TOTAL, "Done.", "I cannot fix it.")
    assert "test_total" in newest(server)
    assert "test_tax" not in newest(server)
    assert (summary.status, summary.verdict) == ("failed", "bad")
    assert "1 new" in summary.checked


async def test_a_failure_that_takes_the_place_of_an_old_one_is_new(make_agent, server, project):
    lay_out(project, {"prices.py": WRONG_TAX})
    agent = await make_agent(answers="yes")
    summary, _ = await turn(
        agent, server, write("other.py", ""), edit("prices.py", "// 100", "// 10"), BREAK_TOTAL, "Done.", "No."
    )
    assert summary.status == "failed"


@pytest.mark.parametrize("in_git", [True, False])
async def test_the_files_as_they_were_are_tried_apart_from_the_project(make_agent, server, project, in_git):
    if not in_git:
        remove_folder(project / ".git")
    lay_out(project, {"旧 name.py": "RATE = 10\n", "test_rate.py": TESTS.replace("50), 5", "50), 6")})
    agent = await make_agent(answers="yes")
    steps = shell("mv '旧 name.py' new.py && echo '# Prices.' >> prices.py"), "Moved."
    summary, _ = await turn(agent, server, *steps)
    assert (summary.status, "as before this turn" in summary.checked) == ("success", True)
    assert {name for name in on_disk(project) if name.endswith(".py")} == {
        "new.py",
        "prices.py",
        "test_prices.py",
        "test_rate.py",
    }
    assert (project / "prices.py").read_text() == f"{PRICES}# Prices.\n"


async def test_a_change_that_the_model_commits_is_checked(make_agent, server, project):
    agent = await make_agent(answers="yes")
    summary, _ = await turn(agent, server, BREAK_TOTAL, shell("git commit -qam Change"), "Done.", "No.")
    assert (summary.status, git(project, "status", "--porcelain")) == ("failed", "")


async def test_the_models_own_run_counts_until_a_file_changes(make_agent, server):
    agent = await make_agent(answers="yes")
    line = f"{Path(sys.executable).as_posix()} -m unittest -v 2>&1"
    summary, _ = await turn(agent, server, TIDY, shell(line), "Done.")
    assert (statuses(summary), run_by_jace(agent)) == ({UNITTEST: "passed"}, [])

    steps = write("notes.py", ""), shell(UNITTEST), edit("prices.py", "count * price", "count"), "It passed.", "No."
    summary, _ = await turn(agent, server, *steps)
    assert statuses(summary) == {UNITTEST: "failed"}


@pytest.mark.parametrize("python", [None, "echo 'ImportError: No module named prices'; exit 1"], ids=["none", "bare"])
async def test_the_models_run_with_the_wrong_python_says_nothing_of_the_check(make_agent, server, tmp_path, python):
    if python:
        (tmp_path / "python3").write_text(f"#!/bin/sh\n{python}\n")
        (tmp_path / "python3").chmod(0o755)
    agent = await make_agent(answers="yes")
    summary, _ = await turn(agent, server, TIDY, shell(f"{(tmp_path / 'python3').as_posix()} -m unittest"), "Done.")
    assert (summary.status, statuses(summary)) == ("success", {UNITTEST: "passed"})


@pytest.mark.parametrize("line", [f"{UNITTEST} || true", f"{UNITTEST} 2>&1 | tail -1", f"{UNITTEST} -k tax"])
async def test_a_run_that_hides_its_result_or_leaves_tests_out_does_not_count(make_agent, server, line):
    agent = await make_agent(answers="yes")
    summary, _ = await turn(agent, server, BREAK_TOTAL, shell(line), "It passes.", "No.")
    assert (summary.status, statuses(summary)) == ("failed", {UNITTEST: "failed"})


async def test_undo_and_the_users_own_edit_make_a_result_stale(make_agent, server, project):
    agent = await make_agent(answers="yes")
    await turn(agent, server, TIDY, "Done.")
    await says(agent, "/undo")
    assert board(agent) == {UNITTEST: "stale"}
    assert "unittest passed" in await says(agent, "/verify")

    lay_out(project, {"prices.py": WRONG_TAX})
    await turn(agent, server, "Hello.")
    assert board(agent) == {UNITTEST: "stale"}
    assert "unittest failed" in await says(agent, "/verify", failed=True)


async def test_a_pass_holds_again_after_a_redo_unless_the_user_has_edited(make_agent, server, project):
    agent = await make_agent(answers="yes")
    await turn(agent, server, TIDY, "Done.")
    await says(agent, "/undo")
    await says(agent, "/redo")
    async with asyncio.timeout(60):
        while board(agent) != {UNITTEST: "passed"}:
            await asyncio.sleep(0.01)
    assert run_by_jace(agent) == [UNITTEST]

    await says(agent, "/undo")
    lay_out(project, {"mine.py": ""})
    await says(agent, "/redo")
    await turn(agent, server, "Hello.")
    assert board(agent) == {UNITTEST: "stale"} and len(stored(agent, CheckRan)) == 2


async def test_the_question_sets_apart_a_check_that_has_just_passed(make_agent, server):
    agent = await make_agent(AUTO, answers="ask")
    _, asked = await turn(agent, server, TIDY, shell(UNITTEST), "Done.", answers=["yes", "yes"])
    assert asked[-1].text.startswith(f"Already passed, so only after later changes:\n  {UNITTEST}")
    assert run_by_jace(agent) == []


async def test_a_result_holds_after_a_resume(make_agent, server):
    first = await make_agent(answers="yes")
    await turn(first, server, TIDY, "Done.")
    await first.close()
    agent = await make_agent(answers="yes", resume="latest")
    await turn(agent, server, "Hello.")
    assert board(agent) == {UNITTEST: "passed"}


async def test_the_user_is_asked_once_for_a_project(make_agent, server):
    agent = await make_agent(AUTO, answers="ask")
    summary, [question] = await turn(agent, server, TIDY, "Done.", answers=["yes"])
    assert UNITTEST in question.text
    assert statuses(summary) == {UNITTEST: "passed"}

    later = await make_agent({"permissions.allow": ["write_file"]})
    summary, asked = await turn(later, server, write("a.py", ""), "Done.")
    assert (statuses(summary), asked) == ({UNITTEST: "passed"}, [])


async def test_without_a_yes_nothing_runs_and_the_line_says_so(make_agent, server):
    nobody = await make_agent(AUTO)
    summary, _ = await turn(nobody, server, BREAK_TOTAL, "All tests pass.")
    assert (summary.status, summary.checked) == (
        "success",
        "Checks: unittest not run (allow it with --check or --yes).",
    )

    agent = await make_agent(AUTO, answers="ask")
    await turn(agent, server, write("a.py", ""), "Done.", answers=["no"])
    summary, asked = await turn(agent, server, write("b.py", ""), "Done.")
    assert (summary.checked, asked) == ("Checks: unittest not run (/verify allows it).", [])
    assert run_by_jace(nobody) == run_by_jace(agent) == []


async def test_an_untrusted_project_cannot_name_a_check_for_itself(make_agent, server, project):
    lay_out(project, {".jace/config.toml": '[checks]\ncommands = ["touch ran"]\n'})
    await turn(await make_agent(AUTO), server, TIDY, "Done.")
    assert not (project / "ran").exists()


async def test_a_deny_rule_holds_for_a_check(make_agent, server):
    agent = await make_agent({"permissions.deny": ["execute_command(python *)"]}, answers="yes")
    summary, _ = await turn(agent, server, TIDY, "Done.")
    assert statuses(summary) == {UNITTEST: "not_run"}


async def test_a_cancel_skips_a_slow_check(make_agent, server):
    agent = await make_agent(AUTO | {"checks.commands": ["echo begun; sleep 100"]}, answers="ask")
    events = agent.events()
    replies(server, TIDY, "Done.")
    agent.submit("Change it")
    await until(events, ToolOutput)
    agent.cancel()
    summary = (await until(events, TurnEnded)).summary
    assert (summary.status, summary.answer, summary.verdict) == ("success", "Done.", "doubtful")
    assert "not run (skipped)" in summary.checked

    agent.submit("Go on")
    replies(server, "Here.")
    assert (await asyncio.wait_for(until(events, TurnEnded), 30)).summary.status == "success"


async def test_a_check_that_no_longer_ends_fails(make_agent, server):
    hangs = "grep -q 'price . count' prices.py || sleep 100"
    flags = {"checks.commands": [hangs], "commands.max_timeout": 2, "commands.timeout": 2}
    summary, _ = await turn(await make_agent(flags, answers="yes"), server, TIDY, "Done.", "I do not know.")
    assert "did not end" in newest(server)
    assert (summary.status, statuses(summary)) == ("failed", {hangs: "failed"})


async def test_a_turn_that_fails_runs_nothing_but_says_so(make_agent, server):
    agent = await make_agent(answers="yes")
    summary, _ = await turn(agent, server, TIDY, lambda _: Fail(400, "No."))
    assert (summary.status, statuses(summary), run_by_jace(agent)) == ("failed", {UNITTEST: "not_run"}, [])


async def test_a_run_of_no_tests_is_no_pass(make_agent, server):
    agent = await make_agent({"checks.commands": ["echo 'Ran 0 tests in 0.000s'"]}, answers="yes")
    summary, _ = await turn(agent, server, TIDY, "Done.")
    assert "not run (it found no tests)" in summary.checked


@pytest.mark.parametrize("command", ["no-such-runner -q", "python -m no_such_runner"])
async def test_a_check_that_is_not_installed_fails_the_turn_only_if_it_is_required(make_agent, server, command):
    summary, _ = await turn(await make_agent({"checks.commands": [command]}, answers="yes"), server, TIDY, "Done.")
    assert (summary.status, "not run (it is not installed" in summary.checked) == ("success", True)
    summary, _ = await turn(await make_agent({"checks.required": [command]}, answers="yes"), server, "Done.")
    assert (summary.status, statuses(summary)) == ("failed", {command: "not_run"})


async def test_a_checks_own_report_is_no_change_but_its_edit_of_the_source_is(make_agent, server):
    tidy = "grep -q tidy prices.py || echo '# tidy' >> prices.py"
    agent = await make_agent({"checks.commands": ["date +%N > report.xml", tidy]}, answers="yes")
    summary, _ = await turn(agent, server, TIDY, "Done.")
    assert set(statuses(summary).values()) == {"passed"}
    assert [bool(ran.files) for ran in stored(agent, CheckRan)] == [True, False, True, True]


async def test_a_sub_agents_change_is_checked(make_agent, server):
    agent = await make_agent(answers="yes")
    steps = call("sub_agent", task="Change it"), BREAK_TOTAL, "Changed.", "Done.", "No."
    summary, _ = await turn(agent, server, *steps)
    assert (summary.status, statuses(summary)) == ("failed", {UNITTEST: "failed"})


def test_a_script_learns_of_a_new_failure_by_the_exit_code_and_the_summary(server, project):
    replies(server, BREAK_TOTAL, "All tests pass.", "They do.")
    done = jace(project, "-p", "go", "--yes", "--output", "json")
    assert (done.returncode, json.loads(done.stdout)["checks"]) == (1, [{"command": UNITTEST, "status": "failed"}])
    assert "Checks: unittest failed" in done.stderr


def test_a_check_that_the_flag_names_needs_no_yes_and_must_pass_even_if_it_failed_before(server, project):
    lay_out(project, {"prices.py": WRONG_TAX})
    replies(server, "It is fine as it is.", edit("prices.py", "// 100", "// 10"), "Fixed.")
    done = jace(project, "-p", "go", "--allow", "edit_file", "--check", UNITTEST, "--check", "test -f prices.py")
    assert (done.returncode, done.stdout) == (0, "Fixed.\n")
    assert "test_tax" in said(server.requests[1])
    assert "unittest passed (2 tests) · test -f prices.py passed" in done.stderr


def test_verify_gives_a_script_its_checks(server, project):
    done = jace(project, "-p", "/verify", "--yes", "--output", "json")
    assert (done.returncode, json.loads(done.stdout)["checks"]) == (0, [{"command": UNITTEST, "status": "passed"}])


async def test_pythons_bytecode_does_not_hide_an_edit_within_the_same_second(make_agent, server, project, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
    later = int(time.time()) + 600
    os.utime(project / "prices.py", (later, later))
    summary, _ = await turn(await make_agent(answers="yes"), server, shell(UNITTEST), BREAK_TOTAL, "Done.", "No.")
    assert (summary.status, (project / "prices.py").stat().st_mtime) == ("failed", later + 1)


@pytest.mark.parametrize("path", ["mine.txt", "prices.py"])
async def test_what_the_user_changes_before_the_checks_is_not_put_down_to_them(make_agent, server, project, path):
    def meanwhile(_):
        with (project / path).open("a") as file:
            file.write("# Mine.\n")
        return "Done."

    agent = await make_agent(answers="yes")
    await turn(agent, server, TIDY, meanwhile)
    await says(agent, "/diff")
    assert [each for each in stored(agent, FilesChanged) if each.call_id.startswith("check")] == []


@pytest.mark.parametrize("checks", [["echo 1 > one.txt", "echo 2 > two.txt; rm one.txt"], ["sh one", "sh two"]])
async def test_what_each_of_several_checks_writes_is_undone(make_agent, server, project, checks):
    lay_out(project, {"one": "echo 1 > one.txt; echo 1 > old.txt", "two": "echo 2 > two.txt", "old.txt": ""})
    before = on_disk(project)
    agent = await make_agent({"checks.commands": checks}, answers="yes")
    await turn(agent, server, TIDY, "Done.")
    assert (project / "two.txt").exists()
    await says(agent, "/diff")
    lay_out(project, {"mine.txt": "Mine."})
    await says(agent, "/undo --all")
    assert (project / "mine.txt").read_text() == "Mine."
    (project / "mine.txt").unlink()
    assert on_disk(project) == before


async def test_a_yes_in_the_worktree_of_a_second_session_holds_in_the_project(make_agent, server):
    flags = {"permissions.mode": "auto"}
    first = await make_agent(flags, answers="ask")
    folder = Path(await run_query(first, "new_worktree", {}))
    async with Agent(load(Origin(folder, dict(os.environ), flags)), answers="ask") as second:
        _, asked = await turn(second, server, TIDY, "Done.", answers=["yes"])
        assert [question.topic for question in asked] == ["checks"]
    summary, asked = await turn(first, server, TIDY, "Done.")
    assert (statuses(summary), asked) == ({UNITTEST: "passed"}, [])
