"""The queries for the details of tool calls."""

import asyncio
from contextlib import suppress
from typing import Literal

from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import CallDetails, WholeFile
from jace.agent_core.events.display import Display
from jace.agent_core.features.call_details.feature import KeptCall, KeptCalls
from jace.agent_core.tools.builtin.file_change import FileChange, Plan
from jace.agent_core.workspace.encoding import decode
from jace.agent_core.workspace.notebooks import is_notebook

_WHOLE_FILE_BYTES = 1_000_000


async def keep_call_details(agent: Agent) -> None:
    """From now on, keep each call until `call_details` is asked about it as `finished`."""
    agent.feature(KeptCalls).on = True


async def call_details(
    agent: Agent, agent_id: str, call_id: str, stage: Literal["asked", "started", "finished"]
) -> CallDetails:
    """The details of a call. For one that is not kept, as from an earlier run, only the session's folder is known."""
    calls = agent.feature(KeptCalls).calls
    if not (kept := calls.pop((agent_id, call_id), None) if stage == "finished" else calls.get((agent_id, call_id))):
        return CallDetails(root=str(agent.config.root))
    changes: list[WholeFile | Display] = []
    if stage == "asked":
        changes = await asyncio.to_thread(_planned, kept)
    elif stage == "finished" and (written := kept.written):
        changes = await asyncio.to_thread(lambda: [_change(plan) for plan in written.plans])
    return CallDetails(
        root=str(kept.context.workspace.root),
        effect=kept.call.action.effect,
        command=kept.call.action.command,
        whole=tuple(each for each in changes if isinstance(each, WholeFile)),
        in_part=tuple(each for each in changes if isinstance(each, Display)),
    )


def _planned(kept: KeptCall) -> list[WholeFile | Display]:
    if isinstance(kept.call.tool, FileChange):
        with suppress(JaceError, OSError):
            return [_change(plan) for plan in kept.call.tool.plan(kept.call.arguments, kept.context)]
    return []


def _change(plan: Plan) -> WholeFile | Display:
    path, before, after = plan.path, plan.before, plan.after
    if max(len(before or b""), len(after)) <= _WHOLE_FILE_BYTES and not is_notebook(path.name):
        with suppress(JaceError):
            old = None if before is None else decode(before, path.name)[0]
            return WholeFile(path=str(path), before=old, after=decode(after, path.name)[0])
    return plan.display


QUERIES = (keep_call_details, call_details)
