"""What is billed, how it adds up, and why a request missed the cache."""

import asyncio
import json
import shutil
from functools import reduce

import pytest
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.events.ledger import Bill
from jace.agent_core.events.messages import Usage
from jace.agent_core.events.plain_text import summary_line
from jace.agent_core.features.ledger.account import Account
from support.bills import PRICED, billed, printed, rows
from support.model_server import Raw, Say, call, chunk
from support.runs import stored, until


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}},
        {"prompt_tokens": 1000, "prompt_cache_hit_tokens": 900, "prompt_cache_miss_tokens": 100},
        {"prompt_tokens": 1000, "cached_tokens": 900},
        {"input_tokens": 100, "cache_read_input_tokens": 900},
    ],
)
async def test_cached_tokens_are_billed_at_the_cache_price_in_every_format(make_agent, server, usage):
    server.script(Say("Hi", usage=usage))
    agent = await make_agent(PRICED)
    await agent.send("hi")

    (row,) = await rows(agent, "/cost models")
    assert (row["Input"], row["Cached"], row["Cost"]) == ("1.0K", "900", "$0.19")


async def test_a_retry_a_sub_agent_a_fork_and_an_unpriced_model_are_all_in_the_ledger(make_agent, server):
    broken = Raw([chunk(content="Hal"), {"choices": [], "usage": {"prompt_tokens": 1000}}], done=False, cut=True)
    server.script(broken, billed("One. " * 500), billed(), billed(), billed("A summary."), billed())
    agent = await make_agent(PRICED)
    await agent.send("first")
    await agent.send("second")
    await agent.runner.deliver(ev.UserMessage(text="look"), "scout")
    await agent.runner.run(Assignment(agent_id="scout"))
    await printed(agent, "/compress full")
    agent.configure(agent.config, "other")
    await agent.send("third")

    by_agent = {row["Agent"]: (row["Requests"], row["Cost"]) for row in await rows(agent, "/cost agents")}
    assert by_agent == {"main": ("4", "$3.00 + unknown"), "scout": ("1", "$1.00"), "summary forks": ("1", "$1.00")}
    assert [row["Cost"] for row in await rows(agent, "/cost models")] == ["$5.00", "unknown"]
    assert [row["Note"] for row in await rows(agent, "/cost turn 1")] == ["It failed and was sent again.", ""]
    assert "Price unknown: 127.0.0.1/other. /cost price" in await printed(agent, "/cost")


async def test_a_price_can_be_set_and_currencies_are_never_added_up(make_agent, server):
    server.default = billed()
    agent = await make_agent()
    for line in ("/cost price 1000 0", "/cost price 7000 0 cny"):
        assert "saved" in await printed(agent, line)
        await agent.send("hi")
    await agent.close()

    agent = await make_agent(resume="latest")
    await agent.send("hi")
    assert (await rows(agent, "/cost"))[0]["Cost"] == "$1.00 + ¥14.00"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("price 1", "two to four prices"),
        ("price a b c", "two to four prices"),
        ("price -1 2", "input_price"),
        ("price nan 2", "input_price"),
        ("turn 7", "No request belongs to the turn 7"),
        ("session ../x", "No session"),
        ("session", "No session"),
        ("yesterday", "/cost takes"),
    ],
)
async def test_bad_arguments_are_named(make_agent, arguments, problem):
    assert problem in await printed(await make_agent(), f"/cost {arguments}")


async def test_the_project_keeps_the_cost_of_a_deleted_session_and_of_no_other_project(make_agent, server, tmp_path):
    server.default = billed()
    agents = [await make_agent(PRICED) for _ in range(3)]
    await asyncio.gather(*(agent.send("hi") for agent in agents))
    for agent in agents:
        await agent.close()
    gone, kept = agents[0].session_id, agents[1].session_id
    shutil.rmtree(agents[0].runner.log.folder)

    agent = await make_agent()
    project = {row["Session"]: (row["Cost"], row["Note"]) for row in await rows(agent, "/cost project")}
    assert (project["All of 3 sessions"], project[gone]) == (("$3.00", ""), ("$1.00", "Deleted."))
    assert "only its totals" in await printed(agent, f"/cost session {gone}")
    assert [row["Turn"] for row in await rows(agent, f"/cost session {kept}")] == ["1 hi"]
    async with Agent(tmp_path) as elsewhere:
        assert await rows(elsewhere, "/cost project") == []


