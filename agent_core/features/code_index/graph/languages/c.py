"""Reads C and C++ for the code graph."""

import posixpath
import re
from collections.abc import Mapping
from functools import cache, cached_property

from tree_sitter import Node

from jace.agent_core.features.code_index.graph.facts import (
    CALL,
    HELD,
    INSTANCE,
    MAYBE,
    MODULE,
    OUTSIDE,
    UNKNOWN,
    Facts,
    Ref,
)
from jace.agent_core.features.code_index.graph.languages.modules import FOREIGN, UNBOUND, Modules, Value, joined
from jace.agent_core.features.code_index.graph.languages.reader import Reader, child, children, first, here, text
from jace.agent_core.features.code_index.syntax import Parsed, parse

_GLOBAL = "c:"
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++")
_TEMPLATES = ("template_function", "template_method")
_PARAMETERS = ("parameter_declaration", "optional_parameter_declaration", "variadic_parameter_declaration")
_ANNOTATIONS = re.compile(
    r"(^[ \t]*#.*)"
    r"|(?:(?<=class )|(?<=struct ))[A-Z][A-Z_\d]+(?= +\w+\s*(?:final\s*)?[:{])"
    r"|\b[A-Z][A-Z_\d]*_(?:API|EXPORT|EXTERN|INLINE)\b(?=\s+\w)"
    r"|\b[A-Z_]*(?:GUARDED_BY|LOCKS_REQUIRED|LOCKS_EXCLUDED|LOCK_FUNCTION)\([^()\n]*\)",
    re.MULTILINE,
)
_CONDITIONS = re.compile(r"^[ \t]*#[ \t]*(if|el|endif).*", re.MULTILINE)


def parse_c(path: str, source: str) -> Parsed | None:
    """Parse with blanks for what breaks the grammar: macros as in `class LIB_EXPORT Cart`, and `#if` in a statement."""
    source = _ANNOTATIONS.sub(lambda found: found[1] or " " * len(found[0]), source)
    parsed = parse(path, source)
    if parsed and parsed.root.has_error and (plain := parse(path, _CONDITIONS.sub("", source))):
        return parsed if plain.root.has_error else plain
    return parsed


