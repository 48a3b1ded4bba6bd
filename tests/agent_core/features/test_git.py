import asyncio
import os
import subprocess

import pytest

from support.model_server import Say, call
from support.tool_calls import Hands, lay_out


@pytest.fixture
def git(project, home):
    lay_out(home, {".gitconfig": "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n"})

    def run(*arguments):
        return os.fsdecode(subprocess.check_output(["git", "-c", "core.quotePath=false", *arguments], cwd=project))

    return run


@pytest.fixture
def repository(git, project):
    lay_out(project, dict.fromkeys(["ours", "theirs", "old"], "one\n"))
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")


def committed(git):
    return git("show", "--format=", "--name-status", "--no-renames", "-z").split("\0")[:-1]


def hook(project, name, script):
    lay_out(project, {f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (project / ".git/hooks" / name).chmod(0o755)


@pytest.mark.parametrize("snapshots", [True, False])
async def test_a_commit_takes_the_sessions_files_and_keeps_the_users_staging(
    repository, git, project, make_agent, server, snapshots
):
    lay_out(project, {"theirs": "staged\n"})
    git("add", "theirs")
    lay_out(project, {"theirs": "staged\nunstaged\n", "notes": "mine"})
    hands = Hands(await make_agent({"snapshots.enabled": snapshots}, answers="yes"), server)
    await hands.edit_file(path="ours", old_string="one", new_string="two")
    await hands.write_file(path="new/empty", content="")
    await hands.agent.close()
    hands = Hands(await make_agent({"snapshots.enabled": snapshots}, answers="yes", resume="latest"), server)
    assert (await hands.git_commit(message="-m 修复 $(x)\n\n# Why")).status == "ok"
    assert committed(git) == ["A", "new/empty", "M", "ours"]
    assert git("log", "-1", "--format=%B").strip() == "-m 修复 $(x)\n\n# Why"
    assert git("status", "--short") == "MM theirs\n?? notes\n"
    assert git("show", ":theirs") == "staged\n"
    lay_out(project, {"ours": "the user's, later\n"})
    assert "Nothing to commit" in (await hands.git_commit(message="Again")).text


async def test_what_commands_changed_counts_as_the_sessions(repository, git, make_agent, server):
    hands = Hands(await make_agent(answers="yes"), server)
    await hands.execute_command(command="mv old moved; echo KEY=1 > .env")
    assert "Left out: .env" in (await hands.git_commit(message="Move")).text
    assert committed(git) == ["A", "moved", "D", "old"]


async def test_named_paths_are_literal_and_may_be_odd(repository, git, project, hands):
    odd = ["*", "-f", ":(top)x", "中 文\n.txt"]
    lay_out(project, dict.fromkeys([*odd, "other", os.fsdecode(b"d/\xff")], "a"))
    (project / "link").symlink_to("other")
    (project / "old").unlink()
    assert "there is no typo" in (await hands.git_commit(message="Odd", paths=["old", "typo"])).text
    await hands.git_commit(message="Odd", paths=[*odd, "d/", "link", str(project / "old")])
    assert git("status", "--short") == "?? other\n"


async def test_the_first_commit_of_a_project_in_a_subfolder(git, project, hands):
    git("init", "-q", "..")
    lay_out(project.parent, {"beside": "staged"})
    git("add", "../beside")
    await hands.create_project(name="shop", type="node")
    assert (await hands.git_status()).text == "## No commits yet on main\n?? ./"
    await hands.git_commit(message="Start")
    assert "project/shop/package.json" in committed(git)
    assert git("diff", "--cached", "--name-only") == "beside\n"
    lay_out(project, {"shop/README.md": "new\n"})
    assert (await hands.git_status()).text == "## main\n M shop/README.md"
    assert "+++ b/shop/README.md" in (await hands.git_diff()).text


async def test_an_ignored_file_that_was_untracked_on_purpose_stays_out(repository, git, project, hands):
    lay_out(project, {".gitignore": "old\n", "old": "private\n"})
    git("rm", "-q", "--cached", "old")
    await hands.git_commit(message="Untrack", paths=["."])
    assert committed(git) == ["A", ".gitignore", "D", "old"]


async def test_hooks_run_and_a_refusal_stages_nothing(repository, git, project, hands):
    await hands.write_file(path="new", content="raw\n")
    hook(project, "pre-commit", "echo lint failed; exit 1")
    assert "lint failed" in (await hands.git_commit(message="Add")).text
    assert git("status", "--short") == "?? new\n"
    hook(project, "pre-commit", "echo formatted > new; echo made > lock; git add new lock")
    await hands.git_commit(message="Add")
    assert (git("show", "HEAD:new"), git("status", "--short")) == ("formatted\n", "")


@pytest.mark.parametrize(("name", "status"), [("pre-commit", "?? new\n"), ("post-commit", "")])
async def test_a_cancel_during_a_hook_leaves_the_index_true(repository, git, project, hands, server, name, status):
    await hands.write_file(path="new", content="a")
    hook(project, name, "touch .git/started; sleep 60")
    server.script(Say(calls=[call("git_commit", message="Add")]))
    turn = asyncio.create_task(hands.agent.send("Commit."))
    while not (project / ".git/started").exists():
        await asyncio.sleep(0.01)
    hands.agent.cancel()
    assert (await turn).status == "cancelled"
    assert git("status", "--short") == status
    assert not list(project.glob(".git/jace*"))


async def test_a_merge_is_never_committed_in_part(repository, git, project, hands):
    git("switch", "-qc", "side")
    git("commit", "-qm", "Side", "--allow-empty")
    git("switch", "-q", "main")
    git("merge", "-q", "--no-ff", "--no-commit", "side")
    await hands.write_file(path="new", content="a")
    assert "merge is in progress" in (await hands.git_commit(message="Add")).text


async def test_a_commit_needs_its_own_permission(repository, make_agent, server):
    hands = Hands(await make_agent({"permissions.mode": "edits"}), server)
    assert (await hands.write_file(path="new", content="a")).status == "ok"
    assert (await hands.git_commit(message="Add")).status == "denied"


async def test_a_diff_leaves_out_what_needs_approval_to_read(repository, git, project, make_agent, server):
    lay_out(project, {".env": "KEY=old-secret\n", "id_rsa": "old-secret\n"})
    git("add", ".")
    git("commit", "-qm", "Oops")
    lay_out(
        project, {".env": "KEY=new-secret\n", "theirs": "denied-secret\n", "ours": "中文\n".encode("gbk"), "new": ""}
    )
    git("rm", "-q", "id_rsa")
    hands = Hands(await make_agent({"permissions.deny": ["read_file(theirs)"]}), server)
    unstaged, staged = (await hands.git_diff()).text, (await hands.git_diff(staged=True)).text
    assert "-one\n+中文" in unstaged
    assert "needs approval: .env, theirs]\n[Untracked, so not in the diff: new]" in unstaged
    assert "needs approval: id_rsa" in staged
    assert "secret" not in unstaged + staged + (await hands.git_diff(path="*")).text
    assert (await hands.git_diff(path=".env")).status == "denied"
    assert "new-secret" in (await hands.agent.call("git_diff", {"path": ".env"})).text


async def test_reading_runs_no_program_that_the_repository_names(repository, git, project, hands):
    lay_out(project, {".gitattributes": "* filter=a=b diff=x\n", "ours": "two\n"})
    os.utime(project / "old", (1, 1))
    for key in ("core.fsmonitor", "diff.external", "diff.x.textconv", "diff.x.command", "filter.a=b.clean"):
        git("config", key, "touch ran; cat")
    git("config", "filter.a=b.required", "true")
    hook(project, "post-index-change", "touch ran")
    index = (project / ".git/index").read_bytes()
    assert " M ours" in (await hands.git_status()).text
    diff = (await hands.git_diff()).text
    assert "+two" in diff
    assert "a/old" not in diff
    assert not (project / "ran").exists()
    assert (project / ".git/index").read_bytes() == index


async def test_no_repository_and_no_git_are_explained(hands, make_agent, monkeypatch, home):
    assert "not in a git repository" in (await hands.git_status()).text
    monkeypatch.setenv("PATH", str(home))
    assert "git is not installed" in (await (await make_agent()).call("git_diff", {})).text
