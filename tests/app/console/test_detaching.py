"""The inline and the plain front end as clients of a host, in real pseudo-terminals."""

import os
import signal
import threading

from support.hosts import live, runs
from support.model_server import Say, call
from support.runs import wait_until
from support.terminal import ENTER, Terminal, installed


def test_a_question_and_a_draft_outlive_their_terminals(server, project, monkeypatch):
    monkeypatch.setenv("JACE_UI__TYPING_PAUSE", "0")
    monkeypatch.setenv("JACE_UI__ANSWER_DELAY", "0")
    never = threading.Event()
    write = Say("I will write it.", calls=[call("write_file", path="a.txt", content="hi")])
    server.script(write, "Written.", lambda _: never.wait(30) and "Too late.")

    def console(ui, *flags):
        return Terminal([installed("jace"), "--ui", ui, *flags], project, size=(100, 60))

    with console("plain") as terminal:
        terminal.wait_for("\n>")
        terminal.submit("go")
        terminal.wait_for("Answer y")
        terminal.hang_up()
    wait_until(lambda: [entry.status for entry in live()] == ["waiting"])
    [host] = live()

    with console("plain", "--continue") as terminal:
        terminal.wait_for("Answer y")
        assert terminal.text.count("I will write it.") == 1
        terminal.submit("/exit")
        terminal.wait_for("A turn is still running", "Number or name")
        terminal.send(f"2{ENTER}")
        assert terminal.wait_for_exit() == 0
        assert f"jace --ui plain --resume {host.id}".encode() in terminal.output

    with console("inline") as terminal:
        terminal.wait_for("scripted ·")
        terminal.submit(f"/resume {host.id}")
        terminal.wait_for("I will write it.", "s skip")
        wait_until(lambda: live() == [host])
        terminal.send("y")
        terminal.wait_for("Written.")
        terminal.submit("more")
        terminal.wait_until(lambda: len(server.requests) == 3)
        terminal.send("half a thought")
        terminal.wait_for("› half a thought")
        terminal.hang_up()
    assert (project / "a.txt").read_text() == "hi"

    with console("inline", "--continue") as terminal:
        terminal.wait_for("› half a thought", "esc stop")
        os.kill(host.pid, signal.SIGKILL)
        assert terminal.wait_for_exit() == 1
        assert "host died" in terminal.text and terminal.restored
    never.set()
    wait_until(lambda: not runs(host.pid) and not live())
