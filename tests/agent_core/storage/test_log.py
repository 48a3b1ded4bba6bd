import json
import signal
import threading
from functools import partial

import pytest

from jace.agent_core import events as ev
from jace.agent_core.errors import SessionBusy, SessionError
from jace.agent_core.storage import spare
from support.checks import turn
from support.model_server import Say, call
from support.runs import jace, results, said, start_jace, stored, until, wait_until
from support.tool_calls import files_in


def log_of(home):
    (path,) = home.glob(".jace/sessions/*/log.jsonl")
    return path


def test_after_a_kill_in_a_command_continue_works_and_reruns_nothing(server, project, home):
    server.script(Say(calls=[call("execute_command", command="echo ran >> runs; sleep 20")]), "Carrying on.")
    with start_jace(project, "-p", "the first task", "--yes") as process:
        wait_until((project / "runs").exists)
        busy = jace(project, "-p", "me too", "--continue")
        process.send_signal(signal.SIGKILL)
    done = jace(project, "-p", "go on", "--continue", "--yes")

    assert (busy.returncode, "open in another Jace" in busy.stderr) == (1, True)
    assert (done.returncode, done.stdout) == (0, "Carrying on.\n")
    assert (project / "runs").read_text() == "ran\n"
    assert "outcome is unknown" in results(server.requests[1])[0]
    assert "the first task" in said(server.requests[1])


async def test_a_kill_in_the_stream_keeps_what_had_come(make_agent, server, project, home):
    server.script(Say("Half", hold=threading.Event()), "Whole.")
    with start_jace(project, "-p", "go") as process:
        wait_until(lambda: any(b"Half" in path.read_bytes() for path in home.glob(".jace/sessions/*/live.jsonl")))
        process.send_signal(signal.SIGKILL)
    await (await make_agent(resume="latest")).send("go on")

    assert "Half" in said(server.requests[1])


async def test_a_log_cut_at_any_line_or_inside_it_resumes_and_only_grows(make_agent, server, project, home):
    server.script(Say(calls=[call("list_dir"), call("glob_files", pattern="*")]), "Done.")
    server.default = "Resumed."
    agent = await make_agent()
    await agent.send("the task")
    await agent.close()
    path = log_of(home)
    whole = path.read_bytes()
    ends = [at + 1 for at in range(whole.index(b"the task"), len(whole)) if whole[at] == 10]

    for cut in sorted({*ends, *(end - 1 for end in ends), *(end - 30 for end in ends[1:])}):
        path.write_bytes(whole[:cut])
        agent = await make_agent(resume="latest")
        assert (await agent.send("go on")).answer == "Resumed."
        await agent.close()
        assert "the task" in said(server.requests[-1])
        assert path.read_bytes().startswith(whole[:cut])


async def test_a_damaged_line_is_skipped_and_reported(make_agent, server, home):
    server.script(Say(calls=[call("list_dir")]), "Done.", "Resumed.")
    agent = await make_agent()
    await agent.send("go")
    await agent.close()
    path = log_of(home)
    path.write_bytes(path.read_bytes().replace(b'{"type":"assistant_message"', b"\0\xff", 1))
    agent = await make_agent(resume="latest")

    assert (await agent.send("go on")).status == "success"
    assert "1 damaged line" in stored(agent, ev.Notice)[0].text


async def test_a_newer_format_is_refused_and_left_alone(make_agent, server, home):
    server.default = "Ok."
    agent = await make_agent()
    await agent.send("go")
    with pytest.raises(SessionBusy):
        await make_agent(resume=agent.session_id)
    await agent.close()
    path = log_of(home)
    newer = path.read_bytes().replace(b'"version":1', b'"version":99', 1)
    path.write_bytes(newer)

    with pytest.raises(SessionError, match="newer Jace"):
        await make_agent(resume="latest")
    assert path.read_bytes() == newer


async def test_continue_takes_the_newest_session_that_has_a_turn(make_agent, server):
    server.default = "Ok."
    worked = await make_agent()
    await worked.send("go")
    await worked.close()
    await (await make_agent()).close()

    assert (await make_agent(resume="latest")).session_id == worked.session_id
    with pytest.raises(SessionError, match="no session 'nope'"):
        await make_agent(resume="nope")


async def test_keys_reach_neither_the_log_nor_the_model(make_agent, server, project, home):
    key = "sk-test-0123456789abcdef"
    (project / "notes.txt").write_text(f"key: {key}\n")
    server.script(Say(calls=[call("read_file", path="notes.txt")]), "Ok.")
    agent = await make_agent()
    await agent.send(f"is {key} in my notes?")
    await agent.close()

    assert key not in json.dumps(server.requests)
    assert not [path for path, data in files_in(home).items() if key.encode() in data]


async def test_a_log_that_cannot_be_written_is_reported_and_written_later(make_agent, server, home):
    server.default = "Ok."
    (home / ".jace").mkdir()
    (obstacle := home / ".jace" / "sessions").touch()
    agent = await make_agent()

    assert (await agent.send("early words")).status == "success"
    assert "not being saved" in stored(agent, ev.Notice)[0].text
    obstacle.unlink()
    await agent.send("later")
    assert b"early words" in log_of(home).read_bytes()


async def test_a_turn_that_can_be_stored_nowhere_asks_and_is_saved_once_there_is_room(
    make_agent, server, home, monkeypatch
):
    (home / ".jace").mkdir()
    (obstacle := home / ".jace" / "sessions").touch()
    monkeypatch.setattr(spare, "_folders", lambda store: [store / ".unsaved"])
    agent = await make_agent(answers="yes-or-ask")

    summary, [question] = await turn(agent, server, answers=["no"])
    assert (question.topic, "cannot be saved anywhere" in summary.reason, server.requests) == ("unsaved", True, [])
    summary, [_] = await turn(agent, server, call("list_directory"), "Late words.", answers=["yes"])
    assert summary.status == "success"

    with agent.events() as events:
        obstacle.unlink()
        await until(events, ev.Notice, lambda notice: "being saved again" in notice.text)
    assert b"Late words." in log_of(home).read_bytes()


@pytest.mark.parametrize("begun", [False, True], ids=["from the start", "midway"])
def test_what_could_not_be_written_at_exit_is_back_at_the_next_start(
    server, project, home, tmp_path, monkeypatch, begun
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    server.default, limit = "Ok.", None
    (home / ".jace").mkdir()
    if begun:
        import resource

        jace(project, "-p", "padding " * 5000)
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (log_of(home).stat().st_size,) * 2)
    else:
        (home / ".jace/sessions").touch()
    for words in ("first words", "second words")[: 1 + begun]:
        with start_jace(project, "--continue", "-p", words, preexec_fn=limit) as process:
            assert "temporary place" in process.communicate()[1]
    if not begun:
        (home / ".jace/sessions").unlink()

    assert jace(project, "--continue", "-p", "again").returncode == 0
    sent = json.dumps(server.requests[-1])
    assert (sent.count("first words"), sent.count("second words"), sent.count('"Ok."')) == (1, begun, 1 + 2 * begun)
    assert list(tmp_path.glob("jace-unsaved-*/*")) == []
