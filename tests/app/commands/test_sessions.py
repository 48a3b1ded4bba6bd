"""Listing, naming, resuming, forking and deleting sessions."""

import json
import os
import threading
import time

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events import Notice, RequestStarted, Spent
from jace.agent_core.events.sessions import SessionForked
from support.changes import says
from support.model_server import Say, call
from support.pictures import picture, sent_images
from support.runs import jace, said, stored, until
from support.screen import QUICK, using

PRICED = {"models.scripted.input_price": 100, "models.scripted.output_price": 100}


@pytest.fixture(autouse=True)
def no_earlier_work(home, monkeypatch):
    """A new session would otherwise be told of the last one's checkpoint."""
    monkeypatch.setenv("JACE_MEMORY__WORKSPACE_TOKENS", "0")


@pytest.fixture
def sessions(home):
    return home / ".jace" / "sessions"


@pytest.fixture
def past(make_agent, server, sessions):
    """`await past("first", "second")` leaves a closed session for each message, each an hour after the last."""
    server.default = "Noted."

    async def make(*messages):
        ids = []
        for hours, message in enumerate(messages, -len(messages)):
            agent = await make_agent(PRICED)
            await agent.send(message)
            await agent.close()
            os.utime(sessions / agent.session_id / "log.jsonl", (time.time() + hours * 3600,) * 2)
            ids.append(agent.session_id)
        return ids

    return make


async def rows(agent, words=""):
    return (await run_command(agent, f"/sessions {words}")).report.rows


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_the_list_has_this_projects_sessions_newest_first_and_follows_their_logs(past, make_agent, tmp_path):
    older, newer = await past("修复 the cart", "write docs")
    async with Agent(tmp_path) as elsewhere:
        await elsewhere.send("another project")
    agent = await make_agent()
    listed = await rows(agent)

    assert [(row[0], row[1], row[3]) for row in listed] == [(newer, "write docs", "1"), (older, "修复 the cart", "1")]
    assert listed[0][4].startswith("$0.")
    assert "belongs to" in await says(agent, f"/resume {elsewhere.session_id}", failed=True)
    await says(agent, f"/resume {older[-6:]}")
    await agent.send("now the Coupons")
    ((_, label, _, turns, cost),) = await rows(agent, "coupons")
    assert (label, turns, cost) == ("(current) 修复 the cart", "2", f"{listed[1][4]} + unknown")


async def test_continue_new_and_resume_move_between_conversations(past, make_agent, server):
    older, newer = await past("about apples", "about pears")
    agent = await make_agent()
    await says(agent, "/continue")
    assert agent.session_id == newer
    assert "already in" in await says(agent, f"/resume {newer}")
    assert "several" in await says(agent, f"/resume {newer[:4]}", failed=True)
    assert "no session" in await says(agent, "/resume ../x", failed=True)

    await says(agent, "/session new")
    await agent.send("about plums")
    await says(agent, f"/resume {older[:-1]}")
    await agent.send("more")
    heard = [[fruit for fruit in ("apples", "pears", "plums") if fruit in said(one)] for one in server.requests[-2:]]
    assert heard == [["plums"], ["apples"]]


async def test_a_name_leads_back_and_a_clash_loses_nothing(past, make_agent):
    first, second = await past("one", "two")
    agent = await make_agent(resume=first)
    await says(agent, '/session save "购物 Cart"')
    await says(agent, f"/resume {second}")
    assert "购物 Cart.1" in await says(agent, "/session save 购物 Cart")
    assert "“购物 Cart”" in await says(agent, "/session save")

    for name, session in (("购物 Cart.1", first), ("购物 cart", second)):
        await says(agent, f"/session load {name}")
        assert agent.session_id == session
    for name in ("latest", first, "--yes", "a\x1b[2Jb", "x" * 81, '""'):
        await says(agent, f"/session save {name}", failed=True)


async def test_a_name_saved_without_a_screen_is_found_by_resume(past, project, server):
    (session,) = await past("the first task")
    assert jace(project, "-p", "/session save x", "--continue").returncode == 0
    await past("another task")
    resumed = jace(project, "-p", "go on", "--resume", "x", "--output", "json")

    assert json.loads(resumed.stdout)["session_id"] == session
    assert "the first task" in said(server.requests[-1])


