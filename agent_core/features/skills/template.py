"""Fills in the text of a skill or a command: its arguments, its variables and the output of the commands in it."""

import asyncio
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jace.agent_core.errors import ToolError
from jace.agent_core.features.skills.library import Item
from jace.agent_core.settings.project_top import is_repository
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.executor import Executor

if TYPE_CHECKING:
    from tree_sitter import Node

_COMMAND_OR_CODE = re.compile(
    r"^[ \t]*(?P<fence>`{3,})![ \t]*\n(?P<block>(?s:(?!```!).)*?)^[ \t]*(?P=fence)`*[ \t]*$"
    r"|(?<![\w`=])!`(?P<line>[^`\n]+)`"
    # A `!` inside a code span, as in `#!` or `if !`, starts no command.
    r"|(?<!`)(?P<ticks>`{1,2})(?!`)[^\n]+?(?<!`)(?P=ticks)(?!`)",
    re.MULTILINE,
)
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|“([^”]*)”|(\S+)""")
_STAND_IN = "JACEVALUE"
_QUOTES = {"word": "", "string_content": '"', "raw_string": "'"}
"""By the grammar's name for a place in a command, the quote that is open there."""
_NO_QUOTING = ("heredoc_body", "arithmetic_expansion", "expansion", "subscript")
_ANSWER_WITH_1 = ("grep", "egrep", "fgrep", "rg", "find", "diff", "test", "[")
"""Programs whose exit code 1 is an answer, such as "no match". So is that of `git diff` and `git grep`."""


async def filled(item: Item, arguments: str, executor: Executor, context: RunContext, session_id: str) -> str:
    """Fill in a skill's or command's text. Raises `ToolError` if one of its commands is refused or fails."""

    async def shell(line: str) -> str:
        attempt, result = await executor.call("command", "execute_command", {"command": line})
        name, command = item.name, one_line(line)
        if attempt.started is None:
            why = (attempt.decision and attempt.decision.reason) or Message.both(result.text, result.local_text)
            raise ToolError(
                "{name} was not loaded, since its command `{command}` did not run. {why}",
                name=name,
                command=command,
                why=why,
            )
        exited_with_1 = result.display is not None and result.display.exit_code == 1
        if result.failed and not (exited_with_1 and _answers_with_1(line, context.workspace.root)):
            raise ToolError(
                "{name} was not loaded, since its command `{command}` failed. "
                "If it may fail, end it with `|| true` in {path}.\n{output}",
                name=name,
                command=command,
                path=item.path,
                output=result.text.rstrip(),
            )
        return result.text.rstrip()

    values = {
        "SKILL_DIR": str(item.folder),
        "PROJECT_DIR": str(_project(context)),
        "SESSION_ID": session_id,
        "EFFORT": context.endpoint.effort if context.endpoint else "auto",
    }
    variables = {f"{agent}_{name}": value for agent in ("CLAUDE", "JACE") for name, value in values.items()}
    template = await asyncio.to_thread(item.body)
    return (await fill(template, arguments, shell, item.first_argument, item.arguments, variables)).strip()


async def fill(
    template: str,
    arguments: str,
    shell: Callable[[str], Awaitable[str]],
    first: int = 0,
    names: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
) -> str:
    """Fill in a template in one pass, so that no argument or output is taken for a placeholder or a command.

    Arguments that the text has no place for are appended.
    """
    placeholders = _Placeholders(arguments, first, names, variables or {})
    # Every command is made before the first one runs, since making one may fail.
    pieces, done = [], 0
    for match in _COMMAND_OR_CODE.finditer(template):
        if not match["ticks"]:
            command = placeholders.in_command((match["line"] or match["block"]).strip())
            pieces.append((placeholders.in_text(template[done : match.start()]), command))
            done = match.end()
    pieces.append((placeholders.in_text(template[done:]), ""))
    text = "".join([before + (await shell(command) if command else "") for before, command in pieces])
    return text if placeholders.placed or not arguments else f"{text}\n\n{arguments}".lstrip()


