"""Consent, the spending cap, outages, resuming, and the table."""

import signal
import threading
from functools import partial

import pytest

from support.evals import CHECK, UNASKED, YES, Replay, asserting, commit, evaluate, shop
from support.model_server import Fail, Say, call
from support.runs import jace, results, start_jace
from support.terminal import ENTER, Terminal, installed

pytestmark = pytest.mark.timeout(600)

FIX = Say(calls=[call("execute_command", command="echo 'TAX += 19' >> shop.py")])
MILLION = {"prompt_tokens": 1_000_000, "completion_tokens": 0}


@pytest.fixture
def priced(home, server, monkeypatch):
    """A million tokens cost one dollar."""
    monkeypatch.setenv("JACE_CONTEXT_WINDOW", "100000000")
    (home / ".jace").mkdir()
    (home / ".jace/config.toml").write_text("[models.scripted]\ninput_price = 1\noutput_price = 1\n")


def second_task(project):
    files = {"shop.py": "TAX = 20\nFEE = 1\nTIP = 3\n", "tests/test_tip.py": asserting("shop.TIP == 3")}
    return commit(project, "Take a tip of 3", files)


def test_with_no_terminal_nothing_is_spent_without_yes(project, server, priced):
    fix = shop(project)

    done = evaluate(project, "--max-cost", "5", *UNASKED)

    assert (done.returncode, done.stdout, server.requests) == (2, "", [])
    for shown in (f"{fix[:8]} Raise the tax", "scripted: $1.00 in", CHECK, "Cap       $5.00", "Add --yes"):
        assert shown in done.stderr


def test_at_a_terminal_it_asks_first_and_then_shows_a_bar(project, server):
    shop(project)
    command, held = [installed("jace"), "eval", "--check", CHECK], threading.Event()
    server.script(FIX, Say("Done.", hold=held))
    for code in (1, 130):
        with Terminal(command, project) as terminal:
            terminal.wait_for("Run them? [y/N]", timeout=100)
            terminal.send(ENTER) if code == 1 else terminal.process.send_signal(signal.SIGINT)
            assert (terminal.wait_for_exit(), server.requests) == (code, [])

    with Terminal(command, project) as terminal:
        terminal.wait_for("Run them? [y/N]", timeout=100)
        terminal.send("y" + ENTER)
        terminal.wait_for("Running ░", "0/1", "scripted, step 2", timeout=100)
        held.set()
        terminal.wait_for("1/1 100%", timeout=100)
        assert terminal.wait_for_exit() == 0
        assert "░" not in terminal.text


def test_with_no_sandbox_and_no_yes_only_the_named_check_runs(project, server, tmp_path):
    shop(project)
    server.script(Say(calls=[call("execute_command", command=f"touch {tmp_path / 'ran'}")]), "Done.")

    unnamed = evaluate(project, "--no-sandbox", check=None)
    named = evaluate(project, "--no-sandbox")

    assert (unnamed.returncode, "--check COMMAND or --yes" in unnamed.stderr) == (2, True)
    assert (named.returncode, "can run no other command" in named.stderr) == (0, True)
    assert not (tmp_path / "ran").exists()


def test_on_a_system_with_no_sandbox_it_takes_a_yes_which_allows_a_model_only_the_tests(
    project, server, tmp_path, monkeypatch
):
    shop(project)
    (broken := tmp_path / "bin/bwrap").parent.mkdir()
    broken.write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(broken.parent), prepend=":")
    commands = (f"cat {project}/shop.py", f"git -C {project} show", f"touch {project}/ran", "cat shop.py")
    fix = call("edit_file", path="shop.py", old_string="TAX = 1", new_string="TAX = 20")
    server.script(Say(calls=[*(call("execute_command", command=each) for each in commands), fix]), "Done.")

    unasked = evaluate(project)
    assert (unasked.returncode, "the models' code as you" in unasked.stderr, server.requests) == (2, True, [])
    done = evaluate(project, "--yes")

    read, shown, _, own, _ = results(server.requests[-1])
    assert ("TAX" in read + shown, "TAX" in own, (project / "ran").exists()) == (False, True, False)
    assert [task["solved"] for task in done.tasks] == [True]


def test_a_deny_rule_holds_for_the_tests(project, server, monkeypatch):
    shop(project)
    monkeypatch.setenv("JACE_PERMISSIONS__DENY", '["execute_command(make *)"]')
    done = evaluate(project, *YES, check="make test")
    assert (done.returncode, "forbids" in done.stderr) == (2, True)


def test_the_cap_covers_all_tasks_and_a_later_run_goes_on_from_it(project, server, priced):
    first, second = shop(project), second_task(project)
    server.script(Say("No idea.", usage=MILLION), Say(calls=FIX.calls, usage=MILLION))

    capped = evaluate(project, *YES, "--max-cost", "1.5")
    server.script(Say("Done.", usage=MILLION))
    resumed = evaluate(project, *YES, "--max-cost", "1.5")

    assert (capped.returncode, [task["commit"] for task in capped.tasks]) == (1, [second])
    assert [task["commit"] for task in capped.unfinished] == [first]
    assert "Stopped at the spending cap" in capped.stderr
    assert [(task["solved"], task["cost"]) for task in resumed.tasks] == [(False, {"USD": 1}), (True, {"USD": 2})]
    assert len(server.requests) == 3
    assert "$3.00" in jace(project, "-p", "/cost").stdout


