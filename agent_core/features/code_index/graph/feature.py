"""Joins the code graph to an agent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.runner import Runner
from jace.agent_core.features.code_index.graph.tools import CodeGraphTool, CodeOutline
from jace.agent_core.tools.base import Tool

if TYPE_CHECKING:
    from jace.agent_core.features.code_index.graph.client import GraphClient


class CodeGraph(Feature):
    def __init__(self, runner: Runner) -> None:
        self._client: GraphClient | None = None

    @property
    def client(self) -> "GraphClient":
        from jace.agent_core.features.code_index.graph.client import GraphClient

        self._client = self._client or GraphClient()
        return self._client

    def tools(self) -> Sequence[Tool[Any]]:
        return CodeGraphTool(lambda: self.client), CodeOutline(lambda: self.client)

    async def stop(self) -> None:
        if self._client:
            await self._client.close()
