import json
import random

import pytest

from jace.agent_core.features.code_index.graph.service import GraphService
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.llm.tokens import estimate
from support.runs import jace, start_jace
from support.tool_calls import Hands, lay_out

SHOP = {
    "tax.py": "def unused(): ...\ndef rate(country: str) -> int: ...\n",
    "cart.py": "from tax import rate\nclass Cart:\n    def total(self):\n        return rate('cn')\n",
    "pay.py": "from cart import Cart\ndef pay():\n    Cart().total()\n",
}


@pytest.fixture(autouse=True)
def shop(project):
    lay_out(project, SHOP)


@pytest.fixture
async def hands(make_agent, server):
    return Hands(await make_agent(answers="yes"), server)


async def test_the_model_follows_callers_and_sees_every_edit(hands, project):
    async def callers(**more):
        return (await hands.code_graph(symbol="rate", relation="callers", **more)).text

    assert "    cart.py: Cart.total 4\n      pay.py: pay 3" in await callers(depth=2)
    await hands.write_file(path="new.py", content="import tax\ndef fresh(): tax.rate('')\n")
    assert "new.py: fresh 2" in await callers()
    (project / "new.py").write_text("import tax\ndef newer(): tax.rate('')\n")
    (project / "cart.py").unlink()
    assert (await callers()).split("\n")[1:] == ["  called by", "    new.py: newer 2"]


async def test_many_guesses_are_counted_after_the_exact_edges_and_listed_on_request(hands, project):
    lay_out(project, {"a.py": "".join(f"def use_{number}(x): x.total()\n" for number in range(6))})
    found = (await hands.code_graph(symbol="total", relation="callers")).text
    assert found.split("\n")[2:] == ["    pay.py: pay 3", "    6 guessed, in 1 file. To list them, give guesses=true."]
    found = (await hands.code_graph(symbol="total", relation="callers", guesses=True)).text
    assert "pay 3\n    guessed: a.py: use_0 1; use_1 2;" in found


async def test_bad_questions_are_answered_with_what_would_work(hands, project):
    lay_out(project, {"twin.py": "def rate(): ..."})
    assert "cart.Cart.total  (function, cart.py:3)" in (await hands.code_graph(symbol="Cart.totl")).text
    assert "Use one of: calls, extends" in (await hands.code_graph(symbol="Cart", relation="likes")).text
    both = (await hands.code_graph(symbol="rate")).text
    assert "2 symbols have that name" in both
    assert "twin.rate  (function" in both
    assert "twin" not in (await hands.code_graph(symbol="tax.py:rate")).text
    assert "no source file at nowhere" in (await hands.code_outline(path="nowhere")).text


async def test_an_outline_keeps_the_most_used_within_its_budget(hands, project):
    lay_out(project, {"a.py": "".join(f"def filler_{number}(): ...\n" for number in range(200))})
    whole = (await hands.code_outline(tokens=60)).text
    assert estimate(whole) <= 60
    assert "tax.py\n 2: def rate(country: str) -> int" in whole
    assert "left out" in whole
    assert (await hands.code_outline(path="cart.py")).text == "cart.py\n 2: class Cart\n   3: def total(self)"


async def test_files_that_may_not_be_read_are_not_in_the_graph(make_agent, server, project):
    lay_out(project, {".gitignore": "built.py", "built.py": "from tax import rate\nrate()"})
    hands = Hands(await make_agent({"permissions.deny": ["read_file(cart.py)"]}), server)
    assert "No edges" in (await hands.code_graph(symbol="rate", relation="callers")).text


def test_a_project_that_is_read_by_several_processes_loses_no_file_now_or_from_the_cache(project):
    lay_out(project, {f"p/m{n}.py": "import tax\ndef use(): tax.rate('')\n" for n in range(1700)})
    for _ in range(2):
        edges = json.loads(jace(project, "graph", "rate", "--relation", "callers", "--json").stdout)
        assert len({edge["path"] for edge in edges}) == 1701


def test_two_programs_print_the_same_edges_as_json(project):
    programs = [start_jace(project, "graph", "Cart.total", "--relation", "calls", "--json") for _ in range(2)]
    edge = {"relation": "calls", "confidence": "exact"}
    for program in programs:
        assert json.loads(program.communicate(timeout=100)[0]) == [
            {"source": "pay.pay", "target": "cart.Cart.total", "path": "pay.py", "line": 3, **edge},
            {"source": "cart.Cart.total", "target": "tax.rate", "path": "cart.py", "line": 4, **edge},
        ]
    unknown = jace(project, "graph", "Kart")
    assert unknown.returncode == 1
    assert "cart.Cart" in unknown.stderr


@pytest.mark.parametrize("damage", ["cut", "junk", "bytes"])
def test_a_second_run_reads_no_file_and_a_damaged_cache_mends(make_config, project, damage):
    lay_out(project, {f"many/{number}.py": "" for number in range(200)})
    where = Project(make_config(), project)

    def build():
        progress = []
        size = GraphService(where).build(progress.append, where.config.table(GraphSettings))
        assert (size.files, size.symbols) == (203, 5)
        return bool(progress)

    assert [build(), build()] == [True, False]
    (cache,) = where.folder.glob("graph/*.sqlite")
    data, chance = cache.read_bytes(), random.Random(0)
    scrambled = data[:8000] + chance.randbytes(100) + data[8100:]
    cache.write_bytes({"cut": data[:5000], "junk": chance.randbytes(9000), "bytes": scrambled}[damage])
    build()
    assert not build()


async def test_the_cache_is_private_and_a_deeply_nested_manifest_is_passed_over(hands, project, home):
    lay_out(project, {"package.json": "[\n" * 5000, "a.js": "import { b } from 'b';\nexport function a() { b(); }\n"})
    assert "a.a  (function" in (await hands.code_graph(symbol="a.js:a")).text
    (cache,) = home.glob(".jace/index/projects/*/graph")
    assert cache.stat().st_mode & 0o077 == 0
