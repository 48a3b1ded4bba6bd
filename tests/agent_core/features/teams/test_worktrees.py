import asyncio
import os
import shutil
from pathlib import Path

import pytest

from jace.agent_core import events as ev
from jace.agent_core.errors import SettingsError
from jace.agent_core.events.questions import Answer, Choice
from support import commands
from support.changes import git, on_disk, says
from support.model_server import Fail
from support.plans import board, held, reply, states, submit, task, write
from support.runs import results, said, stored, until
from support.teams import does, merge, verdict

SHOP = "one\n{}\nthree\nfour\nfive\nsix\n{}\n"


def edit(old, new):
    return [does("read_file", path="shop.txt"), does("edit_file", path="shop.txt", old_string=old, new_string=new)]


def git_state(repo):
    return [git(repo, *line.split()) for line in ("ls-files -s", "stash list", "for-each-ref", "symbolic-ref HEAD")]


def files(repo):
    return {name: entry for name, entry in on_disk(repo).items() if ".git" not in Path(name).parts}


async def new(agent, name="w"):
    return Path((await says(agent, f"/worktree new {name}")).splitlines()[1])


async def test_a_team_resolves_a_real_conflict_and_undo_takes_it_all_back(make_agent, cast, repo):
    before, start = git_state(repo), files(repo)
    second, first = held("Made it B."), held("Made it A.")
    cast.script("planner", submit(task("a", worktree=True), task("b", worktree=True)))
    cast.script("a", *edit("two", "A"), does("execute_command", command="cat old.txt 草稿.txt > seen.txt"), first)
    cast.script("b", *edit("two", "B"), second, does("read_file", path="shop.txt"))
    cast.script("b", write("shop.txt", SHOP.format("A and B", "seven")))
    agent = await make_agent(answers="yes")
    turn = asyncio.create_task(agent.send("Go.", "team"))
    await commands.until(lambda: len(cast.requests["b"]) == 3)
    assert files(repo) == start
    first.hold.set()
    await commands.until(lambda: states(agent)["a"] == "done")
    second.hold.set()

    assert (await turn).status == "success"
    assert "<<<<<<<" in results(cast.requests["b"][4])[-1]
    assert ("+B" in said(cast.requests["review b"][0]), "seen.txt" in said(cast.requests["review b"][0])) == (
        True,
        False,
    )
    assert (repo / "shop.txt").read_text() == SHOP.format("A and B", "seven")
    assert (repo / "seen.txt").read_text() == "edited\nuntracked\n"
    assert (git_state(repo), "No worktrees" in await says(agent, "/worktree list")) == (before, True)
    await says(agent, "/undo")
    assert files(repo) == start


async def test_the_users_edits_meanwhile_survive_the_merge_and_a_revert(make_agent, cast, repo):
    def user_saves(_):
        (repo / "shop.txt").write_text(SHOP.format("two", "mine"))
        return "Done."

    cast.script("planner", submit(task("a", worktree=True)))
    cast.script("a", *edit("two", "A"), user_saves)
    agent = await make_agent(answers="yes")
    await agent.send("Go.", "plan")
    assert (repo / "shop.txt").read_text() == SHOP.format("A", "mine")
    await says(agent, "/node revert a")
    assert (repo / "shop.txt").read_text() == SHOP.format("two", "mine")


async def test_rejected_work_is_kept_out_of_the_project_and_can_be_merged_later(make_agent, cast, repo):
    cast.script("planner", submit(task("a")))
    cast.script("a", write("new.txt", "work"))
    cast.script("review a", verdict(False))
    agent = await make_agent({"teams.worktrees": True, "teams.rejections": 0, "plans.replans": 0}, answers="yes")
    await agent.send("Go.", "team")
    assert not (repo / "new.txt").exists()
    await merge(agent, board(agent).nodes["a"].note.partition("/worktree merge ")[2].split()[0])
    assert (repo / "new.txt").read_text() == "work"


@pytest.mark.parametrize("sandbox", [False, True])
async def test_in_a_worktree_the_fence_holds_and_ordinary_edits_do_not_ask(make_agent, cast, repo, home, sandbox):
    if sandbox and not await commands_can_be_confined(make_agent):
        pytest.skip("bubblewrap does not work here")
    outside = [write(str(path), "x") for path in (repo / "x.txt", home / ".jace/config.toml")]
    cast.script("main", does("spawn_teammate", name="ann", role="coder", task="Write.", worktree=True))
    cast.script(
        "ann",
        write("in.txt", "in"),
        *outside,
        write(".jace/config.toml", "x"),
        does("execute_command", command="touch made"),
    )
    agent = await make_agent({"permissions.mode": "auto", "commands.sandbox": sandbox})
    await agent.send("Go.")
    calls = [event.status for event in stored(agent, ev.ToolFinished) if event.agent_id != "main"]
    assert calls == ["ok", "denied", "denied", "denied", "ok", "ok"]
    assert [(repo / name).exists() for name in ("in.txt", "made", "x.txt")] == [True, True, False]


