"""Reshapes Chat Completions messages for local servers whose chat template takes only some orders of roles."""

from collections.abc import Iterable, Iterator
from typing import Any

from jace.agent_core.llm.chat_messages import Json


def alternating(messages: Iterable[Json]) -> list[Json]:
    """Make user and assistant take turns. As in Mistral's templates, calls and results count for neither."""
    shaped: list[Json] = []
    for message in messages:
        role, last = message["role"], shaped[-1]["role"] if shaped else "system"
        if role == last and role in ("user", "assistant"):
            shaped[-1] = {**message, "content": _joined(shaped[-1].get("content"), message.get("content"))}
            continue
        if (last, role) in (("tool", "user"), ("system", "assistant")):
            shaped.append({"role": "assistant" if role == "user" else "user", "content": "(continue)"})
        shaped.append(message)
    return shaped


def without_system(messages: Iterable[Json]) -> Iterator[Json]:
    return ({**message, "role": "user"} if message["role"] == "system" else message for message in messages)


def without_tools(messages: Iterable[Json]) -> Iterator[Json]:
    """Calls and results as plain text."""
    for message in messages:
        if message["role"] == "tool":
            yield {"role": "user", "content": f"[Tool result]\n{message['content']}"}
        elif calls := [call["function"] for call in message.get("tool_calls", ())]:
            told = "\n".join(f"[Called {call['name']} with {call['arguments']}]" for call in calls)
            rest = {name: value for name, value in message.items() if name != "tool_calls"}
            yield {**rest, "content": _joined(message.get("content"), told)}
        else:
            yield message


def _joined(*contents: Any) -> Any:
    given = [content for content in contents if content]
    if all(isinstance(content, str) for content in given):
        return "\n\n".join(given)
    return [part for each in given for part in ([{"type": "text", "text": each}] if isinstance(each, str) else each)]
