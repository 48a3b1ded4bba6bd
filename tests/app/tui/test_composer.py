"""The prompt in the real App: completion, history, pastes and waiting messages."""

import threading

import pytest

from jace.agent_core.commands.prompt_history import PromptHistory
from support.model_server import Say, call
from support.screen import QUICK, using

LOG = "".join(f"row {number}\n" for number in range(40))


def said(request):
    texts = [message["content"] for message in request["messages"] if message["role"] == "user"]
    return "\n".join(texts)


async def holds(user, text):
    await user.until(lambda: user.app.composer.prompt.text == text)


async def test_a_path_is_completed_by_enter_and_then_attached(server, make_agent, project):
    (project / "购物 车.py").write_text("total = 1\n")
    server.script("Read it.")
    async with using(await make_agent(QUICK)) as user:
        user.type("explain @购车")
        await user.sees('› @"购物 车.py"')
        user.press("enter")
        await holds(user, 'explain @"购物 车.py" ')
        user.press("enter")
        await user.sees("Read it.", "+ 购物 车.py")
    assert "total = 1" in said(server.requests[0])


async def test_a_command_and_its_argument_are_completed_by_key_and_by_click(make_agent):
    agent = await make_agent(QUICK)
    async with using(agent) as user:
        user.type("/hit\t")
        await holds(user, "/hitl ")
        await user.sees("› on")
        user.press("down", "enter")
        await user.sees(" auto ─")
        user.type("/hitl o")
        await user.sees("› on")
        await user.pilot.click(user.app.composer.popup, offset=(3, 1))
        await holds(user, "/hitl off")


async def test_escape_closes_the_popup_before_it_cancels(server, make_agent):
    server.script(Say("Working", hold=threading.Event()))
    agent = await make_agent(QUICK)
    async with using(agent) as user:
        await user.submit("go")
        user.type("/hel")
        await user.sees("› /help")
        user.press("escape")
        await user.until(lambda: "› /help" not in user.text)
        assert agent.busy
        user.press("escape")
        await user.until(lambda: not agent.busy)


async def test_up_and_down_walk_the_history_and_keep_the_draft(server, make_agent):
    agent = await make_agent(QUICK)
    PromptHistory(agent.config).add("first\nsecond")
    async with using(agent) as user:
        await user.submit("/hitl")
        user.type("draft")
        user.press("up")
        await holds(user, "/hitl")
        user.press("up", "up", "up")
        await user.until(lambda: user.app.composer.prompt.cursor_location[0] == 0 and "second" in user.text)
        user.press("down", "down", "down")
        await holds(user, "draft")


async def test_the_history_is_searched_and_a_match_is_not_sent(server, make_agent):
    agent = await make_agent(QUICK)
    for text in ("修复 the Cart", "unrelated [/x]", "test the cart"):
        PromptHistory(agent.config).add(text)
    async with using(agent) as user:
        user.type("draft")
        user.press("ctrl+r")
        await user.sees("unrelated [/x]", "3 matches")
        user.press("escape")
        await holds(user, "draft")
        user.press("ctrl+r")
        user.type("cart")
        user.press("ctrl+r", "enter")
        await holds(user, "修复 the Cart")
    assert not server.requests


async def test_a_large_paste_is_folded_and_sent_whole(server, make_agent):
    server.script("Got it.")
    async with using(await make_agent(QUICK)) as user:
        user.paste("!" + LOG.replace("\n", "\r\n"))
        user.press("left", "left")
        user.type("why?")
        await holds(user, "[Paste 1: 40 lines]why?")
        user.press("enter")
        await user.sees("Got it.")
        user.press("up")
        await holds(user, "[Paste 1: 40 lines]why?")
    assert f"!{LOG}why?" in said(server.requests[0])


