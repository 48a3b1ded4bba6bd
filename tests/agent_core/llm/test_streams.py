"""Reading replies, however a server streams them."""

import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jace.agent_core.events import CallDelta, ReasoningDelta, Retrying, Spent, TextDelta
from jace.agent_core.events.messages import Usage
from jace.agent_core.llm.connection import EventStream
from jace.agent_core.llm.fragments import ThinkTags
from support.model_server import Fail, Raw, Say, call, chunk

STOP = chunk("stop")


def part(name=None, arguments=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


async def test_reasoning_text_and_calls_stream(server, talk):
    server.script(Say("An answer\u2028in pieces", "Some thinking first", [call("write_file", content="x" * 4000)]))
    model = talk()
    reply = await model.ask()
    assert "".join(event.text for event in model.of(TextDelta)) == reply.text == "An answer\u2028in pieces"
    assert "".join(event.text for event in model.of(ReasoningDelta)) == reply.reasoning == "Some thinking first"
    assert json.loads(reply.tool_calls[0].arguments) == {"content": "x" * 4000}
    assert {event.name for event in model.of(CallDelta)} == {"write_file"}
    assert len(model.of(CallDelta)) < 100


ONE = [("read", '{"a":1}')]
TWO = [("read", '{"a":1}'), ("read", '{"a":2}')]
ODDITIES = {
    "no index": ([[part("read", '{"a":1}', id="1")], [part("read", '{"a":2}', id="2")]], TWO),
    "no index or id": ([[part("read", '{"a":1}'), part("read", '{"a":2}')]], TWO),
    "empty id and name": ([[part("read", '{"a"', id="1", index=0)], [part("", ":1}", id="", index=0)]], ONE),
    "repeated name": ([[part("read", '{"a"', id="1", index=0)], [part("read", ":1}", id="1", index=0)]], ONE),
    "split name": ([[part("re", id="1", index=0)], [part("ad", '{"a":1}', index=0)]], ONE),
    "new id each time": ([[part("read", '{"a"', id="1", index=0)], [part(None, ":1}", id="2", index=0)]], ONE),
    "shared index": ([[part("read", '{"a":1}', id="1", index=0)], [part("read", '{"a":2}', id="2", index=0)]], TWO),
    "index twice in a chunk": ([[part("read", '{"a"', id="1", index=0), part(None, ":1}", index=0)]], ONE),
    "arguments as an object": ([[part("read", {"a": 1}, id="1", index=0)]], [("read", '{"a": 1}')]),
    "interleaved": (
        [
            [part("read", '{"a"', id="1", index=0), part("read", '{"a"', id="2", index=1)],
            [part(None, ":2}", index=1)],
            [part(None, ":1}", index=0)],
        ],
        TWO,
    ),
}


@pytest.mark.parametrize("oddity", ODDITIES)
async def test_odd_tool_call_streams_are_assembled(server, talk, oddity):
    fragments, expected = ODDITIES[oddity]
    server.script(Raw([*(chunk(tool_calls=each) for each in fragments), STOP]))
    calls = (await talk().ask()).tool_calls
    assert [(each.name, each.arguments) for each in calls] == expected
    assert len({each.id for each in calls if each.id}) == len(expected)


async def test_cut_arguments_come_back_as_written(server, talk):
    server.script(Say(calls=[call("write_file", raw='{"content": "hal')], finish="length"))
    reply = await talk().ask()
    assert (reply.finish, reply.tool_calls[0].arguments) == ("length", '{"content": "hal')


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "hm"},
        {"reasoning": "hm", "reasoning_content": "hm"},
        {"reasoning_content": "", "reasoning": "hm"},
        {"reasoning": "hm", "reasoning_details": [{"text": "hm"}]},
        {"reasoning_details": [{"text": "hm"}]},
        {"content": "<think>hm</think>\n\n"},
    ],
)
async def test_reasoning_is_read_once_from_any_field(server, talk, delta):
    server.script(Raw([chunk(**delta), chunk(content="ok"), STOP]))
    reply = await talk().ask()
    assert (reply.reasoning, reply.text) == ("hm", "ok")


@given(st.sets(st.integers(0, 45)), st.booleans())
def test_think_tags_may_be_cut_anywhere(cuts, leading):
    answer = "<b>use <think> tags</b>"
    text = f"\n<think>a < b</think>\n{answer}" if leading else answer
    tags, edges = ThinkTags(), [0, *sorted(cuts), None]
    pieces = [tags.add(text[edges[at] : edges[at + 1]]) for at in range(len(edges) - 1)] + [tags.flush()]
    assert ["".join(side) for side in zip(*pieces, strict=True)] == ["a < b" if leading else "", answer]


