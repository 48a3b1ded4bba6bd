"""The scripted server's side of Anthropic's Messages API: what it refuses, how it signs thinking, and how it caches.

The rules are those of Anthropic's documentation. A model that is not listed here is held to the newest model's.
"""

import base64
import hashlib
import json
import re
from dataclasses import dataclass

from support.model_replies import Fail, Raw, Say
from support.strict_provider import NAME

LOOK_BACK = 20
_THINKING = ("thinking", "redacted_thinking")
_FIELDS = {"model", "max_tokens", "messages", "system", "tools", "stream", "thinking", "output_config", "cache_control"}
_FIELDS |= {"metadata"}
_BLOCK_FIELDS = {
    "text": {"text"},
    "image": {"source"},
    "tool_use": {"id", "name", "input"},
    "tool_result": {"tool_use_id", "content"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
}
_BY_ROLE = {"user": ("text", "image", "tool_result"), "assistant": ("text", "tool_use", *_THINKING)}
_STOP_REASONS = {"length": "max_tokens", "tool_calls": "tool_use", "stop": "end_turn", "content_filter": "refusal"}


@dataclass(frozen=True)
class Model:
    thinking: tuple = ("adaptive", "enabled", "disabled")
    """The values of `thinking.type` that it takes."""
    max_tokens: int = 128_000
    shortest_cached: int = 1024
    binds_thinking: bool = True
    """Its thinking is valid only after the very conversation that it was written in."""


MODELS = {
    "claude-sonnet-5-5": Model(("adaptive", "between_tools")),
    "claude-opus-5-5": Model(("adaptive",)),
    "claude-opus-4-7": Model(("adaptive", "disabled"), shortest_cached=2048, binds_thinking=False),
    "claude-haiku-4-5": Model(("enabled", "disabled"), 64_000, 4096, binds_thinking=False),
}


@dataclass
class Content:
    """A reply of exactly these blocks. The server signs the thinking and fills in redacted thinking."""

    blocks: list
    stop_reason: str = "tool_use"


def error(status, kind, message):
    return Fail(status, {"type": "error", "error": {"type": kind, "message": message}})


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _digest(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _prompt(body):
    """Every block in the order of the prefix, without its mark, with its place and whether it was marked."""
    parts = [("tools", body.get("tools", ())), ("system", _blocks(body.get("system", ())))]
    for place, blocks in (*parts, *((each["role"], _blocks(each["content"])) for each in body["messages"])):
        for block in blocks:
            yield (
                place,
                {name: value for name, value in block.items() if name != "cache_control"},
                "cache_control" in block,
            )


def _tokens(block):
    if block.get("type") == "image":
        return 1500
    if block.get("type") == "tool_result":
        return 10 + sum(map(_tokens, _blocks(block["content"])))
    return len(json.dumps({name: value for name, value in block.items() if name != "signature"})) // 4


def _block_faults(block, allowed):
    kind = block.get("type")
    if kind not in allowed:
        yield f"a block of type {kind!r} is not allowed here"
    elif block.keys() - {"type", "cache_control", "is_error"} != _BLOCK_FIELDS[kind]:
        yield f"a {kind} block has the fields {sorted(block)}"
    elif kind == "text" and not block["text"].strip():
        yield "text content blocks must contain non-whitespace text"
    elif kind in _THINKING and "cache_control" in block:
        yield "thinking.cache_control: Extra inputs are not permitted"
    elif kind == "image":
        if block["source"]["media_type"] not in ("image/jpeg", "image/png", "image/gif", "image/webp"):
            yield "image.source.base64.media_type: Input should be JPEG, PNG, GIF or WebP"
        try:
            base64.b64decode(block["source"]["data"], validate=True)
        except ValueError:
            yield "image.source.base64: invalid base64 data"
    elif kind == "tool_use":
        if not re.fullmatch("[a-zA-Z0-9_-]+", block["id"]):
            yield "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
        if not NAME.fullmatch(block["name"]) or not isinstance(block["input"], dict):
            yield f"tool_use: the name {block['name']!r} or its input is not valid"
    elif kind == "tool_result":
        for inner in _blocks(block["content"]):
            yield from _block_faults(inner, ("text", "image"))


def _message_faults(body):
    messages, used, due = body["messages"], set(), []
    if not messages or messages[-1]["role"] != "user":
        yield "This model does not support assistant message prefill. The conversation must end with a user message."
    for index, message in enumerate(messages):
        blocks = _blocks(message["content"])
        if not blocks:
            yield f"messages.{index}: all messages must have non-empty content"
        elif blocks[-1].get("type") in _THINKING:
            yield f"messages.{index}: The final block in an assistant message cannot be `thinking`."
        for block in blocks:
            yield from (f"messages.{index}: {why}" for why in _block_faults(block, _BY_ROLE.get(message["role"], ())))
        answered = [block.get("tool_use_id") for block in blocks]
        if answered[: len(due)] != due:
            yield f"messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately after: {due}"
        if any(answered[len(due) :]):
            yield f"messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks"
        due = [block.get("id") for block in blocks if block.get("type") == "tool_use"]
        if used & set(due) or len(set(due)) < len(due):
            yield f"messages.{index}: `tool_use` ids must be unique"
        used.update(due)
    if used and not body.get("tools"):
        yield "Requests which include `tool_use` or `tool_result` blocks must define `tools`."


def _setting_faults(body, model):
    thinking, effort = body.get("thinking", {}), body.get("output_config", {}).get("effort")
    if not 1 <= (cap := body.get("max_tokens", 0)) <= model.max_tokens:
        yield f"max_tokens: {cap} > {model.max_tokens}, which is the maximum allowed number of output tokens"
    if thinking and thinking["type"] not in model.thinking:
        yield f'"thinking.type.{thinking["type"]}" is not supported for this model.'
    if thinking.get("type") == "enabled" and not 1024 <= thinking.get("budget_tokens", 0) < cap:
        yield "`max_tokens` must be greater than `thinking.budget_tokens`, which must be at least 1024"
    if thinking.get("type") in ("disabled", "between_tools") and len(thinking) > 1:
        yield "thinking.display: Extra inputs are not permitted"
    if effort not in (None, "low", "medium", "high", "xhigh", "max") or (effort and "adaptive" not in model.thinking):
        yield "This model does not support the effort parameter."
    for tool in body.get("tools", ()):
        schema = tool.get("input_schema", {})
        if not NAME.fullmatch(tool["name"]) or schema.get("type") != "object" or {"anyOf", "oneOf"} & schema.keys():
            yield f"tools: the name or input_schema of {tool['name']!r} is not valid"
    if len({tool["name"] for tool in body.get("tools", ())}) < len(body.get("tools", ())):
        yield "tools: Tool names must be unique."


class MessagesApi:
    def __init__(self):
        self.account = "first"
        """Thinking is signed for one account."""
        self.usage = []
        """Of each answer."""
        self._cached = set()

    def faults(self, body, headers, needs_thinking=False):
        """Every reason to refuse a request. `needs_thinking` makes it DeepSeek's, which checks no signature."""
        if "anthropic-version" not in headers:
            yield "anthropic-version: header is required"
        yield from (f"{name}: Extra inputs are not permitted" for name in body.keys() - _FIELDS)
        if re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False)):
            yield "The request body is not valid JSON: no low surrogate in string"
        yield from _setting_faults(body, MODELS.get(body["model"], Model()))
        yield from _message_faults(body)
        for block in _blocks(body.get("system", ())):
            yield from (f"system: {why}" for why in _block_faults(block, ("text",)))
        if (marks := sum(marked for *_, marked in _prompt(body)) + ("cache_control" in body)) > 4:
            yield f"A maximum of 4 blocks with cache_control may be provided. Found {marks}."
        if needs_thinking:
            replies = [_blocks(each["content"]) for each in body["messages"] if each["role"] == "assistant"]
            if any(blocks[0]["type"] != "thinking" for blocks in replies):
                yield "The `content[].thinking` in the thinking mode must be passed back to the API."
            return
        before = ""
        for place, block, _ in _prompt(body):
            if block.get("type") in _THINKING and block != self._signed(block, body, before):
                yield "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
            before = _digest(before, place, block)

    def tokens(self, body):
        return sum(_tokens(block) for _, block, _ in _prompt(body))

    def answer(self, step, body):
        """A `Say` or a `Content` as a stream, or as a whole message."""
        say = step if isinstance(step, Say) else Say()
        step = _content(step) if isinstance(step, Say) else step
        before, blocks = "", []
        for place, block, _ in _prompt(body):
            before = _digest(before, place, block)
        for block in step.blocks:
            blocks.append(self._signed(block, body, before) if block["type"] in _THINKING else block)
            before = _digest(before, "assistant", _whole(blocks[-1]))
        self.usage.append({**self._read_cache(body), "output_tokens": 1 + sum(map(_tokens, blocks))})
        usage = self.usage[-1] if say.usage is ... else say.usage
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
        if not body.get("stream"):
            return Fail(200, {**message, "content": list(map(_whole, blocks)), "stop_reason": step.stop_reason})
        opening = {**message, "content": [], "stop_reason": None, "usage": usage and {**usage, "output_tokens": 1}}
        events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
        for index, block in enumerate(blocks):
            events += ({**event, "index": index} for event in _events(block, say))
        if say.hold:
            calls = (at for at, event in enumerate(events) if "input" in event.get("content_block", ()))
            events.insert(next(calls, len(events)), say.hold)
        ending = {
            "delta": {"stop_reason": step.stop_reason},
            "usage": usage and {"output_tokens": usage["output_tokens"]},
        }
        return Raw(
            [*events, {"type": "message_delta", **ending}, {"type": "message_stop"}], done=False, delay=say.delay
        )

    def _signed(self, block, body, before):
        bound = before if MODELS.get(body["model"], Model()).binds_thinking else ""
        seal = _digest(self.account, body["model"], bound, block.get("thinking"))
        return {**block, "signature" if block["type"] == "thinking" else "data": seal}

    def _read_cache(self, body):
        """An entry is written only at a mark, and is found only within 20 blocks of one."""
        prompt = list(_prompt(body))
        has_images = '"type": "image"' in json.dumps(body["messages"])
        settings = (body.get("thinking"), body.get("output_config"), has_images)
        prefixes, prefix, size = [], body["model"], 0
        for place, block, _ in prompt:
            prefix = _digest(prefix, place, block, () if place in ("tools", "system") else settings)
            size += _tokens(block)
            prefixes.append((prefix, size))
        marks = [at for at, (*_, marked) in enumerate(prompt) if marked]
        marks += [len(prompt) - 1] if "cache_control" in body else []
        near = (entry for mark in marks for entry in prefixes[max(0, mark - LOOK_BACK + 1) : mark + 1])
        read = max((length for key, length in near if key in self._cached), default=0)
        shortest = MODELS.get(body["model"], Model()).shortest_cached
        stored = dict(prefixes[mark] for mark in marks if prefixes[mark][1] >= shortest)
        self._cached.update(stored)
        written = max(stored.values(), default=read) - read
        return {
            "input_tokens": size - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }


