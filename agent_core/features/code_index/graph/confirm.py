"""Settles guesses about Python: libcst says which binding of a name is meant, and jedi infers the rest."""

import logging
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jace.agent_core.events.graph import Symbol
from jace.agent_core.features.code_index.graph.facts import MODULE
from jace.agent_core.features.code_index.graph.languages.python import PythonModules
from jace.agent_core.features.code_index.graph.links import Links, Site
from jace.agent_core.features.code_index.sources import Sources

log = logging.getLogger(__name__)


class Confirmer:
    """Asks libcst and jedi about one place at a time, since jedi's search for references stops silently at 30 files."""

    def __init__(self, links: Links, sources: Sources, root: Path, folder: Path) -> None:
        self._links, self._root, self._folder = links, root, folder
        self._read = cache(sources.read)
        self._script, self._qualified = cache(self._open_script), cache(self._qualify)
        self.asked: set[Site] = set()

    def confirm(self, site: Site) -> None:
        self.asked.add(site)
        path, use = site
        try:
            column = len(self._read(path).lines[use.line - 1].encode()[: use.column].decode(errors="ignore"))
            targets = self._by_binding(site, column) if len(use.ref) == 1 else None
            targets = self._by_inference(site, column) if targets is None else targets
        except Exception:  # Both fail in many ways on unusual code. The guess then stands.
            log.debug("Could not confirm %s:%s", path, use.line, exc_info=True)
            return
        if targets is not None:
            self._links.settle(site, targets)

    def _by_binding(self, site: Site, column: int) -> list[Symbol] | None:
        """What a name is bound to, by libcst, which knows which imports have run by that line."""
        path, use = site
        match list(self._qualified(path).get((use.line, column), ())):
            case [name] if name.source.name == "IMPORT" and "." in name.name:
                module, _, member = name.name.rpartition(".")
                module = name.name.removesuffix(member) if not module.strip(".") else module
                found = self._links.names.evaluate(path, 0, (MODULE + module, member))
                if len(found) == 1 and found[0].sure and found[0].scope > 0 and not found[0].instance:
                    return [self._links.symbols.of(found[0])]
        return None

    def _by_inference(self, site: Site, column: int) -> list[Symbol] | None:
        path, use = site
        script, targets = self._script(path), []
        found = script.goto(use.line, column, follow_imports=True)
        for definition in found:
            place = definition.module_path
            inside = place.relative_to(self._root).as_posix() if place and place.is_relative_to(self._root) else ""
            if inside in self._links.names.files and definition.line:
                symbol = self._links.symbols.at(inside, definition.line)
                if use.bare:
                    targets += self._property(symbol, definition.name)
                elif symbol.line == definition.line and symbol.local.endswith(definition.name):
                    targets.append(symbol)
                else:
                    return None  # It is a variable, which may hold anything.
            elif definition.module_name.partition(".")[0] not in sys.stdlib_module_names:
                return None  # jedi brings stubs of some libraries, and the project may be one of them.
        if not found or 0 < len(targets) < len(found):
            return None
        return list(dict.fromkeys(targets))

    def _property(self, within: Symbol, name: str) -> list[Symbol]:
        """The property of the class around `within`, since jedi may lead to an assignment such as `self.name = 1`."""
        symbols, names = self._links.symbols, self._links.names
        while within.local and within.kind != "class":
            within = symbols.holder(symbols.parts(within)[0])
        members = names.member(symbols.parts(within)[0], name) if within.local else []
        return [symbols.of(each) for each in members if names.is_property(each)]

    def _qualify(self, path: str) -> Mapping[tuple[int, int], Any]:
        """A file's qualified names, by the place where each name ends."""
        if not find_spec("libcst"):  # It has no wheel for some systems, where jedi works alone.
            return {}
        import libcst
        from libcst.metadata import MetadataWrapper, PositionProvider, QualifiedNameProvider

        wrapper = MetadataWrapper(libcst.parse_module(self._read(path).text), unsafe_skip_copy=True)
        names = wrapper.resolve(QualifiedNameProvider)
        places = wrapper.resolve(PositionProvider)
        called = (node.func for node in places if isinstance(node, libcst.Call))
        lazy = {(places[node].end.line, places[node].end.column): names[node] for node in called}
        return {place: found() if callable(found) else found for place, found in lazy.items()}

    def _open_script(self, path: str) -> Any:
        import jedi

        # In this process's interpreter, and with no extension loaded, nothing of the project's is ever run.
        environment = jedi.InterpreterEnvironment()
        return jedi.Script(
            self._read(path).text, path=self._root / path, project=self._project, environment=environment
        )

    @cached_property
    def _project(self) -> Any:
        import jedi

        jedi.settings.cache_directory = str(self._folder / "jedi")
        jedi.settings.auto_import_modules = []
        # What one caller passes does not make a parameter's type certain.
        jedi.settings.dynamic_params = jedi.settings.dynamic_array_additions = False
        sys.path[:] = [
            entry for entry in sys.path if _is_installed(entry) or not Path(entry).is_relative_to(self._root)
        ]
        modules = self._links.names.modules["python"]
        assert isinstance(modules, PythonModules)
        roots = [str(self._root / root) for root in ("", *modules.roots)]
        library = sysconfig.get_path("stdlib")
        return jedi.Project(self._root, sys_path=[library, *roots], load_unsafe_extensions=False)


def _is_installed(entry: str) -> bool:
    """Whether a file is in Jace's own environment, which may lie inside the project."""
    return any(Path(entry).is_relative_to(prefix) for prefix in (sys.prefix, sys.base_prefix))
