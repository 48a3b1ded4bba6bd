"""`/btw`, `/status`, `/review` and `/commit`."""

import asyncio

import pytest

from jace.agent_core.events import QuestionAsked, Spent, ToolStarted
from jace.agent_core.events.questions import Answer
from jace.agent_core.session import Session
from support.bills import PRICED
from support.changes import git, repository
from support.commands import execute, when_exists
from support.model_server import Fail, Say, call
from support.runs import said, stored, until
from support.screen import QUICK, using
from support.tool_calls import Hands, lay_out

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


async def run(agent, line):
    session = Session(agent)
    return await session.wait(await session.send(line))


@pytest.fixture
def shop(project, home):
    repository(project, home, {"cart.py": "total = 1\n", "notes.txt": "one\n"})
    git(project, "commit", "--allow-empty", "-qm", "feat(cart): 加上总价")
    return project


async def test_btw_extends_the_running_turns_request_and_leaves_no_trace_in_it(make_agent, server, project):
    agent = await make_agent(answers="yes")
    server.script(
        execute(when_exists("go")), Say(calls=[call("write_file", path="x", content="")]), "Waiting.", "Done."
    )
    with agent.events() as events:
        turn = asyncio.create_task(agent.send("Wait for the file"))
        await until(events, ToolStarted)
    assert (await run(agent, "/btw what are you up to?")).answer == "Waiting."
    (project / "go").touch()
    assert (await turn).answer == "Done."
    first, aside, _, last = server.requests
    assert aside["tools"] == first["tools"] and aside["messages"][: len(first["messages"])] == first["messages"]
    assert "no result yet" in said(aside) and "what are you up to?" in said(aside)
    assert "up to" not in said(last) and "Waiting." not in said(last) and not (project / "x").exists()
    assert [each.purpose for each in stored(agent, Spent)] == ["turn", "btw", "btw", "turn"]


async def test_btw_is_held_to_the_cap_and_its_failure_is_not_a_summarys(make_agent, server):
    agent = await make_agent({**PRICED, "limits.max_cost": 0.01})
    server.script(Fail(400, "No."), "Dear.")
    assert (await run(agent, "/btw one")).status == "failed"
    assert agent.history.record.failures == 0
    assert (await run(agent, "/btw two")).answer == "Dear."
    assert "cap" in (await run(agent, "/btw three")).reason
    assert len(server.requests) == 2


async def test_status_tells_how_things_stand_with_no_request(make_agent, server, shop):
    lay_out(shop, {"AGENTS.md": "Be kind."})
    agent = await make_agent()
    text = (await run(agent, "/status")).answer
    assert all(part in text for part in (agent.session_id, "scripted", "main", "1 change", "AGENTS.md", "/ 200K"))
    assert not server.requests


async def test_the_users_own_command_or_skill_keeps_its_name(make_agent, server, project):
    skill = "---\ndescription: Commits\n---\nMy way to commit"
    files = {"commands/review.md": "My review", "commands/status.md": "My status", "skills/commit/SKILL.md": skill}
    lay_out(project / ".claude", files)
    server.default, agent = "Fine.", await make_agent()
    for name, text in (("review", "My review"), ("status", "My status"), ("commit", "My way to commit")):
        await run(agent, f"/{name}")
        assert text in said(server.requests[-1])
    assert (await run(agent, "/help")).answer.count("/review") == 1


async def test_review_sends_staged_unstaged_and_new_files_but_no_secret(make_agent, server, shop):
    lay_out(
        shop, {"cart.py": "total = 2\n", "notes.txt": "two\n", "新.py": f"key = '{TOKEN}'\n", ".env": "PLAIN=x1y2\n"}
    )
    git(shop, "add", "notes.txt")
    server.script("Ready.")
    assert (await run(await make_agent(), "/review look at the totals")).answer == "Ready."
    sent = said(server.requests[0])
    assert all(part in sent for part in ("+total = 2", "+two", "+key =", "look at the totals", "Try to refute"))
    assert TOKEN not in sent and "x1y2" not in sent


async def test_review_finds_the_changes_of_a_branch_from_either_side(make_agent, server, shop):
    git(shop, "switch", "-qc", "topic")
    lay_out(shop, {"cart.py": "total = 3\n"})
    git(shop, "commit", "-qam", "Raise it")
    git(shop, "switch", "-q", "main")
    lay_out(shop, {"notes.txt": "moved on\n"})
    git(shop, "commit", "-qam", "Move on")
    server.default, agent = "Ready.", await make_agent()
    assert (await run(agent, "/review")).answer == "There is nothing to review."
    assert "no branch" in (await run(agent, "/review topik")).reason
    for branch, line in (("main", "topic"), ("main", "main..topic"), ("topic", "main"), ("topic", "")):
        git(shop, "switch", "-q", branch)
        await run(agent, f"/review {line}")
        sent = server.requests[-1]["messages"][-1]["content"]
        assert "+total = 3" in sent and "Raise it" in sent and "moved on" not in sent


