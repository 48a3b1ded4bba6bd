"""Working until a judge finds the goal met."""

import pytest

from jace.agent_core import events as ev
from jace.agent_core.errors import JaceError
from jace.agent_core.features.memory.goal import read_verdict
from support.bills import PRICED, billed
from support.changes import says
from support.memory import checkpoint, sent
from support.model_server import Fail, Say, call
from support.plans import Cast, submit, task
from support.runs import notices, said, stored

GOAL = "All {tests} pass"


@pytest.fixture
def under_goal(make_agent):
    async def make(flags=None):
        agent = await make_agent(flags, answers="yes")
        await says(agent, f"/goal set {GOAL}")
        return agent

    return make


async def test_the_agent_goes_on_until_the_goal_is_complete(under_goal, server):
    agent = await under_goal()
    server.script("Half.", "CONTINUE\nMend test_b.", "All.", "COMPLETE\nThey pass.")
    summary = await agent.send("Begin")
    first, judge, second, _ = server.requests
    assert (summary.status, summary.answer) == ("success", "All.")
    assert GOAL in said(first)
    assert "Earlier work" not in said(first)
    assert "Mend test_b." in said(second)
    assert judge["messages"][: len(first["messages"])] == first["messages"]
    assert judge["tools"] == first["tools"]
    assert [spent.purpose for spent in stored(agent, ev.Spent)] == ["turn", "judge"] * 2
    assert f"Met the goal: {GOAL}" in (await checkpoint(agent))["Completed"]
    assert "No goal is set" in await says(agent, "/goal")
    assert "no longer set" in await sent(agent, server, "Thanks")


@pytest.mark.parametrize(
    ("judge", "notice"),
    [
        ("blocked: it needs a key", "Goal blocked. it needs a key"),
        (Fail(400, "Broken."), "could not be judged"),
        ("Hard to say.", "no clear verdict"),
        (Say(calls=[call("list_dir")]), "gave a tool call"),
    ],
)
async def test_a_blocked_or_failed_judge_hides_no_answer(under_goal, server, judge, notice):
    agent = await under_goal()
    server.script("The answer.")
    server.default = judge
    summary = await agent.send("Begin")
    assert (summary.status, summary.answer, summary.steps) == ("success", "The answer.", 1)
    assert notice in notices(agent)
    assert GOAL in await says(agent, "/goal")


@pytest.mark.parametrize(
    ("flags", "status"), [({"memory.goal_rounds": 2}, "success"), ({"limits.max_steps": 3}, "failed")]
)
async def test_going_on_keeps_to_the_limits(under_goal, server, flags, status):
    agent = await under_goal(flags)
    server.script(*["More.", "continue"] * 9)
    summary = await agent.send("Begin")
    assert (summary.status, summary.answer, len(server.requests)) == (status, "More.", 6)


async def test_going_on_stops_at_the_spending_cap(under_goal, server):
    agent = await under_goal({**PRICED, "limits.max_cost": 1.5})
    server.script(billed("Half."), billed("continue"), "Never.")
    summary = await agent.send("Begin")
    assert (summary.answer, len(server.requests)) == ("Half.", 2)
    assert "spending cap" in summary.reason


async def test_a_plan_is_judged_too(under_goal, server):
    agent, cast = await under_goal(), Cast(server)
    cast.script("planner", submit(task("a")))
    cast.script("main", "continue: the docs are missing", "Wrote the docs.", "complete")
    assert (await agent.send("Begin", "plan")).answer == "Wrote the docs."
    assert GOAL in said(cast.requests["planner"][0])
    assert "Result a." in said(cast.requests["main"][0])


async def test_a_cleared_goal_and_a_failed_turn_are_not_judged(under_goal, server):
    agent = await under_goal()
    server.script(Fail(400))
    await agent.send("Begin")
    await says(agent, "/goal clear")
    await sent(agent, server, "Hello")
    assert len(server.requests) == 2
    assert GOAL not in str(await checkpoint(agent))


@pytest.mark.parametrize(
    ("answer", "verdict", "reason"),
    [
        ("**Complete** - all pass", "complete", "all pass"),
        ("CONTINUE the work is not complete.", "continue", "the work is not complete."),
        ('```json\n{"verdict": "blocked", "reason": "No key"}\n```', "blocked", "No key"),
        ("One test fails.\nVerdict: continue", "continue", "One test fails."),
        ("继续：还差文档", "continue", "还差文档"),
    ],
)
def test_verdicts_are_read_as_models_write_them(answer, verdict, reason):
    judged = read_verdict(answer, GOAL)
    assert (judged.verdict, judged.reason) == (verdict, reason)


@pytest.mark.parametrize("answer", ["Not complete.", "INCOMPLETE", "Complete the tests first.", "complete\nblocked"])
def test_what_only_resembles_a_verdict_is_none(answer):
    with pytest.raises(JaceError, match="no clear verdict"):
        read_verdict(answer, GOAL)
