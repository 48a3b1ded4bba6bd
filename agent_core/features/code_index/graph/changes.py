"""Which symbols a file's diff touches."""

import re
from collections.abc import Iterator

from jace.agent_core.events.graph import Symbol
from jace.agent_core.features.code_index.graph.languages.table import read_facts
from jace.agent_core.features.code_index.graph.names import Names
from jace.agent_core.features.code_index.graph.symbols import Symbols

_HUNK = re.compile(r"@@ -\S+ \+(\d+)(?:,(\d+))? @@")


def changed_symbols(symbols: Symbols, path: str, lines: list[str], diff: str) -> Iterator[tuple[Symbol, bool]]:
    """Each with whether it is gone. `lines` are the file's now, and empty if it was deleted."""
    old: list[str] = []
    added, removed, passed = [], [], 0
    for row in diff.split("\n"):
        if hunk := _HUNK.match(row):
            start = int(hunk[1]) - (hunk[2] != "0")
            old += lines[passed:start]
            passed = start
        elif row[:1] in (" ", "+", "-"):
            passed += row[0] != "-"
            old += [row[1:]] * (row[0] != "+")
            if row[1:].strip():
                added += [passed] * (row[0] == "+")
                removed += [len(old)] * (row[0] == "-")
    before = Symbols(Names({path: read_facts(path, "\n".join(old + lines[passed:]))}, ""))
    now = symbols.in_file(path) if lines else {}
    touched = [before.at(path, line) for line in removed] + [symbols.at(path, line) for line in added if lines]
    for local, symbol in {each.local: each for each in touched if each.kind not in ("file", "module")}.items():
        yield (symbols.of(now[local][0]), False) if local in now else (symbol, True)
