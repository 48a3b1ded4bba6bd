"""A rename by a language server. Its edits are checked, and tried out for new errors, before any is made."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from rapidfuzz.distance import Indel

from jace.agent_core.errors import ToolError
from jace.agent_core.features.language_servers.comparison import errors_in
from jace.agent_core.features.language_servers.matching import WORD, added
from jace.agent_core.features.language_servers.protocol import (
    Lines,
    Position,
    Refused,
    Symbol,
    TextEdit,
    WorkspaceEdit,
    path_of,
)
from jace.agent_core.features.language_servers.report import error_rows
from jace.agent_core.features.language_servers.server import Server
from jace.agent_core.features.rename.renaming import Line, Renaming, Replacement, Request, occurrences, replaced
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked
from jace.agent_core.tools.base import RunContext

Place = tuple[Path, Position]
_OPENED = 200
"""How many files with the name are opened, and so checked for new errors, where the server finds the others itself."""
_MOST_OPENED = 1000
"""Where it does not, all must be open, and its time grows with the square of their number."""
_LEFT = "since the server does not know what they mean"
INSTEAD = marked("Use edit_file instead.")
_COMMENT = re.compile(r"\s*(//|/\*|\* )")


async def rename_by_server(request: Request, server: Server, context: RunContext) -> Renaming:
    texts, done = dict(request.texts), set[Place]()
    holding = [path for path, text in texts.items() if any(occurrences(request.name, text))]
    opened = _to_open(holding, request, server)

    def shown() -> dict[Path, str]:
        return {path: text for path, text in texts.items() if path in opened or text != request.texts[path]}

    async with server.in_use(context):
        before = await errors_in(server, shown(), holding[:_OPENED])  # This also has the server read them all.
        if server.trouble:
            raise ToolError(
                "{name} could miss some uses. It says: {said}", name=server.name, said=_said(server.trouble, context)
            )
        first = await _definition(request, server, context)
        clashes = list(_beside(await server.symbols(first[0]), first, request))
        place = None if clashes else first
        while place:
            try:
                edit = await server.rename(*place, request.new_name)
            except Refused as refused:
                raise ToolError(
                    "{name} will not rename it: {said}", name=server.name, said=_said(str(refused), context)
                ) from None
            for path, replacements in _replacements(edit, texts, request, server, context).items():
                texts[path] = replaced(texts[path], replacements)
            if done:
                texts[place[0]] = _without_idle_alias(texts[place[0]], request.new_name)
            server.show(shown())
            done.add(place)
            place = next((each for each in _aliases_made(texts, request) if each not in done), None)
        changed = {path: texts[path] for path in sorted(texts) if texts[path] != request.texts[path]}
        if clashes := clashes or await _captured(changed, request, server):
            raise request.clash(clashes, context)
        after = await errors_in(server, shown(), before)
        left = await _unexplained({path: texts[path] for path in holding}, request, server)
    old, new = ([error for errors in each.values() for error in errors] for each in (before, after))
    if errors := added(old, new, (request.name, request.new_name)):
        readable = [error for error in errors if context.policy.may_read(str(error.path))]
        rows = Message.joined("\n", error_rows(readable, context))
        raise ToolError(
            "Nothing was renamed, because {name} would find new errors afterwards:\n{rows}", name=server.name, rows=rows
        )
    return Renaming(request, changed, {_LEFT: left} if left else {})


def _to_open(holding: Sequence[Path], request: Request, server: Server) -> set[Path]:
    folders = [folder for folder in request.path.parents if folder.is_relative_to(server.top)]
    if any((folder / name).exists() for folder in folders for name in server.language.lists_files):
        return set(holding[:_OPENED])
    if len(holding) > _MOST_OPENED:
        files = server.language.lists_files
        way = Message("With a {file}, it finds them by itself.", file=files[0]) if files else Message(INSTEAD)
        raise ToolError(
            "Nothing was renamed, because {n:,} files have the name, and {name} can be shown only {most:,}. {way}",
            n=len(holding),
            name=server.name,
            most=_MOST_OPENED,
            way=way,
        )
    return set(holding)


def _said(text: str, context: RunContext) -> str:
    return one_line(context.secrets.mask(text).replace(f"{context.workspace.root}/", ""), 400)


def _positions(name: str, lines: Lines) -> list[Position]:
    rows = ((at, row) for at, row in enumerate(lines.rows) if name in row)
    return [lines.position(at, found.start()) for at, row in rows for found in occurrences(name, row)]


async def _targets(places: Sequence[Place], server: Server) -> list[list[Place]]:
    """Where each of these is defined."""
    answers = await asyncio.gather(*(server.definitions(*place) for place in places))
    return [[(path_of(each.uri), each.range.start) for each in answer] for answer in answers]


def _beside(symbols: Sequence[Symbol], place: Place, request: Request) -> Iterator[Line]:
    """The definitions next to this one that have the new name already."""
    for symbol in symbols:
        if _is_name_of(place[1], symbol):
            name = request.new_name.join(symbol.name.rsplit(request.name, 1))
            yield from ((place[0], each.range.start.line + 1) for each in symbols if each.name == name != symbol.name)
        yield from _beside(symbol.children or (), place, request)


async def _captured(changed: Mapping[Path, str], request: Request, server: Server) -> list[Line]:
    """The lines that had the new name before, and now mean the same as a renamed one. No error need show that."""
    renamed, older = list[Place](), list[Place]()
    for path, text in changed.items():
        earlier = Lines(request.texts[path])
        if not any(occurrences(request.new_name, earlier.text)):
            continue
        lines = Lines(text)
        for number, (was, row) in enumerate(zip(earlier.rows, lines.rows, strict=True)):
            if request.new_name in row:
                words = list(WORD.finditer(row))
                blocks = Indel.opcodes(WORD.findall(was), [word[0] for word in words])
                for block in blocks:
                    found = (each for each in words[block.dest_start : block.dest_end] if each[0] == request.new_name)
                    places = [(path, lines.position(number, each.start())) for each in found]
                    (older if block.tag == "equal" else renamed).extend(places)
    ours = {target for targets in await _targets(renamed, server) for target in targets}
    answers = zip(older, await _targets(older, server), strict=True)
    return [(path, position.line + 1) for (path, position), targets in answers if ours.intersection(targets)]


async def _unexplained(texts: Mapping[Path, str], request: Request, server: Server) -> list[Line]:
    """The lines outside comments that still have the name, unless the server knows it for another symbol's."""

    def outside_comments() -> Iterator[Place]:
        for path, text in texts.items():
            lines = Lines(text)
            found = _positions(request.name, lines)
            yield from ((path, each) for each in found if not _COMMENT.match(lines.row(each.line)))

    places = await asyncio.to_thread(list, outside_comments())
    known = await _targets(places[:_OPENED], server)
    return [(path, each.line + 1) for (path, each), targets in zip_longest(places, known) if not targets]


