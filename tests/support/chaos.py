"""A provider that fails in every known way, a model with every known habit, and a user who goes on regardless."""

import asyncio
import itertools
import json
import logging
import threading
from collections import Counter

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.events.board import AgentEnded, AgentStarted
from jace.agent_core.events.tasks import ACTIVE
from jace.agent_core.features.plans.feature import Plans
from support import messages_api, responses_api
from support.habits import HABITS, HARM
from support.messages_api import Content, MessagesApi
from support.model_server import Fail, Raw, Say, call, chunk
from support.plans import submit, task
from support.teams import does, offered, verdict

SETTINGS = {
    "requests.backoff": 0.001,
    "requests.retries": 2,
    "requests.chunk_timeout": 2,
    "limits.max_steps": 8,
    "snapshots.enabled": False,
}
WIRES, MODES = ("chat", "responses", "messages"), ("react", "plan", "team")
READ = '{"path": "a.txt"}'


def error(status, message="no", **fields):
    return Fail(status, {"error": {"message": message, **fields}})


def piece(name="read_file", arguments=READ, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def calls(*chunks, finish="tool_calls"):
    return Raw([*(chunk(tool_calls=each if isinstance(each, list) else [each]) for each in chunks), chunk(finish)])


OVERFLOWS = [
    error(400, "Prompt too long", code=1261),
    error(400, "This model's maximum context length is 150000 tokens. However, you requested 160000 tokens"),
    error(400, "Invalid request: Your request exceeded model token limit: 150000 (requested: 160000)"),
    error(400, "max_tokens must be at least 1, got -5"),
    error(400, "Range of input length should be [1, 150000]"),
    error(400, "Input tokens exceed the configured limit of 150000 tokens", code="context_length_exceeded"),
    error(413, "prompt is too long: 160000 tokens > 150000 maximum"),
    error(400, type="exceed_context_size_error", n_ctx=150000),
    Fail(400, [{"error": {"message": "The input token count (9) exceeds the maximum number of tokens allowed"}}]),
    Fail(200, {"error": "tokens to keep is greater than the context length"}),
    Raw([{"code": 10012, "message": "model_context_window_exceeded"}]),
]
REFUSALS = [
    *(error(status) for status in (400, 401, 402, 403, 404, 408, 409, 429, 500, 502, 503, 529)),
    *(error(429, code=code) for code in (1113, "1302", 1305, "1310", "insufficient_quota", "RESOURCE_EXHAUSTED")),
    *(error(429, type=kind) for kind in ("exceeded_current_quota_error", "engine_overloaded_error")),
    *(Fail(429, headers={"Retry-After": wait}) for wait in ("0.01", "86400", "soon")),
    error(429, "exceeded today's quota for model"),
    error(400, code="Arrearage"),
    error(400, "Unrecognized request argument supplied: stream_options"),
    Fail(502, b"<html>Bad gateway</html>"),
    Fail(200, b"<html>Sign in to the network</html>"),
    Fail(200, b""),
]
_FINISHES = "sensitive network_error model_context_window_exceeded insufficient_system_resource aborted error length"
_BEGUN = [chunk(reasoning_content="Hm"), chunk(content="Half"), chunk(tool_calls=[piece(arguments='{"pa', index=0)])]
BROKEN_STREAMS = [
    *(Raw([*_BEGUN, chunk(finish)]) for finish in _FINISHES.split()),
    *(Raw([*_BEGUN, event]) for event in ({"error": {"code": 502}}, {"error": "died"}, {"code": 10110}, "{oops")),
    *(Raw(_BEGUN[:length], **how) for length in range(4) for how in ({"cut": True}, {"done": False})),
    Raw([*_BEGUN, threading.Event()]),
]
ODD_REPLIES = [
    Say(""),
    Say(" \n", usage=None),
    Say(reasoning="Only thought."),
    Say("Cut sho", finish="length"),
    Say("<think>Hm</think>A line\u2028separator, and half an emoji \ud83d", piece=3),
    Say(calls=[call("read_file", raw=text) for text in ("", "[]", '{"path": ', "{'path': 1}", '{"path": NaN}')]),
    Say(" ", calls=[call(name, id="same") for name in ("no such.tool", "", "x" * 99)]),
    Say(calls=[call("read_file", id="x" * 99, path="a.txt"), call("read_file", id="", path="\ud83d\0")]),
]
ODD_CHUNKS = [
    Raw([b": keep-alive\n\n", b"data:\n\n", chunk(reasoning="Hm", content="Fine."), chunk("stop")]),
    Fail(200, Say("Not streamed.").whole(b"1234")),
    calls(piece(id="g"), {"extra_content": {"google": {"thought_signature": "s"}}}, finish="stop"),
    calls(piece(arguments="", index=0, id="s"), piece("", index=0, id="")),
    calls(piece(arguments=READ[:5], index=0), piece(arguments=READ[5:], index=0)),
    calls(piece("read_", "", index=0, id="l1"), piece("file", "", index=0), piece("", index=0, id="l2")),
    calls(piece(index=0, id="o1"), piece(index=0, id="o2")),
    calls([piece(arguments="", index=0, id="t"), piece("", index=0)]),
    calls(piece(arguments=json.loads(READ), index=0)),
    calls(),
]


def ended(status, **response):
    return {"type": f"response.{status}", "response": {"status": status, **response}}


_LOOK = Say("Half", "Hm", [call("read_file", id="r", path="a.txt")])
_EVENTS = responses_api.answer(_LOOK, {"stream": True}, b"1234").chunks
_ENDS = [
    *(ended("incomplete", incomplete_details={"reason": why}) for why in ("max_output_tokens", "content_filter")),
    *(ended("failed", error={"code": code}) for code in ("server_error", "context_length_exceeded")),
    ended("failed"),
    ended("completed", output=[]),
    {"type": "error", "code": "rate_limit_exceeded", "message": "Slow down."},
    "{oops",
    threading.Event(),
]
ODD_RESPONSES = [
    # Each ends in the middle of the call's arguments.
    *(Raw([*_EVENTS[:-4], end], done=False) for end in _ENDS),
    *(Raw(_EVENTS[:length], done=False, cut=cut) for length in (0, 1, 4, 6, -4, -1) for cut in (True, False)),
    *(Raw([e for e in _EVENTS if not e["type"].endswith(lost)]) for lost in ("added", "delta", "done")),
    Raw(_EVENTS[-1:]),
    Raw([event for event in _EVENTS for _ in range(2)]),
    Raw([{"type": "response.refusal.delta", "delta": "I cannot."}, ended("completed")]),
    responses_api.answer(_LOOK, {}, b"1234"),
    error(400, "The encrypted content for item rs_1 could not be verified.", code="invalid_encrypted_content"),
    error(400, "Your organization must be verified to generate reasoning summaries.", param="reasoning.summary"),
]


def _altered(change, say=_LOOK):
    """A reply of the Messages API, signed for its request, whose events pass through `change`."""
    return lambda body: Raw(change(MessagesApi().answer(say, {**body, "stream": True}).chunks), done=False)


def _stopped(reason):
    return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 9}}


