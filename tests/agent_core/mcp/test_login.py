"""Signing in to a server with OAuth, from the command to the next session."""

import asyncio
import urllib.request
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from jace.agent_core.events import Notice
from jace.app.commands.dispatch import run_command
from support.mcp_setup import called, servers
from support.mcp_shop import TOKEN, shop
from support.runs import notices, until


def site(request):
    return str(request.base_url).rstrip("/")


def resource(request):
    return JSONResponse({"resource": f"{site(request)}/mcp", "authorization_servers": [site(request)]})


def issuer(request):
    endpoints = {f"{name}_endpoint": f"{site(request)}/{name}" for name in ("authorization", "token", "registration")}
    offers = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
    return JSONResponse(
        {"issuer": site(request), "token_endpoint_auth_methods_supported": ["none"], **endpoints, **offers}
    )


async def register(request):
    return JSONResponse({**await request.json(), "client_id": "jace-1"}, 201)


def authorize(request):
    asked = request.query_params
    return RedirectResponse(f"{asked['redirect_uri']}?{urlencode({'code': 'c0de', 'state': asked['state']})}")


async def token(request):
    assert b"code=c0de" in await request.body()
    return JSONResponse({"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600})


SIGN_IN = Starlette(
    routes=[
        Route("/.well-known/oauth-protected-resource{rest:path}", resource),
        Route("/.well-known/oauth-authorization-server", issuer),
        Route("/registration", register, methods=["POST"]),
        Route("/authorization", authorize),
        Route("/token", token, methods=["POST"]),
        Route("/mcp", lambda _: Response(None, 401, {"WWW-Authenticate": "Bearer"}), methods=["GET", "POST"]),
    ]
)


async def test_a_login_lasts_for_later_sessions_until_the_logout(with_servers, server):
    async with shop(for_strangers=SIGN_IN) as port:
        entry = {"url": f"http://127.0.0.1:{port}/mcp"}
        agent = await with_servers(a=entry)
        await servers(agent)["a"].settled()
        assert "/mcp login a" in notices(agent)
        events, login = agent.events(), asyncio.create_task(run_command(agent, "/mcp login a"))
        link = (await until(events, Notice, lambda notice: notice.text.startswith("Sign in"))).text.split()[-1]
        await asyncio.to_thread(lambda: urllib.request.urlopen(link).close())
        assert "a is ready" in (await login).report.text
        await agent.close()

        later = await with_servers(a=entry)
        assert await called(later, server, "mcp__a__grow") == "grown"
        await run_command(later, "/mcp logout a")
        assert "/mcp login a" in (await run_command(later, "/mcp restart a")).report.text
        await later.close()
