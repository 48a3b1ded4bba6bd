"""Reads JavaScript and TypeScript, with ES modules and CommonJS, for the code graph."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

from tree_sitter import Node

from jace.agent_core.events.data import parse_json
from jace.agent_core.features.code_index.graph.facts import CALL, INSTANCE, MODULE, OUTSIDE, SUPER, UNKNOWN, Facts, Ref
from jace.agent_core.features.code_index.graph.languages.modules import (
    FOREIGN,
    UNBOUND,
    Modules,
    Value,
    folders_above,
    joined,
)
from jace.agent_core.features.code_index.graph.languages.reader import Reader, child, children, first, here, text
from jace.agent_core.features.code_index.syntax import Parsed

_EXPORT = "export "
_SUFFIXES = (".ts", ".tsx", ".d.ts", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts")
_LITERALS = ("string", "template_string", "array", "number", "regex", "array_type")
_GLOBALS = ("console", "Math", "JSON", "Object", "Array", "Promise", "Map", "Set", "Date", "Error", "process")
_WRAPPERS = ("memo", "forwardRef", "useCallback", "observer", "debounce", "throttle")
"""Functions that return a function which stands for the one they are given."""
_NOT_JSON = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[]}])', re.DOTALL)


def _wrapped_function(node: Node | None) -> Node | None:
    """The function in `React.memo(forwardRef(() => ...))`."""
    while node and text(child(node, "function")).rpartition(".")[2] in _WRAPPERS:
        node = first(child(node, "arguments"))
        if node and node.type in ("arrow_function", "function_expression"):
            return node
    return None


class ScriptReader(Reader):
    language = "script"
    blocks = ("statement_block", "for_statement", "switch_body")
    names = ("identifier", "type_identifier", "this", "shorthand_property_identifier")
    members: ClassVar = {"member_expression": ("object", "property"), "nested_type_identifier": ("module", "name")}
    wrappers = (
        "parenthesized_expression",
        "await_expression",
        "non_null_expression",
        "type_annotation",
        "generic_type",
    )
    variables = ("identifier", "shorthand_property_identifier_pattern")
    not_patterns = ("right", "type", "key", "decorator")

    def __init__(self, path: str, parsed: Parsed) -> None:
        super().__init__(path, parsed)
        self._assigned: list[tuple[int, str, Ref]] = []
        self._named: dict[int, int] = {}
        """The scopes of functions and classes that take their name from what they are assigned to, by node."""

    def read(self) -> Facts:
        super().read()
        for where, name, value in self._assigned:
            scope = self.scope = where
            while scope and name not in self.scopes[scope].names:
                scope = self.scopes[scope].parent
            self.bind(name, value, scope)
        return self.facts

    def other_ref(self, node: Node) -> Ref:
        match node.type:
            case "super":
                return (*here(self.holder(self.scope, ("class",))), SUPER)
            case "new_expression":
                return self.instance(child(node, "constructor"))
            case "call_expression":
                return self._required(node) or (*self.ref(child(node, "function")), CALL)
            case "union_type" if len(parts := [p for p in children(node) if p.type != "literal_type"]) == 1:
                return self.ref(parts[0])
        return OUTSIDE if node.type in _LITERALS else UNKNOWN

    def on_class_declaration(self, node: Node) -> None:
        scope = self._named.get(node.id) or self.define(node, "class", text(child(node, "name")) or "default")
        if node.id not in self._named:
            self._declare(node, scope)
        self.type_parameters(child(node, "type_parameters"), scope)
        for clause in children(first(node, "class_heritage")) + children(node, "extends_type_clause"):
            bases = [base for base in children(clause) if base.type != "type_arguments"]
            relation = "implements" if clause.type == "implements_clause" else "extends"
            self.inherit(scope, relation, bases if clause.type.endswith("_clause") else [clause])

    on_class = on_abstract_class_declaration = on_interface_declaration = on_class_declaration
    on_enum_declaration = on_type_alias_declaration = on_class_declaration

    def on_internal_module(self, node: Node) -> None:
        self._declare(node, self.define(node))

    def on_function_declaration(self, node: Node) -> None:
        self._declare(node, scope := self.define(node))
        self._function(node, scope, UNKNOWN)

    on_generator_function_declaration = on_function_declaration

    def on_function_expression(self, node: Node) -> None:
        if node.id in self._named:
            scope = self._named[node.id]
        elif node.parent and text(child(node.parent, "left")) == "module.exports":
            self.bind(f"{_EXPORT}default", here(scope := self.define(node, "function", self._own_name(node))), 0)
        elif node.parent and node.parent.type == "export_statement":
            self._declare(node, scope := self.define(node, "function", self._own_name(node)))
        else:
            scope = self.block(node)
        if name := child(node, "name"):
            self.bind(text(name), here(scope) if self.scopes[scope].symbol else UNKNOWN, scope)
        owner = self.scopes[scope].owner
        self._function(node, scope, None if node.type == "arrow_function" else (*(owner or UNKNOWN), INSTANCE))

    on_arrow_function = on_generator_function = on_function_expression

    def on_method_definition(self, node: Node) -> None:
        in_type = bool(node.parent and node.parent.type in ("class_body", "interface_body"))
        if not in_type and node.type != "method_definition":
            return
        scope = self.define(node, "function", text(child(node, "name")))
        if marks := {mark.type for mark in node.children} & {"get", "set"}:
            self.scopes[scope].accessor = "get" if "get" in marks else "set"
        if in_type:
            self.declare(scope)
        elif self._in_exports(node):
            self.bind(_EXPORT + self.scopes[scope].name, here(scope), 0)
        self._function(node, scope, self._this(node) if in_type else UNKNOWN)

    on_method_signature = on_abstract_method_signature = on_method_definition

    def on_field_definition(self, node: Node) -> None:
        this, owner = self._this(node), self.scope
        self.scope = self.block(node)
        self.bind("this", this)
        self.bind(text(child(node, "name", "property")), self._value(node, child(node, "value")), owner)

    on_public_field_definition = on_field_definition

    def on_variable_declarator(self, node: Node) -> None:
        hoisted = node.parent and node.parent.type == "variable_declaration"
        into = self.holder(self.scope, ("function",)) if hoisted else self.scope
        name, written = child(node, "name"), child(node, "value")
        value = self._value(node, written)
        if name and name.type == "identifier":
            bound = {text(name): value}
        else:
            bound = dict.fromkeys(self.pattern_names(name), UNKNOWN)
            for part in children(name, "shorthand_property_identifier_pattern", "pair_pattern"):
                if (variable := text(child(part, "value") or part)) in bound:
                    bound[variable] = (*value, text(child(part, "key") or part))
                    if value[0].startswith(MODULE):
                        self.use("imports", bound[variable], part)
                    else:
                        self.touch(bound[variable], child(part, "key") or part)
        for variable, ref in bound.items():
            self.bind(variable, ref, into)
            self._export(node.parent, variable, (variable,))

    def on_pair(self, node: Node) -> None:
        value = self._value(node, child(node, "value"))
        if self._in_exports(node):
            self.bind(_EXPORT + text(child(node, "key")).strip("\"'"), value, 0)

    def on_assignment_expression(self, node: Node) -> None:
        left, right = child(node, "left"), child(node, "right")
        value = self._value(node, right)
        match self.ref(left):
            case ("module", "exports") if right and right.type == "object":
                for name in children(right, "shorthand_property_identifier"):
                    self.bind(_EXPORT + text(name), (text(name),), 0)
            case ("module", "exports") if value != UNKNOWN:
                self.bind(f"{_EXPORT}default", value, 0)
                if value[0].startswith(MODULE):
                    self.scopes[0].stars.append(value)
            case ("module", "exports", name) | ("exports", name):
                self.bind(_EXPORT + name, value, 0)
            case ("this", name) if owner := self.holder(self.scope, ("class",)):
                if name not in value and text(right) != "null":  # `this.f = this.f.bind(this)` changes nothing.
                    self.bind(name, value, owner)
            case (owner_name, "prototype", _) if right and right.id in self._named:
                self.scopes[self._named[right.id]].owner = (owner_name,)
            case (name,):
                self._assigned += [(self.scope, variable, value) for variable in self.pattern_names(left)]

    def on_for_in_statement(self, node: Node) -> None:
        self.hide(child(node, "left", "parameter"), self.block(node))

    on_catch_clause = on_for_in_statement

    def on_call_expression(self, node: Node) -> None:
        if module := self._required(node):
            self.use("imports", module, node)
        elif called := child(node, "function", "constructor"):
            bases = self.scopes[self.holder(self.scope, ("class",))].bases if called.type == "super" else []
            self.use("calls", bases[0] if bases else self.ref(called), called)

    on_new_expression = on_call_expression

    def on_member_expression(self, node: Node) -> None:
        self.access(node)

    def on_jsx_opening_element(self, node: Node) -> None:
        if (name := child(node, "name")) and not text(name).islower():
            self.use("calls", self.ref(name), name)

    on_jsx_self_closing_element = on_jsx_opening_element

    def on_import_statement(self, node: Node) -> None:
        required = first(node, "import_require_clause")
        self.use("imports", module := _module(child(required or node, "source")), node)
        for part in children(first(node, "import_clause")) + children(node, "import_require_clause"):
            if part.type in ("namespace_import", "import_require_clause"):
                self.bind(text(first(part)), module)
                continue
            for each in children(part, "import_specifier") if part.type == "named_imports" else [part]:
                ref = (*module, text(child(each, "name")) or "default")
                self.bind(text(child(each, "alias", "name") or each), ref)
                self.use("imports", ref, each)

    def on_export_statement(self, node: Node) -> None:
        module = _module(source) if (source := child(node, "source")) else ()
        clause, namespace = first(node, "export_clause"), first(node, "namespace_export")
        if module:
            self.use("imports", module, node)
        for each in children(clause):
            self.bind(_EXPORT + text(child(each, "alias", "name")), ref := (*module, text(child(each, "name"))))
            if module:
                self.use("imports", ref, each)
        if namespace:
            self.bind(_EXPORT + text(first(namespace)), module)
        elif module and not clause:
            self.scopes[0].stars.append(module)
        elif (value := self.ref(child(node, "value"))) != UNKNOWN:
            self.bind(f"{_EXPORT}default", value)

    def _value(self, node: Node, written: Node | None) -> Ref:
        """What a variable, field or property is given. A function or class gets its name from that."""
        if written and node.id in self.definitions:
            self._named[written.id] = self.define(node, start=written)
            return here(self._named[written.id])
        if (inner := _wrapped_function(written)) and (name := child(node, "name")) and name.type == "identifier":
            self._named[inner.id] = self.define(node, "function", text(name), start=inner)
            return here(self._named[inner.id])
        return self.instance(annotation) if (annotation := child(node, "type")) else self.ref(written)

    def _function(self, node: Node, scope: int, this: Ref | None) -> None:
        self.scopes[scope].returns = self.instance(child(node, "return_type"))
        self.type_parameters(child(node, "type_parameters"), scope)
        if this:
            self.bind("this", this, scope)
        for parameter in children(child(node, "parameters")) or node.children_by_field_name("parameter"):
            pattern = child(parameter, "pattern") or parameter
            if pattern.type not in ("identifier", "this"):
                self.hide(pattern, scope)
                continue
            value = self.instance(child(parameter, "type"))
            outer, self.scope = self.scope, scope
            self.bind(text(pattern), value)
            if any(mark.type in ("accessibility_modifier", "readonly") for mark in parameter.children):
                self.bind(text(pattern), value, outer)
            self.scope = outer

    def _this(self, member: Node) -> Ref:
        owner = here(self.holder(self.scope, ("class", "interface")))
        return owner if any(mark.type == "static" for mark in member.children) else (*owner, INSTANCE)

    def _declare(self, node: Node, scope: int) -> None:
        self._export(node, self.declare(scope).name, here(scope))
        if node.parent and text(child(node.parent, "left")) == "module.exports":
            self.bind(f"{_EXPORT}default", here(scope), 0)

    def _export(self, declaration: Node | None, name: str, ref: Ref) -> None:
        if declaration and (statement := declaration.parent) and statement.type == "export_statement":
            default = any(mark.type == "default" for mark in statement.children)
            self.bind(_EXPORT + ("default" if default else name), ref, self.holder(self.scope))

    def _required(self, call: Node) -> Ref:
        loads = (called := child(call, "function")) and called.type != "member_expression"
        source = first(child(call, "arguments"), "string") if loads and text(called) in ("require", "import") else None
        return _module(source) if source else ()

    def _in_exports(self, member: Node) -> bool:
        return text(child(member.parent and member.parent.parent, "left")) == "module.exports"

    def _own_name(self, node: Node) -> str:
        return text(child(node, "name")) or "default"


def _module(source: Node | None) -> Ref:
    return (MODULE + text(source)[1:-1],)


class ScriptModules(Modules):
    export_mark = _EXPORT

    def module(self, path: str, written: str) -> list[Value]:
        if written.startswith("."):
            return self._at(joined(path, "..", written)) or [FOREIGN]
        for place in self._mapped(path, written):
            if found := self._at(place):
                return found
        for name, folder in self._packages.items():
            if f"{written}/".startswith(f"{name}/"):
                rest = written[len(name) + 1 :]
                found = self._at(joined(folder, "src", rest)) or self._at(joined(folder, rest))
                return [value.doubted() for value in found] or [UNBOUND]
        return [UNBOUND if written.startswith(("@/", "~", "#")) else FOREIGN]

    def unbound(self, path: str, name: str) -> list[Value]:
        return [FOREIGN if name in _GLOBALS else UNBOUND]

    def starred(self, module: Value, name: str) -> bool:
        return name != "default"

    def _at(self, place: str) -> list[Value]:
        stems = (re.sub(r"\.[cm]?jsx?$", "", place), joined(place, "index"))
        paths = (place, *(stem + suffix for stem in stems for suffix in _SUFFIXES))
        return [Value(path) for path in paths if path in self.files and self.files[path].scopes][:1]

    def _mapped(self, path: str, written: str) -> Iterator[str]:
        """Where `paths` and `baseUrl` of the configurations above the file send an import."""
        for folder in folders_above(path):
            options = self._options.get(folder, {})
            base = joined(folder, str(options.get("baseUrl", "")))
            for pattern, places in _table(options.get("paths")).items():
                if found := re.fullmatch(re.escape(pattern).replace(r"\*", "(.*)"), written):
                    for place in places if isinstance(places, list) else ():
                        yield joined(base, str(place).replace("*", "".join(found.groups())))
            if "baseUrl" in options:
                yield joined(base, written)

    @cached_property
    def _options(self) -> dict[str, dict[str, Any]]:
        texts = self.manifests("jsconfig.json") | self.manifests("tsconfig.json")
        return {folder: _table(_json(text).get("compilerOptions")) for folder, text in texts.items()}

    @cached_property
    def _packages(self) -> dict[str, str]:
        return {str(_json(text).get("name")): folder for folder, text in self.manifests("package.json").items()}


def _json(text: str) -> dict[str, Any]:
    try:
        return _table(parse_json(_NOT_JSON.sub(r"\1", _NOT_JSON.sub(r"\1", text))))
    except ValueError:
        return {}


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
