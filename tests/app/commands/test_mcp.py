"""/mcp, and servers' prompts as commands."""

import pytest

from jace.agent_core.commands.dispatch import run_command
from support.mcp_setup import PATIENT, notes, scripted, servers, write_servers


@pytest.fixture
async def agent(make_agent):
    write_servers(a=scripted(resources={"note://a": "x"}, stderr="warming up\n"), off=scripted() | {"disabled": True})
    return await make_agent(PATIENT)


async def report(agent, line):
    return (await run_command(agent, line)).report


async def test_each_list_of_a_server_is_shown(agent):
    assert [row[:3] for row in (await report(agent, "/mcp")).rows] == [("a", "ready", "3"), ("off", "disabled", "0")]
    assert (await report(agent, "/mcp a")).rows[0][:2] == ("mcp__a__echo", "directly")
    assert (await report(agent, "/mcp resources A")).rows == (("@a:note://a", "A note"),)
    assert (await report(agent, "/mcp prompts a")).rows == (("/mcp__a__review FILE [HOW]", "Review a file"),)
    assert (await report(agent, "/mcp logs a")).text == "warming up"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("/mcp restart b", "no MCP server named b. There are: a, off."),
        ("/mcp logs", "Say which server"),
        ("/mcp fly a", "Use: /mcp"),
        ("/mcp login a", "nothing to sign in to"),
        ("/mcp__a__review", "needs: file"),
        ("/mcp__a__review file=a how=b c", "left over: c"),
    ],
)
async def test_a_mistake_is_explained(agent, line, problem):
    outcome = await run_command(agent, line)
    assert outcome.failed
    assert problem in outcome.report.text


@pytest.mark.parametrize(
    ("line", "prompt"),
    [
        ("/mcp__a__review a.py", "Review a.py, briefly."),
        ('/a:review "my a.py" as if it\'s new', "Review my a.py, as if it's new."),
        ("/mcp__a__review how=well a=b.py", "Review a=b.py, well."),
    ],
)
async def test_a_prompt_runs_as_a_command_even_while_its_server_starts(agent, line, prompt):
    assert (await run_command(agent, line)).prompt == prompt


async def test_disabling_is_remembered_and_enabling_undoes_it(agent, make_agent):
    await servers(agent)["a"].ready()
    assert (await report(agent, "/mcp disable a")).text == "a is disabled."
    assert "mcp__a__echo" not in agent.tools
    later = await make_agent(PATIENT)
    assert servers(later)["a"].state == "disabled"
    assert (await report(later, "/mcp enable a")).text == "a is ready, with 3 tools."
    assert "For this session only" in (await report(later, "/mcp enable off")).text


async def test_a_restart_follows_an_edit_of_the_file(agent):
    await servers(agent)["a"].ready()
    await report(agent, "/mcp restart a")
    assert sum(line.startswith("started") for line in notes()) == 2
    write_servers(a=scripted(), new=scripted())
    assert (await report(agent, "/mcp restart new")).text == "new is ready, with 1 tool."
    assert (await report(agent, "/mcp restart a")).text == "a is ready, with 1 tool."
