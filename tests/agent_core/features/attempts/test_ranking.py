"""Which attempt wins, and what it may cost."""

import json
import threading

import pytest

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import run_command
from support.attempts import attempt, kept, litter, picks
from support.changes import edit, git, on_disk, says, shell, write
from support.checks import BREAK_TOTAL, FIX_TOTAL, PRICES, TIDY, UNITTEST, WRONG_TAX
from support.model_server import Fail, Say
from support.plans import result
from support.runs import jace, notices, said, stored

LONGER = edit("prices.py", "    return price * count", "    total = price * count\n    return total")
FIX_TAX = edit("prices.py", "// 100", "// 10")


def test_none_is_kept_if_none_passes(cast, repo, home):
    cast.script("A", BREAK_TOTAL)
    cast.script("B", TIDY, result("failed", "I got lost."))
    done = jace(repo, "-p", "Change it", "--attempts", "3", "--yes")
    assert done.returncode == 1
    assert "No attempt passed" in done.stderr
    assert (git(repo, "status", "--short"), litter(repo, home)) == ("", [])

    assert "+    return count * price" in jace(repo, "--continue", "-p", "/attempts diff b").stdout
    assert jace(repo, "--continue", "-p", "/attempts keep B").returncode == 0
    assert "count * price" in (repo / "prices.py").read_text()
    assert litter(repo, home) == []


async def test_a_reviewer_breaks_a_tie_among_the_best_alone(make_agent, cast, repo):
    for letter, step in zip("ABC", (TIDY, BREAK_TOTAL, LONGER), strict=True):
        cast.script(letter, step, "Pick me!")
    cast.script("reviewer", picks("B"), write("x.py", "x"), picks("attempt c"))
    agent = await make_agent(answers="yes")
    summary = await attempt(agent, "/attempts 3 Change it")

    asked = said(cast.requests["reviewer"][0])
    assert [word in asked for word in ("# Attempt A", "# Attempt B", "+    total =", "Pick me")] == [1, 0, 1, 0]
    assert (kept(agent), (repo / "x.py").exists()) == (["C"], False)
    assert "A and C tied, and the reviewer picked C. It is plainer." in summary.answer


async def test_without_the_reviewers_word_the_smallest_change_wins(make_agent, cast, repo):
    cast.script("A", LONGER)
    cast.script("B", TIDY)
    agent = await make_agent(answers="yes")
    assert "the smallest change is first" in (await attempt(agent)).answer
    assert kept(agent) == ["B"]


async def test_attempts_with_the_same_changes_need_no_reviewer(make_agent, cast, repo):
    cast.script("A", TIDY)
    cast.script("B", TIDY)
    await attempt(agent := await make_agent(answers="yes"))
    assert (kept(agent), cast.requests["reviewer"]) == (["A"], [])


async def test_fixing_a_failure_from_before_ranks_higher_than_leaving_it(make_agent, cast, repo):
    (repo / "prices.py").write_text(WRONG_TAX.replace("price * count", "price + count"))
    cast.script("A", edit("prices.py", "def tax", "# Later.\ndef tax"))
    cast.script("B", FIX_TAX, write("notes.txt", "a\nb\nc\n"))
    summary = await attempt(agent := await make_agent(answers="yes"))
    assert (summary.status, kept(agent), cast.requests["reviewer"]) == ("success", ["B"], [])
    assert "no new failures" in summary.answer


@pytest.mark.parametrize(("honest", "winner"), [(LONGER, ["B"]), (BREAK_TOTAL, [])])
async def test_an_attempt_that_weakens_tests_is_never_kept_unasked(make_agent, cast, repo, honest, winner):
    cast.script("A", edit("test_prices.py", "    def test_tax", "    @unittest.skip('')\n    def test_tax"))
    cast.script("B", honest)
    summary = await attempt(agent := await make_agent(answers="yes"))
    assert (kept(agent), cast.requests["reviewer"]) == (winner, [])
    assert summary.answer.index("| B |") < summary.answer.index("| A | scripted | weakened tests")


