import asyncio
import json

import msgspec
import pytest
from PIL import Image

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.board import AgentEnded, AgentStarted
from support.model_server import Say, call
from support.plans import board, reply, states, submit, task, write
from support.runs import results, said, stored


def tool_names(request):
    return {tool["function"]["name"] for tool in request["tools"]}


async def test_the_planner_can_only_read_and_alone_has_submit_plan(make_agent, cast, project):
    (project / "a.txt").write_text("apples")
    looks = [call("execute_command", command="cat a.txt"), call("execute_command", command="touch b.txt")]
    cast.script("planner", Say(calls=[*looks, call("write_file", path="c.txt", content="c")]), submit(task("a")))
    agent = await make_agent(answers="yes")
    summary = await agent.send("Count the fruit.", "plan")
    await agent.send("Thanks.")

    read, touched, written = results(cast.requests["planner"][1])
    assert "apples" in read
    assert "may only read" in touched
    assert "no tool named" in written
    assert [path.name for path in project.iterdir()] == ["a.txt"]
    assert not tool_names(cast.requests["planner"][0]) & {"write_file", "edit_file", "execute_command"}
    planner, worker = (cast.requests[who][0]["messages"][0]["content"] for who in ("planner", "a"))
    assert all(words in worker and words not in planner for words in ("answer_if_pass", "After a change", "ask_user"))
    assert "submit_plan" not in json.dumps([cast.requests["a"], cast.requests["main"]])
    assert (summary.status, summary.answer, summary.steps) == ("success", "Result a.", 3)
    assert [event.role for event in stored(agent, AgentStarted)] == ["planner", "worker"]
    assert [event.status for event in stored(agent, AgentEnded)] == ["success", "success"]


@pytest.mark.parametrize(
    ("tasks", "named"),
    [
        ([task("a", "c"), task("b", "a"), task("c", "b"), task("d", "a")], "cycle: a -> c -> b -> a"),
        ([task("a", "a")], "cycle: a -> a"),
        ([task("a"), task("a")], "Repeated id: 'a'"),
        ([task(1), task("1")], "Repeated id: '1'"),
        ([task("a", "ghost")], "task 'a' depends on 'ghost'"),
        ([task("a", type="magic")], "tasks[0].type"),
        ([task(" ")], "an id of 1 to 64"),
        ([], "no tasks"),
    ],
)
async def test_a_fault_goes_back_to_the_planner_by_name(make_agent, cast, tasks, named):
    cast.script("planner", submit(*tasks), submit(task(1), task(2.0, 1, check=None)))
    agent = await make_agent(answers="yes")
    await agent.send("Go.", "plan")
    assert named in results(cast.requests["planner"][1])[0]
    assert states(agent) == {"1": "done", "2": "done"}


async def test_a_planner_that_keeps_failing_ends_the_turn(make_agent, cast):
    cast.script("planner", *[submit(task("a", f"ghost{n}")) for n in range(9)])
    summary = await (await make_agent(answers="yes")).send("Go.", "plan")
    assert (summary.status, len(cast.requests["planner"])) == ("failed", 4)
    assert "ghost3" in summary.reason


@pytest.mark.parametrize(
    "shape", ['{{"tasks": {}}}', "计划如下 {{x}}：\n```json\n{}\n```\nOK?", '{{"plan": {{"tasks": {}}}}}']
)
async def test_a_plan_in_plain_text_is_checked_and_accepted(make_agent, cast, shape):
    bad, good = [task("a", "ghost")], [task("a"), {"id": "b", "description": "写测试", "dependencies": ["a"]}]
    cast.script("planner", shape.format(json.dumps(bad)), shape.format(json.dumps(good)))
    agent = await make_agent(answers="yes")
    await agent.send("Go.", "plan")
    assert "Unknown dependency" in said(cast.requests["planner"][1])
    assert states(agent) == {"a": "done", "b": "done"}
    assert "Result a." in said(cast.requests["b"][0])


async def test_a_planner_that_only_talks_is_nudged_once(make_agent, cast):
    cast.script("planner", "Which file?", "I must know the file.")
    summary = await (await make_agent(answers="yes")).send("Go.", "plan")
    assert (summary.status, summary.answer) == ("failed", "I must know the file.")


async def test_with_nobody_to_review_nothing_runs_and_the_plan_is_shown(make_agent, cast):
    cast.script("planner", submit(task("a"), task("b", "a", check="make test")))
    summary = await (await make_agent()).send("Go.", "plan")
    assert (summary.status, set(cast.requests)) == ("failed", {"planner"})
    assert "[b] Title b (write, after a)" in summary.answer
    assert "make test" in summary.answer
    assert "--yes" in summary.reason


async def test_declining_runs_nothing(make_agent, cast):
    cast.script("planner", submit(task("a")))
    agent = await make_agent(answers="ask")
    summary, _ = await asyncio.gather(agent.send("Go.", "plan"), reply(agent, agent.events(), "no"))
    assert (summary.status, set(cast.requests), board(agent)) == ("cancelled", {"planner"}, None)


