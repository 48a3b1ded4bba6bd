"""Searching files by regex. One walk chooses the files, so ripgrep and the fallback always look at the same ones."""

import asyncio
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from jace.agent_core.errors import ToolError
from jace.agent_core.programs import find_program
from jace.agent_core.workspace.encoding import Encoding, detect, readable
from jace.agent_core.workspace.workspace import Workspace

OutputMode = Literal["content", "files_with_matches", "count"]

_WIDTH = 300
_SNIFFED_BYTES = 200_000
_BATCH_CHARACTERS = 24_000 if os.name == "nt" else 100_000
_ROW = re.compile(rb"([^\0]+)\0(\d+)([:-])([^\n]*)\n")


@dataclass(frozen=True)
class Query:
    pattern: str
    before: int
    after: int
    """Lines to show around each match."""
    max_results: int
    characters: int
    mode: OutputMode


@dataclass
class Findings:
    """Gathers a searcher's output as `path:line:text` rows, until there is enough."""

    query: Query
    root: Path
    may_read: Callable[[str], bool]
    rows: list[str] = field(default_factory=list)
    matches: int = 0
    files: Counter[str] = field(default_factory=Counter)
    """The number of matches in each."""
    more: bool = False
    unparsed: bytes = b""
    _used: int = 0
    _last: tuple[str, int] = ("", 0)
    _shown: dict[str, bool] = field(default_factory=dict)

    def feed(self, data: bytes) -> None:
        if self.more:
            return
        data, at = self.unparsed + data, 0
        while not self.more and (row := _ROW.match(data, at)):
            at = row.end()
            path = os.fsdecode(row[1])
            if path not in self._shown:
                self._shown[path] = self.may_read(path) and _encoding(self.root / path, 8192) is not None
            if self._shown[path] and self.query.mode == "content":
                self._add(path, int(row[2]), row[3].decode(), row[4].removesuffix(b"\r"))
            elif self._shown[path] and row[3] == b":":
                self._count(path)
        self.unparsed = data[at:]

    def _count(self, path: str) -> None:
        """Keep one row for each file. A file's matches come together."""
        name = os.fsencode(path).decode(errors="replace")
        if path not in self.files:
            self._used += len(name) + 8
            if self._used > self.query.characters or len(self.files) == self.query.max_results:
                self.more = True
                return
            self.rows.append(name)
        self.files[path] += 1
        if self.query.mode == "count":
            self.rows[-1] = f"{name}:{self.files[path]}"

    def _add(self, path: str, number: int, mark: str, raw: bytes) -> None:
        line = readable(raw[: _WIDTH * 4 + 4])
        row = f"{os.fsencode(path).decode(errors='replace')}{mark}{number}{mark}{line[:_WIDTH]}"
        row += "…" * (len(line) > _WIDTH)
        adjacent = self._last == (path, number - 1)
        if (self.query.before or self.query.after) and self.rows and not adjacent:
            row = "--\n" + row
        self._used += len(row) + 1
        enough = self.matches == self.query.max_results
        if self._used > self.query.characters or (enough and (mark == ":" or not adjacent)):
            self.more = True
            return
        self.rows.append(row)
        self._last = (path, number)
        if mark == ":":
            self.matches += 1
            self.files[path] += 1


def find_ripgrep(environ: Mapping[str, str], project: Path | None = None) -> str | None:
    """The one that was installed with Jace, or else the one on the PATH."""
    path = os.pathsep.join([str(Path(sys.executable).parent), environ.get("PATH", "")])
    return find_program("rg", {**environ, "PATH": path}, outside=project)


async def search(
    workspace: Workspace, paths: Iterator[str], findings: Findings, ripgrep: str | None, environ: Mapping[str, str]
) -> None:
    query = findings.query
    while not findings.more and (batch := await asyncio.to_thread(_batch, paths, workspace.root, query)):
        for encoding, names in batch.items():
            program = _ripgrep(ripgrep, query) if ripgrep and not encoding else _scan(encoding, query)
            process = workspace.start([*program, *names], environ, findings.feed)
            try:
                while not await process.wait(0.02) and not findings.more:
                    pass
            finally:
                await process.stop()
            if findings.more:
                return
            if complaint := findings.unparsed.decode(errors="replace").strip().removeprefix("rg: "):
                advice = "Put a backslash before ( [ { and such to match them."
                raise ToolError(f"The pattern cannot be used: {complaint[:600]}\n{advice}")
            # ripgrep ends with 1 when nothing matches, and with 2 when some file could not be opened.
            if process.code not in ((0, 1, 2) if program[0] == ripgrep else (0,)):
                raise ToolError(f"The search ended early, with status {process.code}. Try a narrower one.")


def _limits(query: Query) -> tuple[str, str, str, str]:
    most = {"content": query.max_results + 1, "files_with_matches": 1, "count": sys.maxsize}[query.mode]
    return str(query.before), str(query.after), str(most), str(_WIDTH * 4 + 4)


def _scan(encoding: str, query: Query) -> list[str]:
    script = str(Path(__file__).with_name("scan.py"))
    return [sys.executable, "-I", "-S", script, query.pattern, *_limits(query), encoding]


def _ripgrep(program: str, query: Query) -> list[str]:
    before, after, most, width = _limits(query)
    fixed = (
        "--no-config --no-messages --threads=1 --engine=auto --crlf --text --null --line-number --with-filename "
        "--no-heading --no-context-separator --color=never --max-columns-preview"
    )
    return [program, *fixed.split(), "-B", before, "-A", after, "-m", most, "-M", width, "-e", query.pattern, "--"]


def _batch(paths: Iterator[str], root: Path, query: Query) -> dict[str, list[str]]:
    """As many as fit on a command line, by the encoding that they must be read in, where that matters."""
    batch: dict[str, list[str]] = {}
    room = _BATCH_CHARACTERS
    for path in paths:
        # A code page spells ASCII as UTF-8 does, so only a search for other text pays for a look at each file.
        found = None if query.pattern.isascii() else _encoding(root / path, _SNIFFED_BYTES)
        encoding = "" if found is None or found.bom or found.name == "utf-8" else found.name
        batch.setdefault(encoding, []).append("./-" if path == "-" else path)
        room -= len(path) + 9
        if room < 0:
            break
    return batch


def _encoding(path: Path, length: int) -> Encoding | None:
    try:
        with path.open("rb") as file:
            return detect(file.read(length))
    except OSError:
        return None
