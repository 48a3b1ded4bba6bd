"""Reads from a command line which files it will write, and which it will remove or overwrite."""

# `os.path` says no to a word that cannot be a path, where `Path` raises.
# ruff: noqa: PTH112, PTH113, PTH114

import asyncio
import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.policy.shell.line import Command, Line, Word
from jace.agent_core.policy.shell.parser import parse
from jace.agent_core.policy.shell.programs import git_call, only_reads
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.files import native_path
from jace.agent_core.workspace.git import Repository
from jace.agent_core.workspace.programs import without_project
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.workspace import Workspace

_REMOVERS = frozenset({"rm", "rmdir", "shred", "unlink"})
_COPIERS = frozenset({"cp", "install", "ln", "mv", "rsync"})
_HARMLESS_WRITERS = frozenset({"chmod", "mkdir", "touch"})
_OUTPUT_OPTIONS = {"curl": ("-o", "--output"), "sort": ("-o", "--output"), "wget": ("-O", "--output-document")}
_PLAIN = _REMOVERS | _HARMLESS_WRITERS | {"cp", "mv", "tee", "truncate"}
"""Programs that change nothing but what they name."""
_SILENT = frozenset({"", "[", "cat", "cd", "echo", "exit", "printf", "sleep", "test", "wait"})
"""Programs that change nothing, even with words that only the shell can work out."""
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_SYSTEM = ("/dev/", "/proc/", "/sys/")
_CLEAN_OPTION = re.compile(r"-[dfqxX]*(e.*)?|--(force|quiet|exclude(=.*)?)?")
_MOST_MENTIONED = 200
_LISTING_SECONDS = 10


class Reach(Struct):
    """What a command line says that it will do, by real path."""

    written: set[Path] = field(default_factory=set)
    at_risk: set[Path] = field(default_factory=set)
    """What it removes or overwrites, or would if it were there."""
    mentioned: set[Path] = field(default_factory=set)
    """Files that it hands to programs which may change them."""
    removes_unknown: bool = False
    """Whether it removes files that cannot be listed beforehand."""
    beyond_files: list[Message] = field(default_factory=list)
    """What else it destroys, in words."""
    plain: bool = False
    """Whether it changes nothing but `written`."""
    moves: bool = False
    starts_branch: bool = False


async def reach(text: str, folder: Path, context: RunContext) -> Reach:
    """Work out what a line will change. Where git or find chooses the files, it is asked in a harmless form."""
    root = context.workspace.root
    line = await asyncio.to_thread(parse, text, folder)
    found = await asyncio.to_thread(_from_words, line, root)
    finds_feed = any(_is_fed_by_find(command) and _destroys(command) for command in line.commands)
    for command in line.commands:
        try:
            if command.program == "git":
                if git_call(command)[:1] == ["stash"] and len(line.commands) > 1 and not _drops_history(command):
                    continue  # A stash loses nothing, and the user may be editing those files while the rest runs.
                chosen = await _chosen_by_git(command, context, found)
            elif command.program == "find" and (finds_feed or _find_destroys(command)):
                chosen = await _chosen_by_find(command, context)
            else:
                continue
        except (JaceError, OSError):
            found.removes_unknown = True
        else:
            found.written.update(chosen)
            found.at_risk.update(chosen)
    # All of the project is more than a line can plainly mean, and is saved as what cannot be listed is.
    everything = {root, *root.parents}
    if not everything.isdisjoint(found.written):
        found.plain = False
    found.removes_unknown |= not everything.isdisjoint(found.at_risk)
    found.written -= everything
    found.at_risk -= everything
    return found


# What the words say


