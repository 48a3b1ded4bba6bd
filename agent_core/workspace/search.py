"""Searches files by regex with ripgrep. Jace lists the files itself, so every tool obeys the same ignore rules."""

import asyncio
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from jace.agent_core.errors import ToolError
from jace.agent_core.text.decoding import readable
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.encoding import Encoding, detect
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.workspace import Workspace

OutputMode = Literal["content", "files_with_matches", "count"]
Row = tuple[str, bytes]
"""A file, and one of its lines."""

WIDTH = 200
"""The characters of a line that are shown."""

LINE_BYTES = WIDTH * 4 + 4
"""The bytes of a line past which ripgrep cuts it."""
_COUNTED_MATCHES = 2000
_KEPT_FILES = 300
_KEPT_LINES = 20_000
_SNIFFED_BYTES = 200_000
_BATCH_CHARACTERS = 24_000 if os.name == "nt" else 100_000
_LABELS = {
    "cp932": "shift_jis",
    "cp949": "euc-kr",
    "cp874": "windows-874",
    "big5hkscs": "big5",
    "euc_jp": "euc-jp",
    "euc_jis_2004": "euc-jp",
    "euc_kr": "euc-kr",
    "utf-16-le": "utf-16le",
    "utf-16-be": "utf-16be",
}
"""ripgrep's names for the encodings that Python names differently."""
_REASON = regex(r"(?m)^(?:error|PCRE2: error compiling pattern at offset \d+): (.+)")
_ROW = regex(rb"([^\0]+)\0(\d+)([:-])([^\n]*)\n")


class Query(Struct, frozen=True):
    pattern: str
    before: int
    after: int
    """Lines to show around each match."""
    max_results: int
    characters: int
    mode: OutputMode
    private: bool = False
    """Whether the pattern holds secrets, and so stays off the command line. Each of its lines is then a pattern."""

    @property
    def counted(self) -> int:
        """The matches after which the search stops. Those beyond `max_results` are ranked and counted."""
        return max(self.max_results + 1, _COUNTED_MATCHES)


class Findings(Struct):
    """Gathers ripgrep's output by file, until there is enough."""

    query: Query
    root: Path
    may_read: Callable[[str], bool]
    log: tuple[str, bytes] | None = None
    """The name and the content of what is searched in place of files."""
    copies: Mapping[str, str] = field(default_factory=dict)
    """By file, the path of what is searched in its place."""
    watch: Callable[[list[Row]], None] | None = None
    """Gets each line that has a part in the result."""
    counts: Counter[str] = field(default_factory=Counter)
    matches: dict[str, list[int]] = field(default_factory=dict)
    lines: dict[str, dict[int, str]] = field(default_factory=dict)
    """The matches and their context. Like `matches`, it is filled only in the mode `content`."""
    more: bool = False
    unparsed: bytes = b""
    _rows: int = 0
    _total: int = 0
    _shown: dict[str, bool] = field(default_factory=dict)

    def feed(self, data: bytes) -> None:
        if self.more:
            return
        data, at, rows = self.unparsed + data, 0, list[Row]()
        originals = {copy: path for path, copy in self.copies.items()}
        name, path, shown = b"", "", False
        while not self.more and (row := _ROW.match(data, at)):
            at = row.end()
            if row[1] != name:
                name = row[1]
                path = self.log[0] if self.log else originals.get(path := os.fsdecode(name), path)
                shown = self._is_shown(path)
            if not shown:
                continue
            rows.append((path, row[4]))
            if self.query.mode == "content":
                self._add(path, int(row[2]), row[3] == b":", row[4].removesuffix(b"\r"))
            elif row[3] == b":":
                self.more = path not in self.counts and len(self.counts) == self.query.max_results
                if not self.more:
                    self.counts[path] += 1
        self.unparsed = data[at:]
        if rows and self.watch:
            self.watch(rows)

    def _is_shown(self, path: str) -> bool:
        if path not in self._shown:
            self._shown[path] = bool(self.log) or (self.may_read(path) and bool(_encoding(self.root / path, 8192)))
        return self._shown[path]

    def _add(self, path: str, number: int, is_match: bool, raw: bytes) -> None:
        enough = self._total == self.query.counted or self._rows > _KEPT_LINES
        self.more = enough or (path not in self.lines and len(self.lines) == max(self.query.max_results, _KEPT_FILES))
        if not self.more:
            self._rows += 1
            self.lines.setdefault(path, {})[number] = readable(raw[:LINE_BYTES])
            if is_match:
                self._total += 1
                self.counts[path] += 1
                self.matches.setdefault(path, []).append(number)


