"""`${VAR}` and `${VAR:-default}` in the strings of a settings file."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.typed_file import MAX_BYTES
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

_MARK = regex(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*+)(?:\}|(?P<default>:-)))?|\}")


class MissingVariable(SettingsError):
    def __init__(self, name: str) -> None:
        super().__init__(
            Message("needs the variable {name}, which is not set. Set it in the environment or in ~/.env.", name=name)
        )
        self.name = name


class TooLong(SettingsError):
    def __init__(self) -> None:
        super().__init__(Message("is over {n} MB once its variables are filled in. Shorten it.", n=MAX_BYTES // 10**6))


def expand(text: str, variables: Mapping[str, str], *, partly: bool = False) -> str:
    """Fill in variables. An empty one counts as unset, and `$${` is a literal. `partly` leaves unset ones alone."""
    ends, parts, at = _ends(text), [], 0
    spent: set[int] = set()  # the closing braces of defaults that are in use
    for mark in _MARK.finditer(text):
        if mark.start() < at:
            continue
        parts.append(text[at : mark.start()])
        at, name = mark.end(), mark["name"]
        end = ends.get(mark.start()) if mark["default"] else at
        if not (name and end):
            if mark.start() not in spent:
                parts.append("${" if mark[0] == "$${" and not partly else mark[0])
        elif variables.get(name) or partly:
            parts.append(variables.get(name) or text[mark.start() : end])
            at = end
        elif mark["default"]:
            spent.add(end - 1)
        else:
            raise MissingVariable(name)
    if sum(map(len, parts)) > MAX_BYTES:
        raise TooLong
    return "".join(parts) + text[at:]


def _ends(text: str) -> dict[int, int]:
    """By where a `${` starts, where its closing brace ends."""
    ends, opened = {}, []
    for mark in _MARK.finditer(text):
        if not mark[0].endswith("}"):
            opened.append(mark.start())
        elif mark[0] == "}" and opened:
            ends[opened.pop()] = mark.end()
    return ends


def names_in(text: str) -> set[str]:
    """The variables that a text refers to."""
    return set(re.findall(r"\$\{([A-Za-z_]\w*)", text))


def escape(text: str) -> str:
    """What to write so that `expand` gives `text`."""
    return text.replace("${", "$${")


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every string in nested lists and tables, but not to names."""
    if isinstance(value, Mapping):
        return {name: map_strings(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