def _from_words(line: Line, root: Path) -> Reach:
    found = Reach(plain=not line.doubt)
    has_find = any(command.program == "find" and _find_destroys(command) for command in line.commands)
    copies: set[Path] = set()
    for command in line.commands:
        program = command.program
        outputs = [redirect.target for redirect in command.redirects if redirect.writes]
        outputs = [word for word in [*outputs, *_overwritten(command)] if not word.text.startswith(_SYSTEM)]
        at_risk = {*_places(outputs, command, follow=False), *_places(outputs, command, follow=True)}
        # A folder cannot be written over, but the script of a sed may look like one: `s/../../`.
        at_risk = {path for path in at_risk if not os.path.isdir(path)}
        written: set[Path] = set()
        operands = _operands(command)
        if program in _REMOVERS:
            named = _places(operands, command, follow=program == "shred")
            takes_folders = program == "rmdir" or command.has("rRd", "recursive", "dir")
            at_risk |= {path for path in named if takes_folders or os.path.islink(path) or not os.path.isdir(path)}
            listed_by_find = _is_fed_by_find(command) or (has_find and any("{}" in word.text for word in operands))
            found.removes_unknown |= not listed_by_find and any(_is_unknown(word, command) for word in operands)
        elif program in _COPIERS:
            at_risk |= (made := _copied(command, found.at_risk))
            found.moves |= program == "mv"
        elif program in _HARMLESS_WRITERS:
            named = _places(operands, command, follow=True)
            written = {path for path in named if command.has("R", "recursive") or not os.path.isdir(path)}

        if program in _PLAIN or (program == "sed" and command.has_argument(r"-[Enrsz]*i|--in-place")):
            # A pipe may bring more names.
            found.plain &= command.known and (program == "tee" or not command.piped)
        elif not (command.transparent or program in _SILENT or only_reads(command)):
            found.plain = False
            mentioned = [path for path in _places(operands, command, follow=True) if os.path.isfile(path)]
            found.mentioned.update(mentioned[:_MOST_MENTIONED])
        written |= at_risk
        # What was moved or copied there may be a link, and so may change what later names mean.
        found.plain &= all(copies.isdisjoint((path, *path.parents)) for path in written if copies)
        found.plain &= all(word.known and None not in command.folders for word in outputs)
        if program in _COPIERS:
            copies |= made
        found.written |= written
        found.at_risk |= at_risk
    return found


def _destroys(command: Command) -> bool:
    return command.program in _REMOVERS or bool(_overwritten(command))


def _is_fed_by_find(command: Command) -> bool:
    return (command.piped | command.substituted) == {"find"} and not command.known


def _is_unknown(word: Word, command: Command) -> bool:
    """Whether a word still has an expansion, after the parser has filled in the variables that the line sets."""
    if word.text.startswith("$(mktemp"):
        return False
    expands = not word.known and re.search(r"[$`]|\{\}", word.text) is not None
    return expands or (None in command.folders and not word.text.startswith("/"))


def _operands(command: Command) -> list[Word]:
    options = list(takewhile(lambda word: word.text != "--", command.words[1:]))
    return [word for word in options if not word.text.startswith("-")] + list(command.words[len(options) + 2 :])


def _overwritten(command: Command) -> list[Word]:
    """The files that a well-known program writes over."""
    program = command.program
    if program in ("tee", "truncate") or (program == "sed" and command.has("i", "in-place")):
        return _operands(command)
    if program == "perl" and command.has_argument(r"-[0-9alnpw]*i.*"):
        return _operands(command)
    if re.fullmatch(r"(g|gun)zip|(b|bun)zip2|(un)?xz", program):
        return [] if command.has("cklt", "keep", "list", "stdout", "test") else _operands(command)
    if program == "dd":
        return [replace(word, text=word.text[3:]) for word in command.operands if word.text.startswith("of=")]
    return [Word(text) for text in command.values(*_OUTPUT_OPTIONS.get(program, ())) if text != "-"]


def _copied(command: Command, earlier: set[Path]) -> set[Path]:
    """What cp, mv and their like write, and what mv takes away. A folder that only receives files is left out.

    `earlier` is what the line has removed or replaced by then.
    """
    words = _operands(command)
    into = [] if command.program == "rsync" else command.values("-t", "--target-directory")
    sources = [word for word in words if word.text not in into] if into else words[:-1]
    targets = [Word(text) for text in into] or words[-1:]
    moved = set(_places(sources, command, follow=False))
    found = set(moved) if command.program == "mv" else set()
    for target in _places(targets, command, follow=True) if sources else ():
        # Where case is ignored, `mv dir Dir` seems to move a folder into itself.
        renamed = str(target).casefold() in {str(path).casefold() for path in moved | earlier}
        if renamed or not os.path.isdir(target) or command.has("T", "no-target-directory"):
            found |= {target, *_places(targets, command, follow=False)}
            continue
        for word in sources:
            contents = word.text.endswith("/.") or (command.program == "rsync" and word.text.endswith("/"))
            if contents and command.has_argument("--del.*"):
                found.add(target)
            named = replace(word, text=word.text.rstrip("/"))
            for source in _places([named], command, follow=contents):
                found.update(target / name for name in (_names_in(source) if contents else [source.name]))
    return found


