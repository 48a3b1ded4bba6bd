"""A plan in the plain, inline and headless front ends, through the installed program."""

import subprocess

import pytest

from support.plans import Cast, submit, task, write
from support.runs import said
from support.terminal import ENTER, ESCAPE, Terminal, installed

PLAN = (task("a"), task("b", "a", check="test -d ."), task("c", "a"))


@pytest.fixture
def cast(server):
    return Cast(server)


def jace(project, *flags, lines=""):
    command = [installed("jace"), *flags]
    return subprocess.run(command, cwd=project, input=lines, capture_output=True, encoding="utf-8", timeout=90)


def test_plain_edits_replans_and_names_the_agent_that_asks(cast, project):
    cast.script("planner", submit(task("old")), submit(*PLAN))
    cast.script("b", write("b.txt", "x"))
    edits = "o\nl a\nb\nd nope\nd c\ne b\n新标题\n\nverif\n-\n\na\nDocs\nWrite them.\n\n\n\na, b\n"
    done = jace(project, "--ui", "plain", lines=f"/plan Go\ni use three tasks\n{edits}y\ny\n/tree\n/agents worker b\n")
    assert done.returncode == 0
    assert "use three tasks" in said(cast.requests["planner"][1])
    for text in (
        "check: test -d .",
        "Brief a.",
        "That would make a cycle",
        "There is no task nope.",
        "b. 新标题 (verification; after a)\n  4. Docs (write; after a, b)",
        "worker b asks:",
        "[done] 4 Docs",
        "Plan 3/3",
        "worker b · done",
    ):
        assert text in done.stdout
    assert not cast.requests["c"]
    assert "Write them." in said(cast.requests["4"][0])


def test_inline_expands_folds_edits_and_then_runs_or_cancels(cast, project, monkeypatch):
    monkeypatch.setenv("JACE_UI__TYPING_PAUSE", "0.2")
    monkeypatch.setenv("JACE_UI__ANSWER_DELAY", "0.05")
    cast.script("planner", submit(*PLAN), submit(task("z")))
    with Terminal([installed("jace"), "--ui", "inline", "--allow", "execute_command"], project, size=(80, 120)) as term:
        term.wait_for("scripted")
        term.submit("/plan Go")
        term.wait_for("check: test -d .", "ctrl+o expand")
        term.send("\x1b[A\x1b[B\x0f")
        term.wait_for("Brief c.", "ctrl+o fold")
        term.send(ESCAPE)
        term.wait_for("ctrl+o expand")
        term.send("d")
        term.wait_for("Delete which task?")
        term.submit("Title c")
        term.wait_for("2 tasks:", "ctrl+o expand")
        term.send(ENTER)
        term.wait_for("✓ b Title b", "Result b.")
        term.submit("/plan Again")
        term.wait_for("Title z", "ctrl+o expand")
        term.send(ESCAPE)
        term.wait_for("⊘")
    assert [name for name in "abcz" if cast.requests[name]] == ["a", "b"]


def test_headless_prints_the_plan_and_needs_yes_to_run_it(cast, project):
    cast.script("planner", submit(*PLAN), submit(*PLAN))
    cast.script("a", write("a.txt", "x"))
    refused = jace(project, "-p", "/plan Go")
    assert refused.returncode != 0
    assert all(text in refused.stderr for text in ("b. Title b (write; after a)", "check: test -d .", "--yes"))
    assert not cast.requests["a"]
    ran = jace(project, "-p", "/plan Go", "--yes")
    assert all(text in ran.stderr for text in ("Plan: 3 tasks", "[started] a Title a", "[done] c Title c"))
    assert "a.txt" not in ran.stderr
