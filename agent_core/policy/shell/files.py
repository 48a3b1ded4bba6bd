"""Checks the files that a command names or redirects to, and those that it opens unnamed, as `grep -r` does."""

import glob
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import chain, islice, takewhile
from pathlib import Path

from jace.agent_core.errors import ToolError
from jace.agent_core.policy.findings import Findings
from jace.agent_core.policy.path_guard import BadPath, Place, locate
from jace.agent_core.policy.rules import WRITES, Rule
from jace.agent_core.policy.shell import programs
from jace.agent_core.policy.shell.line import Command, Word
from jace.agent_core.policy.shell.proof import ReadOnlyProof
from jace.agent_core.policy.shell.words import MAX_PATTERN
from jace.agent_core.policy.shell.wrappers import INTERPRETER
from jace.agent_core.secrets.files import is_secret_name
from jace.agent_core.text.language import Message, marked
from jace.agent_core.workspace.files import is_bashs_own, may_be_inside, native_path
from jace.agent_core.workspace.git import GitSettings, git_output
from jace.agent_core.workspace.search import find_ripgrep
from jace.agent_core.workspace.walk import folders_below

# Past these sizes it is quicker to ask than to go on looking.
_MAX_MATCHES = 1_000
_MAX_FILES = 20_000
_STREAMS = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"}
_NARROW = marked("Use grep_code, which leaves such files out, or search less, as with --include or --exclude-dir.")
_CHANGES_TREES = ("rm", "mv", "chmod", "chown", "git")
_SECONDS = 10
_RG_WIDENS = ("u.gt", "hidden", "unrestricted", "glob", "iglob", "type")
_FIND_UNCLEAR = r"-([HLPD]|O\d|-|follow|files0-from|execdir|okdir|printf|ls)"
_ONLY_NAMES = ("--name-status", "-z", "--no-ext-diff", "--no-textconv", "--no-color")
_OTHER_FORMAT = re.compile(
    r"-s|--(no-patch|quiet|exit-code|check|name-\w+|graph|oneline|(format|pretty|relative)(=.*)?)"
)


