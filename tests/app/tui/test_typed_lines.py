"""What becomes of typed lines, such as full-width signs, a pasted path and commands, in a real terminal."""

import re
import signal
from pathlib import Path

import pytest

from support.changes import git, repository, write
from support.model_server import Say, call
from support.pictures import picture, sent_images
from support.plans import result, task
from support.runs import results, said
from support.teams import Troupe
from support.terminal import Terminal, installed
from support.tool_calls import lay_out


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


def test_a_missing_file_is_answered_with_the_same_name_elsewhere_and_no_far_spelling(terminal, server, project):
    lay_out(project, {"tests/test_cart.py": "", "src/cart.py": ""})
    server.script(*(Say(calls=[call("read_file", path=path)]) for path in ("tests/test_tax.py", "cart.py")), "Lost.")
    terminal.submit("Read them")
    terminal.wait_for("Lost.", "src/cart.py")
    far, near = results(server.requests[-1])
    assert ("test_cart.py" in far, "src/cart.py" in near) == (False, True)

    server.script("Lost again.")
    terminal.submit("See @cart.py please")
    terminal.wait_until(lambda: "src/cart.py" in terminal.text.partition("See @cart.py please")[2])


def test_a_teammate_that_fails_in_bold_holds_the_next_task(terminal, server):
    cast = Troupe(server)
    spawn = call("spawn_teammate", name="ann", role="coder")
    cast.script("main", Say(calls=[spawn, call("post_tasks", tasks=[task("a"), task("b", "a")])]), "Wait.", "Pity.")
    cast.script("ann", "**FAILED:** no database", result("failed"))
    terminal.submit("Go")
    terminal.wait_for("Pity.", " steps")
    terminal.submit("/team status")
    terminal.wait_for("a [failed]", "b [pending]")


def test_help_and_policy_use_plain_words_and_a_worktree_shows_what_it_would_bring(terminal, project):
    terminal.resize(100, 200)
    for line, shown in (("/help", "At a glance"), ("/policy", "Folders"), ("/worktree new w", "/worktree merge w")):
        terminal.submit(line)
        terminal.wait_for(shown)
    assert not re.search(r"(?i)\b(injected|fence|mend)\b", terminal.text)

    folder = re.findall("(?m)^worktree (.*)", git(project, "worktree", "list", "--porcelain"))[-1]
    Path(folder, "a.py").write_text("ANSWER = 43\n")
    terminal.submit("/worktree diff w")
    terminal.wait_for("ANSWER = 42", "ANSWER = 43")


def test_a_draft_outlives_its_terminal(terminal, server, project):
    server.script("Hello.")
    terminal.submit("Hi")
    terminal.wait_for("Hello.", "1 step")
    terminal.send("half a thought")
    terminal.wait_for("half a thought")
    terminal.process.send_signal(signal.SIGHUP)
    terminal.wait_for_exit()
    with Terminal([installed("jace-tui"), "--continue"], project) as again:
        again.wait_for("Hello.", "│ half a thought")
