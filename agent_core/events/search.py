"""What code search finds, and how its index is getting on."""

from collections.abc import Sequence

from jace.agent_core.events import Live
from jace.agent_core.events.data import Data


class Hit(Data, frozen=True, kw_only=True):
    path: str
    start_line: int
    end_line: int
    symbol: str
    score: float
    text: str

    @property
    def place(self) -> str:
        return f"{self.path}:{self.start_line}-{self.end_line}"

    def best_line(self, words: Sequence[str]) -> int:
        """The index of the first of its lines that have the most of these words."""
        counts = [sum(word in line for word in words) for line in self.text.split("\n")]
        return counts.index(max(counts))


class Found(Data, frozen=True, kw_only=True):
    query: str
    hits: tuple[Hit, ...] = ()
    words: tuple[str, ...] = ()
    """The words of the hits that match the query, as they are written there."""
    note: str = ""
    """Why some files were not searched, or why vectors that were asked for are not used."""
    pending: bool = False
    """Whether vectors are still being made."""
    partial: bool = False
    """Whether the index is still being built, so that only the likeliest files were searched."""


class Indexed(Data, frozen=True, kw_only=True):
    files: int
    chunks: int
    changed: int
    removed: int
    skipped: dict[str, int]
    """How many files were left out, by reason."""
    problems: dict[str, str]
    """By path, why a file could not be read or wholly parsed."""
    vectors: str
    """A sentence on the embeddings."""


class IndexProgress(Live, frozen=True, kw_only=True):
    """How far the indexing of the code has come."""

    doing: str
    """The current stage of indexing, or empty once it is over."""
    done: int = 0
    total: int = 0
    path: str = ""
    """The file that is being parsed."""
    begins: bool = False
    """Whether this is the first event of its stage."""

    @property
    def text(self) -> str:
        return f"{self.doing} {self.done:,}/{self.total:,}" if self.total else self.doing
