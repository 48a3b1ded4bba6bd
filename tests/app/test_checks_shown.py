"""Every front end tells how the checks stand."""

import pytest

from support.checks import BREAK_TOTAL, TIDY, WRONG_TAX, replies, shop
from support.runs import jace
from support.screen import QUICK, using
from support.terminal import Terminal, installed
from support.tool_calls import lay_out

PASSED = "Checks: unittest passed (2 tests)."


@pytest.fixture(autouse=True)
def _shop(project, home, monkeypatch):
    shop(project, home, monkeypatch)


async def test_the_screen_asks_ends_the_turn_with_the_line_and_keeps_the_sidebar_true(make_agent, server, project):
    agent = await make_agent(QUICK | {"permissions.mode": "auto"}, answers="ask")
    async with using(agent, (140, 40)) as user:
        replies(server, TIDY, "Done.")
        await user.submit("Tidy it")
        await user.is_asked("Let Jace run this project's checks?")
        user.type("y")
        await user.sees(f"✓ {PASSED}", "Checks  1/1", "✓ unittest")

        await user.submit("!echo '# Prices' >> prices.py")
        await user.sees("Checks  0/1", "◌ unittest")
        await user.until(lambda: not agent.busy)
        lay_out(project, {"prices.py": WRONG_TAX})
        await user.click("◌ unittest")
        await user.sees("unittest is stale", "enter Run")
        user.press("enter")
        await user.sees("✗ unittest", "1 failed, 1 passed")

        replies(server, BREAK_TOTAL, "All pass.", "No.")
        await user.submit("Break it")
        await user.sees("✗ unittest did not pass.", "Checks: unittest failed (2 failed; 1 new).")


def test_inline_shows_a_failed_check_whole_since_it_cannot_be_unfolded(server, project):
    replies(server, BREAK_TOTAL, "All pass.", "No.")
    with Terminal([installed("jace"), "--ui", "inline", "--yes"], project, size=(100, 60)) as terminal:
        terminal.wait_for("/help")
        terminal.submit("Break it")
        terminal.wait_for("Traceback", "did not pass.")


def test_the_plain_front_end_prints_the_line(server, project):
    replies(server, TIDY, "Done.")
    assert PASSED in jace(project, "--ui", "plain", "--yes", input="Tidy it\n").stdout


def test_verify_gives_a_script_its_exit_code(server, project):
    refused = jace(project, "-p", "/verify")
    assert (refused.returncode, "--check or --yes" in refused.stdout + refused.stderr) == (1, True)
    passed = jace(project, "-p", "/verify", "--yes")
    assert (passed.returncode, passed.stdout.strip()) == (0, PASSED)


async def test_a_failed_check_is_a_line_for_each_failure_until_it_is_unfolded(make_agent, server):
    agent = await make_agent(QUICK, answers="yes")
    async with using(agent, (100, 40)) as user:
        replies(server, BREAK_TOTAL, "All pass.", "No.")
        await user.submit("Break it")
        await user.sees("did not pass.", "▸ ✗ Check python -m unittest", "test_prices.py:8 AssertionError: 7 != 12")
        assert "Traceback" not in user.text
        await user.click("Check python -m unittest")
        await user.sees("Traceback")


async def test_a_failed_check_that_counts_nothing_shows_its_last_lines(make_agent, server):
    agent = await make_agent(QUICK | {"checks.required": ["seq -f row%g 30; false"]}, answers="yes")
    async with using(agent, (100, 60)) as user:
        server.default = "Done."
        replies(server, TIDY)
        await user.submit("Tidy it")
        await user.sees("row26", "row30", "25 more lines")
