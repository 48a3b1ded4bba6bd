import asyncio
import json

import pytest

from support.changes import says
from support.commands import until
from support.model_server import Fail
from support.plans import board, held, states, submit, task, write
from support.runs import jace, results, said
from support.teams import does, offered, verdict


def test_a_team_runs_headless_and_the_reviewer_is_its_own_model(cast, project, monkeypatch):
    monkeypatch.setenv("JACE_ROLES__REVIEWER", "strict")
    cast.script("planner", submit(task("a", check="cat a.txt | tr a-z A-Z")))
    cast.script("a", write("a.txt", "apple\n"))
    done = jace(project, "-p", "/team Stock up.", "--yes", "--output", "json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "success")
    (review,) = cast.requests["review a"]
    assert all(words in said(review) for words in ("+apple", "APPLE", "Brief a."))
    assert (review["model"], cast.requests["a"][0]["model"]) == ("strict", "scripted")
    assert {"submit_review", "read_file"} <= offered(review)
    assert not offered(review) & {"write_file", "edit_file", "execute_command"}
    assert "send edits" in said(cast.requests["a"][0]) and "send edits" not in said(review)
    assert not any("submit_review" in offered(cast.requests[who][0]) for who in ("planner", "a"))


@pytest.mark.parametrize("snapshots", [True, False])
async def test_the_reviewer_sees_one_workers_diff_and_cannot_write(make_agent, cast, project, snapshots):
    cast.script("planner", submit(task("a"), task("b", "a")))
    cast.script("a", write("a.txt", "apple\n"))
    cast.script("b", write("b.txt", "berry\n"))
    cast.script("review b", does("execute_command", command="touch mark"))
    agent = await make_agent({"snapshots.enabled": snapshots}, answers="yes")
    assert (await agent.send("Go.", "team")).status == "success"
    review = cast.requests["review b"][-1]
    assert ("+berry" in said(review), "apple" in said(review)) == (True, False)
    assert ("may only read" in results(review)[0], (project / "mark").exists()) == (True, False)


@pytest.mark.parametrize(("rejections", "state"), [(2, "done"), (3, "failed")])
async def test_a_rejection_goes_back_twice_at_most(make_agent, cast, rejections, state):
    cast.script("planner", submit(task("a")))
    cast.script("a", "Try 0.", "Try 1.", "Try 2.")
    cast.script("review a", *(verdict(False, f"Fault {n}.") for n in range(rejections)))
    agent = await make_agent({"plans.replans": 0}, answers="yes")
    await agent.send("Go.", "team")
    assert (states(agent), len(cast.requests["a"])) == ({"a": state}, 3)
    assert all(words in cast.requests["a"][-1]["messages"][-1]["content"] for words in ("Try 1.", "Fault 1."))


async def test_a_planner_that_repeats_itself_buys_no_further_attempts(make_agent, cast):
    cast.script("planner", submit(task("a")), submit(task("a")))
    cast.script("review a", *[verdict(False)] * 3)
    summary = await (await make_agent(answers="yes")).send("Go.", "team")
    assert (summary.status, summary.sub_agents, len(cast.requests["a"])) == ("failed", 0, 3)
    assert "the same tasks again" in summary.reason


@pytest.mark.parametrize(
    "steps",
    [
        ["Approved, looks good!", "LGTM"],
        [does("submit_review", feedback="ok"), verdict("maybe"), verdict(None)],
        [Fail(400)],
    ],
)
async def test_an_unreadable_review_is_no_approval(make_agent, cast, steps):
    cast.script("planner", submit(task("a")))
    cast.script("review a", *steps)
    agent = await make_agent({"plans.replans": 0}, answers="yes")
    assert (await agent.send("Go.", "team")).status == "failed"
    assert "could not be read" in board(agent).nodes["a"].note


async def test_two_workers_work_at_a_time_in_team_mode(make_agent, cast):
    cast.script("planner", submit(task("a"), task("b"), task("c")))
    for name in "abc":
        cast.script(name, held())
    agent = await make_agent(answers="yes")
    await says(agent, "/team")
    turn = asyncio.create_task(agent.send("Go."))
    await until(lambda: cast.requests["a"] and cast.requests["b"])
    assert states(agent) == {"a": "running", "b": "running", "c": "pending"}
    assert "c [pending]" in await says(agent, "/team status")
    agent.cancel()
    await turn
