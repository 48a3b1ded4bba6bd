"""`/context`: the gauge, its items, and pinning and dropping them."""

import asyncio

import pytest

from jace.agent_core import events as ev
from jace.agent_core.events.context import Compacted, Masked
from jace.agent_core.events.questions import Answer
from support.bills import PRICED, printed, rows
from support.habits import long_text
from support.model_server import Say, call
from support.runs import said, stored, until


def number(cell):
    return int(cell.lstrip("~").replace(",", ""))


@pytest.fixture
def after_reading(make_agent, server, project):
    """An agent that has read a small file and a large one, and their ids, the large one's first."""

    async def make(flags=PRICED, answers="yes"):
        (project / "small.txt").write_text("a needle\n" * 40)
        (project / "large.txt").write_text("much hay\n" * 600)
        server.script(Say(calls=[call("read_file", path=name) for name in ("small.txt", "large.txt")]))
        server.default = "Fine."
        agent = await make_agent(flags, answers=answers)
        await agent.send("read both")
        await agent.send("thanks")
        return agent, *(row["Id"] for row in await rows(agent, "/context results"))

    return make


async def test_before_the_first_turn_it_shows_what_the_first_request_will_hold(make_agent, server):
    agent = await make_agent()
    tools = await rows(agent, "/ctx tools")
    first = await printed(agent, "/context show s1")
    assert not stored(agent, ev.PromptSet)

    server.script("Hi")
    await agent.send("hi")
    assert {row["Id"] for row in tools} == {tool["function"]["name"] for tool in server.requests[0]["tools"]}
    assert first.partition("\n")[2] in said(server.requests[0])


async def test_the_categories_fill_the_window_and_open_into_items_by_size(after_reading):
    agent, _, small = await after_reading()
    sizes = {row["Category"]: number(row["Tokens"]) for row in await rows(agent, "/context")}
    items = await rows(agent, "/context results")

    assert (len(sizes), sum(sizes.values())) == (7, 200_000)
    assert [row["Item"] for row in items] == ["read_file large.txt", "read_file small.txt"]
    assert sum(number(row["Tokens"]) for row in items) == pytest.approx(sizes["Tool results"], abs=8)
    assert "a needle" in await printed(agent, f"/context show {small}")


async def test_the_gauge_shows_the_number_and_the_mark_that_trigger_compression(make_agent, server, monkeypatch):
    monkeypatch.setenv("JACE_CONTEXT_WINDOW", "32000")
    server.default = Say(long_text("word ", 3000), usage=None)
    agent = await make_agent({"context.summaries": False})
    while not (compacted := stored(agent, Compacted)):
        shown = await printed(agent, "/context")
        await agent.send("more")
    before = sum(number(line.split()[-2]) for line in shown.splitlines()[2:8])

    assert "by estimate" in shown
    assert "compression at 23,840" in shown
    assert 23_840 <= before <= compacted[0].before < before + 20
    assert 0 < number((await rows(agent, "/context"))[-1]["Tokens"]) < 32_000 - compacted[0].after


async def test_a_drop_shows_its_cache_cost_first_and_lasts(after_reading, make_agent, server):
    agent, large, _ = await after_reading(answers="ask")
    events = agent.events()
    for choice in ("no", "yes"):
        dropping = asyncio.create_task(printed(agent, f"/context drop {large}"))
        asked = await until(events, ev.QuestionAsked)
        assert "miss the cache once, for about $0.0" in asked.question.text
        assert not stored(agent, Masked)
        agent.answer(asked.id, Answer(choice=choice))
        await dropping
    await agent.close()

    await (await make_agent(resume="latest")).send("go on")
    assert "much hay" not in said(server.requests[-1])
    assert "a needle" in said(server.requests[-1])


async def test_a_short_message_can_be_dropped_too(after_reading, server):
    agent, *_ = await after_reading()
    await printed(agent, f"/context drop {stored(agent, ev.UserMessage)[-1].seq}")
    await agent.send("go on")
    assert "thanks" not in said(server.requests[-1])


async def test_with_nobody_to_ask_it_gives_the_cost_and_changes_nothing(after_reading):
    agent, large, _ = await after_reading({}, answers="no")
    text = await printed(agent, f"/context drop {large}")
    assert all(part in text for part in ("price that is unknown", "add --yes"))
    assert not stored(agent, Masked)


async def test_a_pin_outlasts_compression_and_can_still_be_taken_off(after_reading, server):
    agent, _, small = await after_reading()
    await printed(agent, f"/context pin {small}")
    await printed(agent, "/compress full")
    await agent.send("go on")
    assert "a needle" in said(server.requests[-1])
    assert "much hay" not in said(server.requests[-1])

    assert [row["Id"] for row in await rows(agent, "/context pinned")] == [small]
    assert "Unpin it" in await printed(agent, f"/context drop {small}")
    await printed(agent, f"/context unpin {small}")
    assert await rows(agent, "/context pinned") == []


async def test_pins_together_get_a_quarter_of_the_window(make_agent, server, monkeypatch):
    monkeypatch.setenv("JACE_CONTEXT_WINDOW", "32000")
    server.default = long_text("word ", 4000)
    agent = await make_agent(answers="yes")
    await agent.send("one")
    await agent.send("two")
    first, second = [await printed(agent, f"/context pin {row['Id']}") for row in await rows(agent, "/ctx assistant")]
    assert "is pinned" in first
    assert "a quarter of the window, 8,000" in second


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [("drop s1", "cannot be dropped"), ("pin 999", "no item '999'"), ("unpin s1", "not pinned"), ("pin", "takes one")],
)
async def test_bad_arguments_are_named(make_agent, arguments, problem):
    assert problem in await printed(await make_agent(), f"/context {arguments}")