def _names_in(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir()]
    except OSError:
        return []


def _places(words: Iterable[Word], command: Command, *, follow: bool) -> Iterator[Path]:
    """Where the words lead. Unless `follow` is set or a slash ends the word, a link stands for itself."""
    for word in words:
        text = native_path(word.text)
        for folder in filter(None, command.folders) if text and "\0" not in text else ():
            for match in glob.iglob(text, root_dir=folder) if word.glob else [text]:  # noqa: PTH207
                path = Path(folder, match)
                path = Path(os.path.realpath(path)) if follow or match.endswith(("/", ".")) else _itself(path)
                if not str(path).startswith(_SYSTEM):
                    yield path


def _itself(path: Path) -> Path:
    return Path(os.path.realpath(path.parent), path.name)


# What find and git choose


def _find_destroys(command: Command) -> bool:
    words = command.words
    started = [replace(command, words=words[at + 1 :]) for at, word in enumerate(words) if word.text in _FIND_RUNS]
    return "-delete" in command.arguments or any(map(_destroys, started))


async def _chosen_by_find(command: Command, context: RunContext) -> list[Path]:
    """Runs the search with each action replaced by one that only prints. Raises `JaceError` where it cannot."""
    words: list[Word] = []
    given = iter(command.words[1:])
    for word in given:
        if word.text in _FIND_RUNS:
            list(takewhile(lambda inner: inner.text not in (";", "+"), given))
        words.append(Word("-print0") if word.text in (*_FIND_RUNS, "-delete", "-print") else word)
    end = "\0" if Word("-print0") in words else "\n"
    listing = replace(command, words=(Word("find"), *words), redirects=(), variables=())
    if not only_reads(listing):
        raise JaceError("The search does more than read.")
    found = []
    for folder in filter(None, command.folders):
        arguments = [text for word in words for text in _expanded(word, folder)]
        # Through the shell, for the folder. The words are passed as arguments, and so stay text.
        argv = ["sh", "-c", 'cd "$0" && exec find "$@"', folder, *arguments]
        done = await context.workspace.run(argv, _environment(context), seconds=_LISTING_SECONDS)
        if done.code is None or done.cut:
            raise JaceError("The search takes too long.")
        found += [Path(folder, name) for name in os.fsdecode(done.output).split(end)[:-1]]
    return await asyncio.to_thread(_taken, found, "-delete" in command.arguments)


def _taken(found: list[Path], only_empty_folders: bool) -> list[Path]:
    """What `find -delete` removes. It takes only an empty folder, so one counts only if all that is in it does."""
    taken: set[Path] = set()
    for path in sorted(found, reverse=True):
        inside = _names_in(path) if only_empty_folders and not os.path.islink(path) else []
        if all(path / name in taken for name in inside):
            taken.add(path)
    return [_itself(path) for path in taken]


def _expanded(word: Word, folder: str) -> list[str]:
    """A word as the shell passes it on. Raises `JaceError` if a file's name would be taken for an option."""
    matches = sorted(glob.glob(word.text, root_dir=folder)) if word.glob else []  # noqa: PTH207
    if any(match.startswith("-") for match in matches):
        raise JaceError("A file's name looks like an option.")
    return matches or [word.text]


def _environment(context: RunContext) -> dict[str, str]:
    return without_project(environment(context.config), context.workspace.root)


