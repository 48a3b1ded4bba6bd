"""A task's check passes on the user's files after the merge, or the merge is taken back."""

import asyncio
import signal
import sys

import pytest

from jace.agent_core import events as ev
from support import commands
from support.changes import git, says
from support.plans import board, held, states, submit, task, write
from support.runs import notices, said, start_jace, stored, wait_until
from support.teams import does, merge

ONCE = {"plans.replans": 0, "plans.check_fixes": 0}
SHOP = "one\n{}\nthree\nfour\nfive\nsix\n{}\n"
WAITS = "touch ../checking; sleep 50"


def rewrite(path, content):
    return [does("read_file", path=path), write(path, content)]


@pytest.fixture
def plan(cast):
    """One task in a worktree, which changes a line and adds a file."""

    def script(check):
        cast.script("planner", submit(task("a", worktree=True, check=check)))
        cast.script("a", *rewrite("shop.txt", SHOP.format("A", "seven")), write("new/file.txt", "new"))

    return script


def is_taken_back(repo, last_line="seven"):
    return (repo / "shop.txt").read_text() == SHOP.format("two", last_line) and not (repo / "new").exists()


async def test_a_check_that_imports_from_the_main_checkout_sees_the_work(make_agent, cast, repo, monkeypatch):
    (repo / "src").mkdir()
    (repo / "src/m.py").write_text("price = 1\n")
    monkeypatch.setenv("PYTHONPATH", str(repo / "src"))
    check = f"{sys.executable} -S -c 'import m; assert m.price % 2, m.price'"
    cast.script("planner", submit(task("a", worktree=True, check=check), task("b", "a")))
    cast.script("a", *rewrite("src/m.py", "price = 2\n"), "Done.", write("src/m.py", "price = 4\n"), "Mended.")
    agent = await make_agent({"plans.replans": 0}, answers="yes")
    await agent.send("Go.", "team")

    assert states(agent) == {"a": "failed", "b": "blocked"}
    assert "AssertionError: 2" in said(cast.requests["a"][-1])
    assert "AssertionError: 4" in board(agent).nodes["a"].note
    assert (repo / "src/m.py").read_text() == "price = 1\n"

    cast.script("a", *rewrite("src/m.py", "price = 3\n"))
    assert (await agent.send("Resume the plan.", "team")).status == "success"
    assert (repo / "src/m.py").read_text() == "price = 3\n"
    await says(agent, "/undo")
    assert (repo / "src/m.py").read_text() == "price = 1\n"


async def test_a_task_that_breaks_the_check_of_one_beside_it_is_taken_back(make_agent, cast, repo):
    late = held()
    cast.script("planner", submit(task("a", worktree=True, check="test ! -e b.txt"), task("b", worktree=True)))
    cast.script("a", write("a.txt", "a"))
    cast.script("b", write("b.txt", "b"), late)
    agent = await make_agent(ONCE, answers="yes")
    turn = asyncio.create_task(agent.send("Go.", "plan"))
    await commands.until(lambda: states(agent).get("a") == "done")
    late.hold.set()
    await turn
    assert states(agent) == {"a": "done", "b": "failed"}
    assert [(repo / name).exists() for name in ("a.txt", "b.txt")] == [True, False]


async def test_what_changes_during_a_failing_check_is_kept(make_agent, plan, repo, home):
    plan("sed -i.log s/seven/mine/ shop.txt; echo more >> new/file.txt; false")
    agent = await make_agent(ONCE, answers="yes")
    await agent.send("Go.", "plan")
    assert is_taken_back(repo, "mine")
    (aside,) = home.glob(".jace/worktrees/merging/changed-*")
    assert (aside / "new/file.txt").read_text() == "newmore\n"
    assert str(aside) in notices(agent)


async def test_a_cancel_during_the_check_takes_the_merge_back(make_agent, plan, repo):
    plan(WAITS)
    agent = await make_agent(answers="yes")
    turn = asyncio.create_task(agent.send("Go.", "plan"))
    await commands.until((repo.parent / "checking").exists)
    await make_agent()
    assert (repo / "new/file.txt").exists(), "another Jace must leave a running merge alone"
    agent.cancel()
    assert ((await turn).status, is_taken_back(repo)) == ("cancelled", True)


async def test_a_merge_by_hand_runs_the_tasks_check_unless_told_not_to(make_agent, plan, repo):
    plan("false")
    agent = await make_agent(ONCE | {"permissions.deny": ["execute_command(false)"]}, answers="yes")
    await agent.send("Go.", "plan")
    name = board(agent).nodes["a"].note.partition("/worktree merge ")[2].split()[0]
    assert "`false` was not run" in (await merge(agent, name)).reason
    assert is_taken_back(repo)
    assert [call.tool for call in stored(agent, ev.ToolFinished)][-1] == "take_back_merge"
    assert "+A" in await says(agent, f"/worktree diff {name}")
    assert (await merge(agent, f"{name} --no-check")).status == "success"
    assert (repo / "new/file.txt").exists()


@pytest.mark.parametrize("commits", [False, True])
async def test_the_next_start_takes_back_a_merge_that_a_kill_cut_short(make_agent, plan, repo, commits):
    plan("touch ../checking; while test -e ../checking; do sleep 0.05; done")
    with start_jace(repo, "-p", "/plan Go.", "--yes") as process:
        await asyncio.to_thread(wait_until, (repo.parent / "checking").exists)
        process.send_signal(signal.SIGKILL)
        (repo.parent / "checking").unlink()
    (repo / "shop.txt").write_text(SHOP.format("A", "mine"))
    if commits:
        git(repo, "commit", "-qam", "Keep it")

    agent = await make_agent()
    assert is_taken_back(repo, "mine") != commits
    assert ("may hold unchecked changes" if commits else "merge was taken back") in notices(agent)
    assert not notices(await make_agent())


async def test_a_merge_that_fails_half_way_leaves_nothing(make_agent, cast, repo):
    (repo / "zone").mkdir()
    (repo / "zone/a.log").write_text("ignored")
    agent = await make_agent()
    tree = (await says(agent, "/worktree new w")).splitlines()[1]
    for name in ("shop.txt", "zone"):
        (repo / tree / name).write_text("theirs")
    assert "not merged" in (await merge(agent, "w")).reason
    assert is_taken_back(repo)
    assert not list(repo.glob(".jace-*"))
