"""Reads a reply of the Responses API, streamed or whole, by restating its events as Chat Completions deltas."""

from functools import cached_property
from typing import Any

from jace.agent_core.llm.chat_messages import Json
from jace.agent_core.llm.chat_reader import ChatReader
from jace.agent_core.llm.failures import Failure

_DELTAS = {
    "output_text.delta": "content",
    "refusal.delta": "content",
    "reasoning_summary_text.delta": "reasoning",
    "reasoning_text.delta": "reasoning",
}
_REPLAYED = ("type", "id", "summary", "content", "encrypted_content")


class ResponsesReader(ChatReader):
    @cached_property
    def _streamed(self) -> set[int]:
        """The positions of the output items whose text has been read."""
        return set()

    def _event(self, event: Json) -> None:
        kind, at = str(event.get("type", "")).removeprefix("response."), event.get("output_index", 0)
        if kind in _DELTAS:
            self._streamed.add(at)
            self._delta({_DELTAS[kind]: event["delta"]}, whole=False)
        elif kind == "function_call_arguments.delta":
            self._streamed.add(at)
            self._call(at, {}, event["delta"])
        elif kind == "reasoning_summary_part.added" and event.get("summary_index"):
            self._show("\n\n", "")
        elif kind == "output_item.added" and event["item"]["type"] == "function_call":
            self._call(at, event["item"], "")
        elif kind == "output_item.done":
            self._item(at, event["item"])
        elif kind in ("completed", "incomplete", "failed"):
            self._end(event["response"])
        elif "output" in event:
            self._end(event)
        elif kind == "error" or event.get("error"):
            raise Failure(event)

    def _call(self, at: int, item: Json, arguments: str) -> None:
        self._called = True
        function = {"name": item.get("name"), "arguments": arguments}
        self._delta({"tool_calls": [{"index": at, "id": item.get("call_id"), "function": function}]}, whole=False)

    def _item(self, at: int, item: Json) -> None:
        """It may come twice: when it is done, and in the whole response."""
        if item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
            kept = self._extra.setdefault("reasoning_items", [])
            if all(other.get("id") != item.get("id") for other in kept):
                kept.append({name: item[name] for name in _REPLAYED if item.get(name) is not None})
        if item.get("phase"):
            self._extra["phase"] = item["phase"]
        if at in self._streamed:
            return
        self._streamed.add(at)
        if item["type"] == "function_call":
            self._call(at, item, item["arguments"])
        elif item["type"] == "reasoning":
            self._show("\n\n".join(_texts(item.get("summary") or item.get("content"))), "")
        elif item["type"] == "message":
            self._delta({"content": "".join(_texts(item["content"]))}, whole=False)

    def _end(self, response: Json) -> None:
        self._count(response.get("usage") or {})
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            raise Failure(response.get("error") or "the response failed")
        for at, item in enumerate(response.get("output") or ()):
            self._item(at, item)
        reason = (response.get("incomplete_details") or {}).get("reason")
        cut_short = reason and reason != "content_filter" and "malformed_function_call" not in reason.lower()
        self._finished_by("length" if cut_short else (reason or "stop").lower())


def _texts(parts: Any) -> list[str]:
    return [part.get("text") or part.get("refusal") or "" for part in parts or ()]
