"""A running plan on the full screen: the tree, the strip, the drawer and the transcript."""

import asyncio

import pytest
from msgspec.structs import replace

from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import Approval
from support.model_server import Fail, Say, call
from support.plans import Cast, held, states, submit, task, write
from support.screen import QUICK, using

WIDE = (130, 40)


@pytest.fixture
def cast(server):
    return Cast(server)


async def test_tasks_are_watched_and_operated_in_the_tree(make_agent, cast, project):
    cast.script("planner", submit(task("a"), task("b", "a"), task("c", "a"), task("d", "b", "c")))
    cast.script("a", write("a.txt", "from a\n"))
    cast.script("b", held("Halfway through b."))
    cast.script("c", held(), held())
    agent = await make_agent(QUICK | {"permissions.mode": "auto"}, answers="ask")
    async with using(agent) as user:
        await user.submit("/plan Go")
        await user.is_asked("Run this plan?")
        user.press("enter")
        await user.sees("Plan 1/4 · 2 at work", "worker b  writing", "worker c  writing", "✓ a Title a  done")
        assert "a.txt" not in user.text, "a worker's steps stay out of the main transcript"

        await user.click("f5 tree")
        await user.sees("› ├─◐ b Title b", "after b, c", "running")
        user.press("enter")
        await user.sees("Task b: Title b", "Halfway through b.")
        user.press("escape")
        await user.sees("Revert")
        user.type("s")
        await user.sees("↷ b Title b")
        await user.click("c Title c")
        await user.click("Cancel")
        await user.until(lambda: not agent.busy)
        await user.sees("⊘ c Title c", "■ d Title d")
        await user.click("Retry")
        await user.sees("◐ c Title c", "attempt 2")
        user.type("s")
        await user.sees("4/4")

        user.press("home")
        user.type("d")
        await user.sees("Changes of task a", "from a")
        user.press("escape")
        await user.click("Revert")
        await user.is_asked("a.txt")
        user.press("enter")
        await user.sees("› ↶ a Title a")
    assert not (project / "a.txt").exists()
    assert list(states(agent).values()) == ["reverted", "skipped", "skipped", "done"]


async def test_an_approval_names_its_agent_and_the_drawer_follows_each(make_agent, cast):
    cast.script("planner", submit(task("a"), task("b")))
    cast.script("a", first := held("Before the write.", write("a.txt", "x").calls), "After the write.")
    cast.script("b", held("Words of b."))
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent, WIDE) as user:
        await user.submit("/plan Go")
        await user.is_asked("Run this plan?")
        user.press("enter")
        await user.sees("Plan  0/2", "worker a  writing", "worker b  writing", "Ask for a change")
        await user.sees_no("Run this plan?")
        await user.click("worker b")
        await user.sees("✓ planner", "Words of b.")
        user.press("left")
        await user.sees("Before the write.")
        first.hold.set()
        await user.sees("worker a waits for your answer")
        await user.click("Close")
        await user.is_asked("worker a asks:", "Waiting for you")
        user.press("enter")
        await user.sees("Plan  1/2")
        user.press("f6")
        await user.click("✓ worker a")
        await user.sees("Before the write.", "a.txt", "After the write.")


async def test_a_resumed_plan_looks_as_it_did_and_runs_no_timer(make_agent, cast):
    cast.script("planner", submit(task("a"), task("b", "a"), task("c", "b")))
    cast.script("b", Fail(400, "No luck."))
    agent = await make_agent({"plans.replans": 0}, answers="yes")
    async with using(agent, WIDE) as user:
        await agent.send("Go", "plan")
        await user.sees("Plan  1/3 · 1 failed", "✗ b Title b  failed", "No luck.", "/plan resume goes on")
        story = [line.partition("│")[0] for line in user.text.split("\n") if "Title" in line]
    await agent.close()
    async with using(await make_agent(resume="latest"), WIDE) as user:
        await user.sees("Plan  1/3 · 1 failed", *story)
        assert not user.app.agents.display
        user.press("f5")
        await user.sees("Why", "blocked")
        panes = (user.app.screen, user.app.agents, *user.app.view.sidebar.children)
        assert not [pane for pane in panes if getattr(pane, "_tick", None)]


