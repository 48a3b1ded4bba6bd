"""Retries, errors and cancelling."""

import asyncio
import socket
import threading

import pytest

from jace.agent_core.events import Retrying, Spent, TextDelta
from jace.agent_core.llm.failures import ModelError
from support.model_server import Fail, Raw, Say, chunk


def error(status, message="no", **fields):
    return Fail(status, {"error": {"message": message, **fields}})


async def failure_of(model):
    with pytest.raises(ModelError) as raised:
        await model.ask()
    return raised.value


MAXIMUM = "This model's maximum context length is 65536 tokens. However, you requested 70000 tokens"
GEMINI = "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."
CLASSES = [
    ("glm", error(400, code=1261), "overflow", None),
    ("glm", error(429, code="1113"), "balance", None),
    ("glm", error(429, code="1310"), "balance", None),
    ("glm", error(429, code="1302"), "throttled", None),
    ("glm", Raw([chunk("sensitive")]), "filtered", None),
    ("glm", Raw([chunk("network_error")]), "broken", None),
    ("glm", Raw([chunk("model_context_window_exceeded")]), "overflow", None),
    ("deepseek", error(400, MAXIMUM, code="invalid_request_error"), "overflow", 65536),
    ("deepseek", error(402), "balance", None),
    ("deepseek", Raw([chunk("insufficient_system_resource")]), "server", None),
    ("kimi", error(400, "Your request exceeded model token limit: 262144 (requested: 3)"), "overflow", 262144),
    ("kimi", error(429, type="exceeded_current_quota_error"), "balance", None),
    ("kimi", error(429, type="engine_overloaded_error"), "throttled", None),
    ("iflytek", Raw([{"code": 10012, "message": "model_context_window_exceeded"}]), "overflow", None),
    ("iflytek", Raw([{"error": {"code": 10012, "message": "Engine busy"}}]), "throttled", None),
    ("modelscope", error(429, code="insufficient_quota"), "throttled", None),
    ("modelscope", error(429, "exceeded today's quota for model", code="insufficient_quota"), "balance", None),
    ("nvidia", error(400, "max_tokens must be at least 1, got -5"), "overflow", None),
    ("dashscope", error(400, "Range of input length should be [1, 30720]"), "overflow", 30720),
    ("dashscope", error(400, code="Arrearage"), "balance", None),
    ("openai", error(429, code="insufficient_quota"), "balance", None),
    ("openai", error(400, "Input tokens exceed the configured limit of 922,000 tokens"), "overflow", 922000),
    ("openrouter", Raw([{"error": {"code": 402, "message": "Pay"}}]), "balance", None),
    ("openrouter", Raw([chunk("error")]), "server", None),
    ("anthropic", error(400, "prompt is too long: 300 tokens > 200000 maximum"), "overflow", 200000),
    ("anthropic", error(529), "server", None),
    ("gemini", Fail(400, [{"error": {"code": 400, "message": GEMINI}}]), "overflow", 8192),
    ("llamacpp", error(400, type="exceed_context_size_error", n_ctx=8192), "overflow", 8192),
    ("lmstudio", Fail(200, {"error": "tokens to keep is greater than the context length"}), "overflow", None),
    ("generic", error(404), "missing", None),
    ("generic", Fail(200, b"<html>Welcome</html>"), "missing", None),
    ("generic", Fail(308, b"", {"Location": "/elsewhere"}), "refused", None),
    ("generic", error(400, "Bad thing"), "refused", None),
]


@pytest.mark.parametrize(("series", "answer", "kind", "limit"), CLASSES)
async def test_each_providers_errors_are_classed_and_only_passing_ones_retried(
    server, talk, series, answer, kind, limit
):
    server.default = answer
    failure = await failure_of(talk(series, retries=1))
    assert (failure.kind, failure.limit) == (kind, limit)
    assert len(server.requests) == (2 if kind in ("throttled", "server", "broken") else 1)


@pytest.mark.parametrize(
    "broken",
    [
        Raw([chunk(content="hal")], cut=True),
        Raw([chunk(content="hal")]),
        Raw([chunk(content="hal"), "{oops"]),
        Raw([chunk(content="hal"), {"choices": [7]}]),
        Raw([chunk(content="hal"), {"error": "upstream died"}]),
    ],
)
async def test_a_broken_stream_is_billed_and_retried_visibly(server, talk, broken):
    server.script(broken, "whole")
    model = talk()
    assert (await model.ask()).text == "whole"
    assert [type(event) for event in model.events] == [TextDelta, Spent, Retrying, TextDelta, Spent]
    assert [spent.usage.estimated for spent in model.of(Spent)] == [True, False]
    assert server.raw[0] == server.raw[1]


async def test_silence_times_out_and_names_the_setting(server, talk):
    server.script(Say("hal", hold=threading.Event()))
    assert "requests.chunk_timeout" in str(await failure_of(talk(chunk_timeout=0.05, retries=0)))


async def test_waits_follow_retry_after_and_otherwise_double(server, talk):
    past = {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}
    server.script(Fail(429, headers={"Retry-After": "0.03"}), Fail(503, headers=past), Fail(502, b"<html>"), "ok")
    model = talk(backoff=0.001)
    await model.ask()
    first, second, third = (event.delay for event in model.of(Retrying))
    assert first == 0.03
    assert 0.002 <= second < 0.004 <= third
    assert len(model.of(Spent)) == 1


async def test_a_very_long_retry_after_ends_the_request(server, talk):
    server.script(Fail(429, headers={"Retry-After": "3600"}))
    assert "60 min" in str(await failure_of(talk()))


async def test_a_bad_key_is_not_retried_or_shown_and_its_setting_is_named(server, talk, caplog):
    caplog.set_level("DEBUG")
    server.key = "another"
    failure = await failure_of(talk("glm"))
    assert (failure.kind, len(server.requests)) == ("auth", 1)
    assert "platforms.here.api_key" in str(failure)
    assert "4242" not in str(failure) + caplog.text


async def test_a_key_that_cannot_be_a_header_is_explained(server, talk, monkeypatch):
    monkeypatch.setenv("JACE_API_KEY", "密钥-123456789")
    assert (await failure_of(talk())).kind == "auth"
    assert not server.requests


async def test_a_server_that_is_not_running_is_given_up_early(talk, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        monkeypatch.setenv("JACE_BASE_URL", url)
        failure = await failure_of(talk())
    assert failure.kind == "unreachable"
    assert url in str(failure)
    assert "3 tries" in str(failure)


async def test_cancelling_hangs_up_and_bills_what_was_written(server, talk):
    server.script(Say("so far", hold=threading.Event()), "next")
    model = talk()
    asking = asyncio.create_task(model.ask())
    while not model.of(TextDelta):
        await asyncio.sleep(0.005)
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert await asyncio.to_thread(server.hung_up.wait, 20)
    assert [spent.usage.estimated for spent in model.of(Spent)] == [True]
    assert (await model.ask()).text == "next"
