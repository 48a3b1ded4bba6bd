"""Which price a request is billed at, and what the spending cap makes of it."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from jace.agent_core.events import Spent
from jace.agent_core.events.messages import Usage
from jace.agent_core.features.ledger.cap import require_prices
from jace.agent_core.llm.catalogue import price_of
from jace.agent_core.llm.providers import PROVIDERS
from jace.agent_core.llm.resolve import resolve
from support.model_server import Raw, Say, chunk

TOKENS = {"prompt_tokens": 1000, "completion_tokens": 100}
AUTO = {"id": "openrouter/auto"}
BYOK = {"cost": 0.01, "cost_details": {"upstream_inference_cost": 0.2}}


@pytest.mark.parametrize(
    ("series", "model", "figure", "cost"),
    [
        ("openrouter", AUTO, {"cost": 0.25}, 0.25),
        ("openrouter", {"id": "anthropic/claude-sonnet-5.5"}, {"cost": 0}, 0),
        ("openrouter", {"id": "anthropic/claude-sonnet-5.5"}, {"cost": "much"}, 0.003),
        ("openrouter", AUTO, {**BYOK, "is_byok": True}, 0.21),
        ("openrouter", AUTO, {**BYOK, "is_byok": False}, 0.01),
        ("openrouter", {**AUTO, "input_price": 1, "output_price": 10}, {"cost": 0.25}, 0.002),
        ("xai", {"id": "grok-4.7"}, {"cost_in_usd_ticks": 5 * 10**9}, 0.5),
        ("generic", {}, {"cost": 0.25}, 0.25),
        ("glm", {"id": "glm-5.3"}, {}, 0.00184),
    ],
)
async def test_the_users_price_comes_first_then_the_providers_figure(server, talk, series, model, figure, cost):
    server.script(Say("ok", usage=TOKENS | figure))
    asked = talk(series, model)
    await asked.ask()
    assert asked.of(Spent)[0].cost == {"USD": pytest.approx(cost)}


@pytest.mark.parametrize(
    ("name", "usage", "year", "cost"),
    [
        ("gemini/gemini-3.8-flash", Usage(input=100_000, output=100_000), 2026, {"USD": 0.45}),
        ("gemini/gemini-3.8-flash", Usage(input=100_000, output=100_000), 2027, {"USD": 0.9}),
        ("openai/gpt-6-sol", Usage(input=200_000, output=100_000), 2027, {"USD": 1.4}),
        ("openai/gpt-6-sol", Usage(input=300_000, output=100_000), 2027, {"USD": 2.7}),
        ("anthropic/claude-sonnet-5-5", Usage(input=600_000, cached=100_000, cache_write=400_000), 2027, {"USD": 1.21}),
        (
            "anthropic/claude-sonnet-5-5",
            Usage(input=100_000, cache_write=100_000, cache_write_hour=100_000),
            2027,
            {"USD": 0.4},
        ),
        ("glm/glm-5.3", Usage(input=1_000_000), 2027, {"CNY": 8}),
    ],
)
def test_list_prices_follow_dates_tiers_and_the_cache(make_config, name, usage, year, cost):
    endpoint = resolve(make_config(**{f"{name.partition('/')[0].upper()}_API_KEY": "k"}), name)
    assert price_of(endpoint).of(usage, datetime(year, 12, 1, tzinfo=UTC)) == pytest.approx(cost)


def test_each_model_of_the_table_has_a_price_in_the_currency_that_the_cap_counts_on(make_config):
    for row in (row for row in PROVIDERS.values() if row.models and not row.local):
        for host in ("gateway.test", *(f"a{host}" if host[0] == "." else host for host in row.hosts)):
            config = make_config(JACE_BASE_URL=f"https://{host}/v1", JACE_API_KEY="k")
            for model in row.models:
                endpoint = resolve(config, model)
                assert price_of(endpoint).currency == endpoint.currency, (host, model)


@pytest.mark.parametrize(("figure", "requests", "why"), [({"cost": 1}, 2, "spending cap of"), ({}, 1, "is unknown")])
async def test_the_cap_counts_the_providers_figure_and_stops_without_it(server, make_agent, figure, requests, why):
    server.default = Say("ok", usage=TOKENS | figure)
    platform = {"series": "openrouter", "base_url": server.url}
    agent = await make_agent({"platforms.here": platform, "model": "here/openrouter/auto", "limits.max_cost": 1.5})
    require_prices(agent.config)
    endings = [await agent.send("Hello") for _ in range(3)]
    assert len(server.requests) == requests
    assert why in endings[-1].reason


@pytest.mark.parametrize(("served", "dollars"), [("anthropic/claude-sonnet-5.5", 2), ("", 5), ("new/model", 5)])
async def test_a_routed_request_that_breaks_off_counts_against_the_cap(server, make_agent, served, dollars):
    server.default = Raw([chunk(content="Well") | {"model": served}], done=False, cut=True)
    platform = {"series": "openrouter", "base_url": server.url}
    flags = {"platforms.here": platform, "model": "here/openrouter/auto", "limits.max_cost": 0.0001}
    agent = await make_agent(flags | {"requests.retries": 0})
    first, second = [await agent.send("Hello") for _ in range(2)]
    assert first.cost == {"USD": pytest.approx(dollars * first.usage.input / 1e6, rel=0.05)}
    assert (len(server.requests), "spending cap of" in second.reason) == (1, True)


def test_the_price_list_is_loaded_only_while_the_model_works(server, project, monkeypatch):
    """The request is held until the list is there, so a list that came only after the reply would hang."""
    monkeypatch.setenv("JACE_MODEL", "kimi-k3")
    code = """
import asyncio, os, sys
from pathlib import Path
from jace.agent_core.features.ledger.cap import require_prices
from jace.agent_core.llm import catalogue
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

async def main():
    config = load(Origin(Path.cwd(), dict(os.environ), {"limits.max_cost": 1}))
    require_prices(config)
    async with catalogue.Pricing(resolve(config)).loading(lambda: None):
        print("genai_prices" in sys.modules)
        while "genai_prices" not in sys.modules:
            await asyncio.sleep(0.01)

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=project, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("False\n", "")
