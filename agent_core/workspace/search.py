"""Searching files by regex. One walk chooses the files, so ripgrep and the fallback always look at the same ones."""

import asyncio
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from jace.agent_core.errors import ToolError
from jace.agent_core.workspace.encoding import detect, guess
from jace.agent_core.workspace.workspace import Workspace

_WIDTH = 300
_BATCH_CHARACTERS = 24_000 if os.name == "nt" else 100_000
_ROW = re.compile(rb"([^\0]+)\0(\d+)([:-])([^\n]*)\n")


@dataclass(frozen=True)
class Query:
    pattern: str
    context: int
    max_results: int
    characters: int


@dataclass
class Findings:
    """Gathers a searcher's output as `path:line:text` rows, until there is enough."""

    query: Query
    root: Path
    may_read: Callable[[str], bool]
    rows: list[str] = field(default_factory=list)
    matches: int = 0
    files: set[str] = field(default_factory=set)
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
                self._shown[path] = self.may_read(path) and self._is_text(path)
            if self._shown[path]:
                self._add(path, int(row[2]), row[3].decode(), row[4].removesuffix(b"\r"))
        self.unparsed = data[at:]

    def _is_text(self, path: str) -> bool:
        try:
            with (self.root / path).open("rb") as file:
                return detect(file.read(8192)) is not None
        except OSError:
            return False

    def _add(self, path: str, number: int, mark: str, raw: bytes) -> None:
        raw = raw[: _WIDTH * 4 + 4]
        line = raw.decode(guess(raw + b"\n"), "replace")
        row = f"{os.fsencode(path).decode(errors='replace')}{mark}{number}{mark}{line[:_WIDTH]}"
        row += "…" * (len(line) > _WIDTH)
        adjacent = self._last == (path, number - 1)
        if self.query.context and self.rows and not adjacent:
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
            self.files.add(path)


def find_ripgrep(environ: Mapping[str, str]) -> str | None:
    return shutil.which("rg", path=Path(sys.executable).parent) or shutil.which("rg", path=environ.get("PATH", ""))


async def search(
    workspace: Workspace, paths: Iterator[str], findings: Findings, ripgrep: str | None, environ: Mapping[str, str]
) -> None:
    program = _program(findings.query, ripgrep)
    while not findings.more and (batch := await asyncio.to_thread(_batch, paths)):
        process = workspace.start([*program, *batch], environ, findings.feed)
        try:
            while not await process.wait(0.02) and not findings.more:
                pass
        finally:
            await process.stop()
        if findings.more:
            return
        if complaint := findings.unparsed.decode(errors="replace").strip().removeprefix("rg: "):
            raise ToolError(
                f"The pattern cannot be used: {complaint[:600]}\nPut a backslash before ( [ {{ and such to match them."
            )
        # ripgrep ends with 1 when nothing matches, and with 2 when some file could not be opened.
        if process.code not in ((0, 1, 2) if ripgrep else (0,)):
            raise ToolError(f"The search ended early, with status {process.code}. Try a narrower one.")


def _program(query: Query, ripgrep: str | None) -> list[str]:
    context, most, width = str(query.context), str(query.max_results + 1), str(_WIDTH * 4 + 4)
    if ripgrep is None:
        return [
            sys.executable,
            "-I",
            "-S",
            str(Path(__file__).with_name("scan.py")),
            query.pattern,
            context,
            most,
            width,
        ]
    fixed = (
        "--no-config --no-messages --threads=1 --engine=auto --crlf --text --null --line-number --with-filename "
        "--no-heading --no-context-separator --color=never --max-columns-preview"
    )
    return [ripgrep, *fixed.split(), "-C", context, "-m", most, "-M", width, "-e", query.pattern, "--"]


def _batch(paths: Iterator[str]) -> list[str]:
    """As many as fit on a command line."""
    batch, room = [], _BATCH_CHARACTERS
    for path in paths:
        batch.append("./-" if path == "-" else path)
        room -= len(path) + 9
        if room < 0:
            break
    return batch
