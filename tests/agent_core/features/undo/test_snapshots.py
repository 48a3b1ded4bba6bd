"""Snapshots leave git alone, stay within their caps, and say what they do not cover."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.features.undo.store import bytes_in, store_folder
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from support.changes import edit, git, on_disk, says, shell, turn, write
from support.commands import until
from support.model_server import Say, call
from support.runs import notices


def side_git(agent, *arguments):
    return git(store_folder(agent.config) / "side.git", *arguments)


def repository(folder):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q")
    (folder / "a").write_text("one\n")
    git(folder, "add", "a")
    git(folder, "commit", "-qm", "First")


async def test_the_first_snapshot_is_taken_while_the_model_is_awaited(agent, server, project):
    (project / "a").write_text("old")
    server.script(Say("Done.", hold=(reply := threading.Event())))
    running = asyncio.create_task(agent.send("Go"))
    await until((store_folder(agent.config) / "latest.note").exists)
    assert side_git(agent, "show", "latest:a") == "old"
    reply.set()
    await running


async def test_a_turn_has_a_commit_before_and_after_it(agent, server, project):
    (project / "a").write_text("old")
    await turn(agent, server, edit("a", "old", "new"))
    await says(agent, "/snapshot")
    assert side_git(agent, "log", "--format=%s", "latest").split("\n")[:2] == ["After turn 1", "Before turn 1"]
    assert (side_git(agent, "show", "latest~:a"), side_git(agent, "show", "latest:a")) == ("old", "new")
    side_git(agent, "fsck", "--connectivity-only")


def test_a_turn_that_only_reads_saves_nothing_and_does_not_load_git(server, project, home):
    server.script(Say(calls=[call("list_dir"), shell("ls")]), "Done.")
    program = (
        "import asyncio, sys; from jace.agent_core.agent import Agent\n"
        "async def main():\n async with Agent() as agent: print((await agent.send('Look')).status)\n"
        "asyncio.run(main()); print('git' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=project).split() == [b"success", b"False"]
    assert not (home / ".jace/snapshots").exists()


async def test_a_nested_repository_with_no_commit_is_a_folder_of_files(agent, server, project):
    (project / "a").write_text("old")
    (project / "sub").mkdir()
    (project / "sub/inner").write_text("old")
    await turn(agent, server, edit("a", "old", "new"), shell("git init -q sub"))
    await turn(agent, server, shell("perl -pi -e s/old/new/ sub/inner || sed -i s/old/new/ sub/inner"))
    await says(agent, "/undo")
    assert [(project / name).read_text() for name in ("a", "sub/inner")] == ["new", "old"]
    assert (project / "sub/.git").is_dir() and not notices(agent)


async def test_every_git_folder_stays_the_same_whatever_the_users_git_settings(
    start, server, project, home, tmp_path, monkeypatch
):
    repository(tmp_path / "library")
    repository(project)
    git(project, "submodule", "add", "-q", str(tmp_path / "library"), "library")
    (project / "a").write_text("staged\n")
    git(project, "add", "a")
    (project / "a").write_bytes(b"mixed\r\nends $Id$\n")
    (project / ".gitattributes").write_text("* text eol=crlf ident filter=shout\n")
    (home / ".gitconfig").write_text('[core]\nautocrlf=true\n[filter "shout"]\nclean=tr a-z A-Z\n[broken')
    inside = {"GIT_DIR": "", "GIT_INDEX_FILE": "index", "GIT_OBJECT_DIRECTORY": "objects", "GIT_QUARANTINE_PATH": ""}
    for name, path in inside.items():
        monkeypatch.setenv(name, str(project / ".git" / path))
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    before = on_disk(project)

    agent = await start()
    await turn(agent, server, shell("find . -name a -not -path '*/.git/*' -delete"))
    assert not (project / "library/a").exists()
    await says(agent, "/undo")
    assert on_disk(project) == before and not notices(agent)


async def test_a_failed_snapshot_is_shown_and_nothing_older_is_restored_in_its_place(agent, server, project):
    (project / "change.sh").write_text("echo $1 > a")
    await turn(agent, server, shell("sh change.sh first"))
    await says(agent, "/snapshot")
    (store_folder(agent.config) / "side.git/HEAD").write_text("damaged")
    await turn(agent, server, shell("sh change.sh second"))
    assert "A snapshot failed" in notices(agent)
    assert "failed" in await says(agent, "/snapshot status")
    assert "Whatever else `sh change.sh second` changed: a snapshot failed" in await says(agent, "/undo")
    assert (project / "a").read_text() == "second\n"


@pytest.mark.parametrize("cap", ["max_files", "max_seconds", "max_bytes", "home folder", "git is not installed"])
async def test_without_snapshots_edited_files_are_still_saved(server, project, home, tmp_path, monkeypatch, cap):
    root = home if cap == "home folder" else project
    for name in "abc":
        (root / name).write_text("old" * 1000)
    if cap == "git is not installed":
        (tmp_path / "bin").mkdir()
        for program in ("bash", "rm"):
            (tmp_path / "bin" / program).symlink_to(shutil.which(program))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    caps = {"max_files": 2, "max_seconds": 1e-9, "max_bytes": 8000}
    flags = {f"snapshots.{cap}": caps[cap]} if cap in caps else {}
    async with Agent(load(Origin(root, dict(os.environ), flags)), answers="yes") as agent:
        await turn(agent, server, write("new", "new"), shell("rm b"))
        assert cap in notices(agent) and notices(agent).count("saves only the files that it edits") == 1
        await says(agent, "/undo")
    async with Agent(agent.config) as later:
        assert "only edited files are saved" in await says(later, "/snapshot status")
    assert (root / "b").read_text() == "old" * 1000 and not (root / "new").exists()


async def test_large_and_excluded_files_are_named_and_left_alone(start, server, project):
    agent = await start(
        {"snapshots.max_file_bytes": 100, "snapshots.max_bytes": 100_000, "snapshots.exclude": ["data/"]}
    )
    (project / "data").mkdir()
    (project / "large").write_text("x" * 20_000)
    (project / "grow").write_text("echo more >> large")
    await turn(agent, server, shell("sh grow; rmdir data; touch small"))
    text = await says(agent, "/undo")
    assert "large: it is larger than snapshots.max_file_bytes" in text and "data: snapshots.exclude" in text
    assert set(on_disk(project)) == {"large", "grow"} and (project / "large").read_text().endswith("more\n")


@pytest.mark.parametrize("cap", [{"snapshots.max_bytes": 250_000}, {"snapshots.max_count": 2}])
async def test_the_oldest_turns_go_and_the_newest_can_be_undone(start, server, project, cap):
    agent = await start(cap)
    for _ in range(6):
        previous = on_disk(project)
        await turn(agent, server, shell("head -c 60000 /dev/urandom > noise"))
    await says(agent, "/snapshot")
    assert bytes_in(store_folder(agent.config)) < 250_000
    assert "its saved version is gone" in await says(agent, "/restore 5", failed=True)
    await says(agent, "/undo")
    assert on_disk(project) == previous


async def test_clean_frees_the_store_and_another_session_carries_on(start, server, project):
    (project / "a").write_bytes(os.urandom(50_000))
    before = on_disk(project)
    first, second = await start(), await start()
    await turn(second, server, write("b", "b"))
    await says(second, "/undo")
    assert "1 turn, of 1,000" in await says(first, "/snapshot status")
    assert "freed 5" in await says(first, "/snapshot clean")
    assert "gone" in await says(second, "/redo", failed=True)
    await turn(second, server, shell("rm a"))
    await says(second, "/undo")
    assert on_disk(project) == before


async def test_switched_off_nothing_is_saved(start, server, home):
    agent = await start({"snapshots.enabled": False})
    await turn(agent, server, write("a", "a"))
    assert "Snapshots are off" in await says(agent, "/undo", failed=True)
    assert "off" in await says(agent, "/snapshot") and not (home / ".jace/snapshots").exists()


async def test_a_newer_store_is_refused_and_left_untouched(agent, server):
    (folder := store_folder(agent.config)).mkdir(parents=True)
    (folder / "store.json").write_text(json.dumps({"version": 99}))
    before = on_disk(folder)
    await turn(agent, server, write("a", "a"))
    assert "Upgrade Jace" in notices(agent) and "Upgrade Jace" in await says(agent, "/snapshot clean", failed=True)
    assert on_disk(folder) == before


async def test_what_a_killed_snapshot_left_behind_blocks_nothing_and_is_removed(agent, server, project):
    await turn(agent, server, write("a", "a"))
    await says(agent, "/snapshot")
    side = store_folder(agent.config) / "side.git"
    leftovers = [side / "objects/pack/tmp_pack_1", side / f"refs/heads/{agent.session_id}-2.lock"]
    for leftover in leftovers:
        leftover.touch()
    await turn(agent, server, shell("find . -name a -delete"))
    await says(agent, "/undo")
    assert (project / "a").exists() and not any(leftover.exists() for leftover in leftovers)
