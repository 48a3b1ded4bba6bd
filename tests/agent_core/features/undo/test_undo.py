"""/undo, /redo, /restore, /rewind and revert_turn take back the agent's changes, and only those."""

import asyncio
import json
import os

import pytest

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.changes import ChangedFiles
from jace.agent_core.events.questions import Answer
from support.changes import TEN, edit, on_disk, says, shell, turn, write
from support.model_server import call


async def test_undo_keeps_the_users_edits_and_can_be_undone(agent, server, project):
    a, b = project / "a", project / "b"
    a.write_text(TEN)
    await turn(agent, server, edit("a", "line 2\n", "two\n"), lambda: b.write_text("during"), write("c", "new"))
    a.write_text(a.read_text().replace("line 9", "mine"))
    changed = on_disk(project)

    assert "Restored a" in await says(agent, "/undo")
    assert (a.read_text(), b.read_text()) == (TEN.replace("line 9", "mine"), "during")
    assert not (project / "c").exists()
    assert ChangedFiles(agent.stored()).files == []

    await says(agent, "/redo")
    assert on_disk(project) == changed
    folded = [(file.path, file.state, file.added, file.removed) for file in ChangedFiles(agent.stored()).files]
    assert folded == [("a", "changed", 1, 1), ("c", "created", 1, 0)]


async def test_the_users_edit_between_two_calls_to_one_file_is_spared(agent, server, project):
    a = project / "a"
    a.write_text(TEN)
    mine = lambda: a.write_text(a.read_text().replace("line 5", "mine"))  # noqa: E731
    await turn(agent, server, edit("a", "line 2\n", "two\n"), mine, shell("sed -i s/line.8/eight/ a"))
    await says(agent, "/undo")
    assert a.read_text() == TEN.replace("line 5", "mine")


@pytest.mark.parametrize("later", [lambda a: a.write_text(TEN.replace("line 2", "mine")), os.unlink])
async def test_a_conflict_stops_everything(agent, server, project, later):
    (project / "a").write_text(TEN)
    await turn(agent, server, edit("a", "line 2\n", "two\n"), write("b", "new"))
    later(project / "a")
    before = on_disk(project)
    assert "conflict:\n  a: " in await says(agent, "/undo", failed=True)
    assert on_disk(project) == before

    await says(agent, "/undo --skip-conflicts")
    del before["b"]
    assert on_disk(project) == before


async def test_what_commands_did_comes_back_exactly(agent, server, project):
    odd = ["中 文.txt", 'q"uo\\te', "new\nline", "-dash", os.fsdecode(b"latin\xe9")]
    (project / "d/empty").mkdir(parents=True)
    for name in ["a", "secret", "d/x", "f", *(f"d/{name}" for name in odd)]:
        (project / name).write_bytes(b"one\r\ntwo\n\0\xff")
    (project / "secret").chmod(0o600)
    (project / "d").chmod(0o750)
    (project / "link").symlink_to("nowhere")
    before = on_disk(project)
    script = "sed -i s/one/1/ a; rm -r secret d f; echo >d; mkdir -p f/g; touch f/g/h; ln -sf a link; chmod 755 a"
    await turn(agent, server, shell(script))
    after = on_disk(project)
    assert "secret" not in after

    await says(agent, "/undo")
    assert on_disk(project) == before
    await says(agent, "/redo")
    assert on_disk(project) == after


async def test_ignored_files_are_restored_where_the_agent_meant_them_and_elsewhere_on_request(agent, server, project):
    (project / ".gitignore").write_text("*.local\nbuild/\n")
    (project / "build").mkdir()
    for name in ("a.local", "b.local", "c.local", "build/out"):
        (project / name).write_text("old\n")
    (project / "drop.sh").write_text("echo new > c.local")
    before = on_disk(project)
    await turn(agent, server, edit("a.local", "old", "new"), shell("rm -r b.local build; sh drop.sh"))
    assert "takes these back too):\n  c.local" in await says(agent, "/undo")
    assert on_disk(project) == before | {"c.local": (before["c.local"][0], b"new\n")}
    await says(agent, "/undo --all")
    assert on_disk(project) == before


