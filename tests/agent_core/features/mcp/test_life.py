"""Starting, crashing and ending."""

import asyncio
import subprocess
import sys

import pytest

from jace.agent_core.errors import ToolError
from jace.agent_core.events.features import ServersChanged
from support import runs
from support.commands import Sleepers, needs_proc, until
from support.mcp_setup import called, notes, scripted, servers, write_servers
from support.runs import notices


async def test_a_late_server_holds_nothing_up_and_joins_without_changing_the_tools(with_servers, server, home):
    agent = await with_servers({"mcp.first_wait": 0}, a=scripted(after=str(home / "go")))
    server.script("Hello.")
    assert (await agent.send("Hi")).answer == "Hello."
    assert "a is still starting" in notices(agent)

    with agent.events() as events:
        (home / "go").touch()
        await runs.until(events, ServersChanged, lambda event: event.states == {"a": "ready"})
    assert await called(agent, server, text="x") == 'echo: {"text": "x"}'
    assert "use_tool: mcp__a__echo" in runs.said(server.requests[1])
    assert server.requests[1]["tools"] == server.requests[0]["tools"]


async def test_one_that_never_answers_times_out_and_says_so(with_servers):
    agent = await with_servers({"mcp.start_timeout": 0.05}, a=scripted(after="/never"))
    with pytest.raises(ToolError, match=r"did not answer in 0\.05 s"):
        await servers(agent)["a"].ready()
    assert "did not answer" in servers(agent)["a"].log.lines[-1]


@pytest.mark.parametrize("banner", ["starting...\n", "starting..."])
async def test_a_banner_and_a_flood_on_stderr_go_to_the_log(with_servers, server, capfd, banner):
    agent = await with_servers(a=scripted(banner=banner), b=scripted(stderr="\x1b[31m" + "x" * 99 + "\n", times=10_000))
    assert await called(agent, server, "mcp__b__echo") == await called(agent, server) == "echo: {}"
    assert servers(agent)["a"].log.lines == ["[stdout] starting..."]
    assert servers(agent)["b"].log.lines == ["x" * 99] * 200
    assert capfd.readouterr() == ("", "")


async def test_a_crash_fails_its_call_and_the_next_call_finds_a_new_process(with_servers, server):
    agent = await with_servers(a=scripted())
    assert "stopped during the call" in await called(agent, server, crash=True)
    assert await called(agent, server) == "echo: {}"
    assert notes().count("tools/call") == 2
    assert "out of memory" in notices(agent)


async def test_restarts_back_off_and_end(with_servers):
    agent = await with_servers({"mcp.restarts": 3}, a={"command": "sh", "args": ["-c", "exit 3"]})
    with pytest.raises(ToolError, match=r"exited with code 3.*after 3 restarts"):
        await servers(agent)["a"].ready()
    assert [line.split()[-2] for line in servers(agent)["a"].log.lines[:3]] == ["0.01", "0.02", "0.04"]


async def test_a_server_that_exits_on_the_probe_gets_the_old_handshake(with_servers, server):
    agent = await with_servers(a=scripted(brittle=True))
    assert await called(agent, server) == "echo: {}"
    assert not notices(agent)


async def test_a_call_that_times_out_or_is_cancelled_leaves_the_server_running(with_servers, server):
    agent = await with_servers({"mcp.call_timeout": 0.05}, a=scripted())
    assert "gave no answer in 0.05 s" in await called(agent, server, hang=True)
    await until(lambda: "notifications/cancelled" in notes())
    assert servers(agent)["a"].state == "ready"


@needs_proc
async def test_closing_ends_a_server_and_what_it_started(with_servers):
    sleepers = Sleepers()
    agent = await with_servers(a=scripted(child=str(sleepers)))
    await until(lambda: len(sleepers) == 1)
    await agent.close()
    await until(lambda: len(sleepers) == 0)


@needs_proc
async def test_no_server_outlives_a_killed_jace(server, project):
    sleepers = Sleepers()
    write_servers(a=scripted(child=str(sleepers), after="/never"))
    with runs.start_jace(project, "--ui", "plain", stdin=subprocess.PIPE) as process:
        await until(lambda: len(sleepers) == 1, timeout=90)
        process.kill()
    await until(lambda: len(sleepers) == 0)


async def test_without_servers_the_sdk_is_not_loaded(server, project):
    server.script("Hello.")
    code = (
        "import asyncio, sys; from jace.agent_core import Agent\n"
        "async def main():\n"
        "    async with Agent('.') as agent: print((await agent.send('Hi @a:b://c')).answer)\n"
        "asyncio.run(main()); print('mcp' in sys.modules, 'mcp_types' in sys.modules)"
    )
    out = await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", code], cwd=project, text=True)
    assert out == "Hello.\nFalse False\n"
