"""Checks each command and redirect of a line against the guard, the fence and the rules."""

import glob
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from jace.agent_core.policy import programs
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.command_guard import refusal
from jace.agent_core.policy.fence import BadPath, Fence, Place, is_secret_name, locate
from jace.agent_core.policy.findings import Findings, file_denials
from jace.agent_core.policy.line import Command, Word, spell
from jace.agent_core.policy.rule_book import RuleBook
from jace.agent_core.policy.rules import SHELL, WRITES, Rule
from jace.agent_core.policy.shell import parse
from jace.agent_core.policy.suggestions import command_rule, exact_rule

# Judging holds up the event loop, so past these sizes it stops looking and asks.
_MAX_MATCHES = 1_000
_MAX_ENTRIES = 20_000
_STREAMS = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"}


def check_command(action: Action, fence: Fence, book: RuleBook) -> Findings:
    if "\0" in action.command:
        return Findings(refusal="The command has a NUL character. Give it without one.")
    line = parse(action.command, fence.root)
    if reason := refusal(line):
        return Findings(
            refusal=f"The command guard refuses this in every mode: {reason}. "
            "Find another way, or ask the user to run it themselves."
        )
    check = _Check(action.tool, fence, book)
    found, text = check.found, action.command.strip()
    found.denied_by = next((rule for rule in check.denials if rule.matches_text(text)), None)
    for command in line.commands:
        check.command(command)
    if line.doubt:
        check.unsure(f"The command line is not fully understood: {line.doubt}.")
        if check.denials or check.write_denials:
            found.must_ask = f"The command line cannot be checked against the deny rules: {line.doubt}."
    if not found.only_reads or found.needs:
        whole = (rule for rule in check.allows if rule.pattern in (None, "*") or rule.is_exactly(text))
        if rule := next(whole, None):
            found.allowed_by, found.needs = rule, []
        elif check.whole_line:
            found.needs = [exact_rule(text) if text else action.tool]
    return found


