"""What is sent."""

import subprocess
import sys

import pytest

from jace.agent_core.events.messages import Image, Message, ToolCall, ToolSchema
from jace.agent_core.llm.providers import PROVIDERS
from support.model_server import PASS_BACK, Fail, ModelServer, Raw, Say, call, chunk

USER = Message(role="user", text="Hello")
TOOLS = (ToolSchema(name="read", description="Reads.", parameters={"type": "object"}),)


def exchange(reply):
    fields = {name: getattr(reply, name) for name in ("text", "reasoning", "tool_calls", "series", "extra")}
    results = [Message(role="tool", call_id=each.id, text="done") for each in reply.tool_calls]
    return [Message(role="assistant", **fields), *(results or [USER])]


def foreign(*calls):
    calls = calls or (ToolCall(id="c1", name="read", arguments="{}"),)
    results = (Message(role="tool", call_id=each.id) for each in calls)
    return [
        USER,
        Message(role="assistant", tool_calls=calls, series="other", extra={"reasoning_details": [1]}),
        *results,
    ]


def past(server):
    return [message for message in server.requests[-1]["messages"] if message["role"] == "assistant"]


@pytest.mark.parametrize("series", PROVIDERS)
async def test_each_request_extends_the_last_on_one_connection(server, talk, series):
    server.needs_reasoning = series in ("deepseek", "kimi", "generic")
    server.script(Say(reasoning="hm", calls=[call("read")]), "plain", "end")
    model, history = talk(series), [USER]
    for _ in range(3):
        history += exchange(await model.ask(*history, tools=TOOLS))
    assert server.raw[1].startswith(server.raw[0].removesuffix(b"]}"))
    assert server.raw[2].startswith(server.raw[1].removesuffix(b"]}"))
    assert len(server.connections) == 1


@pytest.mark.parametrize(
    ("series", "fields"), [("glm", {"reasoning_content"}), ("ollama", {"reasoning"}), ("step", set())]
)
async def test_reasoning_goes_back_by_the_series_rule(server, talk, series, fields):
    server.default = Say("ok", "hm")
    model = talk(series)
    await model.ask(USER, *exchange(await model.ask()))
    assert past(server)[0].keys() - {"role", "content"} == fields


@pytest.mark.parametrize(
    "words",
    [PASS_BACK, "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2"],
)
async def test_a_demand_for_reasoning_is_learned_and_outlives_the_client(server, talk, words):
    server.default = lambda _: "ok" if all("reasoning_content" in each for each in past(server)) else Fail(400, words)
    reply = await talk().ask(*foreign())
    await talk().ask(*foreign(), *exchange(reply))
    assert len(server.requests) == 3


async def test_a_server_that_refuses_its_own_reasoning_gets_none(server, talk):
    refusal = Fail(400, "property 'reasoning_content' is unsupported")
    server.default = lambda _: refusal if any("reasoning_content" in each for each in past(server)) else Say("ok", "hm")
    model = talk()
    assert (await model.ask(USER, *exchange(await model.ask()))).text == "ok"


async def test_opaque_fields_go_back_only_to_the_series_that_wrote_them(server, talk):
    signature, details = {"google": {"thought_signature": "abc"}}, [{"type": "reasoning.encrypted", "data": "x"}]
    opening = chunk(tool_calls=[call("read").wire()], reasoning_details=details)
    server.script(Raw([opening, chunk(tool_calls=[{"extra_content": signature}]), chunk("stop")]), "ok", "ok")
    model = talk("gemini")
    history = [*foreign(), *exchange(await model.ask())]
    await model.ask(*history)
    others, own = past(server)
    assert "skip_thought" in str(others["tool_calls"][0]["extra_content"])
    assert "reasoning_details" not in others
    assert (own["tool_calls"][0]["extra_content"], own["reasoning_details"]) == (signature, details)
    await talk("openai").ask(*history)
    assert b"signature" not in server.raw[-1]


async def test_odd_history_is_made_legal_the_same_way_each_time(server, talk):
    server.default = "ok"
    calls = [ToolCall(id="x" * 50 + str(at), name=name, arguments="{}") for at, name in enumerate(["", "a.b c", "读"])]
    history = [
        *foreign(*calls),
        Message(role="assistant", text=" "),
        Message(role="user"),
        Message(role="user", text="\udc80"),
    ]
    await talk().ask(*history)
    await talk().ask(*history)
    assert not server.refused
    assert server.raw[0] == server.raw[1]


async def test_a_tool_with_an_illegal_name_is_called_by_its_own(server, talk):
    server.script(lambda body: Say(calls=[call(body["tools"][0]["function"]["name"])]))
    reply = await talk().ask(tools=(ToolSchema(name="mcp__a.b__c", description="", parameters={}),))
    assert reply.tool_calls[0].name == "mcp__a.b__c"


async def test_images_from_tools_follow_the_whole_batch(server, talk):
    server.default = "ok"
    images = tuple(Image(blob=name, media_type="image/png") for name in ("here", "gone"))
    history = foreign(*(ToolCall(id=name, name="read", arguments="{}") for name in "ab"))
    history[2] = Message(role="tool", call_id="a", text="shot", images=images)
    model = talk()
    model.blobs["here"] = b"png"
    await model.ask(*history)
    _, shown, gone = server.requests[0]["messages"][-1]["content"]
    assert shown["image_url"]["url"] == "data:image/png;base64,cG5n"
    assert "no longer" in gone["text"]
    await talk("generic", {"vision": False}).ask(*history)
    assert b"cannot see images" in server.raw[1]


async def test_extra_fields_and_the_output_cap_follow_the_series(server, talk):
    server.default = "ok"
    await talk("glm").ask(tools=TOOLS)
    await talk("openai", {"id": "gpt-6-sol", "max_output": 99, "extra_body": {"seed": 1}}).ask()
    glm, gpt = server.requests
    assert glm["tool_stream"] is True
    assert "max_tokens" not in glm
    assert (gpt["reasoning_effort"], gpt["max_completion_tokens"], gpt["seed"]) == ("none", 99, 1)


async def test_openai_variables_and_proxies_do_not_touch_a_local_server(server, talk, monkeypatch):
    server.script("ok")
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAuthorization: Bearer private")
    monkeypatch.delenv("JACE_API_KEY")
    with ModelServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        await talk().ask()
        assert not proxy.connections
    assert "private" not in str(server.headers)


def test_the_sdk_is_not_imported_until_it_is_needed():
    code = (
        "import sys, jace.agent_core.llm.discovery, jace.agent_core.llm.resolve;"
        "print({'openai', 'httpx2'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
