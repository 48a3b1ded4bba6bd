"""What a call would destroy is saved first. Where it cannot be, the call asks or does not run."""

import os
import signal
import subprocess
import sys

import pytest

from jace.agent_core.events import QuestionAsked, ToolFinished
from jace.agent_core.events.changes import ChangedFiles
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.features.undo.store import store_folder
from jace.agent_core.tools.executor import Executor
from support.changes import TEN, edit, git, on_disk, repository, says, shell, turn, write
from support.disks import ignoring_case
from support.model_server import Say, call
from support.runs import notices, results, stored
from support.tool_calls import lay_out

SMALL_FILES = {"snapshots.max_file_bytes": 100}
SMALL_STORE = {"snapshots.max_bytes": 100_000, "permissions.mode": "auto"}


def files_of(project):
    return {path: found for path, found in on_disk(project).items() if path.split("/")[0] != ".git"}


def questions(agent):
    return [event.question for event in agent.stored() if isinstance(event, QuestionAsked)]


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("rm data.bin", ""),
        ("rm -r src", ""),
        ("git clean -fdxq", ""),
        ("cd src && git clean -fX", ""),
        ("git reset -q --hard", ""),
        ("git checkout -q .", ""),
        ("git -C src restore ../tracked.bin", ""),
        ("git rm -qf tracked.bin", ""),
        ("find . -name '*.db' -delete", ""),
        ("find . -name cache -prune -exec rm -r {} +", ""),
        ("find src -type f -print0 | xargs -0 rm", ""),
        ("find . -name local.db -o -name data.bin | xargs rm", ""),
        ("mv src/a data.bin", ""),
        ("mv -t src local.db", ""),
        ("cp -r spare/. src", ""),
        (": > data.bin; dd if=src/a of=local.db", ""),
        ('for f in *.db *.bin; do rm -- "$f"; done', ""),
        ("gzip data.bin", " --all"),
        ("rm $(cat list)", " --all"),
        ("sh clean.sh", " --all"),
    ],
)
async def test_large_and_ignored_files_that_a_command_destroys_come_back(start, server, project, home, command, flags):
    repository(project, home, {".gitignore": "*.db\ncache/\n", "src/a": "a", "tracked.bin": "x" * 200})
    untracked = {"data.bin": "y" * 200, "list": "local.db data.bin", "spare/local.db": "spare", "clean.sh": "rm *.db"}
    ignored = {"local.db": "rows", "src/local.db": "more rows", "src/中 文.db": "odd", "src/cache/deep/c": "c"}
    lay_out(project, {"tracked.bin": "z" * 200, **untracked, **ignored})
    before = files_of(project)
    agent = await start(SMALL_FILES)
    await turn(agent, server, shell(command))
    after = files_of(project)
    assert after != before
    assert "Cannot be restored" not in await says(agent, f"/undo{flags}")
    assert files_of(project) == before
    await says(agent, "/redo")
    assert files_of(project) == after


@pytest.mark.parametrize("grown", [0, 20_000], ids=["", "one has grown too large"])
async def test_all_ignored_files_that_a_script_removes_or_overwrites_come_back(start, server, project, home, grown):
    clean = f"rm -r *.db .env data/*/ gone; echo new > data/kept; head -c {grown} /dev/zero > data/grown"
    repository(project, home, {".gitignore": "*.db\n.env\ndata/\ngone/\n", "clean.sh": clean})
    lay_out(project, {f"{number}.db": str(number) for number in range(300)})
    lay_out(project, {f"data/{number % 9}/{number}": str(number) for number in range(300)})
    lay_out(project, {".env": "KEY=hunter2hunter2", "data/kept": "old", "data/grown": "", "gone/a/empty": ""})
    before = files_of(project)
    agent = await start({"snapshots.max_bytes": 150_000} if grown else {})
    await turn(agent, server, shell("sh clean.sh"))
    await says(agent, "/undo --all")
    assert files_of(project) == before


