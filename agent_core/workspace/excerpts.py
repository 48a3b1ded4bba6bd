"""Lays out what a search found, so that the model seldom needs a read next and pays for little else."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct, field

from jace.agent_core.errors import ToolError
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import Message, noted
from jace.agent_core.workspace import files
from jace.agent_core.workspace.blocks import Block, Blocks, declared
from jace.agent_core.workspace.encoding import decode
from jace.agent_core.workspace.paging import numbered, with_numbers
from jace.agent_core.workspace.roles import Role, role_of
from jace.agent_core.workspace.search import WIDTH, Findings
from jace.agent_core.workspace.walk import by_folder

_CODE_CHARACTERS = 6000
"""The characters for all the functions of one result."""
_ASKED_CHARACTERS, _ASKED_LINES = 16_000, 300
"""The same, and for each, where the search is for definitions and so takes the place of reads."""
_FEW_DEFINITIONS = 6
_FEW_USERS = 3
_NAMED_MATCHES = 40
_SAMPLE_MATCHES = 15
_LESSER_MATCHES = 30
"""How many matches in tests and documents are listed after the source's."""
_COUNTED_FILES = 40
_WHOLE_DEFINITION, _WHOLE_TYPE, _WHOLE_USER = 120, 60, 40
_OPENING, _NEAR, _HEADING = 20, 6, 12
_LARGEST_FILE = 1_000_000
_LONGEST_LINE = 10_000
_NOT_CODE = (Role.DOCUMENT, Role.DATA)


class _File(Struct):
    path: str
    role: Role
    matches: list[int]
    """The matches that are shown."""
    lines: dict[int, str]
    text: str = ""
    around: dict[int, list[Block]] = field(default_factory=dict)
    blocks: Blocks | None = None
    excerpts: list[Block] = field(default_factory=list)


