"""The tool rename_symbol. The rename is worked out before the gate, which then judges every file that it changes."""

import asyncio
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.features.language_servers.feature import LanguageServers
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.rules import RENAME
from jace.agent_core.text.language import marked
from jace.agent_core.tools.arguments import Arguments, Unlisted
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.builtin.file_change import FileChange, Plan, Written

if TYPE_CHECKING:
    from jace.agent_core.features.rename.renaming import Renaming


class RenameArguments(Arguments, frozen=True):
    path: Annotated[str, Meta(description="A file that defines or uses it")]
    symbol: Annotated[str, Meta(description="Its name, or Class.member")]
    new_name: str
    line: Annotated[int, Meta(gt=0, description="A line that has it, if several things have the name")] | None = None
    paths: Unlisted[list[str]] = None
    """The files that change. Jace fills them in."""


class RenameSymbol(FileChange[RenameArguments]):
    name = RENAME
    description = (
        "Rename a function, class, method, variable, field or parameter, and all its references in the project, in one "
        "edit. Others of the same name, strings and comments stay. For Python, TypeScript, Go, Rust and C."
    )
    arguments = RenameArguments
    verb = marked("Rename")
    on_demand = True

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._found: dict[str, tuple[RenameArguments, Renaming]] = {}
        """For each agent, the rename that is on its way through the gate."""

    def action(self, arguments: RenameArguments) -> Action:
        return Action(self.name, self.effect, paths=tuple(arguments.paths or [arguments.path]))

    async def name_each_file(self, arguments: RenameArguments, context: RunContext) -> tuple[dict[str, Any], str]:
        from jace.agent_core.features.rename.finding import find_renaming

        self._found.pop(context.agent_id, None)
        arguments = replace(arguments, paths=None)
        if context.policy.judge(self.action(arguments)).outcome != "deny":
            servers = self._runner.feature(LanguageServers).servers(context)
            wanted = (arguments.path, arguments.symbol, arguments.new_name, arguments.line)
            renaming = await find_renaming(*wanted, servers, context)
            arguments = replace(arguments, paths=list(map(context.workspace.name, renaming.texts)))
            self._found[context.agent_id] = arguments, renaming
        return arguments.as_values(), ""

    def plan(self, arguments: RenameArguments, context: RunContext) -> list[Plan]:
        return self._renaming(arguments, context).plans(context)

    async def run(self, arguments: RenameArguments, context: RunContext) -> ToolResult:
        renaming = self._renaming(arguments, context)
        report = await asyncio.to_thread(renaming.report, context)  # First, so that a cancel here has changed nothing.
        result = await super().run(arguments, context)
        del self._found[context.agent_id]
        plans = result.plans if isinstance(result, Written) else ()
        notes = [f"{plan.display.path}:{plan.report}" for plan in plans if plan.report]
        return replace(result, text="\n".join([report, *notes]), surprising=bool(renaming.left))

    def _renaming(self, arguments: RenameArguments, context: RunContext) -> "Renaming":
        found_for, renaming = self._found.get(context.agent_id, (None, None))
        if renaming is None or found_for != arguments:
            raise ToolError("The arguments were changed after the rename was worked out. Nothing was renamed.")
        return renaming


class Rename(Feature):
    def __init__(self, runner: Runner) -> None:
        self._tool = RenameSymbol(runner)

    def tools(self) -> list[Tool[Any]]:
        return [self._tool]
