"""Which reader and which rules each language has."""

import posixpath

from jace.agent_core.features.code_index.graph.facts import Facts
from jace.agent_core.features.code_index.graph.languages.c import CModules, CReader, parse_c
from jace.agent_core.features.code_index.graph.languages.go import GoModules, GoReader
from jace.agent_core.features.code_index.graph.languages.java import JavaModules, JavaReader
from jace.agent_core.features.code_index.graph.languages.modules import Modules
from jace.agent_core.features.code_index.graph.languages.python import PythonModules, PythonReader
from jace.agent_core.features.code_index.graph.languages.reader import Reader
from jace.agent_core.features.code_index.graph.languages.rust import RustModules, RustReader
from jace.agent_core.features.code_index.graph.languages.script import ScriptModules, ScriptReader
from jace.agent_core.features.code_index.syntax import CPP, C, language_of, parse

READERS: dict[str, type[Reader]] = {
    "python": PythonReader,
    "java": JavaReader,
    "go": GoReader,
    "rust": RustReader,
    **dict.fromkeys(("javascript", "typescript", "tsx"), ScriptReader),
    **dict.fromkeys(("c", "cpp"), CReader),
}
MODULES: dict[str, type[Modules]] = {
    "python": PythonModules,
    "java": JavaModules,
    "go": GoModules,
    "rust": RustModules,
    "script": ScriptModules,
    "c": CModules,
}
_MANIFESTS = ("go.mod", "Cargo.toml", "package.json", "tsconfig.json", "jsconfig.json")


def matters(path: str) -> bool:
    return bool(language_of(path)) or posixpath.basename(path) in _MANIFESTS


def read_facts(path: str, text: str) -> Facts:
    if not (parsed := parse_c(path, text) if language_of(path) in (C, CPP) else parse(path, text)):
        return Facts(manifest=text)
    reader = READERS[parsed.language.name](path, parsed)
    try:
        return reader.read()
    except RecursionError:  # An expression of a thousand steps. What came before it stands.
        return reader.facts
