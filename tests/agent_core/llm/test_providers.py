"""What particular providers send and want: cache marks, reasoning, lost calls, addresses, regions and plans."""

import pytest

from jace.agent_core.errors import SettingsError
from jace.agent_core.events import Notice, Retrying
from jace.agent_core.events.messages import Message, ToolCall, ToolSchema
from jace.agent_core.features.code_index.search.embedders import open_embedder
from jace.agent_core.llm.failures import Failure, ModelError, explain
from jace.agent_core.llm.resolve import resolve
from support.model_replies import chunk
from support.model_server import Fail, Raw, Say, call
from support.runs import notices
from support.sites import Site

TOOLS = tuple(ToolSchema(name=name, description="Does.", parameters={"type": "object"}) for name in ("a", "b"))
USER = Message(role="user", text="Hello")
MARK = {"type": "ephemeral"}


def as_message(reply):
    return Message(role="assistant", text=reply.text, reasoning=reply.reasoning, series=reply.series, extra=reply.extra)


async def replayed(server, model, *chunks):
    """How a reply of these chunks goes back to the server."""
    server.script(Raw([*chunks, chunk("stop")]), "ok")
    await model.ask(USER, as_message(await model.ask()), USER)
    return server.requests[-1]["messages"][2]


@pytest.mark.parametrize(("model", "marks"), [("anthropic/claude-opus-5.5", 3), ("qwen/qwen4-max", 3), ("z-ai/glm", 0)])
async def test_openrouter_is_asked_to_cache_where_it_would_not(server, talk, model, marks):
    server.default = "ok"
    asked = talk("openrouter", {"id": model})
    await asked.ask(tools=TOOLS)
    calling = Message(role="assistant", tool_calls=(ToolCall(id="c", name="a", arguments="{}"),))
    await asked.ask(USER, calling, Message(role="tool", call_id="c", text="Done"), tools=TOOLS)
    assert [raw.count(b"cache_control") for raw in server.raw] == [marks, marks]
    if marks:
        body = server.requests[1]
        marked = (body["messages"][0]["content"][0], body["tools"][-1], body["messages"][-1]["content"][0])
        assert [each["cache_control"] for each in marked] == [MARK] * 3


async def test_refused_cache_marks_are_left_out_with_a_warning(server, talk):
    server.script(Fail(400, "Extra inputs are not permitted: cache_control"), "ok")
    model = talk("anthropic", {"id": "claude-opus-5-5", "wire": "chat"})
    await model.ask()
    assert [b"cache_control" in raw for raw in server.raw] == [True, False]
    assert "paid in full" in model.of(Notice)[0].text


async def test_streamed_reasoning_details_go_back_whole_with_their_signature(server, talk):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 0, "data": "x"}
    pieces = [{**text, "text": "Let", "signature": ""}, {**text, "text": " me"}, {**text, "signature": "s"}]
    pieces += [{**text, "index": 1, "text": "Next"}, sealed, sealed]
    whole = [{**text, "text": "Let me", "signature": "s"}, *pieces[3:]]
    model = talk("openrouter")
    sent = await replayed(server, model, *(chunk(reasoning_details=[each]) for each in pieces), chunk(content="Hi"))
    assert sent == {"role": "assistant", "content": "Hi", "reasoning_details": whole}

    server.script("ok")
    stored = Message(role="assistant", text="Hi", series="openrouter", extra={"reasoning_details": pieces})
    await model.ask(USER, stored, USER)
    assert server.requests[-1]["messages"][2] == sent


@pytest.mark.parametrize(
    ("series", "model", "delta", "sent"),
    [
        ("vllm", "m", {"reasoning": "Hm", "content": "Hi"}, {"reasoning": "Hm", "content": "Hi"}),
        ("groq", "m", {"reasoning": "Hm", "content": "Hi"}, {"content": "Hi"}),
        ("minimax", "MiniMax-M3", {"content": "<think>Hm</think>\n\nHi"}, {"content": "<think>Hm</think>\n\nHi"}),
        ("vllm", "MiniMaxAI/M2", {"content": "<think>Hm</think>Hi"}, {"content": "<think>Hm</think>\n\nHi"}),
        ("vllm", "qwen3", {"content": "<think>Hm</think>Hi"}, {"content": "Hi"}),
    ],
)
async def test_reasoning_goes_back_as_the_model_wants_it(server, talk, series, model, delta, sent):
    assert await replayed(server, talk(series, {"id": model}), chunk(**delta)) == {"role": "assistant", **sent}


