"""An answer on the full screen is to the question that the user saw, and changes nothing else."""

import asyncio

import pytest
from textual.events import MouseDown, MouseUp

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import TAKE_ALL, Answer, Approval, Confirm, Extra, PlanReview
from jace.agent_core.events.tasks import Task
from support.screen import QUICK, using


def approval(subject, **display):
    shown = Display(verb="Commit", subject=subject, body="a.py", **display)
    return Approval(call_id=subject, tool="git_commit", arguments={}, risk="medium", display=shown)


@pytest.mark.parametrize(
    "question",
    [
        approval("The matter"),
        Confirm(topic="undo", title="The matter"),
        PlanReview(goal="A plan", tasks=(Task(id="1", title="The matter"),)),
    ],
    ids=lambda question: type(question).__name__,
)
async def test_shift_tab_in_a_question_leaves_the_mode(make_agent, question):
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent) as user:
        asking = asyncio.create_task(agent.ask(question))
        await user.is_asked("The matter")
        user.press("shift+tab", "shift+tab")
        await user.sees("Answer first")
        user.press("enter")
        assert (await asking).choice == "yes"
    assert agent.policy.mode == "ask"


async def test_the_second_click_of_a_double_click_does_not_answer_the_next_question(make_agent):
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent) as user:

        async def click():
            y, line = next((y, line) for y, line in enumerate(user.text.split("\n")) if "y Approve" in line)
            for kind in (MouseDown, MouseUp):
                await user.app.on_event(kind(None, line.index("Approve"), y, 0, 0, 1, False, False, False))
            await user.pilot.pause()

        with agent.events() as events:
            first, second = (asyncio.create_task(agent.ask(approval(name))) for name in ("first", "second"))
            await user.is_asked("first?")
            asked = [event.id for event in events.ready() if isinstance(event, QuestionAsked)]
        await user.pilot.pause()
        user.app.questions._answer_delay = 600
        await click()
        assert (await first).choice == "yes"
        await user.sees("second?")
        user.app.questions.modal.add_class("-armed")  # Its buttons show, as they do before a slow second click.
        await user.sees("y Approve")
        await click()
        await user.pilot.pause()
        assert agent.is_open(asked[1])
        second.cancel()


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (approval("Saved by you", take_all={"all": True}), Answer(choice="modify", data={"all": True})),
        (Confirm(topic="undo", title="Undo?", extra=Extra(title="Saved by you")), TAKE_ALL),
    ],
    ids=["approval", "confirm"],
)
async def test_t_takes_what_is_listed_apart(make_agent, question, answer):
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent) as user:
        asking = asyncio.create_task(agent.ask(question))
        await user.is_asked("Saved by you", "t Take all")
        user.type("t")
        assert await asking == answer
