"""Works out who changed a file while commands ran. The file system does not say, so this errs towards asking."""

# `os.path` says no to a word that cannot be a path, where `Path` raises.
# ruff: noqa: PTH113, PTH114

import glob
import os
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from jace.agent_core.policy.shell.line import Command, Word
from jace.agent_core.policy.shell.parser import parse
from jace.agent_core.policy.shell.programs import only_reads
from jace.agent_core.text import duration, one_line
from jace.agent_core.undo.tree import Listing, within

_WRITERS = frozenset({"chmod", "cp", "ln", "mkdir", "mv", "rm", "rmdir", "tee", "touch", "truncate", "unlink"})
"""They change nothing but what they name."""
_SILENT = frozenset({"", "[", "cat", "cd", "echo", "exit", "printf", "sleep", "test", "wait"})
"""They change nothing, even with words that only the shell can work out."""
_MOST_MATCHES = 200
_RECIPES = {"make": "Makefile", "just": "justfile"}
_SCRIPT_BYTES = 50_000
_CHANGING = re.compile(
    r"""(?<![-=])>|["'][wax]b?\+?["']|(?i:write|append|dump|save|output|copy|rename|chmod)"""
    r"|\b(?:cp|mv|tee|touch)\b| -[io]\b"
)
"""On a line of code, a sign that the files which it names are changed, not only read."""
_BURST_FILES, _BURST_NANOSECONDS = 5, 100_000_000


@dataclass
class Watch:
    """A call that may be changing files now."""

    call_id: str
    agent_id: str
    turn: int
    title: str
    paths: list[str] = field(default_factory=list)
    """Saved one by one: what an edit changes, or what a command names and a snapshot may lack."""
    unsaved: dict[str, str] = field(default_factory=dict)
    """By path, why something that a command writes must not be saved."""
    edit: bool = False
    """It changes `paths` and nothing else."""
    before: Listing = field(default_factory=dict)
    """Of an edit, its paths as they were."""
    written: list[str] = field(default_factory=list)
    """The files and folders that a command plainly writes."""
    plain: bool = False
    """The command changes only those."""
    scripted: list[str] = field(default_factory=list)
    """The names of files that its code, or a script that it runs, seems to write."""
    started: float = 0.0
    background: bool = False
    crashed: bool = False
    crowded: bool = False
    """Another session has changed files in the project since it started."""

    def names(self, path: str) -> bool:
        return self.edit or within(path, self.written)


@dataclass(frozen=True)
class Reach:
    """What a command line says that it will do, by real path."""

    written: list[Path]
    mentioned: list[Path]
    """Files that it hands to programs which may change them."""
    plain: bool
    scripted: list[str]


def reach(text: str, root: Path) -> Reach:
    line = parse(text, root)
    written: list[Path] = []
    mentioned: list[Path] = []
    scripts: list[Path] = []
    moved: list[Path] = []
    plain = not line.doubt
    for command in line.commands:
        earlier = len(written)
        targets = [redirect.target for redirect in command.redirects if redirect.writes]
        targets = [word for word in targets if not word.text.startswith("/dev/")]
        if command.program in _WRITERS or (command.program == "sed" and _edits_in_place(command)):
            targets += _operands(command)
            # A pipe may bring more names, and a new link changes what later names mean.
            plain &= command.program == "tee" or not (command.piped or command.program == "ln")
        elif not (command.transparent or command.program in _SILENT or only_reads(command)):
            plain = False
            mentioned += [path for word in command.operands for path in _places(word, command) if os.path.isfile(path)]
            own = Word(_RECIPES[command.program]) if command.program in _RECIPES else command.words[0]
            scripts += _places(own, command)
        for word in targets:
            found = [path for path in _places(word, command) if not root.is_relative_to(path)] if word.known else []
            plain &= 0 < len(found) < _MOST_MATCHES and None not in command.folders
            # What was moved or copied there may be a link.
            plain &= not any(path.is_relative_to(place) for path in found for place in moved)
            written += found
        moved += written[earlier:] if command.program in ("cp", "mv") else []
    code = [] if plain else [text, *map(_code, [*scripts, *mentioned][:_MOST_MATCHES])]
    return Reach(written, mentioned, plain, _names_written("\n".join(code)))


