"""`jace -p`: one turn or one command, with no screen."""

import asyncio
import os
import select
import sys
import time
from collections.abc import AsyncIterator
from typing import Any, TextIO

from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Outcome
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.engine.bus import Subscription
from jace.agent_core.errors import NoModel, SettingsError
from jace.agent_core.events.client import is_command
from jace.agent_core.events.data import encode
from jace.agent_core.events.plain_text import Narration, allowing_flags, report_text, summary_line
from jace.agent_core.events.questions import Approval
from jace.agent_core.features.ledger.cap import require_prices
from jace.agent_core.settings.typed_file import decode_typed
from jace.agent_core.storage.tally import Tally
from jace.agent_core.text import printable
from jace.app.signals import on_signals

EXIT_CODES = {"success": 0, "failed": 1, "cancelled": 130}
_FRAME = 1 / 30


def read_prompt(prompt: str) -> str:
    """The prompt, with piped input appended. A command takes none."""
    if sys.stdin and not sys.stdin.isatty() and not is_command(prompt):
        if os.name == "posix" and not select.select([sys.stdin], [], [], 3)[0]:
            _say(sys.stderr, "jace: waiting for piped input to end. If there is none, add </dev/null")
        if piped := decode_typed(sys.stdin.buffer.read()).rstrip():
            prompt = f"{prompt}\n\n{piped}" if prompt.strip() else piped
    if not prompt.strip():
        raise SettingsError("The prompt is empty. Give it after -p, or pipe it in.")
    return prompt


def run_headless(agent: Agent, prompt: str, output: str) -> int:
    return asyncio.run(_run(agent, prompt, output))


async def _run(agent: Agent, prompt: str, output: str) -> int:
    events = agent.events()
    tally = Tally(time.time() - 0.001)
    watcher = asyncio.create_task(_watch(agent, events, output, tally))
    async with agent:
        for consent in agent.config.pending:
            _say(sys.stderr, consent.warning)
        work = asyncio.create_task(_command(agent, prompt) if is_command(prompt) else _turn(agent, prompt))
        on_signals(lambda _: agent.cancel() or work.cancel(), "SIGINT", "SIGTERM", "SIGHUP")
        try:
            summary = await work
        except asyncio.CancelledError:
            summary = ev.Summary(status="cancelled", session_id=agent.session_id)
        finally:
            events.close()
            await watcher
    if not summary.usage.input:
        # A command, such as /compress, spends outside any turn.
        summary = replace(summary, usage=tally.usage, cost=tally.cost, unpriced=tuple(sorted(tally.unpriced)))
    _conclude(summary, output, is_command(prompt) and not summary.steps)
    return EXIT_CODES[summary.status]


async def _turn(agent: Agent, prompt: str, mode: str = "") -> ev.Summary:
    if agent.endpoint is None:
        raise NoModel(agent.model_problem)
    require_prices(agent.config)
    return await agent.send(prompt, mode)


async def _command(agent: Agent, line: str) -> ev.Summary:
    outcome = await run_command(agent, line)
    if outcome.prompt:
        return await _turn(agent, outcome.prompt, outcome.mode)
    return command_summary(agent, line, outcome)


def command_summary(agent: Agent, line: str, outcome: Outcome) -> ev.Summary:
    """Of a command that started no turn."""
    if outcome.action not in ("", "exit") and not outcome.report:
        return ev.Summary(status="failed", reason=f"{line} needs the screen. Run it in jace-tui.")
    text = report_text(outcome.report) if outcome.report else ""
    if outcome.failed:
        return ev.Summary(status="failed", reason=text, session_id=agent.session_id)
    return ev.Summary(status="success", answer=text, session_id=agent.session_id)


async def _watch(agent: Agent, events: Subscription, output: str, tally: Tally) -> None:
    unanswered: dict[str, Approval] = {}
    narration = Narration(unattended=True)
    async for event in _by_frame(events):
        if event.time < tally.started:
            continue  # A command has opened another session, whose past is no progress of this run.
        tally.apply(event := agent.whole(event))
        if output == "jsonl" and not _say(sys.stdout, encode(event).decode()):
            agent.cancel()
        if line := narration.line(event):
            _say(sys.stderr, line)
        if isinstance(event, ev.QuestionAsked) and isinstance(event.question, Approval):
            unanswered[event.question.call_id] = event.question
        elif isinstance(event, ev.ToolFinished) and event.call_id in unanswered:
            _say(sys.stderr, f"  {allowing_flags(unanswered.pop(event.call_id))}")


async def _by_frame(events: Subscription) -> AsyncIterator[ev.Event]:
    """Waking for each event would hold up the next request."""
    while batch := await events.batch():
        for event in batch:
            yield event
        await events.linger(_FRAME)


def summary_fields(summary: ev.Summary) -> dict[str, Any]:
    """The `json` summary, which scripts rely on."""
    usage, notes = summary.usage, {"reason": summary.reason, "unpriced": summary.cost and summary.unpriced}
    return {
        "status": summary.status,
        "answer": summary.answer,
        "session_id": summary.session_id,
        "steps": summary.steps,
        "tool_calls": summary.tool_calls,
        "sub_agents": summary.sub_agents,
        "usage": {"input": usage.input, "cached": usage.cached, "output": usage.output},
        "cost": summary.cost,
    } | {name: note for name, note in notes.items() if note}


def _conclude(summary: ev.Summary, output: str, command: bool) -> None:
    if output == "json":
        _say(sys.stdout, encode(summary_fields(summary)).decode())
    elif output == "text" and summary.answer.strip():
        _say(sys.stdout, printable(summary.answer).rstrip("\n"))
    if summary.reason:
        _say(sys.stderr, f"jace: {printable(summary.reason)}")
    if output == "text" and not command:
        _say(sys.stderr, summary_line(summary))


def _say(stream: TextIO, line: str) -> bool:
    """Write UTF-8 whatever the locale. Returns False when the reader has gone."""
    try:
        stream.buffer.write(line.encode(errors="replace") + b"\n")
        stream.buffer.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True
