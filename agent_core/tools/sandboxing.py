"""Keeps a workspace's sandbox in step with the settings and the permission mode."""

import asyncio

from jace.agent_core.errors import SettingsError
from jace.agent_core.secrets.files import keys_in
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.sandbox import Sandbox


async def keep_confined(context: RunContext, to_run: bool = True) -> None:
    """Have the workspace confine its programs, or not. Raises `SettingsError` if it must and cannot.

    Without `to_run`, none of the project's code is about to run, so the project is not looked through.
    """
    workspace = context.workspace
    workspace.always_confined |= context.config.settings.commands.sandbox
    wanted = workspace.always_confined or context.policy.mode == "sandboxed"
    workspace.sandbox = await _sandbox(context, to_run) if wanted else None


async def sandbox_for_command(context: RunContext, outside: bool) -> Sandbox | None:
    """The sandbox in which a command runs. `outside` is one that the user has let out, which `--sandbox` never does."""
    await keep_confined(context)
    if context.workspace.always_confined or (context.confined is None and not outside):
        return context.workspace.sandbox
    return await _sandbox(context) if context.confined and not outside else None


async def _sandbox(context: RunContext, to_run: bool = True) -> Sandbox:
    try:
        sandbox = await context.workspace.own_sandbox(context.config)
    except SettingsError as error:
        if context.workspace.always_confined:
            raise SettingsError("{error} Jace runs nothing without it while --sandbox is on.", error=error) from None
        raise SettingsError(
            "{error} Jace runs nothing without it while permissions.mode is sandboxed.", error=error
        ) from None
    sandbox.added = context.policy.folders[1:]
    sandbox.hidden = keys_in(context.config.origin.user_home)
    sandbox.kept = await asyncio.to_thread(context.policy.self_running_files)
    if to_run:
        await asyncio.to_thread(sandbox.find_shared_files, context.workspace.root)
    return sandbox