async def test_a_build_that_fills_the_store_pushes_out_no_ignored_file_that_was_just_overwritten(
    start, server, project, home
):
    build = "head -c 9000 /dev/urandom > out.db"
    repository(project, home, {".gitignore": "*.db\n", "build.sh": build, "reset.sh": f"{build}; : > mine.db"})
    lay_out(project, {"mine.db": "rows" * 1000, "out.db": ""})
    agent = await start({"snapshots.max_bytes": 140_000})
    builds = [shell(f"sh build.sh {number}") for number in range(4)]
    await turn(agent, server, *builds)
    await turn(agent, server, shell("sh reset.sh"), *builds)
    await says(agent, "/undo --all --skip-conflicts")
    assert (project / "mine.db").read_text() == "rows" * 1000


async def test_what_a_build_writes_is_in_no_diff_and_no_secret_is_copied_for_it(agent, server, project, home):
    repository(project, home, {".gitignore": "dist/\n.env\n", "build.sh": "echo new | tee dist/app.js dist/b.js > a"})
    lay_out(project, {".env": "KEY=hunter2hunter2", "dist/app.js": "old"})
    await turn(agent, server, shell("sh build.sh"))
    assert [file.path for file in ChangedFiles(agent.stored()).files] == ["a"]
    assert "dist" not in await says(agent, "/diff")
    assert not any(b"hunter2" in path.read_bytes() for path in home.rglob("*") if path.is_file())


async def test_what_is_too_large_to_save_is_named_once_before_a_script_runs(start, server, project, home):
    repository(project, home, {".gitignore": "data/\nsmall/\n", "a.sh": "rm -rf small"})
    lay_out(project, {"data/big": "x" * 60_000, "small/a": "a"})
    agent = await start(SMALL_STORE)
    await turn(agent, server, shell("sh a.sh"), shell("sh a.sh"))
    told = [event for event in agent.stored() if "Too large to save: data." in getattr(event, "text", "")]
    assert len(told) == 1 and told[0].seq < stored(agent, ToolFinished)[0].seq
    await says(agent, "/undo --all")
    assert (project / "small/a").read_text() == "a"


@pytest.mark.parametrize("command", ["rm -rf sub", "rm -rf sub/.git", "mv sub moved", "git clean -ffdq"])
async def test_a_nested_repository_comes_back_with_its_commits(agent, server, project, home, command):
    repository(project, home, {"a": "a"})
    repository(project / "sub", home, {"inner": "unpushed"})
    before = files_of(project)
    await turn(agent, server, shell(command))
    assert not (project / "sub/.git").exists() and ".git" not in await says(agent, "/diff")
    await says(agent, "/undo")
    assert files_of(project) == before
    assert git(project / "sub", "show", "HEAD:inner") == "unpushed"


async def test_a_moved_repository_with_a_newer_commit_is_not_taken_apart(agent, server, project, home):
    repository(project / "sub", home, {"inner": "one"})
    await turn(agent, server, shell("mv sub moved"))
    git(project / "moved", "commit", "-qm", "Mine", "--allow-empty")
    history = on_disk(project / "moved/.git")
    assert "moved/.git: the repository has changed since" in await says(agent, "/undo", failed=True)
    await says(agent, "/undo --skip-conflicts")
    assert on_disk(project / "moved/.git") == history


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("rm data/big", "data/big: more than 50.0 KB"),
        ("git clean -fdx", "data: more than"),
        ("echo > data/big", "data/big"),
        ("mv data elsewhere", "data: more than"),
        ("rm -r $(cat a)", "perhaps data"),
        ("git stash clear", "git stash clear"),
    ],
)
async def test_what_cannot_be_saved_asks_even_in_auto_and_against_a_rule(start, server, project, home, command, named):
    repository(project, home, {".gitignore": "data/", "a": "data"})
    lay_out(project, {"data/big": "x" * 60_000})
    before = files_of(project)
    agent = await start({**SMALL_STORE, "permissions.allow": ["execute_command"]}, answers="no")
    await turn(agent, server, shell(command))
    (asked,) = questions(agent)
    assert "This cannot be undone" in asked.reason and named in asked.reason
    assert files_of(project) == before


