"""The tools of an agent that may look and not touch, and the hook that holds it to that."""

import asyncio
import copy
from collections.abc import Collection
from typing import Any

from jace.agent_core.engine.run import Hook
from jace.agent_core.tools.base import RunContext, Tool
from jace.agent_core.tools.calls import Call
from jace.agent_core.tools.registry import Registry

_SHELL = "execute_command"
_WEB = ("web_search", "web_fetch")


def tools_of(registry: Registry, without: Collection[str] = ()) -> list[Tool[Any]]:
    """The shell is among them only on demand, since most of what it can do is refused."""
    tools = [tool for tool in registry if (tool.effect == "read" or tool.name in _WEB) and tool.name not in without]
    for shell in [copy.copy(tool) for tool in registry if tool.name == _SHELL and _SHELL not in without]:
        shell.on_demand = True
        tools.append(shell)
    return tools


class ReadOnly(Hook):
    async def before_tool(self, call: Call, context: RunContext) -> str | None:
        if call.action.command:
            reads = (await asyncio.to_thread(context.policy.judge, call.action)).risk == "safe"
        else:
            reads = call.action.effect == "read" or call.tool.name in _WEB
        return None if reads else "Refused: you may only read, and this call could do more."
