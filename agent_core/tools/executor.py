"""Runs the calls of one reply: reads together, everything else in order. Each gets exactly one result."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from functools import partial
from itertools import groupby, takewhile
from typing import Any, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event, QuestionAsked, ToolFinished, ToolOutput, ToolStarted, ToolStatus
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Reply, ToolCall
from jace.agent_core.events.questions import Approval
from jace.agent_core.policy.rules import EDITS
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, local, marked, noting, tr
from jace.agent_core.tools import gate
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.calls import Call, read_call
from jace.agent_core.tools.patches import BadPatch, is_patch_tool
from jace.agent_core.tools.registry import Registry

log = logging.getLogger(__name__)
PARTIAL_CHARACTERS = 8_000
_SKIPPED = marked("Not run, because an edit before it was not made.")


class ToolHook:
    """The points at which a feature can step into a tool call."""

    async def before_tool(self, call: Call, context: RunContext) -> str | Message | dict[str, Any] | None:
        """Return a reason to veto the call, or other arguments, which then pass the gate."""
        return None

    async def must_ask(self, call: Call, context: RunContext) -> str | Message:
        """Why the user is asked about a call that policy has not refused, whatever the mode and the allow rules."""
        return ""

    def around_tool(self, call: Call, context: RunContext) -> AbstractAsyncContextManager[object]:
        """Entered once the call has passed the gate, and left after `after_tool`, also on a failure or a cancel."""
        return nullcontext()

    async def after_tool(self, call: Call, result: ToolResult, context: RunContext) -> ToolResult:
        return result

    def tool_started(self, attempt: "Attempt", context: RunContext) -> None:
        """Called for each call that has passed the gate, as it starts."""

    def tool_finished(self, attempt: "Attempt", finished: ToolFinished, context: RunContext) -> None:
        """Called at every call's end, whether it ran or not."""


H = TypeVar("H", bound=ToolHook)


def acting_at(point: Callable[..., object], hooks: Sequence[H]) -> list[H]:
    """The hooks that override a method of their base class. Most leave most of them as they are."""
    return [hook for hook in hooks if getattr(getattr(hook, point.__name__), "__func__", None) is not point]


class Attempt(Struct):
    """The state of one call, from the text that the model wrote to its result."""

    written: ToolCall
    display: Display
    call: Call | None = None
    """The validated call, or `None` when it is malformed."""
    decision: gate.Decision | None = None
    started: float | None = None
    output: str = ""
    result: ToolResult | None = None
    as_expected: bool = False
    """Whether it succeeded as it was written, and neither the user nor a hook had anything to add."""
    failed_edit: bool = False
    """Whether it was to write files, and failed or was refused. Later commands of its reply count on it."""
    notes: dict[str, str] = field(default_factory=dict)
    """What was `noted` for it, with the translations."""

    @property
    def reads(self) -> bool:
        return self.call is not None and self.call.action.effect == "read" and not self.call.tool.waits

    @property
    def writes(self) -> bool:
        return self.call is not None and self.call.tool.name in EDITS and not self.failed_edit

    @property
    def overlaps(self) -> bool:
        return self.call is not None and self.call.tool.overlaps(self.call.arguments)


