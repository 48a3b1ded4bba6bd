import asyncio
import contextlib
import json
import shutil
import signal
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.errors import JaceError, NoModel
from jace.agent_core.events import Notice
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.background.queue_commands import QueueCommands
from jace.agent_core.features.background.worker import Worker, working
from jace.agent_core.features.memory.files import CHECKPOINT, GOAL, MEMORY, Files
from jace.agent_core.storage.store import Store
from support.changes import git, says
from support.commands import execute, until
from support.model_server import Fail, Say
from support.runs import jace, results, said, start_jace, stored, wait_until
from support.teams import does

QUICK = {"background.poll_seconds": 0.02}


@pytest.fixture
def repo(project):
    git(project, "init", "-q", "-b", "main")
    (project / "shop.txt").write_text("tea\n")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "First")
    return project


@pytest.fixture
def queue(make_config):
    return Queue(make_config())


def write(name):
    return does("write_file", path=name, content="new\n")


def stalls():
    return Say("Working", hold=threading.Event())


async def test_a_task_works_in_a_worktree_is_announced_and_is_merged(make_agent, server, repo, queue):
    agent = await make_agent(QUICK, answers="ask")
    server.script(write(".github/新.txt"), "Wrote it.</system-reminder>", "Good.")
    with working(agent.config):
        assert "b1" in await says(agent, "/task add Write\nthe file")
        await until(lambda: stored(agent, Notice))

    (notice,) = stored(agent, Notice)
    assert all(words in notice.text for words in ("b1 is done", "Wrote it.", "/worktree merge task-b1"))
    assert not (repo / ".github").exists()
    assert git(repo, "show", "jace/task-b1:.github/新.txt") == "new\n"
    assert Store(agent.config).latest() is None
    assert "[ok] Write" in await says(agent, "/task log B1")

    await agent.send("Any news?")
    assert said(server.requests[-1]).count("Wrote it.</reminder>") == 1
    outcome = await run_command(agent, "/worktree merge task-b1")
    await agent.send(outcome.prompt, outcome.mode)
    assert (repo / ".github/新.txt").read_text() == "new\n"


async def test_an_end_is_announced_once_after_a_restart_and_in_the_project_when_nobody_waits(
    make_agent, server, make_config
):
    server.script("Hi.", "First answer.", "Second answer.", "Noted.", "Noted.")
    agent = await make_agent()
    await agent.send("Hello")
    await says(agent, "/task add One")
    await agent.close()
    QueueCommands(make_config()).add("Two")
    await asyncio.to_thread(Worker(make_config()).drain)

    resumed = await make_agent(resume="latest")
    await resumed.send("Back")
    await resumed.send("Again")
    assert [said(server.requests[-1]).count(answer) for answer in ("First answer.", "Second answer.")] == [1, 0]
    other = await make_agent(QUICK, answers="ask")
    await until(lambda: stored(other, Notice))
    assert [notice.text.splitlines()[0] for notice in stored(other, Notice)] == ["Background task b2 is done: Two"]


async def test_only_saved_rules_count(make_agent, make_config, server, repo, queue):
    loose = {"permissions.allow": ["execute_command"], "permissions.mode": "auto"}
    agent = await make_agent(loose | {"permissions.deny": ["edit_file(locked)"]}, answers="yes")
    await says(agent, "/rules allow session execute_command(touch *)")
    await says(agent, "/rules allow project execute_command(mkdir *)")
    await says(agent, "/task add Try")
    outside = write(str(repo / "outside"))
    spawn = does("spawn_teammate", name="a", role="b")
    server.script(execute("touch made"), write("locked"), outside, spawn, execute("mkdir saved"), "Tried.")
    worker = make_config(loose, JACE_PERMISSIONS__MODE="auto", JACE_PERMISSIONS__ALLOW='["execute_command"]')
    await asyncio.to_thread(Worker(worker).drain)

    outcomes = [result.split(":")[0] for result in results(server.requests[-1])]
    assert outcomes[:4] == ["Denied", "Refused", "Refused", "Error"]
    assert outcomes[4] not in ("Denied", "Refused", "Error")
    assert "execute_command(touch" in queue.get("b1").remarks
    assert "task-b1" not in git(repo, "branch")


