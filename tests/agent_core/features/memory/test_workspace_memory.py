"""The checkpoint, notes and progress files, what a new session gets of them, and /dream."""

import asyncio
import re

import pytest

from jace.agent_core import events as ev
from jace.agent_core.events.board import TaskChanged
from jace.agent_core.llm.tokens import estimate
from support.changes import says
from support.commands import execute
from support.memory import answer_next, checkpoint, file, sent
from support.model_server import Fail, Say, call
from support.plans import Cast, held, submit, task, write
from support.runs import notices, said, stored, until

REQUEST = "Add coupon codes"


async def work(agent, server):
    server.script(write("coupon.py", "x = 1\n"), execute("test -f coupon.py"), "Coupons work.\n## Blockers\nNone")
    await agent.send(REQUEST)


async def test_the_checkpoint_is_written_with_no_model_call(make_agent, server, project):
    agent = await make_agent(answers="yes")
    await work(agent, server)
    sections = await checkpoint(agent)
    assert re.findall(r"^#+ (.*)", file(agent, "checkpoint.md").read_text(), re.MULTILINE) == [
        *("Current Goal", "Completed", "In Progress", "Blockers"),
        *("Key Files", "Verification Commands", "Next Steps", "Work Tasks"),
    ]
    assert sections["Current Goal"] == [REQUEST]
    assert sections["Key Files"] == ["coupon.py"]
    assert sections["Verification Commands"] == ["`test -f coupon.py` → passed"]
    assert len(server.requests) == 3
    assert [path.name for path in project.iterdir()] == ["coupon.py"]


async def test_talk_and_failures_wipe_nothing(make_agent, server):
    first = await make_agent(answers="yes")
    await work(first, server)
    useful = await checkpoint(first)
    later = await make_agent()
    for number in range(20):
        await sent(later, server, f"Thanks {number}")
    server.script(Fail(400, "No such thing."))
    await later.send("Hello?")
    sections = await checkpoint(later)
    assert all(set(useful[heading]) <= set(sections[heading]) for heading in useful)
    assert "No such thing." in sections["Blockers"][0]


async def test_the_checkpoint_follows_a_running_plan(make_agent, server):
    agent, cast, slow = await make_agent(answers="yes"), Cast(server), held()
    cast.script("planner", submit(task("a"), task("b", "a"), task("c", "b")))
    cast.script("b", slow)
    events, turn = agent.events(), asyncio.create_task(agent.send(REQUEST, "plan"))
    await until(events, TaskChanged, lambda event: (event.task, event.state) == ("b", "running"))
    sections = await checkpoint(agent)
    slow.hold.set()
    await turn
    now = [sections[heading] for heading in ("Completed", "In Progress", "Next Steps")]
    assert now == [["Title a: Result a."], ["Title b"], ["Title c"]]
    assert (await checkpoint(agent))["Next Steps"] == []


async def test_a_plans_tasks_have_progress_files_and_a_new_session_gets_the_unfinished(make_agent, server):
    agent, cast = await make_agent(answers="yes"), Cast(server)
    cast.script("planner", submit(task("a"), task("b/1", "a")))
    cast.script("b/1", *[Fail(400, "No such thing.")] * 5)
    await agent.send(REQUEST, "plan")
    await checkpoint(agent)
    done, failed = sorted(file(agent, "tasks").glob("*/progress.md"))
    assert re.search(r"\[running\] Title a\n.*\[done\] Title a: Result a.", done.read_text())
    await (await make_agent()).send("Hello")
    assert [path.parent.name in said(server.requests[-1]) for path in (done, failed)] == [False, True]


async def test_work_tasks_and_notes_reach_their_files_and_a_new_session(make_agent, server):
    agent = await make_agent(answers="yes")
    await says(agent, "/task new Ship coupons")
    await says(agent, "/task block 1 needs a tax rate")
    assert (await checkpoint(agent))["Work Tasks"] == ["1 [blocked] Ship coupons (needs a tax rate)"]
    notes = [call("take_note", text="Prices are in cents"), call("take_note", text="Asked finance", task="1")]
    server.script(Say(calls=[*notes, call("take_note", text="Astray", task="../..")]), "Done.")
    await agent.send("Take notes")
    assert [event.status for event in stored(agent, ev.ToolFinished)] == ["ok", "ok", "error"]
    assert re.search("needs a tax rate\n.*Asked finance", file(agent, "tasks/1/progress.md").read_text())
    text = await sent(await make_agent(), server, "Hello")
    assert all(part in text for part in ("Earlier work", "Prices are in cents", "Asked finance", "Ship coupons"))


async def test_the_current_conversation_is_not_passed_off_as_earlier_work(make_agent, server):
    agent = await make_agent(answers="yes")
    file(agent, "MEMORY.md").write_text("- Money is in cents\n")
    await work(agent, server)
    await agent.close()
    resumed = await make_agent(resume="latest")
    text = await sent(resumed, server, "Go on")
    assert (text.count(REQUEST), text.count("in cents")) == (1, 1)
    await says(resumed, "/clear")
    text = await sent(resumed, server, "Hello")
    assert (text.count(REQUEST), text.count("in cents")) == (0, 1)


async def unfinished(agent, server, request=REQUEST):
    server.script(write("coupon.py", "x = 1\n"), Fail(400, "No such thing."))
    await agent.send(request)
    await checkpoint(agent)


