"""Reads a hook's answer by Claude Code's convention."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from jace.agent_core.events.data import parse_json
from jace.agent_core.features.hooks.settings import HookSettings
from jace.agent_core.features.hooks.table import Entry
from jace.agent_core.settings.redact import redact_known
from jace.agent_core.text import duration, one_line, printable
from jace.agent_core.text.decoding import readable
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.workspace import Finished

_BLOCKS = 2
_NOT_STARTED = 126
"""From this code on, a shell says that the program could not start, or was killed."""
_NO_REASON = "It gave no reason."
_PRINTS_CONTEXT = ("UserPromptSubmit", "SessionStart")
_DECIDING = re.compile(r"""["'](permissionDecision|decision|continue|updatedToolOutput)["']\s*:""")
_PERMISSIONS = {"allow": "allow", "approve": "allow", "ask": "ask", "defer": "ask", "deny": "deny", "block": "deny"}


@dataclass(frozen=True)
class Response:
    entry: Entry
    block: str = ""
    """Why it blocks."""
    halt: str = ""
    """Why the agent must stop altogether."""
    failure: str = ""
    """Why its answer is not known. What a guard could not check is not let through."""
    context: str = ""
    """For the model."""
    warning: str = ""
    """For the user."""
    permission: str = ""
    reason: str = ""
    """For the permission."""
    updated: dict[str, Any] = field(default_factory=dict)
    output: Any = None
    """What the model gets in place of the tool's result."""

    @property
    def who(self) -> str:
        return f"The {self.entry.event} hook `{one_line(self.entry.line, 60)}`"


def failed(entry: Entry, why: str) -> Response:
    return Response(entry, failure=f"{Response(entry).who} {why}".strip())


def read_response(entry: Entry, ended: Finished, context: RunContext, seconds: float) -> Response:
    """JSON counts with any exit code, and exit 2 blocks whatever the JSON says."""
    if ended.code is None:
        return failed(entry, f"timed out after {duration(seconds)}, and was stopped.")
    output, errors = readable(ended.output).lstrip("\ufeff").strip(), _words(readable(ended.errors), context)
    try:
        answer = parse_json(output)
        broken = False
    except ValueError:
        answer = None
        broken = bool(_DECIDING.search(output)) or (output.startswith("{") and entry.event not in _PRINTS_CONTEXT)
    response = _from_json(entry, answer, context) if isinstance(answer, dict) else Response(entry)
    if ended.code == _BLOCKS:
        reason = "" if response.block == _NO_REASON else response.block
        printed = _words(output, context) if entry.wakes else ""
        return replace(response, block=reason or errors or printed or _NO_REASON, failure="")
    exited = f"failed with exit code {ended.code}. {one_line(errors, 400)}".strip()
    if not 0 <= ended.code < _NOT_STARTED:
        return replace(response, failure=failed(entry, exited).failure)
    if isinstance(answer, dict):
        return response
    if broken:
        return failed(entry, f"printed broken JSON: {one_line(_words(output, context))}")
    if ended.code:
        return Response(entry, warning=f"{response.who} {exited}")
    return Response(entry, context=_words(output, context) if entry.event in _PRINTS_CONTEXT else "")


def _from_json(entry: Entry, answer: dict[str, Any], context: RunContext) -> Response:
    specific = answer.get("hookSpecificOutput") or {}
    if not isinstance(specific, dict):
        return failed(entry, 'printed a "hookSpecificOutput" that is not an object.')
    parts, answer = (answer, specific), answer | specific

    def said(key: str) -> str:
        return _words(str(answer.get(key) or ""), context)

    words = [str(part[key]) for part in parts for key in ("permissionDecision", "decision") if part.get(key)]
    decisions = [_PERMISSIONS.get(word.strip().lower()) for word in words]
    permission = next((each for each in ("deny", "ask", "allow") if each in decisions), "")
    reason, change = said("permissionDecisionReason") or said("reason"), answer.get("updatedInput") or {}
    unclear = f"the decision {one_line(words[decisions.index(None)])!r}" if None in decisions else ""
    if not isinstance(change, dict):
        unclear, change = 'an "updatedInput" that is not an object', {}
    return Response(
        entry,
        block=(reason or _NO_REASON) if permission == "deny" else "",
        halt=(said("stopReason") or _NO_REASON) if answer.get("continue") is False else "",
        failure=failed(entry, f"gave {unclear}, which Jace does not understand.").failure if unclear else "",
        context=said("additionalContext"),
        warning=said("systemMessage"),
        permission=permission,
        reason=reason,
        updated=change,
        output=answer.get("updatedToolOutput", answer.get("updatedMCPToolOutput")),
    )


def _words(text: str, context: RunContext) -> str:
    room = context.room(context.config.table(HookSettings).output_characters)
    if len(text := redact_known(text, context.config.secrets)) > room:
        text = f"{text[: room // 2]}\n[…]\n{text[-room // 2 :]}"
    return printable(text).strip()
