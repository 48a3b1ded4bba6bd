"""The language server of one language in one folder: starts it, keeps it up to date, and asks it about files."""

import asyncio
import importlib
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.features.language_servers import languages, protocol
from jace.agent_core.features.language_servers.languages import PYTHON, Language, Program
from jace.agent_core.features.language_servers.protocol import Diagnostic, Lost, Position, Range, Refused
from jace.agent_core.features.language_servers.sources import Stamps, source_files, stamps
from jace.agent_core.text import one_line
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import Message, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.sandboxing import keep_confined
from jace.agent_core.workspace.dependencies import site_packages
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.walk import stop_on_exit

if TYPE_CHECKING:
    from jace.agent_core.features.language_servers.connection import Connection

_CRASHES = 3
"""How often a server may end by itself before it is given up."""
_ERROR = 1
_CREATED, _CHANGED, _DELETED = 1, 2, 3
_CAPABILITIES = {
    "general": {"positionEncodings": ["utf-16"]},
    "workspace": {
        "configuration": True,
        "workspaceEdit": {"documentChanges": True},
        "didChangeWatchedFiles": {"dynamicRegistration": True, "relativePatternSupport": True},
    },
    "textDocument": {
        "diagnostic": {"relatedInformation": True},
        "publishDiagnostics": {"versionSupport": True, "relatedInformation": True},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "rename": {},
    },
    "experimental": {"serverStatusNotification": True},
}


async def import_client() -> None:
    """Import pygls off the event loop, as it takes most of a second."""
    await asyncio.to_thread(importlib.import_module, f"{__package__}.connection")


class _TsPlace(Struct, frozen=True):
    line: int
    offset: int

    @property
    def position(self) -> Position:
        return Position(self.line - 1, self.offset - 1)


class _TsError(Struct, frozen=True):
    start: _TsPlace
    end: _TsPlace
    text: str
    code: int
    category: str


class _TsAnswer(Struct, frozen=True):
    body: list[_TsError]