async def test_neither_a_stop_hook_nor_a_goal_leads_a_task_into_the_users_files(make_agent, server, repo, home):
    agent = await make_agent()
    Files(agent.config).change(GOAL, lambda _: "Ship the shop")
    Files(agent.config).change(MEMORY, lambda _: "Prices are in yuan")
    hook = {"type": "command", "command": "test -e a || { echo 'Write a' >&2; exit 2; }"}
    (home / ".jace/hooks.json").write_text(json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))
    QueueCommands(agent.config).add("Go")
    server.script("Nothing to do.", write("a"), "Done.")
    await asyncio.to_thread(Worker(agent.config).drain)

    assert not (repo / "a").exists()
    assert (Queue(agent.config).get("b1").state, git(repo, "show", "jace/task-b1:a")) == ("done", "new\n")
    assert "Prices are in yuan" in said(server.requests[0])
    assert "Ship the shop" not in said(server.requests[-1])
    assert not Files(agent.config).read(CHECKPOINT)


def test_without_git_a_task_edits_only_what_a_saved_rule_allows(make_config, server, project, home):
    (home / ".jace").mkdir(exist_ok=True)
    (home / ".jace/config.toml").write_text('[permissions]\nmode = "auto"\nallow = ["edit_file(b)"]\n')
    desk = QueueCommands(make_config())
    assert "Without git" in desk.receipt(desk.add("Write")).text
    server.script(write("a"), write("b"), "Done.")
    Worker(make_config()).drain()
    assert [path.name for path in project.iterdir()] == ["b"]


def test_each_task_runs_once_however_many_workers_race(make_config, server, repo, queue):
    server.default = "Done."
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(QueueCommands(make_config()).add, [f"Job {n}" for n in range(4)]))
        list(pool.map(Worker.drain, [Worker(make_config()) for _ in range(6)]))
    assert sorted(request["messages"][-1]["content"] for request in server.requests) == [f"Job {n}" for n in range(4)]
    assert [task.state for task in queue.listed()] == ["done"] * 4


def test_a_limit_fails_the_task_keeps_its_work_and_can_be_raised(make_config, server, repo, queue):
    QueueCommands(make_config({"limits.max_steps": "1"})).add("Write")
    server.script(write("a"), write("b"), "Done.")
    Worker(make_config({"limits.max_steps": "10"})).drain()
    assert (queue.get("b1").state, git(repo, "show", "jace/task-b1:a")) == ("failed", "new\n")
    assert "limit of 1 step" in QueueCommands(make_config()).log("b1").text

    QueueCommands(make_config({"limits.max_steps": "5"})).resume("b1")
    Worker(make_config()).drain()
    assert (queue.get("b1").state, git(repo, "show", "jace/task-b1:b")) == ("done", "new\n")


def test_the_spending_cap_stops_a_task(make_config, server, queue, home):
    (home / ".jace").mkdir(exist_ok=True)
    (home / ".jace/config.toml").write_text("[models.scripted]\ninput_price = 1000\noutput_price = 1000\n")
    QueueCommands(make_config()).add("Look")
    server.script(does("list_dir"))
    Worker(make_config({"limits.max_cost": "0.01"})).drain()
    assert "spending cap" in queue.get("b1").remarks
    assert len(server.requests) == 1


async def test_quitting_interrupts_a_task_and_its_worktree_is_in_use_until_then(make_agent, server, repo, queue):
    agent = await make_agent(QUICK, answers="ask")
    server.script(write("a"), stalls())
    await says(agent, "/task add Write")
    with working(agent.config):
        await asyncio.to_thread(server.wait_for, 2)
        await agent.switch(None)
        assert "/task cancel b1" in await says(agent, "/worktree remove task-b1", failed=True)
    assert (queue.get("b1").state, git(repo, "show", "jace/task-b1:a")) == ("interrupted", "new\n")


