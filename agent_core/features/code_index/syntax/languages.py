"""The languages that are parsed, and which nodes of their grammars define something."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal

import tree_sitter

Kind = Literal["class", "interface", "function", "type", "module", "impl"]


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