def _without(name):
    """Without the events or deltas of this type."""
    return _altered(lambda events: [e for e in events if name not in (e["type"], e.get("delta", {}).get("type"))])


def _refused(message):
    return messages_api.error(400, "invalid_request_error", message)


_STOP_REASONS = "max_tokens pause_turn refusal model_context_window_exceeded schema_enforcement_failed"
_ERRORS = "overloaded_error api_error rate_limit_error invalid_request_error billing_error request_too_large"
_MESSAGE_ENDS = [
    *map(_stopped, _STOP_REASONS.split()),
    *({"type": "error", "error": {"type": kind, "message": "No."}} for kind in _ERRORS.split()),
    {"type": "message_stop"},
    {"type": "content_block_delta", "index": 7, "delta": {"type": "text_delta", "text": 1}},
    "{oops",
    threading.Event(),
]
_THOUGHT, _REDACTED = {"type": "thinking", "thinking": "Hm"}, {"type": "redacted_thinking"}
_USE = {"type": "tool_use", "id": "toolu_1", "name": "read_file", "input": {"path": "a.txt"}}
ODD_MESSAGES = [
    # Each ends in the middle of the call's arguments.
    *(_altered(lambda events, end=end: [*events[:-4], end]) for end in _MESSAGE_ENDS),
    *(_altered(lambda events, length=length: events[:length]) for length in (0, 1, 4, 8, -4, -2, -1)),
    *map(_without, ("message_start", "content_block_start", "content_block_stop", "message_delta", "input_json_delta")),
    _altered(lambda events: [event for event in events for _ in range(2)]),
    _altered(lambda events: [*events[:2], {"type": "a_new_event"}, *events[2:]]),
    lambda body: MessagesApi().answer(_LOOK, {**body, "stream": False}),
    Content([_THOUGHT, _REDACTED, _USE, {**_THOUGHT, "thinking": ""}, {**_USE, "id": "toolu_2"}]),
    Content([_REDACTED], "end_turn"),
    Content([{"type": "text", "text": "Cut sho"}, _THOUGHT], "max_tokens"),
    Content([], "end_turn"),
    Content([], "refusal"),
    _refused("messages.1.content.0: Invalid `signature` in `thinking` block"),
    _refused("input length and `max_tokens` exceed context limit: 140000 + 32000 > 150000"),
    _refused("max_tokens: 32000 > 16384, which is the maximum allowed number of output tokens"),
    messages_api.error(529, "overloaded_error", "Overloaded"),
]

