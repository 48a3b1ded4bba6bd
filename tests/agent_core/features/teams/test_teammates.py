import asyncio
import re

from jace.agent_core import events as ev
from jace.agent_core.events.board import AgentEnded, TaskChanged
from jace.agent_core.events.features import MailSent
from support.changes import says
from support.commands import until
from support.model_server import Fail, Say, call
from support.plans import held, task, write
from support.runs import jace, results, said, start_jace, stored, wait_until
from support.teams import does


def spawn(name, **arguments):
    return call("spawn_teammate", name=name, role=f"Role {name}", **arguments)


def mail(to, text="", **arguments):
    return does("send_message", to=to, text=text, **arguments)


def answering(to, approve, text=""):
    return lambda body: mail(to, text, reply_to=re.findall(r'reply_to="(\w+)"', said(body))[-1], approve=approve)


async def test_teammates_claim_each_ready_task_once_and_the_turn_waits_for_them(make_agent, cast):
    tasks = [task("a"), task("b"), task("c"), task("d", "a", "b", "c")]
    cast.script("main", Say(calls=[spawn("ann"), spawn("小明"), call("post_tasks", tasks=tasks)]))
    agent = await make_agent()
    assert (await agent.send("Go.")).status == "success"
    changes = stored(agent, TaskChanged)
    claims = [change for change in changes if change.state == "running"]
    assert (sorted(claim.task for claim in claims), len({claim.worker for claim in claims})) == (list("abcd"), 2)
    assert [(change.task, change.state) for change in changes[-2:]] == [("d", "running"), ("d", "done")]
    assert all(f"Task [{name}] Title {name} is done" in said(cast.requests["main"][-1]) for name in "abcd")


async def test_bad_posts_names_and_mail_are_refused(make_agent, cast):
    cycle = call("post_tasks", tasks=[task("a", "b"), task("b", "a")])
    calls = [spawn("ann"), spawn("ann"), spawn("a/b"), spawn("bob"), cycle, *mail("zed", "Hi.").calls]
    cast.script("main", Say(calls=[*calls, *mail("ann", reply_to="m9", approve=True).calls]))
    await (await make_agent({"teams.teammates": 1})).send("Go.")
    expected = ("joined", "already", "cannot name", "limit is 1", "ycle", "cannot mail", "no open request")
    assert all(words in text for words, text in zip(expected, results(cast.requests["main"][-1]), strict=True))


async def test_a_plan_must_be_approved_by_its_id_and_a_shutdown_is_answered(make_agent, cast, project):
    ready = held(calls=mail("lead", "Plan one.", kind="plan").calls)

    def waiting(_):
        ready.hold.set()
        return "Waiting."

    def lead(body):
        cast.script("main", lead)
        last = body["messages"][-1]["content"]
        if "Plan " in last:
            return answering("ann", "Plan two." in last, "Because.")(body)
        return mail("ann", kind="shutdown") if "Wrote it." in last else "Waiting."

    cast.script("main", Say(calls=[spawn("ann", task="Write.", plan_first=True)]), waiting, lead)
    cast.script("ann", write("early.txt", "x"), ready, write("early.txt", "y"), mail("lead", "Plan two.", kind="plan"))
    cast.script("ann", write("late.txt", "x"), "Wrote it.", answering("lead", True))
    agent = await make_agent(answers="yes")
    assert (await agent.send("Go.")).status == "success"
    assert [path.name for path in project.iterdir()] == ["late.txt"]
    mails = {each.id: each for each in stored(agent, MailSent)}
    answers = [(mails[each.reply_to].kind, each.approve) for each in mails.values() if each.reply_to]
    assert answers == [("plan", False), ("plan", True), ("shutdown", True)]
    assert re.search(r"ann +Role ann +shut down", await says(agent, "/team status"))


async def test_ping_pong_ends_at_the_limit_on_messages(make_agent, cast):
    cast.script("main", Say(calls=[spawn("bob"), spawn("ann", task="Chat.")]))
    for name, other in (("ann", "bob"), ("bob", "ann")):
        cast.script(name, *(step for n in range(30) for step in (mail(other, f"Thanks {n}!"), "Sent.")))
    agent = await make_agent({"teams.messages": 6})
    assert (await agent.send("Go.")).status == "success"
    assert sum(each.text.startswith("Thanks") for each in stored(agent, MailSent)) <= 4


async def test_a_failed_teammate_fails_its_task_and_takes_no_other(make_agent, cast):
    cast.script("main", Say(calls=[spawn("ann"), call("post_tasks", tasks=[task("a"), task("b")])]))
    cast.script("ann", Fail(400, "Broken."))
    agent = await make_agent()
    await agent.send("Go.")
    assert [(change.task, change.state) for change in stored(agent, TaskChanged)] == [("a", "running"), ("a", "failed")]
    assert "Broken." in said(cast.requests["main"][-1])


async def test_the_user_can_steer_a_waiting_lead_and_after_a_cancel_nobody_spends(make_agent, cast):
    cast.script("main", Say(calls=[spawn("ann"), call("post_tasks", tasks=[task("a")])]))
    cast.script("ann", held())
    agent = await make_agent()
    turn = asyncio.create_task(agent.send("Go."))
    await until(lambda: cast.requests["ann"] and any(e.reply.text for e in stored(agent, ev.AssistantMessage)))
    agent.submit("How is it going?")
    await until(lambda: "How is it going?" in said(cast.requests["main"][-1]))
    assert "working on a" in await says(agent, "/team status")
    agent.cancel()
    assert (await turn).status == "cancelled"
    assert (stored(agent, AgentEnded)[-1].status, stored(agent, TaskChanged)[-1].state) == ("cancelled", "pending")
    await agent.send("Something else.")
    assert len(cast.requests["ann"]) == 1


def test_inboxes_and_transcripts_survive_a_kill(cast, project):
    def once_ann_works(_):
        wait_until(lambda: len(cast.requests["ann"]) == 2)
        return mail("ann", "Use the blue paint.")

    cast.script("main", Say(calls=[spawn("ann", task="Paint.")]), once_ann_works, held())
    cast.script("ann", Say("Found the brush.", calls=[call("list_dir")]), held())
    with start_jace(project, "-p", "Go.") as process:
        wait_until(lambda: len(cast.requests["main"]) == 3)
        process.kill()
    assert "(unread): Use the blue paint." in jace(project, "--continue", "-p", "/team status").stdout
    cast.script("main", mail("ann", "Go on."))
    assert jace(project, "--continue", "-p", "Again.").returncode == 0
    text = said(cast.requests["ann"][-1])
    assert [text.count(words) for words in ("Paint.", "Found the brush.", "Use the blue paint.")] == [1, 1, 1]


async def test_a_teammate_that_waits_for_an_answer_keeps_its_task(make_agent, cast):
    cast.script("main", Say(calls=[spawn("ann"), call("post_tasks", tasks=[task("a")])]))
    cast.script("ann", does("submit_result", status="waiting", result="Which colour?"), "Painted it blue.")
    agent = await make_agent()
    await agent.send("Go.")
    assert [change.state for change in stored(agent, TaskChanged)] == ["running", "pending"]
    cast.script("main", mail("ann", "Blue."))
    await agent.send("Blue, please.")
    assert "Painted it blue." in said(cast.requests["main"][-1])
