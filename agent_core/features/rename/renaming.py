"""A rename that is asked for, and one that is worked out: the places that change, and those that were left."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.features.language_servers.protocol import Lines
from jace.agent_core.text import count, one_line, some, some_message
from jace.agent_core.text.language import Message, marked
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.builtin.file_change import File, Plan, diff_display
from jace.agent_core.workspace import files
from jace.agent_core.workspace.walk import by_folder

Line = tuple[Path, int]
"""A file, and a line counted from 1."""
Replacement = tuple[int, int, str]
"""Where it starts and ends in a text, and what comes in its place."""
_LISTED = 12
_FILES_CHARACTERS = 2000


def occurrences(name: str, text: str) -> Iterator[re.Match[str]]:
    # A pattern that opens with plain text is searched for many times faster.
    return re.finditer(rf"{re.escape(name)}(?<![\w$]{re.escape(name)})(?![\w$])", text)


def replaced(text: str, replacements: Iterable[Replacement]) -> str:
    pieces, at = [], 0
    for start, end, new in sorted(replacements):
        pieces += [text[at:start], new]
        at = end
    return "".join([*pieces, text[at:]])


class Request(Struct, frozen=True):
    path: Path
    owner: str
    """The class or function that the symbol was said to be in, if any."""
    name: str
    new_name: str
    line: int | None
    texts: dict[Path, str]
    """The source files that hold either name."""

    def absent(self, context: RunContext) -> ToolError:
        file, symbol = context.workspace.name(self.path), ".".join(filter(None, (self.owner, self.name)))
        rows = Lines(context.secrets.mask(self.texts[self.path])).rows
        numbers = [str(at) for at, row in enumerate(rows, 1) if any(occurrences(self.name, row))]
        hint = (
            Message("The word is on line {numbers}.", numbers=some_message(numbers, _LISTED))
            if numbers
            else Message("Find its file with grep_code.")
        )
        place = f"{file}:{self.line}" if self.line else file
        return ToolError("{place} has no symbol {symbol}. {hint}", place=place, symbol=symbol, hint=hint)

    def ambiguous(self, lines: Iterable[int], context: RunContext) -> ToolError:
        file, numbers = context.workspace.name(self.path), sorted(set(lines))
        if self.line:
            return ToolError(
                "{file}:{line} has several things named {name}. Give a line that has only one.",
                file=file,
                line=self.line,
                name=self.name,
            )
        rows = self.quoted([(self.path, number) for number in numbers], context)
        return ToolError(
            "{file} has several things named {name}. Give line, for the one that you mean:\n{rows}",
            file=file,
            name=self.name,
            rows=rows,
        )

    def clash(self, lines: Iterable[Line], context: RunContext) -> ToolError:
        rows = self.quoted(lines, context)
        return ToolError(
            "Nothing was renamed, because it would clash with another {new_name}:\n{rows}",
            new_name=self.new_name,
            rows=rows,
        )

    def quoted(self, lines: Iterable[Line], context: RunContext) -> str:
        """Some of the lines, each with its text. Files that may not be read are left out."""
        numbers: dict[Path, set[int]] = {}
        for path, number in lines:
            numbers.setdefault(path, set()).add(number)
        readable = [path for path in sorted(numbers) if context.policy.may_read(str(path))]
        shown = [(path, number) for path in readable for number in sorted(numbers[path])]
        rows = []
        for path, number in shown[:_LISTED]:
            text = context.secrets.mask(Lines(self.texts.get(path, "")).row(number - 1))
            rows.append(f"  {context.workspace.name(path)}:{number}: {one_line(text, 120)}")
        if rest := shown[_LISTED:]:
            names = list(map(context.workspace.name, dict.fromkeys(path for path, _ in rest)))
            rows.append(f"  And {count(len(rest), 'more line')}, in {some(names, _LISTED * 2)}.")
        return "\n".join(rows)


class Renaming(Struct, frozen=True):
    request: Request
    texts: dict[Path, str]
    """The new text of each file that changes."""
    left: Mapping[str, list[Line]]
    """The lines that still have the name and may mean this symbol, by why they were left."""

    def plans(self, context: RunContext) -> list[Plan]:
        plans, limit = [], context.config.settings.tools.edit_bytes
        for path, text in self.texts.items():
            file = File.load(path, context.workspace.name(path), limit, context)
            if file.text != self.request.texts[path]:
                raise ToolError("{name} has changed meanwhile, so nothing was renamed. Call it again.", name=file.name)
            after, notes = file.encode(text, context)
            display = diff_display(marked("Rename"), file.name, file.diff(text, after, context))
            known = context.seen.get(path) == files.digest(file.data or b"")
            plans.append(Plan(path, file.data, after, display, notes, known))
        return plans

    def report(self, context: RunContext) -> str:
        request = self.request

        def uses(texts: Mapping[Path, str]) -> int:
            return sum(len(list(occurrences(request.new_name, texts[path]))) for path in self.texts)

        total = uses(self.texts) - uses(request.texts)
        names, room = "\n".join(by_folder(map(context.workspace.name, self.texts))), context.room(_FILES_CHARACTERS)
        where = f"at {count(total, 'place')} in {count(len(self.texts), 'file')}"
        rows = [
            f"Renamed {request.name} to {request.new_name} {where}:",
            names if len(names) <= room else names[:room].rpartition(" ")[0] + " …",
        ]
        for why, lines in self.left.items():
            if quoted := request.quoted(lines, context):
                rows.append(f"Not renamed, {why}. Edit those that mean this symbol:\n{quoted}")
        return "\n".join(rows)
