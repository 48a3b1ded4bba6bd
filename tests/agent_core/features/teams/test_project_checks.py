"""Plans, teams, merges and background tasks end with the project's checks, as any turn does."""

import pytest

from jace.agent_core.events import Notice
from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.background.worker import working
from support import commands
from support.changes import says, shell
from support.checks import BREAK_TOTAL, FIX_TOTAL, PRICES, TIDY, UNITTEST, replies, run_by_jace, shop, statuses
from support.model_server import Say, call
from support.plans import submit, task
from support.runs import results, said, stored
from support.teams import merge

NAMED = {"checks.commands": [UNITTEST], "plans.replans": 0, "background.poll_seconds": 0.02}
WAYS = pytest.mark.parametrize(("mode", "worktree"), [("plan", False), ("team", False), ("plan", True), ("team", True)])


@pytest.fixture(autouse=True)
def with_tests(project, home, monkeypatch):
    shop(project, home, monkeypatch)


def does(*calls):
    return Say(calls=list(calls))


@WAYS
async def test_new_failures_after_a_plan_go_back_and_fail_it_unless_fixed(make_agent, cast, mode, worktree):
    agent = await make_agent(NAMED, answers="yes")
    cast.script("planner", *[submit(task("a", worktree=worktree))] * 2)
    cast.script("a", does(BREAK_TOTAL))
    cast.script("main", does(FIX_TOTAL), "Fixed.")
    summary = await agent.send("Go.", mode)
    assert (summary.status, summary.checked) == ("success", "Checks: unittest passed (2 tests).")
    assert "7 != 12" in said(cast.requests["main"][0])

    cast.script("a", does(call("edit_file", path="prices.py", old_string="// 10", new_string="// 9 + 1")))
    summary = await agent.send("Again.", mode)
    assert (summary.status, statuses(summary)) == ("failed", {UNITTEST: "failed"})


@WAYS
async def test_a_tasks_check_that_is_the_projects_runs_once_on_the_same_files(make_agent, cast, mode, worktree):
    cast.script("planner", submit(task("a", worktree=worktree, check=UNITTEST), task("b", "a", check=UNITTEST)))
    cast.script("a", does(TIDY))
    agent = await make_agent(NAMED, answers="yes")
    summary = await agent.send("Go.", mode)
    assert (summary.status, statuses(summary), run_by_jace(agent)) == ("success", {UNITTEST: "passed"}, [UNITTEST])


async def test_a_workers_own_run_counts_as_its_tasks_check(make_agent, cast):
    cast.script("planner", submit(task("a", check=UNITTEST)))
    cast.script("a", does(BREAK_TOTAL, shell(UNITTEST)), "Done.", does(FIX_TOTAL, shell(UNITTEST)))
    agent = await make_agent(NAMED, answers="yes")
    assert ((await agent.send("Go.", "team")).status, run_by_jace(agent)) == ("success", [])
    assert "7 != 12" in cast.requests["a"][2]["messages"][-1]["content"]
    assert "Ran 2 tests" in said(cast.requests["review a"][0])


async def test_a_plan_that_changes_nothing_runs_a_required_check_once(make_agent, cast):
    cast.script("planner", submit(task("a", check=UNITTEST)))
    agent = await make_agent({"checks.required": [UNITTEST]}, answers="yes")
    assert (statuses(await agent.send("Go.", "plan")), run_by_jace(agent)) == ({UNITTEST: "passed"}, [UNITTEST])


@pytest.mark.parametrize(("change", "status"), [("count * price", "success"), ("price + count", "failed")])
async def test_a_merge_ends_with_the_checks(make_agent, home, change, status):
    agent = await make_agent(NAMED, answers="yes")
    await says(agent, "/worktree new w")
    next(home.glob(".jace/worktrees/*/w/prices.py")).write_text(PRICES.replace("price * count", change))
    summary = await merge(agent)
    assert (summary.status, statuses(summary)) == (status, {UNITTEST: "passed" if status == "success" else status})


@pytest.mark.parametrize(("then", "state"), [([FIX_TOTAL], "done"), ([], "failed")])
async def test_a_background_task_fixes_its_new_failures_or_fails(make_agent, server, home, project, then, state):
    (home / ".jace").mkdir()
    (home / ".jace/config.toml").write_text(f'[checks]\ncommands = ["{UNITTEST}"]\n')
    agent = await make_agent(NAMED, answers="ask")
    done = call("submit_result", status="done", result="Changed it.")
    replies(server, BREAK_TOTAL, done, *then, done)
    with working(agent.config):
        await says(agent, "/task add Change it")
        await commands.until(lambda: stored(agent, Notice))

    assert "7 != 12" in said(server.requests[2])
    assert len(server.requests) == 3 + len(then)
    assert not [text for text in results(server.requests[-1]) if text.startswith("Error")]
    assert Queue(agent.config).get("b1").state == state
    assert f"Checks: unittest {'passed' if then else 'failed'}" in await says(agent, "/task log b1")
    assert "Checks: unittest" in stored(agent, Notice)[0].text
    assert (project / "prices.py").read_text() == PRICES
