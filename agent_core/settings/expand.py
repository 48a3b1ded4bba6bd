"""`${VAR}` and `${VAR:-default}` in the strings of a settings file."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from jace.agent_core.errors import SettingsError

_REFERENCE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-((?:\$\{[^{}]*\}|[^}])*))?\}")


class MissingVariable(SettingsError):
    def __init__(self, name: str) -> None:
        super().__init__(f"needs the variable {name}, which is not set. Set it in the environment or in ~/.env.")
        self.name = name


def expand(text: str, variables: Mapping[str, str], *, partly: bool = False) -> str:
    """An empty variable counts as unset, and `$${` is a literal `${`. `partly` leaves unset ones as written."""

    def value(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name and variables.get(name):
            return variables[name]
        if partly:
            return match[0]
        if name is None:
            return "${"
        if default is None:
            raise MissingVariable(name)
        return expand(default, variables)

    return _REFERENCE.sub(value, text)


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