class FileCheck:
    """Checks the files of one command, and records the results in `found`."""

    def __init__(self, command: Command, found: Findings, proof: ReadOnlyProof) -> None:
        self._command, self._found, self._guard, self._proof = command, found, found.guard, proof

    def operands(self) -> bool:
        """Check the files that it names. Returns whether all are plainly inside the project or an added folder."""
        command, found = self._command, self._found
        shows, read_denials = programs.shows_content(command), found.file_denials(writes=False)
        named = self._places(programs.named_files(command), read_denials if shows else [], every=True)
        for place in named if shows else ():
            # What another program is given may only look like a secret's name, or be a file that it will make.
            if programs.only_reads(command) or os.path.lexists(place.real) or not self._guard.is_secret(place):
                found.use(place, writes=False)
        for place in self._places(self._mentioned_secrets(), []):
            if place.real.exists():
                found.use(place, writes=False)
        if programs.may_write_anywhere(command):
            # The folder itself is mostly named in order to leave it out.
            for place in named:
                found.protect(place, itself=False)
        write_denials = found.file_denials(writes=True)
        written = programs.written_files(command)
        for place in self._places(written, write_denials, every=written == command.operands):
            found.use(place, writes=True)
            if not place.real.is_dir() and command.program not in ("rm", "mkdir"):
                found.written.append(place.real)
            if (
                command.program == "rm"
                and command.has("rR", "recursive")
                and may_be_inside(self._guard.root, place.real)
            ):
                found.must_ask = Message("The command would delete the whole project, with any .git in it.")
            if write_denials and command.program in _CHANGES_TREES:
                self._search(place, write_denials, prints=False)
        for place in self._places(programs.replaced_folders(command), []):
            found.protect_autorun(place, below=True)
            if command.program != "rm":
                found.written.append(place.real)
        here = self._places([Word(".")], [])
        contained = True
        if programs.searches_folders(command) and command.program == "git":
            self._git_content(read_denials)
        elif programs.searches_folders(command):
            searched = {*named, *(here if self._searches_here() else ())}
            contained = all([self._search(place, read_denials, prints=True) for place in searched])  # noqa: C419
        if not all(map(self._guard.readable, named + here)):
            found.explain(Message("The command reaches outside the project."))
            return False
        return contained

    def redirects(self) -> bool:
        """Check its redirects. Returns whether it writes a file."""
        found = self._found
        redirects = [redirect for redirect in self._command.redirects if redirect.target.text not in _STREAMS]
        for redirect in redirects:
            for place in self._places([redirect.target], found.file_denials(writes=redirect.writes), sure=True):
                found.use(place, writes=redirect.writes)
                name = self._guard.show(place.real)
                if redirect.writes:
                    found.written.append(place.real)
                    if os.path.isfile(place.real) and place.real.stat().st_nlink > 1:  # noqa: PTH113
                        found.unsure(
                            Message("{name} is a hard link, so the command would change another file too.", name=name)
                        )
                if not (self._guard.folder_of(place) if redirect.writes else self._guard.readable(place)):
                    found.unsure(Message("The command redirects to or from {name}, outside the project.", name=name))
                elif redirect.writes and not found.first_match(found.rules.of("allow", *WRITES), place):
                    found.explain(Message("The command writes to {name}.", name=name))
                    found.needs.append(f"{WRITES[1]}({name})")
                    if name != name.strip() or name.startswith("~") or not set(name).isdisjoint("\\*?"):
                        found.unsure(Message("No rule can name this file."))
        return any(redirect.writes for redirect in redirects)

    def _mentioned_secrets(self) -> list[Word]:
        """Names inside a script that is part of the line, or that `find` hands to a program."""
        command = self._command
        runs_text = INTERPRETER.fullmatch(command.program) or command.program.endswith("awk")
        if not (runs_text or (command.program == "find" and not programs.only_reads(command))):
            return []
        names = re.findall(r"[\w./-]+", " ".join([*command.arguments, command.script or ""]))
        return [Word(name) for name in set(names) if is_secret_name(name.rpartition("/")[2])]

    def _searches_here(self) -> bool:
        command = self._command
        if command.piped and command.program == "rg":
            return False
        if len(command.operands) < 2 or command.has("ef", "regexp", "file"):
            return True
        # An option's value looks like an operand, so only a last word that exists shows that it has a path.
        before, last = command.words[-2:]
        return before.text.startswith("-") or not any(place.real.exists() for place in self._places([last], []))

    def _places(
        self, words: Iterable[Word], denials: list[Rule], *, sure: bool = False, every: bool = False
    ) -> list[Place]:
        """Where the words lead from each folder that the command may run in.

        `sure` says that they are paths, and `every` that they were not picked by their position in the command.
        """
        command, found = self._command, self._found
        places = []
        for word in words:
            unplaced = None in command.folders or (is_bashs_own(word.text) and word.text not in _STREAMS)
            if denials and (unplaced or not self._is_checked(word, denials, every)):
                found.must_ask = Message(
                    "Once the shell has expanded it, {word} may fall under {rule}.",
                    word=word.text,
                    rule=denials[0].text,
                )
            for folder in () if word.text in _STREAMS else command.folders:
                try:
                    places += self._matches(word, Path(folder or self._guard.root))
                except (BadPath, OSError, ValueError):
                    # A long message is no path, but a loop of links hides where a path leads.
                    if sure or programs.only_reads(command):
                        found.unsure(Message("It is unclear where {text} leads.", text=word.text[:60]))
        return places

    def _is_checked(self, word: Word, denials: list[Rule], every: bool) -> bool:
        """Whether the word surely stands for no denied file beyond those that its text shows."""
        if not word.found_by:
            return word.known or (word.listed and every)
        for folder in self._command.folders:
            files = found_by(word.found_by, Path(folder)) if folder else None
            if files is None or word.found_by.folders != self._command.folders:
                return False
            for number, file in enumerate(files):
                place = Place(Path(os.path.normpath(file)), Path(os.path.realpath(file)))
                if number == _MAX_FILES or self._found.first_match(denials, place):
                    return False
        return True

    def _matches(self, word: Word, folder: Path) -> list[Place]:
        if is_bashs_own(word.text):
            raise ValueError(word.text)
        expands = word.glob and len(word.text) <= MAX_PATTERN
        pattern = native_path(word.text)
        names = list(islice(glob.iglob(pattern, root_dir=folder), _MAX_MATCHES)) if expands else []  # noqa: PTH207
        if len(names) == _MAX_MATCHES or any(name.startswith("-") for name in names):
            self._found.unsure(
                Message("{text} matches very many files, or one whose name looks like an option.", text=word.text)
            )
        # The shell's own `~` is expanded by now, so any other is part of a name.
        return [locate(f"./{name}" if name.startswith("~") else name, folder) for name in names or [word.text]]

    def _search(self, folder: Place, denials: list[Rule], *, prints: bool) -> bool:
        """Look for denied files in a folder. Returns whether all that it would reach is inside."""
        command, found, show = self._command, self._found, self._guard.show
        follows_links = command.program == "diff" or (prints and command.has("RL", "dereference-recursive", "follow"))
        wanted = denials or command.program == "diff"
        for number, file in enumerate(self._files_below(folder.real) if wanted else ()):
            if number == _MAX_FILES:
                why = Message(
                    "{path} has too many files to check what the command would reach.", path=show(folder.real)
                )
                found.explain(why)
                if denials and prints:
                    found.restrict(denials[0], Message.joined(" ", [why, Message(_NARROW)]))
                found.must_ask = why if denials else found.must_ask
                return False
            linked = follows_links and file.is_symlink()
            if rule := found.first_match(denials, Place(file, Path(os.path.realpath(file)) if linked else file)):
                if prints:
                    found.restrict(
                        rule,
                        Message("The command would read {path}. {advice}", path=show(file), advice=Message(_NARROW)),
                    )
                found.must_ask = Message(
                    "The command may reach {path}, which falls under the rule {text}.", path=show(file), text=rule.text
                )
                if rule.kind == "deny":
                    return False
            if linked and command.program == "diff":
                found.explain(Message("The command would follow the link {path}.", path=show(file)))
                return False
        return True

    def _files_below(self, folder: Path) -> Iterable[Path]:
        command, root = self._command, self._guard.root
        subcommand, *paths = [text for text in command.arguments if text != "--"] or [""]
        # With neither options nor a commit, these change only the files that differ from the index.
        restores = command.program == "git" and subcommand in ("checkout", "restore") and len(paths) == 1
        if restores and folder.is_dir() and not self._found.written:
            with suppress(ToolError):
                changed = tracked(self._proof.git_settings(folder), root, "--modified")
                return [file for file in changed if file.is_relative_to(folder)]
        return reached(folder, command, root, self._proof.environ)

    def _git_content(self, denials: list[Rule]) -> None:
        command, found = self._command, self._found
        for start in filter(None, command.folders if denials else ()):
            if not (folder := programs.git_folder(command, Path(start))).is_dir():
                continue
            try:
                files = shown_by_git(command, folder, self._proof.git_settings(folder), self._guard.root)
            except ToolError as error:
                found.must_ask = Message(
                    "The command may print a file that falls under {text}. {error}", text=denials[0].text, error=error
                )
                files = []
                with suppress(ToolError):
                    files = tracked(self._proof.git_settings(folder), self._guard.root)
            if files is None:
                found.restrict(
                    denials[0], Message("Content that is named by its hash cannot be checked. Write COMMIT:PATH.")
                )
            for file in files or ():
                if rule := found.first_match(denials, Place(file, file)):
                    found.restrict(
                        rule,
                        Message(
                            "git may print {path}. Use git_diff, or a plain git command with the other paths after --.",
                            path=self._guard.show(file),
                        ),
                    )


