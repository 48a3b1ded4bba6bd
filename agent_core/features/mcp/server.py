"""Runs one server: starts it, calls it within time limits, and starts it again after a crash."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events import Notice
from jace.agent_core.events.features import ServerState
from jace.agent_core.features.mcp.entry import Entry
from jace.agent_core.features.mcp.log import CannotStart, Log, cause, in_words
from jace.agent_core.features.mcp.settings import McpSettings
from jace.agent_core.task_set import TaskSet
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked, tr

if TYPE_CHECKING:
    import mcp_types as types

    from jace.agent_core.features.mcp.connection import Connection

T = TypeVar("T")
_STEADY_SECONDS = 60
"""How long a server must run before its earlier crashes no longer count."""
_STATES = {
    "starting": marked("starting"),
    "ready": marked("ready"),
    "restarting": marked("restarting"),
    "failed": marked("failed"),
    "disabled": marked("disabled"),
}
_LONGEST_BACKOFF = 60
_SECONDS_TO_END = 1.5


class PausableTimeouts:
    def __init__(self) -> None:
        self._limits: dict[asyncio.Timeout, float] = {}
        self._pauses = 0

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[Callable[[], None]]:
        """A time limit that raises `TimeoutError`. It gives a function that starts the time afresh."""
        async with asyncio.timeout(None) as timeout:
            self._limits[timeout] = seconds
            try:
                self._wind(timeout)
                yield lambda: self._wind(timeout)
            finally:
                del self._limits[timeout]

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pause(1)
        try:
            yield
        finally:
            self._pause(-1)

    def _pause(self, step: int) -> None:
        self._pauses += step
        for timeout in self._limits:
            self._wind(timeout)

    def _wind(self, timeout: asyncio.Timeout) -> None:
        if timeout in self._limits and not timeout.expired():
            timeout.reschedule(None if self._pauses else asyncio.get_running_loop().time() + self._limits[timeout])


class ServerLists(Struct, frozen=True):
    """A server's tools, prompts and resources."""

    tools: "tuple[types.Tool, ...]" = ()
    prompts: "tuple[types.Prompt, ...]" = ()
    resources: "tuple[types.Resource, ...]" = ()
    templates: "tuple[types.ResourceTemplate, ...]" = ()
    has_resources: bool = False
    instructions: str = ""


