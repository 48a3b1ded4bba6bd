"""The review of a plan on the full screen, by keys alone and by mouse alone."""

import asyncio

import pytest

from jace.agent_core.events.questions import PlanReview
from jace.agent_core.events.tasks import Task
from support.plans import Cast, board, submit, task
from support.runs import said
from support.screen import QUICK, using

DIAMOND = (task("1"), task("2", "1", check="true # [b]x"), task("3", "1"), task("4", "2", "3"))
EDITED = [
    ("1", "Title 1", ()),
    ("2", "Title 2 中文", ("1",)),
    ("4", "Title 4", ("2", "1")),
    ("5", "Docs", ("4", "2")),
]


@pytest.fixture
def cast(server):
    return Cast(server)


def graph(agent):
    return [(name, node.task.title, node.task.depends_on) for name, node in board(agent).nodes.items()]


async def letter(user, key, *texts):
    user.type(key)
    await user.sees(*texts)


async def test_a_plan_is_edited_and_run_by_keys_alone(make_agent, cast):
    cast.script("planner", submit(*DIAMOND))
    agent = await make_agent(QUICK | {"permissions.mode": "auto"}, answers="ask")
    async with using(agent) as user:
        await user.submit("/plan Add coupons")
        await user.is_asked("Run this plan?", "$ true # [b]x", "after 2, 3")
        assert "Brief 1." not in user.text
        user.press("ctrl+o")
        await user.sees("Brief 1.")
        user.press("escape")
        await user.sees_no("Brief 1.")
        user.press("up", "left", "down")
        await user.sees("› ├─· 2")

        await letter(user, "e", "Worktree")
        user.type(" 中文")
        await user.sees("Title 2 中文")
        for _ in ("Worktree", "Type"):
            before = user.app.focused
            user.press("shift+tab")
            await user.until(lambda before=before: user.app.focused is not before)
        user.press("left", "enter")
        await user.sees("edited", "› ├─· 2 Title 2 中文")
        user.press("down", "delete")
        await user.sees("after 2, 1")
        await letter(user, "a", "Task 5")
        user.press("enter")
        await user.sees("A task needs a title.")
        user.type("Docs\r")
        await user.sees("5 Docs")
        await letter(user, "l", "What must finish before 5?")
        user.press("up", "up", "space", "enter")
        await user.sees("after 4, 2", "Add instructions")
        user.press("home")
        await letter(user, "l", "What must finish before 1?")
        user.press("end", "space")
        await user.sees("That would make a cycle: 1 →")
        user.press("escape")
        await user.sees("Add instructions")
        assert board(agent) is None
        user.press("enter")
        await user.until(lambda: board(agent) and not agent.busy)
    assert graph(agent) == EDITED
    assert (board(agent).status, board(agent).nodes["2"].task.type, agent.policy.mode) == ("success", "read", "auto")


async def test_a_plan_is_edited_replanned_and_run_by_mouse_alone(make_agent, cast):
    cast.script("planner", submit(task("old")), submit(*DIAMOND))
    agent = await make_agent(QUICK | {"permissions.mode": "auto"}, answers="ask")
    async with using(agent) as user:
        agent.submit("Add coupons", mode="plan")
        await user.is_asked("Title old")
        await user.click("Delete")
        await user.sees("only task left")
        await user.click("Add instructions")
        user.paste("Use four tasks")
        await user.sees("Use four tasks")
        await user.click("Replan")
        await user.is_asked("Title 4")
        assert "Use four tasks" in said(cast.requests["planner"][1])

        await user.click("Expand")
        await user.sees("Brief 1.")
        await user.click("Fold")
        await user.sees_no("Brief 1.")
        await user.click("Title 2")
        await user.click("Edit")
        user.paste(" 中文")
        await user.click("analysis")
        await user.click("Save")
        for text in ("Title 4", "Delete", "Undo", "Delete", "a Add"):
            await user.click(text)
        user.paste("Docs")
        for text in ("Save", "Link", "Title 2", "Done", "enter Run"):
            await user.click(text)
        await user.until(lambda: board(agent) and not agent.busy)
    assert graph(agent) == EDITED
    assert board(agent).nodes["2"].task.type == "analysis"


async def test_words_typed_for_the_prompt_answer_nothing_and_esc_cancels(make_agent):
    agent = await make_agent(QUICK, answers="ask")
    tasks = tuple(Task(id=f"t{n}", title=f"Step {n}", depends_on=(f"t{n - 1}",) * bool(n)) for n in range(200))
    async with using(agent) as user:
        asking = asyncio.create_task(
            agent.ask(PlanReview(goal="Long", tasks=tasks, finished=("t0",), reason="t9 broke"))
        )
        await user.is_asked("Run the rest of this plan?", "t9 broke", "more lines", "› └─· t1")
        user.press("up", "delete")
        await user.sees("Task t0 is finished")
        user.press("end")
        await user.sees("t199 Step 199", "after t198")
        user.type("did it")
        await user.until(lambda: user.app.prompt.text == "did it")
        await user.is_asked("200 tasks")
        assert not asking.done()
        user.press("escape")
        answer = await asking
    assert (answer.choice, answer.by) == ("no", "user")
