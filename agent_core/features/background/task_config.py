"""The settings under which a background task runs: the saved ones, and of any run's flags only those that restrict."""

import secrets
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.background.task import QueuedTask
from jace.agent_core.features.ledger.cap import Allowance, Spending
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.load import load
from jace.agent_core.text.language import marked

_LIMITS = ("limits.max_steps", "limits.max_cost")
_DENY = "permissions.deny"
_KEPT = ("model", "commands.sandbox", _DENY, *_LIMITS)
_LOOSENING = ("JACE_PERMISSIONS", "JACE_PERMISSIONS__MODE", "JACE_PERMISSIONS__ALLOW", "JACE_PERMISSIONS__ADD_DIRS")


def kept_flags(config: Config) -> dict[str, Any]:
    return {key: value for key, value in config.origin.flags.items() if key in _KEPT}


def strictest(own: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    """Two runs' flags as one, with the lower limits, all deny rules and the model of `own`."""
    flags, both = {**other, **own}, own.keys() & other.keys()
    flags |= {key: min(own[key], other[key], key=float) for key in _LIMITS if key in both}
    return flags | ({_DENY: [*own[_DENY], *other[_DENY]]} if _DENY in both else {})


def allowances(task: QueuedTask, worker: Config) -> list[Allowance]:
    """The spending caps of a task: those of the run that queued it and of the run that works it."""
    if not task.payer:
        return [Allowance.of(worker, marked("the run that works it"))]
    spending = Spending.of(worker, task.payer.run_id)
    spending.share()
    payer = Allowance(spending, task.payer.cap, marked("the run that queued it"))
    return (
        [payer]
        if task.payer.run_id == worker.origin.run_id
        else [payer, Allowance.of(worker, marked("the run that works it"))]
    )


def config_for(task: QueuedTask, worker: Config) -> Config:
    """A task's settings. They are loaded afresh, so that they hold nothing that the worker's session was allowed."""
    if not task.project.is_dir():
        raise SettingsError("Its project {project} is gone.", project=task.project)
    origin = replace(
        worker.origin,
        root=task.project,
        environ={name: value for name, value in worker.origin.environ.items() if name.upper() not in _LOOSENING},
        flags=strictest(task.flags, kept_flags(worker)) | {"folders.sessions": str(Queue(worker).sessions)},
        trust=False,
        run_id=secrets.token_hex(8),
    )
    config = load(origin)
    limits, permissions = config.settings.limits, config.settings.permissions
    changed = {
        "limits": replace(limits, max_steps=limits.max_steps or limits.headless_max_steps),
        "permissions": replace(permissions, mode="read-only" if permissions.mode == "read-only" else "ask"),
    }
    sources = {**config.sources, "permissions.mode": "a background task"}
    return replace(config, settings=replace(config.settings, **changed), sources=sources)
