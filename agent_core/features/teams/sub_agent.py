"""The `sub_agent` tool: a child with a fresh context and some of its parent's tools."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from jace.agent_core import events as ev
from jace.agent_core.engine.children import ReadOnly, SubmitResult
from jace.agent_core.engine.run import Hook
from jace.agent_core.engine.runner import Assignment, Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.display import Display
from jace.agent_core.features.teams.roles import CUT, prompt_of, team_limits
from jace.agent_core.features.teams.settings import TeamSettings
from jace.agent_core.llm.tokens import shorten
from jace.agent_core.llm.tool_aliases import tool_for
from jace.agent_core.text import count, one_line
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult
from jace.agent_core.tools.calls import Call
from jace.agent_core.tools.registry import Registry

_RESULT_CHARACTERS = 32_000
_ALWAYS_THERE = ("find_tools", "use_tool")


def _names(value: Any) -> Any:
    """Split a string into names, since some models write a list as one string."""
    return value.translate(str.maketrans("[]\"',", "     ")).split() if isinstance(value, str) else value


class SubAgentArguments(Arguments):
    task: str = Field(description="All that it needs to know: it sees nothing of this conversation")
    tools: Annotated[list[str] | None, BeforeValidator(_names)] = Field(
        default=None, description="Names of your tools. By default it gets them all"
    )
    max_steps: int | None = Field(default=None, gt=0)


class InOrder(ReadOnly):
    """Holds a child's first change back until the children that were called before it have ended."""

    def __init__(self, earlier: Sequence[asyncio.Event]) -> None:
        self._earlier = earlier

    async def before_tool(self, call: Call, context: RunContext) -> None:
        if not all(ended.is_set() for ended in self._earlier) and await super().before_tool(call, context):
            for ended in self._earlier:
                await ended.wait()


class SubAgent(Tool[SubAgentArguments]):
    name = "sub_agent"
    description = (
        "Delegate a self-contained task to a child agent with a fresh context, and get its answer. "
        "Children called together run in parallel while they only read."
    )
    arguments = SubAgentArguments
    effect = "read"
    """It has no effect of its own, since the child's calls pass the gate."""
    on_demand = main_only = waits = True

    def __init__(self, runner: Runner) -> None:
        self.parents: dict[str, Registry] = {}
        """The tools of each agent that has run in this turn."""
        self._runner = runner
        self._children: dict[str, list[asyncio.Event]] = {}
        """By parent, for each child of this turn, whether it has ended."""

    def new_turn(self) -> None:
        self.parents.clear()
        self._children.clear()

    def overlaps(self, arguments: SubAgentArguments) -> bool:
        changing = {tool.name for tool in self._runner.tools if tool.effect not in ("read", "network")}
        return changing.isdisjoint(arguments.tools or ())

    async def preview(self, arguments: SubAgentArguments, context: RunContext) -> Display:
        if not arguments.task.strip():
            raise ToolError("The task is empty. Say what the sub-agent is to do.")
        return Display(verb="Sub-agent", subject=one_line(arguments.task))

    async def run(self, arguments: SubAgentArguments, context: RunContext) -> ToolResult:
        tools, most = self._tools(arguments.tools, context.agent_id), context.config.table(TeamSettings).sub_agents
        if sum(map(len, self._children.values())) >= most:
            raise ToolError(f"The limit is {count(most, 'sub-agent')} a turn (teams.sub_agents). Do this yourself.")
        siblings, ended = self._children.setdefault(context.agent_id, []), asyncio.Event()
        hooks: list[Hook] = [InOrder(list(siblings))]
        siblings.append(ended)
        runner, child, root = self._runner, f"{context.agent_id}/{context.call_id}", context.workspace.root
        limits = team_limits(context.config, arguments.max_steps)
        assignment = Assignment(child, prompt_of("sub_agent"), tools, "", limits, hooks, root)
        started = AgentStarted(name=f"sub-agent {sum(map(len, self._children.values()))}", role="sub-agent")
        try:
            ending = await runner.run_child(assignment, started, ev.UserMessage(text=arguments.task))
            steps = sum(message.role == "assistant" for message in runner.history(child).messages)
        finally:
            ended.set()
            runner.release(child)
        answer = shorten(ending.answer, context.room(_RESULT_CHARACTERS) // 4, CUT)
        if failed := ending.status != "success":
            answer = f"The sub-agent failed: {ending.reason}" + (answer and f"\nIts last words:\n{answer}")
        note = "failed" if failed else count(steps, "step")
        display = Display(verb="Sub-agent", subject=one_line(arguments.task), note=note, kind="markdown")
        return ToolResult(answer or "The sub-agent ended without an answer.", display, failed)

    def _tools(self, names: list[str] | None, parent: str) -> Registry:
        withheld = {SubmitResult.name, *(tool.name for tool in self._runner.tools if tool.main_only)}
        offered = {t.name: t for t in self.parents.get(parent, self._runner.tools) if t.name not in withheld}
        names = [name if name in offered else tool_for(name) or name for name in names or ()]
        # Asking for a tool that no child gets, such as this one, is not worth a failure.
        wanted = [name for name in names or offered if name not in (*withheld, *_ALWAYS_THERE)]
        if unknown := [name for name in wanted if name not in offered]:
            raise ToolError(f"You have no tool {one_line(', '.join(unknown))}. Choose among: {', '.join(offered)}.")
        return Registry(offered[name] for name in wanted)
