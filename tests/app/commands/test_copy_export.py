import asyncio
import os

import pytest

from jace.agent_core import events as ev
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.questions import Answer
from support.model_server import Say, call
from support.sessions import WiredSession


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a clipboard program of our own first on the path. It writes what it gets to the file returned."""

    def install(name, code=0):
        program = tmp_path / name
        program.write_text(f'#!/bin/sh\ncat > "$0.got"\nexit {code}\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("DISPLAY", "made-up")
        return tmp_path / f"{name}.got"

    return install


@pytest.fixture
async def agent(make_agent, server, project):
    (project / "big.txt").write_text("```\n" + "内容 line\n" * 2000)
    server.script(Say("Looking.", calls=[call("read_file", path="big.txt")]), "```sh\n\tls\n```", "**完成**\x1b[2J")
    agent = await make_agent(answers="ask")
    await agent.send("first")
    await agent.send("second")
    return agent


async def test_copy_gives_the_source_of_an_answer_or_its_code(agent, install):
    clipboard = install("xclip")
    for line, text in (("/copy", "**完成**"), ("/copy 3", "Looking."), ("/copy code", "\tls")):
        assert (await WiredSession(agent).command(line)).report.text == f"Copied {len(text)} characters."
        assert clipboard.read_text() == text
    for line in ("/copy 0", "/copy 4", "/copy this"):
        assert (await WiredSession(agent).command(line)).report.failed


async def test_copy_does_not_claim_what_it_cannot_know(agent, install, monkeypatch):
    install("xclip", code=1)
    install("xsel", code=1)
    outcome = await WiredSession(agent).command("/copy")
    assert outcome.report.failed
    assert "Nothing was copied: xclip and xsel failed" in outcome.report.text
    buffer = install("tmux")
    monkeypatch.setenv("TMUX", "made-up")
    assert "only if the terminal allows" in (await WiredSession(agent).command("/copy")).report.text
    assert buffer.read_text() == "**完成**"


async def test_export_holds_the_whole_session_even_after_a_clearing(agent, project):
    await agent.clear()
    await run_command(agent, '/export "notes/我的 session.md"')
    text = (project / "notes/我的 session.md").read_text()
    for part in ("## You\n\nfirst", "### Read `big.txt`", "\n````\n", "**完成**\n", "was cleared here"):
        assert part in text
    assert text.count("内容 line") > 1000


async def test_export_replaces_a_file_only_when_a_person_agrees(agent, project):
    for choice, kept in (("no", True), ("yes", False)):
        with agent.events() as events:
            running = asyncio.create_task(run_command(agent, "/export big.txt"))
            asked = await anext(event async for event in events if isinstance(event, ev.QuestionAsked))
        agent.answer(asked.id, Answer(choice=choice))
        assert (await running).failed == kept
        assert (project / "big.txt").read_text().startswith("```") == kept


async def test_export_with_nobody_to_ask_picks_a_free_name_and_never_overwrites(make_agent, server, project):
    agent = await make_agent(answers="yes")
    assert "empty" in (await run_command(agent, "/export")).report.text
    server.script("```py\ncut off")
    await agent.send("hello")
    for _ in range(2):
        await run_command(agent, "/export")
    first, _ = project.glob("jace-*.md")
    assert "cut off\n```" in first.read_text()
    assert "exists" in (await run_command(agent, f"/export {first}")).report.text
    assert "Cannot write" in (await run_command(agent, f"/export {first}/below.md")).report.text
