"""Messages in and replies out, within the gateway's limits and through its failures."""

import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jace.app.wechat.bridge import MORE, next_reply
from jace.app.wechat.gateway import Expired
from jace.app.wechat.journal import State
from support.model_server import Fail, Say, call
from support.runs import said
from support.wechat_gateway import TOKEN


async def test_a_message_runs_a_turn_and_gets_its_answer(chat, server, gateway, project):
    (project / "a.txt").write_text("tea")
    server.script(Say(calls=[call("read_file", path="a.txt")]), "里面是茶。", "Yes.")
    chat.start()
    assert await chat.ask("a.txt 里有什么？") == "里面是茶。"
    assert await chat.ask("", item_list=[{"type": 3, "voice_item": {"text": "sure?"}}]) == "Yes."
    assert all(words in said(server.requests[-1]) for words in ("里有什么", "tea", "sure?"))
    assert [attempt["context_token"] for attempt in gateway.attempts] == ["context-1", "context-2"]
    assert any("a.txt" in line and "[ok]" in line for line in chat.lines)


async def test_nobody_else_is_heard_or_answered(chat, server, gateway):
    gateway.write("a stranger", sender="stranger@im.wechat")
    gateway.write("nobody", sender=None)
    gateway.write("an echo", message_type=2)
    gateway.write("a group", group_id="g1")
    gateway.write("malformed", item_list=7)
    server.script("Hello.")
    chat.start()
    assert await chat.ask("the owner \ud83d") == "Hello."
    assert len(server.requests) == len(gateway.attempts) == 1 and "the owner" in said(server.requests[0])


async def test_a_picture_and_a_failed_turn_are_answered_too(chat, server):
    server.script(Fail(400, "No such model."))
    chat.start()
    assert "only text" in await chat.ask("", item_list=[{"type": 2, "image_item": {}}])
    assert "No such model" in await chat.ask("hi")


async def test_a_message_that_is_delivered_again_runs_once(chat, server, gateway):
    gateway.ignores_cursor = True
    server.script("one", "two")
    chat.start()
    await chat.ask("again")
    await chat.stop()
    chat.start()
    await chat.ask("again")
    assert gateway.replies == ["one", "two"] and len(server.requests) == 2


async def test_cancel_stops_the_turn_while_typing_is_shown(chat, server, gateway):
    server.script(Say("slow", hold=threading.Event()), "next")
    chat.start()
    gateway.write("go")
    await chat.until(lambda: server.requests and gateway.sent_to("sendtyping"))
    assert await chat.ask("/cancel") == "Cancelled."
    assert await chat.ask("then this") == "next"
    await chat.until(lambda: gateway.sent_to("sendtyping")[-1]["status"] == 2)


async def test_what_exceeds_ten_replies_waits_for_the_next_message(chat, server, gateway):
    long = "\n".join(f"{number} " + "字😀" * 300 for number in range(50))
    server.script(long)
    chat.start()
    gateway.write("tell all")
    await chat.until(lambda: any("waits for the next" in line for line in chat.lines))
    assert len(gateway.attempts) == 10 and gateway.replies[-1].endswith(MORE)
    await chat.stop()
    chat.start()
    gateway.write("/more")
    await chat.replies(13)
    assert "".join(gateway.replies).replace(MORE, "") == long and len(server.requests) == 1


async def test_a_refused_answer_comes_before_the_next(chat, server, gateway):
    gateway.mishaps["sendmessage"].append({"ret": -2, "errmsg": "prepare failed"})
    server.script("first", "second")
    chat.start()
    gateway.write("one")
    await chat.until(lambda: any("waits for the next" in line for line in chat.lines))
    assert len(gateway.sent_to("sendmessage")) == 1
    gateway.write("two")
    assert await chat.replies(2) == ["first", "second"]


@given(st.text("a字😀 \n。", min_size=1, max_size=700).filter(str.strip), st.integers(100, 130), st.integers(1, 3))
def test_replies_fit_and_add_up_to_the_answer(text, limit, left):
    state, whole = State(replies_left=left).answered(text), ""
    while state.outbox:
        reply, used = next_reply(state, limit)
        assert 0 < len(reply.encode("utf-16-le")) // 2 <= limit
        whole, state = whole + reply.removesuffix(MORE), state.delivered(used)
    assert whole.rstrip() == text.rstrip()


async def test_failures_back_off_and_lose_nothing(chat, server, gateway):
    gateway.mishaps["getupdates"] += [502, b"<html>", {"ret": -1, "errmsg": f"bad {TOKEN}"}, [], 302, b"[" * 5000]
    gateway.mishaps["sendmessage"] += [500, lambda accepted: 504]
    server.script("once")
    chat.start({"wechat.backoff_seconds": 0.06, "wechat.max_backoff_seconds": 0.2})
    await chat.ask("hi")
    await chat.until(lambda: "< once" in chat.lines)
    waits = [line.split()[-2] for line in chat.lines if "Trying again" in line]
    assert waits == ["0.1", "0.1", "0.2", "0.2", "0.2", "0.2", "0.1", "0.1"]
    assert gateway.replies == ["once"] and TOKEN not in "".join(chat.lines)


async def test_a_poll_that_times_out_is_no_failure(chat, gateway):
    chat.start({"wechat.poll_seconds": 0.05})
    await chat.until(lambda: len(gateway.sent_to("getupdates")) > 2)
    assert not any("Trying again" in line for line in chat.lines)


@pytest.mark.parametrize(("user", "replies"), [({}, ["kept"]), ({"ilink_user_id": "other"}, [])])
async def test_an_expired_login_says_what_to_do_and_keeps_answers_for_their_owner(chat, server, gateway, user, replies):
    gateway.mishaps["sendmessage"].append({"ret": -14})
    server.script("kept")
    gateway.write("hi")
    chat.start()
    with pytest.raises(Expired, match="jace wechat setup"):
        await chat.task
    gateway.token = "a-new-token-0123456789"
    gateway.scans.append(gateway.confirmed(**user))
    await chat.set_up()
    assert gateway.sent_to("get_bot_qrcode")[-1]["local_token_list"] == []
    gateway.write("from someone else", sender="stranger")
    chat.start()
    await chat.until(lambda: gateway.sent_to("getupdates")[-1]["get_updates_buf"] == "2")
    assert await chat.replies(len(replies)) == replies and len(server.requests) == 1


async def test_the_models_question_is_the_reply_and_the_next_message_answers_it(chat, server):
    server.script(Say(calls=[call("ask_user", question="哪个？", options=["茶", "咖啡"])]), "咖啡。")
    chat.start()
    assert await chat.ask("来一杯") == "哪个？\n1. 茶\n2. 咖啡"
    assert await chat.ask("2") == "咖啡。"
    assert "2. 咖啡" in said(server.requests[1])
