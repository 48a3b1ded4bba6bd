"""Stops a run that is going nowhere or has used up its budget, and says why."""

from collections import Counter

from jace.agent_core.engine.run import Hook, Run, Stop
from jace.agent_core.events import MAIN, Emit, Notice, Reminder, Retrying
from jace.agent_core.events.messages import Reply
from jace.agent_core.events.questions import Confirm
from jace.agent_core.llm.prose import Looping
from jace.agent_core.llm.text_calls import LOST_CALL
from jace.agent_core.settings.core_tables import Limits
from jace.agent_core.storage.log import SessionLog
from jace.agent_core.storage.tally import Tally
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, tr
from jace.agent_core.tools.executor import Attempt

CHANGE_COURSE = "Do something different, or answer with what you know. One more repeat ends the turn."
STALL_RETRIES = 2
_NO_ANSWER = "Your reply held no answer and no tool call. Go on: make your next call, or give your answer."
_LOOPED = "Your reply kept repeating itself, and was discarded. Go on with the task, and say each thing once."


class Stalls:
    """Has the model go on after a reply that is neither an answer nor a call, and stops when too many come in a row."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._in_a_row = 0

    def caught(self, reply: Reply) -> bool:
        """Whether the reply is of no use, in which case the model has been told."""
        if reply.tool_calls or reply.finish == "length" or (reply.text.strip() and reply.finish != "lost"):
            self._in_a_row = 0
            return False
        if reply.finish == "lost":
            fault, advice = Message("The model's tool call was cut off or could not be read."), LOST_CALL
        elif reply.reasoning.strip():
            fault, advice = Message("The model sent reasoning and no answer."), _NO_ANSWER
        else:
            fault, advice = Message("The model sent an empty reply."), _NO_ANSWER
        self._count(fault)
        self._emit(Notice(level="warning", text=tr("{fault} It was asked to go on.", fault=fault)))
        self._emit(Reminder(topic="continue", text=advice))
        return True

    def looped(self, loop: Looping) -> None:
        self._count(Message.of(loop))
        self._emit(Retrying(reason=loop.local, attempt=self._in_a_row, attempts=STALL_RETRIES, delay=0))
        self._emit(Reminder(topic="continue", text=_LOOPED))

    def _count(self, fault: Message) -> None:
        self._in_a_row += 1
        if self._in_a_row > STALL_RETRIES:
            raise Stop(
                Message(
                    "{fault} Gave up after {n} tries. Try again, or try another model.", fault=fault, n=self._in_a_row
                )
            )


class Progress:
    """Watches the results of each reply. A call or result not seen before is progress, and resets the count."""

    def __init__(self, limits: Limits, emit: Emit) -> None:
        self._limits = limits
        self._emit = emit
        self._malformed = 0
        self._warned = False
        self._known: set[int] = set()
        self._repeats: Counter[int] = Counter()

    def check(self, attempts: list[Attempt]) -> None:
        self._malformed = 0 if any(attempt.call for attempt in attempts) else self._malformed + 1
        if self._malformed >= self._limits.malformed:
            problem = one_line(attempts[-1].result.text.partition("\n")[0] if attempts[-1].result else "", 160)
            raise Stop(
                Message(
                    "The model sent malformed tool calls in {replies} in a row. "
                    "Try a smaller task or another model. The last one got: {problem}",
                    replies=Message.plural("{n} reply", "{n} replies", self._malformed),
                    problem=problem,
                )
            )
        names = {
            hash((call.tool.name, repr(call.values), attempt.result.text)): call.tool.name
            for attempt in attempts
            if (call := attempt.call) and attempt.result and not call.tool.repeatable
        }
        if not self._known.issuperset(names):
            self._known.update(names)
            self._repeats.clear()
            self._warned = False
        self._repeats.update(names.keys())
        if names:
            worst = max(names, key=self._repeats.__getitem__)
            self._judge(names[worst], self._repeats[worst])

    def _judge(self, tool: str, times: int) -> None:
        fact = Message("the same {tool} call with the same result {times} times", tool=tool, times=times)
        if times < self._limits.repeats:
            return
        if self._warned:
            raise Stop(
                Message("The model repeated {fact}, even after a warning. Tell it what to try instead.", fact=fact)
            )
        self._warned = True
        self._emit(Notice(level="warning", text=tr("The model repeated {fact}, and was warned.", fact=fact)))
        self._emit(Reminder(topic="repeat", text=f"Warning: you have repeated {fact}. {CHANGE_COURSE}"))


class Recorded(Hook):
    """Stops a turn of which nothing can be stored anywhere, unless the user wants it to go on."""

    def __init__(self, log: SessionLog) -> None:
        self._log, self._agreed = log, False

    async def before_request(self, run: Run) -> None:
        log, context = self._log, run.context
        if self._agreed or context.agent_id != MAIN or not log.is_only_in_memory:
            return
        why = Message("This session cannot be saved anywhere: {why}.", why=Message.detail(log.failure))
        text = f"{why.local} {tr('Free some space, and Jace saves all of it. If Jace ends before that, it is lost.')}"
        question = Confirm(topic="unsaved", title=tr("Go on without a record?"), text=text, personal=True)
        self._agreed = context.asker.attended and (await context.asker.ask(question, context.emit)).choice == "yes"
        if not self._agreed and log.is_only_in_memory:
            raise Stop(Message.joined(" ", [why, Message("Free some space, or set JACE_HOME to another folder.")]))


class Budget(Hook):
    """Stops a run at its limit of steps, or the turn at its limit of tokens over all agents. The ledger caps cost."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._watched_steps = 0
        """How many steps the run had made when a client was last there."""

    async def before_request(self, run: Run) -> None:
        limits, tally = run.spec.limits, self._tally
        if limits.max_steps and run.steps >= limits.max_steps:
            steps = Message.plural("{n} step", "{n} steps", limits.max_steps)
            raise Stop(
                Message("Reached the limit of {steps}. Raise it with --max-steps, or go on.", steps=steps), "steps"
            )
        if run.context.asker.watched:
            self._watched_steps = run.steps
        elif not limits.max_steps and run.steps - self._watched_steps >= limits.headless_max_steps:
            steps = Message.plural("{n} step", "{n} steps", limits.headless_max_steps)
            raise Stop(
                Message(
                    "Reached the limit of {steps} with nobody watching (limits.headless_max_steps). Say to go on.",
                    steps=steps,
                )
            )
        used = tally.usage.input + tally.usage.output
        if limits.max_tokens and used >= limits.max_tokens:
            raise Stop(
                Message(
                    "Used {used:,} tokens, and the budget is {max_tokens:,} (limits.max_tokens).",
                    used=used,
                    max_tokens=limits.max_tokens,
                ),
                "tokens",
            )
