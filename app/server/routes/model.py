"""A thread's model settings, for the page. A key comes in here and never goes out."""

from typing import Any, get_args

from fastapi import APIRouter
from pydantic import Field

from jace.agent_core.errors import JaceError
from jace.agent_core.events.setup import Candidate, Providers
from jace.agent_core.llm.providers import GENERIC, PROVIDERS
from jace.agent_core.settings.core_tables import Effort
from jace.agent_core.settings.redact import redact
from jace.app.server.shapes import Shape
from jace.app.server.threads import AllThreads, ThisThread

router = APIRouter(prefix="/v1/threads/{id}/model", tags=["model"])


class Provider(Shape):
    name: str
    title: str
    base_url: str
    model: str
    has_key: bool


class ModelState(Shape):
    model: str = Field(description="Empty while none is set.")
    models: list[str]
    thinking: Effort
    levels: list[str]
    providers: list[Provider]


class ModelChange(Shape):
    """With `baseUrl`, it connects a provider, and `model` is an id there."""

    model: str = ""
    thinking: Effort | None = None
    provider: str = GENERIC.name
    base_url: str | None = None
    api_key: str = Field(default="", description="Without one, only a key that is stored for this address serves.")
    context_window: int | str = ""


@router.get("")
async def read_model(thread: ThisThread, threads: AllThreads) -> ModelState:
    """Returns the model in use, and those that could be."""
    session = thread.session
    rows = {row.name: row for row in (await session.query("setup_providers", Providers)).rows}
    providers = [
        Provider(
            name=row.name,
            title=row.title,
            base_url=redact(row.base_url, threads.config.secrets),
            model=row.default_model,
            has_key=row.has_key,
        )
        for row in map(rows.__getitem__, PROVIDERS)
    ]
    choices = await session.query("model_choices", dict[str, Any])
    model = (await session.state()).status.model
    return ModelState(model=model, levels=list(get_args(Effort)), providers=providers, **choices)


@router.put("")
async def change_model(thread: ThisThread, change: ModelChange, threads: AllThreads) -> ModelState:
    """Changes the model for this thread and those that open later, and saves it. A new connection is tried first."""
    session, model = thread.session, change.model.strip()
    if change.base_url is not None:
        if not model:
            raise JaceError("model: give the id that the provider uses.")
        await session.query(
            "setup_connect",
            type(None),
            model=Candidate(provider=change.provider, base_url=change.base_url.strip(), id=model),
            api_key=change.api_key.strip(),
            window=str(change.context_window).strip(),
        )
    elif model:
        await session.query("use_model", type(None), name=model, save=True)
    if model:
        await threads.choose_model((await session.state()).status.model)
    if change.thinking:
        await session.query("use_thinking", type(None), level=change.thinking)
    return await read_model(thread, threads)
