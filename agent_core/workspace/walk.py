"""Lists the files under a folder as .gitignore files leave them, and finds what a missing path may have meant."""

import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, reduce
from itertools import filterfalse, islice
from pathlib import Path
from threading import Event

from jace.agent_core.errors import ToolError
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.files import fold_name, name_in
from jace.agent_core.workspace.git import git_output
from jace.agent_core.workspace.globs import IgnoreRules
from jace.agent_core.workspace.programs import find_program

Parts = tuple[str, ...]
Rules = tuple[tuple[int, IgnoreRules], ...]
"""The ignore rules in force, innermost first, each with the depth of its folder."""

HISTORY = frozenset({".git", ".hg", ".svn", ".jj"})
GENERATED = ("node_modules", ".venv", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox", ".gradle")
MOST_DEPTH = 100
"""Files are written and saved for undo only this many folders down. Both look at each folder on the way."""
_LOCAL = frozenset({"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
_SEARCH_SECONDS = 1.0
_SUGGESTED = 3
_JUDGED = 200
_parsed = lru_cache(1024)(IgnoreRules)
"""The same text gives the same object, so rules can be compared."""


def walk(root: Path, start: Path, stop: Event, enter: Callable[[str], bool] = lambda _: True) -> Iterator[Parts]:
    """List paths relative to `start`. Links to folders are not followed, nor links to files outside the project.

    `enter` is asked before each folder below `start` is read.
    """
    boundary = root if start.is_relative_to(root) else start
    top = next((folder for folder in (boundary, *boundary.parents) if os.path.lexists(folder / ".git")), boundary)
    base = start.relative_to(top).parts
    rules = with_rules((), _global_ignore_file(root), 0) if os.path.lexists(top / ".git") else ()
    rules = with_rules(rules, top / ".git/info/exclude", 0)
    for depth in range(len(base)):
        rules = with_rules(rules, top.joinpath(*base[:depth], ".gitignore"), depth)
        if is_ignored(rules, base[: depth + 1], True):
            # Whoever names an ignored folder wants to see inside it.
            rules = ()
    stack = [_entries(str(start), base, rules)]
    while stack and not stop.is_set():
        for entry, parts, inherited in stack[-1]:
            if entry.is_dir(follow_symlinks=False):
                if enter(entry.path):
                    stack.append(_entries(entry.path, parts, inherited))
                    break
            elif _leads_to_file(entry, boundary):
                yield parts[len(base) :]
        else:
            stack.pop()


def folders_below(top: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`, which before Python 3.12 fails some 1,000 folders down."""
    waiting = [str(top)]
    while waiting:
        for parent, folders, files in islice(os.walk(waiting.pop()), 1):
            yield parent, folders, files
            waiting += filterfalse(os.path.islink, (f"{parent}{os.sep}{name}" for name in reversed(folders)))


def paths_below(top: Path) -> Iterator[Path]:
    """All that a folder holds, ignored or not."""
    return (Path(parent, name) for parent, folders, files in folders_below(top) for name in (*folders, *files))


def remove_folder(top: Path) -> None:
    """Delete as much of a folder as can be, however deep it is, with what git or a test has made read-only in it."""
    _remove_writable(top)
    for parent, folders, files in () if top.is_symlink() else folders_below(top):
        for path in (Path(parent, name) for name in (os.curdir, *folders, *files)):
            with suppress(OSError):
                if not path.is_symlink() and (path.is_dir() or os.name == "nt"):
                    path.chmod(stat.S_IRWXU)
    _remove_writable(top)


def _remove_writable(top: Path) -> None:
    try:
        shutil.rmtree(top, ignore_errors=True)
    except RecursionError:
        for folder, _, _ in reversed(list(folders_below(top))):
            shutil.rmtree(folder, ignore_errors=True)


def is_local_disk(root: Path) -> bool:
    """Whether it is on a local Linux disk. A network share, or a host's folder in a VM, can change with no event."""
    try:
        rows = [line.split() for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines()]
    except OSError:
        return False
    kinds = {Path(row[1].replace(r"\040", " ")): row[2] for row in rows}
    own = next((kinds[folder] for folder in (root, *root.parents) if folder in kinds), "")
    return _LOCAL.issuperset([own, *(kind for point, kind in kinds.items() if point.is_relative_to(root))])


def by_folder(paths: Iterable[str]) -> list[str]:
    """A row for each folder, as `src/: a.py b.py`. A folder's only file keeps its path."""
    folders: dict[str, list[str]] = {}
    for path in paths:
        folders.setdefault(path.rpartition("/")[0], []).append(path)
    return [
        f"{folder or '.'}/: {' '.join(as_word(path.rpartition('/')[2]) for path in held)}" if held[1:] else held[0]
        for folder, held in folders.items()
    ]


def as_word(name: str) -> str:
    """A name for a list that spaces divide."""
    return name if name.split() == [name] else json.dumps(name, ensure_ascii=False)


def _global_ignore_file(root: Path) -> Path:
    if git := find_program("git", os.environ, outside=root):
        with suppress(ToolError):
            named = git_output(git, ["config", "--global", "--path", "core.excludesFile"], root, os.environ)
            return Path(os.fsdecode(named).rstrip("\r\n"))
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")


def _entries(folder: str, above: Parts, rules: Rules) -> Iterator[tuple[os.DirEntry[str], Parts, Rules]]:
    try:
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
    except OSError:
        return
    if ".gitignore" in entries:
        rules = with_rules(rules, Path(folder, ".gitignore"), len(above))
    for name in sorted(entries.keys() - HISTORY):
        parts = (*above, name)
        if not is_ignored(rules, parts, entries[name].is_dir(follow_symlinks=False)):
            yield entries[name], parts, rules


def _leads_to_file(entry: os.DirEntry[str], boundary: Path) -> bool:
    try:
        return entry.is_file() and (not entry.is_symlink() or Path(entry.path).resolve().is_relative_to(boundary))
    except OSError:
        return False


def with_rules(rules: Rules, file: Path, depth: int) -> Rules:
    try:
        if file.is_file():
            return ((depth, _parsed(file.read_text("utf-8-sig", "surrogateescape"))), *rules)
    except OSError:
        pass
    return rules


def is_ignored(rules: Rules, parts: Parts, folder: bool) -> bool:
    for depth, file in rules:
        if (verdict := file.ignores(parts[depth:], folder)) is not None:
            return verdict
    return False


@contextmanager
def stop_on_exit() -> Iterator[Event]:
    """An event that is set on leaving the block. A cancel does not reach a thread, so long work checks this."""
    stop = Event()
    try:
        yield stop
    finally:
        stop.set()


def missing(path: Path, name: str, root: Path, may_read: Callable[[str], bool]) -> ToolError:
    """The error for a path that is not there. It walks the project, so call it off the event loop."""
    advice = suggestion(path, root, may_read) or Message("Look for it with glob_files.")
    return ToolError("{name} does not exist. {advice}", name=name, advice=advice)


def suggestion(path: Path, root: Path, may_read: Callable[[str], bool]) -> Message:
    """A question that names the same name in other folders, or else close spellings. Empty if there are none."""
    wanted = _simple(path.name)
    is_close = _closeness_to(wanted)
    found: set[Path] = set()
    with suppress(OSError):
        found.update(path.with_name(name) for name in os.listdir(path.parent) if is_close(name))  # noqa: PTH208
    stop, deadline = Event(), time.monotonic() + _SEARCH_SECONDS

    def enter(folder: str) -> bool:
        if _simple(folder.rpartition(os.sep)[2]) == wanted:
            found.add(Path(folder))
        if time.monotonic() > deadline:
            stop.set()
        return True

    found.update([root.joinpath(*parts) for parts in walk(root, root, stop, enter) if is_close(parts[-1])])
    # A close spelling elsewhere is a poor guess beside the very name.
    if any(_simple(each.name) == wanted for each in found):
        found = {each for each in found if _simple(each.name) == wanted or each.parent == path.parent}

    def rank(other: Path) -> tuple[bool, bool, int, int, Path]:
        shared = len(set(other.parent.parts) & set(path.parent.parts))
        return _simple(other.name) != wanted, other.parent != path.parent, -shared, len(other.parts), other

    readable = (each for each in sorted(found - {path}, key=rank)[:_JUDGED] if may_read(str(each)))
    names = [name_in(root, each) for each in islice(readable, _SUGGESTED)]
    return (
        Message("Did you mean {names}?", names=reduce(_either, names[1:], Message.verbatim(names[0])))
        if names
        else Message("")
    )


def _either(one: Message, other: str) -> Message:
    return Message("{one} or {other}", one=one, other=other)


def _simple(name: str) -> str:
    return fold_name(name).lower().replace("-", "_")


def _closeness_to(wanted: str) -> Callable[[str], bool]:
    """A test for close names: another extension, or one typing slip, two in a long name and none in a short one."""
    from rapidfuzz.distance import OSA

    stem = wanted.rpartition(".")[0] or wanted
    slips = 0 if len(stem) < 4 else 1 if len(stem) < 16 else 2

    def is_close(name: str) -> bool:
        name = _simple(name)
        return (name.rpartition(".")[0] or name) == stem or OSA.distance(name, wanted, score_cutoff=slips) <= slips

    return is_close
