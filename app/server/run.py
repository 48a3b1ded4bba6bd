"""Starts the server: puts the routes behind the guard, binds the port, and stops cleanly on a signal."""

import asyncio
import errno
import logging
import os
import secrets
import signal
import socket
import sys
from importlib.metadata import version
from types import FrameType

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from msgspec.structs import replace

from jace.agent_core.commands.launch import warn_of_untrusted
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.llm.client import preload
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.debug_log import start_debug_log
from jace.agent_core.settings.load import load
from jace.agent_core.text.language import Message, language_for, speaking, tr
from jace.app.server.guard import Guard
from jace.app.server.problems import EXPLAINED, explain
from jace.app.server.routes import chat, model, page, sessions
from jace.app.server.routes import threads as thread_routes
from jace.app.server.shapes import Problem
from jace.app.server.threads import Threads


def build(threads: Threads) -> FastAPI:
    app = FastAPI(
        title="Jace",
        version=version("jace"),
        # Those two pages load their scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        exception_handlers=dict.fromkeys(EXPLAINED, explain),
    )
    app.state.threads = threads
    app.add_middleware(Guard, settings=threads.config.settings.server)
    app.include_router(page.router)
    for routes in (thread_routes, model, chat, sessions):
        app.include_router(
            routes.router,
            # For the schema only: the guard checks the key.
            dependencies=[Depends(HTTPBearer(auto_error=False))],
            responses={"4XX": {"model": Problem, "description": "What is wrong, and what to do."}},
        )
    return app


HOST = "127.0.0.1"
_GRACE_SECONDS = 2


class Server(uvicorn.Server):
    def __init__(self, config: Config, yes: bool) -> None:
        self.threads = Threads(config, yes)
        super().__init__(
            uvicorn.Config(
                build(self.threads),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
        )

    async def main_loop(self) -> None:
        asyncio.get_running_loop().run_in_executor(None, preload)
        sweeping = asyncio.create_task(self.threads.sweep())
        try:
            await super().main_loop()
        finally:
            sweeping.cancel()
            # Before uvicorn waits for its connections: this cancels the turns, and so ends the streams.
            await self.threads.close()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop the server. uvicorn's handler raises the signal again, so an orderly stop would look like a kill."""
        self.force_exit, self.should_exit = self.should_exit, True


def serve(config: Config, port: str | None, yes: bool) -> int:
    made = "" if config.settings.server.api_key else secrets.token_hex(24)
    config = _for_serving(config, port, made)
    start_debug_log(config)
    _log_faults()
    warn_of_untrusted(config)
    server = Server(config, yes)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, server.handle_exit)
    with listen(config.settings.server.port) as listener:
        url = f"http://{HOST}:{listener.getsockname()[1]}"
        # uvicorn puts in the same handlers only once it runs, and a script may signal as soon as it has read this.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        _announce(config, url, made)
        server.run([listener])
    return 0


def _announce(config: Config, url: str, key: str | None) -> None:
    at_terminal = sys.stdout and sys.stdout.isatty()
    with speaking(language_for(config.settings.ui.language, config.origin.environ) if at_terminal else "en"):
        lines = [tr("Jace serves {folder} at {url}", folder=config.root, url=url)]
        lines += [tr("Key: {key}", key=key)] if key else []
        # The key follows the #, so that no request carries it in its address.
        lines.append(tr("Playground: {url}", url=f"{url}/#key={key}" if key else f"{url}/"))
        print(*lines, tr("Ctrl+C stops it."), sep="\n", flush=True)


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        in_use = error.errno == errno.EADDRINUSE
        cause = Message("it is already in use") if in_use else Message.detail(os.strerror(error.errno or 0))
        raise JaceError(
            "Cannot listen on port {port}: {cause}. Choose another with --port.", port=port, cause=cause
        ) from None
    # Connections inherit it. Without it, a small event waits for the last one's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _for_serving(config: Config, port: str | None, key: str) -> Config:
    """The settings with all that this run decided among the flags, since each thread loads them afresh."""
    decided = {"server.port": port, "server.api_key": key or None}
    if "limits.max_steps" not in config.sources:
        decided["limits.max_steps"] = str(config.settings.limits.headless_max_steps)
    config = load(replace(config.origin, flags={**config.origin.flags, **decided}))
    key = config.settings.server.api_key
    if not (key.isascii() and key.isprintable() and key.strip()):
        raise SettingsError("JACE_SERVER_KEY must be printable ASCII, because it travels in a header.")
    return config


def _log_faults() -> None:
    """Send uvicorn's warnings to the debug log, where keys are masked."""
    logger = logging.getLogger("uvicorn")
    logger.parent = logging.getLogger("jace")
    logger.setLevel(logging.WARNING)
