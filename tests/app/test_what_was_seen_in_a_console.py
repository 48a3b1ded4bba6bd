"""An answer inline or in plain is to the question that the user saw, and changes nothing else."""

from support.commands import execute
from support.model_server import Say, call
from support.runs import jace
from support.terminal import ENTER, Terminal, installed


def test_shift_tab_in_an_inline_approval_leaves_the_mode(server, project, monkeypatch):
    monkeypatch.setenv("JACE_UI__ANSWER_DELAY", "0")
    server.script(execute("touch first"), execute("touch second"), "Finished.")
    with Terminal([installed("jace"), "--ui", "inline"], project, size=(80, 60)) as terminal:
        terminal.wait_for("scripted")
        terminal.submit("go")
        terminal.wait_for("s skip")
        terminal.send("\x1b[Z\x1b[Z" + ENTER)
        terminal.wait_until(lambda: "s skip" in terminal.text.partition("second")[2] or "Finished" in terminal.text)
    assert (project / "first").exists() and not (project / "second").exists()


def test_a_typed_line_that_comes_with_the_question_does_not_answer_it(server, project, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setenv("JACE_UI__ANSWER_DELAY", "600")
    server.script(execute("touch m"), "Finished.")
    with Terminal([installed("jace")], project, size=(100, 60)) as terminal:
        terminal.wait_for(">")
        terminal.submit("go")
        terminal.wait_for("Answer y")
        terminal.submit("y")
        terminal.wait_until(lambda: "does not count" in terminal.text or "Finished" in terminal.text)
    assert not (project / "m").exists()


def test_a_mistake_in_an_edit_keeps_the_edit_open(server, project):
    server.script(Say(calls=[call("write_file", path="old", content="x")]), "Finished.")
    lines = ["go", "m", '{"path": "new"', "y", '{"path": "new", "content": "x"}']
    jace(project, "--ui", "plain", input="\n".join(lines) + "\n")
    assert [path.name for path in project.iterdir()] == ["new"]
