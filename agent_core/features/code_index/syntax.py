"""Source files as syntax trees: the languages that are parsed, a file's definitions and comments, and its chunks."""

import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import PurePosixPath
from typing import Literal

import tree_sitter
from tree_sitter import Node, Parser, QueryCursor

Kind = Literal["class", "interface", "function", "type", "module", "impl"]
_WRAPPERS = frozenset(
    {"decorated_definition", "export_statement", "lexical_declaration", "template_declaration", "type_declaration"}
)
_LEADING = frozenset({"comment", "line_comment", "block_comment", "attribute_item", "decorator"})
_ARGUMENTS = re.compile(r"<.*>|\[.*\]|[*&\"'\s]", re.DOTALL)
_WORD = re.compile(r"\w")
_HEADING = re.compile(r"(?:#{1,6}|={1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"([=~^-])\1{2,}\s*")
_DOCUMENTS = (".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc")


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    suffixes: str
    definitions: Mapping[Kind, str] = field(repr=False)
    """Query patterns, any of which matches a definition of that kind."""
    prose: str = "(comment)"
    wheel: str = ""
    """The grammar's package, for one that holds several."""

    @cached_property
    def grammar(self) -> tree_sitter.Language:
        module = importlib.import_module(f"tree_sitter_{self.wheel or self.name}")
        return tree_sitter.Language(getattr(module, f"language_{self.name}" if self.wheel else "language")())

    @cached_property
    def query(self) -> tree_sitter.Query:
        patterns = [*self.definitions.items(), ("prose", self.prose)]
        return tree_sitter.Query(self.grammar, " ".join(f"[{nodes}] @{kind}" for kind, nodes in patterns))


_LAMBDA = "[(arrow_function) (function_expression) (generator_function)]"
_SCRIPT_FUNCTIONS = (
    "(function_declaration) (generator_function_declaration) (method_definition)"
    f"(variable_declarator name: (identifier) value: {_LAMBDA}) (pair value: {_LAMBDA})"
    f"(assignment_expression right: {_LAMBDA})"
)
_JAVASCRIPT: dict[Kind, str] = {
    "class": "(class_declaration) (variable_declarator name: (identifier) value: (class))",
    "function": f"{_SCRIPT_FUNCTIONS} (field_definition value: {_LAMBDA})",
}
_TYPESCRIPT: dict[Kind, str] = {
    "class": _JAVASCRIPT["class"] + "(abstract_class_declaration)",
    "interface": "(interface_declaration)",
    "function": f"{_SCRIPT_FUNCTIONS} (public_field_definition value: {_LAMBDA})",
    "type": "(type_alias_declaration) (enum_declaration)",
    "module": "(internal_module)",
}
_C: dict[Kind, str] = {
    "class": "(struct_specifier body: (_)) (union_specifier body: (_))",
    "function": "(function_definition) (preproc_function_def)",
    "type": "(enum_specifier body: (_)) (type_definition)",
}
C = Language("c", ".c", _C)
CPP = Language(
    "cpp",
    ".cpp .cc .cxx .c++ .h .hpp .hh .hxx .h++",
    {**_C, "class": _C["class"] + "(class_specifier body: (_))", "module": "(namespace_definition)"},
)
LANGUAGES = (
    Language(
        "python",
        ".py .pyi .pyw",
        {"class": "(class_definition)", "function": "(function_definition)"},
        "(comment) (expression_statement (string))",
    ),
    Language(
        "java",
        ".java",
        {
            "class": "(class_declaration) (enum_declaration) (record_declaration)",
            "interface": "(interface_declaration) (annotation_type_declaration)",
            "function": "(method_declaration) (constructor_declaration)",
        },
        "(line_comment) (block_comment)",
    ),
    Language("javascript", ".js .jsx .mjs .cjs", _JAVASCRIPT),
    Language("typescript", ".ts .mts .cts", _TYPESCRIPT, wheel="typescript"),
    Language("tsx", ".tsx", _TYPESCRIPT, wheel="typescript"),
    Language(
        "go",
        ".go",
        {
            "type": "(type_spec) (type_alias)",
            "class": "(type_spec type: (struct_type))",
            "interface": "(type_spec type: (interface_type))",
            "function": "(function_declaration) (method_declaration)",
        },
    ),
    Language(
        "rust",
        ".rs",
        {
            "class": "(struct_item) (enum_item) (union_item)",
            "interface": "(trait_item)",
            "function": "(function_item) (function_signature_item) (macro_definition)",
            "type": "(type_item)",
            "module": "(mod_item body: (_))",
            "impl": "(impl_item)",
        },
        "(line_comment) (block_comment)",
    ),
    C,
    CPP,
)
_BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes.split()}


def language_of(path: str) -> Language | None:
    return _BY_SUFFIX.get(PurePosixPath(path).suffix.lower())


@dataclass(frozen=True, eq=False)
class Definition:
    kind: Kind
    name: str
    symbol: str
    """Its name with what holds it, as in `Cart.total`. A Go method is under its receiver, and `A::b` is `A.b`."""
    start_line: int
    """Its first line, from 1, including the decorators and the comment above."""
    end_line: int
    node: Node
    parent: "Definition | None"


@dataclass(frozen=True)
class Parsed:
    language: Language
    root: Node
    definitions: list[Definition]
    """The definitions in the file's order, each before those that it holds."""
    prose: list[Node]
    """Comments and docstrings."""

    @property
    def error_line(self) -> int | None:
        """The line of the first syntax error. What could be parsed is still in `definitions`."""
        node = self.root
        while inner := next((child for child in node.children if child.has_error), None):
            node = inner
        return node.start_point[0] + 1 if self.root.has_error else None