async def test_a_server_that_refuses_its_own_reasoning_gets_none(server, talk):
    server.script(Raw([chunk("stop", reasoning="Hm", content="Hi")]))
    server.script(Fail(400, "'messages.2': property 'reasoning' is unsupported"), "ok")
    model = talk()
    await model.ask(USER, as_message(await model.ask()), USER)
    assert [b"Hm" in raw for raw in server.raw] == [False, True, False]


@pytest.mark.parametrize(
    ("step", "finish", "text"),
    [
        (Say("I will.", finish="function_call_filter: MALFORMED_FUNCTION_CALL"), "lost", "I will."),
        (Say(finish="tool_calls"), "lost", ""),
        (
            Raw([{"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}]),
            "lost",
            "",
        ),
        (Raw([{"error": {"code": "tool_use_failed", "failed_generation": "<function"}}]), "lost", "<function"),
        (Say(calls=[call("a")]), "stop", ""),
    ],
)
async def test_a_call_that_never_arrived_is_reported_as_lost(server, talk, step, finish, text):
    server.script(step)
    reply = await talk().ask(tools=TOOLS)
    assert (reply.finish, reply.text) == (finish, text)


async def test_geminis_wait_is_read_from_the_body(server, talk):
    details = [{"@type": "QuotaFailure"}, {"@type": "RetryInfo", "retryDelay": "0.025s"}]
    server.script(Fail(429, [{"error": {"code": 429, "message": "Slow down", "details": details}}]), "ok")
    model = talk("gemini")
    await model.ask()
    assert [event.delay for event in model.of(Retrying)] == [0.025]


async def test_nim_is_given_room_to_answer_unless_it_refuses_so_much(server, talk):
    server.script(Fail(400, "max_tokens must be at most 8192"), "ok", "ok")
    await talk("nvidia").ask()
    await talk("nvidia", {"max_output": 99}).ask()
    assert [body.get("max_tokens") for body in server.requests] == [16_384, None, 99]


@pytest.mark.parametrize("has_responses", [True, False])
async def test_gpt_on_a_gateway_keeps_its_thinking_or_the_user_is_told(server, talk, has_responses):
    server.speaks_responses, server.default = has_responses, "ok"
    model = talk("openai", {"id": "gpt-6-sol"})
    await model.ask(tools=TOOLS)
    await model.ask(USER, Message(role="assistant", text="ok"), USER, tools=TOOLS)
    if has_responses:
        (key,) = {body["prompt_cache_key"] for body in server.requests}
        assert 0 < len(key) <= 64
    else:
        assert [body["reasoning_effort"] for body in server.requests] == ["none", "none"]
    assert ["thinking off" in notice.text for notice in model.of(Notice)] == ([] if has_responses else [True])


@pytest.mark.parametrize(
    ("given", "series", "path"),
    [
        ("r.openai.azure.com", "azure", "/openai/v1"),
        ("r.cognitiveservices.azure.com/openai/responses?api-version=2025-04-01-preview", "azure", "/openai/v1"),
        ("r.services.ai.azure.com/openai/", "azure", "/openai/v1"),
        ("dashscope-us.aliyuncs.com", "dashscope", "/compatible-mode/v1"),
        ("coding-intl.dashscope.aliyuncs.com", "dashscope", "/v1"),
        ("w.ap-southeast-1.maas.aliyuncs.com", "dashscope", "/compatible-mode/v1"),
        ("api.kimi.com", "kimi", "/coding/v1"),
        ("api.minimaxi.com/anthropic", "minimax", "/anthropic/v1"),
        ("api.groq.com", "groq", "/openai/v1"),
    ],
)
def test_a_providers_address_is_completed(make_config, given, series, path):
    endpoint = resolve(make_config(JACE_BASE_URL=f"https://{given}", JACE_MODEL="m", JACE_API_KEY="k"))
    assert (endpoint.series, endpoint.base_url) == (series, f"https://{given.partition('/')[0]}{path}")


def test_a_makers_name_in_an_id_stays_on_openrouter_without_the_makers_key(make_config):
    name = "minimax/minimax-m3"
    assert resolve(make_config(OPENROUTER_API_KEY="k"), name).identity == ("https://openrouter.ai/api/v1", name)
    assert resolve(make_config(OPENROUTER_API_KEY="k", MINIMAX_API_KEY="k"), name).platform == "minimax"


def test_the_table_knows_who_sees_and_the_ids_of_kimis_plan(make_config):
    assert resolve(make_config(DASHSCOPE_API_KEY="k")).vision
    plan = make_config(KIMI_API_KEY="k", KIMI_BASE_URL="https://api.kimi.com/coding/v1")
    assert (resolve(plan).model, resolve(plan, "k3-256k").context_window) == ("kimi-for-coding", 262_144)


ONLY_AGENTS = {"message": "Kimi For Coding is currently only available for Coding Agents such as Kimi CLI"}
KIMI_PLAN = {"KIMI_API_KEY": "sk-kimi-1", "KIMI_BASE_URL": "https://api.kimi.com/coding/v1"}
ALI_PLAN = {"DASHSCOPE_API_KEY": "sk-sp-1", "DASHSCOPE_BASE_URL": "https://coding.dashscope.aliyuncs.com/v1"}


@pytest.mark.parametrize(
    ("variables", "status", "error", "kind", "words"),
    [
        ({"ZAI_API_KEY": "k1"}, 401, {}, "auth", "set ZAI_BASE_URL to https://api.z.ai/api/paas/v4"),
        ({"MOONSHOT_API_KEY": "k1"}, 401, {}, "auth", "set MOONSHOT_BASE_URL to https://api.moonshot.ai/v1"),
        ({"GLM_API_KEY": "k1"}, 429, {"code": "1113"}, "balance", "Zhipu lists, and Jace is not one"),
        (KIMI_PLAN, 403, {**ONLY_AGENTS, "type": "access_terminated_error"}, "auth", "The key is not at fault"),
        (KIMI_PLAN, 403, {"message": "usage limit", "type": "access_terminated_error"}, "balance", "renews"),
        ({"KIMI_API_KEY": "sk-kimi-1"}, 401, {}, "auth", "Moonshot lists, and Jace is not one"),
        ({"DASHSCOPE_API_KEY": "sk-sp-1"}, 403, {}, "auth", "https://coding-intl.dashscope.aliyuncs.com/v1"),
        (ALI_PLAN | {"DASHSCOPE_API_KEY": "sk-1"}, 401, {}, "auth", "begins with sk-sp-"),
        (ALI_PLAN, 429, {"message": "week allocated quota exceeded"}, "balance", "renews"),
        ({"STEP_API_KEY": "k1"}, 402, {}, "balance", "STEP_BASE_URL to https://api.stepfun.com/step_plan/v1"),
        ({"MINIMAX_API_KEY": "sk-cp-1"}, 401, {}, "auth", "MINIMAX_BASE_URL to https://api.minimaxi.com/v1"),
        (
            {"MINIMAX_API_KEY": "sk-cp-1"},
            429,
            {"type": "rate_limit_error", "message": "usage limit exceeded (2056)"},
            "balance",
            "Token Plan renews",
        ),
    ],
)
def test_a_refusal_names_the_plan_or_region_behind_it(make_config, variables, status, error, kind, words):
    failure = Failure({"error": {"message": "No", **error}}, status=status)
    explained = explain(failure, resolve(make_config(**variables)))
    assert explained.kind == kind
    assert words in str(explained)


async def test_minimaxs_error_inside_a_success_is_one(server, talk):
    server.script(Fail(200, {"choices": None, "base_resp": {"status_code": 1008, "status_msg": "No money"}}))
    with pytest.raises(ModelError, match="used up: No money"):
        await talk("minimax").ask()


def test_a_claude_subscriptions_token_is_not_sent_to_anthropic(make_config):
    with pytest.raises(SettingsError, match=r"ANTHROPIC_API_KEY was not sent.*not in Jace\. Use an API key"):
        resolve(make_config(ANTHROPIC_API_KEY="sk-ant-oat01-abc"))


async def test_a_plans_terms_are_told_once_and_jace_keeps_its_name(server, make_agent, monkeypatch):
    monkeypatch.setenv("JACE_API_KEY", "sk-kimi-0123456789")
    server.default = "ok"
    agent = await make_agent()
    for _ in range(2):
        await agent.send("Hello")
    assert notices(agent).count("Jace is not one") == 1
    assert {headers["user-agent"] for headers in server.headers} == {"jace"}


def test_embeddings_are_retried_and_need_no_index(make_config):
    with Site() as site:

        def busy(_):
            site.serve("/embeddings", {"data": [{"embedding": [1, 0]}, {"index": 1, "embedding": [0, 1]}]})
            return "Slow down"

        site.serve("/embeddings", busy, status=429, headers={"Retry-After": "0"})
        embedder = open_embedder(make_config(EMBEDDING_PROVIDER="openai", EMBEDDING_BASE_URL=site.url), print)
        assert embedder.passages(["a", "b"]).tolist() == [[1, 0], [0, 1]]
        assert len(site.visits) == 2
