"""A write loses no other write, changes no other file, and leaves the file whole when it fails."""

import asyncio
import os
import sys

import pytest

from jace.agent_core.workspace import files
from support import commands
from support.changes import edit, says, shell
from support.model_server import Say
from support.tool_calls import Hands, lay_out

EDITOR = """
import asyncio, os, pathlib, sys
from jace.agent_core.agent import Agent
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

async def main():
    agent = Agent(load(Origin(pathlib.Path.cwd(), os.environ, {"snapshots.enabled": False})), answers="yes")
    await agent.start()
    print(flush=True)
    input()
    for n in range(30):
        old = f"<{sys.argv[1]}{n}>"
        print((await agent.call("edit_file", {"path": "f", "old_string": old, "new_string": "done"})).text[:6])
    await agent.close()

asyncio.run(main())
"""


async def test_edits_of_two_processes_all_land_and_leave_no_lock_file(server, project, home):
    lay_out(project, {"f": "".join(f"<a{n}>\n<b{n}>\n" for n in range(30))})
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "cwd": project}
    editors = [
        await asyncio.create_subprocess_exec(
            sys.executable, "-c", EDITOR, name, env={**os.environ, "JACE_HOME": str(home / name)}, **pipes
        )
        for name in "ab"
    ]
    for editor in editors:
        await editor.stdout.readline()
    said = await asyncio.gather(*(editor.communicate(b"\n") for editor in editors))
    assert [output.split() for output, _ in said] == [[b"Edited"] * 30] * 2
    assert {path.name: path.read_text() for path in project.iterdir()} == {"f": "done\n" * 60}


async def test_an_edit_waits_for_a_command_that_plainly_writes_its_file(make_agent, server, project):
    lay_out(project, {"f": "one\n\n\n\ntwo\n"})
    first, second = await make_agent(answers="yes"), await make_agent(answers="yes")
    line = "sed s/one/1/ f > g; until test -e ../go; do sleep 0.01; done; mv g f"
    server.script(Say(calls=[shell(line)]), Say(calls=[edit("f", "two", "2")]), "Done.", "Done.")
    command = asyncio.create_task(first.send("Go."))
    await commands.until(lambda: (project / "g").exists() and (project / "g").read_text())
    editing = asyncio.create_task(second.send("Go."))
    await asyncio.wait([editing], timeout=0.5)
    (project.parent / "go").touch()
    await asyncio.gather(command, editing)
    assert (project / "f").read_text() == "1\n\n\n\n2\n"
    await says(second, "/undo")
    assert (project / "f").read_text() == "1\n\n\n\ntwo\n"


async def test_a_write_waits_for_the_lock_and_then_sees_what_its_holder_wrote(project):
    lay_out(project, {"f": "old"})
    async with files.locked(project / "f"):
        writing = asyncio.create_task(asyncio.to_thread(files.replace, project / "f", b"old", b"mine"))
        assert not (await asyncio.wait([writing], timeout=0.1))[0]
        lay_out(project, {"f": "formatted"})
    with pytest.raises(files.Changed):
        await writing
    assert (project / "f").read_text() == "formatted"


async def test_a_hard_link_never_changes_the_file_outside(make_agent, server, project, tmp_path):
    lay_out(tmp_path, {"store/lib.js": "one\n"})
    (project / "lib.js").hardlink_to(tmp_path / "store/lib.js")
    hands = Hands(await make_agent({"permissions.mode": "edits"}, answers="no"), server)
    done = await hands.edit_file(path="lib.js", old_string="one", new_string="two")
    assert [(folder / "lib.js").read_text() for folder in (project, tmp_path / "store")] == ["two\n", "one\n"]
    assert "hard link" in done.text


@pytest.mark.skipif(os.name == "nt" or os.geteuid() == 0, reason="no mode closes a folder on Windows, or to root")
async def test_in_a_closed_folder_a_file_is_written_in_place_unless_it_is_a_hard_link(hands, project, tmp_path):
    lay_out(project, {"closed/own": "one", "closed/linked": "one"})
    (tmp_path / "outside").hardlink_to(project / "closed/linked")
    (project / "closed").chmod(0o555)
    for name in ("own", "linked"):
        done = await hands.edit_file(path=f"closed/{name}", old_string="one", new_string="two")
    (project / "closed").chmod(0o755)
    assert [(project / "closed/own").read_text(), (tmp_path / "outside").read_text()] == ["two", "one"]
    assert "hard link" in done.text


KILLED_HALFWAY = """
import pathlib, resource, signal
from jace.agent_core.agent import Agent
from jace.agent_core.workspace import files

Agent(".")
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
files.replace(pathlib.Path("closed/f").absolute(), b"old " * 50_000, b"new " * 60_000)
"""


@pytest.mark.parametrize("edited", [False, True])
async def test_a_write_in_place_that_a_kill_cut_short_is_taken_back_at_the_next_start(make_agent, project, edited):
    lay_out(project, {"closed/f": "old " * 50_000})
    (project / "closed").chmod(0o555)
    plainly = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    await (await asyncio.create_subprocess_exec(*plainly, sys.executable, "-c", KILLED_HALFWAY, cwd=project)).wait()
    (project / "closed").chmod(0o755)
    file = project / "closed/f"
    assert file.read_text()[99_996:100_004] == "new old "
    if edited:
        file.write_text("mine")
    await make_agent()
    assert file.read_text().split() == (["mine"] if edited else ["old"] * 50_000)


@pytest.mark.parametrize("folder_mode", [0o755, 0o555], ids=["by rename", "in place"])
async def test_a_write_that_runs_out_of_room_leaves_the_file_whole(hands, project, folder_mode):
    before = "".join(f"line {n}\n" for n in range(60_000))
    lay_out(project, {"f": before})
    project.chmod(folder_mode)
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 100, limits[1]))
    try:
        done = await hands.edit_file(path="f", old_string="line 0\n", new_string="x" * 1000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        project.chmod(0o755)
    assert "f was not written" in done.text
    assert {path.name: path.read_text() for path in project.iterdir()} == {"f": before}
