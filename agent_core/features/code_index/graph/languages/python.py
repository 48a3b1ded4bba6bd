"""Reads Python for the code graph."""

import posixpath
import sys
from functools import cached_property
from typing import ClassVar

from tree_sitter import Node

from jace.agent_core.features.code_index.graph.facts import CALL, INSTANCE, MODULE, OUTSIDE, SUPER, UNKNOWN, Facts, Ref
from jace.agent_core.features.code_index.graph.languages.modules import (
    FOREIGN,
    PACKAGE,
    Modules,
    Value,
    folders_above,
    joined,
)
from jace.agent_core.features.code_index.graph.languages.reader import Reader, child, children, first, here, text
from jace.agent_core.features.code_index.syntax import Parsed

_COMPREHENSIONS = ("list_comprehension", "set_comprehension", "dictionary_comprehension")
_LITERALS = ("string", "list", "dictionary", "set", "tuple", "integer", "float", *_COMPREHENSIONS)
_ACCESSORS = {"property", "cached_property", "abstractproperty", "hybrid_property", "getter", "setter", "deleter"}


class PythonReader(Reader):
    language = "python"
    blocks = (*_COMPREHENSIONS, "generator_expression")
    members: ClassVar = {"attribute": ("object", "attribute")}
    wrappers = ("parenthesized_expression", "await", "type")
    not_patterns = ("value", "subscript", "type")

    def __init__(self, path: str, parsed: Parsed) -> None:
        super().__init__(path, parsed)
        self.facts.prefix = self.facts.prefix.removesuffix("__init__").rstrip(".")
        self._selves: dict[int, str] = {}
        self._outer_names: list[tuple[int, str, int]] = []

    def read(self) -> Facts:
        super().read()
        for scope, name, outer in self._outer_names:
            while outer and name not in self.scopes[outer].names:
                outer = self.scopes[outer].parent
            if scope != outer and (assigned := self.scopes[scope].names.pop(name, None)):
                self.scopes[outer].names.setdefault(name, []).extend(assigned)
        return self.facts

    def other_ref(self, node: Node) -> Ref:
        if node.type != "call":
            return OUTSIDE if node.type in _LITERALS else UNKNOWN
        if (called := self.ref(child(node, "function"))) != ("super",):
            return (*called, CALL)
        named = first(child(node, "arguments"))
        return (*(self.ref(named) if named else here(self.holder(self.scope, ("class",)))), SUPER)

    def instance(self, type_name: Node | None) -> Ref:
        written = text(type_name).strip("\"'").replace(" ", "").removeprefix("None|").removesuffix("|None")
        names = written.removeprefix("typing.").removeprefix("Optional[").strip("\"']").partition("[")[0].split(".")
        if "|" in written or not all(map(str.isidentifier, names)) or names[-1] in _VAGUE:
            return UNKNOWN
        return (*names, INSTANCE)

    def on_class_definition(self, node: Node) -> None:
        self.declare(scope := self.define(node, start=child(node, "body")))
        bases = children(child(node, "superclasses"), "identifier", "attribute", "subscript", "call")
        self.inherit(scope, "extends", (child(base, "value") or base for base in bases))

    def on_function_definition(self, node: Node) -> None:
        scope = self.define(node, start=child(node, "body"))
        defined = self.declare(scope)
        defined.returns = self.instance(child(node, "return_type"))
        parameters = children(child(node, "parameters"))
        decorators = children(node.parent, "decorator")
        marks = {text(first(decorator)) for decorator in decorators}
        endings = {mark.rpartition(".")[2] for mark in marks}
        if self.scopes[self.scope].kind == "class" and endings & _ACCESSORS:
            defined.accessor = "set" if endings & {"setter", "deleter"} else "get"
        is_method = self.scopes[self.scope].kind == "class" and "staticmethod" not in marks
        if is_method and parameters and parameters[0].type == "identifier":
            self._selves[scope] = name = text(parameters.pop(0))
            on_class = "classmethod" in marks or defined.name in ("__new__", "__init_subclass__")
            self.bind(name, here(self.scope) if on_class else (*here(self.scope), INSTANCE), scope)
        for parameter in parameters:
            if (annotation := child(parameter, "type")) and (variable := first(parameter, "identifier")):
                self.bind(text(variable), self.instance(annotation), scope)
            else:
                self.hide(parameter, scope)

    def on_lambda(self, node: Node) -> None:
        self.hide(child(node, "parameters"), self.block(node))

    def on_decorator(self, node: Node) -> None:
        if applied := first(node, "identifier", "attribute"):
            self.use("calls", self.ref(applied), applied)

    def on_call(self, node: Node) -> None:
        if called := child(node, "function"):
            self.use("calls", self.ref(called), called)

    def on_attribute(self, node: Node) -> None:
        self.access(node)

    def on_assignment(self, node: Node) -> None:
        left, right, annotation = child(node, "left"), child(node, "right"), child(node, "type")
        if not left or (right and right.type == "none" and not annotation):
            return
        value = self.instance(annotation) if annotation else UNKNOWN
        value = self.ref(right) if value == UNKNOWN else value
        if left.type == "identifier":
            self.bind(text(left), value)
            if text(left) == "__all__" and right and right.type in ("list", "tuple"):
                self.facts.offered = {text(name).strip("\"'") for name in children(right)}
        elif left.type != "attribute":
            self.hide(left)
        elif text(child(left, "object")) == self._selves.get(self.scope):
            self.bind(text(child(left, "attribute")), value, self.scopes[self.scope].parent)

    def on_augmented_assignment(self, node: Node) -> None:
        if text(child(node, "left")) == "__all__":
            self.facts.offered = None

    def on_for_statement(self, node: Node) -> None:
        self.hide(child(node, "left"))

    on_for_in_clause = on_for_statement

    def on_named_expression(self, node: Node) -> None:
        self.bind(text(child(node, "name")), self.ref(child(node, "value")), self.holder(self.scope))

    def on_as_pattern(self, node: Node) -> None:
        self.hide(node.named_children[-1])

    def on_case_pattern(self, node: Node) -> None:
        for part in (node, *children(node, "keyword_pattern")):
            for capture in children(part, "dotted_name", "splat_pattern"):
                if capture.named_child_count == 1:
                    self.hide(capture)

    def on_global_statement(self, node: Node) -> None:
        outer = 0 if node.type == "global_statement" else max(0, self.scopes[self.scope].parent)
        self._outer_names += [(self.scope, text(name), outer) for name in children(node)]

    on_nonlocal_statement = on_global_statement

    def on_import_statement(self, node: Node) -> None:
        for imported in node.children_by_field_name("name"):
            module, alias = text(child(imported, "name") or imported), text(child(imported, "alias"))
            top = module.partition(".")[0]
            self.bind(alias or top, (MODULE + (module if alias else top),))
            self.use("imports", (MODULE + module,), imported)

    def on_import_from_statement(self, node: Node) -> None:
        written = child(node, "module_name") or node
        self.use("imports", module := (MODULE + text(written),), written)
        if first(node, "wildcard_import"):
            self.scopes[self.scope].stars.append(module)
        for imported in node.children_by_field_name("name"):
            name = child(imported, "name") or imported
            self.bind(text(child(imported, "alias") or name), ref := (*module, text(name)))
            self.use("imports", ref, name)


