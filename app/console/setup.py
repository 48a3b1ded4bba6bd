"""Connecting a model in a few lines of text: provider, key, model; then a test, and the settings are saved."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from jace.agent_core.errors import JaceError
from jace.agent_core.events.questions import Option
from jace.agent_core.events.setup import Candidate, Candidates, Provider, Providers
from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.text.language import local, tr
from jace.app.console.dialogue import Dialogue, Dismissed

T = TypeVar("T")


async def set_up(session: SessionProtocol, dialogue: Dialogue, show_error: Callable[[str], Awaitable[None]]) -> None:
    """Connect a model. After a failure it starts over, until a model answers or the user leaves."""
    providers = await session.query("setup_providers", Providers)
    dialogue.tell(tr("Connect a model"), heading=True)
    if providers.problem:
        dialogue.tell(providers.problem)
    while True:
        try:
            return await _connect(session, providers, dialogue)
        except (JaceError, OSError) as error:
            await show_error(local(error))
        except Dismissed:
            return dialogue.tell(tr("Nothing was saved. /model setup starts again."))


async def _connect(session: SessionProtocol, providers: Providers, dialogue: Dialogue) -> None:
    places = [(tr("Look for a local server"), None), *((row.title, row) for row in providers.rows)]
    if provider := await _pick(dialogue, tr("Where does your model run?"), places):
        model, key = await _remote_model(session, provider, dialogue)
    else:
        found = (await session.query("setup_local_models", Candidates)).models
        model, key = await _pick(dialogue, tr("Which model?"), [(f"{m.id} ({m.provider})", m) for m in found]), ""
    window = ""
    if not await session.query("setup_window", object, model=model, api_key=key):
        window = await _read(dialogue, tr("Context window, such as 32768 or 128k (empty if you do not know)"))
    dialogue.tell(tr("Testing {model}...", model=model.id))
    await session.query("setup_connect", type(None), model=model, api_key=key, window=window)


async def _remote_model(session: SessionProtocol, provider: Provider, dialogue: Dialogue) -> tuple[Candidate, str]:
    """The model that the user chooses there, and the key that was typed."""
    url = await _read(dialogue, tr("Base URL"), provider.base_url)
    key = await _read(dialogue, tr("API key (empty if none is needed, or one is set)"), secret=True)
    listed = await session.query("setup_models", Candidates, provider=provider.name, base_url=url, api_key=key)
    model = await _pick(
        dialogue, tr("Which model?"), [*((each.id, each) for each in listed.models), (tr("Type its id"), None)]
    )
    while not model or not model.id:
        model = Candidate(provider=provider.name, base_url=url, id=await _read(dialogue, tr("Model id")))
    return model, key


async def _pick(dialogue: Dialogue, title: str, rows: Sequence[tuple[str, T]]) -> T:
    return dict(rows)[await dialogue.pick(title, [Option(value=label, label=label) for label, _ in rows])]


async def _read(dialogue: Dialogue, label: str, text: str = "", *, secret: bool = False) -> str:
    if (typed := await dialogue.read(label, text, secret=secret)) is None:
        raise Dismissed
    return typed.strip()
