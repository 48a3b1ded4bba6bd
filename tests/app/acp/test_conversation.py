import asyncio
import base64
import io
import os
import socket
import threading

import acp
import pytest
from acp import RequestError, schema
from PIL import Image

from jace.agent_core.settings.config import Origin
from jace.app.acp.server import Server
from support.attempts import Rivals
from support.changes import repository
from support.commands import execute, until, when_exists
from support.editor import Editor
from support.mcp_setup import PATIENT, scripted
from support.model_server import Fail, Say, call
from support.runs import results, said
from support.sessions import wire_new_sessions
from support.teams import does


@pytest.fixture
async def connect(server, project, monkeypatch):
    """The SDK's client and Jace's server in this process, over a pair of sockets."""
    wire_new_sessions(monkeypatch)
    cleanups = []

    async def make(flags=None, capabilities=None):
        jace, editor = Server(Origin(project, dict(os.environ), flags or {}), "ask"), Editor()
        near, far = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        serving = asyncio.create_task(acp.run_agent(jace, *far[::-1]))
        client = acp.connect_to_agent(editor, *near[::-1], use_unstable_protocol=True)
        await client.initialize(protocol_version=1, client_capabilities=capabilities)
        cleanups.append((jace, editor, serving, near[1], far[1]))
        await editor.open(project)
        return editor

    yield make
    for jace, editor, serving, *writers in cleanups:
        await jace.close_all()
        await editor.jace.close()
        for writer in writers:
            writer.close()
        await serving


@pytest.fixture
async def editor(connect):
    return await connect()


def write(name):
    return does("write_file", path=name, content="new\n")


def mcp_server():
    entry = scripted()
    env = [schema.EnvVariable(name="COLOUR", value="teal")]
    return schema.McpServerStdio(name="kit", command=entry["command"], args=entry["args"], env=env)


async def test_an_edit_of_two_files_has_a_diff_and_a_location_for_each(editor, server, project):
    (project / "a").write_text("one\n")
    edits = [{"path": "a", "old_string": "one", "new_string": "1"}, {"path": "b", "old_string": "", "new_string": "2"}]
    server.script(Say(calls=[call("edit_file", edits=edits)]), "Done.")
    editor.presses = ["allow_once"]
    await editor.say("Edit")

    paths, done = [str(project / name) for name in "ab"], editor.calls()[-1]
    assert [part.path for part in editor.asked[0][0].content if part.type == "diff"] == paths
    assert [(part["path"], part["new_text"]) for part in done["content"]] == [(paths[0], "1\n"), (paths[1], "2")]
    assert done["locations"] == [{"path": path, "line": 1} for path in paths]


async def test_a_call_is_rejected_allowed_once_or_allowed_always(editor, server, project):
    server.script(*map(write, "abcd"), "Done.")
    editor.presses = ["reject_once", "allow_once", "allow_always"]
    await editor.say("Write")

    assert sorted(path.name for path in project.iterdir()) == ["b", "c", "d"]
    assert [one["status"] for one in editor.calls()] == ["failed", "completed", "completed", "completed"]
    assert editor.calls()[-1]["content"] == [{"type": "diff", "path": str(project / "d"), "new_text": "new\n"}]
    assert "rejected" in results(server.requests[-1])[0]


async def test_an_option_that_was_not_offered_allows_nothing(editor, server, project):
    server.script(write("a"), "Done.")
    editor.presses = ["yes"]
    assert await editor.say("Write") == "end_turn"
    assert not (project / "a").exists()


@pytest.mark.parametrize("by_reply", [False, True])
async def test_cancel_during_a_request_for_permission_ends_the_turn(editor, server, project, by_reply):
    server.script(write("a"), "Still here.")
    editor.presses = [None] * by_reply
    turn = asyncio.create_task(editor.say("Write"))
    if not by_reply:
        await until(lambda: editor.asked)
        await editor.jace.cancel(session_id=editor.session)

    assert await turn == "cancelled"
    assert (len(server.requests), editor.calls()[0]["status"]) == (1, "failed")
    assert not (project / "a").exists()
    assert await editor.say("Hello?") == "end_turn"


async def test_calls_have_kinds_locations_and_output_as_it_comes(editor, server, project):
    (project / "a.py").write_text("one\n```\nthree\n")
    reads = [call("read_file", path="a.py", offset=2), call("grep_code", pattern="one"), call("nothing", raw="{")]
    server.script(Say(calls=reads), execute(f"echo early; {when_exists('go')}"), "Done.")
    editor.presses = ["allow_once"]
    turn = asyncio.create_task(editor.say("Look"))
    await until(lambda: "```\\nearly\\n" in str([one.get("content") for one in editor.calls()]))
    (project / "go").touch()
    await turn

    calls = {one["title"].split()[0]: one for one in editor.calls()}
    assert sorted(one["kind"] for one in calls.values()) == ["execute", "read", "read", "search"]
    assert calls["Read"]["locations"] == [{"path": str(project / "a.py"), "line": 2}]
    assert calls["Read"]["raw_input"] == {"path": "a.py", "offset": 2}
    assert calls["Read"]["content"][0]["content"]["text"].startswith("````\n")
    assert calls["nothing"]["status"] == "failed"


