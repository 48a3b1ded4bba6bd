"""One call of edit_file changes several files: all or none, each through the gate, and as one step."""

import asyncio
import json
import shlex
import sys
from contextlib import suppress

import pytest

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.data import encode
from jace.agent_core.events.questions import Answer
from jace.agent_core.tools.builtin.edit import EditFile
from jace.agent_core.workspace import files
from support.changes import git, on_disk, repository, says, shell
from support.gate import turn
from support.model_server import call
from support.tool_calls import Hands, lay_out

FILES = {"a.txt": "one\ntwo\n", "src/b.txt": "zero\none\n", "src/c.txt": "one one_more\n"}


def item(path, old="one", new="1", **more):
    return {"old_string": old, "new_string": new, **more} | ({"path": path} if path else {})


def many(*items, **more):
    return call("edit_file", edits=list(items), **more)


THREE = many(item("a.txt"), item("src/b.txt"), item("new/d.txt", "", "made\n"))


@pytest.fixture(autouse=True)
def before(project):
    lay_out(project, FILES)
    return on_disk(project)


def texts(project, *names):
    return [(project / name).read_text() for name in names]


def test_the_schema_is_whole_and_makes_a_small_model_name_the_file():
    schema = EditFile().schema
    assert b"$ref" not in encode(schema)
    assert schema.parameters["required"] == ["path", "edits"]


async def test_three_files_take_one_approval_and_one_undo(make_agent, server, project, before):
    agent = await make_agent(answers="ask")
    (asked,), (done,) = await turn(agent, server, THREE, answers=[Answer(choice="yes")])
    shown = [(each.verb, each.path, each.body.split("\n")[1:]) for each in asked.display.by_file()]
    assert shown == [
        ("Edit", "a.txt", ["-one", "+1", " two"]),
        ("Edit", "src/b.txt", [" zero", "-one", "+1"]),
        ("Create", "new/d.txt", ["+made"]),
    ]
    assert asked.rules == ("edit_file(**)",)
    assert done.text == "Edited a.txt:1\nEdited src/b.txt:2\nCreated new/d.txt"
    assert texts(project, "a.txt", "src/b.txt", "new/d.txt") == ["1\ntwo\n", "zero\n1\n", "made\n"]
    events = agent.events()
    undoing = asyncio.create_task(says(agent, "/undo"))
    async for event in events:
        if isinstance(event, QuestionAsked):
            agent.answer(event.id, Answer(choice="yes"))
            break
    await undoing
    assert on_disk(project) == before
    assert "edit_file a.txt, src/b.txt, new/d.txt" in await says(agent, "/audit")


async def test_paths_carry_over_and_two_spellings_are_one_file(hands, project):
    (project / "link").symlink_to("a.txt")
    results = await hands.together(
        many(item("")),
        many(item("src/b.txt"), item("", "zero", "0"), item("link\n"), item("src/../a.txt", "1\ntwo", "1\n2")),
        many(item("", "2", "3"), item("src/b.txt", "0", "no"), item("", "no", "nil"), item("", "1", "1"), path="a.txt"),
    )
    assert texts(project, "a.txt", "src/b.txt") == ["1\n3\n", "nil\n1\n"]
    assert [each.path for each in results[1].display.files] == ["src/b.txt", "a.txt"]
    assert "path is required" in results[0].text


async def test_every_edit_that_fails_is_reported_and_none_is_made(hands, project, before):
    edits = [item("a.txt"), item("", "twoo"), item("src/c.txt"), item("gone"), item("src/b.txt", ""), item("n", "")]
    text = (await hands.edit_file(edits=edits)).text
    assert [line[:6] for line in text.split("\n") if line.startswith("Edit")] == [f"Edit {n}" for n in (2, 3, 4, 5)]
    assert on_disk(project) == before


async def test_a_third_file_that_cannot_be_written_leaves_all_as_they_were(hands, project, before):
    edits = [item("a.txt"), item("new/d", "", "d"), item("src/b.txt", "one", "x" * 3_000_000)]
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        done = await hands.agent.call("edit_file", {"edits": edits})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "src/b.txt was not written" in done.text
    assert on_disk(project) == before


