"""The occurrences of two names in one Python file, by libcst: what kind each is, and which variable it means."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

import libcst as cst
from libcst import metadata
from libcst.helpers import get_full_name_for_node
from libcst.metadata import BuiltinScope, ClassScope, Scope
from msgspec import Struct

Kind = Literal["variable", "attribute", "keyword", "imported", "module", "string"]
"""`imported` is the `a` of `from m import a as b`. Without `as` it is a variable that `is_import`."""
_STRINGS = (cst.SimpleString, cst.FormattedStringText)
_IN_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)
_REFERENCE = re.compile(r"""\w*(["']*)[\w.:]+\1""")
"""A string that may refer to code, as for `getattr` or `mock.patch`. Others are prose, unless they call it."""


class Place(NamedTuple):
    path: str
    line: int
    column: int


class Occurrence(Struct, eq=False):
    place: Place
    name: str
    kind: Kind
    seen_from: Scope
    scope: Scope | None = None
    """The scope that holds the variable. `None` for a builtin, or a name that the file does not bind."""
    defines: bool = False
    is_import: bool = False
    source: str = ""
    """The module of the `from` that imports it, as that is written."""
    owner: Place | None = None
    """The name of the class that it is a member of, or of the function whose parameter it is."""
    owner_name: str = ""
    method_of: Place | None = None
    """For a parameter of a method, the name of its class."""
    is_parameter: bool = False


def read_names(path: str, text: str, names: Collection[str]) -> list[Occurrence]:
    """Raises `libcst.ParserSyntaxError` if the text does not parse."""
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)")
    return list(_File(path, _pruned(text, pattern), pattern).occurrences())


def holder(name: str, seen_from: Scope) -> Scope | None:
    """The scope in which a name is found from there."""
    scopes = (each.scope for each in seen_from[name])
    return next((scope for scope in scopes if not isinstance(scope, BuiltinScope)), None)


def depth(scope: Scope | None) -> int:
    return 0 if scope is None or isinstance(scope, BuiltinScope) else 1 + depth(scope.parent)


def _pruned(text: str, pattern: re.Pattern[str]) -> dict[int, str]:
    """By number, the lines of the statements that hold a name, and of those around them. libcst is slow on the rest."""
    rows = text.split("\n")
    kept = dict(enumerate(rows, 1))
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes: list[ast.AST] = [ast.parse(text)]
    except (SyntaxError, ValueError):  # It may be newer than this Python, and libcst may know it.
        return kept
    while nodes:
        for _, block in ast.iter_fields(nodes.pop()):
            if not (isinstance(block, list) and block and isinstance(block[0], _IN_BLOCKS)):
                continue
            nodes += (wanted := [node for node in block if not _is_idle(node, rows, pattern)])
            for node in (node for node in block if node not in wanted):
                for number in _lines(node):
                    del kept[number]
            if not wanted and isinstance(block[0], ast.stmt):
                kept[block[0].lineno] = rows[block[0].lineno - 1][: block[0].col_offset] + "pass"
    return dict(sorted(kept.items()))


def _lines(node: ast.stmt) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def _is_idle(node: ast.AST, rows: list[str], pattern: re.Pattern[str]) -> bool:
    """Whether it is a statement with lines of its own that says nothing about the names."""
    if not isinstance(node, ast.stmt):
        return False
    own = rows[(lines := _lines(node)).start - 1 : lines.stop - 1]
    before, after = rows[node.lineno - 1].encode()[: node.col_offset], own[-1].encode()[node.end_col_offset :]
    starts_decorator = lines.start == node.lineno or own[0].lstrip().startswith("@")
    if before.strip() or after.strip()[:1] not in (b"", b"#") or not starts_decorator:
        return False
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # a docstring
        return True
    # libcst tells an annotation from a Literal by what was imported.
    is_needed = isinstance(node, ast.Import | ast.ImportFrom) and "typing" in own[0]
    return not (is_needed or any(map(pattern.search, own)))


def _is_passed_on(node: cst.CSTNode) -> bool:
    """Whether it is the `a as a` of an import, which makes no alias."""
    return isinstance(node, cst.ImportAlias) and node.evaluated_alias == node.evaluated_name


