import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager

import acp
import pytest

from support.commands import Sleepers, execute, needs_proc, until
from support.editor import Editor
from support.model_server import Say, call
from support.runs import BIN, said


@asynccontextmanager
async def program(home):
    editor = Editor()
    async with acp.spawn_agent_process(editor, str(BIN / "jace"), "acp", env=dict(os.environ), cwd=home) as (
        conn,
        process,
    ):
        editor.process, editor.hello = process, await conn.initialize(protocol_version=1)
        yield editor


@pytest.mark.installed
async def test_an_edit_is_streamed_approved_as_a_diff_and_replayed_by_another_process(server, project, home):
    old = "".join(f"line {n}\n" for n in range(20))
    new = old.replace("line 10\n", "第十行\n")
    (project / "a.txt").write_text(old)
    edit = call("edit_file", path="a.txt", old_string="line 10\n", new_string="第十行\n")
    server.script(Say("I will edit it. ", "Let me think it over.", [edit]), "改好了。", "Yes.")

    async with program(home) as editor:
        assert editor.hello.agent_capabilities.load_session
        session = await editor.open(project)
        editor.presses = ["allow_once"]
        assert await editor.say("Translate it") == "end_turn"

    assert editor.said() == "I will edit it. 改好了。"
    assert editor.said("agent_thought_chunk") == "Let me think it over."
    ((asked, options),), (done,) = editor.asked, editor.calls()
    assert {option.kind for option in options} == {"allow_once", "allow_always", "reject_once"}
    diff = {"type": "diff", "path": str(project / "a.txt"), "old_text": old, "new_text": new}
    assert asked.content[0].model_dump(exclude_none=True) == diff
    assert (done["kind"], done["status"], done["content"]) == ("edit", "completed", [diff])
    assert done["locations"][0]["path"] == diff["path"]
    assert (project / "a.txt").read_text() == new
    assert editor.process.returncode == 0

    async with program(home) as editor:
        await editor.jace.load_session(cwd=str(project), session_id=session, mcp_servers=[])
        assert (editor.said("user_message_chunk"), editor.said()) == ("Translate it", "I will edit it. 改好了。")
        (hunk,) = editor.calls()[0]["content"]
        assert old.replace(hunk["old_text"], hunk["new_text"]) == new
        assert await editor.say("Is it done?", session=session) == "end_turn"
    assert not editor.asked
    assert "Translate it" in said(server.requests[-1])


@needs_proc
async def test_cancel_and_the_end_of_input_stop_a_running_command(server, project, home):
    sleepers = Sleepers()
    server.script(execute(str(sleepers)), execute(str(sleepers)))
    async with program(home) as editor:
        await editor.open(project)
        editor.presses = ["allow_always"]
        for stop in (
            lambda: editor.jace.cancel(session_id=editor.session),
            lambda: asyncio.sleep(0, editor.process.stdin.close()),
        ):
            turn = asyncio.create_task(editor.say("Wait"))
            await until(lambda: len(sleepers))
            await stop()
            assert await turn == "cancelled"
            await until(lambda: not len(sleepers))
        assert await editor.process.wait() == 0
    assert [one["status"] for one in editor.calls()] == ["failed", "failed"]


def test_stdout_holds_only_replies_even_to_garbage_from_a_file(project, tmp_path):
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}
    lines = ["not json", "[1]", "", json.dumps({**hello, "id": 2, "method": "nothing"}), json.dumps(hello)]
    (tmp_path / "input").write_text("\n".join(lines))
    with (tmp_path / "input").open() as source:
        done = subprocess.run([BIN / "jace", "acp"], cwd=project, stdin=source, capture_output=True, timeout=100)

    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert {reply.get("error", {}).get("code") for reply in replies} == {-32700, -32600, -32601, None}
    assert [reply["result"]["protocolVersion"] for reply in replies if reply["id"] == 1] == [1]
    assert (done.returncode, done.stderr) == (0, b"")
