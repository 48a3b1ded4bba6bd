"""What a name can stand for, and the rules by which a language finds names beyond one file."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple

from jace.agent_core.features.code_index.graph.facts import Facts


class Value(NamedTuple):
    path: str
    scope: int = 0
    """The scope's index. Negative for a package, whose key is then in `path`, and for the constants below."""
    instance: bool = False
    sure: bool = True

    def doubted(self, doubt: bool = True) -> "Value":
        return self._replace(sure=False) if doubt and self.scope >= PACKAGE else self


PACKAGE = -1
FOREIGN = Value("", -2)
"""A value that comes from outside the project."""
ANYTHING = Value("", -3)
UNBOUND = Value("", -4)
"""The value of a name that no scope has, though another file may have made it global."""


def folders_above(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, and the project's own, `""`, last."""
    while path:
        yield (path := posixpath.dirname(path))


def joined(*parts: str) -> str:
    path = posixpath.normpath(posixpath.join(*parts))
    return "" if path == "." else path


class Modules:
    members_in_scope: ClassVar[bool] = False
    """Whether a method names the members of its class without `this`, and may be overloaded."""
    class_body_runs: ClassVar[bool] = False
    """Whether a class's body sees the class's names, although the methods do not."""
    orders_bases: ClassVar[bool] = False
    """Whether, of several bases' methods, the first that no other overrides is meant."""
    inherits_overloads: ClassVar[bool] = False
    nested_modules_see_out: ClassVar[bool] = True
    imports_symbols: ClassVar[bool] = False
    """Whether an import names no file, and so counts for the file that defines the symbol."""
    export_mark: ClassVar[str] = ""

    def __init__(self, files: Mapping[str, Facts], project: str) -> None:
        self.files, self.project = files, project

    def module(self, path: str, written: str) -> list[Value]:
        """What an import in that file leads to."""
        raise NotImplementedError

    def inside(self, module: Value, name: str) -> list[Value]:
        """A module within another, for a name that it does not bind."""
        return []

    def unbound(self, path: str, name: str) -> list[Value]:
        return [FOREIGN]

    def visible(self, path: str, name: str, values: list[Value]) -> list[Value]:
        """Of what a shared space has under that name, what the file can mean."""
        return values

    def starred(self, module: Value, name: str) -> bool:
        """Whether importing all of a module brings that name."""
        return True

    def manifests(self, name: str) -> dict[str, str]:
        """The texts of the files so named, by folder."""
        found = ((posixpath.split(path), facts.manifest) for path, facts in self.files.items() if facts.manifest)
        return {folder: text for (folder, base), text in found if base == name}