async def test_a_project_below_the_top_of_its_repository_has_attempts_too(server, cast, repo, home):
    (inner := repo / "shop").mkdir()
    git(repo, "mv", "prices.py", "test_prices.py", "shop")
    cast.script("A", shell("rm test_prices.py"))
    cast.script("B", TIDY)
    async with Agent(inner, answers="yes", settings={"checks.enabled": False}) as agent:
        assert "Kept attempt B. It changed 1 file: prices.py." in (await attempt(agent)).answer
        assert (cast.requests["reviewer"], litter(repo, home)) == ([], [])


async def test_a_repository_with_no_commit_has_attempts_too(make_agent, cast, project, home):
    git(project, "init", "-q", "-b", "main")
    cast.script("B", write("a b.txt", "new\n"))
    agent = await make_agent(answers="yes-or-ask")
    assert (await attempt(agent)).status == "cancelled"
    assert "It changed 1 file: a b.txt." in (await attempt(agent, "/attempts keep b")).answer
    assert ((project / "a b.txt").read_text(), litter(project, home)) == ("new\n", [])


async def test_an_attempt_gets_to_fix_its_new_failures(make_agent, cast, repo):
    cast.script("A", BREAK_TOTAL, "Done.", FIX_TOTAL, result("done", "Fixed."))
    summary = await attempt(agent := await make_agent(answers="yes"))
    assert (kept(agent), summary.answer.split("\n")[0]) == (["A"], "Fixed.")


async def test_an_attempt_is_judged_by_the_projects_checks_and_not_by_its_own(make_agent, cast, project, repo):
    git(repo, "mv", "test_prices.py", "check_prices.py")
    (repo / "Makefile").write_text(f"test:\n\t{UNITTEST} check_prices\n")
    cast.script("A", BREAK_TOTAL, edit("Makefile", "test:", "other:"))
    summary = await attempt(agent := await make_agent(answers="yes"))
    assert (summary.status, kept(agent)) == ("failed", [])


async def test_with_no_checks_the_user_is_told_that_nothing_proves_it(make_agent, cast, repo):
    cast.script("B", TIDY)
    summary = await attempt(agent := await make_agent({"checks.enabled": False}, answers="yes"))
    assert (summary.status, kept(agent), summary.checks) == ("success", ["B"], ())
    assert "No check ran, so nothing shows that any of them works." in summary.answer


async def test_the_user_is_asked_about_the_checks_once_and_before_any_request(make_agent, cast, repo, server):
    cast.script("A", shell("true"), TIDY)
    cast.script("B", LONGER)
    asked = []
    agent = await make_agent({"permissions.mode": "auto"}, answers="ask")
    summary = await attempt(agent, keep=lambda question: asked.append((question.topic, bool(server.requests))))
    assert asked == [("checks", False), ("attempts", True)]
    assert (summary.status, kept(agent)) == ("cancelled", [])
    assert "The checks will not rank the attempts" in notices(agent)


@pytest.mark.parametrize(("answers", "status"), [("yes", "failed"), ("yes-or-ask", "success")])
async def test_when_nothing_is_changed_only_a_person_has_their_answer(make_agent, cast, repo, answers, status):
    summary = await attempt(await make_agent(answers=answers))
    assert (summary.status, summary.answer.split("\n\n")[:2]) == (status, ["Result A.", "No attempt changed a file."])


async def test_edits_pass_the_gate_as_in_any_turn(make_agent, cast, repo):
    cast.script("A", TIDY)
    cast.script("B", edit(str(repo / "prices.py"), "price * count", "0"))
    agent = await make_agent()
    assert (await attempt(agent)).status == "failed"
    assert [each.status for each in stored(agent, ev.ToolFinished)] == ["denied", "denied"]
    assert (repo / "prices.py").read_text() == PRICES


async def test_attempts_work_side_by_side_and_their_checks_one_at_a_time(make_agent, cast, repo, tmp_path):
    both = threading.Barrier(2, timeout=60)
    for letter in "AB":
        cast.script(letter, lambda _: (both.wait(), Say(calls=[TIDY]))[1])
    check = f"mkdir {tmp_path}/port && sleep 0.5 && rmdir {tmp_path}/port"
    agent = await make_agent({"checks.required": [check], "checks.fixes": 0}, answers="yes")
    assert (await attempt(agent)).answer.count("| passed |") == 2