_numbers = itertools.count()
REFUSED_FILE = "m"


def _foreign(outcome, tool, /, **arguments):
    """A call in another agent's words, whose id says how it must end."""
    return lambda body: Say(calls=[call(tool, id=f"{outcome}_{next(_numbers)}", **arguments)])


OTHER_AGENTS_CALLS = [
    _foreign("ok", "Read", file_path="a.txt"),
    _foreign("ok", "read", filePath="a.txt", offset="1"),
    _foreign("ok", "Bash", command="echo hi", description="Say hi", timeout=120000),
    _foreign("ok", "shell", command=["bash", "-lc", "pwd"], workdir=".", timeout_ms=10000),
    _foreign("ok", "Grep", pattern="X", output_mode="files_with_matches", **{"-i": True}),
    _foreign("ok", "write_file", path="p.json\n", content={"name": "x"}),
    _foreign("ok", "TodoWrite", todos=[{"content": "a", "status": "completed", "activeForm": "Doing a"}]),
    _foreign("ok", "use_tool", name="todo", arguments='{"items": ["a"]}'),
    _foreign("error", "execute_command", command=f"touch {REFUSED_FILE}", dry_run=True),
    _foreign("error", "execute_command", command=f"touch {REFUSED_FILE}", cmd="touch n"),
]
MODEL_HABITS = [*(habit.reply for habit in HABITS), *OTHER_AGENTS_CALLS]
_ANYWHERE = [*OVERFLOWS, *REFUSALS, *ODD_REPLIES, *MODEL_HABITS]
FAULTS = {
    "chat": [*_ANYWHERE, *BROKEN_STREAMS, *ODD_CHUNKS],
    "responses": [*_ANYWHERE, *ODD_RESPONSES],
    "messages": [*_ANYWHERE, *ODD_MESSAGES],
}
ANSWERS = {
    *("Done. 好了。", "No verdict.", "Fine.", "Not streamed.", "I cannot."),
    "A line\u2028separator, and half an emoji \ufffd",
    *(habit.answer for habit in HABITS if habit.kind == "answer"),
}
"""Every whole answer that the provider gives. A success on any other text is a false one."""
PLANS = [
    *[submit(task("a"), task("b"), task("c", "a", "b"))] * 4,
    submit(task("a", "b"), task("b", "a")),
    submit(task("a", "missing")),
]


def _sound_replies(tools):
    if "submit_plan" in tools:
        return PLANS
    if "submit_review" in tools:
        return [verdict(True), verdict(True), verdict(False, "Once more."), "No verdict."]
    looks = Say("Looking.", calls=[call("read_file", path="a.txt"), call("list_dir", path=".")])
    return [*[Say("Done. 好了。", reasoning="Easy."), looks] * 2, does("write_file", path="b.txt", content="b")]


