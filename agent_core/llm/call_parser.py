"""Reads tool calls that are written as text, in any of the `FORMATS`. It repairs nothing: a guess could do harm."""

import ast
import json
import re
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, Literal

from msgspec import Struct, field

from jace.agent_core.events.data import parse_json
from jace.agent_core.events.messages import ToolCall
from jace.agent_core.llm.call_arguments import parse_arguments
from jace.agent_core.llm.call_formats import FORMATS, GEMMA_QUOTES, THINK_ENDS, TURN_ENDS, CallFormat
from jace.agent_core.llm.fragments import whole_characters
from jace.agent_core.text.regex import regex

Json = dict[str, Any]
SchemaOf = Callable[[str], Json]
"""Gives the JSON Schema of a tool's arguments, by the name that the model wrote. Empty for an unknown tool."""

_LONGEST_START = 200
_SPACE = regex(r"\s*")
_OPENS = tuple(tag for each in FORMATS for tag in each.opens)
_CLOSES = tuple(tag for each in FORMATS for tag in each.closes)
_PYTHON_TOKEN = r'''(?s)"""(?:\\.|[^\\])*?"""|\'\'\'(?:\\.|[^\\])*?\'\'\'|"(?:\\.|[^\\"])*"|'(?:\\.|[^\\'])*'|[()]'''
_NO_CALL = (
    r"\[[\w.-]+\((?:\w+[^\w\s=]|[^\w\s)]|\)\]\()"
    r'|<invoke\s+name="[^"]*"\s*(?:/|[\w:]+=)'
    r"|(?:<function=\w*>|to=functions\.\w+) [a-z]+ "
)
"""What starts like a call and is none: a link, an element of other XML, or the subject of a sentence."""
_JSON_NAMES = {"true": True, "false": False, "null": None}

_pattern = cache(re.compile)


class CallBlock(Struct):
    """Calls that follow one another, with their wrappers."""

    start: int
    end: int
    calls: list[ToolCall] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """The text of each call."""
    broken: bool = False
    """Whether some of it is cut off or cannot be read. `end` is then as far as it made sense."""


class CallStarts:
    """Tells whether a call's markup starts at a place in a text. White space does not count."""

    def __init__(self, tools: Iterable[str]) -> None:
        starts = [start for each in FORMATS for start in each.starts]
        named = [start.replace("NAME", tool) for tool in tools for start in starts if "NAME" in start]
        plain = [start for start in starts if "NAME" not in start]
        self._starts: list[str] = []
        for start in sorted(map(_squeezed, (*plain, *named, *_OPENS, *_CLOSES, *THINK_ENDS))):
            # The search below needs that none begins with another.
            if not (self._starts and start.startswith(self._starts[-1])):
                self._starts.append(start)

    def at(self, text: str, position: int) -> Literal["yes", "no", "perhaps"]:
        """Whether markup starts here. `perhaps` when the text ends too early to tell."""
        window = _squeezed(text[position : position + _LONGEST_START])
        index = bisect_right(self._starts, window)
        if index and window.startswith(self._starts[index - 1]):
            return "yes"
        at_end = position + _LONGEST_START >= len(text) and index < len(self._starts)
        return "perhaps" if at_end and self._starts[index].startswith(window) else "no"


def is_mention(text: str, position: int) -> bool:
    """Whether what starts here is only a word in a sentence: `the <tool_call> tag`, or a link like `[grep(1)](…)`."""
    if _pattern(_NO_CALL).match(text, position):
        return True
    tag = _wrapper(text, position)
    after = _pattern(r"""[ \t]+\w+[ ,.]|[ \t]*[,.;:)"'*|/、，。）”」\u4e00-\u9fff]|\n\s*[-*+] """)
    return bool(tag and after.match(text, position + len(tag)))


def end_of_broken(text: str, block: CallBlock) -> int:
    """Where unreadable markup ends: after the next closing wrapper, or else at the end of the text."""
    ends = [found + len(tag) for tag in _CLOSES if (found := text.find(tag, block.end)) >= 0]
    end = min(ends, default=len(text))
    while (tag := _wrapper(text, at := _skip_space(text, end))) in _CLOSES:
        end = at + len(tag)
    return end


