"""Commands that list, name, switch, fork and delete sessions."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from itertools import islice

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, first_word, picked, said
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.display import Report
from jace.agent_core.events.questions import Confirm
from jace.agent_core.events.sessions import SessionNamed
from jace.agent_core.storage.listing import COLUMNS, Listed, list_sessions, outline_of
from jace.agent_core.storage.log import lock_session
from jace.agent_core.storage.store import LATEST, Store, Stored, normalised_name
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, plural, tr
from jace.agent_core.workspace.programs import own_command

_OFFERED = 20
_USAGE = "[list|save [NAME]|load NAME|new|fork [ID]|delete [ID]]"
_NONE_YET = marked("This project has no sessions yet. One is saved as soon as you send a message.")


async def pick(agent: Agent, words: str) -> Outcome:
    if not agent.attended:
        return await table(agent, words)
    listed, problem = await asyncio.to_thread(list_sessions, await _with_live(agent), words)
    if not listed:
        return _nothing(words)
    title = tr("Resume a session. {problem}", problem=problem) if problem else tr("Resume a session")
    options = await asyncio.to_thread(lambda: tuple(one.option() for one in listed))
    chosen = await picked(agent, "sessions", title, options, agent.session_id)
    return await resume(agent, chosen) if chosen else Outcome()


async def table(agent: Agent, words: str) -> Outcome:
    listed, problem = await asyncio.to_thread(list_sessions, await _with_live(agent), words)
    if not listed:
        return _nothing(words)
    rows = await asyncio.to_thread(lambda: tuple(one.row(agent.session_id) for one in listed))
    return Outcome(Report(title=tr("Sessions"), text=problem, columns=tuple(map(tr, COLUMNS)), rows=rows))


async def resume(agent: Agent, wanted: str) -> Outcome:
    if not wanted:
        return await pick(agent, "")
    if wanted == LATEST:
        return await go_on(agent, "")
    return await _open(agent, await asyncio.to_thread((await _with_live(agent)).find, wanted))


async def go_on(agent: Agent, _: str) -> Outcome:
    if stored := await asyncio.to_thread((await _with_live(agent)).latest, agent.session_id):
        return await _open(agent, stored)
    if agent.has_turns:
        return said(tr("This is the project's only session, and you are in it."))
    raise JaceError("This project has no earlier session to continue.")


async def save(agent: Agent, name: str) -> Outcome:
    names, stored = Store(agent.config).names, await _find(agent, "")
    if not name:
        known = await asyncio.to_thread(names.read)
        title = (await asyncio.to_thread(outline_of, stored)).title
        made_up = "-".join([*re.findall(r"\w+", title.lower()[:30])[:4], stored.id[-6:]])
        name = next((name for name in reversed(known) if known[name] == stored.id), made_up)
    name = normalised_name(name)
    moved = await asyncio.to_thread(names.give, name, stored.id)
    agent.emit(SessionNamed(name=name))
    text = tr(
        "Saved as “{name}”. /session load {name} leads back to this conversation, with all that you add to it.",
        name=name,
    )
    return said(text + (" " + tr("The session that had this name is now “{moved}”.", moved=moved) if moved else ""))


async def new(agent: Agent, extra: str) -> Outcome:
    if extra:
        raise JaceError("/session new takes no arguments. /session save NAME names a session once it has begun.")
    back = " " + tr("/resume {id} returns to the last.", id=agent.session_id) if agent.has_turns else ""
    await _switch(agent, None)
    return said(tr("Started a new session.") + back)


async def fork(agent: Agent, wanted: str) -> Outcome:
    _need_idle(agent)
    source = await _find(agent, wanted)
    await _switch(agent, await asyncio.to_thread(Store(agent.config).fork, source))
    return said(
        tr(
            "This is now session {session_id}, a fork. /resume {id} returns to the original. "
            "Both work on the same files.",
            session_id=agent.session_id,
            id=source.id,
        )
    )


async def delete(agent: Agent, wanted: str) -> Outcome:
    stored = await _find(agent, wanted)
    stored.refuse_newer()
    if stored.id == agent.session_id:
        _need_idle(agent)
    else:
        await asyncio.to_thread(lambda: lock_session(stored.folder).release())
    listed = Listed(stored, await asyncio.to_thread(outline_of, stored))
    title = tr("Delete this session?") if stored.id == agent.session_id else tr("Delete session {id}?", id=stored.id)
    text = f"{listed.label}\n{listed.facts}\n" + tr(
        "The conversation cannot be brought back. Your files stay as they are."
    )
    answer = await agent.ask(Confirm(topic="sessions", title=title, text=text))
    if answer.choice != "yes":
        if agent.attended:
            return said(tr("Nothing was deleted."))
        raise JaceError("Session {id} was not deleted, since nobody could be asked. --yes confirms it.", id=stored.id)
    if current := stored.id == agent.session_id:
        await _switch(agent, None)
    await asyncio.to_thread(Store(agent.config).delete, stored)
    for feature in agent.runner.features:
        await asyncio.to_thread(feature.forget_session, agent.config, stored.id)
    return said(tr("Deleted session {id}.", id=stored.id) + (" " + tr("This is a new one.") if current else ""))


_ACTIONS: dict[str, Callable[[Agent, str], Awaitable[Outcome]]] = {
    "list": table,
    "save": save,
    "load": resume,
    "new": new,
    "fork": fork,
    "delete": delete,
}


async def session(agent: Agent, arguments: str) -> Outcome:
    word, rest = first_word(arguments or "list")
    if action := _ACTIONS.get(word.lower()):
        return await action(agent, rest)
    raise JaceError("/session has no {word!r}. Use /session {usage}.", word=one_line(word, 40), usage=_USAGE)


async def _with_live(agent: Agent) -> Store:
    """The store, knowing which other sessions are live."""
    live = await asyncio.to_thread(agent.live_sessions)
    return Store(agent.config, live={key: status for key, status in live.items() if key != agent.session_id})


async def _find(agent: Agent, wanted: str) -> Stored:
    """Find the stored session that `wanted` names, or else the current one."""
    if not wanted and not agent.has_turns:
        raise JaceError("This session is still empty. Send a message first, or start Jace with --continue.")
    return await asyncio.to_thread(Store(agent.config).find, wanted or agent.session_id)


async def _open(agent: Agent, stored: Stored) -> Outcome:
    if stored.id == agent.session_id:
        return said(tr("You are already in session {id}.", id=stored.id))
    if stored.id in await asyncio.to_thread(agent.live_sessions):
        text = tr(
            "Session {id} is live in another process. To join it: {jace} --resume {id}",
            jace=own_command(),
            id=stored.id,
        )
        return Outcome(Report(text=text), action="join", data=stored.id)
    await _switch(agent, stored.id)
    outline = await asyncio.to_thread(outline_of, stored)
    turns = plural("{n} turn", "{n} turns", outline.turns)
    return said(
        tr("Resumed session {id}: {title} ({turns}).", id=stored.id, title=one_line(outline.title, 60), turns=turns)
    )


async def _switch(agent: Agent, session_id: str | None) -> None:
    _need_idle(agent)
    root = agent.config.root
    await agent.switch(session_id)
    if agent.config.root != root:
        await agent.ask_trust()


def _need_idle(agent: Agent) -> None:
    if agent.busy:
        raise JaceError("A turn is running in this session. Let it finish, or stop it with Esc or /cancel.")


def _nothing(words: str) -> Outcome:
    return said(
        tr("No session of this project matches {words!r}.", words=one_line(words, 40)) if words else tr(_NONE_YET)
    )


def _resumable(agent: Agent) -> list[str]:
    store, names = Store(agent.config), []
    with contextlib.suppress(SettingsError):
        names = list(store.names.read())
    return [*names, *(stored.id for stored in islice(store.newest_first(), _OFFERED))]


COMMANDS = (
    Command("sessions", "Search this project's sessions and resume one", pick, "[WORDS]", topic="Sessions"),
    Command("resume", "Go on with a session, by its id or name", resume, "[ID]", choices=_resumable, topic="Sessions"),
    Command("continue", "Go on with the newest other session", go_on, topic="Sessions"),
    Command(
        "session",
        "Name, load, start, fork or delete a session",
        session,
        _USAGE,
        choices=lambda _: [*_ACTIONS],
        topic="Sessions",
    ),
)