class _File:
    def __init__(self, path: str, rows: dict[int, str], pattern: re.Pattern[str]) -> None:
        wrapper = metadata.MetadataWrapper(cst.parse_module("\n".join(rows.values())), unsafe_skip_copy=True)
        self._path, self._pattern, self._numbers = path, pattern, [0, *rows]
        self._ranges = wrapper.resolve(metadata.PositionProvider)
        self._scopes = wrapper.resolve(metadata.ScopeProvider)
        self._parents = wrapper.resolve(metadata.ParentNodeProvider)
        self._contexts = wrapper.resolve(metadata.ExpressionContextProvider)

    def occurrences(self) -> Iterator[Occurrence]:
        for node in self._parents:
            if isinstance(node, cst.Name) and self._pattern.fullmatch(node.value):
                yield self._of_name(node)
            elif isinstance(node, _STRINGS):
                for match in self._pattern.finditer(node.value):
                    found, is_called = self._in_string(node, match), node.value.startswith("(", match.end())
                    if found.kind != "string" or is_called or _REFERENCE.fullmatch(node.value):
                        yield found

    def _around(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while parent := self._parents.get(node):
            yield (node := parent)

    def _scope(self, node: cst.CSTNode) -> Scope:
        return next(scope for each in (node, *self._around(node)) if (scope := self._scopes.get(each)))

    def _place(self, node: cst.CSTNode) -> Place:
        return Place(self._path, self._numbers[self._ranges[node].start.line], self._ranges[node].start.column)

    def _of_name(self, node: cst.Name) -> Occurrence:
        found, parent = Occurrence(self._place(node), node.value, "variable", self._scope(node)), self._parents[node]
        statement = next((each for each in self._around(node) if isinstance(each, cst.Import | cst.ImportFrom)), None)
        if isinstance(parent, cst.AsName) and _is_passed_on(self._parents[parent]):
            found.is_import = True
        elif statement and not isinstance(parent, cst.AsName):
            if isinstance(statement, cst.Import) or not isinstance(parent, cst.ImportAlias):
                found.kind = "module"
                alias = next((each for each in self._around(node) if isinstance(each, cst.ImportAlias)), None)
                if alias and not alias.asname and getattr(parent, "attr", None) is not node:
                    found.scope = holder(found.name, found.seen_from)
            elif parent.asname and not _is_passed_on(parent):
                found.kind = "imported"
            found.is_import = True
            if isinstance(statement, cst.ImportFrom) and statement.module and found.kind != "module":
                found.source = "." * len(statement.relative) + (get_full_name_for_node(statement.module) or "")
        elif isinstance(parent, cst.Attribute) and parent.attr is node:
            found.kind = "attribute"
            if of := self._class_of_self(parent.value):
                self._own(found, of)
                found.defines = self._contexts.get(parent) is metadata.ExpressionContext.STORE
        elif isinstance(parent, cst.Arg) and parent.keyword is node:
            found.kind = "keyword"
        elif isinstance(parent, cst.MatchKeywordElement) and parent.key is node:
            found.kind = "attribute"
        if found.kind == "variable":
            self._resolve(found, node, parent)
        return found

    def _resolve(self, found: Occurrence, node: cst.Name, parent: cst.CSTNode) -> None:
        is_stored = self._contexts.get(node) is metadata.ExpressionContext.STORE
        found.is_parameter = isinstance(parent, cst.Param) and parent.name is node
        found.defines = (is_stored or found.is_parameter or isinstance(parent, cst.AsName)) and not found.is_import
        found.scope = holder(found.name, found.seen_from)
        if isinstance(found.scope, ClassScope):
            # Until a class has bound a name, its body reads that from outside.
            reads = (each for each in found.scope.accesses[found.name] if each.node is node)
            if any(all(bound.scope is not found.scope for bound in read.referents) for read in reads):
                found.scope = holder(found.name, found.scope.parent)
        if isinstance(found.scope, ClassScope) and isinstance(found.scope.node, cst.ClassDef):
            self._own(found, found.scope.node)
        elif isinstance(function := getattr(found.scope, "node", None), cst.FunctionDef):
            self._own(found, function)
            found.method_of = self._place(of.name) if (of := self._class_of(function)) else None

    def _own(self, found: Occurrence, owner: cst.ClassDef | cst.FunctionDef) -> None:
        found.owner, found.owner_name = self._place(owner.name), owner.name.value

    def _class_of(self, function: cst.FunctionDef) -> cst.ClassDef | None:
        scope = self._scope(function)
        return scope.node if isinstance(scope, ClassScope) and isinstance(scope.node, cst.ClassDef) else None

    def _class_of_self(self, node: cst.BaseExpression) -> cst.ClassDef | None:
        """The class, if this is the first parameter of one of its methods."""
        if not isinstance(node, cst.Name):
            return None
        function = getattr(holder(node.value, self._scope(node)), "node", None)
        if not isinstance(function, cst.FunctionDef):
            return None
        first = [*function.params.posonly_params, *function.params.params][:1]
        is_static = any(getattr(each.decorator, "value", "") == "staticmethod" for each in function.decorators)
        return self._class_of(function) if first and first[0].name.value == node.value and not is_static else None

    def _in_string(self, node: cst.SimpleString | cst.FormattedStringText, match: re.Match[str]) -> Occurrence:
        """A string means a variable as a type annotation, or as an entry of `__all__` or `__slots__`."""
        start, before, scope = self._place(node), node.value[: match.start()], self._scope(node)
        column = len(before.rpartition("\n")[2]) + (0 if "\n" in before else start.column)
        found = Occurrence(Place(self._path, start.line + before.count("\n"), column), match[0], "string", scope)
        is_whole = isinstance(node, cst.SimpleString) and node.raw_value == match[0]
        listed_in = self._list_name(node) if is_whole else ""
        is_annotation = any(each.node is node for each in scope.accesses[match[0]]) and not before.endswith(".")
        if is_annotation or (listed_in == "__all__" and scope is scope.globals):
            found.kind, found.scope = "variable", holder(found.name, scope)
        if isinstance(scope, ClassScope) and isinstance(scope.node, cst.ClassDef):
            if listed_in in ("__slots__", "__match_args__"):
                found.kind, found.scope = "variable", scope
            if found.scope is scope:
                self._own(found, scope.node)
        return found

    def _list_name(self, node: cst.CSTNode) -> str:
        """The variable that a statement around the node assigns or extends."""
        for each in self._around(node):
            match each:
                case (
                    cst.Assign(targets=[cst.AssignTarget(target=cst.Name(value=name))])
                    | cst.AnnAssign(target=cst.Name(value=name))
                    | cst.AugAssign(target=cst.Name(value=name))
                    | cst.Expr(value=cst.Call(func=cst.Attribute(value=cst.Name(value=name))))
                ):
                    return name
        return ""
