"""From settings to an endpoint. Nothing here makes a request."""

from datetime import UTC, datetime

import pytest

from jace.agent_core.errors import NoModel, SettingsError
from jace.agent_core.events.messages import Usage
from jace.agent_core.llm.providers import PROVIDERS
from jace.agent_core.llm.resolve import choices, resolve

GATEWAY = "https://gateway.invalid/v1"
DIRECT = {"JACE_BASE_URL": GATEWAY, "JACE_MODEL": "m", "JACE_API_KEY": "direct", "JACE_CONTEXT_WINDOW": "9000"}


@pytest.mark.parametrize("row", [row for row in PROVIDERS.values() if row.default_model], ids=lambda row: row.name)
def test_a_providers_key_is_a_whole_configuration(make_config, row):
    endpoint = resolve(make_config(**{row.key_variables[-1]: " key\n"}))
    assert (endpoint.model, endpoint.base_url, endpoint.api_key) == (row.default_model, row.base_url, "key")


def test_a_providers_variables_choose_model_and_address(make_config):
    endpoint = resolve(make_config(GLM_API_KEY="g", OLLAMA_MODEL="qwen3:8b", OLLAMA_BASE_URL="http://box.invalid:1"))
    assert (endpoint.series, endpoint.model, endpoint.base_url) == ("ollama", "qwen3:8b", "http://box.invalid:1/v1")
    assert (endpoint.api_key, endpoint.context_window, endpoint.price) == ("", None, None)


@pytest.mark.parametrize(
    ("variables", "advice"),
    [({}, "JACE_BASE_URL"), ({"NVIDIA_API_KEY": "k"}, "NVIDIA_MODEL"), ({"JACE_BASE_URL": GATEWAY}, "JACE_MODEL")],
)
def test_no_model_says_what_to_set(make_config, variables, advice):
    with pytest.raises(NoModel, match=advice):
        resolve(make_config(**variables))


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ({"model": "glm"}, "GLM_API_KEY"),
        ({"model": "mystery"}, "Name its platform"),
        ({"model": "m", "base_url": "localhost:8080"}, "not a URL"),
        ({"model": "m", "base_url": "http://host:port"}, "not a URL"),
        ({"model": "m", "models": {"m": {"platform": "deepsek"}}}, "models.m.platform.*Did you mean deepseek"),
        ({"model": "p/m", "platforms": {"p": {}}}, "platforms.p.base_url"),
    ],
)
def test_a_bad_setting_is_named(make_config, flags, advice):
    with pytest.raises(SettingsError, match=advice):
        resolve(make_config(flags))


@pytest.mark.parametrize("name", ["kimi", "Kimi", "kimi/kimi-k2.7-code", "kimi-k2.7-code"])
def test_a_model_can_be_named_in_several_ways(make_config, name):
    endpoint = resolve(make_config(GLM_API_KEY="g", MOONSHOT_API_KEY="k"), name)
    assert (endpoint.name, endpoint.api_key, endpoint.context_window) == ("kimi/kimi-k2.7-code", "k", 262_144)


@pytest.mark.parametrize("model", ["gpt-6-sol", "openai/gpt-6-sol", "openai"])
def test_base_url_keeps_its_model_and_gets_no_providers_key(make_config, model):
    endpoint = resolve(make_config(JACE_BASE_URL=GATEWAY, JACE_MODEL=model, OPENAI_API_KEY="o"))
    assert (endpoint.base_url, endpoint.model, endpoint.api_key) == (GATEWAY, model, "")


def test_a_platform_on_another_host_gets_no_providers_key(make_config):
    flags = {"model": "p/m", "platforms": {"p": {"series": "openai", "base_url": GATEWAY}}}
    assert resolve(make_config(flags, OPENAI_API_KEY="o")).api_key == ""


def test_the_top_level_key_and_window_stay_with_their_model(make_config):
    config = make_config(**DIRECT, GLM_API_KEY="g")
    found = [resolve(config, name) for name in ("", "other", "glm")]
    assert [(each.api_key, each.context_window) for each in found] == [("direct", 9000), ("direct", None), ("g", 10**6)]
    with pytest.raises(SettingsError, match="DEEPSEEK_API_KEY"):
        resolve(config, "deepseek")


@pytest.mark.parametrize(("host", "currency"), [("open.bigmodel.cn", "CNY"), ("api.z.ai", "USD")])
def test_the_host_tells_the_series_its_key_and_the_currency(make_config, host, currency):
    url = f"https://{host}/api/paas/v4"
    endpoint = resolve(make_config(JACE_BASE_URL=url + "/chat/completions/", GLM_API_KEY="g"))
    assert (endpoint.series, endpoint.base_url, endpoint.api_key, endpoint.currency) == (
        "glm",
        url,
        "g",
        currency,
    )


def test_the_model_id_tells_the_dialect_but_not_the_window(make_config):
    endpoint = resolve(make_config(JACE_BASE_URL=GATEWAY, JACE_MODEL="glm-tiny"))
    assert (endpoint.series, endpoint.context_window, endpoint.extra) == ("glm", None, {})


def test_every_choice_is_usable_and_found_again_by_its_name(make_config):
    config = make_config({"models": {"keyless": {"platform": "glm"}}}, **DIRECT, DEEPSEEK_API_KEY="d")
    found = choices(config)
    assert [each.name for each in found] == ["m", "deepseek/deepseek-flash", "deepseek/deepseek-v4-pro"]
    assert [resolve(config, each.name) for each in found] == found


def test_deepseek_costs_half_outside_its_peak_hours(make_config):
    price = resolve(make_config(DEEPSEEK_API_KEY="d")).price
    costs = [price.of(Usage(input=10**6), datetime(2026, 12, day, 2, tzinfo=UTC)) for day in (25, 26)]
    assert costs == [{"CNY": 2}, {"CNY": 1}]


@pytest.mark.parametrize(
    ("variables", "platform"),
    [
        ({"VLLM_BASE_URL": GATEWAY, "JACE_MODEL": "my-model", "GROQ_API_KEY": "k"}, "vllm"),
        ({"VLLM_BASE_URL": GATEWAY, "JACE_MODEL": "MiniMax-M3"}, "vllm"),
        ({"VLLM_BASE_URL": GATEWAY, "JACE_MODEL": "MiniMax-M3", "MINIMAX_API_KEY": "k"}, "vllm"),
        ({"OPENROUTER_API_KEY": "k", "JACE_MODEL": "x-ai/grok-4.7", "XAI_API_KEY": "k"}, "openrouter"),
        ({"OPENAI_BASE_URL": GATEWAY, "XAI_API_KEY": "k"}, "openai"),
        ({"GLM_API_KEY": "k", "JACE_MODEL": "grok-4.7", "XAI_API_KEY": "k"}, "xai"),
        ({"GLM_API_KEY": "k", "XAI_MODEL": "grok-4.7", "XAI_API_KEY": "k"}, "xai"),
    ],
)
def test_a_key_that_another_program_uses_does_not_displace_the_users_platform(make_config, variables, platform):
    assert resolve(make_config(**variables)).platform == platform
