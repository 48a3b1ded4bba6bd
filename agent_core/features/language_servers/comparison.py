"""Finds the errors that edits brought in, by showing a server the files as they are now and as they were.

So the state before is known even to a server that starts after the edit, and nothing else differs between the two.
"""

import asyncio
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from rapidfuzz.distance import Indel

from jace.agent_core.features.language_servers import sources
from jace.agent_core.features.language_servers.languages import as_empty
from jace.agent_core.features.language_servers.matching import WORD, Error, added
from jace.agent_core.features.language_servers.protocol import Diagnostic, Lines, Symbol
from jace.agent_core.features.language_servers.server import Server
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.walk import stop_on_exit

Earlier = Mapping[Path, bytes | None]
"""What edited files held, or `None` for one that was not there."""
Texts = dict[Path, str]
_OTHER_FILES = 40
"""How many files beside the edited ones are checked: those that use most of what changed."""
_MOST_NAMES = 60
_NAMED_BY_FOLDER = ("__init__", "index", "mod", "lib")


class Findings(Struct, frozen=True):
    errors: list[Error]
    missing: list[str]
    """The packages that the edits import and that are not installed."""
    stamps: sources.Stamps
    """The files that they hold for."""


async def compare(server: Server, before: Earlier, at_first: Earlier, context: RunContext) -> Findings:
    """The errors that were there neither `before` the last edits nor `at_first`, before the turn's."""
    async with server.in_use(context):
        stamps = sources.stamps(at_first)
        now = await asyncio.to_thread(_read, at_first, context)
        was = await asyncio.to_thread(_as_they_were, before, now, server, context)
        if not was:
            return Findings([], [], stamps)
        server.show(now)
        others = await _affected(server, was, now, context)
        stamps |= sources.stamps(others)
        now |= await asyncio.to_thread(_read, others, context)
        checked = [path for path in dict.fromkeys([*was, *others]) if path in now]
        found = await errors_in(server, now, checked)
        errors, missing = [error for each in found.values() for error in each], _missing(found, server)
        # An error that one edit hid and the next uncovers is old too, so the start of the turn counts as well.
        first = await asyncio.to_thread(_as_they_were, at_first, now, server, context)
        for earlier in [was] if first == was else [was, first]:
            if errors:
                suspects = {error.path for error in errors}
                old = await errors_in(server, now | earlier, suspects | was.keys())
                reworded = _reworded(earlier, now) - {error.subject for error in errors} if earlier == first else None
                new = added((error for each in old.values() for error in each), errors, reworded)
                errors = [error for error in new if error.path in old]
    packages = [missing[error] for error in errors if error in missing]
    incomplete = {error.path for error in missing}
    errors = [
        error
        for error in errors
        if error not in missing and not (error.path in incomplete and re.match(server.language.follow_on, error.label))
    ]
    return Findings(errors, packages if server.has_packages else [], stamps)


def _read(paths: Collection[Path], context: RunContext) -> Texts:
    texts = {path: sources.text_of(path, sources.read(path), context) for path in paths}
    return {path: text for path, text in texts.items() if text is not None}


def _as_they_were(earlier: Earlier, now: Texts, server: Server, context: RunContext) -> Texts:
    """The earlier texts of the files that are still there, and differ now."""
    texts = {
        path: as_empty(server.language, now[path]) if data is None else sources.text_of(path, data, context)
        for path, data in earlier.items()
        if path in now
    }
    return {path: text for path, text in texts.items() if text is not None and text != now[path]}


async def errors_in(server: Server, texts: Texts, paths: Collection[Path]) -> dict[Path, list[Error]]:
    """The errors in some files, if the files held these texts."""
    server.show(texts)
    found: dict[Path, list[Error]] = {}
    for path, diagnostics in (await server.errors(paths)).items():
        lines = Lines(texts[path] if diagnostics else "")
        found[path] = [_error(path, each, lines) for each in sorted(diagnostics, key=lambda each: each.range.start)]
    return found


def _error(path: Path, diagnostic: Diagnostic, lines: Lines) -> Error:
    start, end = diagnostic.range.start, diagnostic.range.end
    subject = re.split(r"\W", lines.text[lines.offset(start) : lines.offset(end)][-200:])[-1]
    message = re.split(r"\s*\ninfo: ", diagnostic.message)[0]  # ty goes on to list where it has searched.
    return Error(path, start.line + 1, str(diagnostic.code or ""), message, lines.row(start.line).strip(), subject)


def _missing(found: Mapping[Path, list[Error]], server: Server) -> dict[Error, str]:
    """The errors about an import from outside the project, each with the imported name."""
    imports = {
        error: match[1]
        for errors in found.values()
        for error in errors
        if (match := re.match(server.language.unresolved, error.label))
    }
    depth = len(server.top.parts)
    own = {part.partition(".")[0] for path in server.files for part in path.parts[depth:]} if imports else set()
    return {error: name for error, name in imports.items() if name[0] != "." and re.split("[./]", name)[0] not in own}


async def _affected(server: Server, was: Texts, now: Texts, context: RunContext) -> list[Path]:
    """The other files that the edits are likeliest to have broken. In a small project, all."""
    files = [path for path in server.files if path not in was]
    if len(files) > _OTHER_FILES:
        names, modules = list[str](), list(dict.fromkeys(_module_name(path, server) for path in was))
        for path, text in was.items():
            names += await asyncio.to_thread(_changed_names, text, now[path], await server.symbols(path))
        words = {*list(dict.fromkeys(names))[:_MOST_NAMES], *modules[:_MOST_NAMES]}
        with stop_on_exit() as stop:
            held = await asyncio.to_thread(sources.mentions, files, words, stop)
        common, folders = Counter(word for each in held.values() for word in each), {path.parent for path in was}
        total = len(files)

        def likelihood(path: Path) -> float:
            is_near = path.parent in folders or any(word in modules for word in held[path])
            return sum(math.log(1 + total / common[word]) for word in held[path]) * (2 if is_near else 1)

        files = sorted(held, key=likelihood, reverse=True)
    readable = (path for path in files if context.policy.may_read(str(path)))
    return await asyncio.to_thread(lambda: [path for path, _ in zip(readable, range(_OTHER_FILES), strict=False)])


def _module_name(path: Path, server: Server) -> str:
    return path.parent.name if path.stem in _NAMED_BY_FOLDER or server.language.name == "Go" else path.stem


def _changed_names(was: str, now: str, symbols: Sequence[Symbol]) -> list[str]:
    """The names that other files may depend on: of the definitions that changed, and those that are gone."""
    changes = [each for each in Indel.opcodes(Lines(was).rows, Lines(now).rows) if each.tag != "equal"]

    def around(symbols: Sequence[Symbol]) -> Iterator[str]:
        for symbol in symbols:
            first, last = symbol.range.start.line, symbol.range.end.line
            if any(first <= each.dest_end and each.dest_start <= last + 1 for each in changes):
                yield from WORD.findall(symbol.name)
                yield from around(symbol.children or ())

    return [*around(symbols), *sorted(set(WORD.findall(was)) - set(WORD.findall(now))), *_fewer(was, now)]


def _fewer(was: str, now: str) -> list[str]:
    return list(Counter(WORD.findall(was)) - Counter(WORD.findall(now)))


def _reworded(earlier: Texts, now: Texts) -> set[str]:
    """The words of which the edits left fewer or more."""
    return {word for path, was in earlier.items() for word in (*_fewer(was, now[path]), *_fewer(now[path], was))}
