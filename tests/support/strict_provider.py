"""What strict providers refuse in a request."""

import json
import re

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def _blank(content):
    if isinstance(content, list):
        return not content or any(part["type"] == "text" and _blank(part["text"]) for part in content)
    return not (content or "").strip()


def _is_text(content):
    return all(part["type"] == "text" for part in content) if isinstance(content, list) else isinstance(content, str)


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False


def _assistant_faults(message, used):
    calls = message.get("tool_calls")
    if calls == []:
        yield "an empty tool_calls array"
    if not calls and _blank(message.get("content")):
        yield "an assistant message with neither content nor calls"
    if calls and message.get("content") is not None and _blank(message["content"]):
        yield "empty content beside tool calls"
    for call in calls or ():
        if not 1 <= len(call.get("id") or "") <= 40:
            yield f"the call id {call.get('id')!r} is empty or over 40 characters"
        if call.get("id") in used:
            yield f"the call id {call.get('id')!r} is used twice"
        used.add(call.get("id"))
        if not NAME.fullmatch(call["function"]["name"]):
            yield f"the tool name {call['function']['name']!r} is not allowed"
        if not _is_object(call["function"]["arguments"]):
            yield f"the arguments of call {call.get('id')!r} are not a JSON object"


def faults(body):
    """Every reason to refuse a Chat Completions request."""
    yield from (f"{name} is not supported" for name in ("temperature", "tool_choice") if name in body)
    if body.get("tools") == []:
        yield "an empty tools array"
    names = [tool["function"]["name"] for tool in body.get("tools") or ()]
    yield from (f"the tool name {name!r} is not allowed" for name in names if not NAME.fullmatch(name))
    if len(set(names)) < len(names):
        yield "two tools have one name"
    messages = body.get("messages") or []
    if not messages or messages[-1].get("role") not in ("user", "tool"):
        yield "the last message is not from the user or a tool"
    used, due = set(), []
    for index, message in enumerate(messages):
        role = message.get("role")
        if role == "tool":
            answered = message.get("tool_call_id")
            if answered not in due:
                yield f"message {index} is a result for {answered!r}, which no call awaits"
                continue
            if answered != due[0]:
                yield f"message {index} is a result out of call order"
            if not _is_text(message.get("content")):
                yield f"message {index} is a result that is not text"
            due.remove(answered)
            continue
        if due:
            yield f"the calls {due} have no result before message {index}"
        due = [call.get("id") for call in message.get("tool_calls") or ()]
        if role == "assistant":
            yield from (f"message {index}: {fault}" for fault in _assistant_faults(message, used))
        elif role not in ("system", "user"):
            yield f"message {index} has the unknown role {role!r}"
        elif _blank(message.get("content")):
            yield f"message {index} has empty {role} text"
    if due:
        yield f"the calls {due} have no result"