class Executor:
    def __init__(self, registry: Registry, context: RunContext, hooks: Sequence[ToolHook] = ()) -> None:
        self._registry = registry
        self._context = context
        self._before = acting_at(ToolHook.before_tool, hooks)
        self._asking = acting_at(ToolHook.must_ask, hooks)
        self._started = acting_at(ToolHook.tool_started, hooks)
        self._around = acting_at(ToolHook.around_tool, hooks)
        self._after = acting_at(ToolHook.after_tool, hooks)
        self._finished = acting_at(ToolHook.tool_finished, hooks)

    async def execute(self, reply: Reply) -> list[Attempt]:
        attempts = [Attempt(call, Display(verb=one_line(call.name, 64) or marked("call"))) for call in reply.tool_calls]
        try:
            for attempt in attempts:
                self._read(attempt, cut_short=reply.finish == "length" and attempt is attempts[-1])
            valid = [attempt for attempt in attempts if attempt.result is None]
            admit = partial(self._admit, reply=attempts, together=gate.Together())
            for (reads, overlaps), group in groupby(valid, key=lambda a: (a.reads, a.overlaps)):
                if reads:
                    await self._run_reads([attempt for attempt in group if await admit(attempt)])
                elif overlaps:
                    await self._run_overlapping([attempt for attempt in group if await admit(attempt)])
                else:
                    for attempt in group:
                        if await admit(attempt):
                            await self._run(attempt)
        finally:
            for attempt in attempts:
                self._abandon(attempt, "cancelled", Message("Cancelled by the user"))
        return attempts

    async def call(self, caller: str, tool: str, arguments: dict[str, Any]) -> tuple[Attempt, ToolResult]:
        """Run one call that no model wrote. Its id starts with `caller`."""
        written = ToolCall(id=f"{caller}_{secrets.token_hex(4)}", name=tool, arguments=encode(arguments).decode())
        (attempt,) = await self.execute(Reply(tool_calls=(written,)))
        assert attempt.result is not None
        return attempt, attempt.result

    def _read(self, attempt: Attempt, cut_short: bool) -> None:
        try:
            with noting(attempt.notes):
                attempt.call = read_call(attempt.written, self._registry, self._context.workspace.root, cut_short)
            attempt.display = gate.outline(attempt.call)
        except Exception as error:
            meant = self._registry.find(name := attempt.written.name)
            attempt.failed_edit = (
                isinstance(error, BadPatch) or is_patch_tool(name) or bool(meant and meant.name in EDITS)
            )
            self._fail(attempt, error)

    async def _admit(self, attempt: Attempt, reply: list[Attempt], together: gate.Together) -> bool:
        call = attempt.call
        assert call is not None
        earlier = list(takewhile(lambda each: each is not attempt, reply))
        together.later = [each.call for each in reply[len(earlier) + 1 :] if each.call]
        if (call.action.command or call.action.effect == "commit") and any(each.failed_edit for each in earlier):
            attempt.decision = gate.Decision(call, attempt.display, "medium", "policy", "skipped", Message(_SKIPPED))
            self._finish(attempt, "skipped", ToolResult(""))
            return False

        def emit(event: Event) -> Event:
            # A cancel may come before the answer, and the call is then shown as the user saw it.
            if isinstance(event, QuestionAsked) and isinstance(event.question, Approval):
                attempt.display = event.question.display
            return self._context.emit(event)

        context = replace(self._context, call_id=call.id, emit=emit)
        try:
            with noting(attempt.notes):
                decision = attempt.decision = await self._decide(call, context, together)
        except Exception as error:
            self._fail(attempt, error)
            return False
        attempt.call, attempt.display = decision.call, decision.display
        if decision.refusal:
            self._finish(attempt, decision.refusal, ToolResult(""))
        return not decision.refusal

    async def _decide(self, call: Call, context: RunContext, together: gate.Together) -> gate.Decision:
        """Pass the hooks, then the gate. A call that the user changed goes back to the hooks."""
        edited: gate.Decision | None = None
        call = await gate.name_each_file(call, context)
        while True:
            own = replace(context)  # Hooks put their advice on its policy, and it holds for these arguments only.
            for hook in self._before:
                change = await hook.before_tool(call, own)
                if isinstance(change, str | Message):
                    text = Message.joined("", [edited and edited.text, change])
                    return gate.Decision(call, gate.outline(call), "medium", "hook", "denied", text)
                if change is not None:
                    call = call.with_values(change)
            if edited and call is edited.call:
                return edited
            _learn_secrets(call, context)
            decision = await gate.decide(call, own, self._must_ask, together)
            if decision.refusal or decision.call is call:
                return decision
            edited, call = decision, decision.call

    async def _must_ask(self, call: Call, context: RunContext) -> str | Message:
        return Message.joined(" ", [await hook.must_ask(call, context) for hook in self._asking])

    async def _run_reads(self, attempts: list[Attempt]) -> None:
        settings = self._context.config.settings.tools
        waiting = iter(attempts)

        async def take_turns() -> None:
            for attempt in waiting:
                await self._run(attempt)

        try:
            async with asyncio.timeout(settings.read_timeout):
                if len(attempts) == 1:
                    await take_turns()  # A task would cost two turns of the event loop.
                    return
                async with asyncio.TaskGroup() as group:
                    for _ in attempts[: settings.parallel_reads]:
                        group.create_task(take_turns())
        except TimeoutError:
            for attempt in attempts:
                self._abandon(
                    attempt,
                    "error",
                    Message(
                        "Timed out: the reads of one reply get {read_timeout:g} s", read_timeout=settings.read_timeout
                    ),
                )

    async def _run_overlapping(self, attempts: list[Attempt]) -> None:
        async with asyncio.TaskGroup() as group:
            for attempt in attempts:
                group.create_task(self._run(attempt))

    async def _run(self, attempt: Attempt) -> None:
        call = attempt.call
        assert call is not None

        def emit(event: Event) -> Event:
            if isinstance(event, ToolOutput):
                attempt.output = (attempt.output + event.text)[-PARTIAL_CHARACTERS:]
            return self._context.emit(event)

        context = replace(self._context, call_id=call.id, emit=emit)
        if context.confined is None and attempt.decision and attempt.decision.confined:
            context.confined = True
        attempt.started = time.monotonic()
        emit(ToolStarted(call_id=call.id, tool=call.tool.name, effect=call.action.effect, display=attempt.display))
        try:
            for hook in self._started:
                hook.tool_started(attempt, context)
            async with AsyncExitStack() as stack:
                stack.enter_context(noting(attempt.notes))
                for hook in self._around:
                    await stack.enter_async_context(hook.around_tool(call, context))
                result = await call.tool.run(call.arguments, context)
                if result.stopped_by_sandbox and context.asker.attended and context.policy.mode == "sandboxed":
                    call, result = await self._offer_outside(attempt, call, result, context)
                if not attempt.reads:
                    _learn_secrets(call, context)
                own = result.text
                for hook in self._after:
                    result = _in_step(result, await hook.after_tool(call, result, context))
            remarks = result.text != own or call.note or (attempt.decision and attempt.decision.text)
            attempt.as_expected = not (result.failed or result.surprising or remarks)
        except Exception as error:
            self._fail(attempt, error)
        else:
            self._finish(attempt, "error" if result.failed else "ok", result)

    async def _offer_outside(
        self, attempt: Attempt, call: Call, stopped: ToolResult, context: RunContext
    ) -> tuple[Call, ToolResult]:
        """Ask whether a command that the sandbox stopped may run again outside it, and give what ran last."""
        policy = context.policy.advised("ask", Message("The sandbox seems to have stopped it."))
        again = call.with_values(call.values | {"outside_sandbox": True})
        decision = await self._decide(again, replace(context, policy=policy), gate.Together())
        if decision.refusal:
            remark = Message("[It was not run again outside it. {why}]", why=decision.text)
            shown = f"{stopped.local_text or stopped.text}\n{remark.local}" if remark.translation else ""
            return call, replace(stopped, text=f"{stopped.text}\n{remark}", local_text=shown)
        remark = Message("[The sandbox stopped it, so it was run again.]\n{changes}", changes=decision.text)
        decision = replace(decision, text=remark)
        attempt.call, attempt.decision, attempt.started = decision.call, decision, time.monotonic()
        return decision.call, await call.tool.run(decision.call.arguments, context)

    def _fail(self, attempt: Attempt, error: Exception) -> None:
        if isinstance(error, JaceError):
            text = Message.of(error)
        elif isinstance(error, OSError) and error.strerror:
            text = Message.joined(": ", [Message.detail(error), error.filename])
        else:
            log.error("The tool %s failed", attempt.written.name, exc_info=error)
            text = Message(
                "{tool} failed with {kind}: {error}", tool=attempt.written.name, kind=type(error).__name__, error=error
            )
        self._finish(attempt, "error", ToolResult.saying(Message("Error: {error}", error=text), failed=True))

    def _abandon(self, attempt: Attempt, status: ToolStatus, why: Message) -> None:
        if attempt.result is not None:
            return
        if attempt.started is None:
            text = Message("{why}. This call was not run.", why=why)
        elif attempt.reads:
            text = Message("{why}. This call was stopped while it ran.", why=why)
        else:
            text = Message("{why}. This call was stopped while it ran, and may have had effects.", why=why)
        if attempt.output:
            text = Message("{text} Its last output:\n{output}", text=text, output=attempt.output)
        self._finish(attempt, status, ToolResult.saying(text, failed=True))

    def _finish(self, attempt: Attempt, status: ToolStatus, result: ToolResult) -> None:
        call = attempt.call
        if call and call.tool.name in EDITS:
            attempt.failed_edit = status != "ok"
        before, after = attempt.decision.text if attempt.decision else "", call.note if call else ""
        text = f"{before}{result.text}{after}" or "(no output)"
        shown = f"{local(before)}{result.local_text or result.text}{after}" or tr("(no output)")
        attempt.result = result = replace(result, text=text, local_text="" if shown == text else shown)
        display = result.display or attempt.display
        notes = [note for note in attempt.notes.items() if note[0] in shown or note[0] in display.body]
        finished = ToolFinished(
            call_id=attempt.written.id,
            tool=call.tool.name if call else attempt.written.name,
            effect=call.action.effect if call else "read",
            status=status,
            text=result.text,
            display=display,
            images=result.images,
            seconds=0.0 if attempt.started is None else round(time.monotonic() - attempt.started, 3),
            seen={str(path): digest for path, digest in result.seen.items()},
            local_text=result.local_text,
            local_notes=tuple(sorted(notes, key=lambda note: -len(note[0]))),
        )
        self._context.emit(finished)
        for hook in self._finished:
            hook.tool_finished(attempt, finished, self._context)


def _in_step(given: ToolResult, result: ToolResult) -> ToolResult:
    """A hook's result, in which the user's version has what the hook added to the text, or else gives way to it."""
    if not given.local_text or result.local_text != given.local_text:
        return result
    was_added_to = result.text.startswith(given.text)
    return replace(result, local_text=given.local_text + result.text[len(given.text) :] if was_added_to else "")


def _learn_secrets(call: Call, context: RunContext) -> None:
    """Read new or changed secret files, so that what the call shows of them is masked."""
    named = []
    for path in call.action.paths:
        with suppress(JaceError):
            named.append(context.workspace.resolve(path))
    context.secrets.refresh([context.workspace.root], named)
