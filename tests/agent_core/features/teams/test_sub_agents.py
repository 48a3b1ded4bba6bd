import asyncio

from PIL import Image

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.board import AgentEnded, AgentStarted
from support.commands import until
from support.model_server import Fail, Say, call
from support.plans import held, write
from support.runs import results, said, stored, tool
from support.teams import does, offered


def children(*names, **arguments):
    return Say(calls=[call("sub_agent", task=f"Job: {name}", id=name, **arguments) for name in names])


async def test_a_child_has_a_fresh_context_and_only_its_answer_comes_back(make_agent, cast, project):
    (project / "a.txt").write_text("contents")
    cast.script("main", children("look", tools=["read_file", "sub_agent"]), "Done.")
    cast.script("look", Say(calls=[call("read_file", path="a.txt"), call("sub_agent", task="Job: deeper")]), "Found.")
    agent = await make_agent()
    summary = await agent.send("A private word.")
    first, second = cast.requests["look"]
    assert ("A private word." in said(first), offered(first)) == (False, {"read_file"})
    assert "contents" in results(second)[0]
    assert "no tool named 'sub_agent'" in results(second)[1]
    assert (results(cast.requests["main"][-1]), summary.sub_agents, summary.steps) == (["Found."], 1, 4)
    assert [event.agent_id for event in stored(agent, AgentStarted | AgentEnded)] == ["main/look"] * 2


async def test_children_that_read_run_together_and_outlast_the_timeout_for_reads(make_agent, cast):
    both = asyncio.Barrier(2)

    async def meet(_):
        await both.wait()
        return "met"

    slow = Say("Slowly, slowly.", delay=0.15)
    cast.script("main", children("a", "b"), "Done.")
    for name in "ab":
        cast.script(name, does("meet"), slow)
    agent = await make_agent({"tools.read_timeout": 0.2}, tools=[tool("meet", meet, waits=True)])
    await agent.send("Go.")
    assert results(cast.requests["main"][-1]) == [slow.text] * 2


async def test_children_change_things_in_the_order_of_their_calls(make_agent, cast, project):
    first = held(calls=[call("write_file", path="a.txt", content="a")])
    cast.script("main", children("a", "b"), "Done.")
    cast.script("a", first)
    cast.script("b", does("execute_command", command="cp a.txt b.txt"))
    agent = await make_agent(answers="yes")
    turn = asyncio.create_task(agent.send("Go."))
    await until(lambda: any(event.agent_id == "main/b" for event in stored(agent, ev.AssistantMessage)))
    first.hold.set()
    await turn
    assert (project / "b.txt").read_text() == "a"


async def test_a_childs_write_passes_the_gate(make_agent, cast, project):
    cast.script("main", children("a"), "Done.")
    cast.script("a", write("a.txt", "a"))
    agent = await make_agent()
    await agent.send("Go.")
    assert not (project / "a.txt").exists()
    assert [event.agent_id for event in stored(agent, ev.QuestionAsked)] == ["main/a"]


async def test_failures_and_limits_are_results_for_the_parent(make_agent, cast):
    cast.script("main", children("a"), children("b", max_steps=1), children("c", tools=["nope"]), children(*"defg"))
    cast.script("a", Fail(400, "Bad request."))
    cast.script("b", does("list_dir"))
    agent = await make_agent()
    assert (await agent.send("Go.")).status == "success"
    a, b, c, *rest, sixth = results(cast.requests["main"][-1])
    assert ("Bad request." in a, "limit of 1 step" in b, "no tool nope" in c) == (True, True, True)
    assert (rest, "5 sub-agents a turn" in sixth) == (["Result d.", "Result e.", "Result f."], True)

    cast.script("main", children("h"))
    await agent.send("A new turn.")
    assert results(cast.requests["main"][-1])[-1] == "Result h."


async def test_a_cancel_stops_parent_and_children(make_agent, cast):
    cast.script("main", children("a", "b"))
    cast.script("a", held())
    cast.script("b", held())
    agent = await make_agent()
    turn = asyncio.create_task(agent.send("Go."))
    await until(lambda: cast.requests["a"] and cast.requests["b"])
    agent.cancel()
    assert (await turn).status == "cancelled"
    assert [event.status for event in stored(agent, AgentEnded | ev.ToolFinished)] == ["cancelled"] * 4


async def test_a_child_works_in_its_parents_folder_and_sees_the_users_image(make_agent, cast, repo):
    Image.new("RGB", (8, 8)).save(repo / "shot.png")
    cast.script("main", does("spawn_teammate", name="ann", role="coder", task="Delegate.", worktree=True))
    cast.script("ann", children("a"))
    cast.script("a", does("execute_command", command="pwd"))
    await (await make_agent(answers="yes")).send("Match @shot.png")
    assert "/worktrees/" in results(cast.requests["a"][-1])[0]
    assert "data:image/png" in said(cast.requests["a"][0])


async def test_a_child_gets_only_its_own_task_when_a_call_id_comes_again_after_a_clear(make_agent, cast):
    agent = await make_agent()
    for name in ("first", "second"):
        cast.script("main", Say(calls=[call("sub_agent", task=f"Job: {name}", id="call_0")]), "Done.")
        await agent.send("Go.")
        await run_command(agent, "/clear")
    (request,) = cast.requests["second"]
    assert "Job: first" not in said(request)
