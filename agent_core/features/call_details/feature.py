"""Keeps each tool call until a client has read its details. It is off until one asks for it."""

from msgspec import Struct

from jace.agent_core.engine.feature import Feature
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.builtin.file_change import Written
from jace.agent_core.tools.calls import Call


class KeptCall(Struct):
    call: Call
    context: RunContext
    written: Written | None = None


class KeptCalls(Feature):
    def __init__(self) -> None:
        self.on = False
        self.calls: dict[tuple[str, str], KeptCall] = {}
        """The kept calls, by agent id and call id."""

    async def before_tool(self, call: Call, context: RunContext) -> None:
        if self.on:
            self.calls[context.agent_id, call.id] = KeptCall(call, context)

    async def after_tool(self, call: Call, result: ToolResult, context: RunContext) -> ToolResult:
        if isinstance(result, Written) and (kept := self.calls.get((context.agent_id, call.id))):
            kept.call, kept.written = call, result
        return result
