"""Reads the arguments of a tool call. They are never repaired: a guess could write half a file."""

import json
from typing import Any, NoReturn

from jace.agent_core.events.data import parse_json
from jace.agent_core.text.language import noted


class BadArguments(ValueError):
    def __init__(self, problem: str, cut: bool = False) -> None:
        super().__init__(problem)
        self.cut = cut
        """Whether the arguments are the start of valid JSON, and end too early."""


def parse_arguments(raw: str) -> dict[str, Any]:
    try:
        value = _parse(raw.strip() or "{}")
    except json.JSONDecodeError as error:
        cut = error.msg.startswith("Unterminated") or error.pos >= len(error.doc)
        raise BadArguments(str(error), cut) from None
    if not isinstance(value, dict):
        raise BadArguments(noted("they must be one JSON object"))
    return value


def from_text(value: Any) -> Any:
    """The number, truth value, list or object that a string spells. Anything else comes back as it is."""
    if not isinstance(value, str):
        return value
    try:
        read = _parse(value.lower() if value in ("True", "False") else value)
    except json.JSONDecodeError:
        return value
    return value if read is None or isinstance(read, str) else read


def replayable(raw: str) -> str:
    """Make arguments that every provider accepts in a history. The result of a bad call quotes what was written."""
    try:
        if isinstance(parse_json(raw, parse_constant=_refuse), dict):
            return raw
    except ValueError:
        pass
    try:
        return json.dumps(parse_arguments(raw), ensure_ascii=False)
    except BadArguments:
        return "{}"


def _parse(text: str) -> Any:
    # Local models write real line breaks inside strings, and there is only one way to read those.
    return parse_json(text, strict=False, parse_constant=_refuse, object_pairs_hook=_object)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    for name, value in pairs if len(values) < len(pairs) else ():
        if values[name] != value:
            raise ValueError(noted("{name} is given twice, with different values", name=name[:100]))
    return values


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
