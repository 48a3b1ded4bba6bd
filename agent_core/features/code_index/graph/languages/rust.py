"""Reads Rust for the code graph."""

import posixpath
import re
from functools import cached_property
from typing import ClassVar

from tree_sitter import Node

from jace.agent_core.features.code_index.graph.facts import CALL, HELD, INSTANCE, MAYBE, MODULE, OUTSIDE, UNKNOWN, Ref
from jace.agent_core.features.code_index.graph.languages.modules import (
    FOREIGN,
    UNBOUND,
    Modules,
    Value,
    folders_above,
    joined,
)
from jace.agent_core.features.code_index.graph.languages.reader import Reader, child, children, first, here, text

_FIELD = ":"
"""The mark on a field's name, which keeps it apart from methods."""
_ROOTS = ("lib.rs", "main.rs")
_TYPE_NAMES = ("type_identifier", "scoped_type_identifier", "generic_type")
_PRELUDE = ("std", "core", "alloc", "Some", "Ok", "Err", "Vec", "String", "Box", "Option", "Result", "drop")
_PROGRAM_FOLDERS = ("tests", "examples", "benches", "bin")


class RustReader(Reader):
    language = "rust"
    blocks = ("block", "if_expression", "while_expression")
    wrappers = ("parenthesized_expression", "await_expression", "generic_function", "bracketed_type")
    variables = ("identifier", "shorthand_field_identifier")
    members: ClassVar = {"scoped_identifier": ("path", "name"), "scoped_type_identifier": ("path", "name")}
    not_patterns = ("type", "condition")

    def ref(self, node: Node | None) -> Ref:
        if node and node.type in self.members and text(child(node, "name")) == "super":
            return self._above(text(node).count("super"))
        return super().ref(node)

    def other_ref(self, node: Node) -> Ref:
        match node.type:
            case "self":
                is_path = node.parent and node.parent.type.startswith(("scoped_", "use_"))
                return self._above(0) if is_path else ("self",)
            case "super":
                return self._above(1)
            case "crate":
                return (f"{MODULE}crate",)
            case "field_expression":
                return (*self.ref(child(node, "value")), text(child(node, "field")) + _FIELD)
            case "call_expression":
                return (*self._called(child(node, "function")), CALL)
            case "struct_expression":
                return self.instance(child(node, "name"))
            case "generic_type" if text(child(node, "type")) in ("Box", "Arc", "Rc"):
                return (*self.ref(first(child(node, "type_arguments"))), MAYBE)
            case "generic_type" | "reference_type" | "dynamic_type" | "abstract_type" | "reference_expression":
                return self.ref(child(node, "type", "trait", "value"))
        return OUTSIDE if node.type in ("string_literal", "primitive_type") else UNKNOWN

    def on_mod_item(self, node: Node) -> None:
        if child(node, "body"):
            self.declare(self.define(node))
        else:
            name = text(child(node, "name"))
            module = (f"{MODULE}mod {joined(*self.scopes[self.scope].symbol.split('.'), name)}",)
            self.bind(name, module)
            self.use("imports", module, node)

    def on_use_declaration(self, node: Node) -> None:
        self._import(child(node, "argument") or node, ())

    def on_struct_item(self, node: Node) -> None:
        self.declare(scope := self.define(node))
        self.type_parameters(child(node, "type_parameters"), scope)
        self.inherit(scope, "extends", children(child(node, "bounds"), *_TYPE_NAMES))

    on_enum_item = on_union_item = on_trait_item = on_type_item = on_struct_item

    def on_field_declaration(self, node: Node) -> None:
        self.bind(text(child(node, "name")) + _FIELD, self.instance(child(node, "type")))

    def on_enum_variant(self, node: Node) -> None:
        self.bind(text(child(node, "name")), OUTSIDE)

    def on_impl_item(self, node: Node) -> None:
        scope = self.define(node, "impl", text(child(node, "type")))
        self.scopes[scope].owner = self.ref(child(node, "type"))
        self.type_parameters(child(node, "type_parameters"), scope)
        self.inherit(scope, "implements", node.children_by_field_name("trait"))

    def on_function_item(self, node: Node) -> None:
        outer, scope = self.scopes[self.scope], self.define(node)
        self.declare(scope).returns = self.instance(child(node, "return_type"))
        self.type_parameters(child(node, "type_parameters"), scope)
        if outer.kind in ("impl", "interface"):
            self.bind("Self", outer.owner or here(self.scope), scope)
            self.bind("self", (*(outer.owner or here(self.scope)), INSTANCE), scope)

    on_function_signature_item = on_function_item

    def on_macro_definition(self, node: Node) -> None:
        self.declare(self.define(node), "!")

    def on_closure_expression(self, node: Node) -> None:
        scope = self.block(node)
        for parameter in children(child(node, "parameters")):
            if parameter.type != "parameter":
                self.hide(parameter, scope)

    def on_let_declaration(self, node: Node) -> None:
        pattern, written = child(node, "pattern"), child(node, "type")
        if pattern and pattern.type == "identifier":
            value = self.instance(written) if written else (*self.ref(child(node, "value")), HELD)
            self.bind(text(pattern), value, at=node.end_byte)
        else:
            self.hide(pattern, at=node.end_byte)

    on_let_condition = on_parameter = on_let_declaration

    def on_match_arm(self, node: Node) -> None:
        self.hide(child(node, "pattern"), self.block(child(node, "body") or node))

    on_for_expression = on_match_arm

    def on_call_expression(self, node: Node) -> None:
        if called := child(node, "function"):
            self.use("calls", self._called(called), called)

    def on_macro_invocation(self, node: Node) -> None:
        if name := child(node, "macro"):
            *path, last = self.ref(name)
            self.use("calls", (*path, f"{last}!"), name)

    def on_token_tree(self, node: Node) -> None:
        """Find the calls in a macro's arguments. They are not parsed, and yet most calls in tests stand there."""
        if node.parent and node.parent.type not in ("macro_invocation", "token_tree"):
            return
        ref: Ref = ()
        tokens = node.children
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if token.type in ("identifier", "self", "crate", "super"):
                step = self.other_ref(token) if token.type in ("crate", "super") else (text(token),)
                called = after.type == "token_tree" and after.children[0].type == "("
                if before.type in (".", "::"):
                    ref = (*(ref or UNKNOWN), text(token) + (_FIELD if before.type == "." and not called else ""))
                else:
                    ref = step
                if called and before.type != "fn":
                    self.use("calls", ref, token)
            elif token.type not in (".", "::"):
                ref = ()

    def _called(self, node: Node | None) -> Ref:
        *path, last = self.ref(node)
        return (*path, last.removesuffix(_FIELD))

    def _import(self, node: Node, prefix: Ref) -> None:
        path = child(node, "path") if node.type in ("scoped_use_list", "use_as_clause") else node
        path = first(node) if node.type == "use_wildcard" else None if node.type == "use_list" else path
        ref = prefix if not path or (prefix and path.type == "self") else (*prefix, *self.ref(path))
        if node.type in ("use_list", "scoped_use_list"):
            for each in children(child(node, "list") or node):
                self._import(each, ref)
        elif ref:
            self.use("imports", ref, node)
            if node.type == "use_wildcard":
                self.scopes[self.scope].stars.append(ref)
            else:
                self.bind(text(child(node, "alias")) or ref[-1], ref)

    def _above(self, levels: int) -> Ref:
        module = self.holder(self.scope, ("module",))
        while levels and module:
            module, levels = self.holder(self.scopes[module].parent, ("module",)), levels - 1
        return (f"{MODULE}super {levels}",) if levels else here(module)


