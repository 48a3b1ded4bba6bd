"""The one gate that every tool call passes: policy, then rules, then the user."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.errors import JaceError, SettingsError, ToolError
from jace.agent_core.events import Notice, ToolStatus
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Display, Risk
from jace.agent_core.events.questions import Answer, Approval, Scope
from jace.agent_core.policy.action import Verdict
from jace.agent_core.policy.asking import Asker
from jace.agent_core.policy.sandboxed_mode import is_on_offer, keep_choice
from jace.agent_core.text import some_message
from jace.agent_core.text.language import Message, marked, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.calls import Call
from jace.agent_core.tools.sandboxing import keep_confined

_NAMED = 10
_MOST_TOGETHER = 9
"""Each has a digit."""
_AGREES = ("yes", "always", "sandbox")
_CHANGED = marked("This has changed since you saw it.")
_COVERED = Answer(choice="yes")
_ALLOWED_FOR: dict[Scope, str] = {
    "session": marked("The user approved it, and allowed {rules} for the session."),
    "project": marked("The user approved it, and allowed {rules} for the project."),
    "user": marked("The user approved it, and allowed {rules} for the user."),
}
MustAsk = Callable[[Call, RunContext], Awaitable[str | Message]]


class Decision(Struct, frozen=True):
    """Whether a call may run, and who decided that."""

    call: Call
    """With the user's changes, if any."""
    display: Display
    risk: Risk
    by: str
    """Who decided: `policy`, `rule`, `mode`, `hook`, `user`, `flag` or `nobody`."""
    refusal: ToolStatus | None = None
    text: str | Message = ""
    """Why it was refused, or what the user changed."""
    reason: str | Message = ""
    """For the audit: why it was decided so, where `text` does not say."""
    confined: bool = False
    """Whether it was let through as a command in the sandbox, and so runs there whatever the mode is by then."""


class Together(Struct):
    """The calls of one reply, which are asked about together. Each still passes the whole gate when its turn comes."""

    later: Sequence[Call] = ()
    """The calls after the one that is being decided."""
    answers: dict[str, tuple[Approval, Answer]] = field(default_factory=dict)
    """By call id, what the user was shown of a later call, and answered."""
    reasons: dict[str, Message] = field(default_factory=dict)
    """By call id, the reason that the user was shown for a later call."""


def outline(call: Call) -> Display:
    """A display that needs no preview, which could read what policy forbids."""
    action = call.action
    subject = action.command or some_message(action.paths, _NAMED)
    return Display(verb=call.tool.verb or call.tool.name).worded(subject=subject)


async def name_each_file(call: Call, context: RunContext) -> Call:
    """The call with every file named that it would touch, so that none passes the gate behind a pattern."""
    if found := await call.tool.name_each_file(call.arguments, context):
        return replace(call.with_values(found[0]), note=call.note + found[1])
    return call


async def decide(call: Call, context: RunContext, must_ask: MustAsk, together: Together) -> Decision:
    """Judge the call, and ask if need be. An error of its preview is raised first, so nobody is asked in vain."""
    verdict = await _judge(call, context)
    if verdict.outcome == "deny":
        return _refused(call, _with_files(call, verdict, context))
    shown, earlier = together.answers.pop(call.id, (None, None))
    if shown and earlier and earlier.choice not in _AGREES:
        return await _answered(call, shown.display, verdict, earlier, context)
    display = await call.tool.preview(call.arguments, context)
    verdict = _with_warning(verdict, why := await must_ask(call, context))
    if verdict.outcome == "allow":
        return Decision(call, display, verdict.risk, verdict.by, reason=verdict.reason, confined=verdict.confined)
    question = _question(call, verdict, display)
    if shown and earlier:
        if _is_as_shown(question, shown, _reason(verdict) == together.reasons[call.id]):
            return await _answered(call, display, replace(verdict, rules=shown.rules), earlier, context)
        question = _question(call, verdict, display, tr(_CHANGED))

    async def covered() -> Answer | None:
        nonlocal verdict
        with suppress(JaceError):
            if (now := await _judge(call, context)).outcome == "allow":
                verdict = now
                return _COVERED
        return None

    while True:
        if context.asker.answers == "ask" and not verdict.personal:
            question = await _widened(question, None if why else call, context, must_ask, together)
        answer = await context.asker.ask(question, context.emit, None if why else covered)
        if answer is _COVERED:
            reason = marked("The user allowed it with another call.")
            return Decision(call, display, verdict.risk, "rule", reason=reason, confined=verdict.confined)
        for each in question.following:
            if choice := answer.also.get(each.call_id):
                together.answers[each.call_id] = each, replace(answer, choice=choice)
        if "sandbox" in (answer.choice, *answer.also.values()):
            await _enter_sandboxed_mode(context)
        if answer.choice in _AGREES and answer.by == "user" and context.asker.attended:
            # The files may have changed while the user read, and with them what the call would do.
            seen, display = display, await call.tool.preview(call.arguments, context)
            if _effect(display) != _effect(seen):
                question = _question(call, verdict, display, tr(_CHANGED))
                continue
        if answer.choice != "modify":
            return await _answered(call, display, verdict, answer, context)
        try:
            return await _modified(call.with_values(answer.data or {}), context)
        except ToolError as error:
            question = replace(question, reason=tr("Your change cannot run. {error}", error=error))


