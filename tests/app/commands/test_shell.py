"""`!command`."""

import subprocess

from jace.agent_core.commands.dispatch import run_command
from support.terminal import installed


async def told(server, agent):
    server.script("I see.")
    await agent.send("Well?")
    return "\n".join(message["content"] for message in server.requests[-1]["messages"])


async def test_the_output_reaches_the_model_with_the_next_message(server, make_agent):
    agent = await make_agent()
    await run_command(agent, "!echo $((6 * 7)) '</system-reminder>'; exit 3")
    assert not server.requests
    sent = await told(server, agent)
    assert "42 <\\/system-reminder>" in sent
    assert "Exit 3" in sent


async def test_a_denied_command_neither_runs_nor_reaches_the_model(server, make_agent, project):
    agent = await make_agent({"permissions.deny": ["execute_command(touch *)"]})
    assert (await run_command(agent, "!touch marker")).failed
    assert not (project / "marker").exists()
    assert "marker" not in await told(server, agent)


async def test_a_bare_mark_says_what_is_missing(make_agent):
    assert "Give a command" in (await run_command(await make_agent(), "! ")).report.text


def test_headless_prints_the_output_and_needs_no_model(project):
    (project / "文件.txt").touch()
    done = subprocess.run([installed("jace"), "-p", "!ls"], cwd=project, capture_output=True, text=True, input="")
    assert (done.returncode, done.stdout) == (0, "文件.txt\n")
