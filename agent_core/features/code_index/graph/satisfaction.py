"""Which Go types have the methods of which interfaces. Go does not write that down."""

import re
from collections import defaultdict
from collections.abc import Iterator

from jace.agent_core.features.code_index.graph.facts import TYPES
from jace.agent_core.features.code_index.graph.languages.modules import Value
from jace.agent_core.features.code_index.graph.names import Names

_BUILT_IN = re.compile(r"(\W|\b(u?int\d*|float\d+|string|bool|byte|rune|error|any|map)\b)*")


def satisfactions(names: Names) -> Iterator[tuple[Value, Value, bool]]:
    """A type, an interface, and whether it is certain: across packages, types of the same name may differ."""
    types = [
        Value(path, index)
        for path, facts in names.files.items()
        for index, scope in enumerate(facts.scopes if facts.language == "go" else ())
        if scope.kind in TYPES
    ]
    interfaces = {each for each in types if names.scope(each).kind == "interface"}
    having: dict[tuple[str, str], set[Value]] = defaultdict(set)
    for kind in set(types) - interfaces:
        for method in _methods(names, kind, set()).items():
            having[method].add(kind)
    for interface in sorted(interfaces):
        wanted = _methods(names, interface, seen := set[Value]())
        whole = all(each.scope > 0 for each in seen)
        for kind in sorted(set.intersection(*(having[method] for method in wanted.items()))) if wanted else ():
            together = len({names.files[each.path].scopes[0].space for each in (kind, interface)}) == 1
            if together or all(name[0].isupper() for name in wanted):
                plain = all(_BUILT_IN.fullmatch(shape) for shape in wanted.values())
                yield kind, interface, whole and (together or plain)


def _methods(names: Names, kind: Value, seen: set[Value]) -> dict[str, str]:
    """Their shapes by name, with those of what it embeds."""
    fresh = kind not in seen
    seen.add(kind)
    if kind.scope <= 0 or not fresh:
        return {}
    methods = {name: shape for base in names.bases(kind) for name, shape in _methods(names, base, seen).items()}
    own = [scope for scope in names.files[kind.path].scopes if scope.parent == kind.scope and scope.kind == "function"]
    return methods | {scope.name: scope.shape for scope in (*own, *map(names.scope, names.attached(kind)))}