def read_block(text: str, start: int, schema_of: SchemaOf, model: str) -> CallBlock:
    block, awaited = CallBlock(start, start), True
    formats = [each for each in FORMATS if each.model in model.lower()]
    while (at := _skip_space(text, block.end)) < len(text):
        if read := _read_any(text, at, formats, schema_of):
            block.calls += read[0]
            block.sources.append(text[at : read[1]])
            block.end, awaited = read[1], False
        elif tag := _wrapper(text, at):
            block.end, awaited = at + len(tag), awaited or tag in _OPENS
        else:
            break
    block.broken = awaited
    return block


def _read_any(text: str, at: int, formats: list[CallFormat], schema_of: SchemaOf) -> tuple[list[ToolCall], int] | None:
    for each in formats:
        if head := _pattern(each.call).match(text, at):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                reader = _Reader(text, head.end(), each)
                return reader.calls(head.groupdict().get("name"), schema_of), reader.at
    return None


class _Reader:
    """Reads one call from the start of its arguments. It raises `ValueError` where the text is not in its format."""

    def __init__(self, text: str, at: int, form: CallFormat) -> None:
        self.at = at
        self._text = text
        self._form = form
        self._definitions: Json = {}

    def calls(self, name: str | None, schema_of: SchemaOf) -> list[ToolCall]:
        if name is None:
            value = self._json()
            return [_enveloped(each) for each in (value if isinstance(value, list) else [value])]
        schema = schema_of(name)
        self._definitions = schema.get("$defs", {})
        match self._form.arguments:
            case "json":
                arguments = self._json()
            case "python":
                arguments = self._python()
            case "gemma":
                arguments = self._gemma()
            case "tags" | "elements":
                arguments = self._object(list(self._tagged()), schema)
        if self._form.end:
            self._expect(self._form.end)
        return [_call(name, arguments)]

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := _pattern(pattern).match(self._text, _skip_space(self._text, self.at)):
            self.at = found.end()
        return found

    def _expect(self, pattern: str) -> re.Match[str]:
        if found := self._take(pattern):
            return found
        raise ValueError(f"expected {pattern}")

    def _json(self) -> Any:
        value, self.at = json.JSONDecoder(strict=False).raw_decode(self._text, _skip_space(self._text, self.at))
        return value

    def _python(self) -> Json:
        depth, start = 0, self.at
        for token in _pattern(_PYTHON_TOKEN).finditer(self._text, start):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if not depth:
                self.at = token.end()
                break
        call = _expression(f"tool{self._text[start : self.at]}")
        if not isinstance(call, ast.Call) or call.args or not all(each.arg for each in call.keywords):
            raise ValueError("an argument has no name")
        return {str(each.arg): _literal(each.value) for each in call.keywords}

    def _gemma(self) -> Any:
        """Read Gemma's arguments. Like JSON, but keys are bare and a string stands between two special tokens."""
        if self._take(r"\{"):
            fields = {}
            while not self._take(r"\}"):
                key = self._expect(r'"?([\w.$-]+)"?\s*:')[1]
                fields[key] = self._gemma()
                self._expect(r",|(?=\})")
            return fields
        if self._take(r"\["):
            items = []
            while not self._take(r"\]"):
                items.append(self._gemma())
                self._expect(r",|(?=\])")
            return items
        if quoted := self._take(rf"(?s)({'|'.join(map(re.escape, GEMMA_QUOTES))})(.*?)\1"):
            return quoted[2]
        return self._json()

    def _tagged(self) -> Iterator[tuple[re.Match[str], str]]:
        """Each argument's opening tag and its text. Tags that pair up inside a value belong to the value."""
        form = self._form
        while opening := self._take(form.argument):
            closing = form.argument_end.replace("KEY", re.escape(opening["key"]))
            depth, start = 1, self.at
            for tag in _pattern(f"(?P<closing>{closing})|{form.argument}").finditer(self._text, start):
                if not tag["closing"]:
                    depth += form.arguments == "tags" or tag["key"] == opening["key"]
                elif depth > 1:
                    depth -= 1
                elif _pattern(rf"\s*(?:{form.argument}|{form.end}|\Z)").match(self._text, tag.end()):
                    break
            else:
                raise ValueError("a value has no end")
            value, self.at = self._text[start : tag.start()], tag.end()
            line_end = "\r\n" if value.startswith("\r\n") else "\n"
            yield opening, value.removeprefix(line_end).removesuffix(line_end) if form.padded else value

    def _object(self, tagged: list[tuple[re.Match[str], str]], schema: Json) -> Json:
        properties = schema.get("properties", {})
        fields = {tag["key"]: self._value(tag, text, properties.get(tag["key"])) for tag, text in tagged}
        if len(fields) < len(tagged):
            raise ValueError("an argument is given twice")
        return fields

    def _value(self, tag: re.Match[str], text: str, schema: object) -> Any:
        """Convert an argument to the type that the schema asks for, unless it may be a string or fits no type."""
        kinds, marks = dict(self._kinds(schema)), tag.groupdict()
        if marks.get("json") and (kinds.keys() != {"string"} or text.startswith('"')):
            return _decoded(text)
        if "string" in kinds or (marks.get("text") and not kinds):
            return text
        if self._form.arguments == "elements" and (nested := self._nested(text, kinds)) is not None:
            return nested
        return _decoded(text) if kinds else text

    def _nested(self, text: str, kinds: dict[str, Json]) -> Json | list[Any] | None:
        inner = _Reader(text, 0, self._form)
        tagged = list(inner._tagged()) if kinds or text.lstrip().startswith("]<]") else []
        if text[inner.at :].strip() or not (tagged or kinds.keys() & {"array", "object"}):
            return None
        if "array" in kinds or (not kinds and all(tag["key"] == "item" for tag, _ in tagged)):
            return [self._value(tag, item, kinds.get("array", {}).get("items")) for tag, item in tagged]
        return self._object(tagged, kinds.get("object", {}))

    def _kinds(self, schema: object) -> Iterator[tuple[str, Json]]:
        """The types that a schema allows, each with the part of the schema that describes it."""
        if not isinstance(schema, dict):
            return
        if "$ref" in schema:
            yield from self._kinds(self._definitions.get(schema["$ref"].rpartition("/")[2]))
        for option in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
            yield from self._kinds(option)
        kinds = schema.get("type") or []
        yield from ((kind, schema) for kind in ([kinds] if isinstance(kinds, str) else kinds))


