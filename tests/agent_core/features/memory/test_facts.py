"""Saving, finding and deleting facts."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.features.memory.facts import Facts, relevant
from jace.agent_core.features.memory.store import Store
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from support.changes import says
from support.habits import long_text
from support.memory import answer_next, sent
from support.model_server import Say, call
from support.plans import Cast, submit, task
from support.runs import jace, notices, results, said

PORT = "The staging database listens on port 5433"
FACTS = [
    PORT,
    "Deployments go through the release script",
    "Write commit messages in English",
    "We use pnpm, never npm",
    "这个项目的数据库迁移使用Alembic",
    "我的猫叫小花",
    "部署之前要先通知运维",
]


@pytest.mark.parametrize(
    ("request_text", "expected"),
    [
        ("Which port does staging use?", [0]),
        ("how do I deploy?", [1]),
        ("Run ＮＰＭ install", [3]),
        ("帮我做一次数据库迁移", [4]),
        ("upgrade alembic", [4]),
        ("我的猫叫什么？", [5]),
        ("怎么部署", [6]),
        ("Write a function that sorts a list", []),
        ("What is the weather, and can you use it?", []),
        ("这个项目是做什么的", []),
        ('" OR * NEAR( \ud800 -- ', []),
        ("log line\n" * 5000 + "so fix the staging port", [0]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_only_relevant_facts_are_found(make_config, request_text, expected):
    store = Facts(make_config()).stores["project"]
    store.add(FACTS)
    assert [fact.text for fact in relevant([store], request_text, pytest.fail)] == [FACTS[i] for i in expected]


async def test_a_fact_is_told_once_and_again_after_clear(make_agent, server):
    agent = await make_agent()
    await says(agent, f"/save {PORT}")
    assert PORT not in await sent(agent, server, "Say hello")
    assert PORT in await sent(agent, server, "Which port has staging?")
    assert (await sent(agent, server, "And the staging database?")).count(PORT) == 1
    assert notices(agent).count(PORT) == 1
    before, after = (request["messages"] for request in server.requests[-2:])
    assert after[: len(before)] == before
    await says(agent, "/clear")
    assert PORT in await sent(agent, server, "Which port has staging?")


async def test_a_fact_comes_back_after_a_compression(make_agent, server):
    agent = await make_agent()
    await says(agent, f"/save {PORT}")
    await sent(agent, server, "Which port has staging?", long_text("Let me think. ", 9000))
    await sent(agent, server, "Hello")
    server.script("A summary.")
    assert "Compressed" in await says(agent, "/compress")
    assert PORT not in await sent(agent, server, "Hello")
    assert (await sent(agent, server, "Which port has staging?")).count(PORT) == 1


async def test_another_project_has_only_the_global_facts(make_agent, server, tmp_path):
    first = await make_agent()
    await says(first, f"/save {PORT}")
    await says(first, "/save --global Every port needs a firewall rule")
    (tmp_path / "other").mkdir()
    async with Agent(load(Origin(tmp_path / "other", first.config.origin.environ))) as other:
        text = await sent(other, server, "Which port has staging?")
    assert "firewall" in text
    assert PORT not in text


async def test_facts_keep_to_their_budget(make_agent, server):
    agent = await make_agent({"memory.fact_tokens": 100})
    Facts(agent.config).stores["project"].add(f"Invoice rule {n} is about rounding" for n in range(30))
    await sent(agent, server, "Fix invoice rounding")
    assert "rule 29" in agent.history.reminded["memory"]
    assert estimate(agent.history.reminded["memory"]) <= 100


async def test_planner_and_workers_get_the_facts_once(make_agent, server):
    agent, cast = await make_agent(answers="yes"), Cast(server)
    await says(agent, f"/save {PORT}")
    cast.script("planner", submit(task("a")))
    await agent.send("Connect to the staging database", "plan")
    assert [said(cast.requests[who][0]).count(PORT) for who in ("planner", "a")] == [1, 1]


@pytest.mark.parametrize(("answers", "saved"), [("yes", True), ("no", False)])
async def test_the_model_saves_only_with_approval_and_in_sight(make_agent, server, answers, saved):
    agent = await make_agent({"permissions.mode": "edits"}, answers=answers)
    server.script(Say(calls=[call("save_memory", fact=PORT, scope="global")]), "Done.")
    await agent.send("Remember it")
    assert (PORT in await says(agent, "/mem list --global")) == saved
    assert (PORT in notices(agent)) == saved


@pytest.mark.parametrize(
    "fact", ["The key is sk-test-0123456789abcdef", "The password is hunter22", "数据库密码是abc12345", "x" * 1001, "?"]
)
async def test_secrets_and_non_facts_are_refused(make_agent, server, fact):
    agent = await make_agent(answers="yes")
    refusal = await says(agent, f"/save {fact}", failed=True)
    server.script(Say(calls=[call("save_memory", fact=fact)]), "Done.")
    await agent.send("Remember it")
    assert refusal in results(server.requests[-1])[0]
    assert Facts(agent.config).all() == []


async def test_list_search_and_delete(make_agent, server):
    agent = await make_agent()
    for fact in (PORT, "我的猫叫小花", "--global The password is kept in the vault"):
        await says(agent, f"/save {fact}")
    assert "Already saved for this project as #1" in await says(agent, f"/save {PORT.upper()}.")
    assert "2 in " in await says(agent, "/memory")
    assert "小花" in await says(agent, "/memory search 猫")
    assert "5433" in await says(agent, "/memory search databases")
    assert "no fact #9" in await says(agent, "/memory delete 1 9", failed=True)
    assert "2 facts hold" in await says(agent, "/memory delete the", failed=True)
    await sent(agent, server, "Which port has staging?")
    await says(agent, "/memory delete #1 g1")
    assert PORT in agent.history.reminded["forgotten"]
    assert [fact.text for _, fact in Facts(agent.config).all()] == ["我的猫叫小花"]
    assert b"5433" not in Facts(agent.config).stores["project"].path.read_bytes()


@pytest.mark.parametrize(("choice", "left"), [("no", ["1", "g1"]), ("yes", ["g1"])])
async def test_clear_asks_first(make_agent, choice, left):
    agent = await make_agent(answers="ask")
    await says(agent, f"/save {PORT}")
    await says(agent, "/save --global Tabs")
    await asyncio.gather(answer_next(agent, agent.events(), choice), says(agent, "/memory clear"))
    assert [fact.id for _, fact in Facts(agent.config).all()] == left


@pytest.mark.parametrize("fault", ["damaged", "of version 99"])
async def test_a_bad_store_is_named_and_kept(make_agent, server, fault):
    agent = await make_agent()
    await says(agent, "/save Tabs")
    await says(agent, f"/save --global {PORT}")
    path = Facts(agent.config).stores["project"].path
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    if fault == "damaged":
        path.write_bytes(b"not a database" * 100)
    content = path.read_bytes()
    assert PORT in await sent(agent, server, "Which port has staging?")
    assert f"{path} is {fault}" in notices(agent)
    assert f"{path} is {fault}" in await says(agent, "/save Spaces", failed=True)
    assert path.read_bytes() == content


def test_processes_save_at_once_and_lose_nothing(tmp_path):
    code = (
        "import sys, pathlib; from jace.agent_core.features.memory.store import Store; print(flush=True); input()\n"
        "for n in range(15): Store(pathlib.Path(sys.argv[1])).add([f'{sys.argv[2]} {n}', 'shared'])"
    )
    path, pipes = tmp_path / "new" / "facts.db", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    savers = [subprocess.Popen([sys.executable, "-c", code, path, name], **pipes) for name in "abcd"]
    for saver in savers:
        saver.stdout.readline()
    for saver in savers:
        saver.stdin.write(b"\n")
        saver.stdin.flush()
    for saver in savers:
        saver.communicate()
    assert [saver.returncode for saver in savers] == [0] * 4
    assert len(Store(path).all()) == 4 * 15 + 1


async def test_earlier_sessions_are_searched_by_a_setting_and_never_this_one(make_agent, server):
    flags = {"memory.workspace_tokens": 0}
    first = await make_agent(flags)
    await sent(first, server, "Why is the exporter slow?", "It lacks an index.")
    assert "lacks an index" not in await sent(await make_agent(flags), server, "Speed up the exporter")
    searching = await make_agent(flags | {"memory.search_sessions": True})
    assert f"lacks an index. (earlier session {first.session_id})" in await sent(searching, server, "A slow exporter")
    await sent(searching, server, "Name the zebra", "Stripes.")
    await sent(await make_agent(flags | {"memory.search_sessions": True}), server, "Hello")
    assert (await sent(searching, server, "Feed the zebra")).count("Stripes.") == 1


def test_without_a_screen(server, project):
    assert "#1" in jace(project, "-p", f"/save {PORT}").stdout
    refused = jace(project, "-p", "/memory clear")
    assert (refused.returncode, "--yes" in refused.stderr) == (1, True)
    server.script("5433.")
    run = jace(project, "-p", "Which port has staging?")
    assert (run.stdout, PORT in run.stderr) == ("5433.\n", True)
