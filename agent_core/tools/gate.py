"""The one gate that every tool call passes: policy, then rules, then the user."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events import Notice, ToolStatus
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Display, Risk
from jace.agent_core.events.questions import Answer, Approval, Scope
from jace.agent_core.policy.action import Verdict
from jace.agent_core.text import some
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.calls import Call

_NAMED = 10
_COVERED = Answer(choice="yes")
MustAsk = Callable[[Call, RunContext], Awaitable[str]]


class Decision(Struct, frozen=True):
    """Whether a call may run, and who decided that."""

    call: Call
    """With the user's changes, if any."""
    display: Display
    risk: Risk
    by: str
    """Who decided: `policy`, `rule`, `mode`, `hook`, `user`, `flag` or `nobody`."""
    refusal: ToolStatus | None = None
    text: str = ""
    """For the model: why it was refused, or what the user changed."""
    reason: str = ""
    """For the audit: why it was decided so, where `text` does not say."""


def outline(call: Call) -> Display:
    """A display that needs no preview, which could read what policy forbids."""
    action = call.action
    return Display(verb=call.tool.verb or call.tool.name, subject=action.command or some(action.paths, _NAMED))


async def name_each_file(call: Call, context: RunContext) -> Call:
    """The call with every file named that it would touch, so that none passes the gate behind a pattern."""
    if found := await call.tool.name_each_file(call.arguments, context):
        return replace(call.with_values(found[0]), note=call.note + found[1])
    return call


async def decide(call: Call, context: RunContext, must_ask: MustAsk) -> Decision:
    """Judge the call, and ask if need be. An error of its preview is raised first, so nobody is asked in vain."""
    verdict = await _judge(call, context)
    if verdict.outcome == "deny":
        return _refused(call, _with_files(call, verdict, context))
    display = await call.tool.preview(call.arguments, context)
    if why := await must_ask(call, context):
        why = f"{why} {verdict.reason}".strip() if verdict.outcome == "ask" else why
        verdict = replace(verdict, outcome="ask", risk="high", reason=why, rules=())
    if verdict.outcome == "allow":
        return Decision(call, display, verdict.risk, verdict.by, reason=verdict.reason)

    async def covered() -> Answer | None:
        with suppress(JaceError):
            return _COVERED if (await _judge(call, context)).outcome == "allow" else None
        return None

    reason = verdict.reason
    while True:
        question = Approval(
            call_id=call.id,
            tool=call.tool.name,
            arguments=call.values,
            risk=verdict.risk,
            display=display,
            reason=reason,
            rules=verdict.rules,
        )
        answer = await context.asker.ask(question, context.emit, None if why else covered)
        if answer is _COVERED:
            return Decision(call, display, verdict.risk, "rule", reason="The user allowed it with another call.")
        if answer.choice in ("yes", "always") and answer.by == "user" and context.asker.attended:
            # The files may have changed while the user read, and with them what the call would do.
            seen, display = display, await call.tool.preview(call.arguments, context)
            if _effect(display) != _effect(seen):
                reason = f"This has changed since you saw it. {verdict.reason}".strip()
                continue
        if answer.choice != "modify":
            decision = await _answered(call, display, verdict, answer, context)
            if answer.choice == "always":
                await context.asker.review()
            return decision
        try:
            return await _modified(call.with_values(answer.data or {}), context)
        except ToolError as error:
            reason = f"Your change cannot run. {error}"


def _effect(display: Display) -> tuple[str, list[str]]:
    """What a preview says will happen. The lines around a change, and their numbers, are no part of that."""
    lines = display.body.split("\n")
    return display.subject, [line for line in lines if display.kind != "diff" or not line.startswith((" ", "@@"))]


async def _judge(call: Call, context: RunContext) -> Verdict:
    if call.action.command:
        return await asyncio.to_thread(context.policy.judge, call.action)
    return context.policy.judge(call.action)


def _refused(call: Call, verdict: Verdict, prefix: str = "") -> Decision:
    text = f"{prefix}Refused: {verdict.reason}"
    return Decision(call, outline(call), verdict.risk, verdict.by, "denied", text, verdict.reason)


def _with_files(call: Call, verdict: Verdict, context: RunContext) -> Verdict:
    """A refusal that says which of several files it is about."""
    action = call.action
    refused = [path for path in action.paths if context.policy.judge(replace(action, paths=(path,))).outcome == "deny"]
    if not 0 < len(refused) < len(action.paths):
        return verdict
    return replace(verdict, reason=f"{verdict.reason} Nothing was done, because of {some(refused, _NAMED)}.")


async def _modified(call: Call, context: RunContext) -> Decision:
    changed = f"The user changed the arguments to {encode(call.values).decode()[:4000]}\n"
    call = await name_each_file(call, context)
    verdict = await _judge(call, context)
    if verdict.outcome == "deny":
        return _refused(call, verdict, changed)
    display = await call.tool.preview(call.arguments, context)
    return Decision(call, display, verdict.risk, "user", text=changed, reason="The user changed the arguments.")


async def _answered(call: Call, display: Display, verdict: Verdict, answer: Answer, context: RunContext) -> Decision:
    if answer.choice in ("yes", "always"):
        reason = "Approved by --yes." if answer.by == "flag" else "The user approved it."
        if answer.by == "user" and context.asker.attended:
            context.secrets.approve(verdict.secret_files)
        if answer.choice == "always" and verdict.rules and await _remember(verdict.rules, answer.scope, context):
            reason = f"The user approved it, and allowed {', '.join(verdict.rules)} for the {answer.scope}."
        return Decision(call, display, verdict.risk, answer.by, reason=reason)
    if answer.choice == "skip":
        return Decision(
            call, display, verdict.risk, answer.by, "skipped", "The user skipped this call. Go on without it."
        )
    if answer.by == "nobody":
        text = "Denied: this call needs approval, and there is nobody to ask. Do not retry it; say what you would do."
        reason = f"It needs approval, and there is nobody to ask. {verdict.reason}".rstrip()
        return Decision(call, display, verdict.risk, answer.by, "denied", f"{text} {verdict.reason}".rstrip(), reason)
    if answer.text:
        text = f"The user rejected this call: {answer.text}"
    else:
        text = "The user rejected this call. Do not try it again unless they ask."
    return Decision(call, display, verdict.risk, answer.by, "denied", text)


async def _remember(rules: tuple[str, ...], scope: Scope, context: RunContext) -> bool:
    try:
        await asyncio.to_thread(context.policy.add_rules, "allow", rules, scope)
    except (JaceError, OSError) as error:
        context.emit(Notice(level="warning", text=f"The call runs, but its rule was not saved. {error}"))
        return False
    if scope == "session":
        context.emit(context.policy.grants())
    return True