async def commands_can_be_confined(make_agent):
    agent = await make_agent()
    try:
        await agent.workspace.own_sandbox(agent.config)
    except SettingsError:
        return False
    return True


@pytest.mark.parametrize(("side", "line"), [("user", "mine"), ("worktree", "theirs"), ("later", "mine")])
async def test_a_conflict_that_the_worker_leaves_goes_to_the_user(make_agent, cast, repo, side, line):
    agent = await make_agent(answers="ask")
    tree = await new(agent)
    (tree / "shop.txt").write_text(SHOP.format("theirs", "also theirs"))
    (repo / "shop.txt").write_text(SHOP.format("mine", "seven"))
    events, turn = agent.events(), asyncio.create_task(merge(agent))
    asked = await until(events, ev.QuestionAsked)
    assert (isinstance(asked.question, Choice), len(cast.requests["merger"])) == (True, 1)
    agent.answer(asked.id, Answer(choice="yes", text=side))
    summary = await turn
    assert (repo / "shop.txt").read_text() == SHOP.format(line, "seven" if side == "later" else "also theirs")
    if side == "later":
        assert (summary.status, "conflict in shop.txt" in await says(agent, "/worktree")) == ("failed", True)
        (tree / "shop.txt").write_text("settled\n")
        await merge(agent)
        assert (repo / "shop.txt").read_text() == "settled\n"


async def test_a_merge_names_only_the_files_that_it_wrote(make_agent, cast, repo):
    agent = await make_agent()
    tree = await new(agent)
    for folder, name in ((tree, "both.txt"), (repo, "both.txt"), (tree, "new.txt")):
        (folder / name).write_text("same\n")
    summary = await merge(agent)
    assert "1 file (new.txt)" in summary.answer
    for folder in (tree, repo):
        (folder / "both.txt").write_text("still the same\n")
    assert "none had to change" in (await merge(agent)).answer


@pytest.mark.parametrize("theirs", [None, b"\0binary"])
async def test_a_conflict_without_markers_is_not_taken_for_settled(make_agent, cast, repo, theirs):
    agent = await make_agent(answers="yes")
    file = await new(agent) / "shop.txt"
    file.write_bytes(theirs) if theirs else file.unlink()
    (repo / "shop.txt").write_text("mine\n")
    assert "left for you" in (await merge(agent)).reason
    assert (repo / "shop.txt").read_text() == "mine\n"


async def test_deletions_links_and_modes_are_merged_and_undone(make_agent, cast, repo):
    (repo / "link").symlink_to("old.txt")
    agent = await make_agent(answers="yes")
    tree, start = await new(agent), files(repo)
    (tree / "old.txt").unlink()
    (tree / "old.txt").mkdir()
    (tree / "old.txt/a b.bin").write_bytes(b"\0\xff")
    (tree / "shop.txt").chmod(0o755)
    (tree / "link").unlink()
    (tree / "link").symlink_to("shop.txt")
    assert (await merge(agent)).status == "success"
    assert files(repo) == files(tree)
    await says(agent, "/undo --all")
    assert files(repo) == start


async def test_a_merge_obeys_deny_rules_and_spares_ignored_files(make_agent, cast, repo):
    agent = await make_agent({"permissions.deny": ["edit_file(old.txt)"]}, answers="yes")
    (await new(agent) / "old.txt").write_text("theirs")
    assert "deny rule" in (await merge(agent)).reason
    tree = await new(agent, "v")
    for folder in (tree, repo):
        (folder / "a.log").write_text(folder.name)
    git(tree, "add", "-f", "a.log")
    assert "would overwrite your a.log" in (await merge(agent, "v")).reason
    assert [(repo / name).read_text() for name in ("old.txt", "a.log")] == ["edited\n", repo.name]


async def test_removing_a_worktree_discards_no_work(make_agent, repo):
    agent = await make_agent(answers="yes")
    tree = await new(agent)
    (tree / "new.txt").write_text("work")
    (tree / "notes.log").write_text("ignored")
    assert "notes.log" in await says(agent, "/worktree remove w", failed=True)
    (tree / "notes.log").unlink()
    assert "kept on the branch jace/w" in await says(agent, "/worktree remove w")
    assert (tree.exists(), "work" in str(git(repo, "show", "jace/w:new.txt"))) == (False, True)

    shutil.rmtree(await new(agent))
    assert "folder is gone" in await says(agent, "/worktree list")
    await says(agent, "/worktree remove w")
    assert "jace/w-2" not in str(git(repo, "branch"))


