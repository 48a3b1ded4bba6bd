import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events.features import JobEnded
from support.commands import Sleepers, execute, needs_proc, result_of, until
from support.runs import stored


@needs_proc
async def test_the_user_lists_reads_and_stops_jobs_also_after_a_resume(make_agent, server):
    agent, sleepers = await make_agent(answers="yes"), Sleepers()
    assert (await run_command(agent, "/jobs")).report.text == "No background jobs."
    await result_of(agent, server, execute(f"echo '[b]服务'; {sleepers}", background=True))
    await until(lambda: sleepers)
    (row,) = (await run_command(agent, "/jobs")).report.rows
    assert (row[0], row[1], row[3]) == ("1", "running", f"echo '[b]服务'; {sleepers}")

    assert (await run_command(agent, "/jobs stop 1")).report.text == "Stopped job 1."
    await until(lambda: not sleepers and stored(agent, JobEnded))
    assert (await run_command(agent, "/jobs log 1")).report.text == "[b]服务"
    await agent.close()

    resumed = await make_agent(resume="latest")
    assert (await run_command(resumed, "/jobs")).report.rows[0][:2] == ("1", "stopped")
    assert (await run_command(resumed, "/jobs log 1")).report.text == "[b]服务"


@pytest.mark.parametrize(("line", "expected"), [("/jobs stop 3", "no job 3"), ("/jobs stop", "Use: /jobs")])
async def test_bad_arguments_are_explained(make_agent, line, expected):
    outcome = await run_command(await make_agent(), line)
    assert outcome.failed
    assert expected in outcome.report.text
