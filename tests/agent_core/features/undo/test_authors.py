"""Whose change is it: the agent's, another agent's, a job's or the user's?"""

import asyncio
import contextlib
import json
import os
import signal
import subprocess

import pytest
from msgspec.structs import replace

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.changes import ChangedFiles, FilesChanged
from jace.agent_core.events.features import JobEnded
from jace.agent_core.events.messages import Reply, ToolCall
from jace.agent_core.events.questions import TAKE_ALL, Answer
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.tools.executor import Executor
from support.changes import TEN, edit, git, on_disk, repository, says, shell, turn, write
from support.model_server import Say, call
from support.runs import results
from support.terminal import installed
from support.tool_calls import lay_out


class Pause:
    """A point at which a command waits for the test."""

    def __init__(self, folder, name="pause"):
        self._reached, self.pipe = folder / f"{name}-reached", folder / f"{name}-pipe"
        os.mkfifo(self.pipe)
        self.command = f"touch {self._reached}; cat {self.pipe}"

    async def reached(self):
        async with asyncio.timeout(60):
            while not self._reached.exists():
                await asyncio.sleep(0.01)

    async def release(self):
        await asyncio.to_thread(self.pipe.write_text, "")


@pytest.fixture
def pause(tmp_path):
    return Pause(tmp_path)


async def run_as(agent, agent_id, call):
    """One call by another agent, as a parallel task makes it."""
    context = replace(agent.context(), agent_id=agent_id)
    written = ToolCall(id=f"{agent_id}_{id(call)}", name=call.name, arguments=call.arguments)
    (attempt,) = await Executor(agent.tools, context, [agent.feature(Undo)]).execute(Reply(tool_calls=(written,)))
    assert not attempt.result.failed, attempt.result.text


async def answering(agent, line, *answers):
    """Run a command, give these answers, and return the questions."""
    asked = []
    with agent.events() as events:
        command = asyncio.create_task(says(agent, line))
        async for event in events:
            if isinstance(event, QuestionAsked):
                agent.answer(event.id, answers[len(asked)])
                asked.append(event.question)
                if len(asked) == len(answers):
                    break
    await command
    return asked


async def test_a_file_saved_during_a_command_that_does_not_name_it_is_kept(agent, server, project, pause):
    for name in ("a", "b"):
        (project / name).write_text("old\n")
    running = asyncio.create_task(turn(agent, server, shell(f"{pause.command}; sed -i s/old/new/ a")))
    await pause.reached()
    (project / "b").write_text("mine")
    await pause.release()
    await running
    assert "you may be the author (--all takes these back too):\n  b" in await says(agent, "/undo")
    assert [(project / name).read_text() for name in "ab"] == ["old\n", "mine"]


async def job_and_saves(agent, server, project, pause, *saved, before=()):
    """A program that names no file makes `made`, and in its last moment the user saves these files."""
    (project / "job.sh").write_text(f"echo made > made; {pause.command}")
    running = asyncio.create_task(turn(agent, server, *before, shell("sh job.sh")))
    await pause.reached()
    for name in saved:
        (project / name).write_text((project / name).read_text().replace("line 9", "mine"))
    await pause.release()
    await running


@pytest.mark.parametrize("names", ["a", "abcdef"])
async def test_saves_during_a_program_are_kept_and_named_until_all_is_asked_for(agent, server, project, pause, names):
    for name in (*names, "own"):
        (project / name).write_text(TEN)
    await turn(agent, server, write("earlier", "earlier"))
    await job_and_saves(agent, server, project, pause, *names, before=[edit("own", "line 2", "two")])
    kept = (await says(agent, "/undo")).partition("--all takes these back too):")[2]
    assert kept.split()[: len(names) + 1] == [*names, "made"]
    assert (project / "own").read_text() == TEN and all("mine" in (project / name).read_text() for name in names)

    await says(agent, "/undo --all")
    assert set(on_disk(project)) == {*names, "own", "job.sh", "earlier"}
    assert all((project / name).read_text() == TEN for name in names)
    await says(agent, "/redo")
    assert "mine" in (project / "a").read_text() and (project / "own").read_text() == TEN