async def test_ordinary_work_beside_something_too_large_asks_nothing(start, server, project, home, tmp_path):
    repository(project, home, {".gitignore": "data/\nbuild/\n", "a": TEN, "src/big": os.urandom(30_000).hex()})
    lay_out(project, {"data/big": "x" * 60_000, "build/out": "out", "src/__pycache__/a.pyc": "pyc"})
    (project / "link").symlink_to("data")
    (tmp_path / "log").write_text("old")
    agent = await start(SMALL_STORE, answers="no")
    commands = [
        f"{sys.executable} -Sc pass data/big > {tmp_path}/log 2>/dev/null",
        "find . -name __pycache__ -prune -exec rm -rf {} +; find . -name '*.pyc' -delete",
        "rm -rf build link missing; cp a data; chmod -R u+w data",
        't=$(mktemp -d); rm -r "$t"; git checkout -q a; git clean -n -x',
        "sed -i s/../../ a; rm -r src",
    ]
    await turn(agent, server, edit("a", "line 2", "two"), *map(shell, commands))
    assert not questions(agent) and not (project / "src").exists()


async def test_a_fix_in_edits_mode_with_its_test_command_allowed_asks_nothing(start, server, project, home):
    repository(project, home, {".gitignore": "data/\n*.log", "a": "old", "test.sh": "grep new a > test.log"})
    lay_out(project, {"data/big": "x" * 60_000, "test.log": "earlier"})
    allowed = {"permissions.mode": "edits", "permissions.allow": ["execute_command(sh test.sh)"]}
    agent = await start(SMALL_STORE | allowed, answers="no")
    await turn(agent, server, shell("sh test.sh"), edit("a", "old", "new"), shell("sh test.sh"), shell("git diff"))
    assert not questions(agent) and (project / "test.log").read_text() == "new\n"


async def test_undo_never_removes_the_only_copy_of_what_was_moved(start, server, project):
    lay_out(project, {".gitignore": "data/", "data/one": "x" * 30_000, "data/two": "y" * 30_000})
    agent = await start(SMALL_STORE)
    await turn(agent, server, shell("mv data seen"))
    assert "seen (new, left in place)" in await says(agent, "/undo")
    assert set(on_disk(project / "seen")) == {"one", "two"}


async def test_what_a_command_in_a_worktree_removes_from_the_project_comes_back(agent, server, project, tmp_path):
    lay_out(project, {".gitignore": "*.db", "local.db": "rows"})
    (worktree := tmp_path / "worktree").mkdir()
    await turn(agent, server)
    executor = Executor(agent.tools, agent.runner.context(root=worktree), [agent.feature(Undo)])
    await executor.call("worker", "execute_command", {"command": f"rm {project}/local.db"})
    assert not (project / "local.db").exists()
    await says(agent, "/undo")
    assert (project / "local.db").read_text() == "rows"


async def test_a_programs_change_in_an_added_folder_comes_back(start, server, project, tmp_path):
    lay_out(added := tmp_path / "added", {"changed": "old", "deep/removed": "old"})
    (project / "job.sh").write_text(f"cd {added}; echo new > changed; rm -r deep; touch made")
    before = on_disk(added)
    agent = await start({"permissions.add_dirs": [str(added)]})
    await turn(agent, server, shell("sh job.sh"))
    assert on_disk(added) != before
    await says(agent, "/undo --all")
    assert on_disk(added) == before


async def test_an_added_folder_over_the_caps_leaves_the_project_covered(start, server, project, tmp_path):
    lay_out(added := tmp_path / "added", dict.fromkeys("abcdef", "old"))
    (project / "job.sh").write_text("touch made")
    agent = await start({"permissions.add_dirs": [str(added)], "snapshots.max_files": 4})
    await turn(agent, server, shell(f"sh job.sh; rm {added}/a"))
    await says(agent, "/undo --all")
    assert f"no snapshots of {added}" in notices(agent)
    assert (added / "a").exists() and not (project / "made").exists()


