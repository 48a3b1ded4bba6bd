"""The screen as the client of real hosts: several sessions, leaving, joining, and a host that dies."""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
from functools import partial

from jace.agent_core.events.questions import Answer
from jace.app import flags
from jace.app.host.client import join
from jace.app.host.start import start_host
from jace.app.tui.app import JaceApp
from jace.app.tui.look import look_of
from jace.app.tui.sessions import connected
from support.hosts import eventually, live, runs
from support.model_server import Say, call
from support.screen import QUICK, running


@contextlib.asynccontextmanager
async def screen(project, config, *arguments):
    options = flags.parse("jace-tui", ["-C", str(project), *arguments])
    app = JaceApp(look_of(config), partial(connected, start_host(options)), options)
    try:
        async with running(app, (100, 30)) as user:
            yield user
    finally:
        await app.sessions.leave()


async def test_a_session_is_left_joined_answered_elsewhere_killed_and_resumed(server, project, make_config):
    write = Say(calls=[call("write_file", path="a.txt", content="one\n")])
    server.script(write, Say("Still at it", hold=threading.Event()))
    async with screen(project, make_config(QUICK)) as user:
        await user.submit("Write a file")
        await user.is_asked("a.txt")
        user.paste("an unsent draft")
        await user.sees("an unsent draft")
    (entry,) = live()
    assert entry.status == "waiting"

    async with screen(project, make_config(QUICK), "--continue") as user:
        await user.sees("Write a file", "Approve", "an unsent draft")
        other = await asyncio.to_thread(join, user.app.session.home, entry.id)
        await other.answer((await other.state()).questions[0].id, Answer(choice="yes"))
        await other.detach()
        await user.sees_no("Approve")
        await user.sees("Answering")

        os.kill(entry.pid, signal.SIGKILL)
        await user.sees("host died", "enter resume")
        await user.sees_no("Answering")
        user.press("enter")
        await user.until(lambda: not user.app.view.lost and user.app.view.connected)
        await user.sees("Write a file", "an unsent draft")
        assert user.app.prompt.text == "an unsent draft"
        assert [(each.id, each.pid == entry.pid) for each in live()] == [(entry.id, False)]
    assert live() == []


async def test_two_sessions_work_side_by_side_and_exit_leaves_nothing_running(server, project, make_config):
    for arguments in ("init -q", "-c user.name=A -c user.email=a@example.com commit -q --allow-empty -m First"):
        subprocess.run(["git", *arguments.split()], cwd=project, check=True)
    server.script(
        Say("Thinking it over", hold=threading.Event()),
        Say(calls=[call("write_file", path="b.txt", content="from the second\n")]),
        "Written.",
    )
    async with screen(project, make_config(QUICK)) as user:
        await user.submit("Slow job")
        await user.until(lambda: server.requests)
        assert "alt+n" not in user.text
        await user.submit("/new")
        await user.sees("In a worktree of its own")
        user.press("enter")
        await user.sees("◐ Slow job running", "New session", "work-1")
        await user.submit("Quick job")
        await user.is_asked("b.txt")

        user.press("alt+n")
        await user.sees("? Quick job needs you")
        await user.sees_no("Approve")
        user.type("y first draft")
        await user.sees("y first draft")
        await user.click("Quick job")
        await user.is_asked("b.txt")
        assert "first draft" not in user.text
        user.type("y")
        await user.sees("✓ Quick job done", "Written.")
        assert not (project / "b.txt").exists()
        await user.submit("/worktree diff")
        await user.sees("What a merge of work-1 would bring", "+from the second")

        await user.submit("/sidebar off")
        await user.until(lambda: not user.app.look.sidebar)

        user.press("alt+p")
        await user.sees("y first draft")
        user.press("ctrl+c")
        await user.until(lambda: not user.app.prompt.text)
        await user.submit("/worktree remove work-1")
        await user.sees("A session is open in work-1")
        assert not user.app.look.sidebar

        hosts = [each.pid for each in live()]
        user.press("alt+n")
        await user.sees("Written.")
        await user.submit("/exit")
        await user.is_asked("A turn is still running")
        user.press("escape")
        await user.sees_no("A turn is still running")
        assert len(live()) == 2
        await user.submit("/exit")
        await user.is_asked("A turn is still running")
        user.press("enter")
        await user.until(lambda: user.app.return_code == 0)
    await eventually(lambda: not any(map(runs, hosts)))
    assert len(hosts) == 2
