"""/model, /thinking and /config."""

import asyncio

import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.commands.prompt_history import PromptHistory
from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer
from jace.agent_core.events.sessions import ModelChanged
from support.bills import printed
from support.habits import long_text
from support.model_server import ModelServer, Say, call
from support.tool_calls import files_in


@pytest.fixture
def deepseek(monkeypatch):
    with ModelServer() as running:
        running.needs_reasoning, running.default = True, "From DeepSeek."
        monkeypatch.setenv("DEEPSEEK_BASE_URL", running.url)
        yield running
    assert not running.refused


@pytest.fixture
def saved(server, home, monkeypatch):
    """The scripted model is set in config.toml, not by variables."""
    for name in ("BASE_URL", "MODEL", "CONTEXT_WINDOW"):
        monkeypatch.delenv(f"JACE_{name}")
    path = home / ".jace" / "config.toml"
    path.parent.mkdir()
    path.write_text(f'# Mine\nmodel = "scripted"\nbase_url = "{server.url}"\ncontext_window = 50000\n')
    return path


async def test_a_switch_keeps_the_conversation_and_says_what_will_override_it(server, deepseek, make_agent):
    server.script(Say(calls=[call("list_dir")]), "First.")
    agent = await make_agent()
    await agent.send("Remember 42")
    assert "JACE_MODEL overrides" in await printed(agent, "/model deepseek")
    await printed(agent, "/config set limits.max_steps 9")
    assert (await agent.send("Go on")).answer == "From DeepSeek."
    assert b"Remember 42" in deepseek.raw[0]
    assert [event.model for event in agent.stored() if isinstance(event, ModelChanged)] == ["deepseek/deepseek-flash"]


@pytest.mark.parametrize(("name", "window"), [("deepseek", 10**6), ("deepseek/unlisted", None), ("other", None)])
async def test_a_switch_is_remembered_and_a_window_stays_with_its_model(saved, deepseek, make_agent, name, window):
    first = await make_agent()
    assert "overrides" not in await printed(first, f"/model {name}")
    agent = await make_agent()
    assert (agent.endpoint.identity, agent.endpoint.context_window) == (first.endpoint.identity, window)
    await printed(agent, "/model scripted")
    assert (agent.endpoint.model, agent.endpoint.context_window) == ("scripted", 50_000)
    assert "# Mine" in saved.read_text()


async def test_a_smaller_window_is_compressed_to(server, make_agent):
    server.default = long_text("Noted. ", 1500)
    agent = await make_agent({"models.small.context_window": 8000})
    for _ in range(4):
        await agent.send("Go on")
    assert "will be compressed" in await printed(agent, "/model small")
    server.default = "Short."
    assert (await agent.send("And now?")).status == "success"
    assert len(server.raw[-1]) // 4 < 8000


async def test_the_picker_groups_by_series_and_has_the_servers_own_models(server, deepseek, make_agent):
    server.pages["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "served"}]}
    agent = await make_agent(answers="ask")
    events = agent.events()
    picking = asyncio.create_task(printed(agent, "/model"))
    asked = await anext(event async for event in events if isinstance(event, QuestionAsked))
    options = asked.question.options
    assert [option.value for option in options[:3]] == ["scripted", "served", "deepseek/deepseek-flash"]
    assert options[0].group == options[1].group != options[2].group == "DeepSeek"
    agent.answer(asked.id, Answer(choice="yes", text="served"))
    assert "Now using served" in await picking
    assert "deepseek-v4-pro" in await printed(await make_agent(), "/model")


async def test_thinking_changes_the_next_request_and_later_runs(server, make_agent, monkeypatch):
    server.default = "ok"
    agent = await make_agent()
    await printed(agent, "/effort HIGH")
    await agent.send("Hello")
    assert server.requests[0]["reasoning_effort"] == "high"
    assert "Thinking is high" in await printed(await make_agent(), "/thinking")
    monkeypatch.setenv("JACE_THINKING", "low")
    agent = await make_agent()
    assert "JACE_THINKING overrides" in await printed(agent, "/thinking off")
    assert agent.endpoint.effort == "off"


async def test_config_shows_values_and_sources_but_no_key(saved, make_agent, monkeypatch):
    monkeypatch.setenv("GLM_API_KEY", "short")
    agent = await make_agent({"limits.max_steps": 7})
    rows = {name: rest for name, *rest in (await run_command(agent, "/config all")).report.rows}
    changed = [row[0] for row in (await run_command(agent, "/config")).report.rows]
    assert changed == [name for name, (_, source) in rows.items() if source != "default"]
    assert rows["model"] == ["scripted", str(saved)]
    assert rows["limits.max_steps"] == ["7", "--max-steps"]
    assert rows["requests.retries"] == ["5", "default"]
    assert (rows["api_key"], rows["GLM_API_KEY"]) == (["[redacted]", "JACE_API_KEY"], ["[redacted]", "environment"])


async def test_config_sets_and_unsets_at_once(make_agent):
    agent = await make_agent()
    await printed(agent, "/config requests.retries = 2")
    await printed(agent, "/config set models.glm-5.3.input_price=1 models.glm-5.3.output_price=2")
    assert (agent.config.settings.requests.retries, agent.config.settings.models["glm-5.3"].output_price) == (2, 2)
    assert await printed(agent, "/config unset requests.retries") == "requests.retries is now 5 (default)."
    assert "JACE_CONTEXT_WINDOW overrides" in await printed(agent, "/config set context_window 9000")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("/config set requests.retrys 2", "requests.retries"),
        ("/config set requests.retries many", "whole number"),
        ("/config set requests.retries", "a key and a value"),
        ("/config set base_url nowhere", "not a URL"),
        ("/config set roles.planner kimi", "KIMI_API_KEY"),
        ("/config set fallbacks [a", "not JSON"),
        ("/config set . 1", "a key and a value"),
        ("/config unset", "Name the setting"),
        ("/config requests.retrys", "requests.retries"),
        ("/model glm", "GLM_API_KEY"),
        ("/thinking hard", "low, medium"),
    ],
)
async def test_bad_input_is_explained_and_changes_nothing(saved, make_agent, line, advice):
    agent, before = await make_agent(), saved.read_text()
    report = (await run_command(agent, line)).report
    assert report.failed
    assert advice in report.text
    assert (saved.read_text(), agent.endpoint.model) == (before, "scripted")


@pytest.mark.parametrize("key", ["k3y-0123456789", "tiny1"])
async def test_a_provider_is_added_and_its_key_reaches_only_the_config(server, make_agent, home, key):
    agent = await make_agent()
    lines = [f"/config set platforms.mine.base_url={server.url} platforms.mine.api_key={key}"]
    lines += [f"/config GLM_API_KEY {key}", f"/confg set api_key {key}", f"/config set platfoms.x.api_key {key}"]
    for line in [*lines, "/config all", "/model mine/m"]:
        PromptHistory(agent.config).add(line)
        await printed(agent, line)
    server.script("ok")
    await agent.send("Hello")
    assert server.headers[0]["authorization"] == f"Bearer {key}"
    await agent.close()
    holders = [path.name for path, data in files_in(home).items() if key.encode() in data]
    assert holders == ["config.toml"]


async def test_a_setting_that_changes_the_model_says_so(make_agent, monkeypatch):
    for name in ("BASE_URL", "MODEL"):
        monkeypatch.delenv(f"JACE_{name}")
    assert "The model is now kimi/" in await printed(await make_agent(), "/config set kimi.api_key k")
