"""load_skill."""

from collections.abc import Awaitable, Callable

from jace.agent_core.events.display import Display
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult


class SkillArguments(Arguments):
    name: str
    args: str | None = None


class LoadSkill(Tool[SkillArguments]):
    name = "load_skill"
    description = "Get a skill's instructions, and access to its files."
    arguments = SkillArguments
    effect = "read"
    on_demand = True
    waits = True  # A command in the skill may wait for the user's approval.

    def __init__(self, load: Callable[[str, str, RunContext], Awaitable[str]]) -> None:
        self._load = load

    async def preview(self, arguments: SkillArguments, context: RunContext) -> Display:
        return Display(verb="Skill", subject=arguments.name, kind="markdown")

    async def run(self, arguments: SkillArguments, context: RunContext) -> ToolResult:
        return ToolResult(await self._load(arguments.name, arguments.args or "", context))
