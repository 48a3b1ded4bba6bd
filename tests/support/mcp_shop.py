"""The SDK's own server over Streamable HTTP, behind a token."""

import asyncio
import contextlib
import socket

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response

from support.commands import until

TOKEN = "shop-81vv02kfj3Zq"


@contextlib.asynccontextmanager
async def shop(port=0, for_strangers=None):
    made = MCPServer("shop", log_level="CRITICAL")

    @made.resource("shop://stock")
    def stock() -> str:
        return "3 apples"

    @made.tool()
    async def grow(ctx: Context) -> str:
        made.add_tool(lambda: "sold", "sell")
        await ctx.notify_tools_changed()
        await ctx.notify_resource_updated("shop://stock")
        return "grown"

    inner = made.streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", f"Bearer {TOKEN}".encode()) in scope["headers"]
        await (inner if allowed else for_strangers or Response(status_code=401))(scope, receive, send)

    http = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=0))
    with socket.create_server(("127.0.0.1", port)) as listener:
        serving = asyncio.create_task(http.serve([listener]))
        await until(lambda: http.started)
        try:
            yield listener.getsockname()[1]
        finally:
            http.should_exit = True
            await serving
