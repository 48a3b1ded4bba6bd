"""Checks each command of a line against the guard, the fence and the rules."""

import os
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from jace.agent_core.policy.action import Action, Fit
from jace.agent_core.policy.fence import BadPath
from jace.agent_core.policy.findings import COMMIT_REASON, Findings
from jace.agent_core.policy.rules import COMMIT, SHELL, Rule
from jace.agent_core.policy.shell import programs
from jace.agent_core.policy.shell.files import FileCheck
from jace.agent_core.policy.shell.guard import refusal
from jace.agent_core.policy.shell.line import Command, spell
from jace.agent_core.policy.shell.parser import parse
from jace.agent_core.policy.shell.proof import Proof
from jace.agent_core.policy.shell.suggestions import command_rule, exact_rule

_MAX_BYTES = 131_000
"""Linux takes no longer argument."""


def check_line(action: Action, found: Findings, environ: Mapping[str, str]) -> None:
    """`environ` is what the command will get."""
    if "\0" in action.command:
        found.refusal = "The command has a NUL character. Give it without one."
        return
    if len(action.command.encode(errors="replace")) > _MAX_BYTES:
        found.refusal = "The command is too long for the system. Put it in a file with write_file, and run that."
        return
    try:
        folder = found.fence.admit(action.cwd, writes=False).real if action.cwd else found.fence.root
    except BadPath as error:
        found.refusal = str(error)
        return
    line = parse(action.command, folder, {"JACE_HOME": [str(found.fence.home)]})
    if reason := refusal(line):
        found.refusal = (
            f"The command guard refuses this in every mode: {reason}. "
            "Find another way, or ask the user to run it themselves."
        )
        return
    text = action.command.strip()
    allows, denials = found.book.of("allow", action.tool, SHELL), found.book.against(action.tool, SHELL)
    found.only_reads = True
    whole = [text, *(["run_in_background:true"] if action.arguments.get("background") else [])]
    found.restrict(next((rule for rule in denials if any(map(rule.matches_text, whole))), None))
    proof = Proof(found.fence, environ, found.written)
    for command in line.commands:
        _check_denials(command, denials, found)
        _check_command(command, allows, found, proof)
    if line.doubt:
        found.unsure(f"The command line is not fully understood: {line.doubt}.")
        if denials or found.file_denials(writes=True):
            found.must_ask = f"The command line cannot be checked against the deny and ask rules: {line.doubt}."
    # A rule for this very line was given for what the line does in one folder.
    entered = "" if folder == found.fence.root else f"{spell(['cd', found.fence.show(folder)])} && "
    _check_whole(entered + text, allows, found)


def line_fits(rule: Rule, text: str, folder: Path) -> Fit:
    line = parse(text, folder)
    commands = [command for command in line.commands if not command.transparent or command.redirects]
    plain = all(
        each.known and not any(to.writes and to.target.text != os.devnull for to in each.redirects)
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
        denials = denials + [rule for rule in found.book.against(COMMIT) if not rule.pattern]
    for rule in denials:
        if any(map(rule.matches_text, spellings)):
            found.restrict(rule)
        elif _could_match(rule, command):
            found.must_ask = f"Once the shell has expanded it, the command may fall under {rule.text}."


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


def _check_command(command: Command, allows: list[Rule], found: Findings, proof: Proof) -> None:
    if not command.known:
        found.unsure("The command line has words that only the shell can work out.")
    elif command.environment and not command.words:
        found.unsure("The command line sets a variable for the commands after it.")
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
        found.unsure("The command takes its input from a here-document.")
    elif not command.by_runner:
        found.needs.append(command_rule(command))
    if programs.commits(command):
        granted = any("git" in (rule.pattern or "") for rule in matching) or found.book.of("allow", COMMIT)
        if not granted:
            found.reserved[command_rule(command)] = COMMIT_REASON


def _check_whole(text: str, allows: list[Rule], found: Findings) -> None:
    """A rule for every command, or for this very line, stands in for those that its parts lack."""
    if not (found.needs or found.reserved or found.unclear):
        return
    if rule := next((rule for rule in allows if rule.is_exactly(text)), None):
        found.allowed_by, found.needs, found.reserved = rule, [], {}
    elif rule := next((rule for rule in allows if rule.pattern in (None, "*")), None):
        found.allowed_by, found.needs = rule, []
    elif found.unclear:
        found.needs = [exact_rule(text)]
        found.reserved = {exact_rule(text): why for why in found.reserved.values()}
