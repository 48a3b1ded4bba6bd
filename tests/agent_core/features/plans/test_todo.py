from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.features.plans.feature import Plans
from support.model_server import Say, call
from support.runs import said, stored


def todo(*statuses):
    return Say(calls=[call("todo", items=[{"title": f"步骤 {n}", "status": s} for n, s in enumerate(statuses)])])


def looks(number):
    return [Say(calls=[call("glob_files", pattern=f"*.{n}")]) for n in range(number)]


async def test_the_list_is_on_the_board_and_survives_a_restart(make_agent, server):
    server.script(todo("in_progress", "pending", "pending"), todo("completed", "in_progress"), "Done.")
    agent = await make_agent()
    await agent.send("Go.")
    await agent.close()
    board = (await make_agent(resume="latest")).feature(Plans).boards.current
    assert board.kind == "todo"
    assert [(node.task.title, node.state) for node in board.nodes.values()] == [
        ("步骤 0", "done"),
        ("步骤 1", "running"),
    ]
    assert "todo(items" in server.requests[0]["messages"][0]["content"]


async def test_it_reminds_after_three_steps_with_open_items_untouched(make_agent, server):
    server.script(todo("pending"), *looks(4), todo("done"), *looks(5)[1:], "Done.")
    agent = await make_agent({"limits.repeats": 9})
    await agent.send("Go.")
    assert ["[ ] 步骤 0" in said(request) for request in server.requests[3:5]] == [False, True]
    assert [event.topic for event in stored(agent, ev.Reminder)].count("todo") == 1


async def test_open_items_survive_a_useless_summary(make_agent, server):
    server.script(todo("done", "pending"), "Paused. " * 500, "Yes. " * 500, "A useless summary.", "Going on.")
    agent = await make_agent()
    await agent.send("Go.")
    await agent.send("Still there?")
    await run_command(agent, "/compress full")
    await agent.send("Go on.")
    assert "A useless summary." in said(server.requests[-1])
    assert "[x] 步骤 0\n[ ] 步骤 1" in said(server.requests[-1])
