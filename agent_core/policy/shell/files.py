"""Checks the files that a command names, searches and redirects to."""

import glob
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from jace.agent_core.errors import ToolError
from jace.agent_core.policy.fence import BadPath, Place, locate
from jace.agent_core.policy.findings import Findings
from jace.agent_core.policy.rules import WRITES, Rule
from jace.agent_core.policy.shell import programs
from jace.agent_core.policy.shell.line import Command, Word
from jace.agent_core.policy.shell.proof import Proof
from jace.agent_core.policy.shell.reach import found_by, reached, shown_by_git, tracked
from jace.agent_core.policy.shell.words import MAX_PATTERN
from jace.agent_core.policy.shell.wrappers import INTERPRETER
from jace.agent_core.secrets.files import is_secret_name

# Past these sizes it is quicker to ask than to go on looking.
_MAX_MATCHES = 1_000
_MAX_FILES = 20_000
_STREAMS = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"}
_NARROW = "Use grep_code, which leaves such files out, or search less, as with --include or --exclude-dir."
_CHANGES_TREES = ("rm", "mv", "chmod", "chown", "git")


class FileCheck:
    def __init__(self, command: Command, found: Findings, proof: Proof) -> None:
        self._command, self._found, self._fence, self._proof = command, found, found.fence, proof

    def operands(self) -> bool:
        """Returns whether all that it names is plainly inside the fence."""
        command, found = self._command, self._found
        shows, read_denials = programs.shows_content(command), found.file_denials(writes=False)
        named = self._places(programs.named_files(command), read_denials if shows else [], every=True)
        for place in named if shows else ():
            # What another program is given may only look like a secret's name, or be a file that it will make.
            if programs.only_reads(command) or os.path.lexists(place.real) or not self._fence.is_secret(place):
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
                and self._fence.root.is_relative_to(place.real)
            ):
                found.must_ask = "The command would delete the whole project, with any .git in it."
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
        if not all(map(self._fence.readable, named + here)):
            found.explain("The command reaches outside the project.")
            return False
        return contained

    def redirects(self) -> bool:
        """Returns whether it writes a file."""
        found = self._found
        redirects = [redirect for redirect in self._command.redirects if redirect.target.text not in _STREAMS]
        for redirect in redirects:
            for place in self._places([redirect.target], found.file_denials(writes=redirect.writes), sure=True):
                found.use(place, writes=redirect.writes)
                name = self._fence.show(place.real)
                if redirect.writes:
                    found.written.append(place.real)
                    if os.path.isfile(place.real) and place.real.stat().st_nlink > 1:  # noqa: PTH113
                        found.unsure(f"{name} is a hard link, so the command would change another file too.")
                if not (self._fence.folder_of(place) if redirect.writes else self._fence.readable(place)):
                    found.unsure(f"The command redirects to or from {name}, outside the project.")
                elif redirect.writes and not found.first_match(found.book.of("allow", *WRITES), place):
                    found.explain(f"The command writes to {name}.")
                    found.needs.append(f"{WRITES[1]}({name})")
                    if name != name.strip() or name.startswith("~") or not set(name).isdisjoint("\\*?"):
                        found.unsure("No rule can name this file.")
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
            if denials and (None in command.folders or not self._is_checked(word, denials, every)):
                found.must_ask = f"Once the shell has expanded it, {word.text} may fall under {denials[0].text}."
            for folder in () if word.text in _STREAMS else command.folders:
                try:
                    places += self._matches(word, Path(folder or self._fence.root))
                except (BadPath, OSError, ValueError):
                    # A long message is no path, but a loop of links hides where a path leads.
                    if sure or programs.only_reads(command):
                        found.unsure(f"It is unclear where {word.text[:60]} leads.")
        return places

    def _is_checked(self, word: Word, denials: list[Rule], every: bool) -> bool:
        """False if the word may stand for a denied file that its text does not show."""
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
        expands = word.glob and len(word.text) <= MAX_PATTERN
        names = list(islice(glob.iglob(word.text, root_dir=folder), _MAX_MATCHES)) if expands else []  # noqa: PTH207
        if len(names) == _MAX_MATCHES or any(name.startswith("-") for name in names):
            self._found.unsure(f"{word.text} matches very many files, or one whose name looks like an option.")
        # The shell's own `~` is expanded by now, so any other is part of a name.
        return [locate(f"./{name}" if name.startswith("~") else name, folder) for name in names or [word.text]]

    def _search(self, folder: Place, denials: list[Rule], *, prints: bool) -> bool:
        """Look for denied files in a folder. Returns whether all that it would reach is inside."""
        command, found, show = self._command, self._found, self._fence.show
        follows_links = command.program == "diff" or (prints and command.has("RL", "dereference-recursive", "follow"))
        wanted = denials or command.program == "diff"
        for number, file in enumerate(self._files_below(folder.real) if wanted else ()):
            if number == _MAX_FILES:
                why = f"{show(folder.real)} has too many files to check what the command would reach."
                found.explain(why)
                if denials and prints:
                    found.restrict(denials[0], f"{why} {_NARROW}")
                found.must_ask = why if denials else found.must_ask
                return False
            linked = follows_links and file.is_symlink()
            if rule := found.first_match(denials, Place(file, Path(os.path.realpath(file)) if linked else file)):
                if prints:
                    found.restrict(rule, f"The command would read {show(file)}. {_NARROW}")
                found.must_ask = f"The command may reach {show(file)}, which falls under the rule {rule.text}."
                if rule.kind == "deny":
                    return False
            if linked and command.program == "diff":
                found.explain(f"The command would follow the link {show(file)}.")
                return False
        return True

    def _files_below(self, folder: Path) -> Iterable[Path]:
        command, root = self._command, self._fence.root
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
                files = shown_by_git(command, folder, self._proof.git_settings(folder), self._fence.root)
            except ToolError as error:
                found.must_ask = f"The command may print a file that falls under {denials[0].text}. {error}"
                files = []
                with suppress(ToolError):
                    files = tracked(self._proof.git_settings(folder), self._fence.root)
            if files is None:
                found.restrict(denials[0], "Content that is named by its hash cannot be checked. Write COMMIT:PATH.")
            for file in files or ():
                advice = "Use git_diff, or a plain git command with the other paths after --."
                if rule := found.first_match(denials, Place(file, file)):
                    found.restrict(rule, f"git may print {self._fence.show(file)}. {advice}")