@pytest.mark.parametrize("take_all", [False, True])
async def test_the_one_preview_lists_unknown_changes_apart(start, server, project, pause, take_all):
    agent = await start({"permissions.mode": "auto"}, answers="ask")
    (project / "both").write_text(TEN)
    await job_and_saves(agent, server, project, pause, "both", before=[edit("both", "line 2", "two")])
    (asked,) = await answering(agent, "/undo", TAKE_ALL if take_all else Answer(choice="yes"))
    assert [(shown.path, "-two" in shown.body, "-mine" in shown.body) for shown in asked.displays] == [
        ("both", True, False)
    ]
    assert [(shown.path, "-two" in shown.body, "-mine" in shown.body) for shown in asked.extra.displays] == [
        ("both", False, True),
        ("made", False, False),
    ]
    assert (project / "both").read_text() == (TEN if take_all else TEN.replace("line 9", "mine"))
    assert (project / "made").exists() != take_all


async def test_a_file_in_which_both_kinds_of_change_overlap_is_kept_whole(agent, server, project):
    (project / "format.sh").write_text("echo formatted > new/a")
    await turn(agent, server, write("new/a", "raw\n"), write("b", "b"), shell("sh format.sh"))
    assert "too):\n  new/a" in await says(agent, "/undo")
    assert (project / "new/a").read_text() == "formatted\n" and not (project / "b").exists()
    await says(agent, "/undo --all")
    assert set(on_disk(project)) == {"format.sh"}


async def test_a_file_that_the_user_deletes_during_a_program_stays_deleted(agent, server, project, pause):
    (project / "old").write_text("old")
    running = asyncio.create_task(turn(agent, server, write("a", "a"), shell(f"{pause.command}; awk 1 a")))
    await pause.reached()
    (project / "old").unlink()
    await pause.release()
    await running
    await says(agent, "/undo")
    assert on_disk(project) == {}


@pytest.mark.parametrize("paths", [None, ["."]])
async def test_a_commit_leaves_out_and_names_what_may_be_the_users(agent, server, project, home, pause, paths):
    repository(project, home, dict.fromkeys(["own", "saved", "both"], TEN) | {".gitignore": "job.sh"})
    edits = [edit(name, "line 2", "two") for name in ("own", "both")]
    await job_and_saves(agent, server, project, pause, "saved", "both", before=edits)
    await turn(agent, server, call("git_commit", message="Two", paths=paths))
    assert "Left out: both, made" in results(server.requests[-1])[-1]
    assert git(project, "show", "--format=", "--name-only") == "own\n"


async def test_a_commits_approval_offers_to_take_all(start, server, project, home):
    repository(project, home, {"own": TEN, "dirty": TEN, ".gitattributes": "* text eol=crlf"})
    (project / "own").write_bytes(TEN.replace("\n", "\r\n").encode())
    (project / "dirty").write_text(TEN + "mine\n")
    agent = await start({"permissions.mode": "edits"}, answers="ask")
    edits = [edit(name, "line 2", "two") for name in ("own", "dirty")]
    with agent.events() as events:
        running = asyncio.create_task(turn(agent, server, *edits, call("git_commit", message="Two")))
        asked = await anext(event async for event in events if isinstance(event, QuestionAsked))
    taken, _, apart = asked.question.display.body.partition("Left out unless you take all")
    assert "own" in taken and "dirty" not in taken and "dirty" in apart
    agent.answer(asked.id, Answer(choice="modify", data=asked.question.display.take_all))
    await running
    assert git(project, "show", "--format=", "--name-only") == "dirty\nown\n"


async def test_a_background_jobs_change_belongs_to_its_turn_and_is_in_doubt(agent, server, project, pause):
    await turn(agent, server, shell(f"{pause.command}; echo late > late", background=True))
    await turn(agent, server, write("a", "a"))
    with agent.events() as events:
        await pause.release()
        await anext(event async for event in events if isinstance(event, JobEnded))
    await says(agent, "/undo")
    assert "Nothing was changed" in await says(agent, "/undo", failed=True)
    assert set(on_disk(project)) == {"late"}
    await says(agent, "/undo --all")
    assert on_disk(project) == {}


