"""One spending cap covers a whole run, or the run does not start."""

import asyncio

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.background.queue_commands import QueueCommands
from jace.agent_core.features.background.worker import Worker
from jace.agent_core.features.ledger.cap import require_prices
from support.bills import billed, printed
from support.model_server import Fail, Say
from support.runs import jace
from support.serving import KEY, serving

MODELS = """
[models.scripted]
input_price = 1000
output_price = 1000
[models.yuan]
input_price = 1
output_price = 1
currency = "CNY"
[models.bare]
context_window = 100000
"""


@pytest.fixture(autouse=True)
def a_dollar_a_request(server, home):
    server.default = billed()
    (home / ".jace").mkdir()
    (home / ".jace/config.toml").write_text(MODELS)


@pytest.mark.parametrize("front_end", [["-p", "/plan go"], ["serve", "--port", "0"], ["acp"]])
def test_a_capped_run_of_a_model_without_a_price_does_not_start(server, project, front_end):
    done = jace(project, *front_end, "--max-cost", "1", "--model", "bare")
    assert (done.returncode, server.requests) == (2, [])
    assert "/cost price INPUT OUTPUT" in done.stderr


@pytest.mark.parametrize(("name", "words"), [("bare", "price of bare is unknown"), ("yuan", "priced in CNY")])
async def test_no_role_fallback_or_later_model_escapes_the_cap(make_config, make_agent, server, name, words):
    for setting in ({"roles.summariser": name}, {"fallbacks": [name]}):
        with pytest.raises(SettingsError, match=words):
            require_prices(make_config({"limits.max_cost": 9, **setting}))

    agent = await make_agent({"limits.max_cost": 9, "fallbacks": [name]})
    server.script(billed(), Fail(402))
    await agent.send("One")
    assert words in (await agent.send("Two")).reason
    await run_command(agent, f"/model {name}")
    assert words in (await agent.send("Three")).reason
    assert [request["model"] for request in server.requests] == ["scripted"] * 2

    await printed(agent, "/cost price 0 0 USD")
    assert (await agent.send("Four")).status == "success"


async def test_a_server_that_reports_no_usage_is_counted_by_estimate(make_agent, server):
    server.default = Say("Done.", usage=None)
    agent = await make_agent({"limits.max_cost": 0.5})
    await agent.send("One")
    await agent.clear()
    assert "spending cap" in (await agent.send("Two")).reason


async def test_server_threads_and_their_tasks_share_the_cap_even_when_they_start_together(make_config, server):
    config = make_config({"limits.max_cost": 0.5}, JACE_SERVER_KEY=KEY)
    async with serving(config) as api:
        chats = await asyncio.gather(*(api.chat("hi") for _ in range(3)))
        await api.chat("/task add hi", sessionId=chats[-1]["sessionId"])
        await asyncio.to_thread(Worker(config).drain)

    assert sorted(chat["status"] for chat in chats) == ["failed", "failed", "success"]
    assert "spending cap of $0.50" in Queue(config).get("b1").remarks
    assert len(server.requests) == 1


async def test_tasks_that_another_process_works_count_against_the_run_that_added_them(make_config, server, project):
    config = make_config({"limits.max_cost": 2.5})
    async with Agent(config) as agent:
        await agent.send("One")
        for _ in range(3):
            await printed(agent, "/task add hi")
        await asyncio.to_thread(jace, project, "task", "work")
        assert [task.state for task in Queue(config).listed()] == ["done", "done", "failed"]
        assert "has spent $3.00" in (await agent.send("Two")).reason

    QueueCommands(make_config({"limits.max_cost": 1})).resume("b3")
    await asyncio.to_thread(Worker(make_config()).drain)
    assert Queue(config).get("b3").state == "done"


def test_a_worker_at_its_cap_leaves_the_other_tasks_queued(make_config):
    for _ in range(2):
        QueueCommands(make_config()).add("hi")
    with pytest.raises(JaceError, match=r"Left b2 in the queue\. Stopped at the spending cap"):
        Worker(make_config({"limits.max_cost": 1})).drain()
    assert [task.state for task in Queue(make_config()).listed()] == ["done", "queued"]
