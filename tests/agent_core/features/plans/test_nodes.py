import asyncio

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.plain_text import report_text
from support.commands import until
from support.model_server import Say, call
from support.plans import held, states, submit, task, write
from support.runs import said


async def node(agent, arguments):
    return report_text((await run_command(agent, f"/node {arguments}")).report)


async def test_running_tasks_can_be_cancelled_skipped_and_retried(make_agent, cast):
    cast.script("planner", submit(*map(task, "abc"), task("x", "a"), task("y", "b"), task("z", "c")))
    for name in "abc":
        cast.script(name, held())
    agent = await make_agent(answers="yes")
    turn = asyncio.create_task(agent.send("Go.", "plan"))
    await until(lambda: all(cast.requests[name] for name in "abc"))
    assert "Cancel it first" in await node(agent, "revert a")
    assert "is running" in (await run_command(agent, "/plan resume")).report.text
    for line in ("cancel a", "skip b", "retry c"):
        await node(agent, line)

    assert (await turn).status == "failed"
    assert list(states(agent).values()) == ["cancelled", "skipped", "done", "blocked", "done", "done"]
    assert len(cast.requests["planner"]) == 1
    assert "Title b: skipped" in said(cast.requests["y"][0])
    assert "needs a" in await node(agent, "retry x")

    outcome = await run_command(agent, "/node retry a")
    assert (await agent.send(outcome.prompt, outcome.mode)).status == "success"
    assert [len(cast.requests[name]) for name in "abcxyz"] == [2, 1, 2, 1, 1, 1]


async def test_a_task_has_its_own_diff_and_is_reverted_alone(make_agent, cast, project):
    shared = project / "all.txt"
    shared.write_text("a old\n" + "\n" * 9 + "b old\n")
    cast.script("planner", submit(task("a"), task("b", "a")))
    for name in "ab":
        edit = call("edit_file", path="all.txt", old_string=f"{name} old", new_string=f"{name} new")
        cast.script(name, Say(calls=[edit]), write(f"{name}.txt", name))
    agent = await make_agent(answers="yes")
    await agent.send("Go.", "plan")

    changes = await node(agent, "diff a")
    assert ("+a new" in changes, "a.txt" in changes, "b new" in changes) == (True, True, False)
    shown = await node(agent, "a")
    assert all(words in shown for words in ("Title a", "Brief a.", "Edit all.txt", "Result a."))
    assert "left as they are: b" in await node(agent, "revert a")
    assert shared.read_text().split() == ["a", "old", "b", "new"]
    assert sorted(path.name for path in project.iterdir()) == ["all.txt", "b.txt"]
    assert states(agent) == {"a": "reverted", "b": "done"}
    assert "no changes" in await node(agent, "revert a")
    await agent.send("What now?")
    assert "The user reverted task a" in said(cast.requests["main"][0])


async def test_bad_input_is_named(make_agent, cast):
    cast.script("planner", submit(task("a"), task("第 二")))
    agent = await make_agent(answers="yes")
    assert "has no plan" in await node(agent, "")
    await agent.send("Go.", "plan")
    assert "2 of 2 tasks done" in await node(agent, "")
    assert "Brief 第 二." in await node(agent, "show 第 二")
    assert "no task 'b'" in await node(agent, "skip b")
    assert "Say which task" in await node(agent, "retry")
    assert "nothing to cancel" in await node(agent, "cancel a")
    assert "done already" in await node(agent, "skip a")
    await agent.clear()
    assert "has no plan" in await node(agent, "a")
