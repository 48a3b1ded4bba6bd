import asyncio
import json
import re
import signal
import subprocess

import pytest

from jace.agent_core import events as ev
from jace.agent_core.events.features import JobEnded, JobStarted
from support.commands import Sleepers, execute, job, needs_proc, result_of, until, when_exists
from support.model_server import Say, call
from support.runs import stored
from support.terminal import installed

pytestmark = needs_proc


@pytest.fixture
async def agent(make_agent):
    return await make_agent({"permissions.allow": ["execute_command"]})


def reminders(agent):
    return [event.text for event in stored(agent, ev.Reminder) if event.topic.startswith("job")]


@pytest.mark.parametrize(("setting", "argument"), [(0.05, None), (120, 0.05), (0.05, 1e9)])
async def test_a_slow_command_goes_on_as_a_job(make_agent, server, project, setting, argument):
    agent = await make_agent({"commands.timeout": setting, "commands.max_timeout": 0.1}, answers="yes")
    text = await result_of(agent, server, execute(f"{when_exists('go')}; echo finished; exit 4", timeout=argument))
    assert "goes on as background job 1" in text
    assert stored(agent, JobStarted)[0].call_id == stored(agent, ev.ToolFinished)[0].call_id

    (project / "go").touch()
    as_told = json.loads(re.search(r"\{.*\}", text)[0]) | {"timeout": 30}
    await until(lambda: stored(agent, JobEnded))
    assert re.fullmatch(r"finished\n\[Job 1 .* exit 4\.\]", await result_of(agent, server, job(**as_told)))


async def test_the_model_and_the_user_hear_once_that_a_job_ended(agent, server, project):
    await result_of(agent, server, execute(f"{when_exists('go')}; echo 'built it'; exit 2", background=True))
    assert not reminders(agent)
    (project / "go").touch()
    await until(lambda: stored(agent, JobEnded))
    assert stored(agent, ev.Notice)[-1].text.endswith("exit 2.")

    server.script("One.", "Two.")
    await agent.send("And?")
    assert re.search(r"Job 1 .* exit 2\..*built it", json.dumps(server.requests[-1]["messages"][-2:]))
    await agent.send("And now?")
    assert len(reminders(agent)) == 1


async def test_reading_gives_only_what_is_new(agent, server, project):
    command = f"echo $((1)); {when_exists('go')}; echo $((1+1)); {Sleepers()}"
    first = await result_of(agent, server, execute(command, background=True))
    log = stored(agent, JobStarted)[0].log
    await until(lambda: agent.read_blob(log) == "1\n")
    assert re.findall(r"(?m)^\d$", first + "\n" + await result_of(agent, server, job(id=1))) == ["1"]
    (project / "go").touch()
    await until(lambda: agent.read_blob(log) == "1\n2\n")
    assert (await result_of(agent, server, job(id=1))).startswith("2\n[Job 1")
    assert f"read_file log:{log}" in await result_of(agent, server, job(id=1))


async def test_waiting_outlasts_the_timeout_for_reads_and_is_no_loop(make_agent, server):
    agent = await make_agent({"tools.read_timeout": 0.01}, answers="yes")
    server.script(
        execute(f"{Sleepers()}", background=True), *(job(id=1, action="wait", timeout=0.05) for _ in range(6))
    )
    server.script("Done.")
    assert (await agent.send("Wait.")).status == "success"
    assert all("still running" in event.text for event in stored(agent, ev.ToolFinished)[1:])


async def test_a_wait_ends_with_the_job_and_needs_no_reminder(agent, server, project):
    server.script(execute(f"{when_exists('go')}; echo ok", background=True), job(id=1, action="wait"), "Done.")
    turn = asyncio.create_task(agent.send("Wait."))
    await until(lambda: len(stored(agent, ev.ToolStarted)) == 2)
    (project / "go").touch()
    await turn
    assert re.fullmatch(r"ok\n\[Job 1 .* exit 0\.\]", stored(agent, ev.ToolFinished)[1].text)
    assert not reminders(agent)


async def test_cancelling_a_wait_leaves_the_job_running(agent, server):
    sleepers = Sleepers()
    server.script(execute(f"{sleepers}", background=True), job(id=1, action="wait"))
    turn = asyncio.create_task(agent.send("Wait."))
    await until(lambda: sleepers and len(stored(agent, ev.ToolStarted)) == 2)
    agent.cancel()
    await turn
    assert "still running" in await result_of(agent, server, job())
    assert sleepers


async def test_stopping_needs_no_approval(agent, server):
    sleepers = Sleepers()
    await result_of(agent, server, execute(f"{sleepers} & {sleepers}", background=True))
    await until(lambda: len(sleepers) == 2)
    await result_of(agent, server, Say(calls=[call("job", raw='{"id": 1, "action": "stop"}')]))
    await until(lambda: not sleepers and stored(agent, JobEnded))
    assert stored(agent, JobEnded)[0].outcome == "stopped"
    assert not stored(agent, ev.QuestionAsked)


async def test_a_daemon_that_holds_the_pipe_becomes_a_job(make_agent, server, project):
    agent, sleepers = await make_agent(answers="yes"), Sleepers()
    text = await result_of(
        agent, server, execute(f"setsid sh -c '{when_exists('go')}; echo later; {sleepers}' & echo up")
    )
    assert text.startswith("up\n[The shell has ended, but what it started goes on as background job 1.")
    (project / "go").touch()
    await until(lambda: sleepers and agent.read_blob(stored(agent, JobStarted)[0].log) == "up\nlater\n")
    await agent.close()
    await until(lambda: not sleepers)


async def test_an_unknown_job_is_explained(agent, server):
    assert "There is no job 7" in await result_of(agent, server, job(id=7))
    assert "Give the id" in await result_of(agent, server, job(action="stop"))


@pytest.mark.installed
@pytest.mark.parametrize("how", [None, "SIGTERM", "SIGHUP", "SIGKILL"])
async def test_nothing_outlives_jace_and_a_resumed_session_knows(make_agent, server, project, how):
    sleepers = Sleepers()
    server.script(
        execute(f"trap '' TERM; (env -i setsid {sleepers} &); nohup {sleepers} &", background=True),
        execute(f"{sleepers} & {when_exists('go')}; kill $!"),
        *(() if how else ["Done."]),
    )
    jace = await asyncio.create_subprocess_exec(
        installed("jace"), "--yes", "-p", "Run.", cwd=project, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    try:
        await until(lambda: len(sleepers) == 3, timeout=60)
    finally:
        jace.send_signal(signal.Signals[how]) if how else (project / "go").touch()
        _, said = await jace.communicate()
    await until(lambda: not sleepers)
    assert how or b"It is stopped when Jace exits" in said

    agent = await make_agent(answers="yes", resume="latest")
    assert "background job 2" in await result_of(agent, server, execute("true", background=True))
    assert re.match(r"Job 1 .* stopped", reminders(agent)[0])