async def test_the_editor_gets_the_output_where_the_model_gets_a_digest(editor, server):
    server.script(execute("yes 'a.c:1:1: error: no such name' | head -100; false"), "Done.")
    editor.presses = ["allow_once"]
    await editor.say("Build")
    assert editor.calls()[0]["content"][0]["content"]["text"].count("no such name") == 100
    assert "Same in 99 more" in str(server.requests[-1])


async def test_a_plan_is_reviewed_and_its_tasks_are_followed(editor, server):
    task = {"id": "1", "title": "Look around", "description": "Look", "depends_on": []}
    server.script(does("submit_plan", tasks=[task]), "Looked.")
    editor.presses = ["allow_once"]
    assert await editor.say("/plan Survey it") == "end_turn"

    assert "Look around" in editor.asked[0][0].content[0].content.text
    assert [plan.entries[0].status for plan in editor.got("plan")] == ["pending", "in_progress", "completed"]
    assert {one["status"] for one in editor.calls()} == {"completed"}
    assert editor.said().count("Looked.") == 1


async def test_a_to_do_list_is_a_plan(editor, server):
    server.script(does("todo", items=[{"title": "甲", "status": "done"}, {"title": "乙", "status": "done"}]), "Done.")
    await editor.say("Go")
    assert [(one.content, one.status) for one in editor.got("plan")[-1].entries] == [
        ("甲", "completed"),
        ("乙", "completed"),
    ]


async def test_modes_are_set_by_the_editor_or_by_a_command(editor, server, project):
    await editor.jace.set_session_mode(session_id=editor.session, mode_id="edits")
    server.script(write("a"), "Done.")
    await editor.say("Write")
    await editor.say("/plan")

    assert (project / "a").exists()
    assert editor.got("current_mode_update")[-1].current_mode_id == "plan"
    with pytest.raises(RequestError, match="no mode 'wild'"):
        await editor.jace.set_session_mode(session_id=editor.session, mode_id="wild")


async def test_commands_are_offered_and_run_without_the_model(editor, server):
    await until(lambda: editor.got("available_commands_update"))
    names = {one.name for one in editor.got("available_commands_update")[0].available_commands}
    assert {"undo", "task", "cost"} <= names
    assert "resume" not in names

    for line, words in {
        "/task list": "no background tasks",
        "/nope": "Unknown command",
        "/Session new": "terminal",
    }.items():
        assert await editor.say(line) == "end_turn"
        assert words in editor.said()
    assert not server.requests


async def test_undo_asks_with_its_diff(editor, server, project):
    server.script(write("a"), "Done.")
    editor.presses = ["allow_once", "allow_once"]
    await editor.say("Write")
    await editor.say("/undo")
    assert any(part.type == "diff" for part in editor.asked[1][0].content)
    assert not (project / "a").exists()


async def test_images_embedded_files_and_links_reach_the_model(editor, server, project):
    (project / "my notes.txt").write_text("first\nsecond\nthird\n")
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    unsaved = schema.TextResourceContents(uri=(project / "buffer.py").as_uri(), text="unsaved = True")
    server.script("Seen.")
    await editor.say(
        "Compare",
        schema.ResourceContentBlock(name="notes", uri=(project / "my notes.txt").as_uri() + "#L2:2"),
        "with",
        schema.EmbeddedResourceContentBlock(resource=unsaved),
        schema.ResourceContentBlock(name="spec", uri="https://example.com/spec"),
        schema.ImageContentBlock(data=base64.b64encode(picture.getvalue()).decode(), mime_type="image/png"),
    )
    sent = str(server.requests[0]["messages"][-1])
    assert all(part in sent for part in ("second", "unsaved = True", "https://example.com/spec", "data:image/png"))
    assert "third" not in sent

    await editor.jace.load_session(cwd=str(project), session_id=editor.session, mcp_servers=[])
    assert [one.content.type for one in editor.got("user_message_chunk")] == ["text", "image"]


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (" ", "empty"),
        (schema.ImageContentBlock(data="bm90IGFuIGltYWdl", mime_type="image/png"), "Cannot attach image 1"),
        (schema.AudioContentBlock(data="", mime_type="audio/wav"), "no audio"),
    ],
)
async def test_a_prompt_that_cannot_be_sent_is_refused(editor, server, block, words):
    with pytest.raises(RequestError, match=words) as refused:
        await editor.say(block)
    assert (refused.value.code, server.requests) == (-32602, [])