def parse(path: str, text: str) -> Parsed | None:
    """Parse a file; `None` for an unknown language. Odd input can crash a grammar, so call it in a worker process."""
    if not (language := language_of(path)):
        return None
    data = text.encode(errors="replace") + b"\n"
    root = Parser(language.grammar).parse(data).root_node
    if root.has_error and path.endswith(".h") and not (plain := Parser(C.grammar).parse(data).root_node).has_error:
        language, root = C, plain
    captured = QueryCursor(language.query).captures(root)
    kinds = {node: kind for kind in language.definitions for node in captured.get(kind, ())}
    definitions: list[Definition] = []
    parent = None
    for node in sorted(kinds, key=lambda node: (node.start_byte, -node.end_byte)):
        while parent and parent.node.end_byte <= node.start_byte:
            parent = parent.parent
        if names := _names(node):
            symbol = ".".join([parent.symbol, *names] if parent else names)
            parent = Definition(kinds[node], names[-1], symbol, _first_line(node), last_line(node), node, parent)
            definitions.append(parent)
    return Parsed(language, root, definitions, captured.get("prose", []))


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def last_line(node: Node) -> int:
    row, column = node.end_point
    return row + 1 if column else row


def _names(node: Node) -> list[str]:
    """A definition's names: its own last, after any that qualify it. Empty if it has none."""
    field = node.child_by_field_name
    if node.type == "impl_item":
        name = field("type")
    elif name := field("declarator"):
        while inner := name.child_by_field_name("declarator") or _wrapped(name):
            name = inner
    else:
        name = field("name") or field("key") or field("property") or field("left")
    if not name:
        return []
    written = text_of(name)
    if written.isidentifier():
        names = [written]
    else:
        parts = re.split(r"::|\.", _ARGUMENTS.sub("", written))
        names = [part for part in parts if part not in ("", "prototype", "this", "module", "exports")]
    if (receiver := field("receiver")) and (words := re.findall(r"\w+", text_of(receiver).partition("[")[0])):
        names.insert(0, words[-1])
    return names


def _wrapped(declarator: Node) -> Node | None:
    """The declarator inside another, also for the two kinds that do not name it as a field."""
    wraps = declarator.type in ("reference_declarator", "parenthesized_declarator")
    return declarator.named_children[-1] if wraps and declarator.named_children else None


def _first_line(node: Node) -> int:
    while (outer := node.parent) and outer.type in _WRAPPERS:
        if outer.type in ("lexical_declaration", "type_declaration") and outer.named_child_count > 1:
            break
        node = outer
    first = node.start_point[0] + 1
    above = node.prev_named_sibling
    while above and above.type in _LEADING and last_line(above) == first - 1:
        start, above = above.start_point[0] + 1, above.prev_named_sibling
        if above and last_line(above) == start:
            break  # It is a remark at the end of another statement's line.
        first = start
    return first


@dataclass(frozen=True)
class Chunk:
    start_line: int
    end_line: int
    symbol: str = ""
    """The definition or heading that it is part of."""
    defines: str = ""
    """The kind of definition that is declared in it, if one is."""
    declared: int = 0
    """The line of that declaration, which a long comment may come before."""


def chunks(path: str, lines: Sequence[str], parsed: Parsed | None, most_lines: int) -> Iterator[Chunk]:
    """A file's chunks. They do not overlap, and every line with a word on it is in one."""
    if parsed:
        parts = _by_definitions(parsed, len(lines), most_lines)
    elif path.lower().endswith(_DOCUMENTS):
        parts = _by_headings(lines)
    else:
        parts = iter([Chunk(1, len(lines))])
    for part in parts:
        yield from _cut(part, lines, most_lines)


def _by_definitions(parsed: Parsed, length: int, most_lines: int) -> Iterator[Chunk]:
    """A line belongs to the innermost definition around it. A short function keeps those inside it."""
    owners: list[Definition | None] = [None] * length
    for definition in parsed.definitions:
        start, end = definition.start_line - 1, min(definition.end_line, length)
        owner = owners[start]
        if owner and (
            owner.start_line == definition.start_line
            or (owner.kind == "function" and owner.end_line - owner.start_line < most_lines)
        ):
            continue
        owners[start:end] = [definition] * (end - start)
    line = 1
    for owner, run in groupby(owners):
        size = len(list(run))
        whose = (owner.symbol, owner.kind, owner.node.start_point[0] + 1) if owner else ("", "", 0)
        yield Chunk(line, line + size - 1, *whose)
        line += size


def _by_headings(lines: Sequence[str]) -> Iterator[Chunk]:
    start, title, fenced = 1, "", False
    for number, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=False), 1):
        underlined = _WORD.match(line) and _UNDERLINE.fullmatch(below)
        if line.lstrip().startswith("```"):
            fenced = not fenced
        elif not fenced and ((marked := _HEADING.match(line)) or underlined):
            yield Chunk(start, number - 1, title)
            start, title = number, (marked[1] if marked else line).strip(" \t#")[:100]
    yield Chunk(start, len(lines), title)


def _cut(part: Chunk, lines: Sequence[str], most_lines: int) -> Iterator[Chunk]:
    """Cut into pieces of at most `most_lines`, at a blank line where there is one, and without blank edges."""
    start = part.start_line
    while start <= part.end_line:
        if not lines[start - 1].strip():
            start += 1
            continue
        end = min(part.end_line, start + most_lines - 1)
        if end < part.end_line:
            end = next((at for at in range(end, start + most_lines // 2, -1) if not lines[at - 1].strip()), end)
        while not lines[end - 1].strip():
            end -= 1
        if any(map(_WORD.search, lines[start - 1 : end])):
            declared = (part.defines, part.declared) if start <= part.declared <= end else ("", 0)
            yield Chunk(start, end, part.symbol, *declared)
        start = end + 1
