"""The plain front end with a person at the keyboard."""

import threading

from support.model_server import Say, call
from support.terminal import CTRL_D, ENTER, Terminal, installed


def test_a_dumb_terminal_can_steer_and_approve(server, project, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setenv("JACE_UI__ANSWER_DELAY", "0")
    hold = threading.Event()
    server.script(Say("Working", hold=hold, calls=[call("write_file", path="a", content="x")]), "Finished.")
    with Terminal([installed("jace")], project, size=(100, 60)) as terminal:
        terminal.wait_for(">")
        terminal.submit("go")
        terminal.wait_for("Working")
        terminal.submit("y")
        terminal.wait_for("at its next step")
        hold.set()
        terminal.wait_for("Answer y")
        terminal.submit("/hitl")
        terminal.wait_for("Approvals are on")
        assert not (project / "a").exists()
        terminal.send(ENTER)
        terminal.wait_for("Finished.")
        terminal.send(CTRL_D)
        assert terminal.wait_for_exit() == 0
        assert b"\x1b" not in terminal.output
    assert (project / "a").exists()
    assert server.requests[1]["messages"][-1]["content"].endswith("y")