class CReader(Reader):
    language = "c"
    blocks = ("compound_statement", "for_statement", "if_statement", "lambda_expression", "catch_clause")
    names = (*Reader.names, "namespace_identifier", "field_identifier", "this", "destructor_name", "operator_name")
    wrappers = ("parenthesized_expression", "pointer_expression", "type_descriptor", *_TEMPLATES)

    def __init__(self, path: str, parsed: Parsed) -> None:
        super().__init__(path, parsed)
        self._offered: set[str] = set()
        self.scopes[0].space, self.facts.offered = _GLOBAL, self._offered

    def other_ref(self, node: Node) -> Ref:
        match node.type:
            case "qualified_identifier":
                scope, name = child(node, "scope"), self.ref(child(node, "name"))
                return name if name[-1] == MAYBE else (*(self.ref(scope) if scope else here(0)), *name)
            case "nested_namespace_specifier":
                return tuple(text(node).replace(" ", "").split("::"))
            case "field_expression":
                return (*self.ref(child(node, "argument")), *self.ref(child(node, "field")))
            case "call_expression":
                return (*self.ref(child(node, "function")), CALL)
            case "new_expression" | "compound_literal_expression":
                return self.instance(child(node, "type"))
            case "template_type" if text(child(node, "name")) in ("unique_ptr", "shared_ptr"):
                return (*self.ref(first(child(node, "arguments"))), MAYBE)
            case "template_type" | "struct_specifier" | "class_specifier":
                return self.ref(child(node, "name"))
        return OUTSIDE if node.type == "primitive_type" else UNKNOWN

    def on_preproc_include(self, node: Node) -> None:
        if path := child(node, "path"):
            self.use("imports", (MODULE + text(path).strip('"'),), path)

    def on_namespace_definition(self, node: Node) -> None:
        outer = self.scope
        for name in text(child(node, "name")).replace(" ", "").split("::"):
            if not name:
                continue
            scope = self.block(node)
            opened = self.scopes[scope]
            opened.kind, opened.space = "module", f"{self.scopes[self.scope].space}:{name}"
            opened.symbol = f"{self.scopes[self.scope].symbol}.{name}".lstrip(".")
            self.declare(scope)
            self.scope = scope
        self.scope = outer

    def on_namespace_alias_definition(self, node: Node) -> None:
        self.bind(text(child(node, "name")), self.ref(node.named_children[-1]))

    def on_using_declaration(self, node: Node) -> None:
        ref = self.ref(first(node))
        if any(mark.type == "namespace" for mark in node.children):
            self.scopes[self.scope].stars.append(ref)
        else:
            self.bind(ref[-1], ref, private=self.path.endswith(_SOURCES))

    def on_alias_declaration(self, node: Node) -> None:
        self.bind(text(child(node, "name")), self.ref(child(node, "type")))

    def on_type_definition(self, node: Node) -> None:
        written, name = child(node, "type"), _declared(child(node, "declarator"))[0]
        if child(written, "name") or not child(written, "body"):
            if (ref := self.ref(written)) != (text(name),):
                self.bind(text(name), ref)
        else:
            self.declare(self.define(node))

    def on_class_specifier(self, node: Node) -> None:
        if node.id in self.definitions:
            scope = self.define(node)
            *owner, _ = self.ref(child(node, "name"))
            if owner:
                self.scopes[scope].owner = tuple(owner)
            else:
                self.declare(scope)
            self.type_parameters(child(node.parent, "parameters"), scope)
            bases = children(first(node, "base_class_clause"))
            self.inherit(scope, "extends", (base for base in bases if base.type != "access_specifier"))
        else:
            self._offered.add(text(child(node, "name")))

    on_struct_specifier = on_union_specifier = on_enum_specifier = on_class_specifier

    def on_preproc_function_def(self, node: Node) -> None:
        scope = self.define(node)
        self.bind(self.scopes[scope].name, here(scope), 0, private=self.path.endswith(_SOURCES))

    def on_function_definition(self, node: Node) -> None:
        name, parameters = _declared(child(node, "declarator"))
        # `TEST(Suite, Name) { ... }` is a macro that defines a function.
        if not child(node, "type") and text(name).isupper() and self.scopes[self.scope].kind != "class":
            self.definitions.pop(node.id, None)
            self.define(node, "function", "_".join([text(name), *map(text, children(parameters))]))
        else:
            self._function(node, self.define(node), name, parameters)

    def on_declaration(self, node: Node) -> None:
        written, kind = child(node, "type"), self.scopes[self.scope].kind
        local = kind in ("function", "block")
        for declarator in node.children_by_field_name("declarator"):
            name, parameters = _declared(declarator)
            if parameters and kind == "class" and node.parent and node.parent.type != "friend_declaration":
                self._function(node, scope := self.define(node, "function", text(name)), name, parameters)
                self.scopes[scope].declared = True
            elif parameters and not local:
                self._offered.add(text(name))
            elif name and name.type == "structured_binding_declarator":
                self.hide(name, at=declarator.end_byte)
            elif name and not (parameters and written and written.type == "primitive_type"):
                inferred = written and written.type == "placeholder_type_specifier"
                value = (*self.ref(child(declarator, "value")), HELD) if inferred else self.instance(written)
                self.bind(text(name), value, at=declarator.end_byte if local else 0, private=self._is_static(node))
                if written and (parameters or first(declarator, "argument_list")):
                    self.use("calls", self.ref(written), written)

    on_field_declaration = on_declaration

    def on_for_range_loop(self, node: Node) -> None:
        self.bind(text(_declared(child(node, "declarator"))[0]), self.instance(child(node, "type")), self.block(node))

    def on_parameter_list(self, node: Node) -> None:
        opens = node.parent and node.parent.type in (
            "abstract_function_declarator",
            "lambda_declarator",
            "catch_clause",
        )
        if opens and self.scopes[self.scope].kind == "block":
            self._parameters(node, self.scope)

    def on_call_expression(self, node: Node) -> None:
        if called := child(node, "function", "type"):
            self.use("calls", self.ref(called), called, arguments=child(node, "arguments"))

    on_new_expression = on_call_expression

    def _function(self, node: Node, scope: int, name: Node | None, parameters: Node | None) -> None:
        defined, outer = self.scopes[scope], self.scopes[self.scope]
        *owner, _ = self.ref(name)
        defined.owner, defined.returns = tuple(owner), self.instance(child(node, "type"))
        if not owner and not (outer.kind == "class" and defined.name == outer.name):
            self.bind(defined.name, here(scope), private=self._is_static(node))
        if owner or outer.kind == "class":
            self.bind("this", (*(owner or here(self.scope)), INSTANCE), scope)
        self.type_parameters(child(node.parent, "parameters"), scope)
        self._parameters(parameters, scope)
        each = [parameter for parameter in children(parameters, *_PARAMETERS) if text(parameter) != "void"]
        # Defaults may stand in a declaration elsewhere.
        optional = sum(p.type != _PARAMETERS[0] for p in each) if outer.kind == "class" else len(each)
        self.takes(scope, (text(child(p, "type")) for p in each), optional, "..." in text(parameters))

    def _parameters(self, parameters: Node | None, scope: int) -> None:
        outer, self.scope = self.scope, scope
        for parameter in children(parameters, *_PARAMETERS):
            if name := _declared(child(parameter, "declarator"))[0]:
                self.bind(text(name), self.instance(child(parameter, "type")), at=parameter.end_byte)
        self.scope = outer

    def _is_static(self, node: Node) -> bool:
        """Whether other files cannot see it."""
        static = any(text(mark) == "static" for mark in children(node, "storage_class_specifier"))
        outer = node.parent and node.parent.parent
        unnamed = outer and outer.type == "namespace_definition" and not child(outer, "name")
        return bool(static or unnamed) and self.path.endswith(_SOURCES)