async def test_files_that_only_come_into_view_are_not_the_agents(agent, server, project):
    (project / ".gitignore").write_text("notes/\nmine.txt\n")
    for name in ("notes/n", "mine.txt", "src/s"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("mine")
    before = on_disk(project)
    await turn(agent, server, shell("sh -c 'env | grep -c x'; awk 'BEGIN {print \"src/\"}' > .gitignore"))
    await says(agent, "/undo")
    assert on_disk(project) == before


async def test_nothing_is_written_through_a_link_that_replaced_a_folder(agent, server, project, tmp_path):
    (project / "d").mkdir()
    (project / "d/x").write_text("x")
    await turn(agent, server, shell("rm d/x"))
    (project / "d").rename(tmp_path / "outside")
    (project / "d").symlink_to(tmp_path / "outside")
    assert "d is no longer a folder" in await says(agent, "/undo", failed=True)
    assert on_disk(tmp_path / "outside") == {}


async def test_a_new_folder_stays_if_the_user_put_something_in_it(agent, server, project):
    await turn(agent, server, write("one/two/a", "a"))
    (project / "one/mine").write_text("mine")
    await says(agent, "/undo")
    assert set(on_disk(project)) == {"one", "one/mine"}


async def test_restore_counts_turns_that_changed_files_and_survives_a_resume(start, server, project):
    first = await start()
    for name in "abc":
        await turn(first, server, write(name, name))
        await turn(first, server)
    await first.close()

    agent = await start(resume="latest")
    assert "3 turns with changes" in await says(agent, "/restore 4", failed=True)
    for bad in ("0", "-1", "x", "1 2"):
        assert "not a number of turns" in await says(agent, f"/restore {bad}", failed=True)
    for line, left in [("/restore 2", "a"), ("/undo", "abc"), ("/undo", "ab"), ("/undo", "a"), ("/redo", "ab")]:
        await says(agent, line)
        assert set(on_disk(project)) == set(left), line


async def test_without_consent_nothing_changes(start, server, project):
    agent = await start({"permissions.mode": "edits"}, answers="no")
    await turn(agent, server, write("a", "a"))
    assert "--yes" in await says(agent, "/undo", failed=True)
    assert (project / "a").exists()


async def test_the_model_is_told_and_cannot_overwrite_blindly(agent, server, project):
    (project / "a").write_text("old\n")
    await turn(agent, server, call("read_file", path="a"), write("a", "new\n"))
    await says(agent, "/undo")
    await turn(agent, server, write("a", "newer\n"))
    assert "The user took back turn 1" in json.dumps(server.requests[-1])
    assert (project / "a").read_text() == "old\n"


async def test_the_model_is_told_whether_changes_are_gone_or_back(agent, server):
    await turn(agent, server, write("a", "a"))
    for line in ("/undo", "/redo"):
        await says(agent, line)
    await agent.send("Go on.")
    undone, redone = (each["content"] for each in server.requests[-1]["messages"] if "took back" in str(each))
    assert "those changes are gone" in undone and "are back" in redone


async def test_the_model_reverts_a_turn_and_the_user_undoes_that(agent, server, project):
    await turn(agent, server, write("a", "a"))
    await turn(agent, server, write("b", "b"))
    await turn(agent, server, call("revert_turn", n=3), call("revert_turn"))
    results = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert "Give 1 to 2" in results[-2] and "Removed b" in results[-1]
    assert set(on_disk(project)) == {"a"}
    await says(agent, "/undo")
    assert set(on_disk(project)) == {"a", "b"}


@pytest.mark.parametrize(("part", "kept", "remembered"), [("both", 0, 0), ("files", 0, 1), ("conversation", 1, 0)])
async def test_rewind_takes_back_what_is_asked_for(agent, server, project, part, kept, remembered):
    await turn(agent, server, write("a", "a"), text="first wish")
    await turn(agent, server, write("b", "b"), text="second wish")
    await says(agent, f"/rewind 1 {part}")
    await turn(agent, server)
    request = json.dumps(server.requests[-1])
    assert (project / "a").exists() and "first wish" in request
    assert ((project / "b").exists(), "second wish" in request) == (kept, remembered)
    assert ("changed since you last saw them: b" in request) == kept


async def test_diff_shows_the_agents_changes_and_not_the_users(agent, server, project):
    a = project / "a"
    a.write_text(TEN)
    await turn(agent, server, edit("a", "line 2\n", "two\n"))
    await turn(agent, server, write("b", "new\n"))
    a.write_text(a.read_text().replace("line 9", "mine"))
    whole, last = await says(agent, "/diff"), await says(agent, "/diff turn")
    assert "-line 2\n+two" in whole and "+++ b/b\n@@ -0,0 +1,1 @@\n+new" in whole and "mine" not in whole
    assert "+new" in last and "two" not in last
    assert "+new" not in await says(agent, "/diff 2") + await says(agent, "/diff a")
    assert "has not changed c" in await says(agent, "/diff c", failed=True)


async def test_what_a_command_changed_out_of_reach_is_named(agent, server, project, tmp_path):
    (project / ".gitignore").write_text("build/\ncache/\n")
    for name in ("build/deep/out", "cache/named"):
        (project / name).parent.mkdir(parents=True)
        (project / name).write_text("old")
    (project / "build/CACHEDIR.TAG").touch()
    (project / "make.sh").write_text("echo new > build/deep/out")
    await turn(agent, server, shell(f"sh make.sh >/dev/null; echo new > cache/named; touch {tmp_path}/far"))
    named = (await says(agent, "/undo")).partition("Cannot be restored:")[2]
    assert "build: it is ignored" in named and "outside the project" in named and "cache" not in named
    assert (project / "cache/named").read_text() == "old" and (tmp_path / "far").exists()


async def test_a_file_saved_while_the_preview_is_open_stops_the_undo(start, server, project):
    agent = await start({"permissions.mode": "edits"}, answers="ask")
    await turn(agent, server, write("a", "a"), write("b", "b"))
    with agent.events() as events:
        undoing = asyncio.create_task(says(agent, "/undo", failed=True))
        asked = await anext(event async for event in events if isinstance(event, QuestionAsked))
    (project / "b").write_text("mine")
    agent.answer(asked.id, Answer(choice="yes"))
    assert "b changed after the preview" in await undoing
    assert [(project / name).read_text() for name in "ab"] == ["a", "mine"]


async def test_a_restore_that_fails_midway_is_rolled_back(start, server, project, tmp_path):
    agent = await start({"permissions.mode": "auto"}, answers="ask")
    (project / "z").mkdir()
    (project / "z/last").write_text("old")
    await turn(agent, server, write("a", "a"), shell("rm z/last"))
    with agent.events() as events:
        undoing = asyncio.create_task(says(agent, "/undo", failed=True))
        asked = await anext(event async for event in events if isinstance(event, QuestionAsked))
    (project / "z").rename(tmp_path / "outside")
    (project / "z").symlink_to(tmp_path / "outside")
    before = on_disk(project)
    agent.answer(asked.id, Answer(choice="yes"))
    assert "nothing was changed" in await undoing
    assert on_disk(project) == before and on_disk(tmp_path / "outside") == {}
