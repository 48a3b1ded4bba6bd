"""The `sub_agent` tool: a child with a fresh context and some of its parent's tools."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.context.sources import one_word
from jace.agent_core.engine.children import ReadOnly, SubmitResult
from jace.agent_core.engine.feature import Warnings
from jace.agent_core.engine.run import Hook, Model
from jace.agent_core.engine.runner import Assignment, Runner
from jace.agent_core.errors import SettingsError, ToolError
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.display import Display
from jace.agent_core.features.teams.roles import CUT, agent_folders, prompt_of, team_limits
from jace.agent_core.features.teams.settings import TeamSettings
from jace.agent_core.llm.tokens import shorten
from jace.agent_core.llm.tool_aliases import tool_for
from jace.agent_core.policy.action import Action
from jace.agent_core.text import one_line, some_message
from jace.agent_core.text.language import Message, marked, noted, tr
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.calls import Call
from jace.agent_core.tools.registry import Registry

if TYPE_CHECKING:
    from jace.agent_core.features.teams.agent_files import AgentFile, AgentFiles

_RESULT_CHARACTERS = 32_000
_ALWAYS_THERE = ("find_tools", "use_tool")


class SubAgentArguments(Arguments, frozen=True):
    task: Annotated[str, Meta(description="All that it needs to know: it sees nothing of this conversation")]
    agent: Annotated[str, Meta(description="The name of one of the listed agents")] | None = None
    tools: Annotated[list[str], Meta(description="Names of your tools. By default it gets them all")] | None = None
    max_steps: Annotated[int, Meta(gt=0)] | None = None

    @classmethod
    def tidy(cls, values: dict[str, Any]) -> dict[str, Any]:
        if isinstance(names := values.get("tools"), str):  # Some models write a list as one string.
            return values | {"tools": names.translate(str.maketrans("[]\"',", "     ")).split()}
        return values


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
        self.files: AgentFiles | None = None
        """`None` where there is no folder of agent files."""
        self._runner = runner
        self._warnings = Warnings()
        self._children: dict[str, list[asyncio.Event]] = {}
        """By parent, for each child of this turn, whether it has ended."""

    async def read_files(self, context: RunContext) -> None:
        self.files = None
        if folders := agent_folders(context.config):
            from jace.agent_core.features.teams.agent_files import AgentFiles

            self.files = await asyncio.to_thread(AgentFiles.read, context.config, self._runner.policy, folders)
            self._warnings.say(self.files.problems, context)

    def new_turn(self) -> None:
        self.parents.clear()
        self._children.clear()

    def overlaps(self, arguments: SubAgentArguments) -> bool:
        changing = {tool.name for tool in self._runner.tools if tool.effect not in ("read", "network")}
        return changing.isdisjoint(arguments.tools or ())

    async def preview(self, arguments: SubAgentArguments, context: RunContext) -> Display:
        if not arguments.task.strip():
            raise ToolError("The task is empty. Say what the sub-agent is to do.")
        if arguments.agent:
            await self.read_files(context)
            # Claude Code's rules name the agent, as in Agent(reviewer).
            for name in {arguments.agent, self._agent(arguments.agent).name}:
                verdict = context.policy.judge(Action(self.name, "read", arguments={"agent": name}))
                if verdict.outcome == "deny":
                    raise ToolError("Refused: {reason}", reason=verdict.reason)
        return Display(verb=marked("Sub-agent"), subject=_subject(arguments))

    async def run(self, arguments: SubAgentArguments, context: RunContext) -> ToolResult:
        agent = self._agent(arguments.agent) if arguments.agent else None
        tools, most = self._tools(arguments.tools, context.agent_id), context.config.table(TeamSettings).sub_agents
        if sum(map(len, self._children.values())) >= most:
            raise ToolError(
                "The limit is {sub_agents} a turn (teams.sub_agents). Do this yourself.",
                sub_agents=Message.plural("{n} sub-agent", "{n} sub-agents", most),
            )
        siblings, ended = self._children.setdefault(context.agent_id, []), asyncio.Event()
        hooks: list[Hook] = [InOrder(list(siblings))]
        siblings.append(ended)
        runner, child, root = self._runner, f"{context.agent_id}/{context.call_id}", context.workspace.root
        limits = team_limits(context.config, arguments.max_steps)
        assignment = Assignment(child, prompt_of("sub_agent"), tools, "", limits, hooks, root)
        assignment = self._narrowed(assignment, agent, context) if agent else assignment
        name = f"{agent.name if agent and agent.prompt else tr('sub-agent')} {sum(map(len, self._children.values()))}"
        started = AgentStarted(name=name, role="sub-agent")
        try:
            ending = await runner.run_child(assignment, started, ev.UserMessage(text=arguments.task))
            steps = sum(message.role == "assistant" for message in runner.history(child).messages)
        finally:
            ended.set()
            runner.release(child)
        answer: str | Message = shorten(ending.answer, context.room(_RESULT_CHARACTERS) // 4, noted(CUT))
        if failed := ending.status != "success":
            why = Message("The sub-agent failed: {reason}", reason=ending.reason)
            answer = Message.joined("\n", [why, answer and Message("Its last words:\n{answer}", answer=answer)])
        note = Message("failed") if failed else Message.plural("{n} step", "{n} steps", steps)
        display = Display(verb=marked("Sub-agent"), subject=_subject(arguments), kind="markdown").worded(note=note)
        text = Message.of(answer or Message("The sub-agent ended without an answer."))
        return ToolResult(str(text), display, failed, local_text=text.translation)

    def _agent(self, name: str) -> "AgentFile":
        from jace.agent_core.features.teams.agent_files import BUILT_IN

        own = self.files.agents if self.files else {}
        if agent := (BUILT_IN | own).get(one_word(name).lower()):
            return agent
        known = (
            Message("The agents are: {names}.", names=some_message([each.name for each in own.values()], 40))
            if own
            else Message("Leave agent out.")
        )
        raise ToolError("There is no agent named {name!r}. {known}", name=one_line(name, 64), known=known)

    def _narrowed(self, assignment: Assignment, agent: "AgentFile", context: RunContext) -> Assignment:
        """The assignment with an agent file's prompt and model, and less what the file does not allow."""
        from jace.agent_core.features.teams.agent_files import Limited

        assert assignment.tools and assignment.limits
        if "hooks" in agent.unused:
            self._warnings.say(
                [tr("The hooks in {path} do not run. Move them to a file of hooks.", path=agent.path)], context
            )
        steps = min(filter(None, (agent.steps, assignment.limits.max_steps)))
        tools = Registry(tool for tool in assignment.tools if agent.has(tool.name))
        return replace(
            assignment,
            prompt=f"{assignment.prompt}\n{agent.prompt}".strip(),
            tools=tools,
            limits=team_limits(context.config, steps),
            hooks=[Limited(agent), *([ReadOnly()] if agent.read_only else []), *assignment.hooks],
            model=self._model(agent, context),
            reads_only=agent.read_only or all(tool.effect in ("read", "network") for tool in tools),
        )

    def _model(self, agent: "AgentFile", context: RunContext) -> Model | None:
        model = self._runner.model
        try:
            return (
                model.named(name, context.config)
                if (name := agent.model_name(context.config, model.endpoint))
                else None
            )
        except SettingsError as error:
            self._warnings.say(
                [
                    tr(
                        "{name} uses the main model, since {model} cannot be used. {error}",
                        name=agent.name,
                        model=agent.model,
                        error=error,
                    )
                ],
                context,
            )
            return None

    def _tools(self, names: list[str] | None, parent: str) -> Registry:
        withheld = {SubmitResult.name, *(tool.name for tool in self._runner.tools if tool.main_only)}
        offered = {t.name: t for t in self.parents.get(parent, self._runner.tools) if t.name not in withheld}
        names = [name if name in offered else tool_for(name) or name for name in names or ()]
        # Asking for a tool that no child gets, such as this one, is not worth a failure.
        wanted = [name for name in names or offered if name not in (*withheld, *_ALWAYS_THERE)]
        if unknown := [name for name in wanted if name not in offered]:
            raise ToolError(
                "You have no tool {unknown}. Choose among: {offered}.",
                unknown=one_line(", ".join(unknown)),
                offered=", ".join(offered),
            )
        return Registry(offered[name] for name in wanted)


def _subject(arguments: SubAgentArguments) -> str:
    return one_line(f"{arguments.agent}: {arguments.task}" if arguments.agent else arguments.task)
