"""The parts of the Language Server Protocol that Jace reads, and its positions, whose columns count UTF-16 units."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct, field

from jace.agent_core.errors import ToolError

_LINE_END = re.compile(r"\r\n|\r|\n")


class Refused(ToolError):
    """Raised when a server answers with an error, or with nonsense."""


class Lost(ToolError):
    """Raised when a server cannot start, has ended or stays silent."""


class Position(Struct, frozen=True, order=True):
    line: int
    character: int


class Range(Struct, frozen=True):
    start: Position
    end: Position


class Diagnostic(Struct, frozen=True):
    range: Range
    message: str
    severity: int | None = None
    code: int | str | None = None


class Report(Struct, frozen=True):
    items: list[Diagnostic] | None


class Published(Struct, frozen=True):
    uri: str
    diagnostics: list[Diagnostic]
    version: int | None = None


class Location(Struct, frozen=True):
    uri: str
    range: Range


class Symbol(Struct, frozen=True, rename="camel"):
    name: str
    range: Range
    selection_range: Range | None = None
    """Where its name stands."""
    children: "list[Symbol] | None" = None


class TextEdit(Struct, frozen=True, rename="camel"):
    range: Range
    new_text: str


class Document(Struct, frozen=True):
    uri: str


class DocumentChange(Struct, frozen=True, rename="camel"):
    """Edits of one file or, without a document, the creation, renaming or deletion of one."""

    text_document: Document | None = None
    edits: list[TextEdit] = field(default_factory=list)


class WorkspaceEdit(Struct, frozen=True, rename="camel"):
    changes: dict[str, list[TextEdit]] | None = None
    document_changes: list[DocumentChange] | None = None


class Lines:
    """A text, with the way from its offsets to positions and back."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.rows = _LINE_END.split(text)
        self._starts = [0, *(found.end() for found in _LINE_END.finditer(text))]

    def row(self, line: int) -> str:
        return self.rows[line] if 0 <= line < len(self.rows) else ""

    def position(self, line: int, column: int) -> Position:
        return Position(line, len(_units(self.rows[line][:column])) // 2)

    def offset(self, position: Position) -> int:
        if not 0 <= position.line < len(self.rows):
            return len(self.text)
        before = _units(self.rows[position.line])[: 2 * max(position.character, 0)]
        return self._starts[position.line] + len(before.decode("utf-16-le", "surrogatepass"))


def _units(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def path_of(uri: str) -> Path:
    """The file of a URI. Servers spell the same one in many ways."""
    from urllib.request import url2pathname

    parts = urlsplit(uri)
    return Path(os.path.normpath(url2pathname(parts.path.replace("%3A", ":")) if parts.scheme == "file" else uri))
