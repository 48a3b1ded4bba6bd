"""A project's symbols, and finding them by what a user or a model calls them."""

import difflib
import re
from collections import defaultdict
from functools import cache, cached_property

from jace.agent_core.events.graph import Symbol
from jace.agent_core.features.code_index.graph.facts import TYPES
from jace.agent_core.features.code_index.graph.languages.modules import Value
from jace.agent_core.features.code_index.graph.names import Names

_TEST = re.compile(
    r"(^|/)(tests?|__tests__|spec)/|(^|/)(test[_-][^/]*|tests?\.\w+|conftest\.py)$|([_.-](test|spec)s?|Tests?)\.\w+$"
)
_NEAREST = 8


_is_test_file = cache(_TEST.search)


def is_test(symbol: Symbol) -> bool:
    return bool(_is_test_file(symbol.path)) or symbol.local.startswith(("tests.", "test."))


def _parts(name: str) -> list[str]:
    return [part for part in re.split(r"[./\\:]|->", name) if part]


class Symbols:
    def __init__(self, names: Names) -> None:
        self._names, self._files = names, names.files
        self._in_file: dict[str, dict[str, list[Value]]] = {}
        self._made: dict[tuple[str, int], Symbol] = {}

    def of(self, value: Value) -> Symbol:
        """A value's symbol. Overloads are one symbol, and a Rust `impl` is its type."""
        if value[:2] not in self._made:
            self._made[value[:2]] = self._make(value)
        return self._made[value[:2]]

    def parts(self, symbol: Symbol) -> list[Value]:
        """The scopes that define it."""
        if symbol.path and not symbol.local:
            return [Value(symbol.path)]
        return self.in_file(symbol.path)[symbol.local] if symbol.path else []

    def in_file(self, path: str) -> dict[str, list[Value]]:
        if path not in self._in_file:
            found = self._in_file[path] = {}
            for index, scope in sorted(enumerate(self._files[path].scopes), key=lambda each: each[1].kind == "impl"):
                if scope.symbol:
                    found.setdefault(scope.symbol, []).append(Value(path, index))
        return self._in_file[path]

    def class_made_by(self, symbol: Symbol) -> Symbol | None:
        """The class, if this is its constructor."""
        *outer, name = symbol.local.split(".")
        if symbol.kind != "function" or not outer or name not in ("__init__", "__new__", "constructor", outer[-1]):
            return None
        holder = self.holder(self.parts(symbol)[0])
        return holder if holder.kind in TYPES else None

    def holder(self, value: Value) -> Symbol:
        """What contains it: its type, even from another file, or else what it stands in."""
        if owners := [owner for owner in self._names.owners(value) if owner.scope > 0]:
            return self.of(owners[0])
        scopes = self._files[value.path].scopes
        index = scopes[value.scope].parent
        while index > 0 and not scopes[index].symbol:
            index = scopes[index].parent
        return self.of(Value(value.path, index))

    def find(self, query: str) -> list[Symbol]:
        """Find symbols by a path, `PATH:NAME`, `PATH:LINE` or a qualified name's end. The project's own come first."""
        path, _, local = query.partition(":")
        if path in self._files and local in self.in_file(path):
            return [self.of(self.in_file(path)[local][0])]
        query = re.sub(r"\(.*\)$", "", query.strip("`'\" ")).removeprefix("./")
        path, _, rest = query.partition(":")
        files = [path] if path in self._files else [each for each in self._files if each.endswith(f"/{path}")]
        files = [each for each in files if self._files[each].scopes]
        if files and not rest:
            return [self.of(Value(each)) for each in files]
        if files and rest.isdecimal():
            return [self.at(each, int(rest)) for each in files]
        wanted = _parts(rest if files else re.sub(r"(?<=\w)#", ".", query))
        named = self._named(wanted[-1]) if wanted else []
        named = [symbol for symbol in named if symbol.path in files or not files]
        found = [symbol for symbol in named if _parts(symbol.name)[-len(wanted) :] == wanted]
        found = found or [symbol for symbol in named if _in_order(wanted, _parts(symbol.name))]
        found = [symbol for symbol in found if self.class_made_by(symbol) not in found] or self._elsewhere(wanted)
        return sorted(found, key=lambda each: (is_test(each), each.local.count("."), each.path, each.line))

    def nearest(self, query: str) -> list[Symbol]:
        wanted = (_parts(query) or [""])[-1].lower()[:200]
        names: dict[str, list[str]] = defaultdict(list)
        for name in self._by_name:
            names[name.lower()].append(name)
        close = difflib.get_close_matches(wanted, names, _NEAREST, 0.7)
        close += sorted((name for name in names if wanted in name), key=len)[:_NEAREST]
        found = [symbol for key in dict.fromkeys(close) for name in names[key] for symbol in self._named(name)[:3]]
        return found[:_NEAREST]

    def at(self, path: str, line: int) -> Symbol:
        """The innermost symbol that holds the line."""
        scopes = enumerate(self._files[path].scopes)
        holding = [index for index, scope in scopes if scope.symbol and scope.first_line <= line <= scope.last_line]
        return self.of(Value(path, max(holding, default=0)))

    def _make(self, value: Value) -> Symbol:
        if not value.scope:
            return Symbol(name=value.path, kind="file", path=value.path)
        if not self._names.scope(value).symbol:
            return self.holder(value)
        scope = self._names.scope(self.in_file(value.path)[self._names.scope(value).symbol][0])
        owners = self._names.owners(value) if self._names.scope(value).kind == "impl" else []
        if len(owners) == 1 and owners[0].scope > 0 and self._names.scope(owners[0]).kind in TYPES:
            return self.of(owners[0])
        name = f"{self._files[value.path].prefix}.{scope.symbol}".lstrip(".")
        return Symbol(
            name=name,
            kind=scope.kind,
            path=value.path,
            local=scope.symbol,
            line=scope.line,
            last_line=scope.last_line,
            signature=scope.signature,
        )

    def _named(self, name: str) -> list[Symbol]:
        """The symbols of that name. A declaration counts only if its definition is not there."""
        values = self._by_name.get(name, [])
        defined = {tuple(_parts(scope.symbol)[-2:]) for scope in map(self._names.scope, values) if not scope.declared}
        scopes = zip(values, map(self._names.scope, values), strict=True)
        kept = (
            value for value, scope in scopes if not scope.declared or tuple(_parts(scope.symbol)[-2:]) not in defined
        )
        return list(dict.fromkeys(map(self.of, kept)))

    def _elsewhere(self, wanted: list[str]) -> list[Symbol]:
        """A member that a type inherits, or a module by its dotted name."""
        if len(wanted) > 1 and (types := [each for each in self._named(wanted[-2]) if each.kind in TYPES]):
            keys = (wanted[-1], f"{wanted[-1]}()")
            members = [each for kind in types for key in keys for each in self._names.member(self.parts(kind)[0], key)]
            return list({self.of(each) for each in members if each.scope > 0 and not each.instance})
        files = ((path, _parts(path.rpartition(".")[0].removesuffix("__init__"))) for path in self._files)
        return [
            self.of(Value(path))
            for path, parts in files
            if parts[-len(wanted) :] == wanted and self._files[path].scopes
        ]

    @cached_property
    def _by_name(self) -> dict[str, list[Value]]:
        values = defaultdict(list)
        for path, facts in self._files.items():
            for index, scope in enumerate(facts.scopes):
                if scope.symbol:
                    values[scope.name].append(Value(path, index))
        return values

    @cached_property
    def properties(self) -> set[str]:
        """The names of all properties."""
        return {scope.name for facts in self._files.values() for scope in facts.scopes if scope.accessor}

    def guesses(self, name: str, language: str, methods: bool) -> list[Value]:
        """All that is so named in a language: the methods, or what stands at the top of a file."""
        found = []
        for value in self._by_name.get(name, ()):
            scope, facts = self._names.scope(value), self._files[value.path]
            outer = facts.scopes[scope.parent]
            is_method = scope.kind == "function" and (bool(scope.owner) or outer.kind in (*TYPES, "impl"))
            is_method |= language == "script" and scope.name not in outer.names
            fits = is_method if methods else not is_method and outer.kind in ("file", "module")
            if facts.language == language and fits and scope.kind not in ("impl", "module"):
                found.append(value)
        return found


def _in_order(wanted: list[str], parts: list[str]) -> bool:
    remaining = iter(parts)
    return all(part in remaining for part in wanted)
