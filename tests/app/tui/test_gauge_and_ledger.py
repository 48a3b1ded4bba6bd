"""The context and cost panels, by key and by mouse."""

import pytest

from jace.agent_core.events.context import Masked
from support.bills import PRICED, billed
from support.model_server import call
from support.runs import stored
from support.screen import QUICK, using


@pytest.fixture
async def agent(make_agent, server, project):
    (project / "[b]笔记.txt").write_text("a needle\n" * 300)
    server.script(billed("", 2000, calls=[call("read_file", path="[b]笔记.txt")]))
    server.default = billed(read=3000, cached=2000)
    agent = await make_agent(QUICK | PRICED, answers="ask")
    await agent.send("read [/it]")
    return agent


async def test_an_item_is_read_pinned_and_dropped_by_key(agent):
    async with using(agent) as user:
        user.press("f2")
        await user.sees("Free space", "compress 179K")
        user.press("end", "up", "enter")
        await user.sees("read_file [b]笔记.txt", "Pin")
        user.press("enter")
        await user.sees("G end", "a needle")
        user.press("escape")
        await user.sees("Drop")
        user.press("p")
        await user.sees("Cache cost: none")
        user.press("y")
        await user.sees("(pinned) read_file", "Unpin")
        user.press("d")
        await user.sees("miss the cache once")
        user.press("escape")
        await user.sees("largest first")
        assert not stored(agent, Masked)
        user.press("d", "y")
        await user.until(lambda: stored(agent, Masked))


async def test_the_sidebar_leads_to_a_drop_by_mouse_and_follows_it(agent):
    async with using(agent, (160, 48)) as user:
        for text in ("Context  3.0K/200K", "Tool results", "d Drop", "Drop it"):
            await user.click(text)
        await user.until(lambda: stored(agent, Masked))
        await user.click("esc Back")
        await user.click("esc Close")
        await user.sees_no("Free space", "3.0K/200K")


async def test_the_cost_panel_charts_drills_down_and_follows_new_requests(agent):
    async with using(agent) as user:
        user.press("f3")
        await user.sees("Session cost $3.20", "Cost by turn, up to $3.20", "1 read [/it]")
        await agent.clear()
        await agent.send("afresh")
        await user.sees("Session cost $4.40", "Jace broke the cache")
        await user.click("2 afresh")
        await user.sees("Turn 2", "The conversation was cleared")
        await user.click("Project")
        await user.click(agent.session_id)
        await user.sees("cost by turn", "2 afresh")
        user.press("escape", "right", "right", "enter")
        await user.sees("Model 127.0.0.1/scripted", "3 requests")