class Server:
    """Whoever asks it holds `in_use`, and first says with `show` what the files hold. It reads the rest from disk."""

    def __init__(self, language: Language, programs: list[Program], top: Path) -> None:
        self.language, self.top = language, top
        self.name = programs[0].name
        self.problem = Message("")
        """Why it is given up, if it is."""
        self.trouble = ""
        """What it says that it could not load, if anything."""
        self.files: Stamps = {}
        """The language's files, as the server has been told of them."""
        self.has_packages = False
        """Whether the project's installed packages were found, so that a missing import is worth a word."""
        self.last_used = time.monotonic()
        self._programs, self._program = programs, programs[0]
        self._lock = asyncio.Lock()
        self._connection: Connection | None = None
        self._set_up: Stamps = {}
        self._crashes = 0
        self._confined = False
        self._version = 0
        self._shown: dict[Path, str] = {}
        self._published: dict[Path, tuple[int, asyncio.Future[list[Diagnostic]]]] = {}
        self._loaded: asyncio.Future[None] | None = None

    @property
    def is_running(self) -> bool:
        return bool(self._connection and self._connection.is_open)

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    @asynccontextmanager
    async def in_use(self, context: RunContext) -> AsyncIterator[None]:
        """Have the server to oneself, running and up to date with the disk. Raises `Lost` if that cannot be."""
        async with self._lock:
            if self.problem:
                raise Lost(self.problem)
            try:
                await self._bring_up_to_date(context)
                yield
            except Lost as lost:
                self._crashes += 1
                if not self.problem and (self._crashes >= _CRASHES or self._connection is None):
                    self.problem = Message.both(
                        *(one_line(context.secrets.mask(text), 300).rstrip(".。") for text in (str(lost), lost.local))
                    )
                    text = tr(
                        "The {language} language server, {name}, is not used: {problem}. /lsp on tries it again.",
                        language=tr(self.language.name),
                        name=self.name,
                        problem=self.problem,
                    )
                    context.emit(Notice(level="warning", text=text))
                raise
            finally:
                self.last_used = time.monotonic()

    def stop(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._shown, self._published = None, {}, {}

    def close(self) -> None:
        """Stop it for good."""
        self.problem = self.problem or Message("it was stopped")
        self.stop()

    def show(self, texts: Mapping[Path, str]) -> None:
        """Have the server see these texts in place of the files, and all other files as they are on disk."""
        for path in [path for path in self._shown if path not in texts]:
            self._close(path)
        for path, text in texts.items():
            if path not in self._shown:
                self._open(path, text)
            elif text != self._shown[path]:
                self._shown[path], self._version = text, self._version + 1
                document = {"uri": path.as_uri(), "version": self._version}
                changed = {"textDocument": document, "contentChanges": [{"text": legible(text)}]}
                self._connected.notify("textDocument/didChange", changed)

    async def errors(self, paths: Iterable[Path]) -> dict[Path, list[Diagnostic]]:
        """The errors in files that are shown, without warnings. A file that the server will not judge is left out."""
        asked = list(paths)
        await self._until_loaded()
        found = {}
        for path, answer in zip(
            asked, await asyncio.gather(*map(self._ask, asked), return_exceptions=True), strict=True
        ):
            if isinstance(answer, list):
                found[path] = [each for each in answer if each.severity in (_ERROR, None)]
            elif not isinstance(answer, Refused):
                raise answer
        return found

    async def symbols(self, path: Path) -> list[protocol.Symbol]:
        """What a file defines, with the members of each."""
        with suppress(Refused):
            return await self._request("textDocument/documentSymbol", path, list[protocol.Symbol] | None) or []
        return []

    async def definitions(self, path: Path, position: Position) -> list[protocol.Location]:
        await self._until_loaded()
        with suppress(Refused):
            kind = list[protocol.Location] | protocol.Location | None
            found = await self._request("textDocument/definition", path, kind, position=msgspec.to_builtins(position))
            return found if isinstance(found, list) else [found] if found else []
        return []

    async def rename(self, path: Path, position: Position, name: str) -> protocol.WorkspaceEdit:
        await self._until_loaded()
        kind, at = protocol.WorkspaceEdit | None, msgspec.to_builtins(position)
        edit = await self._request("textDocument/rename", path, kind, position=at, newName=name)
        return edit or protocol.WorkspaceEdit()

    @property
    def _connected(self) -> "Connection":
        if self._connection is None:
            raise Lost("it was stopped")
        return self._connection

    async def _request(self, method: str, path: Path, kind: Any, **more: Any) -> Any:
        return await self._connected.request(method, {"textDocument": {"uri": path.as_uri()}, **more}, kind)

    async def _ask(self, path: Path) -> list[Diagnostic]:
        if self._program.errors_by == "request":
            return (await self._request("textDocument/diagnostic", path, protocol.Report)).items or []
        if self._program.errors_by == "notification":
            # Only the answer to an opening is sure to come, and to take in the changes to other files.
            self._open(path, self._close(path))
            self._published[path] = self._version, asyncio.get_running_loop().create_future()
            return await self._connected.wait(self._published[path][1])
        found: list[_TsError] = []
        for command in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
            call = {"command": "typescript.tsserverRequest", "arguments": [command, {"file": path.as_uri()}]}
            answer: _TsAnswer = await self._connected.request("workspace/executeCommand", call, _TsAnswer)
            found += [each for each in answer.body if each.category == "error"]
        return [Diagnostic(Range(each.start.position, each.end.position), each.text, code=each.code) for each in found]

    def _open(self, path: Path, text: str) -> None:
        self._shown[path], self._version = text, self._version + 1
        kind = self.language.suffixes[path.suffix]
        document = {"uri": path.as_uri(), "languageId": kind, "version": self._version, "text": legible(text)}
        self._connected.notify("textDocument/didOpen", {"textDocument": document})

    def _close(self, path: Path) -> str:
        self._connected.notify("textDocument/didClose", {"textDocument": {"uri": path.as_uri()}})
        self._published.pop(path, None)
        return self._shown.pop(path)

    def _take_errors(self, params: Any) -> None:
        with suppress(msgspec.ValidationError, KeyError, ValueError):
            published = msgspec.convert(params, protocol.Published)
            version, waiting = self._published[protocol.path_of(published.uri)]
            if published.version == version and not waiting.done():
                waiting.set_result(published.diagnostics)

    def _take_status(self, params: Any) -> None:
        if self._loaded and isinstance(params, dict) and params.get("quiescent"):
            self.trouble = "" if params.get("health") == "ok" else str(params.get("message"))
            if not self._loaded.done():
                self._loaded.set_result(None)

    async def _until_loaded(self) -> None:
        if self._loaded and not self._loaded.done():
            await self._connected.wait(asyncio.shield(self._loaded))

    async def _bring_up_to_date(self, context: RunContext) -> None:
        config, root = context.config, context.workspace.root
        environ = environment(config)

        def look() -> tuple[Stamps, Stamps, Path | None]:
            python = languages.python_environment(self.top, root, config.root, environ)
            packages = site_packages(python) if self.language is PYTHON else [self.top / "node_modules"]
            set_up = stamps([*packages, *(self.top / name for name in self.language.project_files)])
            self.has_packages = self.language.name == "Go" or any(folder in set_up for folder in packages)
            return stamps(source_files(self.language, self.top, root, stop)), set_up, python

        with stop_on_exit() as stop:
            files, set_up, python = await asyncio.to_thread(look)
        must_be_confined = config.settings.commands.sandbox or context.policy.mode == "sandboxed"
        if not self.is_running or set_up != self._set_up or (must_be_confined and not self._confined):
            if python and self.language is PYTHON:
                environ["VIRTUAL_ENV"] = str(python)
            self.files = files
            await self._start(environ, context)
        elif changed := {path for path, _ in files.items() ^ self.files.items()}:
            kinds = {
                path: _DELETED if path not in files else _CHANGED if path in self.files else _CREATED
                for path in changed
            }
            changes = [{"uri": path.as_uri(), "type": kind} for path, kind in kinds.items()]
            self._connected.notify("workspace/didChangeWatchedFiles", {"changes": changes})
        self.files, self._set_up = files, set_up

    async def _start(self, environ: dict[str, str], context: RunContext) -> None:
        """Start the first of the language's programs that works."""
        await import_client()
        problems = []
        for program in self._programs:
            self.stop()
            try:
                await keep_confined(context)
                if self.problem:
                    raise Lost(self.problem)
                await self._initialise(program, environ, context)
            except (JaceError, OSError) as error:
                problems.append(Message.of(error))
            except asyncio.CancelledError:
                self.stop()
                raise
            else:
                self._program, self.name = program, program.name
                return
        self.stop()
        raise Lost(problems[0])

    async def _initialise(self, program: Program, environ: dict[str, str], context: RunContext) -> None:
        from jace.agent_core.features.language_servers.connection import Connection

        self._confined = context.workspace.sandbox is not None
        self._loaded = asyncio.get_running_loop().create_future() if program.loads else None
        listeners = {
            "textDocument/publishDiagnostics": self._take_errors,
            "experimental/serverStatus": self._take_status,
        }
        options = languages.options_for(program, self.files)
        argv, settings = [program.path, *program.arguments], {program.section or program.name: options}
        connection = self._connection = Connection(argv, self.top, environ, context.workspace, settings, listeners)
        params = {
            "processId": None,  # A sandbox has ids of its own.
            "clientInfo": {"name": "jace"},
            "rootUri": self.top.as_uri(),
            "workspaceFolders": [{"uri": self.top.as_uri(), "name": self.top.name}],
            "capabilities": _CAPABILITIES,
            "initializationOptions": options,
        }
        await connection.request("initialize", params, dict[str, Any])
        connection.notify("initialized", {})
