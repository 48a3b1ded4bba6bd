"""Parses a command line with tree-sitter, and notes wherever bash might read it differently."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable
from functools import cache
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jace.agent_core.policy.shell.line import Command, Line, Redirect, Word
from jace.agent_core.policy.shell.words import QUOTED_TEXT, Values, guesses, is_one_word, read_word, rough_commands
from jace.agent_core.policy.shell.wrappers import SHELLS, unwrap
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.files import is_bashs_own, native_path
from jace.agent_core.workspace.shell import POSIX_SHELLS, find_shell

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Folders = frozenset[str | None]
Programs = frozenset[str]

_MAX_FOLDERS = 16
_MAX_NESTING = 12
_MAX_ROUGH = 10_000
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_CHAINS = {"list", "pipeline", "negated_command"}
_LOOPS = {"for_statement", "while_statement"}
_BLOCKS = {"program", "subshell", "compound_statement", "do_group", "if_statement", "elif_clause", "else_clause"}
_STATEMENTS = {"command", "redirected_statement", *_CHAINS, *_LOOPS, *_BLOCKS}
_ODD_CHARACTER = re.compile(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f\x7f\ufeff]")
_VARIABLE = re.compile(r"\$(\w+|[@*#?$!-]|\{\w+(:?-[\w./-]*|\[\d\])?\})")
_PLAIN_TEST = re.compile(r"""\[ ((?:[\w ./=!-]|\$[\w?]|"([\w ./$?-]|\$\{\w+\})*")*) \]""")
_FILE_TEST = re.compile(r"""\[\[ ((! )?-[defnsz] ([\w./-]+|"[\w./$-]+")) \]\]""")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=(.*)", re.DOTALL)


@cache
def _bash() -> Language:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def parse(text: str, folder: Path, values: Values | None = None, shell: str = "") -> Line:
    """The commands of a line. It never fails: what cannot be understood is the line's `doubt`.

    `shell` names what will run it, if that may differ from what this process would find.
    """
    reader = _Reader(str(folder), values or {})
    try:
        reader.read(text, reader.visited, frozenset())
    except RecursionError:
        reader.doubt(Message("it is nested too deeply"))
    if os.name == "nt" and (shell or find_shell(os.environ, project=folder)[0]) not in POSIX_SHELLS:
        reader.doubt(Message("only POSIX shell syntax is understood"))
    return reader.line


class _Reader:
    def __init__(self, folder: str, values: Values) -> None:
        self.line = Line()
        self.values = {name: [os.environ[name]] for name in ("USER", "SHELL") if name in os.environ}
        self.values |= {"HOME": [str(Path.home())], "PWD": ["."], "IFS": [" "]}
        self.values |= {name: list(texts) for name, texts in values.items()}
        self.visited: Folders = frozenset({folder})
        self.listed: set[str] = set()
        """The variables of the loops being read that can hold only what their loop lists."""
        self.source = b""
        self.nesting = 0

    def doubt(self, reason: str | Message) -> None:
        self.line.doubt = self.line.doubt or reason

    def read(self, text: str, here: Folders, piped: Programs) -> None:
        from tree_sitter import Parser

        outer, self.source = self.source, text.encode(errors="replace")
        tree = Parser(_bash()).parse(_for_grammar(self.source))
        if tree.root_node.has_error:
            self.doubt(Message("it could not be parsed"))
        if _ODD_CHARACTER.search(text):
            self.doubt(Message("it has a control character or an unusual space"))
        self.walk(tree.root_node, here, piped)
        self.source = outer
        if tree.root_node.has_error and len(text) < _MAX_ROUGH:
            # The grammar may have dropped commands that bash would run, so give the guard a rough reading too.
            for raws in rough_commands(text):
                self.add(Command(self.words(*raws), here))

    def text(self, node: Node) -> str:
        return self.between(node.start_byte, node.end_byte)

    def between(self, start: int, end: int) -> str:
        return self.source[start:end].decode(errors="replace")

    def programs_since(self, start: int) -> Programs:
        return frozenset(command.program for command in self.line.commands[start:])

    def walk(self, node: Node, here: Folders, piped: Programs, redirects: tuple[Node, ...] = ()) -> Folders:
        """Collect a statement's commands. Returns where the shell may be if it succeeds."""
        parts = [child for child in node.named_children if child.type != "comment"]
        start = len(self.line.commands)
        if node.type == "command":
            return self.simple([*node.children, *redirects], here, piped)
        test = self.text(node) if node.type == "test_command" else ""
        if plain := _PLAIN_TEST.fullmatch(test) or _FILE_TEST.fullmatch(test):
            self.add(Command(self.words("test", *re.findall(r'(?:"[^"]*"|[^ "])+', plain[1])), here))
        elif node.type == "redirected_statement" and parts:
            if parts[0].type in _REDIRECTS:
                return self.simple([*parts, *redirects], here, piped)
            return self.walk(parts[0], here, piped, (*parts[1:], *redirects))
        elif node.type in _CHAINS and parts:
            # The grammar hangs a redirect on a whole chain, where bash gives it to the last command.
            certain = any(child.type == "&&" for child in node.children)
            for part in parts:
                after = self.walk(part, here, piped, redirects if part is parts[-1] else ())
                if node.type == "pipeline":
                    piped, start = piped | self.programs_since(start), len(self.line.commands)
                    here |= after
                else:
                    here = after if certain else self.visited
            return here if certain else self.visited
        else:
            self.block(node, parts, here, piped)
        if redirects:
            self.simple(list(redirects), here, piped)
        return self.visited

    def block(self, node: Node, parts: list[Node], here: Folders, piped: Programs) -> None:
        start, before = len(self.line.commands), self.visited
        listed = set(self.listed)
        if self.text(node).startswith("export ") and {part.type for part in parts} == {"variable_assignment"}:
            self.add(Command((Word("export"),), here))
        elif node.type not in _STATEMENTS | _SUBSTITUTIONS or self.text(node).startswith("(("):
            self.doubt(Message("it has a {construct}", construct=node.type.replace("_", " ")))
        for part in parts:
            if part.type in _REDIRECTS:
                self.simple([part], here, piped)
            elif part.type == "variable_name" and node.type == "for_statement":
                self.add(Command((), here, variables=(Word(f"{self.text(part)}=", known=False),)))
                self.loop_over(self.text(part), node)
            elif part.type == "variable_assignment":
                self.simple([part], here, piped)
            elif (node.type == "for_statement" and part.type != "do_group") or (
                node.type == "declaration_command" and self.text(node).startswith("export ")
            ):
                self.inspect(part, here)
            else:
                self.walk(part, here, piped)
            here = self.visited
        self.listed &= listed
        if node.type in _LOOPS and self.visited != before:
            self.doubt(Message("it changes folder in a loop"))
        if node.type == "function_definition" and parts:
            name = self.text(parts[0])
            calls = [command for command in self.line.commands[start:] if command.name == name]
            forks = re.search(r"(?<![&>])&(?![&>])", self.text(node))
            self.line.fork_bomb |= any(name in call.piped for call in calls) or (len(calls) > 1 and bool(forks))

    def loop_over(self, name: str, loop: Node) -> None:
        raws = [self.text(value) for value in loop.children_by_field_name("value")]
        self.assign(name, raws)
        # The name without a `$` may set the variable, as in `read f`.
        mentions = re.findall(rf"(?<![\w$./-])(?<!\$\{{){re.escape(name)}\b", self.text(loop))
        if raws and len(mentions) == 1 and all(read_word(raw).known and "[" not in raw for raw in raws):
            self.listed.add(name)

    def simple(self, nodes: list[Node], here: Folders, piped: Programs) -> Folders:
        """Collect one command from its words and redirects."""
        start = len(self.line.commands)
        command = Command((), here, piped=piped)
        spans: list[tuple[int, int]] = []
        later: list[Node] = []
        queue = nodes[::-1]
        end = nodes[0].start_byte if nodes else 0
        while queue:
            node = queue.pop()
            raw = self.text(node)
            gap = self.between(end, node.start_byte) + raw[: len(raw) - len(raw.lstrip())]
            gap = gap.replace("\\\n", "")
            if "\n" in gap:
                # After a long pipeline, or before a backslash, the grammar runs two lines into one command.
                self.finish(command, spans, start)
                here, spans, start = self.visited, [], len(self.line.commands)
                command = Command((), here)
            if gap.strip():
                self.doubt(Message("it could not be parsed"))
            end = node.end_byte
            if node.type == "heredoc_redirect":
                command = replace(command, script=self.heredoc(node, here))
                end = next((part.end_byte for part in node.children if part.type == "heredoc_start"), end)
                rest = [part for part in node.named_children if not part.type.startswith(("heredoc_", "file_desc"))]
                later += [part for part in rest if part.type in _STATEMENTS]
                queue += [part for part in rest[::-1] if part.type not in _STATEMENTS]
            elif node.type in _REDIRECTS:
                # Words after the target belong to the command.
                targets = [part for part in node.named_children if part.type != "file_descriptor"]
                if targets:
                    command = self.redirect(command, node, targets[0])
                    end = targets[0].end_byte
                    queue += targets[:0:-1]
            elif node.type in _STATEMENTS:
                self.doubt(Message("it could not be parsed"))
                later.append(node)
            else:
                self.inspect(node, here)
                joined = spans and not gap and spans[-1][1] >= node.start_byte - 2 and self.touches(spans[-1][1], node)
                spans.append((spans.pop()[0] if joined else node.start_byte, node.end_byte))
        after = self.finish(command, spans, start)
        for node in later:
            self.walk(node, self.visited, piped | self.programs_since(start) if node.type == "pipeline" else piped)
        return self.visited if later else after

    def touches(self, end: int, node: Node) -> bool:
        return self.between(end, node.start_byte) in ("", "\\\n")

    def redirect(self, command: Command, node: Node, target: Node) -> Command:
        self.inspect(target, command.folders)
        operator = self.between(node.start_byte, target.start_byte).strip().lstrip("0123456789")
        word = self.words(self.text(target).lstrip())[0]
        if "\n" in operator or operator.endswith("-"):
            self.doubt(Message("it could not be parsed"))
        if operator == "<<<":
            return replace(command, script=word.text if word.known else self.text(target).strip('"'))
        if operator.endswith("&") and word.text.isdigit():
            return command
        return replace(command, redirects=(*command.redirects, Redirect(word, writes=">" in operator)))

    def heredoc(self, node: Node, here: Folders) -> str:
        parts = {part.type: self.text(part) for part in node.children}
        body, opening = parts.get("heredoc_body", ""), parts.get("heredoc_start", "")
        mark = opening.strip("'\"\\")
        lines = self.text(node).split("\n")[1:]
        if "<<-" in parts:
            lines = [line.lstrip("\t") for line in lines]
        ends = self.between(node.end_byte, node.end_byte + 1) in ("", "\n")
        if not (mark.isidentifier() and ends and lines[-1:] == [mark] and lines.count(mark) == 1):
            self.doubt(Message("the end of its here-document is unclear"))
        if mark == opening and re.search(r"[$`\\]", "\n".join(lines)):
            self.doubt(Message("its here-document has expansions"))
            self.missed("\n".join(lines), here)
        return body

    def inspect(self, node: Node, here: Folders) -> None:
        """Collect the commands inside a word."""
        raw = self.text(node)
        if node.type in _SUBSTITUTIONS:
            if not QUOTED_TEXT.fullmatch(raw):
                if raw.startswith("`") and re.search(r"[`\\]", raw[1:-1]):
                    self.doubt(Message("it has nested backticks"))
                self.walk(node, here, frozenset())
        elif node.type in ("expansion", "arithmetic_expansion", "subscript"):
            if not _VARIABLE.fullmatch(raw.strip()):
                self.doubt(Message("it has an expansion that can run commands"))
                self.missed(raw, here)
        elif node.children:
            for child in node.named_children:
                self.inspect(child, here)
        elif node.type not in ("raw_string", "ansi_c_string") and re.search(r"`|\$[(\[]", re.sub(r"\\.", "", raw)):
            self.doubt(Message("it has an expansion that can run commands"))
            self.missed(raw, here)

    def missed(self, text: str, here: Folders) -> None:
        """Collect the substitutions that the grammar takes for plain text."""
        for ticks, brackets in re.findall(r"(?<!\\)(?:`([^`]*)`|\$\(([^()]*)\))", text):
            self.read(ticks or brackets, here, frozenset())

    def check_split(self, raws: Iterable[str]) -> None:
        if not all(map(is_one_word, raws)):
            self.doubt(Message("it could not be parsed"))

    def words(self, *raws: str) -> tuple[Word, ...]:
        self.check_split(raws)
        return tuple(word for raw in raws for word in guesses(raw, self.values, self.listed))

    def assign(self, name: str, raws: list[str]) -> None:
        texts = [word.text for word in self.words(*raws)]
        # An assignment may be skipped or in a subshell, and the real home folder is too much to lose.
        self.values[name] = [*self.values[name], *texts] if name == "HOME" else texts

    def finish(self, command: Command, spans: list[tuple[int, int]], start: int) -> Folders:
        raws = [self.between(*span).lstrip() for span in spans]
        assignments = list(takewhile(bool, map(_ASSIGNMENT.fullmatch, raws)))
        variables, words = raws[: len(assignments)], self.words(*raws[len(assignments) :])
        self.check_split(variables)
        for match in filter(None, () if words else assignments):
            self.assign(match[1], [match[2]])
        inner = self.programs_since(start)
        command = replace(command, variables=tuple(map(read_word, variables)), words=words, substituted=inner)
        if command.program in (*SHELLS, "xargs") and command.piped and command.script is None:
            command = replace(command, script=_printed(self.line.commands[start - 1]))
        finds = [each for each in self.line.commands if each.program == "find"]
        if command.program == "xargs" and command.piped == {"find"} and len(finds) == 1 and not inner:
            command = replace(command, piped_find=finds[0])
        return self.add(command)

    def add(self, command: Command) -> Folders:
        if command.words and (not command.words[0].known or command.words[0].glob):
            self.doubt(Message("the name of a program is worked out as it runs"))
        wrapped = unwrap(command)
        self.line.commands.append(replace(command, transparent=wrapped.transparent))
        if wrapped.doubt:
            self.doubt(wrapped.doubt)
        if self.nesting >= _MAX_NESTING:
            self.doubt(Message("it is nested too deeply"))
            return self.visited
        self.nesting += 1
        for inner in wrapped.commands:
            self.add(inner)
        if wrapped.script:
            self.read(wrapped.script, command.folders, command.piped)
        self.nesting -= 1
        if command.name in ("cd", "pushd", "popd"):
            after = frozenset(_entered(folder, command) for folder in command.folders)
            if any(map(is_bashs_own, filter(None, after))):
                self.doubt(Message("it enters a folder that only Git Bash can place"))
            self.visited |= after
            if len(self.visited) > _MAX_FOLDERS:
                self.visited = after = frozenset({None})
            return after
        return self.visited if wrapped.commands or wrapped.script else command.folders