class RustModules(Modules):
    nested_modules_see_out = False
    imports_symbols = True

    def module(self, path: str, written: str) -> list[Value]:
        how, _, rest = written.partition(" ")
        if how == "mod":
            return [Value(found) for found in self._declared(path, rest)] or [UNBOUND]
        chain = [path]
        while (parent := self._parents.get(chain[-1])) and parent not in chain:
            chain.append(parent)
        if how == "super":
            return [Value(chain[int(rest)]) if int(rest) < len(chain) else UNBOUND]
        if self._is_root(chain[-1]):
            return [Value(chain[-1])]
        # A macro declares the module, so only its place tells the crate.
        roots = (joined(folder, name) for folder in folders_above(path) for name in _ROOTS)
        return [Value(root) for root in roots if self._has(root)][:1] or [UNBOUND]

    def unbound(self, path: str, name: str) -> list[Value]:
        if name in self._crates:
            return [Value(self._crates[name])]
        return [FOREIGN if name in _PRELUDE or name in self._dependencies else UNBOUND]

    def _has(self, path: str) -> bool:
        return path in self.files and bool(self.files[path].scopes)

    def _is_root(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        return name in _ROOTS or (posixpath.basename(folder) in _PROGRAM_FOLDERS and name != "mod.rs")

    def _declared(self, path: str, name: str) -> list[str]:
        beside = self._is_root(path) or posixpath.basename(path) == "mod.rs"
        place = joined(posixpath.dirname(path) if beside else path.removesuffix(".rs"), name)
        return [found for found in (f"{place}.rs", f"{place}/mod.rs") if self._has(found)]

    @cached_property
    def _parents(self) -> dict[str, str]:
        return {
            found: path
            for path, facts in sorted(self.files.items(), reverse=True)
            if facts.language == "rust"
            for use in facts.uses.get("default", ())
            for found in self._declared(path, use.ref[0].removeprefix(f"{MODULE}mod "))
        }

    @cached_property
    def _crates(self) -> dict[str, str]:
        return {
            name.replace("-", "_"): root
            for folder, text in self.manifests("Cargo.toml").items()
            for name in re.findall(r'(?m)^name\s*=\s*"(.+?)"', text)[:1]
            if self._has(root := joined(folder, "src/lib.rs"))
        }

    @cached_property
    def _dependencies(self) -> set[str]:
        """The names of the dependencies, with the manifests' other keys, which no code uses as names."""
        texts = self.manifests("Cargo.toml").values()
        return {name.replace("-", "_") for text in texts for name in re.findall(r"(?m)^[\w-]+", text)}
