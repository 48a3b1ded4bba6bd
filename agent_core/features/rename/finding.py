"""Works out a rename: checks the names, gathers the files that hold them, and asks whoever knows the language."""

import asyncio
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from jace.agent_core.errors import ToolError
from jace.agent_core.events.search import IndexProgress
from jace.agent_core.features.language_servers import sources
from jace.agent_core.features.language_servers.languages import LANGUAGES, PYTHON, Language, language_of, top_of
from jace.agent_core.features.language_servers.protocol import Lost
from jace.agent_core.features.language_servers.servers import Servers
from jace.agent_core.features.rename.by_server import INSTEAD, rename_by_server
from jace.agent_core.features.rename.in_python import rename_in_python
from jace.agent_core.features.rename.renaming import Renaming, Request, occurrences
from jace.agent_core.text import one_line, some_message
from jace.agent_core.text.language import Message, plural, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.walk import missing, stop_on_exit

_FEW_FILES = 10


async def find_renaming(
    file: str, symbol: str, new_name: str, line: int | None, servers: Servers | None, context: RunContext
) -> Renaming:
    (path, shown), root = context.workspace.locate(file), context.workspace.root
    if not (path.is_relative_to(root) and context.policy.may_read(str(path))):
        raise ToolError(
            "{shown} is outside the project, or may not be read unasked. {instead}",
            shown=shown,
            instead=Message(INSTEAD),
        )
    if not path.is_file():
        raise await asyncio.to_thread(missing, path, shown, root, context.policy.may_read)
    if not (language := language_of(path)):
        raise ToolError(
            "Only {languages} can be renamed, not {shown}. {instead}",
            languages=some_message([each.name for each in LANGUAGES], 9),
            shown=shown,
            instead=Message(INSTEAD),
        )
    *owners, name = re.split(r"\.|::", symbol.strip().removesuffix("()"))
    new_name = re.sub(rf"^{re.escape(owners[-1])}(\.|::)", "", new_name.strip()) if owners else new_name.strip()
    _check_names(name, new_name, language)
    server = servers.server_for(path, context) if servers and language is not PYTHON else None
    if not (server or language is PYTHON):
        why = (
            Message("none is installed. {install}", install=Message(language.install))
            if servers
            else Message("they are turned off")
        )
        raise ToolError(
            "A rename in {language} needs a language server, and {why}\n{instead}",
            language=language.name,
            why=why,
            instead=Message(INSTEAD),
        )
    top = root if language is PYTHON else top_of(path, language, root)
    with _progress(tr("Looking for {name}", name=name), context), stop_on_exit() as stop:
        texts = await asyncio.to_thread(_holding, (name, new_name), path, language, top, context, stop)
    request = Request(path, owners[-1] if owners else "", name, new_name, line, texts)
    if not any(occurrences(name, context.secrets.mask(texts[path]))):
        raise request.absent(context)
    finding = plural("Finding the references in {n} file", "Finding the references in {n} files", len(texts))
    if not (servers and server):
        with _progress(finding, context, len(texts)):
            return await rename_in_python(request, context)
    if not await servers.allowed([server], context):
        raise ToolError(
            "This rename needs {name}, which the user has not allowed with /lsp on. {instead}",
            name=server.name,
            instead=Message(INSTEAD),
        )
    try:
        with _progress(finding, context, len(texts)):
            return await rename_by_server(request, server, context)
    except Lost as lost:
        raise ToolError(
            "{name} could not rename it: {why}. {instead}",
            name=server.name,
            why=Message.both(*(one_line(context.secrets.mask(text)) for text in (str(lost), lost.local))),
            instead=Message(INSTEAD),
        ) from None
    finally:
        servers.trim()


@contextmanager
def _progress(doing: str, context: RunContext, files: int = 0) -> Iterator[None]:
    """Say what takes the time, since the call is shown only once its files are known."""
    context.emit(IndexProgress(doing=doing, begins=files > _FEW_FILES))
    try:
        yield
    finally:
        context.emit(IndexProgress(doing=""))


def _check_names(name: str, new_name: str, language: Language) -> None:
    for each in (name, new_name):
        plain = each.removeprefix("#").replace("$", "_") if language.name == "TypeScript" else each
        if not plain.isidentifier() or (each is new_name and unicodedata.normalize("NFKC", each) != each):
            raise ToolError(
                "{name!r} is not a name in {language}. Give the bare name.",
                name=one_line(each, 80),
                language=language.name,
            )
    if new_name in language.keywords.split():
        raise ToolError(
            "{new_name} is a keyword of {name}. Choose another name.", new_name=new_name, name=language.name
        )
    if new_name == name:
        raise ToolError("It is called {name} already.", name=name)


def _holding(
    names: tuple[str, str], given: Path, language: Language, top: Path, context: RunContext, stop: Event
) -> dict[Path, str]:
    """The texts of the given file, and of the source files that hold one of the names."""
    texts, limit = {}, context.config.settings.tools.edit_bytes
    is_ascii = all(name.isascii() for name in names)
    for path in dict.fromkeys([given, *sources.source_files(language, top, context.workspace.root, stop)]):
        if stop.is_set():
            break
        data = sources.read(path, limit) or b""
        # Only ASCII is spelled alike in all encodings but the wide ones.
        may_hold = any(name.encode() in data for name in names) or b"\0" in data or not (is_ascii or data.isascii())
        text = sources.text_of(path, data, context) or "" if may_hold else ""
        if path == given or any(any(occurrences(name, text)) for name in names):
            texts[path] = text
    return texts