async def test_a_fork_extends_its_parents_request_and_outlives_it(make_agent, server, project, sessions):
    (project / "shot.png").write_bytes(picture())
    server.script(Say(calls=[call("write_file", path="a.txt", content="made")]), "Made.", "Forked.")
    agent = await make_agent(PRICED, answers="yes")
    await agent.send("make a file like @shot.png")
    parent = agent.session_id
    await says(agent, "/session fork")
    assert [row[4] for row in await rows(agent, "(fork)")] == ["0"]
    await says(agent, f"/session delete {parent}")
    await agent.send("go on")

    before, after = server.requests[-2:]
    assert json.dumps(after["messages"]).startswith(json.dumps(before["messages"])[:-1])
    assert (after["tools"], sent_images(after)) == (before["tools"], [picture()])
    (forked,) = stored(agent, SessionForked)
    assert [spent.seq > forked.seq for spent in stored(agent, Spent)] == [False, False, True]
    assert not (sessions / parent).exists()
    await says(agent, "/undo")
    assert not (project / "a.txt").exists()


async def test_delete_asks_first_and_spares_a_session_that_is_open_elsewhere(past, make_agent, sessions):
    (session,) = await past("one")
    assert "--yes" in await says(await make_agent(), f"/session delete {session}", failed=True)
    holder = await make_agent(resume=session, answers="yes")
    other = await make_agent(answers="yes")
    assert "open in another Jace" in await says(other, f"/session delete {session}", failed=True)
    assert "open in another Jace" in await says(other, "/continue", failed=True)

    await says(holder, "/session save x")
    await says(holder, "/session delete")
    assert not (sessions / session).exists()
    assert not holder.has_turns
    assert "no session" in await says(holder, "/session load x", failed=True)


async def test_a_running_turn_is_not_thrown_away(make_agent, server):
    server.script(Say("Working", hold=threading.Event()))
    agent = await make_agent(answers="yes")
    events = agent.events()
    agent.submit("go")
    await until(events, RequestStarted)
    for action in ("new", "fork", "delete"):
        assert "turn is running" in await says(agent, f"/session {action}", failed=True)


async def test_damaged_and_newer_sessions_are_marked_and_left_untouched(past, make_agent, server, sessions):
    newer, headless, holed = await past("future", "precious words", "holed")
    for session, old, new in (
        (newer, b'"version":1', b'"version":9'),
        (headless, b"{", b"\0"),
        (holed, b'{"type":"assistant', b"\0"),
    ):
        log = sessions / session / "log.jsonl"
        log.write_bytes(log.read_bytes().replace(old, new, 1))
    (sessions / "names.json").write_text("{")
    before, agent = contents(sessions), await make_agent(answers="yes")

    labels = {row[0]: row[1] for row in await rows(agent)}
    assert labels == {newer: "(from a newer Jace)", headless: "(damaged) precious words", holed: "(damaged) holed"}
    for action in ("load", "fork", "delete"):
        assert "newer Jace" in await says(agent, f"/session {action} {newer}", failed=True)
    assert "/session fork" in await says(agent, f"/resume {headless}", failed=True)
    assert contents(sessions) == before

    await says(agent, f"/session fork {headless}")
    await agent.send("go on")
    assert "precious words" in said(server.requests[-1])


@pytest.mark.parametrize(
    ("limits", "gone"), [({}, []), ({"sessions.keep_count": 2}, [2, 3]), ({"sessions.keep_days": 2.5 / 24}, [2])]
)
async def test_only_a_limit_deletes_and_it_spares_named_and_open_sessions(past, make_agent, sessions, limits, gone):
    ids = await past("named", "open", "old", "recent", "newest")
    (sessions / "names.json").write_text(
        json.dumps({"version": 1, "projects": {str((await make_agent(resume=ids[1])).config.root): {"x": ids[0]}}})
    )
    agent = await make_agent(limits)
    await agent.send("today")
    await agent.close()

    assert [number for number, session in enumerate(ids) if not (sessions / session).exists()] == gone
    assert len(stored(agent, Notice)) == bool(gone)


async def test_the_picker_searches_previews_and_resumes_and_leaves_no_excerpt_behind(past, make_agent, sessions):
    cart, _ = await past("fix the [b]cart", "write docs")
    agent = await make_agent(QUICK, answers="ask")
    await agent.send("something else")
    left = agent.session_id
    async with using(agent, (100, 30)) as user:
        await user.submit("/sessions")
        await user.is_asked("write docs", "1 turn")
        user.type("cart")
        await user.sees(cart, "› fix the [b]cart", "1/1")
        user.press("enter")
        await user.sees("Resumed session", "› fix the [b]cart", "Noted.")
        await user.sees_no("something else")
    assert b"write docs" not in (sessions / left / "log.jsonl").read_bytes()
