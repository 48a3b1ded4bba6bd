"""The installed `jace-tui` in a real pseudo-terminal."""

import os
import shlex
import signal
import sys

import pytest

from support.hosts import live
from support.model_server import Say, call
from support.terminal import CTRL_D, ENTER, Terminal, installed

FOCUS_LOST, F9, UP = "\x1b[O", "\x1b[20~", "\x1b[A"


@pytest.mark.installed
def test_a_bug_is_fixed_and_the_session_carried_on(server, project):
    (project / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "check.py").write_text("from calc import add\nassert add(2, 3) == 5\nprint('check', 'passed')\n")
    server.script(
        Say(reasoning="Look first.", calls=[call("read_file", path="calc.py")]),
        Say(calls=[call("edit_file", path="calc.py", old_string="a - b", new_string="a + b")]),
        Say(calls=[call("execute_command", command=f"{shlex.quote(sys.executable)} check.py")]),
        "The sign was **wrong**.",
        "You are welcome.",
    )
    with Terminal([installed("jace-tui")], project) as terminal:
        terminal.wait_for_session()
        terminal.submit("Fix add")
        terminal.wait_for("Edit calc.py?", "return a + b", "Approve")
        terminal.send("y")
        terminal.wait_for("Run a command?", "check.py", "Approve")
        terminal.send(ENTER)
        terminal.wait_for("The sign was wrong.")
        terminal.send(CTRL_D)
        assert terminal.wait_for_exit() == 0
        assert terminal.restored
        assert b"jace-tui --continue" in terminal.output
    assert "a + b" in (project / "calc.py").read_text()
    assert "check passed" in server.requests[3]["messages"][-1]["content"]

    with Terminal([installed("jace-tui"), "--continue"], project) as terminal:
        terminal.wait_for("Fix add", "The sign was wrong.")
        terminal.send("\x1b[32;;26377:24456:22823:24046:21035u")
        terminal.wait_for("有很大差别")
        terminal.send(ENTER)
        terminal.wait_for("You are welcome.")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.wait_for_exit() == 128 + signal.SIGTERM
        assert terminal.restored
    assert server.requests[4]["messages"][: len(server.requests[3]["messages"])] == server.requests[3]["messages"]


def test_an_unfocused_session_rings_and_the_mouse_is_released_without_any_colour(server, project):
    server.script("First answer.", "```python\nimport second\n```")
    with Terminal([installed("jace-tui")], project, env={**os.environ, "NO_COLOR": "1"}) as terminal:
        terminal.wait_for_session()
        terminal.submit("one")
        terminal.wait_for("First answer.", "1 step")
        assert not terminal.bells
        terminal.send("two")
        terminal.wait_for("two")
        terminal.send(ENTER + FOCUS_LOST)
        terminal.wait_until(lambda: terminal.bells)
        terminal.send(F9)
        terminal.wait_until(lambda: terminal.output.rfind(b"\x1b[?1000l") > terminal.output.rfind(b"\x1b[?1000h"))
        terminal.send(F9)
        terminal.wait_until(lambda: terminal.output.rfind(b"\x1b[?1000l") < terminal.output.rfind(b"\x1b[?1000h"))
        cells = [cell for line in terminal.screen.buffer.values() for cell in line.values()]
        assert {(cell.fg, cell.bg) for cell in cells} == {("default", "default")}
        terminal.process.send_signal(signal.SIGQUIT)
        assert terminal.wait_for_exit() == 128 + signal.SIGQUIT
        assert terminal.restored
        assert terminal.output.rfind(b"\x1b[?1000l") > terminal.output.rfind(b"\x1b[?1000h")


@pytest.mark.parametrize(("line", "outcome"), [("/help", "At a glance"), ("hello", "Hello to you.")])
def test_a_line_that_is_sent_before_the_first_frame_runs(server, project, line, outcome):
    server.script("Hello to you.")
    with Terminal([installed("jace-tui")], project, size=(80, 30)) as terminal:
        terminal.send(line + ENTER)
        terminal.wait_for(outcome)


def test_a_frozen_host_is_left_with_the_message_that_it_has_not_taken(server, project):
    with Terminal([installed("jace-tui")], project, size=(120, 24)) as terminal:
        terminal.wait_for(" tools")
        terminal.send("Are you there?")
        terminal.wait_for("Are you there?")  # A question mark shows only once the screen has its session.
        terminal.wait_until(live)
        [host] = live()
        os.kill(host.pid, signal.SIGSTOP)
        try:
            terminal.send(ENTER)
            terminal.wait_for("does not answer")
            terminal.send(f"{UP}\t")
            terminal.submit("/exit")
            assert terminal.wait_for_exit() == 0
        finally:
            os.kill(host.pid, signal.SIGKILL)
        assert f"jace stop {host.id}\r\nIt may not have what you sent:\r\nAre you there?" in terminal.output.decode()
        assert terminal.restored
