"""Puts the routes together behind the guard."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from jace.app.server.guard import Guard
from jace.app.server.problems import EXPLAINED, explain
from jace.app.server.routes import chat, model, page, sessions
from jace.app.server.routes import threads as thread_routes
from jace.app.server.shapes import Problem
from jace.app.server.threads import Threads


def build(threads: Threads) -> FastAPI:
    app = FastAPI(
        title="Jace",
        version=version("jace"),
        # Those two pages load their scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        exception_handlers=dict.fromkeys(EXPLAINED, explain),
    )
    app.state.threads = threads
    app.add_middleware(Guard, settings=threads.config.settings.server)
    app.include_router(page.router)
    for routes in (thread_routes, model, chat, sessions):
        app.include_router(
            routes.router,
            # For the schema only: the guard checks the key.
            dependencies=[Depends(HTTPBearer(auto_error=False))],
            responses={"4XX": {"model": Problem, "description": "What is wrong, and what to do."}},
        )
    return app