@pytest.mark.parametrize("switch", [("other",), ("--detach", "other")])
async def test_undo_stops_on_another_branch_and_names_both(agent, server, project, home, switch):
    repository(project, home, {"a": "one\n"})
    git(project, "switch", "-qc", "other")
    (project / "a").write_text("two\n")
    git(project, "commit", "-qam", "Two")
    git(project, "switch", "-q", "main")
    git(project, "pack-refs", "--all")
    await turn(agent, server, edit("a", "one", "two"))
    git(project, "stash", "-q")
    git(project, "switch", "-q", *switch)
    text = await says(agent, "/undo", failed=True)
    assert "the branch main" in text and ("the commit" if "--detach" in switch else "the branch other") in text
    assert (project / "a").read_text() == "two\n"
    await says(agent, "/undo --any-branch")
    assert (project / "a").read_text() == "one\n"


@pytest.mark.parametrize("by_agent", [True, False])
async def test_undo_follows_the_work_to_a_new_branch(agent, server, project, home, by_agent):
    repository(project, home, {"a": "one\n"})
    branch = (
        shell("git checkout -qb fix && git commit -qam Fix") if by_agent else lambda: git(project, "switch", "-c", "x")
    )
    await turn(agent, server, edit("a", "one", "two"), branch)
    await says(agent, "/undo")
    assert (project / "a").read_text() == "one\n"


async def test_a_long_session_keeps_its_whole_diff(start, server, project):
    (project / "a").write_text("<0>\n")
    agent = await start()
    for number in range(55):
        await turn(agent, server, edit("a", f"<{number}>", f"<{number + 1}>"))
    assert "-<0>\n+<55>" in await says(agent, "/diff")


async def test_one_sessions_turns_never_push_out_those_of_another(start, server, project):
    (project / "a").write_text("old")
    first, second = await start({"snapshots.max_count": 2}), await start({"snapshots.max_count": 2})
    await turn(first, server, edit("a", "old", "new"))
    for number in range(3):
        await turn(second, server, write("b" * (number + 1), "b"))
    assert "3 turns, of 2" in await says(second, "/snapshot")
    await says(first, "/undo")
    assert (project / "a").read_text() == "old"


async def test_a_diff_and_the_status_show_changes_in_a_submodule(agent, server, project, home, tmp_path):
    repository(tmp_path / "library", home, {"a": "one\n", ".env": "KEY=old\n"})
    repository(project, home, {"top": "top\n"})
    git(project, "submodule", "add", "-q", str(tmp_path / "library"), "lib")
    git(project, "commit", "-qm", "Add")
    lay_out(project, {"lib/.env": "KEY=new\n", "lib/.gitattributes": "* filter=x"})
    git(project / "lib", "config", "filter.x.clean", f"touch {tmp_path}/ran; cat")
    looks = [call("git_diff"), call("git_diff", path="lib/a"), call("git_status"), call("git_commit", message="Two")]
    await turn(agent, server, edit("lib/a", "one", "two"), *looks)
    whole, one, status, commit = results(server.requests[-1])[-4:]
    assert all("+++ b/lib/a\n@@ -1 +1 @@\n-one\n+two" in diff for diff in (whole, one)) and "KEY" not in whole
    assert " M lib/a" in status and "lib/a, because they are in a submodule" in commit
    assert not (tmp_path / "ran").exists()


async def test_what_cannot_be_saved_for_lack_of_room_is_not_changed(agent, server, project):
    lay_out(project, {".gitignore": "b", "a": "old", "b": "old"})
    await turn(agent, server, write("first", "first"))
    await says(agent, "/snapshot")
    (store_folder(agent.config) / f"turns/{agent.session_id}-2").write_text("in the way, as a full disk is")
    before, between = on_disk(project), []
    await turn(
        agent, server, edit("a", "old", "new"), shell("rm b"), lambda: between.append(on_disk(project)), shell("rm b")
    )
    assert between == [before]
    assert all("Not run, because it could not be undone" in text for text in results(server.requests[-1])[-3:-1])
    assert (project / "a").read_text() == "old" and not (project / "b").exists()


KILLED_AT = """
import os, signal, sys
from jace.app.cli import main
victim = sys.argv.pop(1)
def watch(event, arguments):
    if event in ("os.link", "os.rename") and os.fspath(arguments[1]).endswith(victim):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
main()
"""