class Server:
    def __init__(self, entry: Entry, runner: Runner, changed: Callable[["Server"], None], offered: bool) -> None:
        self.entry, self.name, self.runner = entry, entry.name, runner
        self.offered = offered
        """Whether the model gets its tools, and the user hears of it."""
        self.state: ServerState = "disabled"
        self._problem = Message("")
        self.protocol = ""
        self.lists = ServerLists()
        """Its tools, prompts and resources. They are kept while it restarts."""
        self.log = Log(self.settings.log_lines, entry.secrets | runner.config.secrets)
        self.timeouts = PausableTimeouts()
        self.watched: dict[str, int] = {}
        """The resources that were read, each with how often it has changed since the first time."""
        self.began = 0.0
        self.may_sign_in = False
        """Whether the user has asked to sign in, and so needs no question."""
        self.wants_sign_in = False
        """Whether it has asked for a sign-in since its start, and has not had one."""
        self.connection: Connection | None = None
        self._changed = changed
        self._settled = asyncio.Event()
        self._life: asyncio.Task[None] | None = None
        self._ending = TaskSet()
        self._settled.set()

    @property
    def settings(self) -> McpSettings:
        return self.runner.config.table(McpSettings)

    @property
    def problem(self) -> str:
        """Why it is not running, for the user."""
        return self._problem.local

    @property
    def state_name(self) -> str:
        return tr(_STATES[self.state])

    def start(self) -> None:
        """Begin to start it, and return at once. A running server is ended first."""
        self._end()
        self.began, self.wants_sign_in = time.monotonic(), False
        if self.entry.problem:
            self._fail(Message.verbatim(self.entry.problem))
        else:
            self._life = asyncio.create_task(self._live(set(self._ending)))
            self._set("starting")

    def halt(self) -> None:
        """Begin to stop it, and return while the process is still ending."""
        self._end()
        self._set("disabled")

    async def stop(self) -> None:
        self.halt()
        await self._ending.settle()

    async def settled(self) -> None:
        """Wait while it starts or restarts."""
        while not self._settled.is_set():
            await self._settled.wait()

    async def ready(self) -> "Connection":
        """Wait until it is ready. Raises `ToolError` if it does not get there."""
        await self.settled()
        if self.connection is None:
            off = self.state == "disabled"
            state = Message(
                "The MCP server {name} is disabled." if off else "The MCP server {name} is not running. {problem}",
                name=self.name,
                problem=self._problem,
            )
            advice = Message(
                "/mcp {verb} {name} starts it.", verb=marked("enable") if off else marked("restart"), name=self.name
            )
            raise ToolError(Message.joined(" ", [state, self.offered and advice]))
        return self.connection

    async def call(
        self, tool: str, arguments: dict[str, Any], on_progress: Callable[[str], object] = len
    ) -> "types.CallToolResult":
        """Call one of its tools. The caller must have passed the gate."""
        return await self._request(lambda link: link.call(tool, arguments, on_progress))

    async def read(self, uri: str) -> "types.ReadResourceResult":
        return await self._request(lambda link: link.read(uri))

    async def prompt(self, name: str, arguments: dict[str, str]) -> "types.GetPromptResult":
        return await self._request(lambda link: link.prompt(name, arguments))

    async def sign_out(self) -> None:
        """Forget its OAuth tokens."""
        oauth = await asyncio.to_thread(import_module, f"{__package__}.oauth")
        await oauth.sign_out(self)

    def update(self, lists: ServerLists) -> None:
        self.lists = lists
        self._changed(self)

    def tell(self, text: str, warning: bool = False) -> None:
        if self.offered:
            self.runner.bus.publish(Notice(text=text, level="warning" if warning else "info"))

    def interrupted(self, connection: "Connection") -> None:
        """Note that a connection is lost, so that calls wait for the next."""
        if self.connection is connection:
            self._set("restarting")

    async def _request(self, send: "Callable[[Connection], Awaitable[T]]", again: bool = True) -> T:
        link = await self.ready()
        try:
            return await send(link)
        except TimeoutError:
            what = Message(
                "The MCP server {name} gave no answer in {call_timeout:g} s (mcp.call_timeout). It may still "
                "have acted.",
                name=self.name,
                call_timeout=self.settings.call_timeout,
            )
        except Exception as error:
            if link.session_expired and again:
                return await self._request(send, again=False)
            what = Message(
                "The MCP server {name} answered with an error: {in_words}", name=self.name, in_words=in_words(error)
            )
            if link.lost:
                what = Message(
                    "The MCP server {name} stopped during the call, which may have had effects. {lost}",
                    name=self.name,
                    lost=link.lost,
                )
        raise ToolError(self.log.clean_both(what))

    async def _live(self, earlier: set[asyncio.Task[None]]) -> None:
        if earlier:
            await asyncio.wait(earlier)
        try:
            await asyncio.to_thread(import_module, f"{__package__}.connection")
            self._fail(await self._keep_running())
        except Exception as error:
            self._fail(in_words(error))

    async def _keep_running(self) -> Message:
        """Restart it after each crash, and return why it was given up."""
        crashes = 0
        while True:
            began = time.monotonic()
            problem = lost = await self._connect()
            crashes = 1 if time.monotonic() - began > _STEADY_SECONDS else crashes + 1
            if self.entry.command and (lines := self.log.lines) and not lines[-1].startswith("[jace]"):
                problem = Message("{problem} Its last line: {line}", problem=lost, line=one_line(lines[-1]))
            if crashes > self.settings.restarts:
                return Message(
                    "{problem} (Given up after {restarts}.)",
                    problem=problem,
                    restarts=Message.plural("{n} restart", "{n} restarts", crashes - 1),
                )
            delay = min(self.settings.backoff * 2 ** min(crashes - 1, 20), _LONGEST_BACKOFF)
            self._set("restarting", problem)
            self.log.note("[jace] " + tr("{problem} Starting it again in {delay:g} s.", problem=lost, delay=delay))
            if crashes == 1:
                self.tell(
                    tr(
                        "The MCP server {name} stopped, and is started again. {problem}",
                        name=self.name,
                        problem=self.problem,
                    ),
                    warning=True,
                )
            await asyncio.sleep(delay)

    async def _connect(self, legacy: bool = False) -> Message:
        """Serve until the connection ends, and return why it did."""
        from jace.agent_core.features.mcp.connection import Connection

        link, life = Connection(self, legacy or self.entry.legacy), asyncio.current_task()

        def opened() -> None:
            self.protocol, self.may_sign_in = link.protocol, False
            self._set("ready", connection=link)

        try:
            await link.serve(opened)
        except Exception as error:
            if isinstance(reason := cause(error), CannotStart) and life is self._life:
                raise reason from None
            link.lost = link.lost or in_words(error)
        if life is not self._life:
            raise asyncio.CancelledError  # An error on the way out took the place of the cancel.
        # Some older servers exit on any first message but `initialize`.
        if self.entry.command and not link.protocol and not link.legacy:
            return await self._connect(legacy=True)
        return link.lost

    def _end(self) -> None:
        if life := self._life:
            self._life = None
            _cancel_until_done(self._ending.keep(life))

    def _fail(self, problem: Message) -> None:
        self._set("failed", problem)
        self.log.note(f"[jace] {problem.local}")
        self.tell(
            tr("The MCP server {name} is not running. {problem}", name=self.name, problem=self.problem), warning=True
        )

    def _set(self, state: ServerState, problem: Message | None = None, connection: "Connection | None" = None) -> None:
        self.state, self._problem, self.connection = state, self.log.clean_both(problem or Message("")), connection
        if state in ("starting", "restarting"):
            self._settled.clear()
        else:
            self._settled.set()
        self.update(ServerLists() if state in ("failed", "disabled") else self.lists)


def _cancel_until_done(life: "asyncio.Task[None]") -> None:
    """Cancel a task until it ends. The SDK's scopes can swallow a cancel."""
    if life.cancel():
        life.get_loop().call_later(_SECONDS_TO_END, _cancel_until_done, life)
