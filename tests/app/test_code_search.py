"""Each test here starts a real worker, which costs seconds, so each follows one user through several steps."""

import asyncio
import json
import re
import socket
import sys

import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.errors import JaceError
from jace.agent_core.events.search import IndexProgress
from jace.agent_core.features.code_index.feature import CodeSearch
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.features.ledger.feature import Ledger
from support.commands import result_of
from support.embeddings import EmbeddingServer, save_static_model
from support.model_replies import Say, call
from support.proxy import ProxyServer
from support.runs import jace, until
from support.screen import using
from support.tool_calls import lay_out

CART = "import os\n\ndef apply_coupon(cart):\n    return '[bold]cheaper[/]'\n"


@pytest.fixture(autouse=True)
def shop(project):
    lay_out(project, {"my shop/cart.py": CART, "tax.py": "def add_tax():\n    pass\n"})


def test_jace_search_answers_by_text_until_the_model_can_be_had_and_jace_index_fetches_it(project, monkeypatch, home):
    lay_out(project, {"lancedb.py": "raise SystemExit('the project stood in for a library')\n"})
    monkeypatch.setenv("EMBEDDING_PROVIDER", "local")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("JACE_SEARCH__EMBEDDING_WAIT", "60")
    with EmbeddingServer() as hub, ProxyServer(socks=True) as proxy:
        with socket.create_server(("127.0.0.1", 0)) as silent, monkeypatch.context() as blocked:
            blocked.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
            blocked.setenv("JACE_SEARCH__HUB_SECONDS", "0.2")
            done = jace(project, "search", "applying", "coupons", "-k", "1", "--json")
        monkeypatch.setenv("ALL_PROXY", f"socks://{proxy.address}")
        monkeypatch.setenv("HF_ENDPOINT", hub.url.replace("127.0.0.1", "hub.test"))
        hub.model = save_static_model(home / "model")
        assert "4 embedded with minishlab/potion-code-16M-v2" in jace(project, "index").stdout
    (hit,) = json.loads(done.stdout)
    assert hit.pop("score") > 0
    place = {"path": "my shop/cart.py", "start_line": 3, "end_line": 4}
    assert hit == {**place, "symbol": "apply_coupon", "text": CART[11:-1]}
    assert "Text search only. minishlab/potion-code-16M-v2 could not be downloaded" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"), [(("search", "x", "-k", "0"), "-k must be"), (("index", "missing"), "no such file")]
)
def test_bad_usage_is_named(project, arguments, cause):
    done = jace(project, *arguments)
    assert (done.returncode, cause in done.stderr) == (2, True)


async def test_a_session_indexes_searches_and_attaches(make_agent, server, project):
    lay_out(project, {f"more/{number}.py": "def coupon():\n    pass\n" for number in range(25)})
    agent = await make_agent({"search.results": 30}, answers="yes")
    assert not agent.config.folder("index").exists()

    events = agent.events()
    cancelled = asyncio.create_task(run_command(agent, "/index"))
    await until(events, IndexProgress)
    cancelled.cancel()
    await until(events, IndexProgress, lambda progress: not progress.doing)
    assert "27 files in 28 chunks" in (await run_command(agent, "/index")).report.text

    search = Say(calls=[call("search_code", query="coupon", top_k=50)])
    assert (await result_of(agent, server, search)).count("==> ") == 20
    short = await result_of(agent, server, Say(calls=[call("search_code", query="coupon")]))
    assert short.count("==> ") == 6 and "raise top_k" in short
    await result_of(agent, server, Say(calls=[call("write_file", path="new.py", content="def refund():\n    pass\n")]))
    search = Say(calls=[call("search_code", query="refund")])
    assert "new.py:1-2 refund\n1│def refund():" in await result_of(agent, server, search)

    async with using(agent) as user:
        await user.submit("/search tax")
        await user.sees("tax.py:1-2", "1  def add_tax():")
        user.press("ctrl+u")
        await user.sees_no("tax.py")
        user.type("cheaper")
        await user.sees("my shop/cart.py:3-4", "'[bold]cheaper[/]'")
        user.press("enter")
        await user.until(lambda: user.app.prompt.text == '@"my shop/cart.py":3-4 ')