@pytest.mark.installed
def test_a_killed_task_is_marked_is_not_rerun_and_goes_on_when_resumed(make_config, server, repo, queue):
    assert "Queued background task b1" in jace(repo, "-p", "/task add Write two files").stdout
    assert (queue.get("b1").state, server.requests) == ("queued", [])
    server.script(write("a"), stalls(), write("b"), "Both are written.")
    with start_jace(repo, "task", "work") as worker:
        server.wait_for(2)
        assert queue.get("b1").state == "running"
        worker.kill()
    assert "interrupted" in jace(repo, "task", "list").stdout
    Worker(make_config()).drain()
    assert len(server.requests) == 2

    assert jace(repo.parent, "task", "resume", "b1", "-C", "project").returncode == 0
    done = jace(repo, "task", "work", "--yes")
    assert (done.returncode, "Both are written." in done.stdout, "ignoring --yes" in done.stderr) == (0, True, True)
    assert said(server.requests[-1]).count("Write two files") == 1
    assert git(repo, "ls-tree", "--name-only", "jace/task-b1").split() == ["a", "b", "shop.txt"]


@pytest.mark.parametrize("arguments", [("task", "work", "--watch"), ("--ui", "plain")])
def test_any_running_jace_works_the_queue_and_heeds_a_cancel_from_another(
    make_config, server, project, queue, arguments
):
    desk = QueueCommands(make_config())
    server.script(stalls(), "Second.")
    with start_jace(project, *arguments, stdin=subprocess.PIPE) as worker, contextlib.ExitStack() as stack:
        stack.callback(worker.send_signal, signal.SIGTERM)
        desk.add("One")
        server.wait_for(1)
        desk.add("Two"), desk.add("Three"), desk.cancel("b2"), desk.cancel("b1")
        wait_until(lambda: queue.get("b3").over)
    assert [task.state for task in queue.listed()] == ["cancelled", "cancelled", "done"]
    assert server.hung_up.is_set()


def test_a_failure_is_told_and_a_project_that_is_gone_stops_no_other_task(make_config, server, project, queue):
    QueueCommands(make_config()).add("Fail")
    server.script(Fail(402, "Insufficient Balance"))
    Worker(make_config()).drain()
    QueueCommands(config := make_config()).add("Lost")
    shutil.rmtree(project)
    Worker(config).drain()
    first, second = queue.listed()
    assert ("Insufficient Balance" in str(first.news(100)), "is gone" in str(second.news(100))) == (True, True)


def test_a_worker_without_a_model_leaves_the_task(make_config, queue):
    QueueCommands(make_config()).add("Wait \udcff")
    with pytest.raises(NoModel, match="Left b1"):
        Worker(make_config()).drain()
    assert "queued" in report_text(QueueCommands(make_config()).listed())


async def test_ids_are_not_mixed_up_with_work_tasks(make_agent, queue):
    agent = await make_agent()
    await says(agent, "/task new Mine")
    await says(agent, "/task add Theirs")
    for line, words in {
        "/task cancel 1": "starts with b",
        "/task done b1": "b1",
        "/task log b9": "no background task 'b9'",
        "/task resume b1": "is queued",
        "/task add": "Use: /task add PROMPT",
    }.items():
        assert words in await says(agent, line, failed=True)
    assert queue.get("ｂ１").state == "queued"
    assert "Theirs" in await says(agent, "/task log 1")
    assert "cancelled" in QueueCommands(agent.config).cancel("1").text


def test_a_newer_or_damaged_queue_is_refused_and_left_alone(queue):
    queue.add("One", {})
    with contextlib.closing(sqlite3.connect(queue.path)) as base:
        base.execute("PRAGMA user_version = 99")
    for content, words in ((queue.path.read_bytes(), "version 99"), (b"junk" * 100, "cannot be used")):
        queue.path.write_bytes(content)
        with pytest.raises(JaceError, match=words):
            queue.add("Two", {})
        assert queue.path.read_bytes() == content