def _code(path: Path) -> str:
    try:
        small = os.path.isfile(path) and path.stat().st_size <= _SCRIPT_BYTES
        return path.read_text("utf-8", "replace") if small else ""
    except OSError:
        return ""


def _names_written(code: str) -> list[str]:
    changing = filter(_CHANGING.search, re.split(r"[\n;]|&&", code))
    return sorted({name for statement in changing for name in re.findall(r"[\w.-]+", statement)})


def _edits_in_place(sed: Command) -> bool:
    """With no suffix, which would make a file that is not named."""
    return any(re.fullmatch(r"-[Enrsz]*i|--in-place", argument) for argument in sed.arguments)


def _operands(command: Command) -> list[Word]:
    """What a writer changes. A folder stands for all that is in it, so one that is only a destination is left out."""
    words = command.operands
    folders = [word for word in words if any(map(os.path.isdir, _places(word, command)))]
    if command.program in ("cp", "ln", "mv") and words:
        *sources, last = words
        names = [(source, source.text.rstrip("/").rpartition("/")[2]) for source in sources]
        inside = [Word(f"{last.text}/{name}", source.known and not source.glob) for source, name in names]
        return (sources if command.program == "mv" else []) + (inside if last in folders else [last])
    return words if command.program == "rm" or command.has("R", "recursive") else [w for w in words if w not in folders]


def _places(word: Word, command: Command) -> Iterator[Path]:
    """Each path as it is written and, for a link, where it leads."""
    for folder in filter(None, command.folders) if "\0" not in word.text else ():
        matches = glob.iglob(word.text, root_dir=folder) if word.glob else [word.text]  # noqa: PTH207
        for match in islice(matches, _MOST_MATCHES):
            path = Path(folder, match)
            yield Path(os.path.realpath(path))
            if os.path.islink(path):
                yield Path(os.path.realpath(path.parent), path.name)


@dataclass(frozen=True)
class Blame:
    call_id: str
    agent_id: str
    unclear: str = ""
    suspects: tuple[str, ...] = ()


class Changes:
    """What one look at the project has found."""

    def __init__(self, paths: Sequence[str], listing: Listing, clock: float, sure_seconds: float) -> None:
        self._listing, self._clock, self._sure_seconds = listing, clock, sure_seconds
        self._times = sorted(listing[path].touched for path in paths if path in listing)

    def look_automatic(self, path: str) -> bool:
        """Whether a save by hand is an unlikely cause. To bring back what is gone loses nobody's work."""
        entry = self._listing.get(path)
        if entry is None or entry.is_folder or self._clock - entry.touched / 1e9 < self._sure_seconds:
            return True
        first, last = (bisect(self._times, entry.touched + side * _BURST_NANOSECONDS) for side in (-1, 1))
        return last - first >= _BURST_FILES

    def came_at_start(self, path: str, watch: Watch) -> bool:
        entry = self._listing.get(path)
        return entry.touched / 1e9 <= watch.started + self._sure_seconds if entry else watch.names(path)

    def duration(self, watch: Watch) -> str:
        return duration(self._clock - watch.started)


def blame(path: str, changes: Changes, watches: Sequence[Watch]) -> Blame | None:
    """`None` where no call can have done it. `watches` are oldest first."""
    naming = [watch for watch in watches if watch.names(path)]
    in_front = [watch for watch in watches if not watch.background]
    able = [watch for watch in naming if not watch.background] or naming
    able = able or [watch for watch in watches if not watch.plain]
    if not (able or in_front):
        return None
    watch = (able or in_front)[-1]
    title = f"`{one_line(watch.title, 60)}`"
    if not able:
        doubt = f"{title} was running, but does not name it"
    elif len(able) > 1:
        doubt = f"{title} and other commands were running at once"
    elif watch.background:
        doubt = f"{title} was running in the background"
    elif watch.crashed:
        doubt = "" if changes.came_at_start(path, watch) else f"Jace was killed during {title}"
    elif naming:
        doubt = ""
    elif watch.crowded:
        doubt = f"{title} ran while another session was at work here"
    elif path.rpartition("/")[2] in watch.scripted or changes.look_automatic(path):
        doubt = ""
    else:
        doubt = f"{title} does not name it, and you may have saved it in the {changes.duration(watch)} that this ran"
    others = {other.agent_id for other in able} - {watch.agent_id}
    return Blame(watch.call_id, watch.agent_id, doubt, tuple(sorted(others)))
