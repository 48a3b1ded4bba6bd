"""Calls StepFun's MCP server, which searches and fetches for those who use its models."""

import asyncio
from typing import Any

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.features.mcp.entry import Entry
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.features.web.services import Service
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import Message


async def call(service: Service, tool: str, arguments: dict[str, Any], runner: Runner) -> str:
    """Call a tool on a new connection, since the model, and with it the server and key, can change."""
    entry = Entry("StepFun", url=service.url, headers={"Authorization": f"Bearer {service.key}"})
    server = Server(entry, runner, lambda _: None, offered=False)
    seconds = runner.config.table(WebSettings).timeout
    server.start()
    try:
        async with asyncio.timeout(seconds):
            result = await server.call(tool, arguments)
    except TimeoutError:
        raise ToolError("no answer came within {seconds:g} s.", seconds=seconds) from None
    finally:
        await server.stop()
    text = printable("\n".join(block.text for block in result.content if block.type == "text")).strip()
    if result.is_error or not text:
        raise ToolError(Message.verbatim(one_line(server.log.clean(text))) or Message("its answer was empty."))
    return text