async def test_a_large_project_gets_a_partial_answer_at_once_and_is_indexed_meanwhile(make_agent, server, project):
    lay_out(project, {f"lib/{number}.py": "def other():\n    pass\n" for number in range(200)})
    lay_out(project, {"private/coupon.py": "coupon = 1\n", "made.py": "# @generated\ncoupon = 2\n"})
    agent = await make_agent({"permissions.deny": ["read_file(private/**)"]})
    search = Say(calls=[call("search_code", query="coupon")])
    first = later = await result_of(agent, server, search)
    assert first.startswith("[Partial: ")
    assert re.findall(r"==> (.*)", first) == ["my shop/cart.py:3-4 apply_coupon"]
    async with asyncio.timeout(120):
        while later.startswith("[Partial: "):
            later = await result_of(agent, server, search)
    assert later == first.partition("\n")[2]


async def test_a_fault_of_the_indexing_in_the_background_is_named_by_a_later_search(make_agent, project):
    lay_out(project, {f"lib/{number}.py": "def other():\n    pass\n" for number in range(200)})
    agent = await make_agent()
    client, here = agent.feature(CodeSearch).client, Project.of(agent.context())
    assert (await client.search(here, "coupon", 1, wait=False)).partial
    (here.folder / "text-1" / "rows.lance").symlink_to("nowhere")
    with pytest.raises(JaceError, match="Cannot write the index"):
        async with asyncio.timeout(120):
            while (await client.search(here, "coupon", 1, wait=False)).partial:
                pass


async def test_a_file_that_ends_its_parser_is_cut_by_lines_and_a_small_window_gets_five_hits(
    make_agent, server, project
):
    (project / "tax.py").unlink()
    lay_out(project, {"my shop/cart.py": "def coupon():\n    pass\n" * 20_000})
    agent = await make_agent({"context_window": 16_000, "search.parse_seconds": 0.001})
    result = await result_of(agent, server, Say(calls=[call("search_code", query="coupon", top_k=20)]))
    assert re.findall(r"cart.py:\d+-\d+(.*)", result) == [""] * 5


async def test_without_lancedb_it_says_what_is_left(make_agent, monkeypatch):
    monkeypatch.setitem(sys.modules, "lancedb", None)
    agent = await make_agent()
    outcome = await run_command(agent, "/search coupon")
    assert outcome.failed
    assert "Only grep (grep_code) and the graph" in outcome.report.text
    assert "Graph: " in (await run_command(agent, "/index")).report.text


async def test_an_embedding_servers_requests_are_in_the_cost_and_under_the_cap(make_agent, project, home, monkeypatch):
    lay_out(project, {"a.py": "def drive():\n    return car\n"})
    prices = "input_price = 1000000\noutput_price = 0\n"
    lay_out(home, {".jace/config.toml": f"[models.vectors]\n{prices}[models.scripted]\n{prices}"})
    with EmbeddingServer() as endpoint:
        for name, value in (("PROVIDER", "openai"), ("MODEL", "vectors"), ("BASE_URL", endpoint.url)):
            monkeypatch.setenv(f"EMBEDDING_{name}", value)
        assert (await asyncio.to_thread(jace, project, "index")).returncode == 0
        agent = await make_agent({"limits.max_cost": 0.5, "search.embedding_wait": 60})
        await run_command(agent, "/search automobile")
    sessions, _ = await agent.feature(Ledger).project()
    bills = [bill for models in sessions.values() for bill in models.values()]
    assert [(bill.requests, bill.cost) for bill in bills] == [(1, {"USD": bill.usage.input}) for bill in bills]
    assert len(bills) == len(endpoint.requests) == 2
    assert "spending cap of" in (await agent.send("Hello")).reason
