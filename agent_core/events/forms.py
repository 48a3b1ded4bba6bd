"""The fields of a form, and how what a person types becomes their values."""

import math
import re
import unicodedata
from datetime import date, datetime
from typing import Any, Literal

import msgspec

from jace.agent_core.events.data import Data
from jace.agent_core.text.language import marked, tr

_YES_NO = dict.fromkeys(("y", "yes", "true", "是"), True) | dict.fromkeys(("n", "no", "false", "否"), False)
_FORMATS: dict[str, tuple[str, Any]] = {
    "email": (marked("an e-mail address"), re.compile(r"[^@\s]+@[^@\s]+").fullmatch),
    "uri": (marked("an address such as https://example.com"), re.compile(r"[A-Za-z][\w+.-]*:\S+").fullmatch),
    "date": (marked("a date such as 2030-01-31"), date.fromisoformat),
    "date-time": (marked("a time such as 2030-01-31T09:00:00Z"), datetime.fromisoformat),
}


class Field(Data, frozen=True, kw_only=True):
    name: str
    label: str
    kind: Literal["string", "number", "integer", "boolean", "array"] = "string"
    """The type of its value. An array is any number of the options."""
    description: str = ""
    required: bool = False
    default: Any = None
    options: dict[str, str] = msgspec.field(default_factory=dict)
    """Labels by value."""
    least: float | None = None
    most: float | None = None
    """Bounds on a number, on the length of a string, or on how many options are picked."""
    format: str = ""

    @property
    def initial(self) -> str:
        """The default, as one would type it."""
        if isinstance(self.default, bool):
            return "yes" if self.default else "no"
        if isinstance(self.default, list):
            return ", ".join(map(str, self.default))
        return "" if self.default is None else str(self.default)

    @property
    def hint(self) -> str:
        """A hint at what may be typed."""
        if self.options:
            listed = ", ".join(
                label if label == value else f"{value} ({label})" for value, label in self.options.items()
            )
            return tr("any of: {options}" if self.kind == "array" else "one of: {options}", options=listed)
        plain = {"boolean": marked("yes or no"), "number": marked("a number"), "integer": marked("a whole number")}
        return tr(plain.get(self.kind) or _FORMATS.get(self.format, ("",))[0])

    def read(self, text: str) -> Any:
        """Parse what was typed. Nothing gives the default, maybe `None`. Raises `ValueError` with what to type."""
        if not (text := text.strip()):
            if self.required and self.default is None:
                raise ValueError(tr("{label} is required.", label=self.label))
            return self.default
        try:
            value = self._value(text)
        except (ValueError, KeyError):
            raise ValueError(tr("{label} takes {hint}.", label=self.label, hint=self.hint)) from None
        size = len(value) if isinstance(value, str | list) else value
        unit = {"string": marked("{n:g} characters"), "array": marked("{n:g} choices")}.get(self.kind, "{n:g}")
        if self.least is not None and size < self.least:
            raise ValueError(tr("{label} takes at least {bound}.", label=self.label, bound=tr(unit, n=self.least)))
        if self.most is not None and size > self.most:
            raise ValueError(tr("{label} takes at most {bound}.", label=self.label, bound=tr(unit, n=self.most)))
        return value

    def _value(self, text: str) -> Any:
        plain = unicodedata.normalize("NFKC", text)
        match self.kind:
            case "boolean":
                return _YES_NO[plain.lower()]
            case "integer":
                return int(plain)
            case "number":
                if not math.isfinite(number := float(plain)):
                    raise ValueError(text)
                return number
            case "array":
                return list(dict.fromkeys(self._option(word) for word in re.split("[,，、]", text) if word.strip()))
        if self.format in _FORMATS and not _FORMATS[self.format][1](text):
            raise ValueError(text)
        return self._option(text)

    def _option(self, typed: str) -> str:
        if (typed := typed.strip()) in self.options or not self.options:
            return typed
        named = {name.casefold(): value for value, label in self.options.items() for name in (label, value)}
        return named[typed.casefold()]
