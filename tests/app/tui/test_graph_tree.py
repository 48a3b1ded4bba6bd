"""The tree that /graph opens, and the callers and tests in the change review."""

import pytest

from jace.agent_core.commands.dispatch import run_command
from support.changes import edit, turn, write
from support.screen import QUICK, using
from support.tool_calls import lay_out


@pytest.fixture(autouse=True)
def shop(project):
    files = {
        "tax.py": "def rate():\n    return 1\n\n\ndef old():\n    return 2\n",
        "cart.py": "import tax\ndef total():\n    return tax.rate()\ndef legacy(): tax.old()\n",
        "[b]pay.py": "from cart import total\ndef checkout(): total()\n",
        "tests/test_cart.py": "from cart import total\ndef test_total(): total()\n",
    }
    lay_out(project, files)


async def test_keys_walk_the_tree_and_attach_a_symbol(make_agent):
    async with using(await make_agent(QUICK)) as user:
        await user.submit("/graph rate")
        await user.sees("Graph: rate", "called by", "total  cart.py:3")
        user.press("down", "down", "right")
        await user.sees("checkout  [b]pay.py:2")
        user.press("left")
        await user.sees_no("checkout")
        user.press("g")
        await user.sees("Graph: rate › total", "test_total")
        user.press("b")
        await user.sees_no("› total")
        user.press("a")
        await user.until(lambda: user.app.prompt.text == "@tax.py:1-2 ")


async def test_a_long_list_of_callers_is_opened_a_part_at_a_time(make_agent, project):
    (project / "many.py").write_text("def one(): ...\n" + "".join(f"def user{n:03}(): one()\n" for n in range(250)))
    async with using(await make_agent(QUICK)) as user:
        await user.submit("/graph one callers")
        await user.sees("called by  250")
        user.press("down", "right")
        await user.presses_until("pagedown", "user199", "50 more")
        await user.click("50 more")
        await user.presses_until("pagedown", "user249")
        assert "more" not in user.text


async def test_a_list_too_long_for_the_screen_is_counted_whole(make_agent, project):
    (project / "many.py").write_text("def one(): ...\n" + "".join(f"def user{n}(): one()\n" for n in range(2050)))
    [start] = (await run_command(await make_agent(QUICK), "/graph one callers")).data
    [callers] = start.rows
    assert (callers.count, len(callers.rows), callers.rows[-1].text) == (2050, 2001, "50 more are not shown.")


async def test_the_mouse_walks_the_tree(make_agent):
    async with using(await make_agent(QUICK)) as user:
        await user.submit("/graph rate callers")
        await user.click("total  cart.py:3")
        await user.sees("checkout")
        await user.click("Start here")
        await user.sees("Graph: rate › total")
        await user.click("Close")
        await user.sees_no("Graph:")


async def test_of_very_many_changed_symbols_those_with_callers_are_listed(make_agent, server, project):
    (project / "user.py").write_text("import many\ndef use(): many.f49()\n")
    agent = await make_agent(QUICK, answers="yes")
    await turn(agent, server, write("many.py", "".join(f"def f{n}(): ...\n" for n in range(50))))
    text = (await run_command(agent, "/diff")).report.text
    assert "f49\n  callers: use (user.py:2)" in text and "10 more are not shown." in text


async def test_the_review_lists_the_callers_and_tests_of_what_changed(make_agent, server):
    agent = await make_agent(QUICK, answers="yes")
    await turn(agent, server, edit("tax.py", "1\n\n\ndef old():\n    return 2\n", "3\n"))
    rate = "rate\n  callers: total (cart.py:3)\n  tests: test_total (tests/test_cart.py:2)"
    old = "old (removed)\n  callers: legacy (cart.py:4, guessed)\n  tests: none found"
    text = (await run_command(agent, "/diff")).report.text
    assert rate in text
    assert old in text
    async with using(agent, (80, 30)) as user:
        await user.submit("/diff")
        await user.sees("Callers and tests · c scrolls", *rate.split("\n"), *old.split("\n"))
