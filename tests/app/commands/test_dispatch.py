import pytest

from jace.agent_core.commands.dispatch import all_commands, run_command
from jace.agent_core.events.client import is_command


@pytest.mark.parametrize(("line", "near"), [("/hlep", "/help"), ("/cle", "/clear"), ("/QUTI now", "/quit")])
async def test_an_unknown_command_names_the_nearest_and_never_reaches_the_model(make_agent, server, line, near):
    outcome = await run_command(await make_agent(), line)

    assert outcome.failed
    assert f"Did you mean {near}?" in outcome.report.text
    assert not server.requests


async def test_help_lists_every_command_and_no_name_is_taken_twice(make_agent):
    agent = await make_agent()
    names = [name for command in all_commands(agent) for name in (command.name, *command.aliases)]
    shown = str((await run_command(agent, "/h")).report.rows)

    assert len(names) == len(set(names))
    assert [name for name in names if f"/{name}" not in shown] == []


@pytest.mark.parametrize("line", ["/usr/bin/env fails", "![a picture](x.png)", "see /help"])
def test_a_path_or_a_picture_is_no_command(line):
    assert not is_command(line)