def _for_grammar(source: bytes) -> bytes:
    """Replace the dash and `2>&1` of `python - <<EOF 2>&1 | tail`, which the grammar fails on, by text as long.

    Words are still read from the source.
    """
    source = re.sub(rb"(?<= )-(?= +<<)", b"x", source)
    return re.sub(rb"""(<<-? ?['"]?\w+['"]? )2>&1(?= *\|)""", rb"\1    ", source)


def _printed(command: Command) -> str | None:
    """What it sends down a pipe, where that stands in the line."""
    if command.name in ("echo", "printf"):
        return " ".join(dropwhile(lambda text: text.startswith(("-", "%")), command.arguments)).replace("\\n", "\n")
    return command.script


def _entered(folder: str | None, command: Command) -> str | None:
    if command.name == "cd" and not command.arguments:
        return str(Path.home())
    if len(command.operands) != 1 or "-" in command.arguments or command.operands[0].glob:
        return None
    target = command.operands[0]
    if (not target.known and re.search(r"[$`]", target.text)) or (folder is None and not target.text.startswith("/")):
        return None
    if is_bashs_own(in_bash := posixpath.join(folder or "", target.text)):
        return posixpath.normpath(in_bash)
    return os.path.normpath(Path(folder or "/", native_path(target.text)))