def find_ripgrep(environ: Mapping[str, str], project: Path | None = None) -> str | None:
    """Find ripgrep: the one that was installed with Jace, or else the one on the PATH."""
    path = os.pathsep.join([str(Path(sys.executable).parent), environ.get("PATH", "")])
    return find_program("rg", {**environ, "PATH": path}, outside=project)


async def search(workspace: Workspace, paths: Iterator[str], findings: Findings, environ: Mapping[str, str]) -> None:
    """Search the files, or the log that `findings` names, until `findings` has enough."""
    query = findings.query
    if not (ripgrep := find_ripgrep(environ, workspace.root)):
        raise ToolError("ripgrep (rg) is not installed. Ask the user to install it. Until then, run grep as a command.")

    async def run(names: list[str], encoding: str = "", stdin: bytes = b"") -> None:
        searched = [findings.copies.get(name, name) for name in names]
        pattern = ["-f", "-"] if query.private else ["-e", query.pattern]
        stdin = query.pattern.encode(errors="replace") if query.private else stdin
        argv = [ripgrep, *_options(query, encoding), *pattern, "--", *searched]
        process = workspace.start(argv, environ, findings.feed, stdin=stdin)
        try:
            while not await process.wait(0.02) and not findings.more:
                pass
        finally:
            await process.stop()
        if findings.more:
            return
        if b"unknown encoding" in findings.unparsed and encoding:
            # A file may declare any of Python's encodings. Its ASCII can be searched all the same.
            findings.unparsed = b""
            await run(names)
            return
        if complaint := findings.unparsed.decode(errors="replace").strip().removeprefix("rg: "):
            advice = Message("Put a backslash before ( [ { and such to match them.")
            why = Message.both(complaint[:600], _reason(complaint).translation)
            raise ToolError("The pattern cannot be used: {complaint}\n{advice}", complaint=why, advice=advice)
        # ripgrep ends with 1 when nothing matches, and with 2 when some file could not be opened.
        if process.code not in (0, 1, 2):
            raise ToolError("The search ended early, with status {code}. Try a narrower one.", code=process.code)

    if findings.log:
        # The sandbox hides the session's folder, so a log cannot be given by its path.
        await run(["-"], stdin=findings.log[1])
        return
    while not findings.more and (batch := await asyncio.to_thread(_batch, paths, workspace.root, query)):
        for encoding, names in batch.items():
            if not findings.more:
                await run(names, encoding)


def _reason(complaint: str) -> Message:
    """The reason of the last regex engine that ripgrep tried, without its drawing of the pattern."""
    reasons = _REASON.findall(complaint)
    return Message.detail(reasons[-1] if reasons else complaint.partition("\n")[0])


def _options(query: Query, encoding: str) -> list[str]:
    most = {"content": query.counted + 1, "files_with_matches": 1, "count": sys.maxsize}[query.mode]
    fixed = (
        "--no-config --no-messages --threads=1 --engine=auto --crlf --text --null --line-number --with-filename "
        "--no-heading --no-context-separator --color=never --max-columns-preview"
    )
    limits = f"-B {query.before} -A {query.after} -m {most} -M {LINE_BYTES}"
    return [*fixed.split(), *limits.split(), "--encoding", encoding or "auto"]


def _batch(paths: Iterator[str], root: Path, query: Query) -> dict[str, list[str]]:
    """As many paths as fit on a command line, grouped by encoding where that matters."""
    batch: dict[str, list[str]] = {}
    room = _BATCH_CHARACTERS
    for path in paths:
        # A code page spells ASCII as UTF-8 does, so only a search for other text pays for a look at each file.
        found = None if query.pattern.isascii() else _encoding(root / path, _SNIFFED_BYTES)
        encoding = "" if found is None or found.bom or found.name == "utf-8" else _LABELS.get(found.name, found.name)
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
