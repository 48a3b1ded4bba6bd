"""The spending cap."""

import asyncio

import pytest

from jace.agent_core import events as ev
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.events.questions import Answer
from support.bills import PRICED, billed, printed
from support.model_server import call
from support.runs import jace, stored, until

CAPPED = {**PRICED, "limits.max_cost": 1.5}


@pytest.fixture(autouse=True)
def a_dollar_a_request(server):
    server.default = billed()


async def test_it_pauses_before_the_next_request_and_a_yes_allows_as_much_again(make_agent, server):
    agent = await make_agent(CAPPED, answers="yes-or-ask")
    events = agent.events()
    for choice, requests, status in (("yes", 2, "success"), ("no", 4, "failed")):
        while len(server.requests) < requests:
            await agent.send("hi")
        turn = asyncio.create_task(agent.send("more"))
        asked = await until(events, ev.QuestionAsked)
        assert (asked.question.topic, len(server.requests)) == ("spending", requests)
        agent.answer(asked.id, Answer(choice=choice))
        assert (await turn).status == status

    assert "cap of $3.50: this run of Jace has spent $4.00" in turn.result().reason
    assert len(server.requests) == 4


@pytest.mark.parametrize(("choice", "status"), [("yes", "success"), ("no", "failed")])
async def test_parallel_agents_share_one_question(make_agent, server, choice, status):
    agent = await make_agent({**PRICED, "limits.max_cost": 10}, answers="ask")
    server.script(billed(read=10_000))
    await agent.send("hi")
    events, names = agent.events(), ("a", "b", "c")
    for name in names:
        await agent.runner.deliver(ev.UserMessage(text="work"), name)
    work = asyncio.gather(*(agent.runner.run(Assignment(agent_id=name)) for name in names))
    agent.answer((await until(events, ev.QuestionAsked)).id, Answer(choice=choice))

    assert [ending.status for ending in await work] == [status] * 3
    assert len(stored(agent, ev.QuestionAsked)) == 1


async def test_it_holds_for_a_fork_and_a_new_session_and_starts_afresh_with_a_new_run(make_agent, server):
    agent = await make_agent(CAPPED, answers="yes")
    await agent.send("one " * 500)
    await agent.send("two")
    first = agent.session_id
    assert "spending cap" in await printed(agent, "/compress full")
    await agent.switch(None)
    assert "spending cap" in (await agent.send("three")).reason
    assert len(server.requests) == 2

    assert (await (await make_agent(CAPPED, resume=first)).send("three")).status == "success"


def test_headless_stops_and_says_why_even_with_yes(server, project):
    server.default = billed("", calls=[call("list_dir")])
    assert jace(project, "-p", "/cost price 1000 0").returncode == 0
    done = jace(project, "-p", "go", "--yes", "--max-cost", "1.5")

    assert (done.returncode, len(server.requests)) == (1, 2)
    assert "Stopped at the spending cap of $1.50" in done.stderr
    assert "$2.00" in jace(project, "-p", "/cost").stdout
