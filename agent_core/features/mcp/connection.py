"""One connection to a server, in any revision of the protocol. Importing this module loads the SDK."""

import asyncio
import itertools
import logging
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPDeprecationWarning, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec.structs import replace

from jace.agent_core.features.mcp.log import CannotStart, in_words
from jace.agent_core.features.mcp.requests import Requests
from jace.agent_core.features.mcp.server import Server, ServerLists
from jace.agent_core.features.mcp.transports import Remote, stdio
from jace.agent_core.task_set import TaskSet
from jace.agent_core.text.language import Message, marked, tr

# Both would be printed over the screen.
warnings.filterwarnings("ignore", category=MCPDeprecationWarning)
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("client").addHandler(logging.NullHandler())

_JACE = types.Implementation(name="jace", version=version("jace"))
_MOST_PAGES = 1000
_LISTEN_AGAIN_SECONDS = 2
_LIST_NAMES = {
    "tools": marked("tools"),
    "prompts": marked("prompts"),
    "resources": marked("resources"),
    "resource_templates": marked("resource templates"),
}
_ALL_LISTS = ("tools", "prompts", "resources")


class Connection:
    _client: Client

    def __init__(self, server: Server, legacy: bool) -> None:
        self.legacy = legacy or server.entry.sse
        self.protocol = ""
        self.lost = Message("")
        """Why the connection has ended."""
        self.refreshing: asyncio.Task[None] | None = None
        self._server = server
        self._remote = Remote(server) if server.entry.url else None
        self._requests = Requests(server)
        self._in_flight = 0
        self._over = asyncio.Event()
        self._opened = False
        self._stale: set[str] = set()
        self._subscribed: set[str] = set()
        self._tasks = TaskSet()

    @property
    def session_expired(self) -> bool:
        """Whether the server turned a request away unread, so that it is safe to send again."""
        return self._remote is not None and self._remote.session_expired

    async def serve(self, opened: Callable[[], None]) -> None:
        """Connect, and return when the connection is lost. One task, this one, must enter and leave the SDK."""
        server, seconds = self._server, self._server.settings.start_timeout
        async with AsyncExitStack() as stack:
            try:
                async with server.timeouts.limit(seconds):
                    await self._open(stack)
            except TimeoutError:
                raise CannotStart("It did not answer in {seconds:g} s (mcp.start_timeout).", seconds=seconds) from None
            except Exception as error:
                if self._remote:
                    self._remote.explain(error)
                raise
            if not self.lost:
                opened()
            await self._over.wait()

    async def call(
        self, tool: str, arguments: dict[str, Any], on_progress: Callable[[str], object]
    ) -> types.CallToolResult:
        async with self._request() as more_time:

            async def progressed(progress: float, total: float | None, message: str | None) -> None:
                more_time()
                on_progress(f"{progress:g}{f'/{total:g}' if total else ''} {message or ''}".strip())

            return await self._client.call_tool(tool, arguments, progress_callback=progressed)

    async def read(self, uri: str) -> types.ReadResourceResult:
        async with self._request():
            result = await self._client.read_resource(uri)
            self._server.watched.setdefault(uri, 0)
            await self._subscribe(uri)
            return result

    async def prompt(self, name: str, arguments: dict[str, str]) -> types.GetPromptResult:
        async with self._request():
            return await self._client.get_prompt(name, arguments)

    @asynccontextmanager
    async def _request(self) -> AsyncIterator[Callable[[], None]]:
        self._in_flight += 1
        try:
            async with self._server.timeouts.limit(self._server.settings.call_timeout) as more_time:
                yield more_time
        except MCPError as error:
            if isinstance(error, ConnectionClosedError) or self.session_expired:
                self._lose(in_words(error))
            raise
        except asyncio.CancelledError:
            if self._in_flight == 1:
                self._requests.withdraw()
            raise
        finally:
            self._in_flight -= 1

    def _lose(self, why: Message) -> None:
        self.lost = self.lost or why
        self._server.interrupted(self)
        self._over.set()

    async def _open(self, stack: AsyncExitStack) -> None:
        server, requests = self._server, self._requests
        client = Client(
            self._remote.transport()
            if self._remote
            else stdio(server.entry, server.runner.config, server.log, self._lose),
            mode="legacy" if self.legacy else "auto",
            client_info=_JACE,
            message_handler=self._notified,
            list_roots_callback=requests.roots,
            sampling_callback=requests.sample,
            elicitation_callback=requests.elicit,
            cache=None,
            validate_tool_results=False,
        )
        self._client = await stack.enter_async_context(client)
        stack.callback(self._tasks.cancel)
        self.protocol = client.protocol_version
        has = client.server_capabilities
        changing = [name for name in _ALL_LISTS if getattr(getattr(has, name), "list_changed", False)]
        if changing and self.protocol in MODERN_PROTOCOL_VERSIONS:
            await self._listen(**{f"{name}_list_changed": True for name in changing})
        lists = ServerLists(has_resources=has.resources is not None, instructions=client.instructions or "")
        for name in _ALL_LISTS:
            lists = replace(lists, **await self._fetch(name))
        for uri in list(server.watched):
            await self._subscribe(uri)
        server.update(lists)
        self._opened = True
        self._refresh_soon()

    # Lists

    async def _fetch(self, name: str) -> dict[str, Any]:
        """The fields of `ServerLists` that one capability fills."""
        client = self._client
        if getattr(client.server_capabilities, name) is None:
            return {}
        if name == "resources":
            return {
                "resources": await self._pages(client.list_resources, "resources"),
                "templates": await self._pages(client.list_resource_templates, "resource_templates"),
            }
        return {name: await self._pages(client.list_tools if name == "tools" else client.list_prompts, name)}

    async def _pages(self, ask: Callable[..., Awaitable[Any]], field: str) -> tuple[Any, ...]:
        items: list[Any] = []
        cursors: list[str | None] = [None]
        try:
            for _ in range(_MOST_PAGES):
                page = await ask(cursor=cursors[-1])
                listed = getattr(page, field)
                if cursors[-1] == "" and listed and listed == items[: len(listed)]:
                    break  # This server ends its lists with an empty cursor, and has started over.
                items += listed
                if page.next_cursor is None or page.next_cursor in cursors:
                    break
                cursors.append(page.next_cursor)
        except (MCPError, ValueError) as error:
            if isinstance(error, ConnectionClosedError):
                raise
            # One list that fails leaves the others of use.
            if getattr(error, "code", None) != types.METHOD_NOT_FOUND:
                text = tr(
                    "The MCP server {name} cannot list its {what}: {error}",
                    name=self._server.name,
                    what=tr(_LIST_NAMES[field]),
                    error=in_words(error),
                )
                self._server.tell(self._server.log.clean(text), warning=True)
        return tuple(items)

    def _refresh_soon(self, *names: str) -> None:
        self._stale.update(names)
        if self._opened and self._stale and (self.refreshing is None or self.refreshing.done()):
            self.refreshing = self._tasks.start(self._refresh())

    async def _refresh(self) -> None:
        with suppress(Exception):  # The old list stays. A lost connection is noted by the request.
            while self._stale:
                async with self._request():
                    fetched = await self._fetch(self._stale.pop())
                self._server.update(replace(self._server.lists, **fetched))

    # Notifications

    async def _notified(self, message: object) -> None:
        match message:
            case types.ToolListChangedNotification():
                self._refresh_soon("tools")
            case types.PromptListChangedNotification():
                self._refresh_soon("prompts")
            case types.ResourceListChangedNotification():
                self._refresh_soon("resources")
            case types.ResourceUpdatedNotification(params=params) if params.uri in self._server.watched:
                self._server.watched[params.uri] += 1
            case types.LoggingMessageNotification(params=params):
                self._server.log.note(f"[{params.level}] {params.data}")

    async def _subscribe(self, uri: str) -> None:
        resources = self._client.server_capabilities.resources
        if uri in self._subscribed or not (resources and resources.subscribe):
            return
        self._subscribed.add(uri)
        if self.protocol in MODERN_PROTOCOL_VERSIONS:
            await self._listen(resource_subscriptions=[uri])
        else:
            request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
            with suppress(MCPError):
                await self._client.session.send_request(request, types.EmptyResult)

    async def _listen(self, **wanted: Any) -> None:
        """Subscribe to a stateless server's notifications, which then reach `_notified`."""
        listening = asyncio.Event()

        async def listen() -> None:
            for attempt in itertools.count():
                with suppress(Exception):
                    async with self._client.listen(**wanted) as events:
                        listening.set()
                        if attempt:
                            self._refresh_soon(*_ALL_LISTS)
                        async for _ in events:
                            pass
                listening.set()
                await asyncio.sleep(_LISTEN_AGAIN_SECONDS * 2 ** min(attempt, 6))

        self._tasks.start(listen())
        with suppress(TimeoutError):
            await asyncio.wait_for(listening.wait(), _LISTEN_AGAIN_SECONDS)