async def _chosen_by_git(command: Command, context: RunContext, found: Reach) -> list[Path]:
    """The files with work that is in no commit, and that this call of git throws away or puts aside."""
    call = git_call(command)
    action, options = "".join(call[:1]), replace(command, words=command.words[len(command.words) - len(call) :])
    if dropped := _drops_history(command):
        found.beyond_files.append(Message("what `git {dropped}` removes from the repository", dropped=dropped))
        return []
    if action in ("checkout", "switch") and options.has("bBcC", "create") and len(options.operands) == 1:
        found.starts_branch = True
        return []
    forced = options.has("f", "force", "discard-changes", "hard")
    cleans = action == "clean" and not options.has("n", "dry-run")
    removes_tree = call[:2] == ["worktree", "remove"]
    everywhere = (action in ("reset", "switch") and forced) or (action == "checkout" and forced and "--" not in call)
    stashes = action == "stash" and "".join(word.text for word in options.operands[:1]) in ("", "push", "save")
    if not (cleans or removes_tree or everywhere or stashes or action in ("checkout", "restore", "rm", "mv")):
        return []
    own = replace(command, words=command.words[: len(command.words) - len(call)])
    if not command.known or command.environment or own.has_argument("--(git-dir|work-tree).*"):
        raise JaceError("It is unclear where git works.")
    found.removes_unknown |= stashes and options.has("a", "all")
    chosen: list[Path] = []
    for start in filter(None, command.folders):
        folder = Path(os.path.realpath(Path(start, *own.values("-C"))))
        here = replace(options, folders=frozenset({str(folder)}))
        if removes_tree:
            chosen += _places(here.operands[1:], here, follow=False)
        elif action == "mv":
            found.moves = True
            chosen += _copied(replace(here, words=(Word("mv"), *here.words[1:])), set())
        elif repository := await _repository(folder, context):
            if cleans:
                chosen += await _cleaned(repository, here, folder)
            elif action == "rm":
                chosen += [] if here.has("n", "cached", "dry-run") else await _tracked(repository, here, folder)
            elif everywhere or stashes:
                chosen += await _uncommitted(
                    repository, context, stashes and here.has("ua", "include-untracked", "all")
                )
            elif here.operands:
                named = set(await _tracked(repository, here, folder))
                chosen += [path for path in await _uncommitted(repository, context, False) if path in named]
    return chosen


def _drops_history(command: Command) -> str:
    dropped = re.match(r"stash (drop|clear)|reflog (expire|delete)", " ".join(git_call(command)))
    return dropped[0] if dropped else ""


async def _repository(folder: Path, context: RunContext) -> Repository | None:
    """The repository of a folder. `None` where there is none yet, as in a folder that the line is about to make."""
    if not (os.path.isdir(folder) and any(os.path.lexists(each / ".git") for each in (folder, *folder.parents))):
        return None
    workspace = Workspace(folder)
    workspace.sandbox = context.workspace.sandbox
    return await Repository.open(workspace, _environment(context))


async def _git(repository: Repository, *arguments: str) -> str:
    done = await repository.run(*arguments, seconds=_LISTING_SECONDS)
    if done.code != 0 or done.cut:
        raise JaceError("git could not list the files.")
    return os.fsdecode(done.output)


async def _cleaned(repository: Repository, call: Command, folder: Path) -> list[Path]:
    # This runs before any approval, so no option may pass that could switch the dry run off.
    if not all(_CLEAN_OPTION.fullmatch(text) for text in call.arguments if text.startswith("-")):
        raise JaceError("An option of git clean is not known.")
    words = [text for word in call.words[1:] for text in _expanded(word, str(folder))]
    at = words.index("--") if "--" in words else len(words)
    dry = ["--dry-run", *words[:at], "--no-quiet", *words[at:]]
    said = await _git(repository, "-c", "core.quotePath=true", "clean", *dry)
    return [_itself(folder / _unquoted(name)) for name in re.findall(r"(?m)^Would remove (.+)$", said)]


def _unquoted(name: str) -> str:
    """A name without the C quoting that git gives an unusual one."""
    if not name.startswith('"'):
        return name
    return os.fsdecode(name[1:-1].encode().decode("unicode_escape").encode("latin-1"))


async def _tracked(repository: Repository, call: Command, folder: Path) -> list[Path]:
    """The tracked files that the call's words match."""
    words = [text for word in _operands(call) for text in _expanded(word, str(folder))]
    names = await _git(repository, "ls-files", "-z", "--", *words) if words else ""
    return [Path(os.path.normpath(folder / name)) for name in names.split("\0")[:-1]]


async def _uncommitted(repository: Repository, context: RunContext, untracked: bool) -> list[Path]:
    """The changed files of the whole repository."""
    top = repository.top.resolve()
    whole = await _repository(top, context) if repository.prefix else repository
    entries = (await whole.status(every_file=True))[1] if whole else []
    paths = [top / entry.path for entry in entries if untracked or entry.code != "??"]
    return [path for path in paths if os.path.islink(path) or not os.path.isdir(path)]
