"""One command line while it runs, in a call or as a job."""

import asyncio
import signal
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from jace.agent_core.settings.config import Config
from jace.agent_core.workspace.output import Mask, Output
from jace.agent_core.workspace.shell import environment, shell_command
from jace.agent_core.workspace.workspace import Workspace

_LIVE_SECONDS = 0.1


class ShellRun:
    def __init__(
        self,
        command: str,
        workspace: Workspace,
        config: Config,
        log: Path,
        excerpt_bytes: int,
        mask: Mask,
        exports: Mapping[str, str],
        folder: Path,
    ) -> None:
        self.command = command
        self.cwd = "" if folder == workspace.root else workspace.name(folder)
        self.log = log
        self.output = Output(log, excerpt_bytes, config.settings.commands.log_bytes, mask)
        self.stopped = False
        environ = environment(config) | dict(exports) | {"PWD": str(folder)}
        argv = shell_command(command, environ, project=workspace.root)
        self.process = workspace.start(argv, environ, self.output.feed, folder=folder)
        self._started = time.monotonic()
        self.over = asyncio.create_task(self._finish())
        """Done when every process has ended and the output is whole."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def outcome(self) -> str:
        code = self.process.code
        if self.stopped or code is None:
            return "stopped" if self.stopped else "running"
        return f"exit {code}" if code >= 0 else f"ended by signal {-code} ({signal.strsignal(-code)})"

    async def follow(self, seconds: float, show: Callable[[str], object], children: bool = False) -> None:
        """Show its output until the shell has ended, or its `children` too, or the time is up."""
        deadline = time.monotonic() + seconds
        try:
            while not self.over.done() and (left := deadline - time.monotonic()) > 0:
                if not children and self.process.code is not None and not self.process.gone:
                    return
                await asyncio.wait([self.over], timeout=min(left, _LIVE_SECONDS))
                self.show(show)
        finally:
            self.show(show)

    async def stop(self) -> None:
        self.stopped |= not self.process.gone
        await self.process.stop()
        if self.process.gone:
            await asyncio.wait([self.over])

    def show(self, show: Callable[[str], object]) -> None:
        if fresh := self.output.take_fresh():
            show(fresh)

    async def _finish(self) -> None:
        await self.process.wait_until_gone()
        await asyncio.to_thread(self.output.feed, b"", final=True)
