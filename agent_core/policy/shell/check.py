"""Checks each command of a line against the guards and the rules, and suggests the rules that it lacks."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.policy.action import Action, Fit
from jace.agent_core.policy.findings import COMMIT_REASON, Findings
from jace.agent_core.policy.path_guard import BadPath
from jace.agent_core.policy.rules import COMMIT, SHELL, Rule, literal
from jace.agent_core.policy.shell import programs
from jace.agent_core.policy.shell.files import FileCheck
from jace.agent_core.policy.shell.guard import refusal
from jace.agent_core.policy.shell.line import Command, spell
from jace.agent_core.policy.shell.parser import parse
from jace.agent_core.policy.shell.programs import only_reads, written_files
from jace.agent_core.policy.shell.proof import ReadOnlyProof
from jace.agent_core.policy.shell.wrappers import INTERPRETER, SHELLS, unwrap
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.shell import find_shell

_MAX_BYTES = 8_000 if os.name == "nt" else 131_000
"""The longest command line that is checked. Linux takes no longer argument, and Git Bash would cut it short."""
# With other arguments these could destroy, send or run anything.
_EXACT = re.compile(
    r"rm|rmdir|mv|cp|dd|kill|pkill|killall|curl|wget|ssh|scp|rsync|nc|g?awk|sed|find|sort|rg|tar|env|xargs|source|\."
    r"|cd|pushd|psql|mysql|sqlite3|osascript|printf|test|uniq|tree|date|set|read|declare"
)
_SUBCOMMANDS = re.compile(
    r"git|gh|npm|pnpm|yarn|bun|deno|npx|bunx|uv|uvx|pip3?|pipx|poetry|pdm|pipenv|conda|cargo|go|docker|podman|kubectl"
    r"|helm|make|just|mvnw?|gradlew?|dotnet|bundle|gem|composer|brew|apt|apt-get|systemctl|terraform|aws|gcloud|az"
)
_GROUPS = {"run", "exec", "compose", "pip", "tool", "mod", "stash", "remote", "worktree", "submodule"}
_DESTRUCTIVE = {"reset", "clean", "checkout", "restore", "push", "rm", "rmi", "delete", "destroy", "drop", "prune"}
_DESTRUCTIVE |= {"clear", "config", "publish", "branch", "rebase"}
_NAME = re.compile(r"\w[\w:.@/-]*")


def check_line(action: Action, found: Findings, environ: Mapping[str, str]) -> None:
    """Record in `found` what the line would do. `environ` is what the command will get."""
    if "\0" in action.command:
        found.refusal = Message("The command has a NUL character. Give it without one.")
        return
    if len(action.command.encode(errors="replace")) > _MAX_BYTES:
        found.refusal = Message(
            "The command is too long for the system. Put it in a file with write_file, and run that."
        )
        return
    try:
        folder = found.guard.admit(action.cwd, writes=False).real if action.cwd else found.guard.root
    except BadPath as error:
        found.refusal = Message.of(error)
        return
    shell = find_shell(environ, project=found.guard.root)[0] if os.name == "nt" else ""
    line = found.line = parse(action.command, folder, {"JACE_HOME": [str(found.guard.home)]}, shell)
    if reason := refusal(line):
        found.refusal = Message(
            "The command guard refuses this in every mode: {reason}. Find another way, or ask the user to "
            "run it themselves.",
            reason=reason,
        )
        return
    text = action.command.strip()
    allows, denials = found.rules.of("allow", action.tool, SHELL), found.rules.against(action.tool, SHELL)
    found.only_reads = True
    whole = [text, *(["run_in_background:true"] if action.arguments.get("background") else [])]
    found.restrict(next((rule for rule in denials if any(map(rule.matches_text, whole))), None))
    proof = ReadOnlyProof(found.guard, environ, found.written)
    for command in line.commands:
        _check_denials(command, denials, found)
        _check_command(command, allows, found, proof)
    if line.doubt:
        found.unsure(Message("The command line is not fully understood: {doubt}.", doubt=line.doubt))
        if denials or found.file_denials(writes=True):
            found.must_ask = Message(
                "The command line cannot be checked against the deny and ask rules: {doubt}.", doubt=line.doubt
            )
    # A rule for this very line was given for what the line does in one folder.
    entered = "" if folder == found.guard.root else f"{spell(['cd', found.guard.show(folder)])} && "
    _check_whole(entered + text, allows, found)


def line_fits(rule: Rule, text: str, folder: Path) -> Fit:
    """How much of a command line the rule matches."""
    line = parse(text, folder)
    commands = [command for command in line.commands if not command.transparent or command.redirects]
    plain = all(
        each.known and not any(to.writes and to.target.text != "/dev/null" for to in each.redirects)
        for each in line.commands
    )
    if commands and plain and not line.doubt and all(rule.matches_text(command.text) for command in commands):
        return "whole"
    spellings = [text.strip(), *(each for command in line.commands for each in _spellings(command))]
    unsure = line.doubt or any(_could_match(rule, command) for command in line.commands)
    return "maybe" if unsure or any(map(rule.matches_text, spellings)) else "no"


def _spellings(command: Command) -> set[str]:
    words = [command.program, *command.arguments]
    spellings = {command.text, spell([command.name, *command.arguments]), spell(words), " ".join(words)}
    if command.program == "git":
        spellings.add(spell(["git", *programs.git_call(command)]))
    return spellings


def _check_denials(command: Command, denials: list[Rule], found: Findings) -> None:
    spellings = _spellings(command)
    if programs.commits(command):
        denials = denials + [rule for rule in found.rules.against(COMMIT) if not rule.pattern]
    for rule in denials:
        if any(map(rule.matches_text, spellings)):
            found.restrict(rule)
        elif _could_match(rule, command):
            found.must_ask = Message(
                "Once the shell has expanded it, the command may fall under {text}.", text=rule.text
            )


def _could_match(rule: Rule, command: Command) -> bool:
    """Whether some words are not known, and the rule agrees with the command as far as they are."""
    if all(word.known and not word.glob for word in command.words):
        return False
    texts = [command.program, *command.arguments]
    for expected, word, text in zip((rule.pattern or "").split(), command.words, texts, strict=False):
        if not word.known or word.glob or expected.startswith("*") or text.startswith("-"):
            return True
        if not fnmatchcase(text, expected):
            return False
    return False


def _check_command(command: Command, allows: list[Rule], found: Findings, proof: ReadOnlyProof) -> None:
    if not command.known:
        found.unsure(Message("The command line has words that only the shell can work out."))
    elif command.environment and not command.words:
        found.unsure(Message("The command line sets a variable for the commands after it."))
    reads = command.transparent or programs.only_reads(command)
    if reads and command.words and (doubt := proof.doubt(command, after_changes=not found.only_reads)):
        found.explain(doubt)
        reads, command = False, replace(command, transparent=False)
    files = FileCheck(command, found, proof)
    contained, writes = command.transparent or files.operands(), files.redirects()
    found.only_reads &= not writes
    if not command.words or command.transparent:
        return
    found.only_reads &= reads
    if reads and contained:
        return
    matching = [rule for rule in allows if rule.matches_text(command.text)]
    if matching:
        found.allowed_by = matching[0]
    elif command.script is not None and not reads:
        found.unsure(Message("The command takes its input from a here-document."))
    elif not command.by_runner:
        found.needs.append(command_rule(command))
    if programs.commits(command):
        granted = any("git" in (rule.pattern or "") for rule in matching) or found.rules.of("allow", COMMIT)
        if not granted:
            found.needs_own_rule[command_rule(command)] = Message(COMMIT_REASON)


def _check_whole(text: str, allows: list[Rule], found: Findings) -> None:
    """Apply a rule for every command, or for exactly this line, in place of the rules that its parts lack."""
    if not (found.needs or found.needs_own_rule or found.unclear):
        return
    if rule := next((rule for rule in allows if rule.is_exactly(text)), None):
        found.allowed_by, found.needs, found.needs_own_rule = rule, [], {}
    elif rule := next((rule for rule in allows if rule.pattern in (None, "*")), None):
        found.allowed_by, found.needs = rule, []
    elif found.unclear:
        found.needs = [exact_rule(text)]
        found.needs_own_rule = {exact_rule(text): why for why in found.needs_own_rule.values()}


def exact_rule(text: str) -> str:
    return f"{SHELL}({literal(text.strip())})" if text.strip() else SHELL


def command_rule(command: Command) -> str:
    """The rule to offer for a command: wide enough to be useful, and no wider than what the user saw."""
    kept = _rule_words(command)
    if not kept:
        return exact_rule(command.text)
    return f"{SHELL}({literal(spell([*command.environment, command.name, *command.arguments[: kept - 1]]))} *)"


def _rule_words(command: Command) -> int:
    """How many words say what kind of command it is; none if only the whole of it does."""
    program, arguments = command.program, command.arguments
    if inner := unwrap(command).commands:
        kept = _rule_words(inner[0]) if program not in ("find", "xargs") else 0
        return kept and len(command.words) - len(inner[0].words) + kept
    if _EXACT.fullmatch(program) or (written_files(command) and program not in ("mkdir", "touch")):
        return 0
    if only_reads(command):
        return 0
    if program in SHELLS or INTERPRETER.fullmatch(program):
        if arguments[:1] == ["-m"] and len(arguments) > 1:
            return 4 if arguments[1] == "pip" and len(arguments) > 2 else 3
        return 2 if arguments and not arguments[0].startswith("-") else 0
    if _SUBCOMMANDS.fullmatch(program):
        grouped = program in ("gh", "aws", "gcloud", "az") or (
            program not in ("cargo", "go") and _GROUPS & {*arguments[:1]}
        )
        names = arguments[: 2 if grouped else 1]
        if len(names) < (2 if grouped else 1) or not all(map(_NAME.fullmatch, names)) or _DESTRUCTIVE & {*names}:
            return 0
        return 1 + len(names)
    return 1
