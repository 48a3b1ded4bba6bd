import asyncio
import json

import pytest

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from support.plans import held, reply, states, submit, task, write
from support.runs import jace, said, start_jace, stored, wait_until


@pytest.fixture
def killed(cast, project):
    """A plan of three tasks in a row, killed during the second."""
    cast.script("planner", submit(task("a"), task("b", "a"), task("c", "b")))
    cast.script("a", write("a.txt", "a"), "Wrote a.txt.")
    cast.script("b", held())
    with start_jace(project, "-p", "/plan Build the shop.", "--yes") as process:
        wait_until(lambda: cast.requests["b"])
        process.kill()
    cast.requests.clear()


def test_a_killed_plan_resumes_without_its_finished_tasks(killed, cast, project):
    done = jace(project, "--continue", "-p", "/plan resume", "--yes", "--output", "json")
    assert (done.returncode, json.loads(done.stdout)["status"], set(cast.requests)) == (0, "success", {"b", "c"})
    assert "is unfinished: 1 of 3 tasks done" in done.stderr
    assert all(words in said(cast.requests["b"][0]) for words in ("Build the shop.", "Wrote a.txt.", "started before"))


async def test_the_next_message_first_offers_to_resume(killed, cast, make_agent):
    agent = await make_agent(resume="latest")
    await agent.send("Nobody can agree.")
    assert set(cast.requests) == {"main"}
    await agent.close()

    agent = await make_agent(resume="latest", answers="yes")
    assert (await agent.send("Go on.")).status == "success"
    assert (states(agent), set(cast.requests)) == (dict.fromkeys("abc", "done"), {"b", "c", "main"})
    assert "Result c." in said(cast.requests["main"][-1])


async def test_after_a_no_it_is_not_offered_again_and_can_still_be_resumed(killed, cast, make_agent):
    agent = await make_agent(resume="latest", answers="ask")
    await asyncio.gather(agent.send("Something else."), reply(agent, agent.events(), "no"))
    await agent.send("And more.")
    assert (len(stored(agent, ev.QuestionAsked)), set(cast.requests)) == (1, {"main"})
    assert "Wrote a.txt." in said(cast.requests["main"][0])

    outcome = await run_command(agent, "/plan resume")
    await agent.send(outcome.prompt, outcome.mode)
    assert (states(agent), set(cast.requests)) == (dict.fromkeys("abc", "done"), {"b", "c", "main"})