async def test_a_fold_is_deleted_whole_and_unfolds_for_editing(make_agent):
    async with using(await make_agent(QUICK)) as user:
        user.type("a\u3000")
        user.paste(LOG)
        await holds(user, "a\u3000[Paste 1: 40 lines]")
        user.press("backspace")
        await holds(user, "a\u3000")
        user.press("ctrl+z", "ctrl+t")
        await holds(user, f"a\u3000{LOG}")
        await user.sees("row 39")
        user.press("ctrl+z")
        await user.sees("[Paste 1: 40 lines]")


async def test_keys_that_come_as_fast_as_a_paste_are_one(server, make_agent):
    async with using(await make_agent(QUICK)) as user:
        user.type("a\r\n\tb\r")
        await holds(user, "a\n\tb\n")
    assert not server.requests


async def test_enter_steers_the_next_step_and_tab_waits_for_the_turn(server, make_agent):
    hold = threading.Event()
    server.script(Say("Looking", calls=[call("list_dir")], hold=hold), "First done.", "Second done.")
    async with using(await make_agent(QUICK)) as user:
        await user.submit("go")
        await user.sees("Looking")
        user.type("then commit\t")
        await user.submit("use tabs")
        await user.sees("↳ after this turn  then commit", "↳ next step  use tabs")
        hold.set()
        await user.sees("Second done.")
    assert "use tabs" in said(server.requests[1])
    assert "then commit" not in said(server.requests[1])
    assert "then commit" in said(server.requests[2])


async def test_waiting_messages_come_back_by_key_by_click_and_on_a_cancel(server, make_agent):
    server.script(Say("Working", hold=threading.Event()))
    async with using(await make_agent(QUICK)) as user:
        await user.submit("go")
        await user.sees("Working")
        for text in ("one", "two", "three"):
            user.type(text)
            user.press("alt+enter")
        await user.sees("after this turn  three")
        user.press("up")
        await holds(user, "three")
        await user.until(lambda: user.app.composer.inbox.size.height == 2)
        await user.pilot.click(user.app.composer.inbox, offset=(4, 1))
        await holds(user, "two\nthree")
        user.press("escape")
        await holds(user, "one\ntwo\nthree")
        await user.until(lambda: "↳" not in user.text)
    assert len(server.requests) == 1


async def test_waiting_messages_come_back_when_the_turn_fails(server, make_agent):
    hold = threading.Event()
    server.script(Say("Looking", calls=[call("list_dir")], hold=hold))
    async with using(await make_agent(QUICK | {"limits.max_steps": 1})) as user:
        await user.submit("go")
        await user.sees("Looking")
        user.type("later\t")
        await user.sees("after this turn  later")
        hold.set()
        await holds(user, "later")


async def test_a_shell_command_shows_its_output_once_and_escape_stops_it(make_agent):
    async with using(await make_agent(QUICK, answers="ask")) as user:
        await user.submit("!echo $((6 * 7))apples")
        await user.sees("42apples", "exit 0")
        assert user.text.count("42apples") == 1
        await user.submit("!echo $((1 + 1))pears; sleep 600")
        await user.sees("2pears")
        user.press("escape")
        await user.until(lambda: any(getattr(one, "status", "") == "cancelled" for one in user.agent.stored()))


@pytest.mark.parametrize(("editor", "warning"), [("no-such-editor -w", "names no-such-editor"), ("'", "not a command")])
async def test_an_editor_that_cannot_run_is_named_and_the_draft_stays(make_agent, monkeypatch, editor, warning):
    monkeypatch.setenv("EDITOR", editor)
    async with using(await make_agent(QUICK)) as user:
        user.type("draft")
        user.press("ctrl+g")
        await user.sees(warning, "draft")


async def test_a_rebound_key_acts_and_shows_in_the_hints(make_agent):
    async with using(await make_agent(QUICK | {"ui.keys": {"prompt.newline": "ctrl+n"}})) as user:
        user.type("a\n")
        user.press("ctrl+n")
        user.type("b")
        await holds(user, "a\nb")
        assert ("ctrl+n", "new line") in user.app.composer.hints()
