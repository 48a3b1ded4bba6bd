"""The browser's tools and tabs, with what the gate must know of each call: its effect, its files and its page."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from msgspec import structs
from msgspec.structs import replace

from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.features.browser.settings import BrowserSettings
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.features.mcp.tools import ServerTool
from jace.agent_core.features.web.pages import as_data
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.sites import site_of
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message
from jace.agent_core.tools.arguments import Values
from jace.agent_core.tools.base import RunContext, ToolResult

if TYPE_CHECKING:
    import mcp_types as types

# The server does not mark these as read-only, since they can save what they see to a file.
_ALSO_OBSERVING = ("take_snapshot", "take_screenshot", "take_heapsnapshot", "get_network_request")
_NAVIGATING = ("new_page", "navigate_page")
_SOURCES = ("filePaths", "sourcePath")
_TARGETS = ("filePath", "requestFilePath", "responseFilePath", "outputDirPath")
_PLAIN_URL = re.compile(r"https?://|about:blank$|$", re.IGNORECASE)
_ELEMENT = re.compile(r'^ *uid=(\S+) (\w+(?: "[^"\n]*")?)', re.MULTILINE)
_CLOSES_ITS_WINDOW = re.compile(r"(?:\b(?:window|self|top|globalThis)\.|(?<![\w.]))close\s*\(")


def is_sensitive(url: str, settings: BrowserSettings) -> bool:
    """Whether a pattern covers the page. The query is left out, so that a search for `bank` is not a bank."""
    url = unquote(re.sub(r"\?[^#]*", "", url)).lower()
    site = site_of(url)
    return any(
        fnmatchcase(url, pattern) or (site and any(site.matches(one, deny=True) for one in (pattern, f"*.{pattern}")))
        for pattern in (text.strip().lower() for text in (*settings.sensitive_pages, *settings.more_sensitive_pages))
    )


class Tabs:
    def __init__(self, server: Server, *, shared: bool) -> None:
        self.server = server
        self.shared = shared
        self.urls: dict[int, str] = {}
        """Each tab's URL as last seen, by page id."""
        self.own: set[int] = set()
        self.judged: dict[str, str] = {}
        """The URL that the gate was shown, by call."""
        self.elements: dict[str, str] = {}
        """What the ids in the last snapshot stand for, such as `button "Pay"`."""
        self._selected = 0
        self._connection: object = None
        self._opening = asyncio.Lock()

    async def refresh(self) -> None:
        """Ask the browser where its tabs are, since pages and the user move them too."""
        result = await self.server.call("list_pages", {})
        if result.is_error:
            said = " ".join(block.text for block in result.content if block.type == "text")
            raise ToolError("The browser does not answer. {said}", said=one_line(said, 400))
        pages = (result.structured_content or {}).get("pages", ())
        self.urls = {page["id"]: page["url"] for page in pages}
        self._selected = next((page["id"] for page in pages if page["selected"]), 0)
        # A server that was started again numbers the tabs afresh.
        self.own &= self.urls.keys() if self._connection is self.server.connection else set()
        self._connection = self.server.connection

    @asynccontextmanager
    async def opening(self) -> AsyncIterator[None]:
        """Note the tab that a `new_page` inside this block selects. One that the user opens is not selected."""
        async with self._opening:
            await self.refresh()
            before = set(self.urls)
            yield
            with suppress(ToolError):
                await self.refresh()
                self.own |= {self._selected} - before


