"""Assembles tool calls from streamed fragments, however a server numbers and names them."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jace.agent_core.events.messages import ToolCall
from jace.agent_core.llm.fragments import mended


@dataclass
class Draft:
    index: object
    id: str = ""
    name: str = ""
    parts: list[str] = field(default_factory=list)
    size: int = 0
    extra: dict[str, Any] = field(default_factory=dict)

    def complete(self) -> bool:
        if not self.parts or not self.parts[-1].rstrip().endswith("}"):
            return False
        try:
            json.loads("".join(self.parts))
        except (ValueError, RecursionError):
            return False
        return True


class Calls:
    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` maps the tools' names on the wire to their own."""
        self._names = names
        self._drafts: list[Draft] = []

    def add(self, fragment: dict[str, Any], whole: bool) -> Draft:
        function = fragment.get("function") or {}
        call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        draft = None if whole else self._continued(fragment.get("index"), call_id, name, arguments)
        if draft is None:
            draft = Draft(fragment.get("index"))
            self._drafts.append(draft)
        draft.id = draft.id or call_id
        if name != draft.name:
            draft.name += name
        if arguments:
            draft.parts.append(arguments)
            draft.size += len(arguments)
        if fragment.get("extra_content"):
            draft.extra["extra_content"] = fragment["extra_content"]
        return draft

    def _continued(self, index: object, call_id: str, name: str, arguments: str) -> Draft | None:
        """The call that a fragment belongs to, or `None` if it opens one."""
        candidates = [draft for draft in reversed(self._drafts) if index is None or draft.index == index]
        if not candidates:
            # A fragment with neither id nor name under a new index may still get them later; a bare signature will not.
            return self._drafts[-1] if self._drafts and not (call_id or name or arguments) else None
        draft = next((each for each in candidates if call_id and each.id == call_id), candidates[0])
        if name and draft.name:
            if call_id and draft.id and call_id != draft.id:
                return None
            if (name != draft.name or arguments.lstrip().startswith("{")) and draft.complete():
                return None
        return draft

    def finished(self) -> tuple[ToolCall, ...]:
        drafts = [draft for draft in self._drafts if draft.name or draft.parts]
        return tuple(
            ToolCall(
                id=mended(draft.id) or f"call_{secrets.token_hex(8)}",
                name=self._names.get(draft.name, mended(draft.name)),
                arguments=mended("".join(draft.parts)),
                extra=draft.extra,
            )
            for draft in drafts
        )