class _Check:
    def __init__(self, tool: str, fence: Fence, book: RuleBook) -> None:
        self.fence, self.book = fence, book
        self.allows = book.of("allow", tool, SHELL)
        self.denials = book.of("deny", tool, SHELL)
        self.read_denials = file_denials(book, writes=False)
        self.write_denials = file_denials(book, writes=True)
        self.found = Findings(only_reads=True)
        self.whole_line = False
        """No rule for one of its commands could allow it."""

    def unsure(self, why: str) -> None:
        self.whole_line, self.found.only_reads = True, False
        self.found.why = self.found.why or why

    def command(self, command: Command) -> None:
        found = self.found
        self.check_denials(command)
        if not command.known:
            self.unsure("The command line has words that only the shell can work out.")
        elif command.environment and not command.words:
            self.unsure("The command line sets a variable for the commands after it.")
        contained = self.check_files(command)
        written = self.check_redirects(command)
        if not command.words or command.transparent:
            if written and not command.words:
                self.unsure("The command line writes a file.")
            return
        reads = programs.only_reads(command) and not written
        found.only_reads &= reads
        if reads and contained:
            return
        if rule := next((rule for rule in self.allows if rule.matches_text(command.text)), None):
            found.allowed_by = rule
        elif command.script is not None and not programs.only_reads(command):
            self.unsure("The command takes its input from a here-document.")
        else:
            found.needs.append(command_rule(command))

    def check_denials(self, command: Command) -> None:
        words = [command.program, *command.arguments]
        spellings = {command.text, spell([command.name, *command.arguments]), spell(words), " ".join(words)}
        denials = self.denials
        if command.program == "git":
            call = programs.git_call(command)
            spellings.add(spell(["git", *call]))
            if call[:1] == ["commit"]:
                denials = denials + [rule for rule in self.book.of("deny", "git_commit") if not rule.pattern]
        for rule in denials:
            if any(map(rule.matches_text, spellings)):
                self.found.denied_by = rule
            elif not all(word.known for word in command.words) and _could_match(rule, command):
                self.found.must_ask = f"Once the shell has expanded it, the command may fall under {rule.text}."

    def check_files(self, command: Command) -> bool:
        """Returns whether all that it names is plainly inside the fence."""
        shows = programs.shows_content(command)
        words = programs.named_files(command)
        named = self.places(command, words, self.read_denials if shows else [])
        for place in named if shows else ():
            self.use(place, writes=False)
        for place in self.places(command, programs.written_files(command), self.write_denials):
            self.use(place, writes=True)
            if self.write_denials and command.program in ("rm", "mv", "chmod", "chown", "git"):
                self.search(place, command, self.write_denials)
        here = self.places(command, [Word(".")], [])
        contained = all(map(self.fence.readable, named + here))
        if not contained:
            self.found.why = self.found.why or "The command reaches outside the project."
        elif programs.searches_folders(command):
            # An option's value looks like an operand, so only a last word that exists shows that it has a path.
            last = self.places(command, command.words[-1:], []) if command.words[-1] in words else []
            has_path = command.program != "git" and len(command.operands) > 1 and any(p.real.exists() for p in last)
            has_path &= not (command.words[-2:][0].text.startswith("-") or command.has("ef", "regexp", "file"))
            folders = {*named, *(() if has_path or (command.piped and command.program == "rg") else here)}
            contained = all([self.search(place, command, self.read_denials) for place in folders])  # noqa: C419
        return contained

    def check_redirects(self, command: Command) -> bool:
        """Returns whether it writes a file."""
        written = False
        for redirect in command.redirects:
            if redirect.target.text in _STREAMS:
                continue
            written |= redirect.writes
            denials = self.write_denials if redirect.writes else self.read_denials
            for place in self.places(command, [redirect.target], denials):
                self.use(place, writes=redirect.writes)
                name = self.fence.show(place.real)
                if not (self.fence.folder_of(place) if redirect.writes else self.fence.readable(place)):
                    self.unsure(f"The command redirects to or from {name}, outside the project.")
                elif redirect.writes:
                    self.found.only_reads = False
                    if not self.first_match(self.book.of("allow", *WRITES), place):
                        self.found.needs.append(f"{WRITES[1]}({name})")
                        self.found.why = self.found.why or f"The command writes to {name}."
                        self.whole_line |= name != name.strip() or name.startswith("~") or bool({*"\\*?"} & {*name})
        return written

    def use(self, place: Place, *, writes: bool) -> None:
        self.found.note_place(place, self.fence, reads=not writes or place.real.exists(), writes=writes)
        if rule := self.first_match(self.write_denials if writes else self.read_denials, place):
            self.found.denied_by = rule

    def first_match(self, rules: list[Rule], place: Place) -> Rule | None:
        return next((rule for rule in rules if rule.matches_path(place, self.fence.root)), None)

    def places(self, command: Command, words: Iterable[Word], denials: list[Rule]) -> list[Place]:
        """Where the words lead from each folder that the command may run in, with globs expanded."""
        places = []
        for word in words:
            if denials and (not word.known or None in command.folders):
                self.found.must_ask = f"Once the shell has expanded it, {word.text} may fall under {denials[0].text}."
            if word.text in _STREAMS:
                continue
            for folder in command.folders:
                base = Path(folder or self.fence.root)
                try:
                    names = list(islice(glob.iglob(word.text, root_dir=base), _MAX_MATCHES)) if word.glob else []
                    if len(names) == _MAX_MATCHES or any(name.startswith("-") for name in names):
                        self.unsure(f"{word.text} matches very many files, or one whose name looks like an option.")
                    # The shell's own `~` is expanded by now, so any other is part of a name.
                    places += [locate(f"./{n}" if n.startswith("~") else n, base) for n in names or [word.text]]
                except (BadPath, OSError, ValueError):
                    # A long message is no path, but a loop of links hides where a path leads.
                    if programs.only_reads(command) or any(word is r.target for r in command.redirects):
                        self.unsure(f"It is unclear where {word.text[:60]} leads.")
        return places

    def search(self, place: Place, command: Command, denials: list[Rule]) -> bool:
        """Returns whether a folder is known to hold nothing denied or secret that the command would reach."""
        if command.program == "git" and not denials:
            return True
        clean = True
        for count, entry in enumerate(_reached(place.real, command)):
            if count == _MAX_ENTRIES:
                why = f"{self.fence.show(place.real)} has too many files to check what the command would reach."
                self.found.must_ask = why if denials else self.found.must_ask
                self.found.why = self.found.why or why
                return False
            if entry is None:
                continue
            if denials and (rule := self.first_match(denials, Place(Path(entry), Path(entry)))):
                name = self.fence.show(Path(entry))
                self.found.must_ask = f"The command may reach {name}, which falls under the deny rule {rule.text}."
                return False
            if (is_secret_name(entry.name) and command.program != "git") or (
                command.program == "diff" and entry.is_symlink()
            ):
                self.found.why = f"The command may read {self.fence.show(Path(entry))}, which may hold secrets."
                clean = False
        return clean


def _could_match(rule: Rule, command: Command) -> bool:
    """Whether the rule agrees with the command as far as its words are known."""
    texts = [command.program, *command.arguments]
    for expected, word, text in zip((rule.pattern or "").split(), command.words, texts, strict=False):
        if not word.known or expected.startswith("*") or text.startswith("-"):
            return True
        if not fnmatchcase(text, expected):
            return False
    return False


def _reached(folder: Path, command: Command) -> Iterator[os.DirEntry[str] | None]:
    """Each file below a folder that the command would open, and `None` for each other entry."""
    skips_hidden = command.program == "rg" and not command.has(
        "u.gt", "hidden", "unrestricted", "glob", "iglob", "type"
    )
    options = [argument.partition("=") for argument in command.arguments] if "grep" in command.program else []
    included = [value for name, _, value in options if name == "--include"]
    if "" in included or command.has("", "exclude", "exclude-from") or "--" in command.arguments:
        included = []
    skipped = {".git", *(value for name, _, value in options if name == "--exclude-dir")}
    folders = [str(folder)]
    while folders:
        try:
            entries = list(os.scandir(folders.pop()))
        except OSError:
            continue
        for entry in entries:
            if skips_hidden and entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):
                folders += [] if entry.name in skipped else [entry.path]
                yield None
            else:
                yield entry if not included or any(fnmatchcase(entry.name, name) for name in included) else None
