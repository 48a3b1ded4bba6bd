"""Anthropic's Messages API: single requests and replies."""

import asyncio
import threading

import pytest

from jace.agent_core.events import Notice, ReasoningDelta, Retrying, Spent, TextDelta
from jace.agent_core.events.messages import Image, Message, Request, ToolCall, ToolSchema, Usage
from jace.agent_core.llm.discovery import ListedModel, list_models, try_model
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.llm.resolve import resolve
from support.messages_api import error
from support.model_server import Fail, Raw, Say, call

TOOLS = (ToolSchema(name="a.b", description="Reads.", parameters={"type": "object"}),)
ASKED = Message(role="user", text="Look")
CALLED = Message(role="assistant", tool_calls=(ToolCall(id="functions.a:0", name="a.b", arguments='{"x": 1}'),))
RESULT = Message(role="tool", call_id="functions.a:0", text="Seen.")
ADAPTIVE = {"type": "adaptive", "display": "summarized"}
STARTED = {"type": "message_start", "message": {"usage": {"input_tokens": 50, "output_tokens": 1}}}


def said(text):
    opening = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    return [
        STARTED,
        opening,
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
    ]


def stopped(reason, usage=None, **delta):
    return {"type": "message_delta", "delta": {"stop_reason": reason, **delta}, "usage": usage or {"output_tokens": 9}}


def refusal(message):
    return error(400, "invalid_request_error", message)


def thinking_in(request):
    return {name: request[name] for name in ("thinking", "output_config") if name in request}


@pytest.fixture
def claude(server, talk):
    server.messages_path = "/v1/messages"

    def make(model="claude-sonnet-5-5", series="anthropic", requests=None, **settings):
        return talk(series, {"id": model, "wire": "messages", **settings}, **(requests or {}))

    return make


@pytest.mark.parametrize("stream", [True, False])
async def test_a_reply_has_its_thinking_text_calls_and_bill(server, claude, stream):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90, "output_tokens": 20}
    calls = lambda body: [call(body["tools"][0]["name"], path=path) for path in ("一.py", "b")]  # noqa: E731
    server.script(lambda body: Say("Looking now.", "Let me think", calls(body), usage=usage))
    prices = {"input_price": 2, "cached_price": 0.1, "cache_write_price": 2.5, "output_price": 10}
    talk = claude(requests={"stream": stream}, **prices)
    reply = await talk.ask(tools=TOOLS)
    assert (reply.text, reply.reasoning, reply.finish) == ("Looking now.", "Let me think", "stop")
    assert [(c.name, c.arguments) for c in reply.tool_calls] == [("a.b", '{"path": "一.py"}'), ("a.b", '{"path": "b"}')]
    assert "".join(event.text for event in talk.of(ReasoningDelta) + talk.of(TextDelta)) == reply.reasoning + reply.text
    (spent,) = talk.of(Spent)
    assert spent.usage == Usage(input=1000, cached=900, cache_write=90, output=20)
    assert spent.cost == {"USD": pytest.approx((10 * 2 + 900 * 0.1 + 90 * 2.5 + 20 * 10) / 1e6)}
    assert server.headers[0]["x-api-key"] == "key-4242424242"
    assert server.headers[0]["authorization"] == "Bearer key-4242424242"


async def test_a_write_that_is_cached_for_an_hour_costs_twice_the_input(server, claude):
    usage = {"input_tokens": 0, "cache_creation_input_tokens": 1000, "output_tokens": 0}
    server.script(Say("ok", usage=usage | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}}))
    talk = claude(input_price=2, output_price=0)
    await talk.ask()
    assert talk.of(Spent)[0].cost == {"USD": pytest.approx(0.004)}


