"""Runs one hook, and reads its answer by Claude Code's convention."""

from dataclasses import dataclass, field
from typing import Any

from jace.agent_core.data import encode, parse_json
from jace.agent_core.errors import JaceError
from jace.agent_core.hooks.table import Entry
from jace.agent_core.settings.redact import redact_known
from jace.agent_core.text import duration, one_line, printable
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.builtin.command import keep_confined
from jace.agent_core.workspace.encoding import readable
from jace.agent_core.workspace.shell import environment, shell_command

_BLOCKS = 2
_NO_REASON = "It gave no reason."
_PRINTS_CONTEXT = ("UserPromptSubmit", "SessionStart")


@dataclass(frozen=True)
class Response:
    entry: Entry
    block: str = ""
    """Why it blocks."""
    halt: str = ""
    """Why the agent must stop altogether."""
    context: str = ""
    """For the model."""
    warning: str = ""
    """For the user."""
    permission: str = ""
    reason: str = ""
    """For the permission."""
    updated: dict[str, Any] = field(default_factory=dict)

    @property
    def who(self) -> str:
        return f"The {self.entry.event} hook `{one_line(self.entry.command, 60)}`"


async def respond(entry: Entry, payload: dict[str, Any], context: RunContext, seconds: float) -> Response:
    """The workspace owns the process, so it ends at the timeout, at a cancel, and with Jace."""
    root, who = str(context.workspace.root), Response(entry).who
    environ = environment(context.config) | dict.fromkeys(
        ("CLAUDE_PROJECT_DIR", "JACE_PROJECT_DIR"), str(context.config.root)
    )
    try:
        await keep_confined(context)
        argv = shell_command(entry.command, environ)
        ended = await context.workspace.run(
            argv, environ | {"PWD": root}, stdin=encode(payload) + b"\n", seconds=seconds
        )
    except (JaceError, OSError, ValueError) as error:
        return Response(entry, warning=f"{who} could not run: {error}")
    output, errors = readable(ended.output).lstrip("\ufeff").strip(), _words(readable(ended.errors), context)
    if ended.code is None:
        return Response(entry, warning=f"{who} timed out after {duration(seconds)}, and was stopped.")
    if ended.code == _BLOCKS:
        return Response(entry, block=errors or _NO_REASON)
    if ended.code:
        return Response(entry, warning=f"{who} failed with exit code {ended.code}. {one_line(errors, 400)}".strip())
    try:
        answer = parse_json(output)
    except ValueError:
        if output.startswith("{") and entry.event not in _PRINTS_CONTEXT:
            return Response(entry, warning=f"{who} printed broken JSON, which is ignored: {one_line(output)}")
        answer = None
    if isinstance(answer, dict):
        return _from_json(entry, answer, context)
    return Response(entry, context=_words(output, context) if entry.event in _PRINTS_CONTEXT else "")


def _from_json(entry: Entry, answer: dict[str, Any], context: RunContext) -> Response:
    if isinstance(specific := answer.get("hookSpecificOutput"), dict):
        answer = answer | specific

    def said(key: str) -> str:
        return _words(str(answer.get(key) or ""), context)

    permission = said("permissionDecision") or ("allow" if said("decision") == "approve" else "")
    reason, change = said("permissionDecisionReason") or said("reason"), answer.get("updatedInput")
    return Response(
        entry,
        block=(reason or _NO_REASON) if permission == "deny" or said("decision") in ("block", "deny") else "",
        halt=(said("stopReason") or _NO_REASON) if answer.get("continue") is False else "",
        context=said("additionalContext"),
        warning=said("systemMessage"),
        permission=permission,
        reason=reason,
        updated=change if isinstance(change, dict) else {},
    )


def _words(text: str, context: RunContext) -> str:
    room = context.room(context.config.settings.hooks.output_characters)
    if len(text := redact_known(text, context.config.secrets)) > room:
        text = f"{text[: room // 2]}\n[…]\n{text[-room // 2 :]}"
    return printable(text).strip()
