"""What single providers and chat templates ask for."""

import subprocess
import sys

import pytest

from jace.agent_core.events import Notice, Spent
from jace.agent_core.events.messages import Image, Message, ToolCall, ToolSchema
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.llm.providers import PROVIDERS
from jace.agent_core.llm.resolve import resolve
from support.model_server import Fail, Say

TOOLS = (ToolSchema(name="read", description="Reads.", parameters={"type": "object"}),)
USER = Message(role="user", text="Hello")
UNEVEN = (
    USER,
    USER,
    Message(role="assistant", tool_calls=(ToolCall(id="c", name="read", arguments="{}"),)),
    Message(role="tool", call_id="c", text="the file"),
    Message(role="user", text="Steer"),
)
KEEP = {"type": "enabled", "clear_thinking": False}


@pytest.mark.parametrize("name", PROVIDERS)
def test_every_row_reads_its_three_variables(make_config, name):
    given = {"API_KEY": "key", "MODEL": "m", "BASE_URL": "https://box.invalid/v9"}
    endpoint = resolve(make_config(**{f"{name.upper()}_{suffix}": value for suffix, value in given.items()}))
    assert (endpoint.series, endpoint.api_key, endpoint.model, endpoint.base_url) == (name, *given.values())


@pytest.mark.parametrize(
    ("series", "model", "effort", "fields"),
    [
        ("glm", "glm-5.3", "off", {"thinking": KEEP, "reasoning_effort": "low"}),
        ("glm", "glm-5.3", "medium", {"thinking": KEEP, "reasoning_effort": "high"}),
        ("glm", "glm-5.1", "off", {"thinking": {"type": "disabled"}}),
        ("deepseek", "deepseek-flash", "auto", {}),
        ("deepseek", "deepseek-flash", "off", {"thinking": {"type": "disabled"}}),
        ("deepseek", "deepseek-flash", "max", {"thinking": {"type": "enabled"}, "reasoning_effort": "max"}),
        ("kimi", "kimi-k2.6", "off", {"thinking": {"type": "disabled"}}),
        ("kimi", "kimi-k2.7-code", "off", {}),
        ("kimi", "kimi-k3", "high", {"reasoning_effort": "high"}),
        ("step", "step-3.7-flash", "max", {"reasoning_effort": "high"}),
        ("dashscope", "qwen4-max", "off", {"enable_thinking": False}),
        ("openai", "gpt-6-sol", "low", {"reasoning_effort": "low"}),
        ("openrouter", "a/b", "off", {"reasoning": {"effort": "none"}}),
        ("anthropic", "claude-haiku-4-5", "low", {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ("gemini", "gemini-3.8-flash", "medium", {"reasoning_effort": "medium"}),
        ("ollama", "m", "off", {"reasoning_effort": "none"}),
        ("vllm", "m", "high", {"chat_template_kwargs": {"enable_thinking": True}}),
        ("llamacpp", "m", "off", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("lmstudio", "m", "high", {}),
    ],
)
async def test_thinking_effort_is_translated(server, talk, series, model, effort, fields):
    server.script("ok")
    await talk(series, {"id": model, "thinking": effort, "wire": "chat"}).ask()
    usual = ("model", "messages", "stream", "stream_options")
    assert {name: value for name, value in server.requests[0].items() if name not in usual} == fields


async def test_a_refused_effort_is_dropped_and_the_user_is_told(server, talk):
    server.script(Fail(400, "Unrecognized request argument supplied: reasoning_effort"), "ok")
    model = talk("generic", {"thinking": "high"})
    await model.ask()
    assert "reasoning_effort" not in server.requests[1]
    assert "refused thinking = high" in model.of(Notice)[0].text


def mistral(messages):
    return [each["role"] for each in messages if each["role"] in ("user", "assistant") and "tool_calls" not in each]


def gemma(messages):
    return [each["role"] for each in messages]


@pytest.mark.parametrize("counted", [mistral, gemma])
async def test_a_template_that_wants_alternating_roles_gets_them_with_nothing_lost(server, talk, counted):
    def template(body):
        roles = counted(body["messages"])
        if roles != [("user", "assistant")[at % 2] for at in range(len(roles))]:
            return Fail(500, "Jinja Exception: Conversation roles must alternate user/assistant/user/assistant/...")
        return "ok"

    server.default = template
    model = talk(retries=0)
    await model.ask(*UNEVEN, tools=TOOLS)
    before = len(server.requests)
    await model.ask(*UNEVEN, Message(role="assistant", text="ok"), USER, tools=TOOLS)
    assert len(server.requests) == before + 1
    assert server.raw[-1].startswith(server.raw[-2].removesuffix(b"]}"))
    assert all(text in server.raw[-1] for text in (b"Be brief.", rb"Hello\n\nHello", b"the file", b"Steer"))


async def test_a_model_without_tools_is_explained_and_can_be_used_to_chat(server, talk):
    server.default = lambda body: Fail(400, "gemma does not support tools") if "tools" in body else "ok"
    with pytest.raises(ModelError, match=r"models\.it\.tools false"):
        await talk("ollama").ask(tools=TOOLS)
    assert (await talk("ollama", {"tools": False}).ask(*UNEVEN, tools=TOOLS)).text == "ok"
    assert b"tool_call" not in server.raw[-1]


@pytest.mark.parametrize(
    "refusal",
    [
        Fail(500, "image input is not supported - hint: you may need to provide the mmproj"),
        Fail(400, "unknown variant `image_url`, expected `text`"),
        Fail(404, "No endpoints found that support image input"),
    ],
)
async def test_a_server_that_cannot_see_images_does_not_spoil_the_conversation(server, talk, refusal):
    server.script(refusal, "ok")
    model = talk()
    model.blobs["cat"] = b"png"
    await model.ask(Message(role="user", images=(Image(blob="cat", media_type="image/png"),)))
    assert b"image_url" not in server.raw[1]
    assert "cannot see images" in model.of(Notice)[0].text


@pytest.mark.parametrize(("series", "cost"), [("openai", {"USD": pytest.approx(0.001475)}), ("ollama", None)])
async def test_the_catalogue_prices_a_providers_other_models_but_no_local_one(server, talk, series, cost):
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}, "completion_tokens": 10}
    server.script(Say("ok", usage=usage))
    model = talk(series, {"id": "gpt-4o"})
    await model.ask()
    assert model.of(Spent)[0].cost == cost


def test_a_turn_loads_neither_the_sdk_nor_httpx2_nor_the_prices(server, project):
    server.default = "ready"
    code = """
import asyncio, sys
from jace.agent_core import Agent

async def main():
    async with Agent() as agent:
        print((await agent.send("Hello")).answer, {"httpx2", "openai", "genai_prices", "pydantic"} & {*sys.modules})

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=project)
    assert done.stdout == "ready set()\n", done.stderr