async def test_a_project_below_the_top_of_a_repository_with_no_commit(make_agent, cast, project):
    git(project.parent, "init", "-q")
    (project / "a.txt").write_text("a")
    agent = await make_agent()
    tree = await new(agent, "功能")
    (tree / "a.txt").write_text("b")
    assert not (tree.parent / "home/.jace").exists()
    assert (await merge(agent, "功能")).status == "success"
    assert (project / "a.txt").read_text() == "b"


async def test_bad_input_and_no_repository_get_clear_errors(make_agent, cast, project):
    cast.script("planner", submit(task("a", worktree=True)))
    agent = await make_agent({"plans.replans": 0}, answers="yes")
    assert "need git and a repository" in await says(agent, "/worktree new w", failed=True)
    await agent.send("Go.", "team")
    assert "need git and a repository" in board(agent).nodes["a"].note
    git(project, "init", "-q")
    for line, words in {"new ../x": "cannot name", "merge": "Use:", "remove x": "no worktree", "z": "no subc"}.items():
        assert words in await says(agent, f"/worktree {line}", failed=True)


async def test_edits_that_git_was_told_to_overlook_survive(make_agent, cast, repo):
    git(repo, "update-index", "--skip-worktree", "shop.txt")
    agent = await make_agent()
    (await new(agent) / "shop.txt").write_text(SHOP.format("theirs", "seven"))
    (repo / "shop.txt").write_text(SHOP.format("two", "mine"))
    await merge(agent)
    assert (repo / "shop.txt").read_text() == SHOP.format("theirs", "mine")


async def test_the_users_choice_holds_after_a_worker_has_botched_the_conflict(make_agent, cast, repo):
    cast.script("merger", does("read_file", path="shop.txt"), write("shop.txt", "botched\n"), Fail(400))
    agent = await make_agent(answers="yes-or-ask")
    (await new(agent) / "shop.txt").write_text(SHOP.format("theirs", "seven"))
    (repo / "shop.txt").write_text(SHOP.format("mine", "also mine"))
    await asyncio.gather(merge(agent), reply(agent, agent.events(), "yes", text="worktree"))
    assert (repo / "shop.txt").read_text() == SHOP.format("theirs", "also mine")


async def test_a_file_saved_during_the_approval_is_not_overwritten(make_agent, cast, repo):
    cast.script("main", does("spawn_teammate", name="ann", role="coder", task="Edit.", worktree=True))
    cast.script("ann", *edit("two", "A"))
    agent = await make_agent(answers="ask")
    events, turn = agent.events(), asyncio.create_task(agent.send("Go."))
    asked = [await until(events, ev.QuestionAsked)]
    agent.answer(asked[0].id, Answer(choice="yes"))
    asked.append(await until(events, ev.QuestionAsked))
    (repo / "shop.txt").write_text(SHOP.format("two", "mine"))
    agent.answer(asked[1].id, Answer(choice="yes"))
    assert (await reply(agent, events, "yes")).tool == "merge_worktree"
    await turn
    assert (repo / "shop.txt").read_text() == SHOP.format("A", "mine")


async def test_read_only_mode_makes_no_branch(make_agent, cast, repo):
    cast.script("main", does("spawn_teammate", name="ann", role="reader", task="Look.", worktree=True))
    before = sorted((repo / ".git").rglob("*"))
    await (await make_agent({"permissions.mode": "read-only"})).send("Go.")
    assert sorted((repo / ".git").rglob("*")) == before


async def test_a_cancel_during_a_long_checkout_leaves_no_trace(make_agent, repo, tmp_path, monkeypatch):
    (slow := tmp_path / "bin" / "git").parent.mkdir()
    checking_out = tmp_path / "checking-out"
    slow.write_text(
        f'#!/bin/sh\ncase "$*" in *--hard) touch {checking_out}; sleep 600;; esac\nexec {shutil.which("git")} "$@"\n'
    )
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", f"{slow.parent}{os.pathsep}{os.environ['PATH']}")
    git(repo, "branch", "jace/w")
    before, agent = git_state(repo), await make_agent()
    making = asyncio.create_task(new(agent))
    await commands.until(checking_out.exists)
    making.cancel()
    await asyncio.wait([making])
    assert git_state(repo) == before and len(git(repo, "worktree", "list").splitlines()) == 1
    assert not list(agent.config.folder("worktrees").glob("*/w"))
