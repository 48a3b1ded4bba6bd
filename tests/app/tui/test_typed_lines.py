"""What becomes of full-width signs, a pasted path and `/init`, in a real terminal."""

import pytest

from support.changes import repository, write
from support.model_server import Say
from support.pictures import picture, sent_images
from support.runs import said
from support.terminal import Terminal, installed


@pytest.fixture
def terminal(server, project, home, monkeypatch):
    repository(project, home, {"a.py": "ANSWER = 42\n", ".gitignore": "dist\n"})
    monkeypatch.setenv("JACE_PERMISSIONS__MODE", "auto")
    monkeypatch.setenv("JACE_UI__TYPING_PAUSE", "0")
    monkeypatch.setenv("JACE_UI__ANSWER_DELAY", "0")
    with Terminal([installed("jace-tui")], project, (100, 40)) as running:
        running.wait_for_session()
        yield running


def test_full_width_signs_and_the_path_of_an_image_are_understood(terminal, server, home):
    terminal.submit("！echo $((6 * 7))x")
    terminal.wait_for("42x")
    for sign, name in (("／", "nosuch"), ("、", "neither")):
        terminal.submit(f"{sign}{name}")
        terminal.wait_for(f"Unknown command /{name}")

    (home / "my shot.png").write_bytes(picture())
    server.script("Seen.")
    terminal.paste(f"'{home}/my shot.png'")
    terminal.submit(" ＠a.py ！")
    terminal.wait_for("Seen.")
    [request] = server.requests
    assert ("ANSWER = 42" in said(request), len(sent_images(request))) == (True, 1)


def test_init_shows_as_typed_and_edits_gitignore_only_on_success_and_for_undo(terminal, server, project):
    server.script(Say("Studying it. " * 9, hold=server.closing))
    terminal.submit("/init")
    terminal.wait_for("› /init")
    server.wait_for(1)
    terminal.send("\x1b")
    terminal.wait_for("Cancelled")
    assert "write AGENTS.md" not in terminal.text
    assert (project / ".gitignore").read_text() == "dist\n"

    server.script(Say(calls=[write("AGENTS.md", "Rules.\n")]), "Written.")
    terminal.submit("/init")
    terminal.wait_for("Written.", "Ignore personal rules in .gitignore", "2 steps")
    assert "AGENTS.local.md" in (project / ".gitignore").read_text()
    terminal.submit("/undo")
    terminal.wait_for("Take back turn 2 (“/init”)?", "y Yes")
    terminal.send("y")
    terminal.wait_until(lambda: not (project / "AGENTS.md").exists())
    terminal.wait_until(lambda: (project / ".gitignore").read_text() == "dist\n")
