import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager

import acp
import pytest
from acp import RequestError, schema

from support.commands import Sleepers, execute, needs_proc, until
from support.editor import Editor
from support.model_server import Say, call
from support.runs import BIN, said
from support.terminal import Terminal
from support.tool_calls import lay_out


@asynccontextmanager
async def program(home, *flags, **hello):
    editor = Editor()
    async with acp.spawn_agent_process(editor, str(BIN / "jace"), "acp", *flags, env=dict(os.environ), cwd=home) as (
        conn,
        process,
    ):
        editor.process, editor.hello = process, await conn.initialize(protocol_version=1, **hello)
        yield editor


@pytest.mark.installed
async def test_an_edit_is_streamed_approved_as_a_diff_and_replayed_by_another_process(server, project, home):
    old = "".join(f"line {n}\n" for n in range(20))
    new = old.replace("line 10\n", "第十行\n")
    (project / "a.txt").write_text(old)
    edit = call("edit_file", path="a.txt", old_string="line 10\n", new_string="第十行\n")
    server.script(Say("I will edit it. ", "Let me think it over.", [edit]), "改好了。", "Yes.")

    async with program(home) as editor:
        assert editor.hello.agent_capabilities.load_session and not editor.hello.auth_methods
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


def values(options):
    return {option.category: option.current_value for option in options}


async def test_the_mode_model_and_thinking_level_are_picked_for_one_session(server, project, home):
    settings = f"[platforms.here]\nbase_url = '{server.url}'\n[models.deep]\nplatform = 'here'\nid = 'glm-5.3'\n"
    lay_out(home, {".jace/config.toml": settings})
    server.script(Say(calls=[call("write_file", path="a", content="a")]), "Done.", "Hello.")
    async with program(home) as editor:
        new = await editor.jace.new_session(cwd=str(project), mcp_servers=[])
        first, other = new.session_id, await editor.open(project)
        assert values(new.config_options) == {"mode": "ask", "model": "scripted", "thought_level": "auto"}
        assert [each.value for each in new.config_options[1].options] == ["scripted", "deep"]

        def pick(option, value):
            return editor.jace.set_config_option(session_id=first, config_id=option, value=value)

        picked = {"mode": "edits", "thought_level": "low", "model": "deep"}
        replies = [await pick(option, value) for option, value in picked.items()]
        assert values(replies[-1].config_options) == picked
        for option, value in [("mode", "wild"), ("model", "none"), ("thought_level", True), ("colour", "red")]:
            with pytest.raises(RequestError, match=f"(?i){option if option == 'colour' else value}") as refusal:
                await pick(option, value)
            assert refusal.value.code == -32602
        assert (home / ".jace/config.toml").read_text() == settings

        await editor.say("/config set ui.answer_delay 0", session=first)
        await editor.say("Write", session=first)
        await editor.say("Hi", session=other)
        await editor.say("/plan", session=first)
        await editor.say("/thinking high", session=first)
        await until(lambda: editor.got("config_option_update", session=first))

    assert (project / "a").exists()
    assert "answer_delay" in (home / ".jace/config.toml").read_text()
    sent = [(request["model"], request.get("reasoning_effort")) for request in server.requests]
    assert sent == [("glm-5.3", "low")] * 2 + [("scripted", None)]
    told = editor.got("config_option_update", session=first)[-1]
    assert values(told.config_options) == {"mode": "plan", "model": "deep", "thought_level": "high"}
    assert not editor.got("config_option_update", session=other)


async def test_a_model_that_lacks_its_key_sends_the_editor_to_the_set_up_too(project, home, monkeypatch):
    for name in ("JACE_MODEL", "JACE_BASE_URL", "JACE_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    async with program(home, "--model", "glm") as editor:
        await editor.open(project)
        with pytest.raises(RequestError, match="glm needs a key") as refusal:
            await editor.say("Hi")
    assert refusal.value.code == -32000
    with Terminal([BIN / "jace", "acp", "--model", "glm", "--setup"], project) as terminal:
        terminal.wait_for("Number or name")
        terminal.send("\r")
        assert terminal.wait_for_exit() == 1


async def test_without_a_model_the_editor_is_sent_to_a_set_up_in_its_terminal(server, project, home, monkeypatch):
    for name in ("JACE_MODEL", "JACE_BASE_URL", "JACE_API_KEY"):
        monkeypatch.delenv(name)
    server.script("OK", "Hello.")
    has_terminal = schema.ClientCapabilities(auth=schema.AuthCapabilities(terminal=True))
    async with program(home, client_capabilities=has_terminal) as editor:
        await editor.open(project)
        with pytest.raises(RequestError, match="No model is set") as refusal:
            await editor.say("Hi")
        assert refusal.value.code == -32000

        (method,) = editor.hello.auth_methods
        command = [BIN / "jace", "acp", *method.args]
        with Terminal(command, project) as terminal:
            terminal.wait_for("Number or name")
            terminal.send("\r")
            assert terminal.wait_for_exit() == 1
        with Terminal(command, project) as terminal:
            lines = {
                "Number or name": "2",
                "Base URL": server.url,
                "API key": "sk-typed-0123456789",
                "1. scripted": "1",
            }
            for asked, typed in lines.items():
                terminal.wait_for(asked)
                terminal.send(f"{typed}\r")
            terminal.wait_for("Context window")
            terminal.submit("64k")
            assert terminal.wait_for_exit() == 0
            assert b"Connected to scripted" in terminal.output and b"sk-typed" not in terminal.output

        assert (await editor.say("Hi"), editor.said()) == ("end_turn", "Hello.")
    assert server.headers[-1]["authorization"] == "Bearer sk-typed-0123456789"
    assert "scripted" in values(editor.got("config_option_update")[-1].config_options)["model"]
