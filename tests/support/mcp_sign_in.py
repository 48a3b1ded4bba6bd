"""An authorisation server for support/mcp_shop.py, and a user who signs in there."""

import asyncio
import os
import re
import urllib.request
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.events import Notice
from support.mcp_shop import TOKEN
from support.runs import until


def site(request):
    return str(request.base_url).rstrip("/")


def named_issuer(request):
    return site(request) + os.environ.get("ISSUER_PATH", "")


def resource(request):
    return JSONResponse({"resource": f"{site(request)}/mcp", "authorization_servers": [named_issuer(request)]})


def issuer(request):
    endpoints = {f"{name}_endpoint": f"{site(request)}/{name}" for name in ("authorization", "token", "registration")}
    offers = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
    return JSONResponse(
        {"issuer": named_issuer(request), "token_endpoint_auth_methods_supported": ["none"], **endpoints, **offers}
    )


async def register(request):
    return JSONResponse({**await request.json(), "client_id": "jace-1"}, 201)


def authorize(request):
    asked = request.query_params
    return RedirectResponse(f"{asked['redirect_uri']}?{urlencode({'code': 'c0de', 'state': asked['state']})}")


async def token(request):
    assert re.search(b"code=c0de|assertion=for-the-shop", await request.body())
    return JSONResponse({"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600})


async def identity_provider(request):
    """Answers as the ID token says."""
    id_token = (await request.form())["subject_token"]
    if id_token == "expired9Zq4Xw7Lk2":
        return JSONResponse({"error": "invalid_grant", "error_description": f"{id_token} is too old."}, 400)
    kind = "id-jag" if id_token == "current9Zq4Xw7Lk2" else "access_token"
    issued = {"access_token": "for-the-shop", "issued_token_type": f"urn:ietf:params:oauth:token-type:{kind}"}
    return JSONResponse(issued)


SIGN_IN = Starlette(
    routes=[
        Route("/.well-known/oauth-protected-resource{rest:path}", resource),
        Route("/.well-known/oauth-authorization-server{rest:path}", issuer),
        Route("/registration", register, methods=["POST"]),
        Route("/authorization", authorize),
        Route("/token", token, methods=["POST"]),
        Route("/idp", identity_provider, methods=["POST"]),
        Route("/mcp", lambda _: Response(None, 401, {"WWW-Authenticate": "Bearer"}), methods=["GET", "POST"]),
    ]
)


async def log_in(agent, name):
    """Returns the command's report."""
    events, login = agent.events(), asyncio.create_task(run_command(agent, f"/mcp login {name}"))
    link = (await until(events, Notice, lambda notice: notice.text.startswith("Sign in"))).text.split()[-1]
    await asyncio.to_thread(lambda: urllib.request.urlopen(link).close())
    return (await login).report.text