def _aliases_made(texts: Mapping[Path, str], request: Request) -> Iterator[Place]:
    """TypeScript stops at a re-export, as `new as old`. The rename goes on from there, to those who import it."""
    alias = f"{request.new_name} as {request.name}"
    for path, text in texts.items():
        if text != request.texts[path] and not any(occurrences(alias, request.texts[path])):
            lines = Lines(text)
            for number, row in enumerate(lines.rows):
                for found in occurrences(alias, row):
                    yield path, lines.position(number, found.end() - len(request.name))


def _without_idle_alias(text: str, name: str) -> str:
    return replaced(text, [(*found.span(), name) for found in occurrences(f"{name} as {name}", text)])


async def _definition(request: Request, server: Server, context: RunContext) -> Place:
    """Where the one symbol that is meant is defined. Occurrences with the same definition are the same symbol."""
    lines = Lines(request.texts[request.path])
    positions = [each for each in _positions(request.name, lines) if request.line in (None, each.line + 1)]
    symbols = list(_named(await server.symbols(request.path), request, ()))
    declared = [each for each in positions if any(_is_name_of(each, symbol) for symbol in symbols)]

    def follows(position: Position, *texts: str) -> bool:
        return lines.text.endswith(texts, 0, lines.offset(position))

    if request.owner and not request.line:
        positions = declared or [each for each in positions if follows(each, f"{request.owner}.", f"{request.owner}::")]
    answers = await _targets([(request.path, each) for each in positions], server)
    groups: dict[Position, list[Place]] = {}
    for position, places in zip(positions, answers, strict=True):
        if places or position in declared:
            places.append((request.path, position))
            same = [first for first, known in groups.items() if set(known) & set(places)]
            groups[min([position, *same])] = [*(place for first in same for place in groups.pop(first)), *places]

    def is_foremost(first: Position) -> bool:
        """What the file declares or imports goes before its local variables, and the members that it only uses."""
        is_imported = groups[first][0][0] != request.path and not follows(first, ".", "->")
        return is_imported or any((request.path, each) in groups[first] for each in declared)

    groups = {first: places for first, places in groups.items() if is_foremost(first)} or groups
    if len(groups) > 1:
        raise request.ambiguous((position.line + 1 for position in groups), context)
    if not groups:
        raise request.absent(context)
    (places,) = groups.values()
    return next(place for place in places if _has_name(place, request))