def _with_warning(verdict: Verdict, why: str | Message) -> Verdict:
    """The verdict on a call about which a feature has the user asked, whatever the mode and the rules."""
    if not why:
        return verdict
    reason = Message.joined(" ", [why, verdict.reason]) if verdict.outcome == "ask" else why
    at_risk = verdict.at_risk if verdict.risk == "high" else ""
    return replace(verdict, outcome="ask", risk="high", reason=reason, at_risk=at_risk, rules=())


def _reason(verdict: Verdict) -> Message:
    return Message.joined(" ", [verdict.reason, verdict.at_risk])


def _question(call: Call, verdict: Verdict, display: Display, remark: str = "") -> Approval:
    return Approval(
        call_id=call.id,
        tool=call.tool.name,
        arguments=call.values,
        risk=verdict.risk,
        display=display,
        reason=Message.joined(" ", [remark, _reason(verdict)]).local,
        rules=verdict.rules,
        leaves_sandbox=verdict.personal,
    )


def _is_as_shown(now: Approval, shown: Approval, same_reason: bool) -> bool:
    """Whether it does what the user saw, with no new danger. The calls before it may have changed the files."""
    same = (now.arguments, _effect(now.display)) == (shown.arguments, _effect(shown.display))
    # A question that offers no rule is one that a hook, an ask rule or a protected file demands, for its own reason.
    routine = now.risk != "high" and bool(now.rules)
    return same and not now.leaves_sandbox and (routine or same_reason)


async def _widened(
    question: Approval, call: Call | None, context: RunContext, must_ask: MustAsk, together: Together
) -> Approval:
    """The question with the reply's later calls, and with the offer of the sandboxed mode if that would spare it."""
    following: list[Approval] = []
    for later in together.later if not question.display.take_all else ():
        unanswered = later.id not in together.answers and len(following) + 1 < _MOST_TOGETHER
        if unanswered and (foreseen := await _foreseen(later, context, must_ask)):
            asked, together.reasons[later.id] = foreseen
            following.append(asked)

    def spares() -> bool:
        return bool(call and is_on_offer(context.config) and context.policy.would_run_sandboxed(call.action))

    return replace(question, following=tuple(following), offers_sandbox=await asyncio.to_thread(spares))


async def _foreseen(call: Call, context: RunContext, must_ask: MustAsk) -> tuple[Approval, Message] | None:
    """The question that a later call would bring now, and why. One that builds on an earlier call has none yet."""
    context = replace(context, call_id=call.id, policy=context.policy.unadvised(), asker=Asker("no"))
    try:
        call = await name_each_file(call, context)
        verdict = await _judge(call, context)
        if verdict.outcome != "ask" or verdict.personal:
            return None
        display = await call.tool.preview(call.arguments, context)
        verdict = _with_warning(verdict, await must_ask(call, context))
    except Exception:  # It is reported when the call's turn comes, if it still holds then.
        return None
    return None if display.take_all else (_question(call, verdict, display), _reason(verdict))


