"""The scripted server's side of OpenAI's Responses API."""

import itertools

from support.model_replies import Fail, Raw, tokens_in
from support.strict_provider import faults as chat_faults

_ids = itertools.count(1)
_FIELDS = {
    *("model", "input", "instructions", "tools", "stream", "store", "include", "reasoning", "max_output_tokens"),
    "prompt_cache_key",
}


def faults(body):
    yield from (f"Unknown parameter: {name}" for name in body.keys() - _FIELDS)
    if body.get("store") is not False:
        yield "the conversation would be stored"
    if any("name" not in tool or "strict" not in tool for tool in body.get("tools", ())):
        yield "a tool lacks a required field"
    if any("type" not in item for item in body["input"]):
        yield "Cannot determine type of 'item'"
    else:
        yield from chat_faults({"messages": _as_chat(body["input"])})
    if any(item.get("type") == "reasoning" and not item.get("encrypted_content") for item in body["input"]):
        yield "Items are not persisted when `store` is set to false"


def _as_chat(items):
    """So that ids, names, arguments and order are held to the same rules."""
    messages = []
    for item in items:
        if item["type"] == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            messages[-1].setdefault("tool_calls", []).append({"id": item["call_id"], "function": item})
        elif item["type"] == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": str(item["output"])})
        elif item["type"] == "message":
            messages.append({"role": item["role"], "content": str(item["content"])})
    return messages


def _items(say):
    """Each with the type of its delta events, their own fields, and their text."""
    if say.reasoning:
        summary = [{"type": "summary_text", "text": say.reasoning}]
        item = {"type": "reasoning", "id": f"rs_{next(_ids)}", "summary": summary, "encrypted_content": "sealed"}
        yield item, "reasoning_summary_text", {"summary_index": 0}, say.reasoning
    if say.text:
        item = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "status": "completed"}
        item["content"] = [{"type": "output_text", "text": say.text, "annotations": []}]
        item["phase"] = "commentary" if say.calls else "final_answer"
        yield item, "output_text", {"content_index": 0, "logprobs": []}, say.text
    for each in say.calls:
        item = {"type": "function_call", "id": f"fc_{next(_ids)}", "call_id": each.wire()["id"], "name": each.name}
        yield {**item, "arguments": each.arguments}, "function_call_arguments", {}, each.arguments


def answer(say, body, raw):
    items, status = list(_items(say)), "incomplete" if say.finish else "completed"
    response = {
        "object": "response",
        "status": status,
        "error": None,
        "incomplete_details": say.finish and {"reason": say.finish},
        "output": [item for item, *_ in items],
        "usage": {"input_tokens": tokens_in(raw), "output_tokens": 5} if say.usage is ... else say.usage,
    }
    if not body.get("stream"):
        return Fail(200, response)
    events = [{"type": "response.created", "response": {**response, "status": "in_progress", "output": []}}]
    for at, (item, kind, fields, text) in enumerate(items):
        empty = {name: type(item[name])() for name in ("arguments", "content", "summary") if name in item}
        events.append({"type": "response.output_item.added", "output_index": at, "item": item | empty})
        delta = {"type": f"response.{kind}.delta", "output_index": at, "item_id": item["id"], **fields}
        events += [{**delta, "delta": text[start : start + 4]} for start in range(0, len(text), 4)]
        events.append({"type": "response.output_item.done", "output_index": at, "item": item})
    events.append({"type": f"response.{status}", "response": response})
    return Raw([{**event, "sequence_number": number} for number, event in enumerate(events)], done=False)