class _Placeholders:
    def __init__(self, arguments: str, first: int, names: Sequence[str], variables: Mapping[str, str]) -> None:
        self.placed = False
        """Whether any placeholder has taken an argument."""
        self._arguments, self._first, self._names, self._variables = arguments, first, names, variables
        self._words = ["".join(groups) for groups in _WORD.findall(arguments)]
        name, variable = _any_of(names), _any_of(list(variables))
        self._pattern = re.compile(
            rf"(?P<escaped>\\\$(?=ARGUMENTS|\d|{name}))|\$\{{(?P<braced>{variable})\}}|\$(?P<bare>{variable})"
            rf"|\$ARGUMENTS(?:\[(?P<index>\d{{1,2}})\])?|\$(?P<name>{name})"
            # $100, $1.50 and $1,000 are prices.
            r"|\$(?P<short>\d)(?![.,]?\d)"
        )

    def in_text(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            if match["bare"] or (values := self._values(match)) is None:
                return match[0].removeprefix("\\")
            return self._arguments if match[0] == "$ARGUMENTS" else "".join(values)

        return self._pattern.sub(value, text)

    def in_command(self, command: str) -> str:
        """Fill in a command, quoting each value for its place, which the shell's grammar tells from a stand-in word."""
        draft, done = "", 0
        places: list[tuple[int, str, list[str]]] = []
        for match in self._pattern.finditer(command):
            if (values := self._values(match)) is not None:
                draft += command[done : match.start()]
                places.append((len(draft), match[0], values))
                draft, done = draft + _STAND_IN, match.end()
        line = draft = draft + command[done:]
        for start, written, values in reversed(places):
            if (quoted := _quoted(values, draft, start)) is None:
                raise ToolError(
                    "The command `{command}` was not run: {written} stands where its value could be taken for code. "
                    'Give one plain word, or start the command with NAME={written}; and write "$NAME" in that place.',
                    command=one_line(command),
                    written=written,
                )
            line = line[:start] + quoted + line[start + len(_STAND_IN) :]
        return line

    def _values(self, match: re.Match[str]) -> list[str] | None:
        """A placeholder's values, or `None` for what is no placeholder after all, such as the price $5."""
        if variable := match["braced"] or match["bare"]:
            return [self._variables[variable]]
        number = match["index"] or match["short"]
        position = self._names.index(match["name"]) if match["name"] else int(number or self._first) - self._first
        if match["escaped"] or (match["short"] and not 0 <= position < len(self._words)):
            return None
        self.placed = True
        return self._words[position : position + 1] if number or match["name"] else self._words


def _any_of(names: Sequence[str]) -> str:
    longest_first = sorted(names, key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, longest_first))})(?![A-Za-z0-9_])" if names else "(?!)"


def _quoted(values: list[str], command: str, start: int) -> str | None:
    """The values as they must be written at `start`. `None` where no quoting would keep them text."""
    import tree_sitter
    import tree_sitter_bash

    root = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language())).parse(_bytes(command)).root_node
    offset = len(_bytes(command[:start]))
    node = root.descendant_for_byte_range(offset, offset + len(_STAND_IN))
    plain = " ".join(values) if all(shlex.quote(value) == value for value in values) else None
    if node and node.type == "comment":
        return ""
    if not node or root.has_error or node.type not in _QUOTES or command[:start].endswith("\\") or _unquotable(node):
        return plain if len(values) < 2 or (node and node.type == "heredoc_body") else None
    if (quote := _QUOTES[node.type]) and plain is not None:
        return plain
    # After `NAME=`, a second word would be a program to run.
    if quote or _is_assigned(node):
        return quote + shlex.quote(" ".join(values)) + quote
    return shlex.join(values)


def _is_assigned(node: "Node") -> bool:
    parent = node.parent
    return parent is not None and (
        _is_assigned(parent) if parent.type == "concatenation" else parent.type == "variable_assignment"
    )


def _unquotable(node: "Node | None") -> bool:
    while node:
        if node.type in _NO_QUOTING or (node.child_count and node.children[0].type in ("`", "((")):
            return True
        node = node.parent
    return False


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _answers_with_1(line: str, folder: Path) -> bool:
    from jace.agent_core.policy.shell.parser import parse

    return any(
        last.program in _ANSWER_WITH_1 or (last.program == "git" and last.arguments[:1] in (["diff"], ["grep"]))
        for last in parse(line, folder).commands[-1:]
    )


def _project(context: RunContext) -> Path:
    """The project's top or, for an agent in a worktree, the worktree's."""
    root = context.workspace.root
    if root == context.config.root:
        return context.config.project
    return next(filter(is_repository, (root, *root.parents)), root)