@pytest.mark.parametrize("ends", [True, False], ids=["it has ended", "it goes on"])
async def test_ignored_files_that_a_background_job_changes_come_back(
    agent, server, project, home, tmp_path, pause, ends
):
    done = Pause(tmp_path, "done")
    job = f"{pause.command}; rm -r data .env; echo new | tee a.db later.db >> dev.log; {done.command}"
    repository(project, home, {".gitignore": "*.db\n*.log\n.env\ndata/\n", "job.sh": job})
    ignored = {"a.db": "rows", "data/deep/b": "b", ".env": "KEY=hunter2hunter2", "dev.log": "one\n"}
    lay_out(project, ignored)
    await turn(agent, server, shell("sh job.sh", background=True))
    lay_out(project, later := {"later.db": "mine"})
    await turn(agent, server, write("a", "a"))
    await pause.release()
    await done.reached()
    if ends:
        with agent.events() as events:
            await done.release()
            await anext(event async for event in events if isinstance(event, JobEnded))
    await turn(agent, server, shell("sh -c true"))
    await says(agent, "/undo")
    await says(agent, "/undo --all")
    assert {path: (project / path).read_text() for path in ignored | later} == ignored | later


async def start_logging(agent, server, project, home, *steps):
    """Two turns, the second of which starts a job. Gives what stands in for that job's writing to its ignored log."""
    repository(project, home, {".gitignore": "*.log\ndist/\n", "job.sh": "sleep 600", "make.sh": "echo made > made"})
    lay_out(project, {"dev.log": "one\n", "dist/mine.js": "mine\n"})
    await turn(agent, server, write("first", "1"))
    await turn(agent, server, shell("sh job.sh", background=True), *steps)

    def log():
        with (project / "dev.log").open("a") as file:
            file.write("more\n")

    return log


async def test_a_jobs_log_does_not_hold_undo_at_a_turn_that_is_taken_back(agent, server, project, home):
    log = await start_logging(agent, server, project, home, write("second", "2"))
    for number in (2, 1):
        log()
        assert f"Took back turn {number}" in await says(agent, "/undo")
    await says(agent, "/undo --all")
    assert (project / "dev.log").read_text() == "one\nmore\n"


async def test_a_jobs_log_does_not_turn_undo_all_from_what_was_kept_to_an_earlier_turn(agent, server, project, home):
    log = await start_logging(agent, server, project, home, write("second", "2"))
    await turn(agent, server, write("third", "3"), shell("sh make.sh"))
    assert "Kept" in await says(agent, "/undo")
    log()
    await says(agent, "/undo --all")
    assert [name for name in ("second", "third", "made") if (project / name).exists()] == ["second"]


async def test_the_changed_files_leave_out_the_ignored_files_that_a_job_makes_and_removes(agent, server, project, home):
    await start_logging(agent, server, project, home)
    for number in range(3):
        for path in project.glob("dist/*"):
            path.unlink()
        lay_out(project, {f"dist/chunk-{number}.js": "built\n"})
        await turn(agent, server, write(f"file-{number}", "text"))
    changed = ChangedFiles((await agent.feature(Undo).settled(agent.context())).records).files
    assert [file.path for file in changed if file.path.startswith("dist/")] == ["dist/mine.js"]


async def test_one_agent_among_parallel_ones_is_reverted(agent, server, project, tmp_path):
    (project / "shared").write_text(TEN)
    one, two = Pause(tmp_path, "one"), Pause(tmp_path, "two")
    await turn(agent, server)
    commands = asyncio.gather(
        run_as(agent, "one", shell(f"touch first; {one.command}")),
        run_as(agent, "two", shell(f"{two.command}; touch second")),
    )
    await asyncio.gather(one.reached(), two.reached())
    edits = {"one": edit("shared", "line 2\n", "2\n"), "two": edit("shared", "line 8\n", "8\n")}
    await asyncio.gather(*(run_as(agent, name, call) for name, call in edits.items()))
    await asyncio.gather(one.release(), two.release(), commands)
    await run_as(agent, "two", shell("echo | awk '{print > 1}'"))

    await agent.feature(Undo).revert(agent.context(), agent_id="one")
    assert set(on_disk(project)) == {"shared", "second", "1"}
    assert (project / "shared").read_text() == TEN.replace("line 8", "8")


async def test_a_cancelled_command_can_be_undone(agent, server, project, pause):
    server.script(Say(calls=[shell(f"touch half; {pause.command}")]))
    running = asyncio.create_task(agent.send("Go"))
    await pause.reached()
    agent.cancel()
    assert (await running).status == "cancelled"
    await says(agent, "/undo")
    assert on_disk(project) == {}


