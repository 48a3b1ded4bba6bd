"""Records every risky call: each that is not a plain read, and each read that was asked about or refused."""

import asyncio
import contextlib
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from jace.agent_core.engine.feature import Feature
from jace.agent_core.events import Event, Notice, SessionStarted, ToolFinished
from jace.agent_core.features.audit import audit_log
from jace.agent_core.features.audit.audit_log import Outcome
from jace.agent_core.secrets.files import is_secret_name
from jace.agent_core.settings.redact import MASK, redact
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked, tr
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.calls import Call
from jace.agent_core.tools.executor import Attempt
from jace.agent_core.tools.gate import Decision

# The audit is kept for good and nobody edits from it, so it also drops values that only have a secret's label.
_LABEL = r"(?:passw(?:or)?d|passphrase|secret|token|(?:api|access|private|secret)[-_]?key|authorization|cookie)"
_SECRET_ARGUMENT = regex(rf".*{_LABEL}", re.IGNORECASE)
_LABELLED_VALUE = regex(
    rf"""({_LABEL}["']?[ \t]*[=:][ \t]*(?:bearer |basic )?"""
    rf"""|--[\w-]{{0,20}}{_LABEL}[ \t]+|\s(?:-u|--user)[ \t]+["']?[^\s:]+:)"""
    r"""("[^"\n]*"|'[^'\n]*'|[^\s"'&;,]+)""",
    re.IGNORECASE,
)
# Read past the cut, so that a key which straddles it is still recognised.
_OVERLAP = 1_000
_KILLED = marked("Jace was killed while this call ran, so how it ended is unknown.")


class Audit(Feature):
    routine = ()
    sees_user_calls = records_calls = True

    def __init__(self) -> None:
        self._session = ""
        self._warned = False
        self._running: dict[int, contextlib.ExitStack] = {}
        """The open `in_case_of_kill` block of each running call, by the identity of its attempt."""

    def apply(self, event: Event) -> None:
        if isinstance(event, SessionStarted):
            self._session = event.session_id

    async def start(self, context: RunContext) -> None:
        if (notes := _notes_folder(context)).is_dir():
            with self._reporting(context):
                await asyncio.to_thread(audit_log.append_orphans, context.config.folder("audit"), notes)

    def tool_started(self, attempt: Attempt, context: RunContext) -> None:
        if attempt.call and _is_risky(attempt):
            record = self._record(attempt.call, attempt.decision, "error", _KILLED, 0, context)
            stack = self._running[id(attempt)] = contextlib.ExitStack()
            with self._reporting(context):
                stack.enter_context(audit_log.in_case_of_kill(_notes_folder(context), record))

    def tool_finished(self, attempt: Attempt, finished: ToolFinished, context: RunContext) -> None:
        if attempt.call and _is_risky(attempt):
            outcome, reason = _outcome(attempt, finished)
            record = self._record(attempt.call, attempt.decision, outcome, reason, finished.seconds, context)
            with self._reporting(context), self._running.pop(id(attempt), contextlib.nullcontext()):
                audit_log.append(context.config.folder("audit"), record)

    def _record(
        self, call: Call, decision: Decision | None, outcome: Outcome, reason: str, seconds: float, context: RunContext
    ) -> audit_log.Record:
        return audit_log.Record(
            version=audit_log.VERSION,
            time=datetime.now().astimezone().isoformat(timespec="milliseconds"),
            tool=call.tool.name,
            arguments=_arguments(call, context),
            outcome=outcome,
            reason=one_line(_redacted(reason, context), 500),
            approver=decision.by if decision else "nobody",
            duration_ms=round(seconds * 1000),
            risk=decision.risk if decision else "",
            project=str(context.config.root),
            session=self._session,
            agent=context.agent_id,
        )

    @contextlib.contextmanager
    def _reporting(self, context: RunContext) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                self._warned = True
                folder = context.config.folder("audit")
                text = tr(
                    "The audit is not being written to {folder}: {strerror}. folders.audit moves it.",
                    folder=folder,
                    strerror=Message.detail(error),
                )
                context.emit(Notice(level="error", text=text))


def _notes_folder(context: RunContext) -> Path:
    return context.config.folder("state") / "running-calls"


def _is_risky(attempt: Attempt) -> bool:
    if attempt.call and attempt.call.action.effect != "read":
        return True
    return attempt.decision is not None and (attempt.decision.risk != "safe" or attempt.decision.refusal is not None)


def _outcome(attempt: Attempt, finished: ToolFinished) -> tuple[Outcome, str]:
    decision = attempt.decision
    if decision and (decision.refusal or finished.status == "ok"):
        return ("deny" if decision.refusal else "allow"), str(decision.reason or decision.text)
    # Later lines hold a command's output or a file's content.
    problem = finished.text.removeprefix(str(decision.text) if decision else "").partition("\n")[0]
    if finished.status == "cancelled":
        return ("deny" if attempt.started is None else "error"), problem
    return "error", finished.display.in_english().note or problem


def _arguments(call: Call, context: RunContext) -> dict[str, Any]:
    paths = call.action.paths
    if call.action.effect == "write" and any(is_secret_name(re.split(r"[/\\]", path)[-1]) for path in paths):
        masked = {name: value if value in paths else MASK for name, value in call.values.items()}
        return masked if set(paths) <= set(masked.values()) else masked | {"paths": list(paths)}
    return dict(_redacted(call.values, context))


def _redacted(value: Any, context: RunContext) -> Any:
    if isinstance(value, dict):
        return {k: MASK if _SECRET_ARGUMENT.fullmatch(k) else _redacted(v, context) for k, v in value.items()}
    if isinstance(value, list):
        return [_redacted(item, context) for item in value]
    if not isinstance(value, str):
        return value
    limit = context.config.settings.permissions.audit_characters
    text = redact(context.secrets.mask(value[: limit + _OVERLAP]))
    text = _LABELLED_VALUE.sub(lambda match: match[1] + MASK, text)
    return text if len(value) <= limit else f"{text[:limit]}… ({len(value):,} characters)"
