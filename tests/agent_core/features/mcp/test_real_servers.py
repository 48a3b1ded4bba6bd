"""Other people's servers, and the protocol's conformance suite."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from jace.agent_core.commands.dispatch import run_command
from support.commands import until
from support.mcp_setup import called, offered, servers
from support.model_server import Say, call
from support.runs import results, said

OUTSIDE = Path(__file__).parents[4] / ".outside"
NODE, PACKAGES = OUTSIDE / "node/bin/node", OUTSIDE / "mcp/node_modules/.bin"
AUTH = """metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd scope-from-www-authenticate
scope-from-scopes-supported scope-omitted-when-undefined scope-step-up scope-retry-limit token-endpoint-auth-basic
token-endpoint-auth-post token-endpoint-auth-none pre-registration
2025-03-26-oauth-endpoint-fallback resource-mismatch offline-access-scope offline-access-not-supported
client-credentials-jwt client-credentials-basic cross-app-access-complete-flow"""
SCENARIOS = ["initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry"]
SCENARIOS += [f"auth/{name}" for name in AUTH.split()]


@pytest.mark.outside("mcp-server-git")
async def test_the_git_server_stages_a_file(with_servers, server, project):
    subprocess.run(["git", "init", "-q", project], check=True)
    (project / "a.txt").write_text("a")
    git = {"command": str(OUTSIDE / "mcp/python/bin/mcp-server-git"), "args": ["--repository", "${PROJECT_DIR}"]}
    agent = await with_servers({"permissions.allow": ["mcp__git__*"]}, answers="no", git=git)
    await called(agent, server, "mcp__git__git_add", repo_path=str(project), files=["a.txt"])
    assert "new file:   a.txt" in await called(agent, server, "mcp__git__git_status", repo_path=str(project))
    assert (len(offered(server.requests[0])), servers(agent)["git"].protocol) == (14, "2026-07-28")


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
async def everything(request):
    command = [str(NODE), str(PACKAGES / "mcp-server-everything"), request.param]
    if request.param == "stdio":
        yield {"command": command[0], "args": command[1:]}
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env={**os.environ, "PORT": str(port)}, stdout=subprocess.DEVNULL) as process:
        try:
            await until(listening)
            kind, path = ("sse", "sse") if request.param == "sse" else ("http", "mcp")
            yield {"type": kind, "url": f"http://127.0.0.1:{port}/{path}"}
        finally:
            process.kill()


@pytest.mark.outside("server-everything")
async def test_server_everything(everything, with_servers, server, project):
    agent = await with_servers(e=everything)
    assert "is 5" in await called(agent, server, "mcp__e__get-sum", a=2, b=3)
    assert (await called(agent, server, "mcp__e__get-structured-content", location="Chicago")).count("humidity") == 1
    await called(agent, server, "mcp__e__get-tiny-image")
    assert "data:image/png;base64," in json.dumps(server.requests[-1]["messages"][-1])
    assert project.as_uri() in await called(agent, server, "mcp__e__get-roots-list")
    assert "cancel" in await called(agent, server, "mcp__e__trigger-elicitation-request")

    server.script(Say(calls=[call("mcp__e__trigger-sampling-request", prompt="A poem")]), "Roses", "Done.")
    await agent.send("See @e:demo://resource/dynamic/text/1")
    assert "Roses" in results(server.requests[-1])[-1]
    assert "Resource 1: This is a plaintext resource" in said(server.requests[-1])
    assert "Paris" in (await run_command(agent, "/mcp__e__args-prompt Paris")).prompt
    await agent.close()


@pytest.mark.outside("the MCP conformance suite")
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_conformance(scenario, project):
    client = f"{sys.executable} {Path(__file__).parents[3] / 'support/mcp_conformance.py'}"
    command = [
        NODE,
        PACKAGES / "conformance",
        "client",
        "--command",
        client,
        "--scenario",
        scenario,
        "--timeout",
        "90000",
    ]
    run = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-5000:]
