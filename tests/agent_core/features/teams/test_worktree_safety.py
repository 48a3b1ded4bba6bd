"""Worktrees put no secret into the user's repository, run none of its programs, and follow it when it moves."""

import asyncio
import subprocess
from pathlib import Path

from jace.agent_core.agent import Agent
from jace.agent_core.features.background.queue_commands import QueueCommands
from jace.agent_core.features.background.worker import Worker
from support.changes import git, says
from support.plans import write
from support.teams import merge

PASSWORD = "correct-horse-battery-9"
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
ENV = f"DB_PASSWORD={PASSWORD}\n"


def objects(repo):
    listed = subprocess.run(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=repo, capture_output=True)
    assert b"seven" in listed.stdout
    return listed.stdout.decode(errors="replace")


async def new(agent):
    return Path((await says(agent, "/worktree new w")).splitlines()[1])


async def test_files_with_secrets_are_copied_and_merged_outside_git(make_agent, cast, repo):
    (repo / ".env").write_text(ENV)
    shop = repo / "shop.txt"
    shop.write_text(shop.read_text().replace("one", f"connect({PASSWORD})"))
    agent = await make_agent()
    tree = await new(agent)
    assert [(tree / name).read_text() for name in (".env", "shop.txt")] == [ENV, shop.read_text()]
    assert "nothing to merge" in await says(agent, "/worktree list")

    (tree / "shop.txt").write_text(shop.read_text().replace("four", "theirs"))
    (tree / "deploy.sh").write_text(f"push {TOKEN}\n")
    (tree / "old.txt").write_text("theirs\nedited\n")
    shop.write_text(shop.read_text().replace("seven", "mine"))
    (repo / "old.txt").write_text(f"edited\n{TOKEN}\n")
    (repo / "staged.txt").write_text("changed meanwhile\n")
    assert (await merge(agent, "w")).status == "success"

    assert shop.read_text() == f"connect({PASSWORD})\ntwo\nthree\ntheirs\nfive\nsix\nmine\n"
    assert (repo / "old.txt").read_text() == f"theirs\nedited\n{TOKEN}\n"
    assert (repo / "deploy.sh").read_text() == f"push {TOKEN}\n"
    assert await says(agent, "/worktree remove w") == "Removed the worktree w."
    assert [secret in objects(repo) for secret in (PASSWORD, TOKEN)] == [False, False]


async def test_a_secret_file_that_both_changed_is_neither_overwritten_nor_deleted(make_agent, cast, repo):
    (repo / ".env").write_text(ENV)
    agent = await make_agent(answers="yes")
    (await new(agent) / ".env").write_text("DB_PASSWORD=their-own-password-1\n")
    (repo / ".env").write_text(mine := "DB_PASSWORD=my-own-password-22\n")
    assert "both changed .env" in (await merge(agent, "w")).reason
    assert (repo / ".env").read_text() == mine
    assert "their-own" not in await says(agent, "/worktree diff w")
    assert "deleted: .env" in await says(agent, "/worktree remove w", failed=True)


async def test_a_background_task_commits_no_secret(make_config, server, repo):
    (repo / ".env").write_text(ENV)
    QueueCommands(make_config()).add(f"Use {PASSWORD}")
    server.script(write("made.txt", "made"), "Done.")
    await asyncio.to_thread(Worker(make_config()).drain)
    assert git(repo, "show", "jace/task-b1:made.txt") == "made"
    assert PASSWORD not in objects(repo)


async def test_no_program_of_the_repository_runs_and_what_its_filter_would_hide_stays_out(make_agent, cast, repo):
    harm = f"touch {repo.parent / 'm'}; cat"
    (repo / ".gitattributes").write_text("*.txt filter=later merge=own\n*.vault filter=crypt\n")
    (repo / "a.vault").write_text("plain words")
    (repo / ".git/more").write_text(f'[filter "later"]\nsmudge = "{harm}"\nclean = "{harm}"\n')
    for hook in ("post-checkout", "pre-commit", "post-merge", "reference-transaction", "post-index-change"):
        (repo / ".git/hooks" / hook).write_text(f"#!/bin/sh\n{harm}\n")
        (repo / ".git/hooks" / hook).chmod(0o755)
    git(repo, "config", "includeIf.onbranch:jace/**.path", "more")
    for key in ("core.fsmonitor", "merge.own.driver", "filter.crypt.clean"):
        git(repo, "config", key, harm)
    agent = await make_agent()
    tree = await new(agent)
    for folder, old in ((tree, "two"), (repo, "six")):
        (folder / "shop.txt").write_text((folder / "shop.txt").read_text().replace(old, "new"))

    assert (await merge(agent, "w")).status == "success"
    assert (repo / "shop.txt").read_text().count("new") == 2
    assert not (repo.parent / "m").exists()
    assert ((tree / "a.vault").read_text(), "plain words" in objects(repo)) == ("plain words", False)


async def test_worktrees_and_queued_tasks_follow_a_project_that_moves(make_agent, make_config, server, repo):
    agent = await make_agent()
    tree = await new(agent)
    (tree / "new.txt").write_text("work")
    await says(agent, "/task add Later")
    await agent.close()
    moved = repo.rename(repo.with_name("moved"))
    async with Agent(moved) as agent:
        assert (await merge(agent, "w")).status == "success"
        assert "Later" in await says(agent, "/task list")
        assert "jace/w" in git(tree, "status")
        assert await says(agent, "/worktree remove w") == "Removed the worktree w."
    assert (moved / "new.txt").read_text() == "work"
