"""A rename by a language server. Its edits are checked, and tried out for new errors, before any is made."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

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
from jace.agent_core.features.rename.renaming import Renaming, Replacement, Request, occurrences, replaced
from jace.agent_core.text import one_line
from jace.agent_core.tools.base import RunContext

Place = tuple[Path, Position]
_OPENED = 200
"""How many files with the name are opened. A server without a project file knows no others."""
_LEFT = "in comments, strings or other symbols"


async def rename_by_server(request: Request, server: Server, context: RunContext) -> Renaming:
    texts, done = dict(request.texts), set[Place]()
    holding = [path for path, text in texts.items() if any(occurrences(request.name, text))]

    def shown() -> dict[Path, str]:
        return {path: text for path, text in texts.items() if path in holding[:_OPENED] or text != request.texts[path]}

    async with server.in_use(context):
        before = await errors_in(server, shown(), shown())  # This also has the server read them all.
        place: Place | None = await _definition(request, server, context)
        while place:
            try:
                edit = await server.rename(*place, request.new_name)
            except Refused as refused:
                why = one_line(context.secrets.mask(str(refused)).replace(f"{context.workspace.root}/", ""), 400)
                raise ToolError(f"{server.name} will not rename it: {why}") from None
            for path, replacements in _replacements(edit, texts, request, server, context).items():
                texts[path] = replaced(texts[path], replacements)
            if done:
                texts[place[0]] = _without_idle_alias(texts[place[0]], request.new_name)
            server.show(shown())
            done.add(place)
            place = next((each for each in _aliases_made(texts, request) if each not in done), None)
        after = await errors_in(server, shown(), before)
    old, new = ([error for errors in each.values() for error in errors] for each in (before, after))
    if errors := added(old, new, (request.name, request.new_name)):
        readable = [error for error in errors if context.policy.may_read(str(error.path))]
        rows = "\n".join(error_rows(readable, context))
        raise ToolError(f"Nothing was renamed, because {server.name} would find new errors afterwards:\n{rows}")
    left = [
        (path, number)
        for path in holding
        for number, row in enumerate(Lines(texts[path]).rows, 1)
        if any(occurrences(request.name, row))
    ]
    changed = {path: texts[path] for path in sorted(texts) if texts[path] != request.texts[path]}
    return Renaming(request, changed, {_LEFT: left} if left else {})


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
    positions = [
        lines.position(number, found.start())
        for number, row in enumerate(lines.rows)
        if request.line in (None, number + 1)
        for found in occurrences(request.name, row)
    ]
    symbols = list(_named(await server.symbols(request.path), request, ()))
    declared = [each for each in positions if any(_is_name_of(each, symbol) for symbol in symbols)]

    def follows(position: Position, *texts: str) -> bool:
        return lines.text.endswith(texts, 0, lines.offset(position))

    if request.owner and not request.line:
        positions = declared or [each for each in positions if follows(each, f"{request.owner}.", f"{request.owner}::")]
    answers = await asyncio.gather(*(server.definitions(request.path, each) for each in positions))
    groups: dict[Position, list[Place]] = {}
    for position, definitions in zip(positions, answers, strict=True):
        places = [(path_of(each.uri), each.range.start) for each in definitions]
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
            where = f"{one_line(context.workspace.name(path))}, which is no source file of this project"
            raise ToolError(f"Nothing was renamed, because {server.name} would change {where}.")
        lines = Lines(texts[path])
        found = {(lines.offset(each.range.start), lines.offset(each.range.end), each.new_text) for each in changes}
        places[path] = sorted(found.union(places.get(path, ())))
        at = 0
        for start, end, new in places[path]:
            if not (at <= start <= end and _is_renaming(lines.text[start:end], new, request)):
                raise ToolError(f"Nothing was renamed, because {server.name} would change more than the name.")
            at = end
    if all(replaced(texts[path], each) == texts[path] for path, each in places.items()):
        raise ToolError(f"{server.name} found nothing to rename there. It may be defined outside the project.")
    return places


def _is_renaming(old: str, new: str, request: Request) -> bool:
    """Whether only the two names come or go. A shorthand `{ a }` becomes `{ a: b }`, and `a as b` may become `b`."""

    def rest(text: str) -> str:
        for name in (request.name, request.new_name, "as"):
            text = replaced(text, [(*found.span(), "") for found in occurrences(name, text)])
        return "".join(text.replace(":", "").split())

    return rest(old) == rest(new)
