"""Comparing attempts and keeping one, in the front ends of a terminal."""

import pytest

from support.attempts import Rivals, litter
from support.changes import edit, write
from support.checks import BREAK_TOTAL, PRICES, TIDY, UNITTEST, shop
from support.hosts import hosted
from support.runs import jace
from support.screen import using


@pytest.fixture
def cast(server, project, home, monkeypatch):
    shop(project, home, monkeypatch)
    cast = Rivals(server)
    cast.script("A", BREAK_TOTAL, "Added them.")
    cast.script("B", TIDY, write("notes.md", "".join(f"[b]note {n}\n" for n in range(60))), "Swapped them.")
    return cast


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_the_screen_compares_the_diffs_and_keeps_the_one_under_the_cursor(make_agent, cast, project, size):
    agent = await make_agent({"checks.commands": [UNITTEST], "checks.fixes": 0}, answers="yes-or-ask")
    async with using(agent, size) as user:
        await user.submit("/attempts 2 Change it")
        await user.is_asked("› B scripted  passed", "A scripted  failed checks", "tokens", "return count * price")
        assert ("return price + count" in user.text, "Changes  " in user.text) == (size[0] > 100, False)
        assert ("╭─ Which attempt" in user.text) == (size[1] > 24)
        await user.presses_until("right", "[b]note 59")
        user.press("down")
        await user.sees("› A scripted", "return price + count", "unittest failed")
        user.press("escape")
        await user.sees("/attempts compares")
        assert (project / "prices.py").read_text() == PRICES

        await user.submit("/attempts")
        await user.is_asked("› B scripted")
        await user.click("failed checks  1 file")
        await user.sees("› A scripted")
        user.press("up", "enter")
        await user.sees("Kept attempt B", "Checks: unittest passed")
    assert "count * price" in (project / "prices.py").read_text()


def test_plain_lines_show_each_diff_and_take_a_letter(cast, project):
    cast.script("C", edit("prices.py", "// 10", "// 2 // 5"))
    done = jace(project, "--ui", "plain", "--yes", "--attempts", "3", input="Change it\nb\n")
    for words in ("+    return price + count", "The reviewer picked none", "3. A scripted (failed", "Kept attempt B"):
        assert words in done.stdout
    assert (project / "notes.md").exists()


async def test_the_flag_reaches_a_session_host(cast, project, home):
    session = await hosted(project, "--attempts", "2", "--yes")
    summary = await session.wait(await session.send("Change it", attended=False))
    await session.close()
    assert ("Kept attempt B" in summary.answer, litter(project, home)) == (True, [])
