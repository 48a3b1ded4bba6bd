"""One model's attempt at one task: a real agent in a clean copy, which goes on where it stood if it was cut short."""

import asyncio
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Ending, Hook, Model, Run, Stop
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events import Event, TurnEnded
from jace.agent_core.events.checks import CALLER
from jace.agent_core.events.messages import Usage
from jace.agent_core.features.code_index.sources import Project
from jace.agent_core.features.evaluation.copies import Copies, Copy, remove
from jace.agent_core.features.evaluation.history import History
from jace.agent_core.features.evaluation.tasks import Judge, Task
from jace.agent_core.features.ledger.account import LedgerFiles
from jace.agent_core.features.ledger.feature import Ledger
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.policy.policy import Policy
from jace.agent_core.policy.rules import parse_rule
from jace.agent_core.settings.atomic import track_drafts
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Roles
from jace.agent_core.storage.tally import Tally
from jace.agent_core.tools.base import RunContext, Tool
from jace.agent_core.tools.calls import Call
from jace.agent_core.workspace.installs import Installs

_GO_ON = "The work was interrupted. Go on with the task."
_OWN_TOOLS = ("jace.agent_core.tools.builtin.", "jace.agent_core.features.")
_OWN_FOLDERS = ("state", "memory", "snapshots", "worktrees", "queue")
"""What an attempt must neither read from the user's folders nor leave in them."""


class Result(Struct, frozen=True):
    """How far an attempt has come. It is stored from the moment that its copy is whole."""

    commit: str
    model: str
    stopped: bool = False
    """Whether the model is done, so that only the judging is left."""
    solved: bool | None = None
    """`None` until it is judged."""
    steps: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: dict[str, float] | None = None
    seconds: float = 0.0
    reason: str = ""
    """Why the turn did not succeed."""


class _Watch(Feature):
    """Holds an attempt to one model and to its steps over all turns, and records at once that the model is done."""

    model: Model

    def __init__(self, most_steps: int, on_step: Callable[[int], None], on_stop: Callable[[Ending], None]) -> None:
        self.tally, self.seconds = Tally(), 0.0
        self._most_steps, self._on_step, self._on_stop = most_steps, on_step, on_stop

    def apply(self, event: Event) -> None:
        self.tally.apply(event)
        if isinstance(event, TurnEnded):
            self.seconds += event.summary.seconds

    async def before_request(self, run: Run) -> None:
        if self.tally.steps >= self._most_steps:
            raise Stop(f"Reached the limit of {self._most_steps} steps.", "steps")
        # A role or an agent file may name another.
        run.spec = replace(run.spec, model=self.model)
        self._on_step(self.tally.steps + 1)

    async def before_tool(self, call: Call, context: RunContext) -> str | None:
        """The work is judged with the checkout's packages, so none that a model installs could help it."""
        installs = await asyncio.to_thread(Installs, call.action.command, context.workspace.root)
        if (installs.for_python or installs.for_node) and not call.id.startswith(f"{CALLER}_"):
            return "The installed packages are shared with the user's checkout, and must stay as they are."
        return None

    async def conclude(self, ending: Ending, steering: Hook) -> Ending:
        # An outage, a wrong key or the spending cap says nothing about the model.
        cause = ending.cause
        if not isinstance(cause, JaceError) or (
            isinstance(cause, ModelError) and cause.kind in ("overflow", "filtered")
        ):
            self._on_stop(ending)
        return ending