_VAGUE = ("Any", "object", "Union", "Self", "Type", "type", "Annotated", "Final", "ClassVar", "TypeAlias")


class PythonModules(Modules):
    class_body_runs = orders_bases = True

    def module(self, path: str, written: str) -> list[Value]:
        parts = written.lstrip(".").split(".")
        if dots := len(written) - len(written.lstrip(".")):
            return self._at(joined(path, *[".."] * dots, *parts)) or [FOREIGN]
        roots = [folder for folder in folders_above(path) if not self._is_package(folder)]
        standard = parts[0] in sys.stdlib_module_names
        for root in [*roots, "src"]:
            if (found := self._at(joined(root, *parts))) and not (standard and found[0].scope == PACKAGE):
                return [found[0].doubted(standard)]
        if parts[0] == self.project and (found := self._at(joined("", *parts[1:]))):
            return found
        places = [] if standard else self._tops.get(parts[0], [])
        found = [value for root in places for value in self._at(joined(root, *parts))]
        # A lone script in some other folder is seldom on the path.
        return [value.doubted(posixpath.dirname(value.path) in places) for value in found] or [FOREIGN]

    def inside(self, module: Value, name: str) -> list[Value]:
        if module.scope == PACKAGE:
            return self._at(joined(module.path, name))
        folder, base = posixpath.split(module.path)
        return self._at(joined(folder, name)) if base.startswith("__init__.") else []

    def starred(self, module: Value, name: str) -> bool:
        offered = self.files[module.path].offered if module.scope == 0 else None
        return not name.startswith("_") if offered is None else name in offered

    @cached_property
    def roots(self) -> list[str]:
        """The folders that hold top-level packages."""
        return sorted(
            {root for name, roots in self._tops.items() for root in roots if self._is_package(joined(root, name))}
        )

    def _at(self, place: str) -> list[Value]:
        for path in (joined(place, "__init__.py"), f"{place}.py", joined(place, "__init__.pyi"), f"{place}.pyi"):
            if path in self.files and self.files[path].scopes:
                return [Value(path)]
        return [Value(place, PACKAGE)] if place in self._folders else []

    def _is_package(self, folder: str) -> bool:
        return joined(folder, "__init__.py") in self.files

    @cached_property
    def _folders(self) -> set[str]:
        return {folder for path in self.files if path.endswith(".py") for folder in folders_above(path)}

    @cached_property
    def _tops(self) -> dict[str, list[str]]:
        """By the name of a top-level module or package, the folders that have one."""
        tops: dict[str, list[str]] = {}
        for path in self.files:
            root, name = posixpath.split(path.removesuffix(".py").removesuffix("/__init__"))
            if path.endswith(".py") and not self._is_package(root):
                tops.setdefault(name, []).append(root)
        return tops
