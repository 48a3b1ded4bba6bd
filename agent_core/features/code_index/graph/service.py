"""One project's graph, in a worker process. Every question first catches up with the files."""

import contextlib
import gc
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from jace.agent_core.errors import JaceError
from jace.agent_core.events.graph import Answer, Impact, Size
from jace.agent_core.features.code_index.graph.cache import Cache
from jace.agent_core.features.code_index.graph.changes import changed_symbols
from jace.agent_core.features.code_index.graph.confirm import Confirmer
from jace.agent_core.features.code_index.graph.facts import Facts
from jace.agent_core.features.code_index.graph.languages.table import matters, read_facts
from jace.agent_core.features.code_index.graph.links import Links
from jace.agent_core.features.code_index.graph.names import Names
from jace.agent_core.features.code_index.graph.outline import outline
from jace.agent_core.features.code_index.graph.relations import Way
from jace.agent_core.features.code_index.graph.walking import Walk
from jace.agent_core.features.code_index.graph.wording import listed
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.features.code_index.sources import Project, Skipped, Sources
from jace.agent_core.features.code_index.syntax.languages import language_of
from jace.agent_core.features.code_index.worker import Tell
from jace.agent_core.text import one_line

_BATCH = 200
"""Files that are saved together, so that a cancelled build is not lost."""
_LANGUAGES = "The graph covers Python, Java, JavaScript, TypeScript, Go, Rust, C and C++"


class GraphService:
    def __init__(self, project: Project) -> None:
        self._root, self._folder = project.root, project.folder / "graph"
        self._sources, self._cache = Sources(project), Cache(self._folder)
        self._stamps: dict[str, int] | None = None
        self._files: dict[str, Facts] = {}
        self._matters = cache(matters)
        self._settings: GraphSettings | None = None

    def build(self, tell: Tell, settings: GraphSettings) -> Size:
        self._catch_up(tell, settings)
        scopes = [facts.scopes for facts in self._files.values() if facts.scopes]
        return Size(files=len(scopes), symbols=sum(len({scope.symbol for scope in each} - {""}) for each in scopes))

    def query(self, tell: Tell, settings: GraphSettings, name: str, ways: Sequence[Way], depth: int) -> Answer:
        walk = self._catch_up(tell, settings)
        symbols = self._links.symbols
        if not (found := symbols.find(name.removeprefix(f"{self._root}/")) or self._links.outside(name)):
            nearest = symbols.nearest(name)
            hint = (
                f"The nearest are:\n{listed(nearest)}"
                if nearest
                else f"{_LANGUAGES}: their types, functions and files."
            )
            raise JaceError(f"No symbol is named {one_line(name, 80)!r}. {hint}")
        most = settings.max_matches
        followed = tuple(walk.neighbours(symbol, ways, min(depth, settings.max_depth)) for symbol in found[:most])
        notes = [f"Followed to depth {settings.max_depth}, which is graph.max_depth."] * (depth > settings.max_depth)
        notes += [f"Not followed beyond {settings.max_edges:,} edges, which is graph.max_edges."] * walk.cut_short
        return Answer(found=followed, others=tuple(found[most:]), notes=tuple(notes))

    def outline(self, tell: Tell, settings: GraphSettings, within: str, tokens: int) -> str:
        self._catch_up(tell, settings)
        inside = (path for path in self._files if within in (".", path) or path.startswith(f"{within}/"))
        if not (paths := [path for path in inside if self._files[path].scopes]):
            raise JaceError(f"There is no source file at {one_line(within)}. {_LANGUAGES}, but no ignored file.")
        return outline(self._links, paths, tokens)

    def impact(self, tell: Tell, settings: GraphSettings, diffs: Mapping[str, str]) -> dict[str, list[Impact]]:
        """Of the symbols that these diffs touch, by path."""
        walk = self._catch_up(tell, settings)
        impacts = {}
        for path, diff in diffs.items():
            exists = (self._root / path).exists()
            if language_of(path) and (not exists or self._files.get(path, Facts()).scopes):
                lines = self._sources.read(path).lines if exists else []
                impacts[path] = [walk.impact(*each) for each in changed_symbols(self._links.symbols, path, lines, diff)]
        return impacts

    def _catch_up(self, tell: Tell, settings: GraphSettings) -> Walk:
        stamps = {path: stamp for path, stamp in self._sources.scan().items() if self._matters(path)}
        if stamps != self._stamps or settings != self._settings:
            with _uncollected() if self._stamps is None else contextlib.nullcontext():
                self._read(tell, stamps)
            self._links = Links(Names(self._files, self._root.name), settings.max_guesses)
            self._confirmer = Confirmer(self._links, self._sources, self._root, self._folder)
            self._stamps, self._settings = stamps, settings
        return Walk(self._links, self._confirmer, settings)

    def _read(self, tell: Tell, stamps: dict[str, int]) -> None:
        before = self._stamps
        if before is None:
            files = self._cache.load(stamps)
        else:
            files = {path: facts for path, facts in self._files.items() if before[path] == stamps.get(path)}
        if before is None or before.keys() - stamps.keys():
            self._cache.keep_only(stamps)
        stale = [path for path in stamps if path not in files]
        for start in range(0, len(stale), _BATCH):
            if len(stale) > _BATCH:
                tell((start, len(stale)))
            read = [(path, stamps[path], self._facts(path)) for path in stale[start : start + _BATCH]]
            self._cache.save(read)
            files.update((path, facts) for path, _, facts in read)
        self._files = {path: files[path] for path in stamps}

    def _facts(self, path: str) -> Facts:
        try:
            return read_facts(path, self._sources.read(path).text)
        except Skipped:
            return Facts()


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Facts have no cycles, and each collection of garbage would walk all of them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
