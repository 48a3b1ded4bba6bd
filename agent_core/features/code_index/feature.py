"""Joins code search and the code graph to an agent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jace.agent_core.engine.feature import Feature
from jace.agent_core.features.code_index.tools import CodeGraphTool, CodeOutline, SearchCode
from jace.agent_core.tools.base import Tool

if TYPE_CHECKING:
    from jace.agent_core.features.code_index.client import GraphClient, SearchClient


class CodeSearch(Feature):
    """Offers search_code. Nothing is started, read or downloaded before the first search."""

    def __init__(self) -> None:
        self._client: SearchClient | None = None

    @property
    def client(self) -> "SearchClient":
        from jace.agent_core.features.code_index.client import SearchClient

        self._client = self._client or SearchClient()
        return self._client

    def tools(self) -> Sequence[Tool[Any]]:
        return [SearchCode(lambda: self.client)]

    async def stop(self) -> None:
        if self._client:
            await self._client.close()


class CodeGraph(Feature):
    def __init__(self) -> None:
        self._client: GraphClient | None = None

    @property
    def client(self) -> "GraphClient":
        from jace.agent_core.features.code_index.client import GraphClient

        self._client = self._client or GraphClient()
        return self._client

    def tools(self) -> Sequence[Tool[Any]]:
        return CodeGraphTool(lambda: self.client), CodeOutline(lambda: self.client)

    async def stop(self) -> None:
        if self._client:
            await self._client.close()
