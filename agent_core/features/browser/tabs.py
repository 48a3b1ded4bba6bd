"""The tabs of one browser: where each is, and which of them Jace opened."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from jace.agent_core.errors import ToolError
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.text import one_line


class Tabs:
    def __init__(self, server: Server, *, shared: bool) -> None:
        self.server = server
        self.shared = shared
        self.urls: dict[int, str] = {}
        """By page id, as last seen."""
        self.own: set[int] = set()
        self.judged: dict[str, str] = {}
        """By call, the URL that the gate was shown."""
        self.elements: dict[str, str] = {}
        """What the ids in the last snapshot stand for, such as `button "Pay"`."""
        self._selected = 0
        self._connection: object = None
        self._opening = asyncio.Lock()

    async def refresh(self) -> None:
        """Pages move by themselves, and the user moves them too, so only the browser knows where they are."""
        result = await self.server.call("list_pages", {})
        if result.is_error:
            said = " ".join(block.text for block in result.content if block.type == "text")
            raise ToolError(f"The browser does not answer. {one_line(said, 400)}")
        pages = (result.structured_content or {}).get("pages", ())
        self.urls = {page["id"]: page["url"] for page in pages}
        self._selected = next((page["id"] for page in pages if page["selected"]), 0)
        # A server that was started again numbers the tabs afresh.
        self.own &= self.urls.keys() if self._connection is self.server.connection else set()
        self._connection = self.server.connection

    @asynccontextmanager
    async def opening(self) -> AsyncIterator[None]:
        """Around `new_page`, which selects its tab. One that the user opens meanwhile is not selected."""
        async with self._opening:
            await self.refresh()
            before = set(self.urls)
            yield
            with suppress(ToolError):
                await self.refresh()
                self.own |= {self._selected} - before
