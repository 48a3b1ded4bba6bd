"""The SDK's own server over Streamable HTTP, in the stateless revision and the older one."""

import pytest

from support.commands import until
from support.mcp_setup import called, servers
from support.mcp_shop import TOKEN, shop
from support.runs import notices, said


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
