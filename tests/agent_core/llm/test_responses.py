"""OpenAI's Responses API."""

import pytest

from jace.agent_core.events import ReasoningDelta, Retrying, Spent, TextDelta
from jace.agent_core.events.messages import Image, Message, ToolSchema, Usage
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.llm.resolve import resolve
from support.model_server import Fail, Raw, Say, call

TOOLS = (ToolSchema(name="a.b", description="Reads.", parameters={"type": "object"}),)
NEEDS = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses."


@pytest.fixture
def model(server, talk):
    server.speaks_responses = True
    return lambda **requests: talk("openai", {"id": "gpt-6.1-sol"}, **requests)


@pytest.mark.parametrize("stream", [True, False])
async def test_a_reply_has_its_reasoning_text_calls_and_usage(server, model, stream):
    usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 900}, "output_tokens": 10}
    calls = lambda body: [call(body["tools"][0]["name"], path=path) for path in ("一.py", "b")]  # noqa: E731
    server.script(lambda body: Say("Looking now.", "Let me think", calls(body), usage=usage))
    talk = model(stream=stream)
    reply = await talk.ask(tools=TOOLS)
    assert (reply.text, reply.reasoning) == ("Looking now.", "Let me think")
    assert [(c.name, c.arguments) for c in reply.tool_calls] == [("a.b", '{"path": "一.py"}'), ("a.b", '{"path": "b"}')]
    assert "".join(event.text for event in talk.of(ReasoningDelta) + talk.of(TextDelta)) == reply.reasoning + reply.text
    (spent,) = talk.of(Spent)
    assert spent.usage == Usage(input=1000, cached=900, output=10)
    assert spent.cost == {"USD": pytest.approx((100 * 2 + 900 * 0.1 + 10 * 10) / 1e6)}


async def test_reasoning_is_replayed_and_each_request_extends_the_last_through_a_resume(server, make_agent):
    server.speaks_responses = True
    server.script(Say("Looking.", "hm", [call("list_dir")]), Say("Done.", "so"), "Again.", "Other.")
    first = await make_agent({"wire": "responses"})
    assert (await first.send("Look")).answer == "Done."
    await first.close()
    agent = await make_agent({"wire": "responses"}, resume="latest")
    await agent.send("More")
    for earlier, later in ((0, 1), (1, 2)):
        assert server.raw[later].startswith(server.raw[earlier].removesuffix(b"]}"))
    items = [item for item in server.requests[1]["input"] if item.get("role") != "user"]
    assert [item.get("phase") or item["type"] for item in items] == [
        "reasoning",
        "commentary",
        "function_call",
        "function_call_output",
    ]
    agent.configure(agent.config, "another")
    await agent.send("And you?")
    assert b"sealed" in server.raw[2]
    assert b"sealed" not in server.raw[3]


async def test_images_are_input_parts(server, model):
    server.script("A cat.")
    talk = model()
    talk.blobs["cat"] = b"png"
    await talk.ask(Message(role="user", text="What?", images=(Image(blob="cat", media_type="image/png"),)))
    assert server.requests[0]["input"][0]["content"][1]["image_url"] == "data:image/png;base64,cG5n"


@pytest.mark.parametrize(
    "broken",
    [
        [{"type": "error", "code": "rate_limit_exceeded", "message": "Slow down"}],
        [{"type": "response.failed", "response": {"status": "failed", "error": {"code": "server_error"}}}],
        [{"type": "response.output_text.delta", "output_index": 0, "delta": "Hal"}],
    ],
)
async def test_a_stream_that_fails_or_ends_early_is_retried(server, model, broken):
    server.script(Raw(broken, done=False), Say("Whole", finish="max_output_tokens"))
    talk = model()
    reply = await talk.ask()
    assert (reply.text, reply.finish, len(talk.of(Retrying))) == ("Whole", "length", 1)


async def test_an_overflow_inside_the_stream_is_one(server, model):
    error = {"code": "context_length_exceeded", "message": "Input tokens exceed the configured limit of 272000 tokens"}
    server.script(Raw([{"type": "response.failed", "response": {"status": "failed", "error": error}}], done=False))
    with pytest.raises(ModelError) as raised:
        await model().ask()
    assert (raised.value.kind, raised.value.limit) == ("overflow", 272_000)


async def test_summaries_are_given_up_where_they_are_refused(server, model):
    server.script(Fail(400, "Your organization must be verified to generate reasoning summaries."), "ok")
    await model().ask()
    assert [body["reasoning"] for body in server.requests] == [{"summary": "auto"}, {}]


@pytest.mark.parametrize("has_responses", [True, False])
async def test_a_server_that_says_tools_need_it_gets_it_or_else_no_reasoning(server, talk, has_responses):
    server.speaks_responses = has_responses
    server.default = lambda body: (
        "ok" if "input" in body or body.get("reasoning_effort") == "none" else Fail(400, NEEDS)
    )
    model = talk()
    await model.ask(tools=TOOLS)
    before = len(server.requests)
    await model.ask(tools=TOOLS)
    assert len(server.requests) == before + 1
    assert ("input" in server.requests[-1]) == has_responses


def test_the_table_chooses_it_for_openai_and_for_models_that_need_it(make_config):
    gateway = make_config(OPENAI_API_KEY="k", OPENAI_BASE_URL="https://gateway.invalid/v1")
    assert resolve(make_config(OPENAI_API_KEY="k")).wire == "responses"
    assert [resolve(gateway, name).wire for name in ("gpt-6-sol", "gpt-6-astra")] == ["responses", "responses"]