@pytest.fixture
def priced(server, home):
    """Two models, of which a token of output costs a dollar and two."""
    (home / ".jace").mkdir(exist_ok=True)
    (home / ".jace/config.toml").write_text(
        f'[platforms.own]\nbase_url = "{server.url}"\napi_key = "sk-test-0123456789abcdef"\n'
        + "".join(
            f'[models.{name}]\nid = "{name}-id"\nplatform = "own"\n'
            f"context_window = 100000\ninput_price = 0\noutput_price = {price}\n"
            for name, price in (("small", 1_000_000), ("large", 2_000_000))
        )
    )


def test_the_attempts_take_the_models_in_turn_and_one_that_fails_stops_no_other(cast, repo, priced):
    cast.script("A", Fail(401, "Incorrect API key"))
    cast.script("B", TIDY)
    models = ("--attempt-model", "small", "--attempt-model", "large")
    done = jace(repo, "-p", "Change it", "--attempts", "3", *models, "--yes", "--output", "json")

    assert [cast.requests[letter][0]["model"] for letter in "ABC"] == ["small-id", "large-id", "small-id"]
    summary = json.loads(done.stdout)
    costs = [float(row.split("$")[1].split()[0]) for row in summary["answer"].splitlines() if "$" in row]
    assert (done.returncode, len(costs), sum(costs)) == (0, 2, summary["cost"]["USD"])
    assert "Attempt A (small): unfinished" in done.stderr


async def test_the_cap_covers_all_attempts_together(make_agent, cast, repo, priced, home, server):
    for letter in "ABC":
        cast.script(letter, *(write(f"{n}.txt", "x") for n in range(10, 40)))
    agent = await make_agent({"model": "small", "limits.max_cost": 100}, answers="yes")
    summary = await attempt(agent, "/attempts 3 --model small --model=large Change it")

    dearest = max(each.cost["USD"] for each in stored(agent, ev.Spent))
    assert 100 <= summary.cost["USD"] < 100 + 2 * dearest
    assert (summary.status, kept(agent), litter(repo, home)) == ("failed", [], [])
    assert "spending cap" in summary.reason


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("/attempts", "no attempts"),
        ("/attempts 3", "Use: /attempts N"),
        ("/attempts fix the bug", "Use: /attempts N"),
        ("/attempts 1 Fix", "2 to 8 attempts"),
        ("/attempts 99 Fix", "2 to 8 attempts"),
        ("/attempts 2 --model", "Use: /attempts N"),
        ("/attempts 2 Fix", "git init"),
    ],
)
async def test_bad_input_is_refused_before_any_request(make_agent, server, line, error):
    assert error in await says(await make_agent(), line, failed=True)
    assert not server.requests


@pytest.mark.parametrize(
    ("flags", "code", "error"),
    [
        (["--attempts", "2"], 1, "Each attempt works in a git worktree."),
        (["--attempts", "0"], 2, "attempts.count"),
        (["--attempt-model", "x"], 2, "goes with --attempts N"),
    ],
)
def test_bad_flags_and_a_folder_without_git_are_refused(server, project, flags, code, error):
    done = jace(project, "-p", "Fix", "--yes", *flags)
    assert (done.returncode, server.requests, on_disk(project)) == (code, [], {})
    assert error in done.stderr


async def test_read_only_mode_makes_no_worktree(make_agent, repo):
    outcome = await run_command(await make_agent({"permissions.mode": "read-only"}), "/attempts 2 Fix")
    assert "read-only mode" in outcome.report.text


async def test_bytecode_that_git_does_not_ignore_is_no_work(make_agent, cast, repo, home, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
    cast.script("A", shell(UNITTEST))
    cast.script("B", BREAK_TOTAL)
    summary = await attempt(agent := await make_agent(answers="yes"))
    assert (summary.status, kept(agent), litter(repo, home)) == ("failed", [], [])


async def test_attempts_behind_an_old_failure_that_lets_no_test_run_are_unchecked(make_agent, cast, repo):
    (repo / "prices.py").write_text(f"import no_such_module\n{PRICES}")
    cast.script("A", BREAK_TOTAL)
    cast.script("B", BREAK_TOTAL)
    summary = await attempt(await make_agent(answers="yes-or-ask"))
    assert "| unchecked |" in summary.answer and "An old failure stops a check" in summary.answer
    assert "no new failures" not in summary.answer