def _has_name(place: Place, request: Request) -> bool:
    """Whether the name stands there. The definition of an alias has another."""
    lines = Lines(request.texts.get(place[0], ""))
    return lines.text.startswith(request.name, lines.offset(place[1]))


def _named(symbols: Sequence[Symbol], request: Request, around: Sequence[str]) -> Iterator[Symbol]:
    """The definitions of the name, inside the owner if one is given. A Go method is called `(*Cart).Total`."""
    for symbol in symbols:
        words = WORD.findall(symbol.name)
        if request.name.strip("#$") in words[-1:] and (not request.owner or request.owner in (*around, *words[:-1])):
            yield symbol
        yield from _named(symbol.children or (), request, words)


def _is_name_of(position: Position, symbol: Symbol) -> bool:
    name = symbol.selection_range or symbol.range
    return name.start <= position < name.end


def _replacements(
    edit: WorkspaceEdit, texts: Mapping[Path, str], request: Request, server: Server, context: RunContext
) -> dict[Path, list[Replacement]]:
    """The server's edits by file. Raises `ToolError` unless each replaces the old name, in a file of the project."""
    edits: list[tuple[str, list[TextEdit]]] = [] if edit.document_changes else list((edit.changes or {}).items())
    for change in edit.document_changes or ():
        if change.text_document is None:
            raise ToolError("Nothing was renamed, because files would have to move. Move them, then edit the imports.")
        edits.append((change.text_document.uri, change.edits))
    places: dict[Path, list[Replacement]] = {}
    for uri, changes in edits:
        if (path := path_of(uri).resolve()) not in texts:
            raise ToolError(
                "Nothing was renamed, because {name} would change {path}, which is no source file of this project.",
                name=server.name,
                path=one_line(context.workspace.name(path)),
            )
        lines = Lines(texts[path])
        found = {(lines.offset(each.range.start), lines.offset(each.range.end), each.new_text) for each in changes}
        places[path] = sorted(found.union(places.get(path, ())))
        at = 0
        for start, end, new in places[path]:
            if not (at <= start <= end and _is_renaming(lines.text[start:end], new, request)):
                raise ToolError(
                    "Nothing was renamed, because {name} would change more than the name.", name=server.name
                )
            at = end
    if all(replaced(texts[path], each) == texts[path] for path, each in places.items()):
        raise ToolError(
            "{name} found nothing to rename there. It may be defined outside the project.", name=server.name
        )
    return places


def _is_renaming(old: str, new: str, request: Request) -> bool:
    """Whether only the two names come or go. A shorthand `{ a }` becomes `{ a: b }`, and `a as b` may become `b`."""

    def rest(text: str) -> str:
        for name in (request.name, request.new_name, "as"):
            text = replaced(text, [(*found.span(), "") for found in occurrences(name, text)])
        return text.replace(":", "").replace(" ", "")

    return rest(old) == rest(new)
