"""`jace wechat start`: takes up where the last run stopped, with an agent that is confined to the allow-list."""

import asyncio
from contextlib import AsyncExitStack, suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from jace.agent_core.errors import JaceError, NoModel, SessionBusy, SessionError, SettingsError
from jace.agent_core.session import Session
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.debug_log import start_debug_log
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr
from jace.agent_core.workspace.programs import own_command
from jace.app.signals import on_signals
from jace.app.wechat.answers import recovered
from jace.app.wechat.bridge import Bridge
from jace.app.wechat.gateway import Expired, Gateway, Say, admitted, configured
from jace.app.wechat.journal import Journal, State
from jace.app.wechat.login import Binding, read_binding, save_binding

_FAREWELL_SECONDS = 2


async def start(config: Config, say: Say) -> None:
    """Answer the bound account's messages until cancelled."""
    settings, binding = config.settings.wechat, _binding(config)
    allow = {"wechat.allow": settings.allow, "--allow": config.origin.flags.get("permissions.allow", ())}
    config = replace(config, secrets=config.secrets | {binding.token})
    start_debug_log(config)
    journal = await _journal(config, binding)
    session = _open(config, journal.state.sessions.get(str(config.stored_as(config.root))), say)
    async with AsyncExitStack() as closing:
        closing.push_async_callback(session.close)
        # A teammate's worktree and branch are made without passing the gate.
        await session.query("confine", type(None), allow=allow, without_tools=["spawn_teammate"])
        await session.query("ask_by_message", type(None))
        await session.start()
        gateway = Gateway(admitted(binding.address, settings), settings, binding.token)
        closing.push_async_callback(gateway.aclose)
        if not (state := await session.state()).status.model:
            raise NoModel(state.model_problem)
        rules = ", ".join(rule.strip() for rules in allow.values() for rule in rules)
        allowed = tr("read-only") if state.status.permissions == "read-only" else tr("allowed: {rules}", rules=rules)
        say(
            tr(
                "Listening to {user} in {folder} ({allowed}). Ctrl+C stops.",
                user=one_line(binding.user),
                folder=config.root,
                allowed=allowed,
            )
        )
        try:
            await Bridge(session, config, gateway, journal, say).run()
        except Expired:
            save_binding(config, msgspec.structs.replace(binding, expired=True))
            raise
        except asyncio.CancelledError:
            with suppress(JaceError, TimeoutError):
                await asyncio.wait_for(gateway.announce(running=False), _FAREWELL_SECONDS)
            raise


async def until_signalled(config: Config, say: Say) -> None:
    running = asyncio.create_task(start(config, say))
    on_signals(lambda _: running.cancel(), "SIGINT", "SIGTERM", "SIGHUP")
    with suppress(asyncio.CancelledError):
        await running


def _binding(config: Config) -> Binding:
    if not (binding := read_binding(config)):
        raise SettingsError("No WeChat account is bound. Run `{jace} wechat setup` first.", jace=own_command())
    if binding.gateway != (gateway := configured(config.settings.wechat)):
        raise SettingsError(
            "The account was bound at {bound}, and wechat.gateway is now {gateway}. Change it back, "
            "or run `{jace} wechat setup`.",
            jace=own_command(),
            bound=binding.gateway,
            gateway=gateway,
        )
    return binding


async def _journal(config: Config, binding: Binding) -> Journal:
    journal = Journal(config)
    await journal.note(partial(State.bound, binding=binding))
    state = journal.state
    if state.begun and (text := recovered(config.folder("sessions"), state.begun, state.inbox[0])):
        await journal.note(partial(State.answered, text=text))
    return journal


def _open(config: Config, session_id: str | None, say: Say) -> Session:
    if session_id and (config.folder("sessions") / session_id / LOG_FILE).exists():
        try:
            return Session.create(config, answers="no", resume=session_id)
        except SessionBusy:
            raise
        except SessionError as error:
            say(tr("Starting a new session. {error}", error=error))
    return Session.create(config, answers="no")