def test_files_are_put_back_when_a_later_one_has_changed(project, before):
    changes = [(project / "a.txt", b"one\ntwo\n", b"1"), (project / "n/d", None, b"d")]
    with pytest.raises(files.Changed):
        files.replace_together([*changes, (project / "src/b.txt", b"stale", b"1")])
    assert on_disk(project) == before


async def test_a_cancel_between_two_files_leaves_no_half(hands, project):
    async with files.locked(project / "src/b.txt"):
        editing = asyncio.create_task(hands.agent.call("edit_file", {"edits": [item("a.txt"), item("src/b.txt")]}))
        while True:
            with suppress(PermissionError):  # Windows refuses in the moment of the rename.
                if texts(project, "a.txt") == ["1\ntwo\n"]:
                    break
            await asyncio.sleep(0.005)
        editing.cancel()
        await asyncio.sleep(0)
    await asyncio.wait([editing])
    assert texts(project, "src/b.txt") == ["zero\n1\n"]


async def test_each_file_passes_the_gate(make_agent, server, project):
    lay_out(project, {".env": "one=1\n"})
    before = on_disk(project)
    rules = {"permissions.mode": "edits", "permissions.deny": ["edit_file(src/b.txt)", "write_file"]}
    last = [item("src/b.txt"), item("../out", ""), item(".env"), item(".mcp.json", "", "{}"), item("plain", "")]
    calls = [many(item("a.txt"), each) for each in last] + [many(item("*.txt", replace_all=True))]
    results = await Hands(await make_agent(rules), server).together(*calls)
    assert [result.status for result in results] == ["denied"] * 6
    assert "because of src/b.txt" in results[5].text
    assert on_disk(project) == before


async def test_a_glob_that_the_user_types_into_the_approval_is_judged_by_file(make_agent, server, project, before):
    agent = await make_agent({"permissions.deny": ["edit_file(src/c.txt)"]}, answers="ask")
    changed = Answer(choice="modify", data={"edits": [item("*.txt", replace_all=True)]})
    _, (done,) = await turn(agent, server, THREE, answers=[changed])
    assert (done.status, on_disk(project)) == ("denied", before)


HOOK = """
import json, sys
given = json.load(sys.stdin)
path = given["tool_input"]["file_path"]
if path.endswith(("c.txt", ".md")):
    print(given["tool_name"], "is barred", file=sys.stderr)
    sys.exit(2)
said = {"hookEventName": "PreToolUse"}
if path.endswith("b.txt"):
    said |= {"permissionDecision": "allow", "updatedInput": {"new_string": "hooked"}}
print(json.dumps({"hookSpecificOutput": said}))
"""


async def test_a_hook_sees_stops_and_changes_each_file(make_agent, server, project, home):
    guard = {"type": "command", "command": shlex.join([sys.executable, "-Sc", HOOK])}
    hooks = {"hooks": {"PreToolUse": [{"matcher": "Edit|Write", "hooks": [guard]}]}}
    lay_out(home, {".jace/hooks.json": json.dumps(hooks)})
    calls = [many(item("a.txt"), last) for last in (item("src/c.txt"), item("d.md", ""), item("src/b.txt"))]
    asked, results = await turn(await make_agent(answers="ask"), server, *calls, answers=[Answer(choice="yes")])
    assert "src/c.txt: Edit is barred" in results[0].text
    assert "d.md: Write is barred" in results[1].text
    assert len(asked) == 1, "One file's allow does not cover the other."
    assert texts(project, "a.txt", "src/b.txt") == ["1\ntwo\n", "zero\nhooked\n"]