async def test_instructions_replan_and_edits_are_checked_before_they_run(make_agent, cast):
    cast.script("planner", submit(task("a")), submit(task("a"), task("b", "a")))
    agent = await make_agent(answers="ask")
    events, turn = agent.events(), asyncio.create_task(agent.send("Go.", "plan"))
    await reply(agent, events, "revise", text="Add tests.", data={"tasks": [task("a", title="By hand")]})
    second = await reply(agent, events, "yes", data={"tasks": [task("a", "b"), task("b", "a")]})
    edited = [*msgspec.to_builtins(second.tasks[:1]), task("c", "a", description="Mine.")]
    third = await reply(agent, events, "yes", data={"tasks": edited})

    assert (await turn).status == "success"
    assert all(words in said(cast.requests["planner"][1]) for words in ("Add tests.", "By hand"))
    assert "cycle" in third.reason
    assert third.tasks[0].depends_on == ("b",)
    assert states(agent) == {"a": "done", "c": "done"}
    assert "Mine." in said(cast.requests["c"][0])


async def test_all_modes_share_one_conversation(make_agent, cast, project):
    (project / "old.txt").write_text("older words")
    (project / "new.txt").write_text("newer words")
    cast.script("main", "Option two is a queue.")
    cast.script("planner", submit(task("a"), task("b")))
    cast.script("a", write("queue.py", "pass\n"), "Made queue.py.")
    agent = await make_agent(answers="yes")
    await agent.send("Never touch b.py. See @old.txt")
    await agent.send("Do option two, as in @new.txt", "plan")
    await agent.send("What did you do?")

    for who in ("planner", "a"):
        text = said(cast.requests[who][0])
        assert all(words in text for words in ("Never touch b.py", "Option two is a queue.", "older words"))
        assert text.count("newer words") == text.count("Do option two") == 1
    before, after = cast.requests["main"]
    assert after["messages"][: len(before["messages"])] == before["messages"]
    assert after["messages"][-2]["role"] == "assistant"
    assert "Made queue.py." in after["messages"][-2]["content"]


async def test_images_of_this_message_and_earlier_ones_reach_the_planner_and_the_tasks(make_agent, cast, project):
    for colour in ("red", "blue"):
        Image.new("RGB", (40, 40), colour).save(project / f"{colour}.png")
    cast.script("planner", submit(task("a")))
    agent = await make_agent({"models.scripted.vision": True}, answers="yes")
    await agent.send("It looks like @red.png")
    await agent.send("Make it look like @blue.png", "plan")
    assert [json.dumps(cast.requests[who]).count("data:image/") for who in ("planner", "a")] == [2, 2]


async def test_a_long_conversation_is_retold_within_its_room(make_agent, cast):
    cast.script("main", *[f"Reply {number}. " + "很长的回答" * 400 for number in range(4)])
    cast.script("planner", submit(task("a")))
    agent = await make_agent({"plans.background_tokens": 600}, answers="yes")
    for number in range(4):
        await agent.send(f"Rule {number}.")
    await agent.send("Go.", "plan")
    text = said(cast.requests["planner"][0])
    assert all(words in text for words in ("Rule 0.", "Rule 3.", "Reply 3."))
    assert text.count("很长的回答") < 120


async def test_what_a_model_writes_in_a_task_attaches_no_file(make_agent, cast, project):
    (project / "notes.txt").write_text("private words")
    cast.script("planner", submit(task("a", description="See @notes.txt")))
    await (await make_agent(answers="yes")).send("Go.", "plan")
    assert "private words" not in said(cast.requests["a"][0])


async def test_a_task_runs_one_turn_in_plan_mode_and_the_bare_command_stays(make_agent, cast):
    cast.script("planner", submit(task("a")), submit(task("b")))
    agent = await make_agent(answers="yes")
    once = await run_command(agent, "/plan 重构 cart.py")
    await agent.send(once.prompt, once.mode)
    await agent.send("Two.")
    await run_command(agent, "/plan")
    await agent.send("Three.")
    await run_command(agent, "/react")
    await agent.send("Four.")
    assert [event.mode for event in stored(agent, ev.TurnStarted)] == ["plan", "react", "plan", "react"]
    assert "no unfinished plan" in (await run_command(agent, "/plan resume")).report.text


async def test_a_worker_gets_the_users_words_and_recalls_the_rest(make_agent, cast, project):
    (project / "notes.txt").write_text("The port is 8123.")
    agent = await make_agent(answers="yes")
    cast.script("main", Say(calls=[call("read_file", path="notes.txt")]), "I suggest a proxy.")
    await agent.send("Never touch the database.")
    cast.script("planner", submit(task("a")))
    cast.script("a", Say(calls=[call("recall", query="port")]))
    await agent.send("Do it.", mode="plan")
    assert "8123" in said(cast.requests["planner"][0])
    first, second = map(said, cast.requests["a"])
    assert "Never touch the database." in first and "8123" not in first
    assert "The port is 8123." in second


@pytest.mark.parametrize(("more", "state"), [([], "done"), ([call("submit_result", status="failed")], "failed")])
async def test_a_worker_may_end_with_its_test_unless_it_reports_a_failure(make_agent, cast, more, state):
    cast.script("planner", submit(task("a")))
    check = call("execute_command", command="true", answer_if_pass="Fixed.")
    cast.script("a", Say(calls=[call("write_file", path="a.py", content=""), *more, check]))
    agent = await make_agent({"plans.replans": 0}, answers="yes")
    await agent.send("Fix it.", "plan")
    assert (states(agent), len(cast.requests["a"])) == ({"a": state}, 1)
