"""Reads Go for the code graph."""

import posixpath
import re
from functools import cached_property
from typing import ClassVar

from tree_sitter import Node

from jace.agent_core.features.code_index.graph.facts import CALL, HELD, MODULE, OUTSIDE, UNKNOWN, Ref
from jace.agent_core.features.code_index.graph.languages.modules import FOREIGN, PACKAGE, Modules, Value, joined
from jace.agent_core.features.code_index.graph.languages.reader import Reader, child, children, first, text

_CASES = ("expression_case", "type_case", "default_case", "communication_case")
_QUALIFIER = re.compile(r"\w+\.(?=\w)")


class GoReader(Reader):
    language = "go"
    blocks = ("block", "if_statement", "for_statement", "expression_switch_statement", *_CASES)
    names = ("identifier", "type_identifier", "package_identifier")
    members: ClassVar = {"selector_expression": ("operand", "field"), "qualified_type": ("package", "name")}
    wrappers = ("parenthesized_expression", "pointer_type", "generic_type", "unary_expression", "type_elem")

    def other_ref(self, node: Node) -> Ref:
        if node.type in ("composite_literal", "type_assertion_expression"):
            return self.instance(child(node, "type"))
        if node.type != "call_expression":
            return OUTSIDE if node.type in ("slice_type", "map_type", "interpreted_string_literal") else UNKNOWN
        called = self.ref(child(node, "function"))
        return self.instance(first(child(node, "arguments"))) if called == ("new",) else (*called, CALL)

    def on_package_clause(self, node: Node) -> None:
        self.scopes[0].space = f"go:{posixpath.dirname(self.path)}:{text(first(node))}"

    def on_import_spec(self, node: Node) -> None:
        written, name = text(child(node, "path"))[1:-1], text(child(node, "name"))
        self.use("imports", package := (MODULE + written,), node)
        if name == ".":
            self.scopes[0].stars.append(package)
        else:
            self.bind(name or posixpath.basename(re.sub(r"[/.]v\d+$", "", written)), package, private=True)

    def on_type_spec(self, node: Node) -> None:
        self.declare(scope := self.define(node))
        self.type_parameters(child(node, "type_parameters"), scope)
        self.inherit(scope, "extends", children(child(node, "type"), "type_elem"))

    def on_type_alias(self, node: Node) -> None:
        self.bind(text(child(node, "name")), self.ref(child(node, "type")))
        self.define(node)

    def on_field_declaration(self, node: Node) -> None:
        written, names = child(node, "type"), node.children_by_field_name("name")
        if written and not names and self.scopes[self.scope].kind == "class":
            self.inherit(self.scope, "extends", [written])
        for name in [text(name) for name in names] or self.ref(written)[-1:]:
            self.bind(name, self.instance(written))

    def on_struct_type(self, node: Node) -> None:
        if node.parent and node.parent.type != "type_spec":
            self.block(node)

    on_interface_type = on_struct_type

    def on_function_declaration(self, node: Node) -> None:
        scope = self.define(node, "function", text(child(node, "name")))
        defined, result = self.scopes[scope], child(node, "result")
        self.type_parameters(child(node, "type_parameters"), scope)
        if receiver := first(child(node, "receiver")):
            defined.owner = self.ref(child(receiver, "type"))
        elif defined.symbol:
            self.declare(scope)
        returned = child(first(result), "type") if result and result.type == "parameter_list" else result
        defined.returns = UNKNOWN if child(node, "type_parameters") else self.instance(returned)
        defined.shape = f"{_types(child(node, 'parameters'))} {_types(result)}"
        for part in (child(node, "receiver"), child(node, "parameters"), result):
            for parameter in children(part, "parameter_declaration", "variadic_parameter_declaration"):
                for name in parameter.children_by_field_name("name"):
                    self.bind(text(name), self.instance(child(parameter, "type")), scope)

    on_method_declaration = on_method_elem = on_func_literal = on_function_declaration

    def on_var_spec(self, node: Node) -> None:
        names = children(child(node, "left")) or children(node, "identifier")
        values, written = children(child(node, "value", "right")), child(node, "type")
        for index, name in enumerate(names):
            value = self.instance(written) if written else self.ref(values[index] if index < len(values) else None)
            # `a, err := ...` assigns to a name that the scope has already, and that keeps its type.
            if text(name) not in self.scopes[self.scope].names:
                self.bind(text(name), (*value, HELD), at=node.end_byte if self.scope else 0)

    on_short_var_declaration = on_var_spec

    def on_range_clause(self, node: Node) -> None:
        self.hide(child(node, "left"), at=node.end_byte)

    on_receive_statement = on_range_clause

    def on_type_switch_statement(self, node: Node) -> None:
        self.hide(child(node, "alias"), self.block(node), (child(node, "value") or node).end_byte)

    def on_call_expression(self, node: Node) -> None:
        called = child(node, "function")
        if called and called.type == "index_expression":
            called = child(called, "operand")
        if called:
            self.use("calls", self.ref(called), called)

    def on_type_conversion_expression(self, node: Node) -> None:
        """Read a generic call. To the grammar `Map[int](x)` is a conversion, and `Make[int]()` an element's call."""
        if called := child(first(node, "generic_type"), "type"):
            self.use("calls", self.ref(called), called)


def _types(parameters: Node | None) -> str:
    """The parameters' types without names and packages, so that a method can be compared with an interface's."""
    if parameters and parameters.type == "parameter_list":
        return ",".join(
            ("..." if each.type.startswith("variadic") else "") + _types(child(each, "type"))
            for each in children(parameters)
            for _ in each.children_by_field_name("name") or [each]
        )
    return _QUALIFIER.sub("", text(parameters)).replace("interface{}", "any")


class GoModules(Modules):
    def module(self, path: str, written: str) -> list[Value]:
        for name, folder in self._modules:
            if f"{written}/".startswith(f"{name}/"):
                return self._packages.get(joined(folder, written[len(name) + 1 :]), [FOREIGN])
        parts = written.split("/")
        for cut in range(1, len(parts)) if not self._modules else ():
            if found := self._packages.get("/".join(parts[cut:])):
                return [value.doubted() for value in found]
        return [FOREIGN]

    def unbound(self, path: str, name: str) -> list[Value]:
        """Resolve a name that no scope binds. A package need not be named as its folder is."""
        imports = self.files[path].uses.get("default", ())
        packages = (value for use in imports for value in self.module(path, use.ref[0].removeprefix(MODULE)))
        return [package for package in packages if package.path.endswith(f":{name}")] or [FOREIGN]

    @cached_property
    def _modules(self) -> list[tuple[str, str]]:
        """The Go modules' names and folders, the longest name first."""
        texts = self.manifests("go.mod").items()
        found = [(name, folder) for folder, text in texts for name in re.findall(r'(?m)^module\s+"?([^\s"]+)', text)]
        return sorted(found, reverse=True)

    @cached_property
    def _packages(self) -> dict[str, list[Value]]:
        """The package that can be imported from each folder."""
        spaces = ((path, facts.scopes[0].space) for path, facts in self.files.items() if facts.language == "go")
        return {
            posixpath.dirname(path): [Value(space, PACKAGE)]
            for path, space in spaces
            if not space.endswith(("_test", ":main"))
        }
