"""New errors in Python, by the real ty."""

import subprocess
import sys

from jace.agent_core.workspace.dependencies import site_packages
from support.model_server import Say, call
from support.runs import notices, said
from support.tool_calls import edit, lay_out

SHOP = {
    "cart.py": "def total(prices: list[int]) -> int:\n    return sum(prices)\n\n\nbroken: int = 'old'\n",
    "checkout.py": "from cart import total\n\nprint(total([1]))\nprint(never_defined)\n",
}
ADD_TAX = edit("cart.py", "prices: list[int]", "prices: list[int], tax: int")


async def test_a_new_error_in_an_untouched_file_is_told_once_and_old_ones_never(working_on, server):
    hands = await working_on(SHOP)
    told = await hands.told_after(ADD_TAX, edit("cart.py", "def total", "# Two\n# more lines.\ndef total"))
    assert told.startswith("ty finds 1 new error after the edits:\ncheckout.py:3: ")
    assert "`tax`" in told and told.endswith("\n    print(total([1]))")
    assert "checkout.py:3" in said(server.requests[-1]) and told in notices(hands.agent)
    assert await hands.told_after(edit("checkout.py", "from cart", "\n\nfrom cart")) == ""
    assert "cart.py:8" in await hands.told_after(edit("cart.py", "'old'\n", "'old'\nfresh: int = 'old'\n"))


async def test_an_error_that_the_same_batch_fixes_is_not_told(working_on):
    hands = await working_on(SHOP)
    assert await hands.told_after(ADD_TAX, edit("checkout.py", "[1]", "[1], 2")) == ""


async def test_an_old_error_stays_old_when_it_is_hidden_moved_or_reworded(working_on, server):
    files = {"a.py": "class Cart: ...\n", "b.py": "from a import Cart\n\nx: Cart = 3\n\ndef f():\n    return nothing\n"}
    hands = await working_on(files)
    server.script(Say(calls=[edit("a.py", "Cart", "Gone")]), Say(calls=[edit("a.py", "Gone", "Cart")]), "Done.")
    await hands.agent.send("Break it and fix it.")
    assert len(hands.told) == 1 and "b.py:1" in hands.told[0]
    moved = "def f():\n    return nothing\n"
    assert await hands.told_after(edit("b.py", moved, ""), edit("c.py", "", moved)) == ""
    everywhere = call("edit_file", path="*.py", old_string="Cart", new_string="Basket", replace_all=True)
    assert await hands.told_after(everywhere) == ""


async def test_a_syntax_error_is_told_once_and_the_rest_after_its_fix(working_on, server):
    hands = await working_on(SHOP)
    broken = edit("cart.py", "prices: list[int])", "prices: list[int], tax: int")
    server.script(Say(calls=[broken]), Say(calls=[edit("cart.py", "tax: int", "tax: int)")]), "Done.")
    await hands.agent.send("Add tax.")
    assert [told.count(".py:") for told in hands.told] == [1] and "checkout.py:3" in hands.told[0]


async def test_imports_are_looked_up_in_the_projects_own_environment(working_on, project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    packages = site_packages(project / ".venv")[0].relative_to(project)
    hands = await working_on({f"{packages}/money.py": "def rate(day: int): ...\n"})
    told = await hands.told_after(edit("a.py", "", "import money, textual\nimport textual\n\nmoney.rate('x')\n"))
    assert "1 new error" in told and "a.py:4" in told
    assert told.endswith("ty cannot find textual among the project's installed packages.")
    assert await hands.told_after(edit("b.py", "", "import textual\n")) == ""
    lay_out(project, {f"{packages}/later.py": "x = 1\n", "made_by_a_command.py": "y = 1\n"})
    assert await hands.told_after(edit("c.py", "", "import later\nimport made_by_a_command\n")) == ""


async def test_without_an_environment_only_the_projects_own_imports_count(working_on):
    hands = await working_on({"shop/__init__.py": ""})
    told = await hands.told_after(edit("shop/a.py", "", "import nowhere\nimport shop.typo\n\nnowhere.call(1).x\n"))
    assert "1 new error" in told and "shop.typo" in told and "nowhere" not in told


async def test_in_a_large_project_the_users_of_what_changed_are_checked(working_on, project):
    hands = await working_on(SHOP | {f"a{number}.py": "import cart\n" for number in range(60)})
    assert await hands.told_after(edit("cart.py", "sum(prices)", "sum(prices) + 0")) == ""
    lay_out(project, {"later.py": "import cart\ncart.total([])\n"})
    told = await hands.told_after(ADD_TAX)
    assert "2 new errors" in told and "checkout.py:3" in told and "later.py:2" in told


async def test_nothing_of_a_denied_file_is_told(working_on):
    files = SHOP | {"private/p.py": "import cart\nWORD = 'swordfish'\ncart.total([])\n"}
    hands = await working_on(files, {"permissions.deny": ["read_file(private/**)"]})
    told = await hands.told_after(ADD_TAX, edit("a.py", "", "from private.p import WORD\nn: int = WORD\nm: int = ''\n"))
    assert "checkout.py:3" in told and "a.py:2" in told
    assert "swordfish" not in told and "private/" not in told