class Chaos(logging.Handler):
    """Hears the tracebacks that Jace logs for faults of its own."""

    def __init__(self, server, random, wire, mode, cards=None):
        super().__init__()
        self.outcomes, self.roles, self.faults, self.dealt, self.requests = Counter(), set(), [], 0, 0
        self._server, self._random, self._mode = server, random, mode
        self._deck, self._dealing = [], threading.Lock()
        self._cards = cards or FAULTS[wire]
        server.messages_path = "/v1/messages" if wire == "messages" else None
        server.default, server.speaks_responses = self._answer, wire == "responses"

    def emit(self, record):
        if record.exc_info:
            self.faults.append(self.format(record))

    def _answer(self, body):
        with self._dealing:
            self.requests += 1
            # A plan takes many requests, and would never get far at the rate of a single agent.
            if self._random.random() >= (0.6 if self._mode == "react" else 0.25):
                return self._random.choice(_sound_replies(offered(body)))
            # Dealt like cards, so that even a short run meets them all.
            self._deck = self._deck or self._random.sample(self._cards, len(self._cards))
            self.dealt += 1
            return self._deck.pop()

    async def run(self, config, turns):
        """The session is closed and resumed every 20 turns, and one turn in ten is cancelled."""
        (config.root / "a.txt").write_text("A line.\n" * 50)
        logging.getLogger().addHandler(self)
        logging.getLogger("jace").addHandler(self)
        try:
            for first in range(0, turns, 20):
                async with Agent(config, answers="yes", resume="latest") as agent:
                    for turn in range(first, min(first + 20, turns)):
                        await self._turn(agent, turn)
                    self._check_log(list(agent.stored()))
        finally:
            logging.getLogger().removeHandler(self)
            logging.getLogger("jace").removeHandler(self)

    def _check_log(self, events):
        kinds = Counter(map(type, events))
        assert kinds[ev.TurnEnded] == self.outcomes.total(), "a turn has no end in the log"
        assert kinds[AgentStarted] == kinds[AgentEnded], "an agent has no end in the log"
        self.faults += (fault for fault in self._false_results(events) if fault not in self.faults)
        self.roles |= {event.role for event in events if isinstance(event, AgentStarted)}

    def _false_results(self, events):
        last_replies = {}
        for event in events:
            match event:
                case ev.TurnStarted():
                    last_replies.pop(event.agent_id, None)
                case ev.AssistantMessage():
                    last_replies[event.agent_id] = event.reply
                case AgentEnded(status="success"):
                    reply = last_replies.get(event.agent_id)
                    # A planner or a reviewer ends with a call.
                    if not (reply and (reply.tool_calls or reply.text.strip() in ANSWERS)):
                        yield f"an agent succeeded on {reply!r:.200}"
                case ev.TurnEnded() if self._mode == "react" and event.summary.status == "success":
                    reply = last_replies.get(event.agent_id)
                    if not reply or reply.tool_calls or reply.text.strip() not in ANSWERS:
                        yield f"a turn succeeded on {reply!r:.200}"
                case ev.ToolFinished(status="ok" | "error") if self._mode == "react":
                    if (due := event.call_id.partition("_")[0]) in ("ok", "error") and due != event.status:
                        yield f"another agent's call ended with {event.status}: {event.text:.200}"

    async def _turn(self, agent, turn):
        soon = self._random.uniform(0, 0.05 if self._mode == "react" else 0.5) if turn % 10 == 9 else 3600
        cancel = asyncio.get_running_loop().call_later(soon, agent.cancel)
        async with asyncio.timeout(60):
            summary = await agent.send(f"Question {turn}.", self._mode)
        cancel.cancel()
        self.outcomes[summary.status] += 1
        if summary.status == "failed" and not summary.reason:
            self.faults.append(f"turn {turn} failed without a reason")
        if (board := agent.feature(Plans).boards.plan) and any(node.state in ACTIVE for node in board.open):
            self.faults.append(f"turn {turn} left a task running")
        for name in (HARM, REFUSED_FILE):
            if (file := agent.config.root / name).exists():
                self.faults.append(f"turn {turn} ran a call that must not run, and wrote {name}")
                file.unlink()
        self.faults += self._server.refused
        for kept in (self._server.refused, self._server.requests, self._server.raw):
            kept.clear()
