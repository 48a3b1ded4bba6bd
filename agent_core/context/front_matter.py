"""Splits a Markdown file into its front matter and its body, forgiving what people write where YAML is strict."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from jace.agent_core.errors import SettingsError
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

_FENCE = regex(r"(-{3,}|\.{3})\s*")
_ENTRY = regex(r"""["']?(\w[\w .-]{0,200}?)["']?\s*[:：]\s*(.*)""")
_MAX_MARKS = 100
_CLOSERS = {'"': '"', "'": "'", "[": "]", "{": "}"}
_ITEM = regex(r""""([^"]*)"|'([^']*)'|#.*|((?![\s,])(?:\{(?:[^{}]|\{[^{}]*+\})*+\}|(?!\s#)[^,])+)""")
_SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class Document(Struct, frozen=True):
    fields: dict[str, str]
    """Each value as text, lists and tables too."""
    body: str
    lines: dict[str, list[str]] = field(default_factory=dict)
    """Each value as it is written."""


class Fields:
    """Hands out a document's fields, and knows which of them nobody has asked for."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._asked: set[str] = set()

    def text(self, key: str) -> str:
        self._asked.add(key)
        return self._document.fields.get(key, "")

    def switch(self, key: str, default: bool) -> bool:
        return _SWITCH.get(self.text(key).lower(), default)

    def items(self, key: str) -> list[str]:
        """A list, or values between commas. People leave the quotes off globs, where YAML would refuse `*` and `{`."""
        self._asked.add(key)
        lines = [line.strip().removeprefix("- ") for line in self._document.lines.get(key, ())]
        text = "\n".join(line for line in lines if line not in ("|", ">", "|-", ">-", "-")).strip()
        if listed := re.fullmatch(r"\[(.*)\](?:\s+#[^\n]*)?", text, re.DOTALL):
            text = listed[1]
        found = (groups for line in text.split("\n") for groups in _ITEM.findall(line))
        values = (double.replace("\\\\", "\\") or single or bare.strip() for double, single, bare in found)
        return [value for value in values if value]

    def unasked(self) -> tuple[str, ...]:
        return tuple(key for key, value in self._document.fields.items() if value and key not in self._asked)


def parse(text: str, path: Path) -> Document:
    """Split a file's text. Raises `SettingsError`, which names the line."""
    lines = text.split("\n")
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if not (lines[first].strip().startswith("---") and _FENCE.fullmatch(lines[first].strip())):
        return Document({}, text.strip())
    last = next((index for index in range(first + 1, len(lines)) if _FENCE.fullmatch(lines[index])), None)
    if last is None:
        raise broken(path, first + 1, Message("the front matter is never closed. End it with a line of ---"))
    entries: list[tuple[int, str, list[str]]] = []
    for number, line in enumerate(lines[first + 1 : last], first + 2):
        if entry := _ENTRY.fullmatch(line.rstrip() if entries else line.strip()):
            entries.append((number, entry[1].lower().replace("_", "-"), [entry[2]]))
        elif entries and (not line or line[0] in " \t-]}"):
            entries[-1][2].append(line.expandtabs(2))
        elif line.strip() and not line.lstrip().startswith("#"):
            raise broken(path, number, Message("expected `key: value`. Indent a line that continues a value"))
    fields = {key: _value(key, written, path, number) for number, key, written in entries}
    return Document(fields, "\n".join(lines[last + 1 :]).strip(), {key: written for _, key, written in entries})


def broken(path: Path, line: int, why: str | Message) -> SettingsError:
    return SettingsError("{path}, line {line}: {why}. The file is skipped.", path=path, line=line, why=why)


def _value(key: str, lines: list[str], path: Path, number: int) -> str:
    """Read one value by itself. One that YAML refuses, as for an unquoted colon, is taken as it is written."""
    written = " ".join(" ".join(lines).split())
    if lines[0] and lines[0][0] not in (*_CLOSERS, "|", ">"):
        return written if key == "description" else written.partition(" #")[0]
    if key == "argument-hint" and written.startswith("["):
        return written
    import yaml

    try:
        # YAML is slow to refuse deep brackets, and aliases multiply a value's size.
        if written[:1] not in "\"'|>" and sum(map(written.count, "[{*")) > _MAX_MARKS:
            raise ValueError
        # This loader makes nothing but text, lists and tables, so that version 1.10 stays 1.10.
        return _as_text(yaml.load("key: " + "\n ".join(lines), yaml.BaseLoader)["key"])
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        if (closer := _CLOSERS.get(written[:1])) and closer not in written[1:]:
            raise broken(
                path, number, Message("this value opens with {written} and is never closed", written=written[0])
            ) from None
        return written


def _as_text(value: Any, depth: int = 3) -> str:
    """A value as text. `depth` also stops one that refers to itself."""
    if isinstance(value, str) or not depth:
        return " ".join(value.split()) if isinstance(value, str) else "…"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_as_text(item, depth - 1)}" for key, item in value.items())
    return ", ".join(_as_text(item, depth - 1) for item in value)
