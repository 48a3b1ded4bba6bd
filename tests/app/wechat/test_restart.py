"""A restart at any point loses nothing, repeats nothing and reruns no turn."""

import signal
import threading

import pytest

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.state_file import StateFile
from jace.app.wechat.journal import Journal
from jace.app.wechat.login import folder
from support.model_server import Say, call
from support.runs import jace, said, start_jace, wait_until


def put_back(config, **fields):
    """The journal as it was at an earlier moment, which is too short for a test to kill Jace in."""
    with StateFile(folder(config) / "journal.json").edit() as data:
        data.update(fields)


async def test_a_kill_in_the_middle_of_a_turn_reruns_nothing_and_keeps_the_queue(chat, server, gateway, project):
    server.script(Say(calls=[call("execute_command", command="echo ran >> count")]), Say("…", hold=threading.Event()))
    gateway.write("count once")
    with start_jace(project, "wechat", "start", "--allow", "execute_command", "--allow", "write_file") as process:
        try:
            server.wait_for(2)
            second = jace(project, "wechat", "start")
            gateway.write("queued")
            wait_until(lambda: gateway.sent_to("getupdates")[-1]["get_updates_buf"] == "2")
        finally:
            process.kill()
    assert second.returncode == 1 and "already running" in second.stderr
    gateway.write("sent while it was down")
    server.script("to the queued", "to the late")
    chat.start()
    stopped, *others = await chat.replies(3)
    assert "count once" in stopped and "Nothing was run again" in stopped
    assert others == ["to the queued", "to the late"] and (project / "count").read_text() == "ran\n"
    assert said(server.requests[-1]).count("count once") == 1


@pytest.mark.parametrize(("stop", "attempts"), [("SIGKILL", 2), ("SIGTERM", 1)])
async def test_a_reply_in_flight_arrives_once(chat, server, gateway, project, stop, attempts):
    server.script("once", "next")
    gateway.write("hi")
    with start_jace(project, "wechat", "start") as process:
        gateway.mishaps["sendmessage"].append(lambda accepted: process.send_signal(signal.Signals[stop]) or accepted)
        _, errors = process.communicate(timeout=100)
    assert not errors
    chat.start()
    await chat.ask("and?")
    assert gateway.replies == ["once", "next"] and len(gateway.attempts) == attempts + 1


async def test_an_answer_that_only_the_sessions_log_has_is_delivered(chat, server, gateway, make_config, project):
    gateway.mishaps["sendmessage"].append({"ret": -2})
    server.script("from the log")
    gateway.write("hi")
    chat.start()
    await chat.until(lambda: gateway.sent_to("sendmessage"))
    await chat.stop()
    session = Journal(make_config()).state.sessions[str(project)]
    put_back(make_config(), inbox=["hi"], outbox=[], replies_left=10, begun={"session": session, "after": 0})
    chat.start()
    assert await chat.replies(1) == ["from the log"] and len(server.requests) == 1


async def test_a_message_that_the_agent_never_saw_is_run(chat, server, gateway, make_config, project):
    server.script("first", "second")
    chat.start()
    await chat.ask("one")
    await chat.stop()
    session = Journal(make_config()).state.sessions[str(project)]
    put_back(make_config(), inbox=["two"], begun={"session": session, "after": 10_000})
    chat.start()
    assert await chat.replies(2) == ["first", "second"]


async def test_a_damaged_journal_is_named(chat, make_config):
    put_back(make_config(), inbox=3)
    chat.start()
    with pytest.raises(SettingsError, match=r"journal\.json is damaged"):
        await chat.task