async def test_a_newer_or_damaged_ledger_file_is_named_and_left_alone(make_agent, server):
    server.default = billed()
    agent = await make_agent(PRICED)
    await agent.send("hi")
    await agent.close()
    (page,) = agent.config.folder("state").glob("ledger/*/*.json")
    page.write_text(newer := json.dumps({"version": 99}))
    page.with_name("torn.json").write_text('{"version": 1, "models": 3}')

    agent = await make_agent(PRICED, resume="latest")
    await agent.send("hi")
    text = await printed(agent, "/cost project")
    await agent.close()
    assert all(part in text for part in ("$2.00", "version 99", "torn.json is damaged"))
    assert page.read_text() == newer
    assert sum("not being added" in notice.text for notice in stored(agent, ev.Notice)) == 1


async def test_inherited_requests_are_not_counted_again_and_rewound_ones_still_are(make_agent, server):
    server.default = billed()
    agent = await make_agent(PRICED)
    await agent.send("inherited")
    await printed(agent, "/session fork")
    await agent.send("taken back")
    await agent.rewind(2)

    assert [(row["Turn"], row["Cost"]) for row in await rows(agent, "/cost turns")] == [
        ("2 (rewound) taken back", "$1.00")
    ]
    assert [row["Cost"] for row in await rows(agent, "/cost project")] == ["$2.00", "$2.00", "$1.00", "$1.00"]


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda agent: printed(agent, "/compress micro"), "Old results were masked"),
        (lambda agent: printed(agent, "/compress full"), "The conversation was compressed"),
        (lambda agent: printed(agent, f"/context drop {stored(agent, ev.ToolFinished)[0].seq}"), "You dropped an item"),
        (lambda agent: agent.clear(), "The conversation was cleared"),
        (lambda agent: agent.rewind(2), "The conversation was rewound"),
        (lambda agent: printed(agent, "/model other"), "The model changed to 127.0.0.1/other"),
    ],
)
async def test_a_miss_that_jace_made_names_its_cause(make_agent, server, project, act, cause):
    (project / "a.txt").write_text("some words\n" * 900)
    server.script(billed("", 2000, calls=[call("read_file", path="a.txt")]), billed(read=5000, cached=2000))
    server.default = billed(read=5000, cached=5000)
    agent = await make_agent(answers="yes")
    await agent.send("read it")
    await agent.send("thanks")
    assert await rows(agent, "/cost misses") == []

    await act(agent)
    server.script(billed(read=3000, cached=1000))
    await agent.send("go on")
    await agent.send("and on")
    (miss,) = await rows(agent, "/cost misses")
    assert miss["Note"] == f"Cache miss by Jace, up to 2.0K tokens: {cause}."


async def test_the_providers_own_misses_are_told_apart(make_agent, server):
    server.script(*(billed(read=5000, cached=cached) for cached in (0, 0, 5000, 0, 0)))
    agent = await make_agent()
    for _ in range(5):
        await agent.send("hi")
    *early, last = stored(agent, ev.Spent)

    misses = [line.miss for line in Account([*early, replace(last, time=last.time + 600)]).lines if line.miss]
    assert [(miss.cause, miss.by_jace) for miss in misses] == [
        ("The provider reported no cache", False),
        ("The provider lost it", False),
        ("The cache expired in a pause", False),
    ]


async def test_the_line_after_a_turn_has_every_figure_and_owns_up_to_an_unknown_part(make_agent, server):
    agent = await make_agent(PRICED)
    server.script(billed("", calls=[call("list_dir")]), billed(read=20_000, cached=1000, wrote=5))
    events = agent.events()
    turn = asyncio.create_task(agent.send("look"))
    await until(events, ev.Spent)
    agent.emit(ev.Spent(model="unpriced", platform="p", usage=Usage(), cost=None, agent_id="scout"))

    line = summary_line(await turn)
    assert all(part in line for part in ("21K in (1.0K cached)", "5 out", "context 10%", "$20.11 + unknown")), line


async def test_a_new_price_applies_to_that_models_earlier_requests_that_had_none(make_agent, server):
    server.default = billed()
    agent = await make_agent({"models.other.context_window": 50_000})
    first = agent.endpoint.name
    for name in (first, "other", first):
        agent.configure(agent.config, name)
        await agent.send("hi")
    assert "2 earlier requests" in await printed(agent, "/cost price 1000 0")
    assert "earlier" not in await printed(agent, "/cost price 5000 0")
    assert reduce(Bill.plus, agent.stored(), Bill()).amount == "$2.00 + unknown"
    agent.configure(agent.config, "other")
    await printed(agent, "/cost price 3000 0")
    await agent.close()

    agent = await make_agent()
    assert "$5.00" in (listed := await printed(agent, "/sessions")) and "unknown" not in listed
    assert "$5.00" in (project := await printed(agent, "/cost project")) and "unknown" not in project
    await agent.close()
    agent = await make_agent(resume="latest")
    assert [row["Cost"] for row in await rows(agent, "/cost models")] == ["$2.00", "$3.00"]
