"""Failover, roles and windows, through a real agent."""

import pytest

from jace.agent_core.events import AssistantMessage, Notice, Spent, StatusChanged
from jace.agent_core.events.sessions import ModelChanged
from support.model_server import Fail, ModelServer, Raw, Say, call, chunk
from support.runs import stored

USAGE = {"prompt_tokens": 1000, "completion_tokens": 0}


@pytest.fixture
def spare():
    with ModelServer() as running:
        running.default = Say("From the spare.", usage=USAGE)
        yield running
    assert not running.refused


@pytest.fixture
def two(spare):
    prices = {"input_price": 5, "output_price": 5, "currency": "CNY"}
    return {
        "platforms.other": {"base_url": spare.url, "api_key": "key-of-the-spare-1"},
        "models.spare": {"platform": "other", "context_window": 32_000, **prices},
    }


@pytest.mark.parametrize(
    "failure",
    [Fail(503), Fail(401), Fail(402), Fail(429, headers={"Retry-After": 60}), Raw([chunk(content="Hal")], cut=True)],
)
async def test_a_fallback_takes_over_in_sight_and_at_its_own_price(server, spare, two, make_agent, failure):
    server.default = failure
    agent = await make_agent({**two, "fallbacks": ["spare"]})
    events = agent.events()
    assert (await agent.send("Hello")).answer == "From the spare."
    assert len(server.requests) <= 2
    assert spare.headers[0]["authorization"] == "Bearer key-of-the-spare-1"
    assert [(each.platform, each.cost) for each in stored(agent, Spent)][-1] == ("other", {"CNY": 0.005})
    assert [(each.previous, each.model, each.cause) for each in stored(agent, ModelChanged)] == [
        ("scripted", "spare", "failover")
    ]
    assert any("spare takes over" in notice.text for notice in stored(agent, Notice))
    assert len(stored(agent, AssistantMessage)) == 1
    assert agent.endpoint.context_window == 32_000
    events.close()
    assert [event.model async for event in events if isinstance(event, StatusChanged)][-1] == "spare"


@pytest.mark.parametrize(("seconds", "answer"), [(300, "From the spare."), (0, "Back.")])
async def test_the_first_choice_is_tried_again_when_its_time_has_come(server, two, make_agent, seconds, answer):
    server.script(Fail(402), "Back.")
    agent = await make_agent({**two, "models.scripted.fallbacks": ["spare"], "requests.failover_seconds": seconds})
    await agent.send("One")
    agent.configure(agent.config)
    assert (await agent.send("Two")).answer == answer
    assert stored(agent, ModelChanged)[-1].cause == ("failover" if seconds else "return")


async def test_when_all_fail_the_turn_ends_and_the_next_one_tries_all_again(server, spare, two, make_agent):
    server.script(Fail(402), "Back.")
    spare.default = Fail(401)
    agent = await make_agent({**two, "fallbacks": ["spare"]})
    assert "other did not accept the key" in (await agent.send("One")).reason
    assert (await agent.send("Two")).answer == "Back."


async def test_a_bad_request_is_not_passed_on_and_a_bad_fallback_is_named_once(server, spare, two, make_agent):
    agent = await make_agent({**two, "fallbacks": ["kimi", "spare"]})
    assert [(await agent.send("Hello")).status for _ in range(2)] == ["failed"] * 2
    assert not spare.requests
    assert sum("KIMI_API_KEY" in notice.text for notice in stored(agent, Notice)) == 1


async def test_a_role_has_its_own_model_or_else_the_main_one(two, make_agent):
    agent = await make_agent({**two, "roles.planner": "spare", "roles.judge": "kimi"})
    planner = agent.model.for_role("planner")
    assert planner.endpoint.name == "spare"
    assert planner.for_role("summariser") is agent.model.for_role("judge") is agent.model


async def test_a_known_window_costs_no_request(server, make_agent):
    server.script("ok")
    await (await make_agent()).send("Hello")
    assert not server.fetched


@pytest.mark.parametrize(
    "pages",
    [
        {"/v1/models": {"data": [{"id": "file.gguf", "meta": {"n_ctx": 24_000, "n_ctx_train": 131_072}}]}},
        {"/v1/models": {"data": [{"id": "x", "max_model_len": 9}, {"id": "scripted", "max_model_len": 24_000}]}},
        {"/v1/models": {"data": [{"id": "scripted", "context_length": 24_000}]}},
        {"/api/ps": {"models": [{"name": "scripted:latest", "context_length": 24_000}]}},
        {
            "/v1/models": {"data": [{"id": "scripted", "owned_by": "organization_owner"}]},
            "/api/v0/models": {"data": [{"id": "scripted", "max_context_length": 9, "loaded_context_length": 24_000}]},
        },
    ],
    ids=["llama.cpp", "vLLM", "OpenRouter", "Ollama", "LM Studio"],
)
async def test_an_unknown_window_comes_from_the_server_once(server, make_agent, monkeypatch, pages):
    monkeypatch.delenv("JACE_CONTEXT_WINDOW")
    server.pages |= pages
    server.default = "ok"
    agent = await make_agent()
    await agent.send("One")
    asked = list(server.fetched)
    await agent.send("Two")
    assert (agent.endpoint.context_window, server.fetched) == (24_000, asked)


async def test_ollama_is_asked_again_once_it_has_loaded_the_model(server, make_agent, monkeypatch):
    def load(_):
        server.pages["/api/ps"] = {"models": [{"name": "scripted", "context_length": 24_000}]}
        return Say(calls=[call("list_dir")])

    monkeypatch.delenv("JACE_CONTEXT_WINDOW")
    server.pages["/api/ps"] = {"models": []}
    server.script(load, "ok")
    agent = await make_agent()
    await agent.send("Hello")
    assert agent.endpoint.context_window == 24_000
    assert not any("unknown" in notice.text for notice in stored(agent, Notice))


async def test_a_window_that_nobody_tells_is_not_guessed(server, make_agent, monkeypatch):
    monkeypatch.delenv("JACE_CONTEXT_WINDOW")
    server.default = "ok"
    agent = await make_agent()
    await agent.send("One")
    await agent.send("Two")
    assert agent.endpoint.context_window is None
    assert sum("JACE_CONTEXT_WINDOW" in notice.text for notice in stored(agent, Notice)) == 1


async def test_a_learned_window_stays_with_its_model_until_the_user_sets_another(two, make_agent, make_config):
    agent = await make_agent(two)
    agent.model.learn_window(9000)
    windows = []
    for flags, name in (({}, "spare"), ({}, ""), ({"thinking": "low"}, "scripted"), ({"context_window": 7000}, "")):
        agent.configure(make_config({**two, **flags}), name)
        windows.append(agent.endpoint.context_window)
    assert windows == [32_000, 32_000, 9000, 7000]


async def test_a_spending_cap_knows_a_catalogue_price_from_the_start(server, make_agent, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.script("ok")
    agent = await make_agent({"model": "it", "models.it": {"platform": "openai", "id": "gpt-4o"}, "limits.max_cost": 1})
    assert (await agent.send("Hello")).cost["USD"] > 0
    assert not any("unknown" in notice.text for notice in stored(agent, Notice))