def reached(folder: Path, command: Command, root: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    """The files below a folder that the command may open. Where its options are unclear, all of them."""
    plain = not (command.has(*_RG_WIDENS) or command.has_argument("--(no-)?(ignore|require)(?!-case).*"))
    plain &= not (command.environment or environ.get("RIPGREP_CONFIG_PATH"))
    if command.program == "rg" and plain and (ripgrep := find_ripgrep(environ, root)):
        # Only ripgrep knows all of its ignore files, any of which can also bring a hidden file back.
        with suppress(OSError, ValueError, subprocess.TimeoutExpired):
            asked = [ripgrep, "--files", "--null", "--", str(folder)]
            listed = subprocess.run(asked, env=environ, capture_output=True, timeout=_SECONDS, check=False).stdout
            return map(Path, os.fsdecode(listed).split("\0")[:-1])
    greps = "grep" in command.program and "--" not in command.arguments
    skipped = [".git", *command.values("--exclude-dir")] if greps else [".git"]
    wanted = _wanted_names(command)
    unwanted = command.values("--exclude") if greps and not command.has("", "include") else []
    return (
        folder.joinpath(*parts)
        for parts in _below(folder, skipped)
        if any(fnmatchcase(parts[-1], pattern) for pattern in wanted)
        and not any(fnmatchcase(parts[-1], pattern) for pattern in unwanted)
    )


def found_by(find: Command, folder: Path) -> Iterator[Path] | None:
    """Every file that `find` may give, or that lies in a folder which it may give. `None` if that is unclear."""
    if not find.known or any(word.glob for word in find.words) or find.has_argument(_FIND_UNCLEAR):
        return None
    starts = list(takewhile(lambda text: not text.startswith(("-", "(", "!")), find.arguments)) or ["."]
    if any(map(is_bashs_own, starts)):
        return None
    tests = list(takewhile(lambda text: text not in ("-exec", "-ok", "-print", "-print0"), find.arguments))
    either = find.has_argument(r"-or?|,|\(")
    names = [
        name
        for before, test, name in zip(["", *tests], tests, tests[1:], strict=False)
        if test == "-name" and before not in ("!", "-not") and not either and set(name).isdisjoint("[\\")
    ]
    return (
        folder.joinpath(native_path(start), *parts)
        for start in starts
        for parts in chain([()], _below(folder / native_path(start), []))
        if all(any(fnmatchcase(part, name) for part in (Path(start).name or ".", *parts)) for name in names)
    )


def shown_by_git(command: Command, folder: Path, git: GitSettings, root: Path) -> list[Path] | None:
    """The files whose content git would print, from any commit. `None` if it is given content by its hash.

    Raises `ToolError` where git cannot be asked.
    """
    subcommand, *words = programs.git_call(command)
    if not programs.only_reads(command) or command.has_argument("--(remerge|diff-merges|submodule|recurse|batch).*"):
        raise ToolError("git cannot list the files for these options.")
    if any(
        "diff" in setting.value or setting.value[:1] == "r" for setting in git.named(r"\w+\.(submodule|diffmerges)")
    ):
        raise ToolError("git cannot list the files with its settings for submodules and merges.")
    inert = git.inert_environment(root)

    def ask(*arguments: str, stdin: str = "") -> list[str]:
        # A command that git rejects prints nothing either.
        own = ["-c", "diff.relative=false", "-c", "log.showSignature=false", "-c", "format.pretty=tformat:"]
        output = git_output(git.git, [*own, *arguments], folder, inert, stdin=os.fsencode(stdin), fine=(0, 1, 128, 129))
        return re.split(r"[\0\n]", os.fsdecode(output))

    before = list(takewhile(lambda word: word != "--", words))
    operands = [word for word in before if not word.startswith("-") and "\n" not in word]
    kinds = dict(zip(operands, ask("cat-file", "--batch-check=%(objecttype)", stdin="\n".join(operands)), strict=False))
    objects = [word for word, kind in kinds.items() if kind in ("blob", "tree")]
    if any(":" not in word and "^{tree}" not in word for word in objects):
        return None
    paths = [re.sub(r"^(:\d:|[^:{]*(\{.*?\}[^:{]*)*:)", "", word) for word in objects if ":" in word]
    starts = [(folder if path.startswith(("./", "../")) else git.folder) / path for path in paths]
    commits = [word for word, kind in kinds.items() if kind in ("commit", "tag")]
    if subcommand == "grep":
        # The first operand is the pattern, and one after an option may be its value.
        limits = words[len(before) + 1 :] or [
            word for word in operands[1:][-1:] if (folder / word).exists() and not words[-2].startswith("-")
        ]
        trees = [[f"--with-tree={word}"] for word in (*commits, *objects)] or [[]]
        names = [name for tree in trees for name in ask("ls-files", "-z", "--full-name", *tree, "--", *limits)]
    elif subcommand == "status":
        names = ask("diff", *_ONLY_NAMES, "--cached") + ask("diff", *_ONLY_NAMES)
    elif subcommand in ("blame", "cat-file") or (subcommand == "show" and operands and operands == objects):
        names = []
    elif command.has_argument("-L.*"):
        names = [word.rpartition(":")[2] for word in words]
        starts.append(folder)
    else:
        names = ask(subcommand, *_ONLY_NAMES, *(word for word in words if not _OTHER_FORMAT.fullmatch(word)))
    found = [*starts, *(start / name for start in (git.folder, *starts) for name in set(names) if name)]
    return [Path(os.path.normpath(path)) for path in found]


def tracked(git: GitSettings, root: Path, *options: str) -> list[Path]:
    listed = git_output(git.git, ["ls-files", "-z", *options], git.folder, git.inert_environment(root), fine=(0, 128))
    return [git.folder / name for name in os.fsdecode(listed).split("\0")[:-1]]


def _wanted_names(command: Command) -> list[str]:
    patterns = []
    if command.program == "rg" and not command.has("t", "type", "iglob"):
        patterns = command.values("-g", "--glob")
    elif "grep" in command.program and not command.has_argument("--exclude(-from)?(=.*)?"):
        patterns = command.values("--include")
    plain = all(set(pattern).isdisjoint("!/{[\\") for pattern in patterns) and "--" not in command.arguments
    return patterns if patterns and plain else ["*"]


def _below(folder: Path, skipped: list[str]) -> Iterator[tuple[str, ...]]:
    for parent, folders, files in folders_below(folder):
        folders[:] = [name for name in folders if not any(fnmatchcase(name, pattern) for pattern in skipped)]
        above = Path(parent).relative_to(folder).parts
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from ((*above, name) for name in (*files, *links))
