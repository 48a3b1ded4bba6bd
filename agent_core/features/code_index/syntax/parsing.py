"""Parses a source file, and finds its definitions and comments."""

import re
from dataclasses import dataclass

from tree_sitter import Node, Parser, QueryCursor

from jace.agent_core.features.code_index.syntax.languages import C, Kind, Language, language_of

_WRAPPERS = frozenset(
    {"decorated_definition", "export_statement", "lexical_declaration", "template_declaration", "type_declaration"}
)
_LEADING = frozenset({"comment", "line_comment", "block_comment", "attribute_item", "decorator"})
_ARGUMENTS = re.compile(r"<.*>|\[.*\]|[*&\"'\s]", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Definition:
    kind: Kind
    name: str
    symbol: str
    """With what holds it, as in `Cart.total`. A Go method is under its receiver, and `A::b` is `A.b`."""
    start_line: int
    """From 1. It takes in the decorators and the comment above."""
    end_line: int
    node: Node
    parent: "Definition | None"


@dataclass(frozen=True)
class Parsed:
    language: Language
    root: Node
    definitions: list[Definition]
    """In the file's order, each before those that it holds."""
    prose: list[Node]
    """Comments and docstrings."""

    @property
    def error_line(self) -> int | None:
        """Where the grammar first lost its way. What it could follow is still in `definitions`."""
        node = self.root
        while inner := next((child for child in node.children if child.has_error), None):
            node = inner
        return node.start_point[0] + 1 if self.root.has_error else None


def parse(path: str, text: str) -> Parsed | None:
    """`None` for a file in none of the languages. Odd input can crash a grammar, so call it in a worker process."""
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
    """Its own name last, after any that qualify it. Empty if it has none."""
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
    """These two hold a declarator without naming it as a field."""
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
