"""`jace -p`: one turn or one command, with no screen."""

import asyncio
import os
import select
import sys
import time
from typing import Any, TextIO

from msgspec import Raw
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.commands.launch import check_settings
from jace.agent_core.errors import SettingsError
from jace.agent_core.events.client import is_command
from jace.agent_core.events.data import encode
from jace.agent_core.events.plain_text import Narration, allowing_flags, running_line, summary_line
from jace.agent_core.events.progress import call_title
from jace.agent_core.events.questions import Approval
from jace.agent_core.llm.client import preload
from jace.agent_core.session import Session
from jace.agent_core.settings.config import Config
from jace.agent_core.storage.tally import Tally
from jace.agent_core.text import printable
from jace.agent_core.text.decoding import decode_typed
from jace.app import launch
from jace.app.signals import on_signals

EXIT_CODES = {"success": 0, "failed": 1, "cancelled": 130}
_SLOW_SECONDS = 0.7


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


def run_headless(session: Session, config: Config, prompt: str, output: str, schema: str = "") -> int:
    """Run the prompt, print as `output` says, and close the session. Returns the exit code."""
    return asyncio.run(_run(session, config, prompt, output, schema))


async def _run(session: Session, config: Config, prompt: str, output: str, schema: str) -> int:
    tally = Tally(time.time() - 0.001)
    last_seq = asyncio.Future[int]()
    watcher = asyncio.create_task(_watch(session, output, tally, last_seq))
    cancels = set[asyncio.Task[object]]()
    try:
        if schema:
            await session.query("require_json", type(None), schema=schema)
        await session.start()
        for consent in config.pending:
            _say(sys.stderr, consent.warning)
        on_signals(lambda _: cancels.add(asyncio.create_task(session.cancel())), "SIGINT", "SIGTERM", "SIGHUP")
        summary = await _respond(session, config, prompt, schema)
        last_seq.set_result((await session.state()).seq)
    finally:
        await session.close()
        await watcher
    if not summary.usage.input:
        # A command, such as /compress, spends outside any turn.
        summary = replace(summary, usage=tally.usage, cost=tally.cost, unpriced=tuple(sorted(tally.unpriced)))
    summary = replace(summary, checks=summary.checks or tally.checks.results)  # /verify is no turn either.
    if schema and summary.status != "success":
        summary = replace(summary, answer="")
    _conclude(summary, output, is_command(prompt) and not summary.steps, bool(schema))
    return EXIT_CODES[summary.status]


async def _respond(session: Session, config: Config, line: str, schema: str) -> ev.Summary:
    if not is_command(line):
        check_settings(config)
        # These imports fill the time in which the turn waits for git.
        asyncio.get_running_loop().run_in_executor(None, preload).add_done_callback(lambda _: launch.settle())
        return await session.wait(await session.send(line))
    launch.settle()
    # A command may be the one that fixes the settings, so only its prompt is held to them.
    result = await session.command(line)
    if result.turn is None and schema and result.summary.status == "success":
        reason = "This command sent the model no prompt, so there is no answer that fits the schema."
        return replace(result.summary, status="failed", reason=reason)
    if result.turn is None:
        return result.summary
    check_settings(config)
    return await session.wait(result.turn)


async def _watch(session: Session, output: str, tally: Tally, last_seq: asyncio.Future[int]) -> None:
    """Print the events up to `last_seq`, so that those of closing do not follow the summary."""
    unanswered: dict[str, Approval] = {}
    timers: dict[str, asyncio.TimerHandle] = {}
    narration, at_terminal = Narration(unattended=True), sys.stderr.isatty()
    async for batch in session.events(None, whole=True):
        for event in batch.events:
            if event.time < tally.started:
                continue  # A command has opened another session, whose past is no progress of this run.
            if last_seq.done() and event.seq > last_seq.result():
                continue
            tally.apply(event)
            if output == "jsonl" and not _say(sys.stdout, encode(event).decode()):
                await session.cancel()
            if line := narration.line(event) or (at_terminal and running_line(event)):
                _say(sys.stderr, line)
            if at_terminal and event.agent_id == ev.MAIN:
                _tell_of_slow_calls(event, timers)
            if isinstance(event, ev.QuestionAsked) and isinstance(event.question, Approval):
                unanswered[event.question.call_id] = event.question
            elif isinstance(event, ev.ToolFinished) and event.call_id in unanswered:
                _say(sys.stderr, f"  {allowing_flags(unanswered.pop(event.call_id))}")


def _tell_of_slow_calls(event: ev.Event, timers: dict[str, asyncio.TimerHandle]) -> None:
    """A shell command is always announced. Another call is announced once it has taken a while."""
    if isinstance(event, ev.ToolStarted) and event.effect != "shell":
        line = f"{call_title(event.display)} ..."
        timers[event.call_id] = asyncio.get_running_loop().call_later(_SLOW_SECONDS, _say, sys.stderr, line)
    elif isinstance(event, ev.ToolFinished) and event.call_id in timers:
        timers.pop(event.call_id).cancel()


def summary_fields(summary: ev.Summary) -> dict[str, Any]:
    """The `json` summary, which scripts rely on."""
    usage, notes = summary.usage, {"reason": summary.reason, "unpriced": summary.cost and summary.unpriced}
    notes["checked"] = summary.checked
    return {
        "status": summary.status,
        "answer": summary.answer,
        "session_id": summary.session_id,
        "steps": summary.steps,
        "tool_calls": summary.tool_calls,
        "sub_agents": summary.sub_agents,
        "usage": {"input": usage.input, "cached": usage.cached, "output": usage.output},
        "cost": summary.cost,
        "checks": [{"command": check.command, "status": check.status} for check in summary.checks],
    } | {name: note for name, note in notes.items() if note}


def _conclude(summary: ev.Summary, output: str, command: bool, is_json: bool) -> None:
    if output == "json":
        parsed = (
            {"structured_output": Raw(summary.answer.replace("\n", " ").replace("\r", " "))}
            if is_json and summary.answer
            else {}
        )
        _say(sys.stdout, encode(summary_fields(summary) | parsed).decode())
    elif output == "text" and summary.answer.strip():
        _say(sys.stdout, printable(summary.answer).rstrip("\n"))
    if summary.checked and not command:
        _say(sys.stderr, printable(summary.checked))
    if summary.reason:
        _say(sys.stderr, f"jace: {printable(summary.reason)}")
    if output == "text" and not command:
        _say(sys.stderr, summary_line(summary))


def _say(stream: TextIO, line: str) -> bool:
    """Write a line as UTF-8 whatever the locale. Returns False when the reader has gone."""
    try:
        stream.buffer.write(line.encode(errors="replace") + b"\n")
        stream.buffer.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True
