"""Turns a syntax tree into facts. A language adds an `on_<node type>` method for each node that matters."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import ClassVar

from tree_sitter import Node, Query, QueryCursor

from jace.agent_core.features.code_index.graph.facts import (
    ANY_NUMBER,
    INSTANCE,
    SCOPE,
    UNKNOWN,
    Binding,
    Facts,
    Ref,
    Scope,
    Use,
    word,
)
from jace.agent_core.features.code_index.syntax import Language, Parsed, last_line, text_of
from jace.agent_core.text import one_line

_SIGNATURE = 160


def child(node: Node | None, *fields: str) -> Node | None:
    """A node's child in the first of these fields that it has."""
    for field in fields:
        if node and (found := node.child_by_field_name(field)):
            return found
    return None


def children(node: Node | None, *types: str) -> list[Node]:
    """A node's children of these types, or all but comments."""
    found = node.named_children if node else []
    return [each for each in found if (each.type in types if types else not each.is_extra)]


def first(node: Node | None, *types: str) -> Node | None:
    return next(iter(children(node, *types)), None)


def text(node: Node | None) -> str:
    return text_of(node) if node else ""


def here(scope: int) -> Ref:
    return (f"{SCOPE}{scope}",)


class Reader:
    language: ClassVar[str]
    blocks: ClassVar[tuple[str, ...]] = ()
    """Nodes that open a scope without a name."""
    names: ClassVar[tuple[str, ...]] = ("identifier", "type_identifier")
    members: ClassVar[dict[str, tuple[str, str]]] = {}
    """Nodes such as `a.b`, with the fields of the two sides."""
    wrappers: ClassVar[tuple[str, ...]] = ()
    """Nodes that stand for their first child, such as brackets."""
    variables: ClassVar[tuple[str, ...]] = ("identifier",)
    """What a pattern binds."""
    not_patterns: ClassVar[tuple[str, ...]] = ()
    """Fields of a pattern that bind nothing."""

    def __init__(self, path: str, parsed: Parsed) -> None:
        self.path, self._parsed = path, parsed
        self.scopes = [Scope("file", -1, last_line=last_line(parsed.root))]
        self.facts = Facts(self.language, path.rpartition(".")[0].replace("/", "."), self.scopes)
        self.scope = 0
        """The scope that holds the node being read."""
        self.definitions = {definition.node.id: definition for definition in parsed.definitions}
        self._open = [(0, parsed.root.end_byte + 1, 0)]

    def read(self) -> Facts:
        query, handlers = self._handlers(self._parsed.language)
        nodes = QueryCursor(query).captures(self._parsed.root).get("node", [])
        for start, _, _, node in sorted((n.start_byte, -n.end_byte, -n.descendant_count, n) for n in nodes):
            while self._open[-1][1] <= start:
                self._open.pop()
            self.scope = next(index for begin, _, index in reversed(self._open) if begin <= start)
            getattr(self, handlers[node.type])(node)
        return self.facts

    def ref(self, node: Node | None) -> Ref:
        """What an expression or the name of a type stands for."""
        if not node:
            return UNKNOWN
        kind = node.type
        if kind in self.names:
            return (text_of(node),)
        if sides := self.members.get(kind):
            return (*self.ref(child(node, sides[0])), text(child(node, sides[1])))
        return self.ref(first(node)) if kind in self.wrappers else self.other_ref(node)

    def other_ref(self, node: Node) -> Ref:
        raise NotImplementedError

    def instance(self, type_name: Node | None) -> Ref:
        return (*self.ref(type_name), INSTANCE)

    def block(self, node: Node) -> int:
        return self._enter(Scope("block", self.scope), node.start_byte, node.end_byte)

    def define(self, node: Node, kind: str = "", name: str = "", start: Node | None = None) -> int:
        """Open the scope of a definition, from `start` on. `kind` and `name` are for one that is no search chunk."""
        line = (child(node, "name", "declarator") or node).start_point[0] + 1
        scope = Scope(kind, self.scope, "", line, node.start_point[0] + 1, last_line(node))
        if known := self.definitions.get(node.id):
            scope.kind, scope.first_line, name = known.kind, known.start_line, known.symbol
            name = name.removeprefix(f"{known.parent.symbol}.") if known.parent else name
        elif not name:
            return self.block(node)
        scope.symbol = f"{self.scopes[self.holder(self.scope)].symbol}.{name}".lstrip(".")
        body = child(node, "body") or child(child(node, "value", "right"), "body")
        head = (node.text or b"")[: body.start_byte - node.start_byte if body else None]
        scope.signature = one_line(head.partition(b"{\n")[0].decode(errors="replace"), _SIGNATURE).rstrip(":; ")
        return self._enter(scope, (start or node).start_byte, node.end_byte)

    def declare(self, scope: int, mark: str = "") -> Scope:
        """Bind a definition's name where it stands."""
        defined = self.scopes[scope]
        self.bind(defined.name + mark, here(scope))
        return defined

    def bind(self, name: str, ref: Ref, into: int | None = None, at: int = 0, private: bool = False) -> None:
        scope = self.scopes[self.scope if into is None else into]
        scope.names.setdefault(name, []).append(Binding(ref, self.scope, at))
        if private:
            scope.private.add(name)
        old = self.scopes[int(ref[0][1:])].name if len(ref) == 1 and ref[0].startswith(SCOPE) else word(ref)
        if old not in (name, "", INSTANCE, *UNKNOWN):
            self.facts.renames.setdefault(old, set()).add(word((name,)))

    def hide(self, pattern: Node | None, into: int | None = None, at: int = 0) -> None:
        """Bind a pattern's variables to an unknown value, so that they shadow outer names."""
        for name in self.pattern_names(pattern):
            self.bind(name, UNKNOWN, into, at)

    def type_parameters(self, parameters: Node | None, scope: int) -> None:
        for parameter in children(parameters):
            for name in parameter.children_by_field_name("name") or children(parameter, "type_identifier"):
                self.bind(text(name), UNKNOWN, scope, private=True)

    def pattern_names(self, pattern: Node | None) -> Iterator[str]:
        if pattern and pattern.type in self.variables:
            yield text_of(pattern)
        elif pattern and pattern.type not in self.members:
            for index, inner in enumerate(pattern.children):
                if pattern.field_name_for_child(index) not in self.not_patterns:
                    yield from self.pattern_names(inner)

    def use(
        self, relation: str, ref: Ref, name: Node, source: int | None = None, arguments: Node | None = None
    ) -> None:
        if key := word(ref):
            row, column = name.end_point
            source = (0 if relation == "imports" else self.holder(self.scope)) if source is None else source
            number = len(children(arguments)) if arguments else -1
            use = Use(relation, ref, self.scope, source, row + 1, column, name.start_byte, number)
            self.facts.uses.setdefault(key, []).append(use)

    def access(self, node: Node) -> None:
        """Note a member such as `a.b`, unless it is called."""
        if child(node.parent, "function", "constructor") != node:
            self.touch(self.ref(node), node)

    def touch(self, ref: Ref, name: Node) -> None:
        row, column = name.end_point
        use = Use("calls", ref, self.scope, self.holder(self.scope), row + 1, column, name.start_byte, bare=True)
        self.facts.uses.setdefault(word(ref), []).append(use)

    def inherit(self, scope: int, relation: str, bases: Iterable[Node]) -> None:
        for base in bases:
            self.scopes[scope].bases.append(ref := self.ref(base))
            self.use(relation, ref, base, scope)

    def takes(self, scope: int, types: Iterable[str], optional: int = 0, variadic: bool = False) -> None:
        written = ["".join(each.split()) for each in types]
        self.scopes[scope].shape = ",".join(written)
        self.scopes[scope].arity = len(written) - optional, ANY_NUMBER if variadic else len(written)

    def holder(self, scope: int, kinds: tuple[str, ...] = ()) -> int:
        """The nearest definition, or the nearest scope of these kinds. Failing that, the file."""
        while scope and not (self.scopes[scope].kind in kinds if kinds else self.scopes[scope].symbol):
            scope = self.scopes[scope].parent
        return scope

    def _enter(self, scope: Scope, start: int, end: int) -> int:
        self.scopes.append(scope)
        self._open.append((start, end, len(self.scopes) - 1))
        return len(self.scopes) - 1

    @classmethod
    @cache
    def _handlers(cls, language: Language) -> tuple[Query, dict[str, str]]:
        handlers = dict.fromkeys(cls.blocks, "block") | {name[3:]: name for name in dir(cls) if name[:3] == "on_"}
        patterns = " ".join(f"({kind})" for kind in handlers if language.grammar.id_for_node_kind(kind, True))
        return Query(language.grammar, f"[{patterns}] @node"), handlers
