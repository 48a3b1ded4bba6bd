"""The protocol's methods, for any number of conversations in any folders."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import acp
from acp import RequestError, schema
from msgspec.structs import replace

from jace.agent_core.errors import JaceError, NoModel, SessionBusy, SessionError
from jace.agent_core.policy.asking import Answers
from jace.agent_core.session import Session
from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.load import load
from jace.agent_core.storage.listing import list_sessions
from jace.agent_core.storage.store import Store
from jace.agent_core.text.language import tr
from jace.app.acp.conversation import Conversation
from jace.app.acp.options import modes_of, select
from jace.app.acp.prompts import Block
from jace.app.acp.stdio import Stdio
from jace.app.commands import terminal_commands
from jace.app.signals import on_signals

INVALID_PARAMS, INTERNAL_ERROR, AUTH_REQUIRED, NOT_FOUND = -32602, -32603, -32000, -32002

McpServer = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer


async def serve(origin: Origin, answers: Answers) -> None:
    """Serve an editor on standard input and output, until the input ends or a signal comes."""
    server = Server(origin, answers)
    stdio = Stdio(server.cancel_all)
    on_signals(lambda _: stdio.end(), "SIGINT", "SIGTERM", "SIGHUP")
    try:
        # The SDK answers the methods that `Server` lacks with "method not found".
        await acp.run_agent(cast(acp.Agent, server), stdio)
    finally:
        await server.close_all()


class Server:
    _editor: acp.Client

    def __init__(self, origin: Origin, answers: Answers) -> None:
        self._origin = origin
        self._answers = answers
        self._has_forms = False
        self._open: dict[str, Conversation] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def initialize(
        self, protocol_version: int, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        asking = client_capabilities.elicitation if client_capabilities else None
        self._has_forms = bool(asking and asking.form)
        has_terminal = client_capabilities and client_capabilities.auth and client_capabilities.auth.terminal
        setup = schema.TerminalAuthMethod(id="setup", name=tr("Connect a model"), args=["--setup"])
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="jace", title="Jace", version=version("jace")),
            auth_methods=[setup] if has_terminal else [],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(),
                    close=schema.SessionCloseCapabilities(),
                    additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
                ),
            ),
        )

    async def new_session(self, cwd: str, **options: Any) -> schema.NewSessionResponse:
        conversation = await self._start(cwd, None, **options)
        return schema.NewSessionResponse(session_id=conversation.id, **await _pickers(conversation))

    async def load_session(self, cwd: str, session_id: str, **options: Any) -> schema.LoadSessionResponse:
        earlier = self._open.get(session_id)
        if earlier and not (await earlier.session.state()).turns:
            return schema.LoadSessionResponse(**await _pickers(earlier))  # It is not on disk yet.
        if earlier and self._project(earlier.root) == self._project(_folder(cwd)):
            await self.close_session(session_id)
        conversation = await self._start(cwd, session_id, **options)
        return schema.LoadSessionResponse(**await _pickers(conversation))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _as_protocol_errors():
            config = await self._config(cwd or str(self._origin.root))
            listed, _problem = await asyncio.to_thread(list_sessions, store := Store(config))
        sessions = [
            schema.SessionInfo(
                session_id=one.stored.id,
                cwd=str(store.working_folder(one.stored) or config.root),
                title=one.label,
                updated_at=datetime.fromtimestamp(one.stored.used, UTC).isoformat(),
            )
            for one in listed
        ]
        return schema.ListSessionsResponse(sessions=sessions)

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        conversation = self._find(session_id)
        del self._open[session_id]
        await conversation.close()
        return schema.CloseSessionResponse()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> schema.SetSessionModeResponse:
        with _as_protocol_errors(INVALID_PARAMS):
            await select(self._find(session_id).session, "mode", mode_id)
        return schema.SetSessionModeResponse()

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        conversation = self._find(session_id)
        with _as_protocol_errors(INVALID_PARAMS):
            await conversation.set_option(config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=conversation.options)

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        with _as_protocol_errors():
            return schema.PromptResponse(stop_reason=await self._find(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if conversation := self._open.get(session_id):
            conversation.cancel()

    def cancel_all(self) -> None:
        for conversation in self._open.values():
            conversation.cancel()

    async def close_all(self) -> None:
        await asyncio.gather(*map(self.close_session, list(self._open)), return_exceptions=True)

    def _find(self, session_id: str) -> Conversation:
        if session_id not in self._open:
            raise RequestError(
                NOT_FOUND, tr("The session {id!r} is not open. Load it, or start a new one.", id=session_id)
            )
        return self._open[session_id]

    def _project(self, folder: Path) -> Path:
        return replace(self._origin, root=folder).project

    async def _config(self, cwd: str, others: Sequence[str] = ()) -> Config:
        flags = self._origin.flags
        if others:
            flags = {**flags, "permissions.add_dirs": [*flags.get("permissions.add_dirs", ()), *others]}
        return await asyncio.to_thread(load, replace(self._origin, root=_folder(cwd), flags=flags))

    async def _start(
        self,
        cwd: str,
        resume: str | None,
        mcp_servers: list[McpServer] | None = None,
        additional_directories: list[str] | None = None,
        **_: Any,
    ) -> Conversation:
        with _as_protocol_errors():
            config = await self._config(cwd, additional_directories or ())
            commands = terminal_commands(config)
            session = await Session.open(config, answers=self._answers, resume=resume, commands=commands)
            state = await session.state()
            conversation = Conversation(self._editor, session, state, resume or state.session_id, self._has_forms)
            try:
                await conversation.start(list(map(_entry, mcp_servers or ())), resumed=resume is not None)
            except BaseException:
                await conversation.close()
                raise
        self._open[conversation.id] = conversation
        return conversation


async def _pickers(conversation: Conversation) -> dict[str, Any]:
    return {"modes": await modes_of(conversation.session), "config_options": conversation.options}


def _folder(cwd: str) -> Path:
    with contextlib.suppress(OSError, ValueError):
        if Path(cwd).is_absolute() and Path(cwd).is_dir():
            return Path(cwd).resolve()
    raise RequestError(
        INVALID_PARAMS, tr("cwd must be the absolute path of a folder, and {cwd!r} is not one.", cwd=cwd)
    )


def _entry(server: McpServer) -> dict[str, Any]:
    """The server as the query `add_mcp_server` takes it."""
    if isinstance(server, schema.McpServerStdio):
        env = {one.name: one.value for one in server.env}
        return {"name": server.name, "command": server.command, "args": server.args, "env": env}
    if isinstance(server, schema.AcpMcpServer):
        return {
            "name": server.name,
            "problem": tr("Jace reaches MCP servers by stdio, HTTP or SSE, and not through ACP."),
        }
    headers = {one.name: one.value for one in server.headers}
    return {"name": server.name, "url": server.url, "headers": headers, "sse": isinstance(server, schema.SseMcpServer)}


@contextlib.contextmanager
def _as_protocol_errors(code: int = INTERNAL_ERROR) -> Iterator[None]:
    """Raise a `JaceError` as the protocol's error, with the cause in its message, which is what editors show."""
    try:
        yield
    except NoModel as error:
        raise RequestError(AUTH_REQUIRED, error.local) from None
    except JaceError as error:
        missing = isinstance(error, SessionError) and not isinstance(error, SessionBusy)
        raise RequestError(NOT_FOUND if missing else code, error.local) from None