def test_a_cap_that_cannot_count_a_model_is_refused_before_any_request(project, server, priced):
    shop(project)
    done = evaluate(project, *YES, "--max-cost=1", "--model=scripted", "--model=other")
    assert (done.returncode, server.requests) == (2, [])
    assert "The price of other is unknown" in done.stderr


def test_an_outage_is_not_counted_and_no_fallback_stands_in(project, server, monkeypatch):
    shop(project)
    monkeypatch.setenv("JACE_FALLBACKS", '["spare"]')
    monkeypatch.setenv("JACE_REQUESTS__RETRIES", "0")
    server.default = Fail(503, "Overloaded")

    down = evaluate(project, *YES)
    server.default = Replay(project)
    up = evaluate(project, *YES)

    assert (down.returncode, down.tasks) == (1, [])
    assert "Overloaded" in down.unfinished[0]["reason"]
    assert [task["solved"] for task in up.tasks] == [True]
    assert {request["model"] for request in server.requests} == {"scripted"}


def test_an_agent_file_brings_in_no_other_model(project, server):
    commit(project, "Add an agent", {".jace/agents/expert.md": "---\ndescription: Knows\nmodel: larger\n---\nHelp.\n"})
    shop(project)
    asking = call("use_tool", name="sub_agent", arguments='{"task": "What tax?", "agent": "expert"}')
    server.script(Say(calls=[asking]), "Twenty.", "Done.")
    evaluate(project, *YES)
    assert [request["model"] for request in server.requests] == ["scripted"] * 3


def test_a_model_that_runs_out_of_steps_is_judged_on_what_it_left(project, server):
    shop(project)
    server.script(FIX)
    done = evaluate(project, *YES, "--max-steps", "1")
    assert (done.returncode, [(task["solved"], task["steps"]) for task in done.tasks]) == (0, [(True, 1)])


@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_goes_on_in_the_middle_of_its_attempt(project, server, how):
    shop(project), second_task(project)
    server.script("No idea.", FIX, Say("Now", hold=threading.Event()), "Done.")
    # Tests that a shell runs in the background ignore Ctrl+C, and would pass that on.
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with start_jace(project, "eval", *YES, "--check", CHECK, preexec_fn=interruptible) as process:
        server.wait_for(3, timeout=100)
        rival = evaluate(project, *YES)
        process.send_signal(signal.Signals[how])
        _, said = process.communicate(timeout=100)

    resumed, again = evaluate(project, *YES), evaluate(project, *YES)

    assert "Another jace eval is running" in rival.stderr
    assert how == "SIGKILL" or (process.returncode == 130 and "Run the same command to go on" in said)
    assert [task["solved"] for task in resumed.tasks] == [False, True]
    assert len(server.requests) == 4
    assert len(results(server.requests[-1])) == 1
    assert again.tasks == resumed.tasks


def test_a_kill_during_the_judging_asks_the_model_nothing_more(project, server, tmp_path):
    shop(project)
    server.script(FIX, "Done.")
    (pid := tmp_path / "pid").touch()
    check = f"if [ -s {pid} ] && [ -e tests/test_tax.py ] && grep -q += shop.py; then kill -9 $(< {pid}); fi; {CHECK}"
    with start_jace(project, "eval", "--yes", "--no-sandbox", "--check", check) as process:
        pid.write_text(str(process.pid))
        process.communicate(timeout=100)
    pid.write_text("")

    done = evaluate(project, "--yes", "--no-sandbox", check=check)

    assert process.returncode == -signal.SIGKILL
    assert ([(task["solved"], task["steps"]) for task in done.tasks], len(server.requests)) == ([(True, 2)], 2)


def test_a_stored_task_that_no_longer_passes_is_not_held_against_a_model(project, server, tmp_path):
    shop(project)
    (package := tmp_path / "package").touch()
    flags, check = ("--yes", "--no-sandbox"), f"cat {package} && {CHECK}"
    evaluate(project, "--list", *flags, check=check)
    package.unlink()

    done = evaluate(project, *flags, check=check)

    assert (done.returncode, done.tasks, server.requests) == (1, [], [])


def test_the_table_has_a_row_for_each_model_and_fresh_starts_over(project, server, priced):
    shop(project), second_task(project)
    server.script(Say("No idea.", usage=MILLION), Say(calls=FIX.calls, usage=MILLION), Say("Done.", usage=MILLION))

    heading, row, _ = jace(project, "eval", *YES, "--check", CHECK).stdout.strip().splitlines()
    server.default = "No idea."
    fresh = evaluate(project, *YES, "--fresh", "--tasks", "1")

    assert " ".join(heading.split()) == "Model Solved 95% interval Steps Tokens Cost Time Cost a solve"
    assert " ".join(row.split()).startswith("scripted 1/2 50% 9% to 91% 1.5 1.5M $1.50 ")
    assert row.endswith("$3.00")
    assert (len(fresh.tasks), len(server.requests)) == (1, 4)


def test_a_damaged_record_is_named_and_kept(project, server, home):
    shop(project)
    evaluate(project, "--list")
    (record := next(home.glob(".jace/evals/*/results.json"))).write_text('{"version": 1, "attempts": 3}')
    done = evaluate(project, "--list")
    assert (done.returncode, f"{record} is damaged" in done.stderr) == (2, True)
    assert record.read_text() == '{"version": 1, "attempts": 3}'