def _declared(declarator: Node | None) -> tuple[Node | None, Node | None]:
    """The name in a declarator, and its parameters if it declares a function and not a pointer to one."""
    parameters = None
    while declarator and declarator.type.endswith("_declarator") and "binding" not in declarator.type:
        if declarator.type == "function_declarator":
            parameters = child(declarator, "parameters")
        elif declarator.type == "pointer_declarator":
            parameters = None
        declarator = child(declarator, "declarator") or first(declarator)
    return declarator, parameters


class CModules(Modules):
    members_in_scope = True

    def __init__(self, files: Mapping[str, Facts], project: str) -> None:
        super().__init__(files, project)
        self._included = cache(self._include_all)

    def module(self, path: str, written: str) -> list[Value]:
        name = written.strip("<>")
        paths = [each for each in self._by_name.get(posixpath.basename(name), ()) if each != path]
        if name == written and (beside := joined(path, "..", name)) in paths:
            return [Value(beside)]
        found = [each for each in paths if f"/{each}".endswith(f"/{name}")]
        # `<time.h>` is the system's, unless the project's file is where headers are published.
        unlikely = name != written and "/" not in name
        return [Value(each, sure=not unlikely or each.endswith(f"include/{name}")) for each in found] or [FOREIGN]

    def unbound(self, path: str, name: str) -> list[Value]:
        return [FOREIGN if name == "std" else UNBOUND]

    def visible(self, path: str, name: str, values: list[Value]) -> list[Value]:
        included = self._included(path)
        seen = [value for value in values if value.path in included or value.scope < 0]
        if any(name in (self.files[each].offered or ()) for each in included):
            # A prototype promises a function that is linked, and not one that some other header has inline.
            return [value for value in values if value in seen or value.path.endswith(_SOURCES)] or values
        return seen or [value.doubted() for value in values]

    def _include_all(self, path: str) -> set[str]:
        included, waiting = {path}, [path]
        while waiting:
            new = set(self._includes[waiting.pop()]) - included
            included |= new
            waiting += new
        return included

    @cached_property
    def _includes(self) -> dict[str, list[str]]:
        return {
            path: [
                value.path
                for use in self.files[path].uses.get("default", ())
                for value in self.module(path, use.ref[0][1:])
                if value.path
            ]
            for paths in self._by_name.values()
            for path in paths
        }

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path, facts in self.files.items():
            if facts.language == "c":
                paths.setdefault(posixpath.basename(path), []).append(path)
        return paths