async def test_a_to_do_list_shows_in_the_same_tree(make_agent, server):
    items = [{"title": "[b]One", "status": "done"}, {"title": "Two", "status": "in_progress"}]
    server.script(Say(calls=[call("todo", items=items)]), "Done.")
    agent = await make_agent()
    async with using(agent, WIDE) as user:
        await agent.send("Go")
        await user.sees("To-do  1/2", "✓ 1 [b]One", "◐ 2 Two")
        await user.click("1 [b]One")
        await user.sees("› ✓ 1 [b]One", "running")
        assert "Retry" not in user.text


async def test_a_teammate_that_was_killed_is_not_shown_at_work(make_agent, server):
    server.script("Hello.")
    agent = await make_agent()
    async with using(agent) as user:
        agent.emit(AgentStarted(name="艾达", role="teammate", agent_id="mate1-ada"))
        await agent.send("Go")
        await user.sees("Hello.", "1 at work", "艾达  thinking")
    await agent.close()
    async with using(await make_agent(resume="latest")) as user:
        await user.sees("艾达  started", "scripted")
        await user.sees_no("at work")


async def test_the_tree_covers_the_session_in_the_terminals_own_colours(make_agent, cast):
    cast.script("planner", submit(task("a")))
    agent = await make_agent({"ui.theme": "terminal"}, answers="yes")
    async with using(agent) as user:
        await agent.send("Go", "plan")
        await user.sees("Result a.")
        user.press("f5")
        await user.sees("v Revert")
        assert user.app.screen.styles.background.a == 1


@pytest.mark.parametrize("size", [(100, 30), (80, 24)])
async def test_an_approvals_answers_are_whole_under_a_list_of_workers(make_agent, cast, size):
    agent = await make_agent(QUICK, answers="ask")
    await agent.send("Go")
    shown = Display(verb="Write", subject="a.py", kind="code", body="line\n" * 60)
    one = Approval(call_id="1", tool="t", arguments={}, risk="medium", display=shown, rules=("edit_file(**)",))
    both = replace(one, offers_sandbox=True, following=(replace(one, call_id="2"),))
    async with using(agent, size) as user:
        for name in ("impl", "types", "docs", "tests"):
            agent.emit(AgentStarted(agent_id=name, role="teammate", name=name))
        asking = asyncio.create_task(agent.ask(both))
        await user.is_asked("Approve these 2 calls?")
        await user.pilot.wait_for_scheduled_animations()
        await user.sees("4 at work", "a Always", "b Sandbox", "╯", "esc stop")
        user.type("my draft")
        await user.sees("my draft")
        await user.pilot.wait_for_scheduled_animations()
        await user.sees("Approve these 2 calls?", "a Always", "b Sandbox", "my draft", "╯\n╭")
        asking.cancel()


async def test_an_instruction_to_the_planner_is_shown_and_tasks_keep_their_names(make_agent, cast):
    cast.script("planner", submit(task("impl")), submit(task("impl"), task("regression", "impl")))
    cast.script("impl", held())
    async with using(await make_agent(QUICK, answers="ask"), WIDE) as user:
        await user.submit("/plan Go")
        await user.is_asked("Run this plan?")
        user.type("i")
        await user.until(lambda: user.app.questions.modal.editing)
        user.type("Add [b]tests\r")
        await user.is_asked("You asked for a change: Add [b]tests", "Title regression")
        user.press("enter")
        await user.click("f5 tree")
        await user.sees("Revert", "◐ impl Title impl", "regression Title regression")
        user.press("escape")
        await user.sees(" s this turn")