async def test_a_glob_renames_in_the_files_that_may_be_searched(hands, project):
    kept = {".gitignore": "built/\n", "built/x.txt": "one", ".env": "one=2\n", "blob": "one\0\1\2", "other": "no"}
    lay_out(project, kept | {"wide": "one".encode("utf-16")})
    (project / "link").symlink_to("built/x.txt")
    done = await hands.edit_file(
        edits=[item("**", new="uno", replace_all=True), item("", "uno_", "", replace_all=True)]
    )
    assert texts(project, *FILES) == ["uno\ntwo\n", "zero\nuno\n", "uno more\n"], done.text
    assert (project / "wide").read_text("utf-16") == "uno"
    assert texts(project, *kept) == list(kept.values())
    assert "Edited src/c.txt:1 (3 replaced, also inside one_more, uno_more)" in done.text
    assert done.text.endswith(": .env.]")
    assert "none of its 2 files" in (await hands.edit_file(**item("src/*", replace_all=True))).text
    assert "needs replace_all" in (await hands.edit_file(**item("src/*"))).text


async def test_of_many_files_only_the_names_and_the_surprises_are_told(hands, project):
    lay_out(project, {f"src/{number:02}": "one" for number in range(12)})
    done = await hands.edit_file(**item("src/*", replace_all=True))
    assert done.text.split("\n") == [
        "Edited 13 files (+13 -13 lines):",
        "src/: 00, 01, 02, 03, 04, 05, 06, 07, 08, 09, 10, 11, b.txt",
        "Edited src/c.txt:1 (2 replaced, also inside one_more)",
    ]


async def test_each_file_is_formatted_checked_and_committed(make_agent, server, project, home):
    repository(project, home, {"e.json": "[1]", "f.json": "[1]"})
    upper = "import sys, pathlib; p = pathlib.Path(sys.argv[1]); p.write_text(p.read_text().upper())"
    settings = {"tools.formatters": {"b.txt": shlex.join([sys.executable, "-Sc", upper])}, "snapshots.enabled": False}
    hands = Hands(await make_agent(settings, answers="yes"), server)
    edits = many(item("e.json", "1", "2"), item("src/b.txt"), item("f.json", "]", ""))
    done, _ = await hands.together(edits, call("git_commit", message="Three"))
    assert "src/b.txt: The formatter then changed the file.\n@@" in done.text
    assert "f.json: The file was written, but has 1 new syntax error" in done.text
    assert done.display.note == "+4 −4 · formatted · 1 new syntax error"
    assert "+ZERO" in done.display.by_file()[1].body
    assert git(project, "show", "--format=", "--name-only").split() == ["e.json", "f.json", "src/b.txt"]


async def test_a_patch_adds_and_updates_several_files(hands, project):
    lines = ["Begin Patch", "Update File: a.txt\n@@\n-one\n+1", "Add File: n/d\n+d", "Add File: e", "End Patch"]
    await hands.apply_patch(input="\n".join(f"*** {line}" for line in lines))
    assert texts(project, "a.txt", "n/d", "e") == ["1\ntwo\n", "d\n", ""]


UNMADE = {
    "no match": many(item("a.txt", "three")),
    "refused": call("write_file", path="../out", content=""),
    "malformed": call("Edit", file_path="a.txt"),
    "bad patch": shell("apply_patch '*** Begin Patch'"),
}


@pytest.mark.parametrize("unmade", UNMADE.values(), ids=UNMADE)
async def test_a_command_after_an_edit_that_was_not_made_is_skipped(hands, project, unmade):
    calls = shell("touch early"), unmade, shell("touch late"), call("read_file", path="a.txt")
    *_, late, read = await hands.together(*calls)
    assert ((project / "early").exists(), late.status, read.status) == (True, "skipped", "ok")
    assert (late.text, (project / "late").exists()) == ("Not run, because an edit before it was not made.", False)
    assert "1\ntwo" in (await hands.together(many(item("a.txt")), shell("cat a.txt")))[1].text


async def test_a_glob_does_not_name_the_files_of_a_denied_folder(make_agent, server, project, before):
    lay_out(project, {"private/merger.txt": "one"})
    agent = await make_agent({"permissions.deny": ["read_file(private/**)"]}, answers="yes")
    _, (done,) = await turn(agent, server, call("edit_file", **item("*.txt", replace_all=True)))
    assert done.text.endswith(": files in denied folders.]")