def _enveloped(value: object) -> ToolCall:
    """Read a call from `{"name": …, "arguments": …}`, under any of the names that those two keys have."""
    if not isinstance(value, dict):
        raise ValueError("a call is no object")
    fields = dict(value["function"] if isinstance(value.get("function"), dict) else value)
    name = fields.pop("name", None) or fields.pop("action", None)
    key = next((key for key in ("arguments", "parameters", "args", "input", "action_input") if key in fields), "")
    arguments = fields.pop(key, {})
    if not isinstance(name, str) or fields.keys() - {"type", "id"}:
        raise ValueError("a call has no name, or has arguments outside its arguments")
    return _call(name, parse_arguments(arguments) if isinstance(arguments, str) else arguments)


def _call(name: str, arguments: object) -> ToolCall:
    if not isinstance(arguments, dict):
        raise ValueError("the arguments are no object")
    written = whole_characters(json.dumps(arguments, ensure_ascii=False))
    return ToolCall(id="", name=whole_characters(name).removeprefix("functions."), arguments=written)


def _decoded(text: str) -> Any:
    with suppress(ValueError):
        return parse_json(text.strip(), strict=False)
    # Chat templates show earlier values in Python's spelling, and models copy that.
    with suppress(ValueError, SyntaxError, TypeError):
        return _literal(_expression(text.strip()))
    return text


def _expression(source: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source, mode="eval").body


class _JsonNames(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_NAMES[node.id]) if node.id in _JSON_NAMES else node


def _literal(node: ast.expr) -> Any:
    return ast.literal_eval(_JsonNames().visit(node))


def _wrapper(text: str, at: int) -> str:
    return next((tag for tag in (*_OPENS, *_CLOSES, *TURN_ENDS) if text.startswith(tag, at)), "")


def _skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def _squeezed(text: str) -> str:
    return "".join(text.split())
