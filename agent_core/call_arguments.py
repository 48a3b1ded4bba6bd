"""Reads the arguments of a tool call. They are never repaired: a guess could write half a file."""

import json
from typing import Any, NoReturn

from jace.agent_core.data import parse_json


class BadArguments(ValueError):
    def __init__(self, problem: str, cut: bool = False) -> None:
        super().__init__(problem)
        self.cut = cut
        """They are the start of valid JSON, and end too early."""


def parse_arguments(raw: str) -> dict[str, Any]:
    try:
        # Local models write real line breaks inside strings, and there is only one way to read those.
        value = parse_json(raw.strip() or "{}", strict=False, parse_constant=_refuse)
    except json.JSONDecodeError as error:
        cut = error.msg.startswith("Unterminated") or error.pos >= len(error.doc)
        raise BadArguments(str(error), cut) from None
    if not isinstance(value, dict):
        raise BadArguments("they must be one JSON object")
    return value


def replayable(raw: str) -> str:
    """Arguments that every provider accepts in a history. The result of a bad call quotes what was written."""
    try:
        if isinstance(parse_json(raw, parse_constant=_refuse), dict):
            return raw
    except ValueError:
        pass
    try:
        return json.dumps(parse_arguments(raw), ensure_ascii=False)
    except BadArguments:
        return "{}"


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
