"""The only model-and-tools loop. Every mode, worker and sub-agent runs it."""

import asyncio
from contextlib import closing
from functools import partial
from typing import Any

from jace.agent_core.context.size import measure
from jace.agent_core.engine.deltas import JoinedDeltas
from jace.agent_core.engine.guards import Progress, Stalls
from jace.agent_core.engine.run import Ending, Hook, Run, Stop
from jace.agent_core.errors import JaceError
from jace.agent_core.events import AssistantMessage, DeltasWithdrawn, Event, Reminder, RequestStarted, TextDelta
from jace.agent_core.events.messages import Reply
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.llm.prose import Looping, Prose
from jace.agent_core.llm.reply_filter import ReplyFilter
from jace.agent_core.storage.recovery import Streamed
from jace.agent_core.text.language import Message, tr
from jace.agent_core.tools.executor import Attempt, Executor, acting_at
from jace.agent_core.tools.registry import USE_TOOL, Registry

GO_ON = "Your reply was cut off at the output limit. Continue from exactly where it stopped, repeating nothing."
AGAIN = "Your reply was cut off by an error. Give it again, whole."
_NOT_SENT = "answer_if_pass was not sent, since there is news above. Deal with it, then answer."


async def run_loop(run: Run) -> Ending:
    """Ask the model and run its calls until it makes none. The run's history must be listening to its `emit`."""
    if run.history.prompt is None:
        run.context.emit(run.spec.fresh_prompt())
    try:
        await run.spec.model.prepare(run.context.emit)
        await _steps(run)
    except (Stop, JaceError) as stop:
        return Ending("failed", run.answer, Message.of(stop), stop)
    return Ending("success", run.answer)


async def _steps(run: Run) -> None:
    spec, emit = run.spec, run.context.emit
    executor = Executor(spec.tools, run.context, spec.hooks)
    progress = Progress(spec.limits, emit)
    stalls = Stalls(emit)
    continued, last_word, wrote = 0, "", False
    preparing, following, answering = (
        acting_at(point, spec.hooks) for point in (Hook.before_request, Hook.after_calls, Hook.has_answered)
    )
    while True:
        for hook in preparing:
            await hook.before_request(run)
        before = run.answer if continued else ""
        try:
            reply = await _reply(run, before)
        except Looping as loop:
            stalls.looped(loop)
            continue
        run.context.endpoint = spec.model.endpoint
        run.answer = before + reply.text

        said, last_word = last_word, ""
        if said and reply.finish == "stop" and not (reply.text.strip() or reply.reasoning.strip() or reply.tool_calls):
            run.answer = said
            if not await _goes_on(run):
                return
        elif stalls.caught(reply):
            continued = 0
        elif reply.tool_calls:
            continued = 0
            attempts = await executor.execute(reply)
            if any(attempt.result and attempt.result.ends_run for attempt in attempts):
                _measure(run)
                return
            # A model that sums up as it ticks off its last item has nothing more to say.
            if all(attempt.result and attempt.result.closes_work for attempt in attempts):
                last_word = run.answer if reply.text.strip() and Prose(reply.text).lead() == "neutral" else ""
            for hook in following:
                await hook.after_calls(run)
            wrote = wrote or any(attempt.writes for attempt in attempts)
            answered = any(hook.has_answered(run) for hook in answering)
            if not answered and wrote and (answer := _answer_with(attempts, run)):
                run.answer, answered = str(answer), True
                emit(TextDelta(text=answer.local))
                emit(AssistantMessage(reply=Reply(text=run.answer), composed=True, local_text=answer.translation))
            if not answered:
                progress.check(attempts)
                continue
            _measure(run)
            if not await _goes_on(run):
                return
        elif reply.finish == "length":
            if continued == spec.limits.continuations:
                still = Message.plural(
                    "The reply was still cut off at the model's output limit after {n} continuation. "
                    "Ask for less at a time.",
                    "The reply was still cut off at the model's output limit after {n} continuations. "
                    "Ask for less at a time.",
                    continued,
                )
                raise Stop(still, "output")
            continued += 1
            emit(Reminder(topic="continue", text=GO_ON))
        else:
            continued = 0
            if not await _goes_on(run):
                return


def _answer_with(attempts: list[Attempt], run: Run) -> Message | None:
    """The answer that came with a reply's last check, unless a result holds news for the model. It saves a request."""
    if not ((result := attempts[-1].result) and result.answer):
        return None
    news = not all(attempt.as_expected and _tells_nothing(attempt) for attempt in attempts)
    if news or run.history.messages[-1].role != "tool":
        run.context.emit(Reminder(topic="continue", text=_NOT_SENT))
        return None
    return result.answer


def _tells_nothing(attempt: Attempt) -> bool:
    return attempt.writes or bool(attempt.result and (attempt.result.passed or attempt.result.closes_work))


async def _reply(run: Run, before: str) -> Reply:
    run.steps += 1
    while True:
        try:
            return await _ask(run, before)
        except ModelError as error:
            if not any([await hook.on_model_error(run, error) for hook in run.spec.hooks]):
                raise
            # Strict providers refuse a request that ends with the model's own words.
            if run.history.messages[-1].role == "assistant":
                run.context.emit(Reminder(topic="continue", text=AGAIN))


async def _ask(run: Run, before: str) -> Reply:
    emit, model = run.context.emit, run.spec.model
    streamed = Streamed()

    def relay(event: Event) -> Event:
        streamed.apply(stamped := emit(event))
        return stamped

    _measure(run)
    emit(RequestStarted(step=run.steps, model=model.endpoint.name))
    request, tools = run.history.request(), run.spec.tools
    deltas = JoinedDeltas(relay)
    filtered = ReplyFilter(request, deltas.emit, before, (tool.name for tool in tools), partial(_schema_of, tools))
    try:
        with closing(deltas):
            reply = run.history.with_new_ids(filtered.finish(await model.complete(request, filtered.emit)))
    except Looping:
        emit(DeltasWithdrawn(note=tr("The text above is discarded.")))
        raise
    except BaseException:
        if so_far := streamed.interrupted():
            emit(so_far)
        raise
    emit(streamed.message(reply))
    if not reply.tool_calls:  # Else the next step measures it, with their results.
        _measure(run)
        await asyncio.sleep(0)  # The front ends get the last words before the work that ends a turn.
    return reply


def _measure(run: Run) -> None:
    run.context.emit(measure(run.history, run.spec.model.endpoint, run.context.config.settings.context))


def _schema_of(tools: Registry, name: str) -> dict[str, Any]:
    if name == USE_TOOL.name:
        return USE_TOOL.parameters
    return tool.schema.parameters if (tool := tools.find(name)) else {}


async def _goes_on(run: Run) -> bool:
    for hook in run.spec.hooks:
        if await hook.at_stop(run):
            return True
    return False
