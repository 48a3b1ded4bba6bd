"""Searches files as the model sees them, with their secrets masked, so that no result confirms a guess at one.

ripgrep searches a masked copy in place of each file that holds a secret. To look for those among all files takes longer
than a search. So where a pattern cannot match any of a mask, only the files in which it found a secret are copied.
"""

import asyncio
import codecs
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import groupby, tee
from pathlib import Path
from threading import Event

from jace.agent_core.errors import ToolError
from jace.agent_core.secrets.events import MaskedStream
from jace.agent_core.secrets.secrets import Secrets
from jace.agent_core.settings.redact import KEY_SIGNS, MASK
from jace.agent_core.text.decoding import readable
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.encoding import SAMPLE_BYTES, detect
from jace.agent_core.workspace.search import LINE_BYTES, Findings, Query, Row, search
from jace.agent_core.workspace.workspace import Workspace

_CHUNK = 1 << 20
_TIMES = r"(?:[*?+]|\{\d+,?\d*\})\??"
_FOREIGN = "§"
"""In a pattern that is being judged, it stands for something that matches no character of a mask."""


async def masked_search(
    workspace: Workspace,
    paths: Iterator[str],
    start: Callable[[], Findings],
    environ: Mapping[str, str],
    secrets: Secrets,
    stop: Event,
) -> Findings:
    """Search the files. `start` gives empty findings, since the search starts again when it comes upon a secret."""
    pattern = start().query.pattern
    everywhere = may_match_a_mask(pattern)
    with ExitStack() as stack:
        copies = _MaskedCopies(workspace, secrets, stack, stop, whole_words=not everywhere and r"\b" in pattern)
        if everywhere:
            paths, each = tee(paths)
            clues = Query(secrets.clues(), 0, 0, sys.maxsize, 0, "count", private=True)
            await search(workspace, each, Findings(clues, workspace.root, bool, watch=copies.watch), environ)
            await copies.make()
        while True:
            paths, each = tee(paths)
            findings = start()
            findings.copies, findings.watch = copies.names, copies.watch
            await search(workspace, each, findings, environ)
            if not await copies.make():
                return findings


def may_match_a_mask(pattern: str) -> bool:
    """Whether a mask could make a line match that does not match with its secret. True where that is not plain."""
    # An escape, a class of word characters, or a dot between other letters than a mask has: none matches a bracket.
    rest = re.sub(
        r"\\([^\w\[\]<>]|[sdt])|\\w|\[(?:a-z|A-Z|0-9|[\w\"' ])+\]|(\\b(?!\{))"
        r"|(?i:(?<=\w\w)(?<!ed|\\.)(?<!\\..)\.(?!re)(?=\w\w(?![*?{])))",
        lambda atom: _FOREIGN if atom[1] else "" if atom[2] else "e",
        pattern.removeprefix("(?i)"),
    ).replace("(?:", "(")
    while (simpler := re.sub(r"\((?!\?)([^().\\\[\]]*)\)", _as_one_character, rest)) != rest:
        rest = simpler
    for choice in rest.split("|"):
        parts = re.split(r"\.[*+]\??", re.sub(r"^\^?\.\*|\.\*\$?$", "", choice))
        if any(re.search(r"[().\\\[\]]", part) or not _needs_other_text(part) for part in parts):
            return True
    return False


def _as_one_character(group: re.Match[str]) -> str:
    return _FOREIGN if all(map(_needs_other_text, group[1].split("|"))) else "e"


def _needs_other_text(part: str) -> bool:
    """Whether each match of these plain characters has text that a mask has not. An `e` may stand for any letters."""
    if re.search(r"[*+?}][*+{]|[*+?}]\?\?", part):
        return False
    needed = re.sub(_TIMES, "e", re.sub(r".(?:[*?]|\{0+,?\d*\})\??|[$^]", "e", part.casefold()))
    return not re.search(r"[{}]", needed) and any(run not in MASK for run in needed.split("e"))


class _MaskedCopies:
    """Notes the files in whose lines a search came upon a secret, and makes masked copies of them."""

    def __init__(
        self, workspace: Workspace, secrets: Secrets, stack: ExitStack, stop: Event, whole_words: bool
    ) -> None:
        """With `whole_words`, a mask takes in the words that touch it, or its brackets would make those end."""
        self.names: dict[str, str] = {}
        """By file, the path of its copy."""
        self._workspace, self._secrets, self._stack, self._stop = workspace, secrets, stack, stop
        self._whole_words = whole_words
        self._seen: set[str] = set()
        self._suspects: set[str] = set()
        self._checked: set[str] = set()

    def watch(self, rows: list[Row]) -> None:
        lines = b"\n".join([line for _, line in rows])
        text = lines.decode(errors="replace")
        is_clean = "\ufffd" not in text and not self._secrets.spans(text)
        for path, group in groupby(rows, lambda row: row[0]):
            own = [line for _, line in group]
            # A line that was cut short may hold a secret further on, and a private key's is known only by its header.
            if (
                max(map(len, own)) >= LINE_BYTES
                or (not is_clean and self._secrets.spans(readable(b"\n".join(own))))
                or (path not in self._seen and self._may_hold_a_key(path))
            ):
                self._suspects.add(path)
            self._seen.add(path)

    async def make(self) -> bool:
        """Copy the files that were noted and do hold secrets. Returns whether there were any."""
        before, new = len(self.names), self._suspects - self._checked
        self._checked |= new
        for path in new:
            copy = self._folder / str(len(self.names))
            try:
                if await asyncio.to_thread(self._copy, path, copy):
                    sandbox = self._workspace.sandbox
                    self.names[path] = str(sandbox.seen_inside(copy) if sandbox else copy)
            except OSError as error:
                raise ToolError(
                    "{path} could not be masked for the search: {why}. Try again.", path=path, why=Message.detail(error)
                ) from None
        return len(self.names) > before

    @cached_property
    def _folder(self) -> Path:
        above = sandbox.tmp if (sandbox := self._workspace.sandbox) else None
        made = tempfile.TemporaryDirectory(prefix="jace-", dir=above, ignore_cleanup_errors=True)
        return Path(self._stack.enter_context(made))

    def _may_hold_a_key(self, path: str) -> bool:
        with suppress(OSError), open(f"{self._workspace.root}/{path}", "rb", buffering=0) as file:  # noqa: PTH123
            end = b""
            while not self._stop.is_set() and (data := file.read(1 << 16)):
                data = end + data
                if b"\0" in data or any(sign.encode() in data for sign in KEY_SIGNS):  # UTF-16 has NULs.
                    return True
                end = data[-20:]
        return False

    def _copy(self, path: str, copy: Path) -> bool:
        """Write the file with its secrets masked, in its own encoding. Returns whether it has any."""
        with (self._workspace.root / path).open("rb") as file, copy.open("wb") as written:
            if not (encoding := detect(file.read(SAMPLE_BYTES))):
                return False
            file.seek(0)
            decode = codecs.getincrementaldecoder(encoding.name)("replace" if encoding.bom else encoding.errors).decode
            mask, masks = MaskedStream(self._secrets), 0
            while not self._stop.is_set():
                data = file.read(_CHUNK) + file.readline(_CHUNK)
                shown = mask(decode(data, not data), not data)
                if MASK in shown:
                    masks += 1
                    shown = re.sub(rf"(?<!\w)\w*{re.escape(MASK)}\w*", MASK, shown) if self._whole_words else shown
                written.write(shown.encode(encoding.name, encoding.errors))
                if not data:
                    break
        return masks > 0
