"""`jace --ui inline` in a real pseudo-terminal."""

import re
import signal
import threading

import pytest

from support.model_server import Say, call
from support.terminal import CTRL_C, CTRL_D, ENTER, ESCAPE, Terminal, installed

KEYS = "s skip"
UP, TAB, SHIFT_TAB = "\x1b[A", "\t", "\x1b[Z"


@pytest.fixture
def inline(server, project, monkeypatch):
    monkeypatch.setenv("JACE_UI__TYPING_PAUSE", "0.2")
    monkeypatch.setenv("JACE_UI__ANSWER_DELAY", "0.05")
    return lambda *flags: Terminal([installed("jace"), "--ui", "inline", *flags], project, size=(80, 120))


def write(name):
    return Say(calls=[call("write_file", path=name, content=f"text of {name}\n")])


def answer(terminal, question, key):
    terminal.wait_until(lambda: KEYS in terminal.text.partition(question)[2])
    terminal.send(key)


def said(request):
    return request["messages"][-1]["content"]


def test_each_approval_key_does_its_job(inline, server, project):
    run = Say(calls=[call("execute_command", command="touch made")])
    server.script(write("a"), write("b"), write("c"), run, write("d"), write("e"), write("f"), "All **done**.")
    with inline() as terminal:
        terminal.wait_for("scripted")
        terminal.submit("go")
        answer(terminal, " a?", "also say")
        terminal.wait_for("› also say")
        assert not (project / "a").exists()
        terminal.send(CTRL_C)
        terminal.wait_until(lambda: "also say" not in terminal.text)
        answer(terminal, " a?", ENTER)
        answer(terminal, " b?", "n")
        terminal.wait_for("Tell the model why")
        terminal.submit("不要这样")
        answer(terminal, " c?", "s")
        answer(terminal, "a command?", "m")
        terminal.wait_for("» touch made")
        terminal.submit("-by-hand")
        for number in range(1, 5):
            answer(terminal, " d?", "x")
            terminal.wait_for(f"Invalid answer {number} of 5")
        terminal.send("x")
        answer(terminal, " e?", "a")
        terminal.wait_for("for this session", "Rejected after 5", "All done.")
        assert [terminal.text.count(f"text of {name}") for name in "aef"] == [1, 1, 1]
        terminal.send(CTRL_D)
        assert terminal.wait_for_exit() == 0
        assert terminal.restored
        assert b"jace --ui inline --continue" in terminal.output
        assert b"\x1b[?1049h" not in terminal.output
    assert {path.name for path in project.iterdir()} == {"a", "made-by-hand", "e", "f"}
    assert "不要这样" in said(server.requests[2])


def test_messages_steer_queue_and_come_back_after_a_cancel(inline, server):
    first, never = threading.Event(), threading.Event()
    server.script(Say("Finished block.\n\nOpen\nblock", hold=first), "Steered.", Say("Queued turn", hold=never))
    with inline() as terminal:
        terminal.wait_for("scripted")
        terminal.submit("go")
        terminal.wait_for("Finished block.", "Open", "esc stop")
        printed = len(terminal.output)
        terminal.submit("left")
        terminal.wait_for("at the next step")
        terminal.send(f"later{TAB}")
        terminal.wait_for("after this turn")
        terminal.resize(70, 120)
        first.set()
        terminal.wait_for("Steered.", "Queued turn")
        assert b"Finished block" not in terminal.output[printed:]
        assert terminal.text.count("Finished block.") == terminal.text.count("Open") == 1
        terminal.submit("unread")
        terminal.wait_for("at the next step")
        terminal.send(ESCAPE)
        terminal.wait_for("Cancelled", "› unread")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.wait_for_exit() == 128 + signal.SIGTERM
        assert terminal.restored
        assert terminal.output.rfind(b"\x1b[?2004l") > terminal.output.rfind(b"\x1b[?2004h")
        assert terminal.output.rfind(b"\x1b[?1004l") > terminal.output.rfind(b"\x1b[?1004h")
    assert [said(request).split()[-1] for request in server.requests[1:]] == ["left", "later"]

    with inline("--continue") as terminal:
        terminal.wait_for("Steered.", "scripted ·")
        terminal.send(UP)
        terminal.wait_for("› unread")


def test_the_editor_pastes_and_completes_without_colour(inline, server, project, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    (project / "pricing.py").write_text("RATE = 7\n")
    server.script("```python\nx = 1\n```\nSafe\x1b]0;title\x07\x1b[?1049h text")
    with inline() as terminal:
        terminal.wait_for("scripted ·")
        terminal.send(SHIFT_TAB)
        terminal.wait_for("· edits")
        terminal.paste("第一行\r\nsecond\r\n")
        terminal.send("third\r\nfourth\r\n@pric")
        terminal.wait_for("@pricing.py")
        terminal.send(TAB)
        terminal.wait_until(lambda: terminal.text.count("@pric") == 1)
        assert not server.requests
        terminal.send("please")
        terminal.wait_for("please")
        # An Enter right after a paste still counts as a part of it.
        terminal.repeat(ENTER, until=lambda: server.requests)
        terminal.wait_for("Safe text")
        # Spare Enters that arrived together are a paste too, and stand in the prompt.
        terminal.repeat("\x7f" * 20 + CTRL_D, until=lambda: terminal.process.poll() is not None)
        assert terminal.wait_for_exit() == 0
    assert "第一行\nsecond\nthird\nfourth\n@pricing.py please" in said(server.requests[0])
    assert not re.search(rb"\x1b\[[\d;]*\b(3[0-8]|4[0-8]|9[0-7])\b[\d;]*m|\x1b\]0|1049h", terminal.output)


def test_trust_and_setup_come_first(inline, server, project, monkeypatch):
    for name in ("BASE_URL", "MODEL", "API_KEY", "CONTEXT_WINDOW"):
        monkeypatch.delenv(f"JACE_{name}")
    (project / ".jace").mkdir()
    (project / ".jace/config.toml").write_text('[permissions]\nmode = "auto"\n')
    server.script("ready")
    with inline() as terminal:
        terminal.wait_for("y yes")
        terminal.send("y")
        terminal.wait_for("Where does your model run?", "· auto")
        terminal.send("\x1b[B" + ENTER)
        terminal.wait_for("Base URL")
        terminal.submit(server.url)
        terminal.wait_for("API key")
        terminal.send(f"sk-typed-0123456789{ENTER}")
        terminal.wait_for("❯ scripted")
        terminal.send(ENTER)
        terminal.wait_for("Context window")
        terminal.submit("64k")
        terminal.wait_for("Connected to scripted", "/64K")
        assert b"sk-typed" not in terminal.output
    assert server.headers[0]["authorization"] == "Bearer sk-typed-0123456789"


@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_a_signal_during_a_question_restores_the_terminal(inline, server, project, name):
    server.script(write("a"))
    with inline() as terminal:
        terminal.wait_for("scripted ·")
        terminal.submit("go")
        terminal.wait_for(KEYS)
        terminal.process.send_signal(number := signal.Signals[name])
        assert terminal.wait_for_exit() == 128 + number
        assert terminal.restored
    assert not (project / "a").exists()


def test_ctrl_d_pressed_twice_at_once_exits_with_no_question(inline):
    with inline() as terminal:
        terminal.wait_for("scripted ·")
        terminal.send(CTRL_D * 2)
        assert terminal.wait_for_exit(10) == 0
