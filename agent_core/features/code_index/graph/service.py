"""One project's graph, in a worker process: keeps it up to date, and answers questions about it."""

import contextlib
import gc
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from jace.agent_core.errors import JaceError
from jace.agent_core.events.graph import Answer, Impact, Size, Symbol
from jace.agent_core.features.code_index.graph.confirm import Confirmer
from jace.agent_core.features.code_index.graph.facts import Facts
from jace.agent_core.features.code_index.graph.languages.table import matters, read_facts
from jace.agent_core.features.code_index.graph.links import Links
from jace.agent_core.features.code_index.graph.names import Names
from jace.agent_core.features.code_index.graph.outline import outline
from jace.agent_core.features.code_index.graph.reach import Reach
from jace.agent_core.features.code_index.graph.relations import Way
from jace.agent_core.features.code_index.graph.store import FactStore
from jace.agent_core.features.code_index.graph.symbols import Symbols
from jace.agent_core.features.code_index.graph.walk import Walk
from jace.agent_core.features.code_index.graph.wording import listed
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.features.code_index.sources import Project, Skipped, digest, file_stamp
from jace.agent_core.features.code_index.syntax import language_of
from jace.agent_core.features.code_index.worker import Report
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked

_LANGUAGES = marked("The graph covers Python, Java, JavaScript, TypeScript, Go, Rust, C and C++")
_RECENT_SECONDS = 300
_HUNK = re.compile(r"@@ -\S+ \+(\d+)(?:,(\d+))? @@")