async def answering(agent, line, answer):
    with agent.events() as events:
        command = asyncio.create_task(run(agent, line))
        asked = await until(events, QuestionAsked)
    agent.answer(asked.id, answer)
    return asked.question, await command


async def test_commit_takes_the_sessions_files_with_the_message_as_edited(make_agent, server, shop):
    agent = await make_agent({"permissions.mode": "auto", "checks.enabled": False}, answers="ask")
    await Hands(agent, server).write_file(path="coupon.py", content="off = 5\n")
    lay_out(shop, {"notes.txt": "mine\n"})
    server.default = "Here is the message:\n```text\nfeat: 加上优惠券\n```"
    question, summary = await answering(agent, "/commit", Answer(choice="no"))
    assert (question.current, summary.answer) == ("feat: 加上优惠券", "Nothing was committed.")
    assert "Left out: notes.txt" in question.text
    sent = server.requests[-1]["messages"][-1]["content"]
    assert "feat(cart): 加上总价" in sent and "+off = 5" in sent and "mine" not in sent
    await answering(agent, "/commit", Answer(choice="yes", text="Mine $(x)\n\nWhy."))
    assert git(shop, "show", "--name-only", "--format=%B").split() == ["Mine", "$(x)", "Why.", "coupon.py"]


async def test_commit_with_no_screen_needs_yes_and_leaves_secrets_out(make_agent, server, project, home):
    (home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    git(project, "init", "-q")
    lay_out(project, {"a.py": "a = 1\n", ".env": "A=1\n", "key.py": f"key = '{TOKEN}'\n"})
    server.default = "Start"
    assert "--yes" in (await run(await make_agent(), "/commit")).reason
    assert "read-only" in (await run(await make_agent({"permissions.mode": "read-only"}), "/commit")).reason
    assert "Left out: .env, key.py" in (await run(await make_agent(answers="yes"), "/commit")).answer
    assert git(project, "show", "--name-only", "--format=%B").split() == ["Start", "a.py"]
    assert "+a = 1" in said(server.requests[-1])


async def test_commit_never_widens_what_is_staged(make_agent, server, shop):
    lay_out(shop, {"cart.py": "total = 2\n", "notes.txt": "two\n"})
    git(shop, "add", "cart.py")
    lay_out(shop, {"cart.py": "total = 3\n"})
    server.default, agent = "Change", await make_agent(answers="yes")
    assert "partly staged" in (await run(agent, "/commit")).reason
    git(shop, "add", "cart.py")
    await run(agent, "/commit")
    assert git(shop, "status", "--short") == " M notes.txt\n"


async def test_commit_with_nobody_to_look_does_not_take_the_users_half_of_a_file(make_agent, server, shop):
    lay_out(shop, {"cart.py": "total = 1\nmine = 1\n"})
    hands = Hands(await make_agent({"checks.enabled": False}, answers="yes"), server)
    await hands.edit_file(path="cart.py", old_string="total = 1", new_string="total = 2")
    server.default = "Change"
    assert "may be yours: cart.py" in (await run(hands.agent, "/commit")).reason
    assert "Committed" in (await run(hands.agent, "/commit --all")).answer


async def test_a_commit_is_shown_once_and_a_later_undo_tells_of_it(make_agent, server, shop):
    agent = await make_agent(QUICK | {"permissions.mode": "auto", "checks.enabled": False}, answers="ask")
    await Hands(agent, server).write_file(path="coupon.py", content="off = 5\n")
    assert "committed" not in (await answering(agent, "/undo", Answer(choice="no")))[0].text
    server.default = "Add coupons"
    async with using(agent) as user:
        await user.submit("/commit")
        await user.is_asked("Commit 1 file", "enter commit")
        user.press("enter")
        await user.sees("Commit Add coupons", "[Committed: coupon.py]")
        await user.submit("/undo")
        await user.is_asked("Already committed: coupon.py.")
        assert "› /commit" not in user.text


async def test_the_title_starts_over_with_the_conversation_and_comes_back_with_it(make_agent, server):
    server.default, agent = "Done", await make_agent()
    for line in ("Old task", "/clear"):
        await run(agent, line)
    assert (await Session(agent).state()).title == ""
    await run(agent, "New task")
    assert (await Session(agent).state()).title == "New task"
    for line in ("/status", "/session list"):
        assert "New task" in (await run(agent, line)).answer
    await agent.rewind(1)
    assert (await Session(agent).state()).title == "Old task"