async def test_a_command_cut_short_by_a_kill_can_be_undone_and_later_work_stays(server, project, pause):
    for name in ("a", "b", "c"):
        (project / name).write_text("old\n")
    server.script(Say(calls=[shell(f"sed -i s/old/new/ a; rm b; {pause.command}")]))
    quiet = {"cwd": project, "stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([installed("jace"), "-p", "Go", "--yes"], **quiet) as jace:
        await pause.reached()
        jace.send_signal(signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.close(os.open(pause.pipe, os.O_WRONLY | os.O_NONBLOCK))
    (project / "c").write_text("mine")

    undo = [installed("jace"), "-p", "/undo", "--continue", "--yes", "--output", "json"]
    assert "Brought back b" in json.loads(subprocess.check_output(undo, **quiet))["answer"]
    # Jace did not see the command end, so `a` may have been changed at any time since.
    assert [(project / name).read_text() for name in "abc"] == ["new\n", "old\n", "mine"]
    subprocess.check_output([*undo[:2], "/undo --all", *undo[3:]], **quiet)
    assert (project / "a").read_text() == "old\n"


@pytest.mark.parametrize("list_lost", [False, True])
async def test_a_kill_in_a_later_command_records_only_that_commands_changes(server, project, home, pause, list_lost):
    for name in ("a", "b", "c"):
        (project / name).write_text("old\n")
    server.script(Say(calls=[shell("sed -i s/old/new/ a; rm b"), shell(f"perl -e 'unlink q(c)'; {pause.command}")]))
    quiet = {"cwd": project, "stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([installed("jace"), "-p", "Go", "--yes"], **quiet) as jace:
        await pause.reached()
        jace.send_signal(signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.close(os.open(pause.pipe, os.O_WRONLY | os.O_NONBLOCK))
    if list_lost:
        next(home.glob(".jace/snapshots/*/*.base.note")).unlink()

    subprocess.check_output([installed("jace"), "-p", "/undo --all", "--continue", "--yes"], **quiet)
    left = {name: (project / name).read_text() for name in "abc" if (project / name).exists()}
    assert left == dict.fromkeys("ab" if list_lost else "abc", "old\n")
    assert not list(home.glob(".jace/snapshots/*/*.base.note"))


async def test_changes_in_folders_that_have_long_been_still_are_all_seen(agent, server, project):
    for name in ("grows", "shrinks", "rewritten"):
        (project / name).mkdir()
        (project / name / "a").write_text("old")
    before = on_disk(project)
    script = "open F, q(>grows/b); unlink q(shrinks/a); open G, q(+<rewritten/a); print G q(new)"
    await turn(agent, server, shell("sleep 2.1; perl -e 1"), shell("perl -e 2"), shell(f"perl -e '{script}'"))
    assert (project / "rewritten/a").read_text() == "new"
    await says(agent, "/undo --all")
    assert on_disk(project) == before


async def test_two_sessions_in_one_project_each_undo_their_own(start, server, project):
    (project / "a").write_text(TEN)
    first, second = await start(), await start()
    await turn(first, server, shell("sed -i s/line.2/first/ a"))
    await turn(second, server, shell("sed -i s/line.8/second/ a; touch b"))
    await says(first, "/undo")
    assert (project / "a").read_text() == TEN.replace("line 8", "second") and (project / "b").exists()
    await says(second, "/undo")
    assert (project / "a").read_text() == TEN and not (project / "b").exists()
    assert [event.cause for event in first.stored() if isinstance(event, FilesChanged)] == ["call", "undo"]


async def test_another_sessions_edit_during_a_quick_command_is_kept(start, server, project, pause):
    first, second = await start(), await start()
    (project / "wait.sh").write_text(pause.command)
    running = asyncio.create_task(turn(first, server, shell("sh wait.sh; touch own")))
    await pause.reached()
    await run_as(second, "main", write("theirs", "theirs"))
    await pause.release()
    await running
    await says(first, "/undo")
    assert set(on_disk(project)) == {"wait.sh", "theirs"}


async def test_a_setting_for_the_old_guess_still_loads(start, home):
    (home / ".jace").mkdir(exist_ok=True)
    (home / ".jace/config.toml").write_text("[snapshots]\nsure_seconds = 5\nmax_count = 7\n")
    assert (await start()).config.table(SnapshotSettings).max_count == 7