@given(st.integers(1, 40))
def test_events_may_be_cut_anywhere(size):
    data = ': hi\r\n\r\ndata:\n\nevent: x\ndata: {"a":\ndata: "你"}\r\n\r\ndata:{"b":1}\ndata: {"c":2}'.encode()
    stream = EventStream()
    events = [event for at in range(0, len(data), size) for event in stream.add(data[at : at + size])]
    assert [*events, *stream.end()] == [{"a": "你"}, {"b": 1}, {"c": 2}]


async def test_an_emoji_split_over_chunks_is_joined_and_a_lone_half_replaced(server, talk):
    server.script(Raw([chunk(content="a\ud83d"), chunk(content="\ude00b\udc80"), STOP]))
    model = talk()
    assert (await model.ask()).text == "".join(event.text for event in model.of(TextDelta)) == "a😀b\ufffd"


COUNTS = {"prompt_tokens": 1000, "completion_tokens": 50}
FOREIGN = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 50}


@pytest.mark.parametrize(
    "ending",
    [
        [STOP, {"choices": [], "usage": {**COUNTS, "prompt_tokens_details": {"cached_tokens": 900}}}],
        [{**STOP, "usage": {**COUNTS, "prompt_tokens_details": None, "prompt_cache_hit_tokens": 900}}],
        [{"choices": [{"delta": {}, "finish_reason": "stop", "usage": {**COUNTS, "cached_tokens": 900}}]}],
        [{**STOP, "usage": {"prompt_tokens": 1}}, {"usage": FOREIGN}],
    ],
)
async def test_cached_tokens_are_priced_alike_in_every_usage_format(server, talk, ending):
    server.script(Raw([chunk(content="ok"), *ending]))
    model = talk("generic", {"input_price": 10, "cached_price": 1, "output_price": 20, "currency": "cny"})
    await model.ask()
    [spent] = model.of(Spent)
    assert spent.usage == Usage(input=1000, cached=900, output=50)
    assert spent.cost == {"CNY": pytest.approx((100 * 10 + 900 * 1 + 50 * 20) / 1e6)}


async def test_missing_usage_is_estimated_and_an_unknown_price_stays_unknown(server, talk):
    server.script(Say("你好世界" * 25, usage=None))
    model = talk()
    await model.ask()
    [spent] = model.of(Spent)
    assert (spent.usage.estimated, spent.usage.output, spent.cost) == (True, 100, None)


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
async def test_plain_json_in_answer_to_a_stream_request_is_read(server, talk, content_type):
    whole = Say("ok", "hm", [call("a", x=1), call("a", x=1)]).whole(b"12345678")
    server.script(Fail(200, json.dumps(whole, indent=1).encode(), {"Content-Type": content_type}))
    reply = await talk().ask()
    assert (reply.text, reply.reasoning, len(reply.tool_calls)) == ("ok", "hm", 2)


async def test_streaming_can_be_turned_off(server, talk):
    server.script("ok")
    assert (await talk(stream=False).ask()).text == "ok"
    assert server.requests[0]["stream"] is False
    assert "stream_options" not in server.requests[0]


@pytest.mark.parametrize(
    ("field", "refusal"),
    [
        ("stream", Fail(400, "Streaming is not supported")),
        ("stream", Fail(500, "Cannot use tools with stream")),
        ("stream_options", Fail(400, "Unrecognized request argument supplied: stream_options")),
        ("stream_options", Fail(422, {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs"}]})),
    ],
)
async def test_a_field_that_the_server_refuses_is_dropped_for_good(server, talk, field, refusal):
    server.default = lambda body: refusal if body.get(field) else "ok"
    model = talk(retries=0)
    assert [(await model.ask()).text for _ in range(2)] == ["ok", "ok"]
    assert len(server.requests) == 3
    assert server.requests[-1]["stream"] is (field != "stream")


@pytest.mark.parametrize(
    "reply",
    [
        Raw([chunk(content="ok"), STOP], cut=True),
        Raw([chunk(content="ok"), STOP], done=False),
        Raw([chunk(content="ok"), STOP, "[DONE]", threading.Event()]),
    ],
)
async def test_a_finished_reply_is_kept_however_the_stream_ends(server, talk, reply):
    server.script(reply)
    model = talk()
    assert (await model.ask()).text == "ok"
    assert not model.of(Retrying)


async def test_a_long_fast_stream_arrives_whole(server, talk):
    text = "0123456789" * 40
    server.script(Say(text, piece=1, delay=0.001))
    assert (await talk().ask()).text == text