class Attempt(Struct):
    task: Task
    config: Config
    """The checkout's settings, with the model that is measured."""
    commands: Sequence[str]
    may_run: bool
    """Whether the model may run commands beside the tests."""
    folder: Path
    result: Result
    save: Callable[[Result], None]
    begun: bool

    async def run(self, history: History, copies: Copies, judge: Judge, on_step: Callable[[int], None]) -> None:
        """Have the model work, then judge it. `result.solved` stays `None` if it was kept from finishing."""
        work, pristine = self.folder / "work", self.folder / "work" / "start.git"
        if not (self.begun and pristine.is_dir()):
            await remove(self.folder)
            top = await copies.write(work / "copy", await history.tree(self.task.parent))
            await asyncio.to_thread(shutil.copytree, top / ".git", pristine)
            self._update(Result(self.result.commit, self.result.model))
        copy = await copies.at(work / "copy")
        if not self.result.stopped:
            await self._work(copy, on_step)
        if self.result.stopped:
            on_step(0)
            tree, patch = await copies.work_in(copy, pristine)
            solved, printed = await judge.verdict(self.task, tree, [pristine / "objects"]) if patch else (False, "")
            (self.folder / "changes.patch").write_bytes(patch)
            (self.folder / "tests.txt").write_text(printed, encoding="utf-8")
            self._update(replace(self.result, solved=solved))
            await remove(work)
            await remove(Project(copy.config, copy.config.root).folder)

    def put_off(self, reason: str) -> None:
        self.result = replace(self.result, reason=reason or self.result.reason)

    async def _work(self, copy: Copy, on_step: Callable[[int], None]) -> None:
        def record(**changes: Any) -> None:
            tally = watch.tally
            spent = {"steps": tally.steps, "usage": tally.usage, "cost": tally.cost, "seconds": round(watch.seconds, 3)}
            self._update(replace(self.result, **spent, **changes))

        watch = _Watch(most_steps(self.config), on_step, lambda ending: record(stopped=True, reason=str(ending.reason)))
        agent = Agent(self._settings_in(copy), resume="latest", features=[watch])
        try:
            async with agent:
                agent.workspace.variables = copy.variables
                watch.model = agent.runner.model
                for tool in [tool for tool in agent.tools if _reaches_out(tool)]:
                    agent.tools.remove(tool.name)
                begun = any(message.role == "user" for message in agent.history.messages)
                summary = await agent.send(_GO_ON if begun else self.task.instruction)
                record(reason=summary.reason)
        finally:
            track_drafts(self.config.folder("state"))
            record()
            if bills := agent.feature(Ledger).account.by_model:
                LedgerFiles(self.config).write(agent.session_id, bills)

    def _update(self, result: Result) -> None:
        self.result = result
        self.save(result)

    def _settings_in(self, copy: Copy) -> Config:
        """The user's settings, less all that could bring the answer or another model's help into the copy."""
        settings, refusals = self.config.settings, _refusals(self.config, copy)
        permissions = {"mode": "auto" if self.may_run else "ask", "allow": ("edit_file", "write_file"), "add_dirs": ()}
        folders = {name: str(self.folder / "work" / name) for name in _OWN_FOLDERS}
        tables: dict[str, dict[str, Any]] = {
            "permissions": permissions | {"deny": tuple(refusals)},
            "folders": folders | {"sessions": str(self.folder / "sessions")},
            "commands": {"sandbox": copy.confined},
            "checks": {"commands": tuple(self.commands), "required": ()},
            "attempts": {"count": 1},
            "hooks": {"enabled": False},
            "web": {"search_provider": "off"},
            "browser": {"mode": "off"},
        }
        changes = {
            name: replace(table, **values)
            for name, values in tables.items()
            if (table := getattr(settings, name, None))
        }
        models = {name: replace(model, fallbacks=()) for name, model in settings.models.items()}
        return replace(
            copy.config,
            settings=replace(settings, **changes, models=models, fallbacks=(), roles=Roles()),
            sources=self.config.sources,
            mcp_files=(),
            hook_files=(),
            rule_folders={("deny", text): places for text, places in refusals.items()},
        )


def most_steps(config: Config) -> int:
    return config.settings.limits.max_steps or config.settings.limits.headless_max_steps


def _reaches_out(tool: Tool[Any]) -> bool:
    return tool.effect == "network" or not type(tool).__module__.startswith(_OWN_TOOLS)


def _refusals(config: Config, copy: Copy) -> dict[str, tuple[Path, ...]]:
    """The checkout's deny and ask rules, each with the folders where its paths start. They hold in the copy too."""
    depth = len(copy.config.root.relative_to(copy.top).parts)
    top = config.root.parents[depth - 1] if depth else config.root
    found: dict[str, tuple[Path, ...]] = {}
    for rule in (rule for rule in Policy(config).rules() if rule.kind != "allow"):
        folders = rule.folders or (config.root,)
        moved = tuple(copy.top / each.relative_to(top) for each in folders if each.is_relative_to(top))
        for tool in (rule.tool, *rule.also):
            text = tool if rule.pattern is None or rule.unclear else f"{tool}({rule.pattern})"
            with suppress(SettingsError):  # Claude Code's rule for a tool that Jace does not have.
                parse_rule(text, "deny", "settings", rule.source)
                found[text] = (*found.get(text, ()), *folders, *moved)
    return found
