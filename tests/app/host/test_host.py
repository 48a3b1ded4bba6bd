"""A session in a host process, through real sockets."""

import asyncio
import inspect
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import aclosing

import msgspec
import psutil
import pytest

from jace.agent_core import events as ev
from jace.agent_core.errors import HostLost, JaceError, NoModel, SessionBusy, SessionClosed, SessionError, SettingsError
from jace.agent_core.events.client import CommandInfo
from jace.agent_core.events.questions import Answer
from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.session import Session
from jace.app import cli
from jace.app.host import registry, transport
from jace.app.host.client import RemoteSession, join
from jace.app.pasting import paste
from support.hosts import eventually, hosted, live, runs, state_when
from support.model_server import Fail, Say, call
from support.pictures import picture, sent_images, stand_in
from support.runs import jace


def does(tool, **arguments):
    return Say(calls=[call(tool, **arguments)])


@pytest.fixture
def run_cli(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jace", *arguments])
        return cli.main(), *capsys.readouterr()

    return run


async def shown(session):
    return [event async for batch in session.events(until="now") for event in batch.events]


def test_the_client_imports_neither_the_engine_nor_the_settings():
    heavy = ("pydantic", "psutil", "textual", "jace.agent_core.engine", "jace.agent_core.settings")
    code = f"import sys, jace.app.host.client; print([name for name in sys.modules if name.startswith({heavy})])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("name", [name for name in vars(SessionProtocol) if not name.startswith("_")])
def test_both_kinds_of_session_have_each_call_with_the_same_arguments(name):
    kinds = (SessionProtocol, Session, RemoteSession)
    first, *others = (inspect.signature(getattr(kind, name)).parameters.values() for kind in kinds)
    assert all([(p.name, p.default) for p in other] == [(p.name, p.default) for p in first] for other in others)


async def test_a_question_waits_with_no_client_and_the_first_of_two_answers_counts(server, project, run_cli):
    server.script(does("write_file", path="a.txt", content="hi"), "Done.", Fail(400, "No."))
    first = await hosted(project)
    turn = await first.send("Write it")
    waiting = await state_when(first, lambda state: state.questions)
    await first.set_draft("and then 测试")
    assert await first.detach()
    [host] = await eventually(lambda: [entry for entry in live() if entry.status == "waiting"])
    listed = [{"id": waiting.session_id, "project": str(project), "title": "Write it", "status": "waiting"}]
    assert json.loads(run_cli("ps", "--json")[1]) == listed
    if os.name == "posix":
        assert os.getsid(host.pid) == host.pid
        os.kill(host.pid, signal.SIGHUP)

    refused = await asyncio.to_thread(jace, project, "-p", "Hello", "--continue")
    assert refused.returncode == 1 and f"jace stop {host.id}" in refused.stderr
    second = await hosted(project, "--continue")
    third = await asyncio.to_thread(join, second.home, host.id)
    assert await second.draft() == "and then 测试"
    [asked] = (await second.state()).questions
    assert await third.answer(asked.id, Answer(choice="yes"))
    assert not await second.answer(asked.id, Answer(choice="no"))
    assert (await second.wait(turn)).answer == "Done."
    assert (project / "a.txt").read_text() == "hi"
    assert await shown(second) == await shown(third)
    await second.wait(await second.send("Again"))
    assert (await third.state()).failed

    assert (await second.command("/exit")).view == "detach"
    assert await second.detach()
    assert (await third.command("/exit")).view == "exit"
    await third.close()
    assert not live() and not list(transport.socket_folder().iterdir())
    await eventually(lambda: not runs(host.pid))

    resumed = await hosted(project, "--continue")
    assert await resumed.draft() == "and then 测试"
    assert not await resumed.detach()


async def test_a_turn_goes_on_alone_to_the_step_limit_and_its_host_then_exits(server, project, monkeypatch):
    monkeypatch.setenv("JACE_LIMITS__HEADLESS_MAX_STEPS", "2")
    left = threading.Event()
    looks = [does("write_file", path=f"{number}.txt", content="hi") for number in range(8)]
    server.script(*looks[:3], lambda _: left.wait(30) and looks[3], *looks[4:])
    session = await hosted(project, "--yes")
    await session.send("Look around")
    await asyncio.to_thread(server.wait_for, 4)
    [host] = live()
    assert await session.detach()
    left.set()
    await eventually(lambda: not runs(host.pid))
    assert len(server.requests) == 5
    log = (session.home / "sessions" / host.id / "log.jsonl").read_text()
    assert "limit of 2 steps with nobody watching" in log


async def test_a_stalled_client_holds_up_nobody_and_misses_nothing(server, project):
    text = " ".join(map(str, range(4_000)))
    server.script(Say(text, piece=5))
    session = await hosted(project)
    stalled = await asyncio.to_thread(join, session.home, (await session.state()).session_id)
    async with aclosing(stalled.events(None)) as batches:
        await anext(batches)
        assert (await session.wait(await session.send("Talk"))).status == "success"
        events = []
        while not any(isinstance(event, ev.TurnEnded) for event in events):
            events += (await anext(batches)).events
        await session.close()
        events += [event async for batch in batches for event in batch.events]
    assert "".join(event.text for event in events if isinstance(event, ev.TextDelta)) == text
    with pytest.raises(SessionClosed):
        await stalled.state()
    await stalled.detach()


async def test_a_killed_host_ends_its_commands_and_its_client_is_told_what_to_resume(server, project):
    server.script(does("execute_command", command="echo $$ > pid; sleep 100"))
    session = await hosted(project, "--yes")
    await session.send("Wait")
    command = int(await eventually(lambda: (project / "pid").exists() and (project / "pid").read_text()))
    [host] = live()
    psutil.Process(host.pid).kill()
    with pytest.raises(HostLost) as lost:
        await state_when(session, lambda _: False)
    assert lost.value.session_id == host.id
    await session.detach()
    await eventually(lambda: not runs(command) and not runs(host.pid))
    assert host.address.exists() and not live() and not host.address.exists()


@pytest.mark.only_builtins
async def test_exit_asks_about_a_job_and_stop_ends_it_by_the_sessions_name(server, project, run_cli):
    server.script(does("execute_command", command="read -r line", background=True), "Started.")
    session = await hosted(project, "--yes")
    await session.wait(await session.send("Serve"))
    await session.command("/session save shop")
    for answer, view in ((Answer(choice="no", by="nobody"), ""), (Answer(choice="yes", text="detach"), "detach")):
        leaving = asyncio.create_task(session.command("/exit"))
        [asked] = (await state_when(session, lambda state: state.questions)).questions
        await session.answer(asked.id, answer)
        assert (await leaving).view == view
    assert await session.detach()

    [host] = live()
    family = [host.pid, *(child.pid for child in psutil.Process(host.pid).children(recursive=True))]
    assert len(family) > 2
    assert run_cli("stop", "nothing")[0] == 2
    assert run_cli("stop", "shop") == (0, f"Stopped session {host.id}.\n", "")
    assert not any(map(runs, family)) and not live()


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the files of another process")
async def test_a_host_whose_session_is_stored_nowhere_stays_until_it_has_saved(server, project, home):
    session = await hosted(project)
    [host] = [psutil.Process(entry.pid) for entry in await eventually(live)]
    usual = host.rlimit(psutil.RLIMIT_FSIZE)
    host.rlimit(psutil.RLIMIT_FSIZE, (1, usual[1]))
    await session.send("Words to keep")
    [asked] = (await state_when(session, lambda state: state.questions)).questions
    await session.answer(asked.id, Answer(choice="no"))
    await state_when(session, lambda state: state.idle and state.unsaved)
    assert await session.detach()

    host.rlimit(psutil.RLIMIT_FSIZE, usual)
    await eventually(lambda: not runs(host.pid))
    [log] = home.glob(".jace/sessions/*/log.jsonl")
    assert b"Words to keep" in log.read_bytes()


async def test_the_entry_follows_a_switch_and_a_live_session_is_joined_not_opened(server, project):
    server.default = "Hello."
    one, two = await asyncio.gather(hosted(project), hosted(project))
    await one.wait(await one.send("Hi"))
    original = (await one.state()).session_id
    result = await two.command(f"/resume {original}", views=["join"])
    assert (result.view, result.data) == ("join", original)

    await one.command("/session fork")
    fork = (await one.state()).session_id
    assert fork in [entry.id for entry in live()] and original not in [entry.id for entry in live()]
    assert (await two.command(f"/resume {original}", views=["join"])).view == ""
    assert {entry.id for entry in live()} == {original, fork}

    with pytest.raises(SessionBusy, match="--deny would have no effect"):
        await hosted(project, "--resume", fork, "--deny", "execute_command")
    [entry] = [entry for entry in live() if entry.id == fork]
    registry.publish(msgspec.structs.replace(entry, version="0.0.1"))
    with pytest.raises(SessionBusy, match=r"live in Jace 0\.0\.1.*jace stop"):
        join(one.home, fork)
    await asyncio.gather(one.close(), two.close())


async def test_a_command_of_the_agent_cannot_join(server, project):
    session = await hosted(project, "--yes")
    code = "import sys, pathlib; from jace.app.host.client import join; join(pathlib.Path(sys.argv[1]), sys.argv[2])"
    command = shlex.join([sys.executable, "-c", code, str(session.home), (await session.state()).session_id])
    script = f"JACE_SOCKETS={os.environ['JACE_SOCKETS']} {command}"
    server.script(does("execute_command", command=script), "Refused.")
    await session.wait(await session.send("Join"))
    assert "not from a command that an agent runs" in json.dumps(server.requests[-1])
    await session.close()


async def test_errors_keep_their_classes_and_terminal_commands_run_in_the_client(project, home, monkeypatch):
    with pytest.raises(SessionError, match="There is no session 'nowhere'"):
        await hosted(project, "--resume", "nowhere")
    with pytest.raises(SettingsError, match=r"max.steps"):
        await hosted(project, "--max-steps", "many")

    (open_folder := home / "s").mkdir()
    open_folder.chmod(0o755)
    monkeypatch.setenv("JACE_SOCKETS", str(open_folder))
    session = await hosted(project)
    with pytest.raises(NoModel):
        await session.send("Hello")
    with pytest.raises(JaceError, match="no query"):
        await session.query("nothing", str)
    names = [command.name for command in await session.query("commands", list[CommandInfo])]
    assert {"keys", "copy", "theme", "detach"} <= set(names) and names.count("exit") == 1
    assert (await session.command("/theme light", views=["theme"])).data == "light"
    assert "There is no theme" in (await session.command("/theme plaid")).summary.reason
    monkeypatch.setattr("jace.app.commands._copy", lambda *_: asyncio.sleep(0, {"action": "here"}))
    assert (await session.command("/copy", views=["here"])).view == "here"

    assert any("No other terminal can join" in getattr(event, "text", "") for event in await shown(session))
    assert (await session.command("/detach")).summary.status == "failed"
    assert not await session.detach() and not list(open_folder.iterdir())


async def test_a_killed_host_leaves_its_unread_messages_and_its_draft_to_the_next(server, project, home):
    # The hook holds the second message back from the log.
    hook = {"type": "command", "command": "grep -q Held && touch held && sleep 100"}
    (home / ".jace").mkdir()
    (home / ".jace/hooks.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}))
    server.default = "Hello."

    async def kill(session):
        [host] = [entry for entry in live() if entry.id == session.session_id]
        psutil.Process(host.pid).kill()
        await session.detach()
        await eventually(lambda: not runs(host.pid))

    first = await hosted(project)
    await first.set_draft("Held as the fir")
    await first.send("Held as the first")
    second = await hosted(project)
    assert await second.draft() == ""
    await second.wait(await second.send("Hi"))
    await second.send("Held as a later one")
    taken = await second.send("Taken back")
    await second.send("Queued", when="turn")
    await second.set_draft("草稿")
    await second.cancel(taken)
    await kill(second)
    await kill(first)

    resumed = await hosted(project, "--continue")
    texts = (await resumed.draft()).split("\n")
    assert sorted(texts) == ["Held as a later one", "Held as the first", "Queued", "Taken back", "草稿"]
    await resumed.set_draft("")
    await resumed.close()
    assert not list((home / ".jace").rglob("*.txt"))


async def test_a_session_that_is_live_in_a_worktree_is_listed_and_continued(server, project):
    for arguments in ("init -q", "-c user.name=A -c user.email=a@example.com commit -q --allow-empty -m First"):
        subprocess.run(["git", *arguments.split()], cwd=project, check=True)
    server.script("Hello.", does("write_file", path="a.txt", content="hi"))
    main = await hosted(project)
    await main.wait(await main.send("Hi"))
    apart = await hosted(await main.query("new_worktree", str))
    await apart.send("Write it")
    await eventually(lambda: "waiting" in [entry.status for entry in live()])
    joined = await hosted(project, "--continue")
    assert joined.session_id == apart.session_id

    async def listed():
        return [row[1] for row in (await main.command("/session list")).report.rows]

    assert await listed() == ["(live in work-1, waiting) Write it", "(current) Hi"]
    assert (await main.command(f"/resume {apart.session_id[-6:]}", views=["join"])).data == apart.session_id
    await asyncio.gather(joined.close(), apart.detach())
    assert await listed() == ["(current) Hi"]
    await main.close()


async def test_clients_that_exit_together_are_asked_only_about_real_work_and_only_once(server, project):
    server.script(Say("Thinking", hold=threading.Event()))
    one = await hosted(project)
    await one.start()
    both = [one, await asyncio.to_thread(join, one.home, (await eventually(live))[0].id)]
    async with asyncio.timeout(30):
        assert [each.view for each in await asyncio.gather(*(s.command("/exit") for s in both))] == ["detach"] * 2
        await one.send("Think")
        exits = [asyncio.create_task(session.command("/exit")) for session in both]
        await state_when(one, lambda state: state.questions)
        while (await one.state()).commands < 2:
            await asyncio.sleep(0.01)
        [asked] = (await one.state()).questions
        await one.answer(asked.id, Answer(choice="yes", text="detach"))
        assert [each.view for each in await asyncio.gather(*exits)] == ["detach"] * 2
    await one.cancel()
    await one.settle()
    assert await asyncio.gather(*(session.detach() for session in both)) == [False, False]
    assert not live()


async def test_a_queued_task_counts_as_work_and_a_client_can_leave_a_frozen_host(server, project, monkeypatch):
    monkeypatch.setenv("JACE_BACKGROUND__POLL_SECONDS", "3600")
    session = await hosted(project)
    await session.command("/task add Tidy up")
    [host] = live()
    assert host.status == "running"
    await session.command("/task cancel b1")
    assert live()[0].status == "idle"

    monkeypatch.setattr("jace.app.host.client.SILENT_SECONDS", 0.1)
    psutil.Process(host.pid).suspend()
    unanswered = asyncio.create_task(session.set_draft("more than a socket holds " * 100_000))
    assert (await session.command("/exit")).view == "detach"
    assert await session.detach() and session.left_frozen
    with pytest.raises(SessionClosed):
        await unanswered
    psutil.Process(host.pid).resume()
    await eventually(lambda: not runs(host.pid))


async def test_the_clipboard_is_that_of_the_client(server, project, tmp_path, monkeypatch):
    server.script("Seen.")
    for name, colour in (("host", "red"), ("client", "blue")):
        stand_in(tmp_path / name, "wl-paste", {"image/png": picture(colour)})
    monkeypatch.setenv("PATH", str(tmp_path / "host"))
    session = await hosted(project)
    monkeypatch.setenv("PATH", str(tmp_path / "client"))
    await session.wait(await session.send("看@clipboard里面"))
    assert sent_images(server.requests[0]) == [picture("blue")]
    assert (await paste(session)).strip() in (await session.state()).title
    monkeypatch.setenv("PATH", "")
    with pytest.raises(JaceError, match="No program to read the clipboard"):
        await session.send("And @clipboard")
    await session.close()