async def _enter_sandboxed_mode(context: RunContext) -> None:
    context.policy.mode = "sandboxed"
    await keep_confined(context)
    try:
        await asyncio.to_thread(keep_choice, context.config, True)
    except SettingsError as error:
        context.emit(
            Notice(level="warning", text=tr("The sandboxed mode holds for this session only. {error}", error=error))
        )
    await context.asker.review()


def _effect(display: Display) -> tuple[str, list[str]]:
    """What a preview says will happen. The lines around a change, and their numbers, are no part of that."""
    lines = display.body.split("\n")
    return display.in_english().subject, [
        line for line in lines if display.kind != "diff" or not line.startswith((" ", "@@"))
    ]


async def _judge(call: Call, context: RunContext) -> Verdict:
    if call.action.command or call.action.typed_in_sandbox:
        return await asyncio.to_thread(context.policy.judge, call.action)
    return context.policy.judge(call.action)


def _refused(call: Call, verdict: Verdict, prefix: str | Message = "") -> Decision:
    text = Message.joined("", [prefix, Message("Refused: {reason}", reason=verdict.reason)])
    return Decision(call, outline(call), verdict.risk, verdict.by, "denied", text, verdict.reason)


def _with_files(call: Call, verdict: Verdict, context: RunContext) -> Verdict:
    """A refusal that says which of several files it is about."""
    action = call.action
    refused = [path for path in action.paths if context.policy.judge(replace(action, paths=(path,))).outcome == "deny"]
    if not 0 < len(refused) < len(action.paths):
        return verdict
    return replace(
        verdict,
        reason=Message(
            "{reason} Nothing was done, because of {refused}.",
            reason=verdict.reason,
            refused=some_message(refused, _NAMED),
        ),
    )


async def _modified(call: Call, context: RunContext) -> Decision:
    changed = Message("The user changed the arguments to {values}\n", values=encode(call.values).decode()[:4000])
    call = await name_each_file(call, context)
    verdict = await _judge(call, context)
    if verdict.outcome == "deny":
        return _refused(call, verdict, changed)
    display = await call.tool.preview(call.arguments, context)
    return Decision(
        call,
        display,
        verdict.risk,
        "user",
        text=changed,
        reason=marked("The user changed the arguments."),
        confined=verdict.confined,
    )


async def _answered(call: Call, display: Display, verdict: Verdict, answer: Answer, context: RunContext) -> Decision:
    if answer.choice in _AGREES:
        reason = marked("Approved by --yes." if answer.by == "flag" else "The user approved it.")
        if verdict.personal:
            reason = marked("The user let it run outside the sandbox.")
        if answer.by == "user" and context.asker.attended:
            context.secrets.approve(verdict.secret_files)
        confined = verdict.confined or (answer.choice == "sandbox" and bool(call.action.command))
        if answer.choice == "always" and verdict.rules and await _remember(verdict.rules, answer.scope, context):
            reason = _ALLOWED_FOR[answer.scope].format(rules=", ".join(verdict.rules))
            await context.asker.review()
        return Decision(call, display, verdict.risk, answer.by, reason=reason, confined=confined)
    if answer.choice == "skip":
        return Decision(
            call, display, verdict.risk, answer.by, "skipped", Message("The user skipped this call. Go on without it.")
        )
    if answer.by == "nobody":
        text = Message(
            "Denied: this call needs approval, and there is nobody to ask. Do not retry it; say what you would do."
        )
        why = Message("It needs approval, and there is nobody to ask.")
        text, why = (Message.joined(" ", [each, verdict.reason]) for each in (text, why))
        return Decision(call, display, verdict.risk, answer.by, "denied", text, why)
    if answer.text:
        text = Message("The user rejected this call: {text}", text=answer.text)
    else:
        text = Message("The user rejected this call. Do not try it again unless they ask.")
    return Decision(call, display, verdict.risk, answer.by, "denied", text)


async def _remember(rules: tuple[str, ...], scope: Scope, context: RunContext) -> bool:
    try:
        await asyncio.to_thread(context.policy.add_rules, "allow", rules, scope)
    except (JaceError, OSError) as error:
        context.emit(
            Notice(level="warning", text=tr("The call runs, but its rule was not saved. {error}", error=error))
        )
        return False
    if scope == "session":
        context.emit(context.policy.grants())
    return True