class GraphService:
    def __init__(self, project: Project) -> None:
        self._root = project.root
        self._store = FactStore(project)
        self._sources = self._store.sources
        self._stamps: dict[str, int] | None = None
        self._files: dict[str, Facts] = {}
        self._matters = cache(matters)
        self._settings: GraphSettings | None = None
        self._reach, self._scanned = Reach(), 0.0
        self._tests: Sequence[str] = ()
        self._behind: set[str] = set()
        """The changed files whose reading `near_tests` has put off."""

    def build(self, report: Report, settings: GraphSettings) -> Size:
        self._catch_up(report, settings)
        scopes = [facts.scopes for facts in self._files.values() if facts.scopes]
        return Size(files=len(scopes), symbols=sum(len({scope.symbol for scope in each} - {""}) for each in scopes))

    def query(
        self,
        report: Report,
        settings: GraphSettings,
        name: str,
        ways: Sequence[Way],
        depth: int,
        say: Callable[[object], str] = str,
    ) -> Answer:
        walk = self._catch_up(report, settings)
        symbols = self._links.symbols
        if not (found := symbols.find(name.removeprefix(f"{self._root}/")) or self._links.outside(name)):
            nearest = symbols.nearest(name)
            hint = (
                Message("The nearest are:\n{listed}", listed=listed(nearest))
                if nearest
                else Message("{languages}: their types, functions and files.", languages=Message(_LANGUAGES))
            )
            raise JaceError("No symbol is named {name!r}. {hint}", name=one_line(name, 80), hint=hint)
        most = settings.max_matches
        followed = tuple(walk.neighbours(symbol, ways, min(depth, settings.max_depth), say) for symbol in found[:most])
        notes = (
            [Message("Followed to depth {max_depth}, which is graph.max_depth.", max_depth=settings.max_depth)]
            if depth > settings.max_depth
            else []
        )
        notes += (
            [
                Message(
                    "Not followed beyond {max_edges:,} edges, which is graph.max_edges.", max_edges=settings.max_edges
                )
            ]
            if walk.cut_short
            else []
        )
        return Answer(found=followed, others=tuple(found[most:]), notes=tuple(map(say, notes)))

    def outline(self, report: Report, settings: GraphSettings, within: str, tokens: int) -> str:
        self._catch_up(report, settings)
        inside = (path for path in self._files if within in (".", path) or path.startswith(f"{within}/"))
        if not (paths := [path for path in inside if self._files[path].scopes]):
            raise JaceError(
                "There is no source file at {within}. {languages}, but no ignored file.",
                within=one_line(within),
                languages=Message(_LANGUAGES),
            )
        return outline(self._links, paths, tokens)

    def impact(self, report: Report, settings: GraphSettings, diffs: Mapping[str, str]) -> dict[str, list[Impact]]:
        """The callers and tests of the symbols that these diffs touch, by path."""
        walk = self._catch_up(report, settings)
        impacts = {}
        for path, diff in diffs.items():
            exists = (self._root / path).exists()
            if language_of(path) and (not exists or self._files.get(path, Facts()).scopes):
                lines = self._sources.read(path).lines if exists else []
                impacts[path] = [walk.impact(*each) for each in changed_symbols(self._links.symbols, path, lines, diff)]
        return impacts

    def near_tests(
        self, report: Report, settings: GraphSettings, old: Mapping[str, bytes], tests: Sequence[str]
    ) -> dict[str, tuple[float, int]]:
        """For each of these test files, how near it is to the changes, and its length. `old` has the changed files."""
        # A ranking bears stale facts of other files, so while the tests are the same only these are looked at.
        are_the_same = not (tests and self._tests) or tests == self._tests
        is_recent = are_the_same and time.monotonic() < self._scanned + _RECENT_SECONDS

        def is_as_it_was(path: str) -> bool:
            return path in self._files and self._files[path].digest == digest(old[path])

        # The facts of a file as it was do as well, so its reading waits for a call that asks about no tests.
        stale = [path for path in old if not is_as_it_was(path)] if tests else list(self._behind)
        self._catch_up(report, settings, stale if is_recent else None, hurry=False)
        self._tests, self._behind = tests or self._tests, self._behind | old.keys() if tests else set()
        self._reach.update(self._files)
        changes = {}
        for path, data in old.items():
            now, was = [], data.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")
            with contextlib.suppress(Skipped):
                now = self._sources.read(path).lines if path in self._files else []
            changes[path] = (now, was) if is_as_it_was(path) else (was, now)
        known = {path: facts.scopes[0].last_line for path in tests if (facts := self._files.get(path)) and facts.scopes}
        nearness = self._reach.nearness(changes, known)
        return {path: (nearness.get(path, 0.0), length) for path, length in known.items()}

    def _catch_up(
        self, report: Report, settings: GraphSettings, only: list[str] | None = None, hurry: bool = True
    ) -> Walk:
        known = self._stamps or {}
        fresh = {path: file_stamp(str(self._root / path)) for path in only or () if self._matters(path)}
        if only is not None and known and all(path in known and stamp for path, stamp in fresh.items()):
            stamps = known | {path: stamp for path, stamp in fresh.items() if stamp}
        else:
            stamps = {path: stamp for path, stamp in self._sources.scan().items() if self._matters(path)}
            self._scanned = time.monotonic()
        if stamps != self._stamps or settings != self._settings:
            with _uncollected() if self._stamps is None else contextlib.nullcontext():
                self._read(report, stamps, hurry)
            self._links = Links(Names(self._files, self._root.name), settings.max_guesses)
            self._confirmer = Confirmer(self._links, self._sources, self._root, self._store.folder)
            self._stamps, self._settings = stamps, settings
        return Walk(self._links, self._confirmer, settings)

    def _read(self, report: Report, stamps: dict[str, int], hurry: bool) -> None:
        before = self._stamps
        if before is None:
            files = self._store.load(stamps)
        else:
            files = {path: facts for path, facts in self._files.items() if before[path] == stamps.get(path)}
        if before is None or before.keys() - stamps.keys():
            self._store.keep_only(stamps)
        files |= self._store.read({path: stamp for path, stamp in stamps.items() if path not in files}, report, hurry)
        self._files = {path: files[path] for path in stamps}


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Keep the garbage collector off the facts. They have no cycles, and each collection would walk them all."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def changed_symbols(symbols: Symbols, path: str, lines: list[str], diff: str) -> Iterator[tuple[Symbol, bool]]:
    """The symbols that a diff touches, each with whether it is gone. `lines` are the file's now."""
    old: list[str] = []
    added, removed, passed = [], [], 0
    for row in diff.split("\n"):
        if hunk := _HUNK.match(row):
            start = int(hunk[1]) - (hunk[2] != "0")
            old += lines[passed:start]
            passed = start
        elif row[:1] in (" ", "+", "-"):
            passed += row[0] != "-"
            old += [] if row[0] == "+" else [row[1:]]
            if row[1:].strip():
                added += [passed] if row[0] == "+" else []
                removed += [len(old)] if row[0] == "-" else []
    before = Symbols(Names({path: read_facts(path, "\n".join(old + lines[passed:]))}, ""))
    now = symbols.in_file(path) if lines else {}
    touched = [before.at(path, line) for line in removed] + [symbols.at(path, line) for line in added if lines]
    for local, symbol in {each.local: each for each in touched if each.kind not in ("file", "module")}.items():
        yield (symbols.of(now[local][0]), False) if local in now else (symbol, True)
