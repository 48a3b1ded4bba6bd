"""A large worktree is moved away and deleted in the background, so that neither a stop nor an exit waits for it."""

import asyncio
import signal
import tempfile
from pathlib import Path

import pytest

from jace.agent_core.workspace.trash import MANY_FILES
from support import commands
from support.attempts import litter
from support.changes import git, on_disk, says, write
from support.checks import PRICES, TIDY
from support.plans import held
from support.runs import jace, start_jace, wait_until


@pytest.fixture
def trash(home):
    return home / ".jace/worktrees/.trash"


def add_files(repo, count, folder="data"):
    (repo / folder).mkdir(parents=True)
    for number in range(count):
        (repo / folder / f"{number}.txt").touch()
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Data")


def test_ctrl_c_saves_the_work_and_the_copies_go_after_jace_has_exited(cast, repo, home, trash):
    add_files(repo, MANY_FILES)
    cast.script("A", TIDY, held())
    cast.script("B", held())
    with start_jace(repo, "-p", "Change it", "--attempts", "2", "--yes") as process:
        wait_until(lambda: len(cast.requests["A"]) == 2 and cast.requests["B"])
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert litter(repo, home) == []
    wait_until(lambda: not any(trash.iterdir()))
    assert jace(repo, "--continue", "-p", "/attempts keep A").returncode == 0
    assert (repo / "prices.py").read_text() == PRICES.replace("price * count", "count * price")
    wait_until(lambda: not any(trash.iterdir()))


def test_the_next_start_deletes_what_a_kill_left_in_the_trash_and_nothing_else(cast, repo, trash):
    (cache := trash / "0123456789abcdef/cache").mkdir(parents=True)
    (cache / "project").symlink_to(repo)
    (cache / "prices.py").hardlink_to(repo / "prices.py")
    (trash / "fedcba9876543210").symlink_to(repo)
    (trash / "notes.md").touch()  # With `folders.worktrees = "~"`, this folder is the user's own trash on a Mac.
    cache.chmod(0o500)
    before = on_disk(repo)["prices.py"]
    assert jace(repo, "-p", "Hello").returncode == 0
    wait_until(lambda: not any(trash.glob("?" * 16)))
    assert ((trash / "notes.md").exists(), on_disk(repo)["prices.py"]) == (True, before)


async def test_removing_a_large_worktree_keeps_its_work_and_respects_gits_lock(make_agent, repo, trash):
    add_files(repo, MANY_FILES)
    agent = await make_agent()
    copy = Path((await says(agent, "/worktree new w")).splitlines()[1])
    (copy / "mine.txt").write_text("mine\n")
    git(repo, "worktree", "lock", str(copy))
    assert "locked" in await says(agent, "/worktree remove w", failed=True)
    assert (copy / "mine.txt").exists()
    git(repo, "worktree", "unlock", str(copy))
    assert "kept on the branch jace/w" in await says(agent, "/worktree remove w")
    assert (copy.exists(), git(repo, "show", "jace/w:mine.txt").strip()) == (False, "mine")
    assert str(copy) not in git(repo, "worktree", "list")
    await commands.until(lambda: not any(trash.iterdir()))


async def test_an_attempt_starts_with_an_index_by_which_git_need_not_read_its_files(make_agent, cast, repo, trash):
    add_files(repo, 2000, folder := f"{'a' * 240}/{'b' * 240}")
    cast.script("A", held())
    agent = await make_agent({"attempts.count": 2}, answers="yes")
    turn = asyncio.create_task(agent.send("Change it"))
    await commands.until(lambda: cast.requests["A"])
    (index,) = repo.glob(".git/worktrees/attempt-*-a/index")
    newest = max(file.stat().st_mtime for file in trash.parent.glob(f"*/attempt-*-a/{folder}/*"))
    assert int(index.stat().st_mtime) > int(newest)
    agent.cancel()
    await turn
    await commands.until(lambda: not any(trash.iterdir()))


async def test_a_stop_during_the_check_of_the_files_as_they_were_leaves_no_copy(
    make_agent, cast, repo, trash, tmp_path, monkeypatch
):
    add_files(repo, MANY_FILES)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    cast.script("A", write("new.txt", "new"))
    check = "test ! -e new.txt && touch began && sleep 100"
    agent = await make_agent({"attempts.count": 2, "checks.commands": [check]}, answers="yes")
    turn = asyncio.create_task(agent.send("Change it"))
    await commands.until(lambda: any(temporary.glob("jace-before-*/*/began")))
    agent.cancel()
    assert (await turn).status == "cancelled"
    await commands.until(lambda: not any([*temporary.glob("jace-before-*"), *trash.iterdir()]))