class BrowserTool(ServerTool):
    def __init__(self, tabs: Tabs, tool: "types.Tool") -> None:
        super().__init__(tabs.server, tool)
        self.tabs = tabs
        observes = tool.name in _ALSO_OBSERVING or (tool.annotations and tool.annotations.read_only_hint)
        self.effect = "read" if observes else "write"

    def action(self, arguments: Values) -> Action:
        values = arguments.by_name
        if self.effect == "read":
            targets = _paths(values, _TARGETS)
            return Action(self.name, "write" if targets else "read", targets)
        if not self.changes_page(values):
            return Action(self.name, "network")
        if url := self._sensitive_url(values):
            reason = Message("{url} is a sensitive page, where each change needs its own approval.", url=one_line(url))
            return Action(self.name, "write", must_ask=reason)
        return Action(self.name, "write")

    def changes_page(self, values: dict[str, Any]) -> bool:
        """Whether a call changes the page. Navigating does not, unless it runs a script or reloads."""
        if self.own_name not in _NAVIGATING:
            return self.effect != "read"
        plain = _PLAIN_URL.match(str(values.get("url") or ""))
        return not plain or bool(values.get("initScript")) or values.get("type") == "reload"

    def page_url(self, values: dict[str, Any]) -> str:
        page = values.get("pageId")
        return self.tabs.urls.get(page, "") if isinstance(page, int) else ""

    async def preview(self, arguments: Values, context: RunContext) -> Display:
        self._check(arguments.by_name, context)
        display = await super().preview(arguments, context)
        if not self.changes_page(arguments.by_name):
            return display
        # An id alone would not tell the user what they approve.
        element = self.tabs.elements.get(str(arguments.by_name.get("uid")), "")
        return structs.replace(display, note=one_line(element or self.page_url(arguments.by_name), 60))

    async def run(self, arguments: Values, context: RunContext) -> ToolResult:
        values = dict(arguments.by_name)
        if (judged := self.tabs.judged.pop(context.call_id, None)) is not None:
            await self.tabs.refresh()
            self._check(values, context)
            if self.page_url(values) != judged and (url := self._sensitive_url(values)):
                raise ToolError("The tab has moved to {url}, a sensitive page, so nothing was done.", url=one_line(url))
        for name in (*_SOURCES, *_TARGETS):
            if whole := [str(context.workspace.root / path) for path in _paths(values, (name,))]:
                values[name] = whole if isinstance(values[name], list) else whole[0]
        async with self.tabs.opening() if self.own_name == "new_page" else nullcontext():
            result = await super().run(Values(values), context)
        self.tabs.elements = dict(_ELEMENT.findall(result.text)) or self.tabs.elements
        return result if result.failed else replace(result, text=as_data(result.text, "browser"))

    def _sensitive_url(self, values: dict[str, Any]) -> str:
        settings = self.server.runner.config.table(BrowserSettings)
        urls = (self.page_url(values), str(values.get("url") or ""))
        return next((url for url in urls if url and is_sensitive(url, settings)), "")

    def _check(self, values: dict[str, Any], context: RunContext) -> None:
        """Raise for a call that no approval can allow."""
        page = values.get("pageId")
        if self.changes_page(values) and self.own_name != "new_page" and not self.page_url(values):
            raise ToolError(
                "pageId must be the number of an open tab: {names}.", names=", ".join(map(str, self.tabs.urls))
            )
        closes = self.own_name == "close_page" or _CLOSES_ITS_WINDOW.search(str(values.get("function", "")))
        if closes and self.tabs.shared and page not in self.tabs.own:
            raise ToolError(
                "Refused: tab {page} is the user's. In their browser, Jace closes only tabs it opened.", page=page
            )
        for path in _paths(values, _SOURCES):
            if not context.policy.may_read(path):
                raise ToolError(
                    "Refused: {path} is outside the project, secret or denied, so no page may get it.", path=path
                )
        for path in _paths(values, _TARGETS):
            verdict = context.policy.judge(Action("write_file", "write", (path,)))
            if verdict.outcome == "deny" or (verdict.outcome == "ask" and not verdict.rules):
                raise ToolError("Refused: the browser may not write {path}. {reason}", path=path, reason=verdict.reason)


def _paths(values: dict[str, Any], names: tuple[str, ...]) -> tuple[str, ...]:
    given = (values[name] for name in names if values.get(name))
    return tuple(str(path) for value in given for path in (value if isinstance(value, list) else [value]))
