"""A task's state comes from a call. Prose can only make Jace ask for one."""

import pytest

from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.background.queue_commands import QueueCommands
from jace.agent_core.features.background.worker import Worker
from jace.agent_core.features.plans.feature import Plans
from support.model_server import Fail, Say, call
from support.plans import board, result, states, submit, task, write
from support.runs import said
from support.teams import does, offered

SPAWN = call("spawn_teammate", name="ann", role="coder")


@pytest.mark.parametrize(
    ("steps", "state"),
    [
        ([result("done", "Failed tests pass now.")], "done"),
        ([result("Failed", "All is well.")], "failed"),
        (["I fixed the test that failed."], "done"),
        (["FAILED tests/a.py was the cause.", result("done")], "done"),
        (["**FAILED:** no such module", "Sorry."], "failed"),
        (["I looked.\n\n> ❌ _Status_: blocked", Fail(400)], "failed"),
        (["任务失败：没有数据库", result("failed")], "failed"),
        (["", "All is done."], "done"),
        (["", "", ""], "failed"),
        ([result("waiting"), result("failed")], "failed"),
        ([Say(calls=[call("submit_result", status="done"), call("read_file", path="no")]), result("failed")], "failed"),
    ],
)
async def test_a_workers_task_is_done_only_beyond_doubt(make_agent, cast, steps, state):
    cast.script("planner", submit(task("a"), task("b", "a")))
    cast.script("a", *steps)
    agent = await make_agent({"plans.replans": 0}, answers="yes")
    await agent.send("Go.", "plan")
    assert states(agent) == {"a": state, "b": "done" if state == "done" else "blocked"}
    assert len(cast.requests["a"]) == len(steps)


async def test_a_worker_that_reports_by_call_still_meets_its_check(make_agent, cast):
    cast.script("planner", submit(task("a", check="test -f made")))
    cast.script("a", result("done", "Nothing to do."), write("made", "x"), result("done", "Made it."))
    agent = await make_agent(answers="yes")
    await agent.send("Go.", "plan")
    assert (states(agent), board(agent).nodes["a"].note) == ({"a": "done"}, "Made it.")


@pytest.mark.parametrize("steps", [["**FAILED:** no such module"], [result("failed", "no such module")]])
async def test_a_teammates_failure_holds_its_dependants(make_agent, cast, steps):
    cast.script("main", Say(calls=[SPAWN, call("post_tasks", tasks=[task("a"), task("b", "a")])]))
    cast.script("ann", *steps)
    agent = await make_agent()
    await agent.send("Go.")
    nodes = agent.feature(Plans).boards.by_id["teammates"].nodes
    assert [node.state for node in nodes.values()] == ["failed", "pending"]
    assert "no such module" in said(cast.requests["main"][-1])


async def test_a_waiting_teammates_half_done_work_is_not_merged(make_agent, cast, repo):
    cast.script("main", does("spawn_teammate", name="ann", role="coder", task="Write.", worktree=True))
    cast.script("ann", write("half.txt", "half"), result("waiting", "Which colour?"), result("done"))
    agent = await make_agent(answers="yes")
    await agent.send("Go.")
    assert not (repo / "half.txt").exists()
    cast.script("main", does("send_message", to="ann", text="Blue."))
    await agent.send("Blue.")
    assert (repo / "half.txt").exists()


async def test_a_sub_agent_cannot_report_for_its_parent(make_agent, cast):
    cast.script("main", does("spawn_teammate", name="ann", role="coder", task="Delegate."))
    cast.script("ann", does("sub_agent", task="Job: look"))
    await (await make_agent()).send("Go.")
    assert "submit_result" in offered(cast.requests["ann"][0]) - offered(cast.requests["look"][0])


def test_a_background_task_that_gives_up_has_failed(make_config, server):
    QueueCommands(make_config()).add("Migrate")
    server.script("**FAILED:** no database", result("failed"))
    Worker(make_config()).drain()
    ended = Queue(make_config()).get("b1")
    assert (ended.state, str(ended.news(1000)).count("no database")) == ("failed", 1)
