"""Runs the user's hooks at the points of an agent's work, and acts on what they answer."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.context.history import History
from jace.agent_core.context.reminders import ActiveReminders, quoted
from jace.agent_core.context.size import size
from jace.agent_core.engine.feature import Feature, Warnings
from jace.agent_core.engine.loop import run_loop
from jace.agent_core.engine.run import Ending, Hook, Run, Stop
from jace.agent_core.engine.runner import Assignment, Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events.context import Compacted, Masked, Replacement
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.hooks.runner import HookRunner
from jace.agent_core.features.hooks.settings import HookSettings
from jace.agent_core.features.hooks.table import Entry
from jace.agent_core.llm.tokens import estimate_message, shorten
from jace.agent_core.text.language import Message, local, noted, tr
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.calls import Call

if TYPE_CHECKING:
    from jace.agent_core.features.hooks.process import Response

_AT_START = "start hook:"
_BLOCKED = "[A hook blocked this message of the user's.]"


class Hooks(Feature):
    routine = ()

    def __init__(self, runner: Runner) -> None:
        self.hook_runner = HookRunner(runner, self._answered_late)
        self._runner = runner
        self._warnings = Warnings()
        self._standing = ActiveReminders(_AT_START)
        self._source = "startup"
        self._begun: set[Entry] = set()
        self._starting: list[asyncio.Task[list[Response]]] = []
        self._notes: defaultdict[str, list[str]] = defaultdict(list)
        self._halts: dict[str, Message] = {}
        self._rounds: Counter[str] = Counter()
        """How often each agent went on. The two above hold what it is told next, and why it must stop."""
        self._steps = 0
        self._blocked = False
        self._late: list[str] = []
        """What background hooks have said, for the main agent's next request."""
        self._wakes: list[str] = []
        """The messages with which background hooks have woken the main agent since the user last wrote."""

    def carry(self, agent_id: str) -> str:
        return self._standing.text(agent_id)

    def apply(self, event: ev.Event) -> None:
        self._standing.apply(event)
        if isinstance(event, ev.Cleared | Compacted) and event.agent_id == ev.MAIN:
            self._source, self._begun = "clear" if isinstance(event, ev.Cleared) else "compact", set()

    # The session

    async def start(self, context: RunContext) -> None:
        self._source = "resume" if self._runner.history().messages else "startup"
        context.policy.exports.clear()
        for fault in self.hook_runner.table.faults:
            _warn(fault, context)
        self._begin(context)

    async def stop(self) -> None:
        await self.hook_runner.background.stop()
        await self.hook_runner.fire("SessionEnd", self._runner.context(), "other", reason="other")

    def _begin(self, context: RunContext) -> None:
        """Run the start hooks that have not run yet, including one whose file was trusted after the start."""
        self._warnings.say(self.hook_runner.table.problems, context)
        if new := [each for each in self.hook_runner.entries("SessionStart", self._source) if each not in self._begun]:
            self._begun.update(new)
            self._starting.append(self.hook_runner.background.start(self.hook_runner.start(new, self._source, context)))

    async def _hear_start(self, context: RunContext) -> None:
        self._begin(context)
        while self._starting:
            for response in await asyncio.shield(self._starting[0]):
                if response.block:
                    _warn(
                        Message("{who} cannot block, and says: {block}", who=response.who, block=response.block),
                        context,
                    )
                if response.context:
                    context.emit(ev.Reminder(topic=_AT_START + response.entry.line, text=_for_model(response.context)))
            del self._starting[0]

    def _answered_late(self, response: "Response", context: RunContext) -> None:
        if response.context:
            self._late.append(response.context)
        if not (response.block and response.entry.wakes):
            return
        # A turn that nobody asked for starts only where somebody watches, and not for ever.
        if context.asker.attended and len(self._wakes) < context.config.table(HookSettings).stop_rounds:
            self._wakes.append(_for_model(response.block))
            self._runner.wake(self._wakes[-1])
        else:
            _warn(Message("{who} says: {block}", who=response.who, block=response.block), context)
            self._late.append(str(response.block))

    # A turn

    async def before_message(self, message: ev.UserMessage, history: History, context: RunContext) -> ev.UserMessage:
        if context.agent_id != ev.MAIN:
            return message
        if message.text not in self._wakes:
            self._wakes.clear()
        if why := await self._check_message(message, context):
            if not message.steering:
                self._blocked = True
                raise JaceError(why)
            _warn(why, context)
            return ev.UserMessage(text=_BLOCKED, steering=True)
        return message

    async def _check_message(self, message: ev.UserMessage, context: RunContext) -> str | Message:
        """Run the hooks on the user's message, and return why the model must not get it, if they block it."""
        if why := await self.hook_runner.check_files(context):
            return Message("Your message was not sent. {why}", why=why)
        if not message.steering:
            self.hook_runner.guards_of_turn = [each for each in self.hook_runner.table.entries if each.guards]
        await self._hear_start(context)
        responses = await self.hook_runner.fire("UserPromptSubmit", context, prompt=message.text)
        if blocker := next((each for each in responses if each.block or each.halt), None):
            return Message("{who} blocked your message: {why}", who=blocker.who, why=blocker.block or blocker.halt)
        if failure := _failures(responses):
            question = Confirm(
                topic="hook", title=tr("Send your message unchecked?"), text=failure.local, personal=True
            )
            if (await context.asker.ask(question, context.emit)).choice != "yes":
                return Message("Your message was not sent, because it could not be checked. {failure}", failure=failure)
        for response in (each for each in responses if each.context):
            context.emit(ev.Reminder(topic="hook", text=_for_model(response.context)))
        return ""

    async def before_request(self, run: Run) -> None:
        context = run.context
        if why := self._halts.pop(context.agent_id, "") or await self.hook_runner.check_files(context):
            raise Stop(why)
        if context.agent_id == ev.MAIN:
            self._steps = run.steps + 1
            await self._hear_start(context)
        await self.after_calls(run)

    async def after_calls(self, run: Run) -> None:
        context = run.context
        if why := self._halts.pop(context.agent_id, ""):
            raise Stop(why)
        if context.agent_id == ev.MAIN:
            self._notes[ev.MAIN] += self._late
            self._late.clear()
        for note in self._notes.pop(context.agent_id, ()):
            context.emit(ev.Reminder(topic="hook", text=_for_model(note)))

    async def before_compaction(self, run: Run, manual: bool, focus: str) -> None:
        trigger = "manual" if manual else "auto"
        responses = await self.hook_runner.fire(
            "PreCompact", run.context, trigger, trigger=trigger, custom_instructions=focus
        )
        for response in (each for each in responses if each.block):
            if manual:
                raise JaceError("{who} blocked the compression: {block}", who=response.who, block=response.block)
            _warn(
                Message(
                    "{who} cannot block a compression that the window needs: {block}",
                    who=response.who,
                    block=response.block,
                ),
                run.context,
            )

    async def at_stop(self, run: Run) -> bool:
        return run.context.agent_id != ev.MAIN and await self._goes_on("SubagentStop", run.answer, run.context)

    async def conclude(self, ending: Ending, steering: Hook) -> Ending:
        """Run the stop hooks at the end of a turn in any mode. The steps of all its rounds count against one limit."""
        while ending.status == "success" and await self._goes_on("Stop", ending.answer, self._runner.context()):
            run = self._runner.prepare(Assignment(hooks=[steering]))
            run.steps = self._steps
            ending = await run_loop(run)
        return ending

    async def after_turn(self, context: RunContext) -> None:
        self.hook_runner.guards_of_turn = []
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
        responses = await self.hook_runner.fire(
            event, context, stop_hook_active=rounds > 0, last_assistant_message=answer
        )
        blockers = [each for each in responses if each.block]
        if not blockers or any(each.halt for each in responses):
            return False
        if rounds >= context.config.table(HookSettings).stop_rounds:
            text = Message.plural(
                "{who} still blocks after {n} round (hooks.stop_rounds), so the work ends here: {block}",
                "{who} still blocks after {n} rounds (hooks.stop_rounds), so the work ends here: {block}",
                rounds,
                who=blockers[0].who,
                block=blockers[0].block,
            )
            _warn(text, context)
            return False
        self._rounds[context.agent_id] += 1
        for blocker in blockers:
            _warn(
                Message("{who} blocked the stop, so the work goes on: {block}", who=blocker.who, block=blocker.block),
                context,
            )
            context.emit(ev.Reminder(topic="hook", text=_for_model(f"Do not stop yet. {blocker.block}")))
        return True

    # Tools

    async def before_tool(self, call: Call, context: RunContext) -> Message | dict[str, Any] | None:
        """Run the hooks before a call. `context` is its own copy, so advice on its policy reaches no other call."""
        if why := await self.hook_runner.check_files(context):
            return Message("This call was not run. {why}", why=why)
        if not self.hook_runner.has_hooks:
            return None

        from jace.agent_core.features.hooks import around_tools

        changed, responses = await around_tools.before(self.hook_runner, call, context)
        self._note_halts(responses, context)
        if blocker := next((each for each in responses if each.block or each.halt), None):
            return Message("{who} blocked this call: {why}", who=blocker.who, why=blocker.block or blocker.halt)
        # Only a person can stand in for a guard. --yes was given in the belief that the guard works.
        if (failure := _failures(responses)) and context.asker.answers != "ask":
            text = Message("This call was not run, because it could not be checked. {failure}", failure=failure)
            return Message.joined(" ", [text, Message.for_model("Tell the user.")])
        self._notes[context.agent_id] += dict.fromkeys(each.context for each in responses if each.context)
        for outcome in ("allow", "ask"):
            for response in (each for each in responses if each.permission == outcome):
                context.policy = context.policy.advised(
                    outcome,
                    Message.joined(
                        " ",
                        [
                            Message("{who} says allow." if outcome == "allow" else "{who} says ask.", who=response.who),
                            response.reason,
                        ],
                    ),
                )
        if failure:
            context.policy = context.policy.advised(
                "ask", Message("This call is unchecked. {failure}", failure=failure)
            )
        if changed is call:
            return None
        self._notes[context.agent_id].append(
            f"I changed the arguments of {call.tool.name} to {shorten(str(changed.values), 500)}"
        )
        return changed.values

    async def after_tool(self, call: Call, result: ToolResult, context: RunContext) -> ToolResult:
        if not self.hook_runner.has_hooks:
            return result

        from jace.agent_core.features.hooks import around_tools

        result, responses = await around_tools.after(self.hook_runner, call, result, context)
        self._note_halts(responses, context)
        for response in (each for each in responses if each.block):
            _warn(
                Message(
                    "{who} objects to {name}: {block}", who=response.who, name=call.tool.name, block=response.block
                ),
                context,
            )
        said = [_for_model(text) for each in responses for text in (each.block, each.context) if text]
        return replace(result, text="\n\n".join([result.text, *dict.fromkeys(said)]))

    def _note_halts(self, responses: Sequence["Response"], context: RunContext) -> None:
        for response in (each for each in responses if each.halt):
            self._halts[context.agent_id] = Message(
                "{who} stopped the work: {halt}", who=response.who, halt=response.halt
            )


def _failures(responses: Sequence["Response"]) -> Message:
    return Message.joined(" ", (each.failure for each in responses))


def _for_model(text: str | Message) -> str:
    return quoted(noted("A hook of the user's says: {text}", text=text))


def _warn(text: str | Message, context: RunContext) -> None:
    context.emit(ev.Notice(level="warning", text=local(text)))
