"""Whatever the input, a parser gives a result or its own error."""

import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jace.agent_core import events as ev
from jace.agent_core.context.front_matter import parse
from jace.agent_core.errors import SettingsError
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import Reply, Request
from jace.agent_core.llm.chat_wire import ChatWire
from jace.agent_core.llm.connection import EventStream
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure, explain
from jace.agent_core.llm.responses_wire import ResponsesWire
from jace.agent_core.policy.policy import Policy
from jace.agent_core.storage import codec
from jace.agent_core.storage.log import LOG_FILE, SessionLog
from jace.agent_core.text.mentions import being_typed, find_mentions, readings
from support import responses_api
from support.gate import read, shell
from support.model_server import Say, call

fuzz = settings(max_examples=50, suppress_health_check=list(HealthCheck))
ODD = [None, True, 0, -1, 1.5, 10**30, 1e308, "", "x", "\ud83d", [], [None], ["x"], [[]], [{}], {}, {"x": 1}]
SAY = Say("Hello 你好", reasoning="Hm", calls=[call("read_file", id="c1", path="a")])
STREAMS = {
    "chat": (ChatWire, SAY.streamed(b"12345678").chunks),
    "whole chat": (ChatWire, [SAY.whole(b"12345678")]),
    "responses": (ResponsesWire, responses_api.answer(SAY, {"stream": True}, b"12345678").chunks),
    "whole response": (ResponsesWire, [responses_api.answer(SAY, {}, b"12345678").body]),
}
ENDPOINT = Endpoint(name="m", model="m", platform="p", series="generic", base_url="http://127.0.0.1/v1", api_key="")


def soup(*pieces):
    return st.lists(st.sampled_from([*pieces, " ", "\n", "\0", "中", "\ud83d"]), max_size=14).map("".join)


def variants(value):
    """The value with each of its parts, in turn, replaced by each odd thing."""
    yield from ODD
    if isinstance(value, dict):
        for key in value:
            yield {name: item for name, item in value.items() if name != key}
            yield from (value | {key: variant} for variant in variants(value[key]))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], variant, *value[at + 1 :]] for variant in variants(item))


def spliced(data):
    def splice(changes):
        result = data
        for at, length, new in changes:
            result = result[:at] + new + result[at + length :]
        return result

    new = st.binary(max_size=3) | st.sampled_from([b"\n", b"\n\n", b'"', b"[" * 5000, b"9" * 5000, b"data: "])
    return st.lists(st.tuples(st.integers(0, len(data)), st.integers(0, 40), new), min_size=1, max_size=3).map(splice)


def on_the_wire(events):
    return b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events)


def assemble(wire, data):
    """All that comes out must be fit for the log, or a resume would lose it."""
    emitted, stream = [], EventStream()
    reader = wire(ENDPOINT, bytes, True).reader(Request(system="", messages=()), emitted.append)
    try:
        for events in (stream.add(data), stream.end()):
            for event in events:
                reader.feed(event)
    except Failure as failure:
        assert str(explain(failure, ENDPOINT))
    emitted.append(ev.AssistantMessage(reply=reader.reply()))
    if reader.usage:
        emitted.append(ev.Spent(model="m", platform="p", usage=reader.usage, cost=None))
    assert all(codec.decode(encode(event)) for event in emitted)


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_with_any_field_of_any_type_gives_a_reply_or_a_failure(name):
    wire, events = STREAMS[name]
    for variant in variants(events):
        assemble(wire, on_the_wire(variant if isinstance(variant, list) else [variant]))


@pytest.mark.parametrize("name", STREAMS)
@fuzz
@given(data=st.data())
def test_a_stream_with_any_bytes_changed_gives_a_reply_or_a_failure(name, data):
    wire, events = STREAMS[name]
    assemble(wire, data.draw(spliced(json.dumps(events[0]).encode() if "whole" in name else on_the_wire(events))))


LINES = [
    encode(msgspec.structs.replace(event, seq=seq)) + b"\n"
    for seq, event in enumerate([ev.UserMessage(text="问"), ev.AssistantMessage(reply=Reply(text="a"))] * 3, 1)
]


@fuzz
@given(damaged=spliced(b"".join(LINES)))
def test_a_damaged_log_gives_every_whole_line_and_can_be_added_to(tmp_path, damaged):
    (tmp_path / LOG_FILE).write_bytes(damaged)
    log = SessionLog(tmp_path)
    try:
        read = list(log.reopen())
        added = log.append(ev.UserMessage(text="After.", seq=99))
    finally:
        log.close()
    assert all(codec.decode(line) in read for line in LINES if line in [at + b"\n" for at in damaged.split(b"\n")])
    assert (tmp_path / LOG_FILE).read_bytes().startswith(damaged)
    assert list(codec.read_events(tmp_path / LOG_FILE))[-1] == added


SHELL = soup(
    *("ls", "cat", "git", "env", "bash -c", "cd", "find", "xargs", "sed", "a", "-", "--", "~", "~x", "..", "/", "="),
    *"'\"`\\$(){}[]<>|&;*?#!,",
    *("$(", "${", "$((", "<<E", "\nE\n", "$'\\x", "<(", "if", "for", "case", "do", "2>&"),
)


@settings(fuzz, max_examples=150)
@given(line=SHELL)
def test_any_command_line_gets_a_verdict(make_config, line):
    assert Policy(make_config()).judge(shell(line)).outcome in ("allow", "ask", "deny")


@fuzz
@given(tool=st.sampled_from(["execute_command", "read_file", "web_fetch", "*"]), pattern=SHELL, line=SHELL)
def test_any_rule_is_refused_by_name_or_can_be_applied(make_config, tool, pattern, line):
    try:
        policy = Policy(make_config({"permissions.deny": [f"{tool}({pattern})"]}))
    except SettingsError as error:
        assert "deny" in str(error)
        return
    for action in (shell(line), read(line)):
        assert policy.judge(action).outcome in ("allow", "ask", "deny")


@settings(fuzz, max_examples=150)
@given(soup("@", "@", "a", ".py", "/", '"', "<", ">", "“", "”", "`", "```", ":", "#L", "1", "-", "image:", "://", "("))
def test_mentions_lie_in_order_inside_the_text(text):
    end = 0
    for mention in find_mentions(text):
        assert (text[mention.start], end <= mention.start < mention.end <= len(text)) == ("@", True)
        assert all(reading.path for reading in readings(mention))
        end = mention.end
    if typed := being_typed(text, len(text)):
        assert text[typed[0]] == "@"


@settings(fuzz, max_examples=150)
@given(soup(*"\"'[]{}|>,#?-\t\r\x85", "\nk: ", "\n  ", ": ", "&a ", "*a", "!!x ", "\\U", "\\UFFFFFFFF", "%", "\u2028"))
def test_any_front_matter_gives_text_fields_or_names_its_line(value):
    try:
        document = parse(f"---\nname: {value}\n---\nBody", Path("SKILL.md"))
    except SettingsError as error:
        assert "SKILL.md, line " in str(error)
    else:
        assert document.body.endswith("Body")
        assert all(isinstance(value, str) for value in document.fields.values())