async def test_the_editors_mcp_server_is_started_and_its_form_is_shown(connect, server, project):
    forms = schema.ClientCapabilities(
        elicitation=schema.ElicitationCapabilities(form=schema.ElicitationFormCapabilities())
    )
    editor = await connect(PATIENT, forms)
    await editor.open(project, mcp_server())
    fields = {
        "size": {"type": "string", "enum": ["S", "L"]},
        "n": {"type": "integer", "minimum": 1},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["x"]}, "maxItems": 1},
    }
    params = {"message": "Which?", "requestedSchema": {"type": "object", "properties": fields}}
    ask = {"method": "elicitation/create", "params": params}
    server.script(does("mcp__kit__echo", variable="COLOUR"), does("mcp__kit__echo", ask=ask), "Done.")
    editor.presses, editor.filled = ["allow_always"], {"size": "L", "n": 2}
    await editor.say("Go")

    colour, filled = results(server.requests[-1])
    assert "teal" in colour
    assert '"size": "L"' in filled
    assert [option.const for option in editor.forms[0].properties["size"].one_of] == ["S", "L"]


@pytest.mark.parametrize(
    ("flags", "step", "reason"),
    [
        ({"limits.max_steps": 1}, does("list_dir"), "max_turn_requests"),
        ({"limits.max_tokens": 1}, does("list_dir"), "max_tokens"),
        ({"limits.continuations": 0}, Say("Half", finish="length"), "max_tokens"),
        ({}, Say("No", finish="content_filter"), "refusal"),
        ({"limits.max_tokens": 1, "plans.mode": "plan"}, does("list_dir"), "max_tokens"),
        ({"limits.max_steps": 1, "plans.mode": "plan"}, does("list_dir"), "max_turn_requests"),
    ],
)
async def test_a_limit_is_a_stop_reason(connect, server, flags, step, reason):
    server.script(step)
    assert await (await connect(flags)).say("Go") == reason


async def test_failures_are_errors_that_name_their_cause(editor, server, project):
    server.script(Fail(402, "Insufficient Balance"))
    for request, words in (
        (editor.say("Go"), "Insufficient Balance"),
        (editor.say("Go", session="other"), "'other' is not open"),
        (editor.open("relative"), "absolute path"),
        (editor.jace.load_session(cwd=str(project), session_id="../none", mcp_servers=[]), "no session"),
    ):
        with pytest.raises(RequestError, match=words):
            await request


async def test_sessions_in_different_folders_run_side_by_side(editor, server, project, tmp_path):
    (other := tmp_path / "other").mkdir()
    first, second = editor.session, await editor.open(other)
    server.script(Say("Slow.", hold=(hold := threading.Event())), write("a"), "Quick.")
    slow = asyncio.create_task(editor.say("One", session=first))
    await until(lambda: editor.said(session=first))
    editor.presses = ["allow_once"]
    await editor.say("Two", session=second)
    hold.set()

    assert await slow == "end_turn"
    assert (editor.said(session=first), editor.said(session=second)) == ("Slow.", "Quick.")
    assert (other / "a").exists()
    assert "One" not in said(server.requests[-1]).split()
    listed = (await editor.jace.list_sessions(cwd=str(project))).sessions
    assert [(one.session_id, one.title) for one in listed] == [(first, "One")]


async def test_the_editor_is_told_how_the_checks_stand(connect, server):
    editor = await connect({"permissions.mode": "auto", "checks.commands": ["test -f a"]})
    server.script(write("a"), "Done.")
    await editor.say("Write")
    assert "Checks: test -f a passed." in editor.said()


async def test_the_models_question_has_buttons_and_own_words_come_as_the_next_prompt(connect, server, project):
    editor = await connect()
    await editor.open(project)
    server.script(*(Say(calls=[call("ask_user", question=text, options=["A", "B"])]) for text in ("One?", "Two?")))
    editor.presses = ["pick_1", "reject_once"]
    assert await editor.say("Go") == "end_turn"
    assert results(server.requests[1]) == ["The user answered: B"]
    assert editor.said().endswith("Two?\n1. A\n2. B")


async def test_the_calls_of_a_reply_are_shown_together_and_the_sandbox_is_offered(bubblewrap, connect, server, project):
    editor = await connect({"permissions.offer_sandbox": True})
    both = Say(calls=[call("execute_command", command=f"touch {name}") for name in "ab"])
    server.script(both, execute("touch c"), execute("touch d"), "Done.")
    editor.presses = ["allow_all", "sandbox"]
    await editor.say("Go")
    assert (len(editor.asked), "touch b" in str(editor.asked[0][0].content)) == (2, True)
    assert sorted(path.name for path in project.iterdir()) == ["a", "b", "c", "d"]
    assert editor.got("current_mode_update")[-1].current_mode_id == "sandboxed"


async def test_an_editor_sees_the_diffs_of_attempts_and_keeps_one(connect, server, project, home):
    repository(project, home, {"old.txt": "old\n"})
    cast = Rivals(server)
    cast.script("A", write("a.txt"))
    cast.script("B", write("b.txt"))
    editor = await connect({"permissions.mode": "edits"})
    editor.presses = ["pick_1"]
    assert await editor.say("/attempts 2 Add a file") == "end_turn"

    ((card, options),) = editor.asked
    assert [part.path for part in card.content if part.type == "diff"] == [str(project / f"{n}.txt") for n in "ab"]
    assert options[1].name.startswith("B scripted unchecked · 1 file +1 −0")
    assert [(project / name).exists() for name in ("a.txt", "b.txt")] == [False, True]
