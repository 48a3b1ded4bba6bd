"""Runs the user's hooks at the points of an agent's work, and acts on what they answer."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from jace.agent_core import events as ev
from jace.agent_core.context.history import History
from jace.agent_core.context.size import size
from jace.agent_core.context.standing import Standing, quoted
from jace.agent_core.errors import JaceError
from jace.agent_core.events.context import Compacted, Masked, Replacement
from jace.agent_core.features.feature import Feature
from jace.agent_core.features.warnings import Warnings
from jace.agent_core.hooks import tool_names
from jace.agent_core.hooks.firing import Firing
from jace.agent_core.hooks.table import Entry
from jace.agent_core.llm.tokens import estimate_message, shorten
from jace.agent_core.loop import run_loop
from jace.agent_core.run import Ending, Hook, Run, Stop
from jace.agent_core.runner import Assignment, Runner
from jace.agent_core.text import count
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.calls import Call

if TYPE_CHECKING:
    from jace.agent_core.hooks.response import Response

_AT_START = "start hook:"
_BLOCKED = "[A hook blocked this message of the user's.]"


class Hooks(Feature):
    routine = ()

    def __init__(self, runner: Runner) -> None:
        self.firing = Firing(runner)
        self._runner = runner
        self._warnings = Warnings()
        self._standing = Standing(_AT_START)
        self._source = "startup"
        self._begun: set[Entry] = set()
        self._starting: list[asyncio.Task[list[Response]]] = []
        self._notes: defaultdict[str, list[str]] = defaultdict(list)
        self._halts: dict[str, str] = {}
        self._rounds: Counter[str] = Counter()
        """All three by agent: what it is told before its next request, why it must stop, and how often it went on."""
        self._steps = 0
        self._blocked = False

    def carry(self, agent_id: str) -> str:
        return self._standing.text(agent_id)

    def apply(self, event: ev.Event) -> None:
        self._standing.apply(event)
        if isinstance(event, ev.Cleared | Compacted) and event.agent_id == ev.MAIN:
            self._source, self._begun = "clear" if isinstance(event, ev.Cleared) else "compact", set()

    # The session

    async def start(self, context: RunContext) -> None:
        self._source = "resume" if self._runner.history().messages else "startup"
        self._begin(context)

    async def stop(self) -> None:
        await self.firing.background.stop()
        await self.firing.fire("SessionEnd", self._runner.context(), "other", reason="other")

    def _begin(self, context: RunContext) -> None:
        """Each hook runs once for a start, also one whose file was trusted after it."""
        self._warnings.say(self.firing.table.problems, context)
        if new := [each for each in self.firing.entries("SessionStart", self._source) if each not in self._begun]:
            self._begun.update(new)
            running = self.firing.run({entry: {"source": self._source} for entry in new}, context)
            self._starting.append(self.firing.background.start(running))

    async def _hear_start(self, context: RunContext) -> None:
        self._begin(context)
        while self._starting:
            for response in await asyncio.shield(self._starting[0]):
                if response.block:
                    _warn(f"{response.who} cannot block, and says: {response.block}", context)
                if response.context:
                    context.emit(
                        ev.Reminder(topic=_AT_START + response.entry.command, text=_for_model(response.context))
                    )
            del self._starting[0]

    # A turn

    async def before_message(self, message: ev.UserMessage, history: History, context: RunContext) -> ev.UserMessage:
        if context.agent_id != ev.MAIN:
            return message
        await self._hear_start(context)
        responses = await self.firing.fire("UserPromptSubmit", context, prompt=message.text)
        if blocker := next((each for each in responses if each.block or each.halt), None):
            why = f"{blocker.who} blocked your message: {blocker.block or blocker.halt}"
            if not message.steering:
                self._blocked = True
                raise JaceError(why)
            _warn(why, context)
            return ev.UserMessage(text=_BLOCKED, steering=True)
        for response in (each for each in responses if each.context):
            context.emit(ev.Reminder(topic="hook", text=_for_model(response.context)))
        return message

    async def before_request(self, run: Run) -> None:
        context = run.context
        if why := self._halts.pop(context.agent_id, ""):
            raise Stop(why)
        if context.agent_id == ev.MAIN:
            self._steps = run.steps + 1
            await self._hear_start(context)
        for note in self._notes.pop(context.agent_id, ()):
            context.emit(ev.Reminder(topic="hook", text=_for_model(note)))

    async def before_compaction(self, run: Run, manual: bool, focus: str) -> None:
        trigger = "manual" if manual else "auto"
        responses = await self.firing.fire(
            "PreCompact", run.context, trigger, trigger=trigger, custom_instructions=focus
        )
        for response in (each for each in responses if each.block):
            if manual:
                raise JaceError(f"{response.who} blocked the compression: {response.block}")
            _warn(f"{response.who} cannot block a compression that the window needs: {response.block}", run.context)

    async def at_stop(self, run: Run) -> bool:
        return run.context.agent_id != ev.MAIN and await self._goes_on("SubagentStop", run.answer, run.context)

    async def conclude(self, ending: Ending, steering: Hook) -> Ending:
        """The end of a turn in any mode. The steps of all its rounds count against one limit."""
        while ending.status == "success" and await self._goes_on("Stop", ending.answer, self._runner.context()):
            run = self._runner.prepare(Assignment(hooks=[steering]))
            run.steps = self._steps
            ending = await run_loop(run)
        return ending

    async def after_turn(self, context: RunContext) -> None:
        if self._blocked:  # The log and the screen keep the message, and no model ever sees it.
            history = self._runner.history()
            message = next(each for each in reversed(history.messages) if not each.injected)
            replacement, used = Replacement(item=message.seq, text=_BLOCKED), size(history).used
            left = max(0, used - estimate_message(message))
            context.emit(Masked(cause="dropped", replacements=(replacement,), before=used, after=left))
        self._steps, self._blocked = 0, False
        for of_the_turn in (self._notes, self._halts, self._rounds):
            of_the_turn.clear()

    async def _goes_on(self, event: str, answer: str, context: RunContext) -> bool:
        rounds = self._rounds[context.agent_id]
        responses = await self.firing.fire(event, context, stop_hook_active=rounds > 0, last_assistant_message=answer)
        blockers = [each for each in responses if each.block]
        if not blockers or any(each.halt for each in responses):
            return False
        if rounds >= context.config.settings.hooks.stop_rounds:
            limit = f"after {count(rounds, 'round')} (hooks.stop_rounds), so the work ends here"
            _warn(f"{blockers[0].who} still blocks {limit}: {blockers[0].block}", context)
            return False
        self._rounds[context.agent_id] += 1
        for blocker in blockers:
            _warn(f"{blocker.who} blocked the stop, so the work goes on: {blocker.block}", context)
            context.emit(ev.Reminder(topic="hook", text=_for_model(f"Do not stop yet. {blocker.block}")))
        return True

    # Tools

    async def before_tool(self, call: Call, context: RunContext) -> str | dict[str, Any] | None:
        """`context` is this call's own copy, so advice that is put on its policy reaches no other call."""
        responses = await self._fire_for("PreToolUse", call, context)
        if blocker := next((each for each in responses if each.block or each.halt), None):
            return f"{blocker.who} blocked this call: {blocker.block or blocker.halt}"
        self._notes[context.agent_id] += [each.context for each in responses if each.context]
        for outcome in ("allow", "ask"):
            for response in (each for each in responses if each.permission == outcome):
                context.policy = context.policy.advised(
                    outcome, f"{response.who} says {outcome}. {response.reason}".strip()
                )
        change = {key: value for response in responses for key, value in response.updated.items()}
        if (values := tool_names.updated(call, context.workspace, change) if change else call.values) == call.values:
            return None
        self._notes[context.agent_id].append(
            f"I changed the arguments of {call.tool.name} to {shorten(str(values), 500)}"
        )
        return values

    async def after_tool(self, call: Call, result: ToolResult, context: RunContext) -> ToolResult:
        if result.failed:
            responses = await self._fire_for("PostToolUseFailure", call, context, error=result.text)
        else:
            answer = {"success": True, "output": result.text, "stdout": result.text, "stderr": ""}
            responses = await self._fire_for("PostToolUse", call, context, tool_response=answer)
        for response in (each for each in responses if each.block):
            _warn(f"{response.who} objects to {call.tool.name}: {response.block}", context)
        said = [_for_model(text) for each in responses for text in (each.block, each.context) if text]
        return replace(result, text="\n\n".join([result.text, *said]))

    async def _fire_for(self, event: str, call: Call, context: RunContext, **fields: Any) -> Sequence["Response"]:
        names = {
            each: name for each in self.firing.entries(event) if (name := tool_names.name_for(each, call.tool.name))
        }
        if not names:
            return ()
        fields |= {"tool_input": tool_names.tool_input(call, context.workspace), "tool_use_id": call.id}
        responses = await self.firing.run(
            {each: {"tool_name": name, **fields} for each, name in names.items()}, context
        )
        for response in (each for each in responses if each.halt):
            self._halts[context.agent_id] = f"{response.who} stopped the work: {response.halt}"
        return responses


def _for_model(text: str) -> str:
    return quoted(f"A hook of the user's says: {text}")


def _warn(text: str, context: RunContext) -> None:
    context.emit(ev.Notice(level="warning", text=text))
