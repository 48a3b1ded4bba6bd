"""The prompt, the status bar and the App's keys, on the real core."""

import threading

from support.model_server import Say
from support.screen import QUICK, using


def last_message(server):
    return server.requests[-1]["messages"][-1]["content"]


async def test_a_prompt_of_several_lines_is_sent_and_answered(server, make_agent):
    server.script("All [/x] done")
    async with using(await make_agent(QUICK)) as user:
        await user.sees("scripted", "project", " ask ─")
        user.type("onx\be\ntwo")
        user.press("shift+enter")
        await user.submit("three [b")
        await user.sees("All [/x] done", "/200K")
        assert "one\ntwo\nthree [b" in last_message(server)


async def test_a_message_sent_while_busy_waits_in_view_and_escape_cancels(server, make_agent):
    server.script(Say("Working on it", hold=threading.Event()))
    agent = await make_agent(QUICK)
    async with using(agent) as user:
        await user.submit("go")
        await user.sees("Answering", "esc stop")
        await user.submit("use tabs")
        await user.sees("↳ next step  use tabs")
        user.press("escape")
        await user.until(lambda: not agent.busy and "Answering" not in user.text)


async def test_ctrl_c_clears_then_cancels_then_quits(server, make_agent):
    server.script(Say("Working on it", hold=threading.Event()))
    agent = await make_agent(QUICK)
    async with using(agent) as user:
        await user.submit("go")
        user.type("draft")
        await user.sees("Answering", "draft")
        user.press("ctrl+c")
        await user.until(lambda: not user.app.prompt.text)
        assert agent.busy
        user.press("ctrl+c")
        await user.sees("ctrl+c again to quit")
        user.press("ctrl+c")
        await user.until(lambda: user.app.return_code == 0 and not agent.busy)


async def test_commands_are_never_sent_to_the_model(server, make_agent):
    async with using(await make_agent(QUICK)) as user:
        await user.submit("/hlep")
        await user.sees("/hlep")
        await user.submit("/hitl off")
        await user.sees(" auto ─")
        await user.submit("/exit")
        await user.until(lambda: user.app.return_code == 0)
    assert not server.requests


async def test_page_keys_scroll_the_transcript_and_typing_survives_a_click(server, make_agent):
    server.script("\n\n".join(f"Paragraph {number}." for number in range(40)))
    async with using(await make_agent(QUICK)) as user:
        await user.submit("go")
        await user.sees("Paragraph 39.")
        await user.presses_until("pageup", "Paragraph 0.")
        await user.pilot.click(offset=(5, 5))
        user.type("still here")
        await user.until(lambda: user.app.prompt.text == "still here")
