"""A yes holds for the change that was shown, also when the files change before it is given."""

import asyncio

import pytest

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer
from support.runs import until
from support.tool_calls import Hands


@pytest.mark.parametrize(("saved", "asked_again"), [("my phone\none\n", True), ("my notes\none\n", False)])
async def test_an_edit_is_asked_about_again_only_if_it_would_change_other_lines(
    make_agent, server, project, saved, asked_again
):
    (file := project / "a.txt").write_text("one\n")
    agent = await make_agent(answers="ask")
    with agent.events() as events:
        edit = Hands(agent, server).edit_file(path="a.txt", old_string="one", new_string="two", replace_all=True)
        editing = asyncio.create_task(edit)
        editing.add_done_callback(lambda _: events.close())
        asked = await until(events, QuestionAsked)
        file.write_text(saved)
        agent.answer(asked.id, Answer(choice="yes"))
        if asked_again:
            asked = await until(events, QuestionAsked)
            assert "has changed" in asked.question.reason and "+my phtwo" in asked.question.display.body
            agent.answer(asked.id, Answer(choice="no"))
        await editing
    assert file.read_text() == (saved if asked_again else "my notes\ntwo\n")
