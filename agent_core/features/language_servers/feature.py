"""Joins the language servers to an agent: notes its edits, and has their new errors told after each batch."""

from typing import TYPE_CHECKING

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.events import Cleared, Event, Rewound, SessionStarted, TurnStarted
from jace.agent_core.events.board import AgentEnded
from jace.agent_core.features.language_servers.settings import LanguageServerSettings
from jace.agent_core.policy.rules import READ
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.builtin.file_change import Written
from jace.agent_core.tools.calls import Call

if TYPE_CHECKING:
    from jace.agent_core.features.language_servers.servers import Servers


class LanguageServers(Feature):
    routine = (TurnStarted,)

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._servers: Servers | None = None

    def servers(self, context: RunContext) -> "Servers | None":
        """The session's servers, unless they are turned off, or the run may do only what its own rules allow."""
        if not context.config.table(LanguageServerSettings).enabled or context.policy.confined:
            return None
        if self._servers is None:
            from jace.agent_core.features.language_servers.servers import Servers

            self._servers = Servers()
        return self._servers

    def apply(self, event: Event) -> None:
        if self._servers and isinstance(event, TurnStarted):
            self._servers.begin_turn()
        elif self._servers and isinstance(event, SessionStarted | Cleared | Rewound):
            self._servers.forget_edits()
        elif self._servers and isinstance(event, AgentEnded):
            self._servers.agent_ended(event.agent_id, self._runner.workspace().root)

    async def after_tool(self, call: Call, result: ToolResult, context: RunContext) -> ToolResult:
        if not (isinstance(result, Written) or call.tool.name == READ):
            return result
        from jace.agent_core.features.language_servers.languages import language_of

        is_read = call.tool.name == READ
        paths = list(result.seen if is_read else map(context.workspace.resolve, call.action.paths))
        if any(map(language_of, paths)) and (servers := self.servers(context)):
            if isinstance(result, Written):
                servers.edited(result.plans, context)
            else:
                await servers.warm(paths[0], context)
        return result

    async def before_request(self, run: Run) -> None:
        if self._servers:
            self._servers.begin_step(run.context)

    async def after_calls(self, run: Run) -> None:
        if self._servers and self.servers(run.context):
            await self._servers.report(run.context, at_stop=False)

    async def at_stop(self, run: Run) -> bool:
        return bool(self._servers and self.servers(run.context) and await self._servers.report(run.context, True))

    async def stop(self) -> None:
        if self._servers:
            await self._servers.reset()
