"""Whose change is it: the agent's, another agent's, a job's or the user's?"""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.jobs import JobEnded
from jace.agent_core.messages import Reply, ToolCall
from jace.agent_core.questions import Answer
from jace.agent_core.tools.executor import Executor
from jace.agent_core.undo.feature import Undo
from support.changes import TEN, edit, on_disk, says, shell, turn, write
from support.model_server import Say
from support.terminal import installed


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


async def test_after_a_long_command_the_user_says_which_changes_are_theirs(start, server, project, pause):
    agent = await start({"snapshots.sure_seconds": 0, "permissions.mode": "auto"}, answers="ask")
    (project / "make.sh").write_text(f"name=made; echo $name > $name; {pause.command}")
    running = asyncio.create_task(turn(agent, server, shell("sh make.sh")))
    await pause.reached()
    (project / "mine").write_text("mine")
    await pause.release()
    await running
    yes, no = Answer(choice="yes"), Answer(choice="no")
    asked = await answering(agent, "/undo", Answer(choice="yes", text="each"), yes, no, yes)
    assert "unclear who changed mine" in asked[2].text
    assert [(shown.verb, shown.path, shown.body[-5:]) for shown in asked[3].displays] == [("Delete", "made", "-made")]
    assert set(on_disk(project)) == {"make.sh", "mine"}


@pytest.mark.parametrize(
    ("command", "script", "code"),
    [
        ("sh run", "run", "cat mine; echo new > old; echo new > 新; rm gone"),
        ("./run", "run", "#!/bin/sh\nfor n in 1 2 3 4 5 6; do : > part$n; done"),
        (f"{sys.executable} -S run", "run", "open('mine').read()\nopen('old', 'w').write('new')"),
        (f"{sys.executable} -Sc \"open('old', 'a').write('new')\"", "unused", ""),
    ],
)
async def test_what_a_long_program_evidently_did_is_undone_unasked_and_a_save_meanwhile_is_kept(
    start, server, project, pause, command, script, code
):
    agent = await start({"snapshots.sure_seconds": 0})
    for name, text in {"old": "old", "gone": "gone", "mine": "old", script: code}.items():
        (project / name).write_text(text)
    (project / script).chmod(0o755)
    before = on_disk(project)
    # The sleep keeps the save apart from the burst of files that a program makes.
    running = asyncio.create_task(turn(agent, server, shell(f"{pause.command}; sleep 0.15; {command}")))
    await pause.reached()
    (project / "mine").write_text("mine")
    await pause.release()
    await running
    assert "Took back" in await says(agent, "/undo")
    assert on_disk(project) == before | {"mine": (before["mine"][0], b"mine")}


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


async def test_one_agent_among_parallel_ones_is_reverted(agent, server, project, tmp_path):
    (project / "shared").write_text(TEN)
    one, two = Pause(tmp_path, "one"), Pause(tmp_path, "two")
    await turn(agent, server)
    commands = asyncio.gather(
        run_as(agent, "one", shell(f"touch first; {one.command}")),
        run_as(agent, "two", shell(f"{two.command}; touch second; sh -c 'echo | awk \"{{print > 1}}\"'")),
    )
    await asyncio.gather(one.reached(), two.reached())
    edits = {"one": edit("shared", "line 2\n", "2\n"), "two": edit("shared", "line 8\n", "8\n")}
    await asyncio.gather(*(run_as(agent, name, call) for name, call in edits.items()))
    await asyncio.gather(one.release(), two.release(), commands)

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


async def test_a_command_cut_short_by_a_kill_can_be_undone_and_later_work_stays(server, project, pause, monkeypatch):
    monkeypatch.setenv("JACE_SNAPSHOTS__SURE_SECONDS", "600")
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
    assert [(project / name).read_text() for name in "abc"] == ["old\n", "old\n", "mine"]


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