@pytest.mark.parametrize(
    ("late", "usage"),
    [
        ({"input_tokens": 0, "cache_read_input_tokens": None, "output_tokens": 7}, Usage(input=50, output=7)),
        ({"input_tokens": 5, "cache_read_input_tokens": 45, "output_tokens": 7}, Usage(input=50, cached=45, output=7)),
    ],
)
async def test_the_last_counts_hold_unless_they_are_blank(server, claude, late, usage):
    server.script(Raw([*said("Hi"), stopped("end_turn", late)], done=False))
    await (talk := claude()).ask()
    assert talk.of(Spent)[0].usage == usage


async def test_a_cancelled_reply_is_billed_for_what_it_wrote(server, claude):
    server.script(Raw([*said("word " * 80), threading.Event()]))
    talk = claude()

    def emit(event):
        talk.events.append(event)
        if isinstance(event, TextDelta):
            asking.cancel()

    asking = asyncio.create_task(talk.client.complete(Request(system="", messages=(ASKED,)), emit))
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert talk.of(Spent)[0].usage == Usage(input=50, output=100, estimated=True)


@pytest.mark.parametrize(
    ("reason", "finish"),
    [("max_tokens", "length"), ("pause_turn", "length"), ("tool_use", "lost"), ("stop_sequence", "stop")],
)
async def test_a_stop_reason_says_whether_the_reply_is_whole(server, claude, reason, finish):
    server.script(Say("Half", finish=reason))
    assert (await claude().ask()).finish == finish


@pytest.mark.parametrize("ending", [stopped("refusal"), {"type": "error", "error": {"type": "overloaded_error"}}])
async def test_a_request_that_fails_before_any_output_is_not_billed(server, claude, ending):
    server.script(Raw([STARTED, ending]))
    talk = claude(requests={"retries": 0})
    with pytest.raises(ModelError):
        await talk.ask()
    assert talk.of(Spent) == []


def in_stream(kind):
    return Raw([*said("Half"), {"type": "error", "error": {"type": kind, "message": "No."}}], done=False)


@pytest.mark.parametrize(
    "step",
    [
        in_stream("overloaded_error"),
        in_stream("api_error"),
        error(529, "overloaded_error", "Overloaded"),
        Raw(said("Half"), done=False),
        Raw([*said("Half"), {"type": "message_stop"}], done=False),
        Say("Half", finish="schema_enforcement_failed"),
    ],
)
async def test_a_passing_failure_is_tried_again(server, claude, step):
    server.script(step, "Whole.")
    assert (await (talk := claude()).ask()).text == "Whole."
    assert len(talk.of(Retrying)) == 1


@pytest.mark.parametrize(
    ("step", "kind", "words"),
    [
        (
            Raw([*said("Half"), stopped("refusal", stop_details={"explanation": "It is malware."})]),
            "filtered",
            "malware",
        ),
        (Say("Half", finish="model_context_window_exceeded"), "overflow", "too long"),
        (refusal("prompt is too long: 210000 tokens > 200000 maximum"), "overflow", "200000"),
        (error(413, "request_too_large", "Request exceeds the maximum size"), "overflow", "maximum size"),
        (refusal("Your credit balance is too low to access the Anthropic API."), "balance", "Top up"),
        (in_stream("billing_error"), "balance", "Top up"),
        (error(401, "authentication_error", "invalid x-api-key"), "auth", "api_key"),
        (error(404, "not_found_error", "model: claude-sonnet-5-5"), "missing", "model id"),
    ],
)
async def test_a_lasting_failure_is_explained_after_one_request(server, claude, step, kind, words):
    server.script(step)
    with pytest.raises(ModelError, match=words) as raised:
        await claude().ask()
    assert (raised.value.kind, len(server.posted)) == (kind, 1)