class Excerpts:
    """The matches by file, source first. With `functions`, they are named or shown with the functions around them."""

    def __init__(self, findings: Findings, functions: bool, mask: Callable[[str], str]) -> None:
        self._findings, self._query, self._functions, self._mask = findings, findings.query, functions, mask
        pattern = re.sub(r"\\\w|\(\?\w+\)", " ", self._query.pattern)
        self._words = set(re.findall(r"[\w$]*\w", pattern))
        for start, choices, end in re.findall(r"(\w{0,80})\((?:\?:)?([\w|]+)\)(\w*)", pattern):
            self._words.update(start + choice + end for choice in choices.split("|"))

    def text(self, sample: bool) -> str:
        """The result as text. With `sample`, a search that finds too much shows only a few matches and the counts."""
        chosen = self._choose(sample)
        if self._functions:
            self._add_functions(chosen)
        rows, shown, room = list[str](), Counter[str](), self._query.characters
        for path, is_match, row in ((file.path, *row) for file in chosen for row in self._rows(file)):
            if (room := room - len(row) - 1) < 0:
                break
            rows.append(row)
            shown[path] += is_match
        return legible("\n".join([*rows, *self._rest(shown, room)]))

    def _is_sought(self, name: str) -> bool:
        if self._query.pattern.startswith("(?i)"):
            return name.lower() in map(str.lower, self._words)
        return name.lstrip("#") in self._words

    def _choose(self, sample: bool) -> list[_File]:
        found, most = self._findings, self._query.max_results
        roles = {path: role_of(path) for path in found.matches}
        defining = {
            (path, number)
            for path, numbers in found.matches.items()
            for number in numbers
            if self._functions and roles[path] not in _NOT_CODE and self._is_sought(declared(found.lines[path][number]))
        }
        definers = {path for path, _ in defining}
        paths = sorted(found.matches, key=lambda path: (roles[path], path not in definers))
        ranked = [(path, number) for path in paths for number in found.matches[path]]
        if sample and self._functions:
            most = min(most, sum(roles[path] == roles[paths[0]] for path, _ in ranked) + _LESSER_MATCHES)
        if len(ranked) > most and sample and len(paths) > 1:
            # All of the source is worth more than a part of the tests as well.
            whole = [match for match in ranked if roles[match[0]] < roles[ranked[most][0]]]
            ranked = whole or sorted(ranked, key=lambda match: match not in defining)[:_SAMPLE_MATCHES]
        kept = set(ranked[:most])
        chosen = []
        for path in paths:
            if numbers := [number for number in found.matches[path] if (path, number) in kept]:
                lines, (before, after) = found.lines[path], (self._query.before, self._query.after)
                near = (at for at in lines if bisect_left(numbers, at - after) < bisect_right(numbers, at + before))
                chosen.append(_File(path, roles[path], numbers, {at: lines[at] for at in near}))
        return chosen

    def _add_functions(self, chosen: list[_File]) -> None:
        code = [file for file in chosen if file.role not in _NOT_CODE]
        leading = [file for file in code if file.role == code[0].role]
        few = sum(len(file.matches) for file in leading) <= _NAMED_MATCHES
        definitions: list[tuple[_File, Block]] = []
        users: dict[tuple[str, Block], _File] = {}
        for file in code:
            is_leading = file.role == code[0].role
            if not (few and is_leading) and not any(map(self._is_sought, map(declared, file.lines.values()))):
                continue
            _parse(file, self._findings.root)
            for number, around in file.around.items():
                if around and around[0].first == number and self._is_sought(around[0].name):
                    definitions.append((file, around[0]))
                elif around and is_leading:
                    users[file.path, around[0]] = file
        # A test's stand-in is left out beside the source of the same name.
        roles = {block.name: file.role for file, block in reversed(definitions)}
        definitions = [(file, block) for file, block in definitions if file.role == roles[block.name]]
        asked = few and 2 * len(definitions) > sum(len(file.matches) for file in leading)
        room = min(_ASKED_CHARACTERS if asked else _CODE_CHARACTERS, self._query.characters * 2 // 3)
        if asked or len(definitions) <= _FEW_DEFINITIONS:
            for file, block in definitions:
                if few or not block.is_type:
                    longest = _WHOLE_TYPE if block.is_type else _ASKED_LINES if asked else _WHOLE_DEFINITION
                    room -= self._show(file, block, longest, room)
                users.pop((file.path, block), None)
            # Beside a definition, the lines of its uses nearly always say enough.
            if few and len(users) <= (1 if definitions else _FEW_USERS):
                for (_, block), file in users.items():
                    longest = _WHOLE_USER if definitions or block.is_type else _WHOLE_DEFINITION // len(users)
                    if block.last - block.first < longest or not (definitions or block.is_type):
                        room -= self._show(file, block, longest, room)
        if not few:
            for file in code:
                file.around = {at: each for at, each in file.around.items() if each and each[0] in file.excerpts}

    def _show(self, file: _File, block: Block, longest: int, room: int) -> int:
        """Add the block, or the parts of it that matter most. Gives the characters that this takes."""
        assert file.blocks
        # The whole file is masked, since the edge of an excerpt could split a secret.
        lines = ["", *self._mask(file.text).split("\n")]
        top = file.blocks.heading(block)
        whole = range(top if block.first - top <= _HEADING else block.first, block.last + 1)
        signature = range(block.first, file.blocks.signature_end(block) + 1)
        if block.first not in file.matches:
            inside = (at for at in file.matches if at in whole)
            part = [*signature, *(near for at in inside for near in range(at - _NEAR, at + _NEAR + 1))]
        elif block.is_type and (members := [member.first for member in file.blocks.members(block)]):
            part = [*range(block.first, min(members[0], block.first + _OPENING)), *members]
        else:
            part = [*range(block.first, signature.stop + _OPENING)]
        for numbers in ([whole] if block.last - block.first < longest else []) + [part]:
            added = {at: lines[at].removesuffix("\r") for at in numbers if at in whole and at < len(lines)}
            if (size := sum(min(len(line), WIDTH) + 6 for at, line in added.items() if at not in file.lines)) <= room:
                file.lines |= added
                file.excerpts.append(block)
                return size
        return 0

    def _rows(self, file: _File) -> Iterator[tuple[bool, str]]:
        """A file's rows, each with whether it is a match. Other lines are numbered as sparsely as in a read."""
        yield False, f"==> {file.path}"
        numbers, matches, named = sorted(file.lines), set(file.matches), ""
        for previous, number, following in zip([0, *numbers], numbers, [*numbers[1:], 0], strict=False):
            excerpt = next((block for block in file.excerpts if block.first <= number <= block.last), None)
            if not previous or number > previous + 1:
                if previous and (self._query.before or self._query.after):
                    yield False, "…"
                elif excerpt and previous >= excerpt.first:
                    yield from [] if excerpt.is_type else [(False, "…")]
                elif (name := _holder(file, number)) != named and (named := name):
                    yield False, noted("[in {name}]", name=name)
            line = file.lines[number]
            line = line if len(line) <= WIDTH else self._cut(self._mask(line))
            follows = previous and number == previous + 1 and number not in matches
            yield number in matches, with_numbers(["", line], previous)[1] if follows else numbered(number, line)
            ends = not excerpt or not 0 < following <= excerpt.last
            if excerpt and ends and any(at not in file.lines for at in range(excerpt.first, excerpt.last + 1)):
                yield (
                    False,
                    noted(
                        "[Part of {name}, which is lines {first}-{last}.]",
                        name=excerpt.name,
                        first=excerpt.first,
                        last=excerpt.last,
                    ),
                )

    def _cut(self, line: str) -> str:
        """The start of a long line, or else the part where it has the pattern's longest word."""
        at = line.find(max(sorted(self._words), key=len, default=""))
        start = at - WIDTH // 2 if at > WIDTH * 3 // 4 else 0
        return ("…" if start else "") + line[start : start + WIDTH] + ("…" if line[start + WIDTH :] else "")

    def _rest(self, shown: Mapping[str, int], room: int) -> list[str]:
        """What was not shown. `room` is what the rows left, or negative if they did not fit."""
        found = self._findings
        rest = {path: left for path, total in found.counts.items() if (left := total - shown.get(path, 0))}
        if not rest and not found.more and room >= 0:
            return []
        if found.more:
            total = Message.plural("Over {n} more match", "Over {n} more matches", sum(rest.values()))
        else:
            total = Message.plural("{n} more match", "{n} more matches", sum(rest.values()))
        advice = Message("Narrow the search, or raise max_results.")
        if len(found.counts) == 1 or not rest:
            return [noted("[{total}. {advice}]", total=total if rest else Message("Stopped here"), advice=advice)]
        room = max(room, 0) + self._query.characters // 10
        first = sorted(rest, key=lambda path: (role_of(path), -rest[path]))[: min(_COUNTED_FILES, room // 50)]
        more = len(rest) - len(first)
        others = [noted(Message.plural("and {n} more file", "and {n} more files", more))] if more else []
        head = noted("[{total}, counted below. {advice}]", total=total, advice=advice)
        return [head, *by_folder(f"{path}:{rest[path]}" for path in first), *others]


def _parse(file: _File, root: Path) -> None:
    try:
        with files.open_regular(root / file.path, file.path) as opened:
            data = opened.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            return
        file.text = decode(data, file.path)[0]
    except (OSError, ToolError):
        return
    lines = file.text.split("\n")
    # The file may have changed since it was searched. Minified code has no indentation to go by.
    if file.matches[-1] <= len(lines) and max(map(len, lines)) <= _LONGEST_LINE:
        file.blocks = Blocks(file.path, file.text)
        file.around = {number: file.blocks.around(number) for number in file.matches}


def _holder(file: _File, number: int) -> str:
    """The name of what holds a line, where the lines that are shown from there on do not say it."""
    match = next((at for at in file.matches if at >= number), 0)
    holders = (block for block in file.around.get(match, ()) if block.first < number)
    return next((block.name for block in holders), "")
