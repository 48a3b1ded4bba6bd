"""The rule to offer for a command: wide enough to be useful, and no wider than what the user saw."""

import re

from jace.agent_core.policy.rules import SHELL, literal
from jace.agent_core.policy.shell.line import Command, spell
from jace.agent_core.policy.shell.programs import only_reads, written_files
from jace.agent_core.policy.shell.wrappers import INTERPRETER, SHELLS, unwrap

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


def exact_rule(text: str) -> str:
    return f"{SHELL}({literal(text.strip())})" if text.strip() else SHELL


def command_rule(command: Command) -> str:
    kept = _prefix(command)
    if not kept:
        return exact_rule(command.text)
    return f"{SHELL}({literal(spell([*command.environment, command.name, *command.arguments[: kept - 1]]))} *)"


def _prefix(command: Command) -> int:
    """How many words say what kind of command it is; none if only the whole of it does."""
    program, arguments = command.program, command.arguments
    if inner := unwrap(command).commands:
        kept = _prefix(inner[0]) if program not in ("find", "xargs") else 0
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