@pytest.mark.parametrize(
    ("model", "effort", "fields"),
    [
        ("claude-sonnet-5-5", "auto", {"thinking": ADAPTIVE}),
        ("claude-sonnet-5-5", "max", {"thinking": ADAPTIVE, "output_config": {"effort": "max"}}),
        ("claude-sonnet-5-5", "off", {"thinking": {"type": "between_tools"}}),
        ("claude-opus-5-5", "off", {"thinking": ADAPTIVE, "output_config": {"effort": "low"}}),
        ("claude-opus-4-7", "auto", {}),
        ("claude-opus-4-7", "off", {"thinking": {"type": "disabled"}}),
        ("anthropic/claude-opus-4.7", "medium", {"thinking": ADAPTIVE, "output_config": {"effort": "medium"}}),
        ("claude-haiku-4-5", "medium", {"thinking": {"type": "enabled", "budget_tokens": 8192}}),
        ("claude-sonnet-4-20250514", "low", {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ("claude-3-7-sonnet-latest", "low", {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
    ],
)
async def test_each_claude_is_asked_to_think_in_the_way_that_it_takes(server, claude, model, effort, fields):
    server.script("Hi")
    await claude(model, thinking=effort).ask()
    assert list(map(thinking_in, server.requests)) == [fields]


@pytest.mark.parametrize(("cap", "budget"), [(4000, 3000), (256, None)])
async def test_a_budget_leaves_room_for_the_answer(server, claude, cap, budget):
    server.script("Hi")
    await claude("claude-haiku-4-5", thinking="max", max_output=cap).ask()
    assert server.requests[0].get("thinking", {}).get("budget_tokens") == budget


async def test_a_refused_way_to_think_gives_way_to_the_next_and_only_the_last_loss_is_told(server, claude):
    server.script(refusal("adaptive thinking is not supported on this model"), "Hi", refusal("thinking: no"), "Hi")
    await (talk := claude("house-model", thinking="low")).ask()
    assert (server.requests[1]["thinking"], talk.of(Notice)) == ({"type": "enabled", "budget_tokens": 2048}, [])
    await talk.ask()
    assert thinking_in(server.requests[3]) == {}
    assert "refused thinking = low" in talk.of(Notice)[0].text


async def test_an_old_server_that_wants_a_turn_to_open_with_thinking_gets_none_until_the_next_turn(server, claude):
    server.script(refusal("messages.1.content.0.type: Expected `thinking` or `redacted_thinking`"), "Hi", "Hi")
    talk = claude("claude-haiku-4-5", thinking="low")
    await talk.ask(ASKED, CALLED, RESULT, tools=TOOLS)
    await talk.ask(ASKED, CALLED, RESULT, Message(role="assistant", text="Hi"), ASKED, tools=TOOLS)
    assert ["thinking" in request for request in server.requests] == [True, False, True]


@pytest.mark.parametrize(
    ("message", "cap"),
    [
        ("max_tokens: 32000 > 4096, which is the maximum allowed number of output tokens for claude-3-20240307", 4096),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        ("`max_tokens` must be at most 16,384", 16384),
    ],
)
async def test_a_lower_limit_on_the_reply_is_learned(server, claude, message, cap):
    server.script(refusal(message), "Hi")
    await claude("house-model").ask()
    assert [request["max_tokens"] for request in server.requests] == [32_000, cap]


async def test_the_cap_shrinks_to_fit_the_window(server, claude, monkeypatch):
    monkeypatch.setenv("JACE_CONTEXT_WINDOW", "100000")
    server.default = "Hi"
    talk = claude("house-model")
    for tokens in (1000, 50_000, 80_000):
        await talk.ask(Message(role="user", text="word" * tokens))
    first, second, third = (request["max_tokens"] for request in server.requests)
    assert (first, third) == (32_000, 8192)
    assert 20_000 < second < 25_000


@pytest.mark.parametrize(
    "message",
    [
        "input length and `max_tokens` exceed context limit: 1000 + 32000 > 20000, decrease input length",
        "This model's maximum context length is 20000 tokens. However, you requested 33000 tokens",
    ],
)
async def test_a_cap_that_overflows_an_unknown_window_is_lowered_and_nothing_is_compressed(server, claude, message):
    server.script(refusal(message), "Hi")
    assert (await claude("house-model").ask()).text == "Hi"
    assert 19_000 < server.requests[1]["max_tokens"] < 20_000


def with_image(message, name):
    image = Image(blob=name, media_type="image/png")
    return Message(role=message.role, text=message.text, call_id=message.call_id, images=(image,))


async def test_images_go_with_the_question_and_inside_the_result(server, claude):
    server.script("A cat.")
    talk = claude("glm-5.4", "glm")
    talk.blobs = {"a": b"cat", "b": b"dog"}
    await talk.ask(with_image(ASKED, "a"), CALLED, with_image(RESULT, "b"), tools=TOOLS)
    question, _, results = (message["content"] for message in server.requests[0]["messages"])
    assert question[1]["source"] == {"type": "base64", "media_type": "image/png", "data": "Y2F0"}
    assert [block.get("text") or block["source"]["data"] for block in results[0]["content"]] == ["Seen.", "ZG9n"]


async def test_refused_images_are_left_out_so_that_the_session_goes_on(server, claude):
    server.script(refusal("image dimensions exceed max allowed size for many-image requests: 2000 pixels"), "A dog.")
    talk = claude()
    talk.blobs = {"a": b"cat", "b": b"dog"}
    await talk.ask(with_image(ASKED, "a"), CALLED, with_image(RESULT, "b"), tools=TOOLS)
    assert (b"Y2F0" in server.raw[1], b"ZG9n" in server.raw[1]) == (False, True)
    assert "refused images" in talk.of(Notice)[0].text


async def test_past_calls_go_as_text_when_no_tools_are_offered(server, claude):
    server.script("Hi")
    await claude(tools=False).ask(ASKED, CALLED, RESULT, tools=TOOLS)
    assert server.requests[0]["messages"][1]["content"] == [{"type": "text", "text": '[Called a.b with {"x": 1}]'}]


async def test_a_lone_question_is_not_written_to_the_cache(server, claude):
    server.script("Hi")
    await claude().ask()
    assert b"cache_control" not in server.raw[0]


async def test_the_user_can_ask_for_the_longer_cache(server, claude):
    server.script("Hi")
    mark = {"type": "ephemeral", "ttl": "1h"}
    await claude(extra_body={"cache_control": mark}).ask(ASKED, CALLED, RESULT, tools=TOOLS)
    assert server.requests[0]["messages"][-1]["content"][-1]["cache_control"] == mark


async def test_a_field_of_the_users_that_was_for_chat_completions_is_dropped_alone(server, claude):
    server.script("Hi")
    await claude(extra_body={"reasoning_effort": "low"}).ask()
    assert [(r["thinking"], "reasoning_effort" in r) for r in server.requests] == [(ADAPTIVE, True), (ADAPTIVE, False)]
    server.refused.clear()


async def test_a_server_that_refuses_cache_marks_gets_none(server, claude):
    server.script(refusal("system.0.cache_control: Extra inputs are not permitted"), "Hi")
    await claude().ask(tools=TOOLS)
    assert [b"cache_control" in raw for raw in server.raw] == [True, False]


@pytest.mark.parametrize(
    ("series", "model", "effort", "fields"),
    [
        ("glm", "glm-5.1", "auto", {}),
        ("glm", "glm-5.1", "off", {"thinking": {"type": "disabled"}}),
        (
            "glm",
            "glm-5.3",
            "off",
            {"thinking": {"type": "enabled", "budget_tokens": 2048}, "output_config": {"effort": "low"}},
        ),
        ("kimi", "kimi-k2.6", "medium", {"thinking": {"type": "enabled", "budget_tokens": 8192}}),
        ("kimi", "kimi-k2.7-code", "off", {}),
        ("anthropic", "glm-5.1", "auto", {}),
    ],
)
async def test_another_vendor_gets_none_of_its_chat_fields(server, claude, series, model, effort, fields):
    server.script("Hi")
    await claude(model, series, thinking=effort).ask(tools=TOOLS)
    assert list(map(thinking_in, server.requests)) == [fields]


@pytest.mark.parametrize(("model", "requests"), [("deepseek-flash", 1), ("house-model", 2)])
async def test_a_server_that_wants_thinking_on_every_reply_gets_it(server, claude, model, requests):
    server.needs_reasoning = True
    server.script("Hi")
    await claude(model).ask(ASKED, CALLED, RESULT, tools=TOOLS)
    assert (len(server.requests), len(server.refused)) == (requests, requests - 1)
    server.refused.clear()


async def test_an_address_without_v1_works_as_it_does_in_anthropics_clients(server, make_config):
    server.messages_path = "/gateway/v1/messages"
    server.script("ready")
    config = make_config({"wire": "messages"}, JACE_BASE_URL=server.url.replace("/v1", "/gateway"))
    assert await try_model(resolve(config), config) == "ready"


async def test_models_are_listed_page_by_page_with_their_windows(server):
    server.pages = {
        "/v1/models": lambda headers: (
            {"data": [{"id": "new", "max_input_tokens": 1_000_000}], "has_more": True}
            if headers.get("x-api-key") == "key-4242424242" and "anthropic-version" in headers
            else refusal("anthropic-version: header is required")
        ),
        "/v1/models?after_id=new": {"data": [{"id": "old"}], "has_more": False},
    }
    assert await list_models(server.url, "key-4242424242") == [ListedModel("new", 1_000_000), ListedModel("old")]


# The series' default, and gateways that lack the API


async def test_claude_is_asked_on_the_messages_api_by_default(server, talk, make_config):
    server.messages_path = "/v1/messages"
    server.script("Hi")
    await talk("anthropic", {"id": "claude-sonnet-5-5"}).ask()
    assert server.posted == ["/v1/messages"]
    endpoint = resolve(make_config(JACE_BASE_URL="", JACE_MODEL="", ANTHROPIC_API_KEY="key-4242424242"))
    assert (endpoint.base_url, endpoint.wire, endpoint.spare_wire) == ("https://api.anthropic.com/v1", "messages", None)


@pytest.mark.parametrize(
    "answer",
    [
        None,
        Fail(403, "This route is not allowed"),
        Fail(400, "Invalid URL (POST /v1/messages)"),
        Fail(200, b"<html>The gateway's own page</html>"),
        Fail(200, {"status": "ok"}),
        Fail(500, "not implemented"),
    ],
)
async def test_a_gateway_with_only_chat_completions_keeps_working(server, talk, answer):
    server.messages_path = answer and "/v1/messages"
    server.default = lambda body: answer if "system" in body else "Hi"
    asking = talk("anthropic", {"id": "claude-sonnet-5-5"})
    assert (await asking.ask()).text == "Hi"
    server.posted.clear()
    await asking.ask()
    assert server.posted == ["/v1/chat/completions"]
    (notice,) = asking.of(Notice)
    assert notice.text.endswith("/config set models.it.wire chat")


async def test_a_wrong_key_does_not_cost_a_gateway_its_messages_api(server, talk):
    server.messages_path, server.key, server.default = "/v1/messages", "another", "Hi"
    asking = talk("anthropic", {"id": "claude-sonnet-5-5"})
    with pytest.raises(ModelError, match="did not accept the key"):
        await asking.ask()
    server.key = None
    await asking.ask()
    server.script(refusal("No."))
    with pytest.raises(ModelError, match="refused"):
        await asking.ask()
    assert server.posted[2:] == ["/v1/messages"] * 2


async def test_a_gateway_that_began_a_reply_has_the_messages_api(server, talk):
    server.messages_path, server.default = "/v1/messages", in_stream("api_error")
    with pytest.raises(ModelError, match="had an error"):
        await talk("anthropic", {"id": "claude-sonnet-5-5"}).ask()
    assert set(server.posted) == {"/v1/messages"}


async def test_a_wire_that_the_user_chose_has_no_spare(server, talk):
    with pytest.raises(ModelError, match="404"):
        await talk("anthropic", {"id": "claude-sonnet-5-5", "wire": "messages"}).ask()
    assert server.posted == ["/v1/messages"]
