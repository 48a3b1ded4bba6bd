"""Reads Java for the code graph."""

from functools import cached_property
from typing import ClassVar

from tree_sitter import Node

from jace.agent_core.features.code_index.graph.facts import CALL, INSTANCE, MODULE, OUTSIDE, SUPER, TYPES, UNKNOWN, Ref
from jace.agent_core.features.code_index.graph.languages.modules import FOREIGN, PACKAGE, Modules, Value
from jace.agent_core.features.code_index.graph.languages.reader import Reader, child, children, first, here, text
from jace.agent_core.features.code_index.syntax import Parsed

_METHOD = "()"
"""The mark on a method's name, which keeps it apart from fields and classes."""


class JavaReader(Reader):
    language = "java"
    blocks = ("block", "for_statement", "catch_clause", "try_with_resources_statement", "switch_block")
    members: ClassVar = {"field_access": ("object", "field"), "scoped_identifier": ("scope", "name")}
    wrappers = ("parenthesized_expression", "generic_type", "catch_type")

    def __init__(self, path: str, parsed: Parsed) -> None:
        super().__init__(path, parsed)
        self.facts.prefix = text(first(first(parsed.root, "package_declaration"), "identifier", "scoped_identifier"))
        self.scopes[0].space = f"java:{self.facts.prefix}"

    def ref(self, node: Node | None) -> Ref:
        *path, last = ref = super().ref(node)
        return (*path, INSTANCE) if path and last == "this" else ref

    def other_ref(self, node: Node) -> Ref:
        match node.type:
            case "this" | "super":
                return (*here(self.holder(self.scope, TYPES)), INSTANCE if node.type == "this" else SUPER)
            case "scoped_type_identifier":
                return (*self.ref(first(node)), text(node.named_children[-1]))
            case "method_invocation":
                return (*self._method(child(node, "object"), child(node, "name")), CALL)
            case "object_creation_expression" | "cast_expression" if not first(node, "class_body"):
                return self.instance(child(node, "type"))
        return OUTSIDE if node.type in ("string_literal", "class_literal", "array_type") else UNKNOWN

    def on_import_declaration(self, node: Node) -> None:
        top, *rest = text(first(node)).split(".")
        self.use("imports", ref := (MODULE + top, *rest), node)
        if first(node, "asterisk"):
            self.scopes[0].stars.append(ref)
        elif rest:
            self.bind(rest[-1], ref, private=True)
            if any(mark.type == "static" for mark in node.children):
                self.bind(rest[-1] + _METHOD, method := (*ref[:-1], rest[-1] + _METHOD), private=True)
                self.use("imports", method, node)

    def on_class_declaration(self, node: Node) -> None:
        self.declare(scope := self.define(node))
        self._parameters(node, scope)
        self.inherit(scope, "extends", children(child(node, "superclass")))
        self.inherit(scope, "extends", children(first(first(node, "extends_interfaces"))))
        self.inherit(scope, "implements", children(first(child(node, "interfaces"))))

    on_interface_declaration = on_enum_declaration = on_record_declaration = on_class_declaration
    on_annotation_type_declaration = on_class_declaration

    def on_class_body(self, node: Node) -> None:
        if (made := node.parent) and made.type in ("object_creation_expression", "enum_constant"):
            base = self.ref(child(made, "type")) if child(made, "type") else here(self.scope)
            scope = self.scopes[self.block(node)]
            scope.kind, scope.bases = "class", [base]

    def on_enum_constant(self, node: Node) -> None:
        self.bind(text(child(node, "name")), (*here(self.scope), INSTANCE))

    def on_method_declaration(self, node: Node) -> None:
        self._parameters(node, scope := self.define(node, "function", text(child(node, "name"))))
        if node.type != "constructor_declaration":
            generic = child(node, "type_parameters")
            self.declare(scope, _METHOD).returns = UNKNOWN if generic else self.instance(child(node, "type"))

    on_constructor_declaration = on_annotation_type_element_declaration = on_method_declaration

    def on_lambda_expression(self, node: Node) -> None:
        scope, parameters = self.block(node), child(node, "parameters")
        if parameters and parameters.type != "formal_parameters":
            self.hide(parameters, scope)

    def on_variable_declarator(self, node: Node) -> None:
        self._variable(node, child(node.parent, "type"))

    def on_formal_parameter(self, node: Node) -> None:
        self._variable(node, child(node, "type", "right") or first(node, "catch_type"))

    on_resource = on_catch_formal_parameter = on_instanceof_expression = on_formal_parameter

    def on_enhanced_for_statement(self, node: Node) -> None:
        written = child(node, "type")
        value = UNKNOWN if text(written) == "var" else self.instance(written)
        self.bind(text(child(node, "name")), value, self.block(child(node, "body") or node))

    def on_method_invocation(self, node: Node) -> None:
        if name := child(node, "name"):
            self.use("calls", self._method(child(node, "object"), name), name, arguments=child(node, "arguments"))

    def on_method_reference(self, node: Node) -> None:
        name = node.children[-1]
        self.use("calls", self.ref(first(node)) if name.type == "new" else self._method(first(node), name), name)

    def on_object_creation_expression(self, node: Node) -> None:
        if made := child(node, "type"):
            self.use("calls", self.ref(made), made)

    def on_explicit_constructor_invocation(self, node: Node) -> None:
        bases = self.scopes[self.holder(self.scope, TYPES)].bases
        if bases and (keyword := child(node, "constructor")) and keyword.type == "super":
            self.use("calls", bases[0], keyword)

    def _method(self, receiver: Node | None, name: Node | None) -> Ref:
        return (*(self.ref(receiver) if receiver else ()), text(name) + _METHOD)

    def _variable(self, node: Node, written: Node | None) -> None:
        if name := child(node, "name"):
            value = self.ref(child(node, "value")) if text(written) == "var" else self.instance(written)
            self.bind(text(name), value, at=0 if self.scopes[self.scope].kind in TYPES else node.end_byte)

    def _parameters(self, node: Node, scope: int) -> None:
        self.type_parameters(child(node, "type_parameters"), scope)
        parameters = children(child(node, "parameters"))
        variadic = any(parameter.type == "spread_parameter" for parameter in parameters)
        types = (text(child(parameter, "type") or parameter).partition("<")[0] for parameter in parameters)
        self.takes(scope, types, variadic, variadic)


class JavaModules(Modules):
    members_in_scope = inherits_overloads = imports_symbols = True

    def module(self, path: str, written: str) -> list[Value]:
        return [Value(key, PACKAGE) if (key := f"java:{written}") in self._packages else FOREIGN]

    def unbound(self, path: str, name: str) -> list[Value]:
        return self.module(path, name)

    def inside(self, module: Value, name: str) -> list[Value]:
        return [Value(key, PACKAGE)] if (key := f"{module.path}.{name}") in self._packages else []

    @cached_property
    def _packages(self) -> set[str]:
        """The project's packages, with those that only hold other packages."""
        spaces = {facts.scopes[0].space for facts in self.files.values() if facts.language == "java"}
        return {space.rsplit(".", cut)[0] for space in spaces for cut in range(space.count(".") + 1)}
