"""What the code graph answers, as plain data for any screen."""

from typing import Literal

from jace.agent_core.events.data import Data
from jace.agent_core.text.language import marked

Confidence = Literal["exact", "guessed"]

KINDS = (
    marked("class"),
    marked("function"),
    marked("method"),
    marked("constructor"),
    marked("interface"),
    marked("module"),
    marked("file"),
    marked("external"),
)
"""The kinds of symbols, for the catalogue."""


class Symbol(Data, frozen=True, kw_only=True):
    name: str
    """With its module or package. A file's is its path."""
    kind: str
    path: str = ""
    """Empty for one from outside the project."""
    local: str = ""
    """Its name within the file."""
    line: int = 1
    last_line: int = 1
    signature: str = ""

    @property
    def address(self) -> str:
        """A query that finds it and nothing else."""
        return f"{self.path}:{self.local}" if self.local and self.path else self.name

    @property
    def short(self) -> str:
        return self.local or self.name

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.path else "outside the project"


class Edge(Data, frozen=True, kw_only=True):
    source: Symbol
    relation: str
    target: Symbol
    path: str
    line: int
    """Where the call, import, base or member is written."""
    confidence: Confidence

    def row(self) -> dict[str, object]:
        """The edge as `--json` prints it."""
        ends = {"source": self.source.name, "relation": self.relation, "target": self.target.name}
        return ends | {"path": self.path, "line": self.line, "confidence": self.confidence}


class Branch(Data, frozen=True, kw_only=True):
    """A symbol that is reached from another, by one edge for each place."""

    symbol: Symbol
    edges: tuple[Edge, ...]
    further: tuple["Branch", ...] = ()

    @property
    def guessed(self) -> bool:
        return all(edge.confidence == "guessed" for edge in self.edges)

    @property
    def place(self) -> str:
        lines = ", ".join(str(edge.line) for edge in self.edges[:3])
        return f"{self.edges[0].path}:{lines}{', …' if len(self.edges) > 3 else ''}"


class Neighbours(Data, frozen=True, kw_only=True):
    symbol: Symbol
    groups: dict[str, tuple[Branch, ...]]
    """The neighbours, by heading."""
    notes: tuple[str, ...] = ()


class Answer(Data, frozen=True, kw_only=True):
    found: tuple[Neighbours, ...]
    others: tuple[Symbol, ...] = ()
    """Further symbols of that name, which were not followed."""
    notes: tuple[str, ...] = ()

    def edges(self) -> list[Edge]:
        branches = [branch for each in self.found for group in each.groups.values() for branch in group]
        for branch in branches:
            branches.extend(branch.further)
        return list(dict.fromkeys(edge for branch in branches for edge in branch.edges))


class Row(Data, frozen=True, kw_only=True, omit_defaults=True):
    """A row of the tree that /graph opens. It is much lighter than a `Branch`, since the screen decodes it."""

    symbol: Symbol | None = None
    text: str = ""
    """Where the symbol is used or defined. Without a symbol, a heading if it has rows, and else a note."""
    guessed: bool = False
    count: int = 0
    """How many symbols a heading or a note stands for."""
    rows: tuple["Row", ...] = ()


class Impact(Data, frozen=True, kw_only=True):
    """The symbols that depend on a changed one."""

    symbol: Symbol
    removed: bool
    callers: tuple[Branch, ...]
    tests: tuple[Branch, ...]


class Size(Data, frozen=True, kw_only=True):
    files: int
    symbols: int