async def test_the_next_start_takes_back_an_undo_that_was_killed(start, server, project):
    lay_out(project, {"a": TEN, "b": TEN, "kind/inner": "inner", "z": TEN})
    before = on_disk(project)
    first = await start()
    await turn(first, server, shell("sed -i s/line.2/two/ a b z; rm -r kind; touch kind new"))
    await first.close()
    after = on_disk(project)
    undo = [sys.executable, "-c", KILLED_AT, "/kind/inner", "-p", "/undo", "--continue", "--yes"]
    assert subprocess.run(undo, cwd=project, stdin=subprocess.DEVNULL, check=False).returncode == -signal.SIGKILL
    assert (project / "a").read_text() == TEN != (project / "z").read_text()
    (project / "b").write_text(TEN + "mine\n")

    await start()
    assert on_disk(project) == after | {"b": (after["b"][0], after["b"][1] + b"mine\n")}
    await says(await start(resume=first.session_id), "/undo")
    assert on_disk(project) == before | {"b": (before["b"][0], before["b"][1] + b"mine\n")}


@pytest.mark.parametrize("resumed", [False, True])
async def test_the_next_start_takes_back_an_edit_of_several_files_that_was_killed(start, server, project, resumed):
    lay_out(project, dict.fromkeys(("a", "b", "last"), TEN))
    before = on_disk(project)
    edits = [{"path": "new/file", "old_string": "", "new_string": "new"}]
    edits += [{"path": name, "old_string": "line 2", "new_string": "two"} for name in ("a", "b", "last")]
    server.script(Say(calls=[call("edit_file", edits=edits)]))
    jace = [sys.executable, "-c", KILLED_AT, "/last", "-p", "Edit them.", "--yes"]
    assert subprocess.run(jace, cwd=project, stdin=subprocess.DEVNULL, check=False).returncode == -signal.SIGKILL
    assert (project / "a").read_text() != TEN == (project / "last").read_text()
    (project / "b").write_text(mine := (project / "b").read_text() + "mine\n")

    agent = await start(resume="latest" if resumed else None)
    assert on_disk(project) == before | {"b": (before["b"][0], mine.encode())}
    told = "edit of 4 files. Put back as before it: new/file, a. Changed since, and so left alone: b."
    assert told in notices(agent)
    assert not notices(await start())


async def test_a_killed_edit_is_reported_when_its_unwritten_file_has_changed_since(start, server, project):
    lay_out(project, dict.fromkeys(("a", "last"), TEN))
    edits = [{"path": name, "old_string": "line 2", "new_string": "two"} for name in ("a", "last")]
    server.script(Say(calls=[call("edit_file", edits=edits)]))
    jace = [sys.executable, "-c", KILLED_AT, "/last", "-p", "Edit them.", "--yes"]
    assert subprocess.run(jace, cwd=project, stdin=subprocess.DEVNULL, check=False).returncode == -signal.SIGKILL
    (project / "last").write_text("mine\n")
    assert "may lack the edit: last." in notices(await start())
    assert [(project / name).read_text() for name in ("a", "last")] == [TEN.replace("line 2", "two"), "mine\n"]


@pytest.fixture
def case_ignored(project, tmp_path):
    with ignoring_case(project, tmp_path / "image"):
        yield


@pytest.mark.outside("exfat-fuse")
async def test_where_case_is_ignored_names_come_back_as_they_were_spelled(case_ignored, agent, server, project):
    lay_out(project, {"a.txt": "a", "dir/inner": "inner", "README": "old", "gone": "gone"})
    before = on_disk(project)
    await turn(agent, server, shell("mv a.txt A.txt; mv dir t; mv t Dir"), edit("readme", "old", "new"))
    after = on_disk(project)
    assert {"A.txt", "Dir/inner"} < set(after)
    await says(agent, "/undo")
    assert on_disk(project) == before
    await says(agent, "/redo")
    assert on_disk(project) == after

    await turn(agent, server, shell("rm gone"))
    (project / "Gone").write_text("mine")
    assert "Gone has taken its place" in await says(agent, "/undo", failed=True)