def _content(say):
    blocks = [{"type": "thinking", "thinking": say.reasoning}] if say.reasoning else []
    blocks += [{"type": "text", "text": say.text}] if say.text else []
    blocks += [{"type": "tool_use", "id": c.wire()["id"], "name": c.name, "input": c.arguments} for c in say.calls]
    finish = say.finish or ("tool_calls" if say.calls else "stop")
    return Content(blocks, _STOP_REASONS.get(finish, finish))


def _whole(block):
    """A `Say` gives arguments as text, which need not be JSON."""
    if not isinstance(block.get("input"), str):
        return block
    try:
        return {**block, "input": json.loads(block["input"])}
    except ValueError:
        return {**block, "input": {}}


def _events(block, say):
    kind, deltas = block["type"], []
    if kind == "tool_use":
        written = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *say.pieces(written)]]
        block = {**block, "input": {}}
    elif kind in ("text", "thinking"):
        deltas = [{"type": f"{kind}_delta", kind: piece} for piece in say.pieces(block[kind])]
        deltas += [{"type": "signature_delta", "signature": block["signature"]}] if kind == "thinking" else []
        block = {"type": kind, kind: "", **({"signature": ""} if kind == "thinking" else {})}
    yield {"type": "content_block_start", "content_block": block}
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}