async def test_a_new_session_gets_the_checkpoint_only_while_work_is_unfinished(make_agent, server):
    await work(first := await make_agent(answers="yes"), server)
    server.script(Fail(400, "No such thing."))
    await first.send("Hello?")
    await checkpoint(first)
    assert REQUEST not in await sent(await make_agent(), server, "Hello")
    await unfinished(first, server, "Add gift cards")
    later = await make_agent()
    assert "Add gift cards" in await sent(later, server, "Hello")
    assert "Unfinished: Add gift cards" in notices(later)
    await says(later, "/memory clear --checkpoint")
    assert "gift cards" not in await sent(await make_agent(), server, "Hello")


@pytest.mark.parametrize("command", ["/session delete", "/rewind 1 conversation"])
async def test_a_deleted_or_rewound_turn_leaves_nothing_and_other_lines_stay(make_agent, server, command):
    await work(other := await make_agent(answers="yes"), server)
    await checkpoint(other)
    path = file(other, "checkpoint.md")
    path.write_text(path.read_text().replace("## Next Steps\nNone.", "## Next Steps\n- My own line"))
    agent = await make_agent(answers="yes")
    server.script(execute("test -f walrus"), Fail(400, "No walrus."))
    await agent.send("Feed the walrus")
    assert "walrus" in str(await checkpoint(agent))
    await says(agent, command)
    await checkpoint(agent)
    text = await sent(await make_agent(), server, "Hello") + path.read_text()
    assert ["walrus" in text, "Coupons work" in text, "My own line" in text] == [False, True, True]


@pytest.mark.parametrize("command", ["/session delete", "/rewind 1 conversation"])
async def test_a_deleted_or_rewound_plan_leaves_no_task_behind(make_agent, server, command):
    agent, cast = await make_agent(answers="yes"), Cast(server)
    cast.script("planner", submit(task("a"), task("b", "a")))
    cast.script("b", *[Fail(400, "No such thing.")] * 5)
    await agent.send(REQUEST, "plan")
    await says(agent, command)
    await agent.send("Hello")
    await checkpoint(agent)
    assert not [path for path in file(agent, "").rglob("*.md") if "Title" in path.read_text()]


async def test_earlier_work_keeps_to_its_budget(make_agent, server):
    agent = await make_agent({"memory.workspace_tokens": 500})
    for name in ("MEMORY.md", "notes.md", "checkpoint.md", "tasks/a/progress.md"):
        file(agent, name).write_text(
            "## Next Steps\n" + "- 一条很长的记录 a long record\n" * 2000 + f"The end of {name}"
        )
    assert (await sent(agent, server, "Hello")).count("The end of") == 4
    assert sum(estimate(agent.history.reminded[topic]) for topic in ("project memory", "earlier work")) <= 500


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
async def test_files_typed_in_any_editor_are_read(make_agent, server, encoding):
    agent = await make_agent()
    file(agent, "MEMORY.md").write_bytes("# 约定\r\n- 金额以分为单位\r\n".encode(encoding))
    assert "# 约定\n- 金额以分为单位" in await sent(agent, server, "Hello")


@pytest.mark.parametrize(
    ("content", "problem"),
    [(b"Some fine text\nand \0 more text", "line 2"), (b"<!-- Jace checkpoint 9 -->", "version 9")],
)
async def test_a_broken_or_newer_checkpoint_is_named_and_kept(make_agent, server, content, problem):
    agent = await make_agent()
    file(agent, "checkpoint.md").write_bytes(content)
    assert "Earlier work" not in await sent(agent, server, "Hello")
    await agent.close()
    assert problem in notices(agent)
    assert file(agent, "checkpoint.md").read_bytes() == content


async def test_in_the_project_no_link_is_followed(make_agent, server, project, home):
    agent = await make_agent({"memory.location": "project"})
    (home / "private").write_text("A private line")
    file(agent, "notes.md").symlink_to(home / "private")
    assert "A private line" not in await sent(agent, server, "Hello")
    await checkpoint(agent)
    assert sorted(path.name for path in (project / ".jace/memory").iterdir()) == ["checkpoint.md", "notes.md"]


@pytest.mark.parametrize(("choice", "after"), [("yes", "- Old\n- Cents\n"), ("no", "- Old\n")])
async def test_dream_writes_only_what_is_accepted(make_agent, server, choice, after):
    agent = await make_agent(answers="ask")
    file(agent, "MEMORY.md").write_text("- Old\n")
    assert "nothing to dream" in await says(agent, "/dream", failed=True)
    for name in ("notes.md", "checkpoint.md", "tasks/1/progress.md"):
        file(agent, name).write_text(f"Text of {name}")
    server.script("Here it is:\n```markdown\n- Old\n- Cents\n```")
    question, _ = await asyncio.gather(answer_next(agent, agent.events(), choice), says(agent, "/dream"))
    assert said(server.requests[0]).count("Text of") == 3
    assert " - Old\n+- Cents" in question.displays[0].body
    assert file(agent, "MEMORY.md").read_text() == after
    assert [spent.purpose for spent in stored(agent, ev.Spent)] == ["dream"]


async def test_with_nobody_to_ask_dream_only_prints_its_diff(make_agent, server):
    agent = await make_agent()
    file(agent, "notes.md").write_text("A note")
    server.script("- Proposed")
    assert "+- Proposed" in await says(agent, "/dream")
    assert not file(agent, "MEMORY.md").exists()


async def test_dream_keeps_an_edit_made_meanwhile(make_agent, server):
    agent = await make_agent(answers="yes")
    file(agent, "notes.md").write_text("A note")
    server.script(lambda _: file(agent, "MEMORY.md").write_text("Mine") and "- Proposed")
    assert "edited meanwhile" in await says(agent, "/dream", failed=True)
    assert file(agent, "MEMORY.md").read_text() == "Mine"
