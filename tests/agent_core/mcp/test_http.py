"""The SDK's own server over Streamable HTTP, in the stateless revision and the older one."""

import asyncio
import contextlib
import socket

import pytest
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response

from support.commands import until
from support.mcp_setup import called, notices, servers
from support.runs import said

TOKEN = "shop-81vv02kfj3Zq"


@contextlib.asynccontextmanager
async def shop(port=0):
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
        await (inner if allowed else Response(status_code=401))(scope, receive, send)

    http = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=0))
    with socket.create_server(("127.0.0.1", port)) as listener:
        serving = asyncio.create_task(http.serve([listener]))
        await until(lambda: http.started)
        try:
            yield listener.getsockname()[1]
        finally:
            http.should_exit = True
            await serving


def entry(port, token=TOKEN, **more):
    return {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"Authorization": f"Bearer {token}"}, **more}


async def test_a_stateless_server_is_listened_to(with_servers, server):
    async with shop() as port:
        agent = await with_servers(a=entry(port))
        assert "3 apples" in await called(agent, server, "mcp__a__read_resource", uri="shop://stock")
        assert servers(agent)["a"].protocol == "2026-07-28"
        assert await called(agent, server, "mcp__a__grow") == "grown"
        await until(lambda: "mcp__a__sell" in agent.tools and servers(agent)["a"].watched["shop://stock"])
        assert await called(agent, server, "mcp__a__sell") == "sold"
        assert "shop://stock of the MCP server a has changed" in said(server.requests[-1])
        await agent.close()


async def test_a_call_goes_through_after_the_server_has_forgotten_the_session(with_servers, server):
    async with shop() as port:
        agent = await with_servers(a=entry(port, legacy=True))
        await servers(agent)["a"].ready()
    async with shop(port):
        assert await called(agent, server, "mcp__a__grow") == "grown"
        await agent.close()


@pytest.mark.parametrize(("change", "problem"), [({"token": "wrong"}, "HTTP 401"), ({"headers": {}}, "/mcp login a")])
async def test_a_refused_or_missing_token_is_explained(with_servers, change, problem):
    async with shop() as port:
        agent = await with_servers(a=entry(port, **change))
        await servers(agent)["a"].settled()
    assert servers(agent)["a"].state == "failed"
    assert problem in notices(agent)
