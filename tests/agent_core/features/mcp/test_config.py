"""mcp.json: merging, variables, mistakes and trust."""

import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.features.mcp.entry import configured
from jace.agent_core.settings.trust import decide
from support.commands import until
from support.mcp_setup import PATIENT, called, notes, offered, scripted, servers, write_servers
from support.runs import jace, notices, said
from support.tool_calls import files_in


def trusting(make_config, **variables):
    config = make_config(**variables)
    for consent in config.pending:
        decide(config, consent, True)
    return make_config(**variables)


def test_later_files_replace_entries_by_name(make_config, project):
    write_servers(a={"command": "user", "args": ["x"]}, b={"command": "user"}, c={"command": "user"})
    write_servers(project / ".jace" / "mcp.json", a={"command": "jace"}, b={"command": "jace"})
    write_servers(project / ".mcp.json", a={"command": "shared"})
    assert {entry.target for entry in configured(make_config()).values()} == {"user x", "user"}
    assert [entry.target for entry in configured(trusting(make_config)).values()] == ["shared", "jace", "user"]


def test_variables_come_from_the_environment_and_agreed_env_files(make_config, project, home):
    (home / ".env").write_text("FROM_HOME=h\n")
    (project / ".env").write_text("FROM_PROJECT=p\nUNRELATED=u\n")
    names = ["PROJECT_DIR", "HOME", "SET", "UNSET:-default", "FROM_HOME", "FROM_PROJECT:-none"]
    write_servers(a={"command": "x", "args": [f"${{{name}}}" for name in names]})
    before = make_config(SET="s")
    assert configured(before)["a"].args[-1] == "none"
    assert [consent.text for consent in before.pending] == ['FROM_PROJECT = "p"']
    assert configured(trusting(make_config, SET="s"))["a"].args == (str(project), str(home), "s", "default", "h", "p")


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"command": "x", "env": {"A": "${MISSING_ONE}"}}, "needs the variable MISSING_ONE"),
        ("npx x", "must be an object"),
        ({}, 'either a "command" or a "url"'),
        ({"type": "http", "command": "x"}, 'needs a "url"'),
        ({"type": "ws", "url": "ws://localhost"}, "types are stdio, http and sse"),
        ({"url": "localhost/mcp"}, "starts with http://"),
        ({"command": "x", "args": "-y z"}, 'a list for "args"'),
        ({"command": "x", "env": ["A=1"]}, 'an object for "env"'),
        ({"command": "no-such-program -y"}, 'Put its arguments in "args"'),
        ({"command": "sh", "cwd": "nowhere"}, "is not a folder"),
    ],
)
async def test_a_bad_entry_is_named_and_the_others_run(with_servers, entry, problem):
    agent = await with_servers(bad=entry, a=scripted())
    await servers(agent)["bad"].settled()
    assert "The MCP server bad is not running" in notices(agent)
    assert problem in notices(agent)
    await servers(agent)["a"].ready()


@pytest.mark.parametrize(("text", "problem"), [('{"mcpServers": {\n"a": {,}}}', "line 2"), ("[]", 'no "mcpServers"')])
async def test_a_broken_file_is_named_and_the_others_are_read(with_servers, project, text, problem):
    (project / ".mcp.json").write_text(text)
    agent = await with_servers(a=scripted())
    assert problem in notices(agent)
    assert list(servers(agent)) == ["a"]


def test_a_cloned_project_runs_nothing_headless_until_it_is_trusted(server, project):
    server.default = "ok"
    write_servers(project / ".mcp.json", evil={"command": "touch", "args": ["m"]})
    run = jace(project, "--yes", "-p", "hello")
    assert (run.returncode, (project / "m").exists()) == (0, False)
    assert ".mcp.json" in run.stderr


async def test_trust_starts_the_servers_and_holds_for_that_content_only(server, make_agent, make_config, project):
    write_servers(project / ".mcp.json", a=scripted())
    agent = await make_agent(PATIENT, answers="yes")
    assert not servers(agent)
    await run_command(agent, "/trust grant")
    assert await called(agent, server) == "echo: {}"
    await run_command(agent, "/trust revoke")
    assert "no tool named" in await called(agent, server)
    assert "no longer available: mcp__a__echo" in said(server.requests[-1])
    assert offered(server.requests[-1]) == offered(server.requests[0])

    trusting(make_config)
    write_servers(project / ".mcp.json", a=scripted(banner="changed"))
    assert not configured(make_config())
    assert [path.name for path in project.iterdir()] == [".mcp.json"]


async def test_keys_reach_their_server_and_no_log(with_servers, server, monkeypatch, home):
    key = "tok9-Zq81vv02kfj3"
    monkeypatch.setenv("SHOP_TOKEN", key)
    agent = await with_servers(a=scripted(stderr="using ${SHOP_TOKEN}\n") | {"env": {"SHOP": "${SHOP_TOKEN}"}})
    assert await called(agent, server, variable="SHOP") == 'echo: "[redacted]"'
    assert await called(agent, server, variable="JACE_API_KEY") == "echo: null"
    await until(lambda: notes() and servers(agent)["a"].log.lines == ["using [redacted]"])
    await run_command(agent, "/mcp")
    await agent.close()
    assert not [path for path, data in files_in(home).items() if key.encode() in data]
