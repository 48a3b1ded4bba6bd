"""What the screen tells without being asked, in a real terminal."""

import sys

import pytest

from support.changes import edit, git, shell
from support.checks import UNITTEST, replies, shop
from support.plans import held
from support.runs import said, wait_until
from support.terminal import Terminal, installed

THREE_EDITS = [edit("prices.py", f"// {old}\n", f"// {new}\n") for old, new in ((10, 11), (11, 12), (12, "(5 + 5)"))]


@pytest.fixture(autouse=True)
def _shop(server, project, home, monkeypatch):
    shop(project, home, monkeypatch)
    git(project, "checkout", "-qb", "coupons")
    monkeypatch.setenv("JACE_LANGUAGE_SERVERS__ENABLED", "false")


def test_it_shows_the_activity_branch_title_job_totals_and_net_change(server, project):
    with Terminal([installed("jace-tui"), "--yes"], project, (140, 40)) as terminal:
        terminal.wait_for("coupons")
        waiting = "until test -e ../go; do sleep 0.05; done"
        replies(server, *THREE_EDITS, shell("sleep 600", background=True), shell(UNITTEST), shell(waiting), "Done.")
        terminal.submit("Fix the tax")
        terminal.wait_for(f"Running {waiting}", "◐ Fix the tax", "● sleep 600", f"Run {UNITTEST}  2 passed")
        terminal.wait_for("Changes  1 file +1 −1", "✓ unittest", " ask --yes ─")
        assert not {"react", "injected", "compress"} & set(terminal.text.split())

        (project.parent / "go").touch()
        terminal.wait_for("✓ Fix the tax")
        terminal.submit("/session save Walrus")
        terminal.wait_for("✓ Walrus")
        terminal.submit("!git checkout -qb other")
        terminal.wait_until(lambda: "other" in terminal.text.split("\n")[0])
        terminal.resize(80, 24)
        terminal.wait_for("✓ unittest   1 file +1 −1   1 job")


def test_at_80_columns_each_figure_and_hint_takes_a_click(server, project, monkeypatch):
    monkeypatch.setenv("JACE_MODELS__SCRIPTED__INPUT_PRICE", "3")
    monkeypatch.setenv("JACE_MODELS__SCRIPTED__OUTPUT_PRICE", "15")
    with Terminal([installed("jace-tui"), "--yes"], project) as terminal:
        terminal.wait_for_session()
        replies(server, edit("prices.py", "// 10", "// (5 + 5)"), shell("sleep 600", background=True), "Done.")
        terminal.submit("Fix the tax")
        terminal.wait_for("Checks: unittest passed", "? keys")
        cards = {"$0.": "Cost by turn", "/200K": "System prompt", "1 file": "Hunk 1", "? keys": "Anywhere"}
        for figure, card in cards.items():
            terminal.click(figure)
            terminal.wait_for(card)
            terminal.send("\x1b")
            terminal.wait_until(lambda card=card: card not in terminal.text)
        terminal.click("✓ unittest")
        terminal.wait_for(f"$ {UNITTEST}")
        terminal.click("enter Run")
        terminal.wait_for("› /verify", "? keys")
        terminal.click("1 job")
        terminal.wait_for("› /jobs")

        server.script(held())
        terminal.submit("Go on")
        terminal.wait_for("Working.")
        terminal.click("esc stop")
        terminal.wait_for("Cancelled")


def test_a_comment_on_a_hunk_goes_to_the_model_with_its_lines(server, project):
    with Terminal([installed("jace-tui"), "--yes"], project) as terminal:
        terminal.wait_for("coupons")
        replies(server, THREE_EDITS[0], edit("prices.py", "// 11", "// (5 + 5)"), "Done.", "I will.")
        terminal.submit("Fix the tax")
        terminal.wait_for("Checks: unittest passed")
        terminal.submit("/diff")
        terminal.wait_for("Hunk 1 of 1", "Comment", "esc Close")
        terminal.send("\r")
        terminal.wait_for("Comment on prices.py:3-6", "return price // (5 + 5)")
        terminal.submit("/why not 十?")
        terminal.wait_for("Your comment went to the model")
        server.wait_for(4)
        assert all(part in said(server.requests[3]) for part in ("/why not 十?", "+    return price // (5 + 5)"))


def test_it_quits_when_its_terminal_is_gone_though_no_hang_up_comes(project):
    ignoring = (
        "import os, signal, sys; signal.signal(signal.SIGHUP, signal.SIG_IGN); os.execv(sys.argv[1], sys.argv[1:])"
    )
    with Terminal([sys.executable, "-c", ignoring, installed("jace-tui")], project) as terminal:
        terminal.wait_for("coupons")
        terminal.hang_up()
        wait_until(lambda: terminal.process.poll() is not None, "the screen to quit")
