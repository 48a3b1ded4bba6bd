"""Runs one hook's process, reads its answer by Claude Code's convention, and takes what start hooks export."""

import re
import sys
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import parse_json
from jace.agent_core.features.hooks.settings import HookSettings
from jace.agent_core.features.hooks.table import Entry
from jace.agent_core.settings.redact import redact_known
from jace.agent_core.text import duration_message, one_line, printable
from jace.agent_core.text.decoding import readable
from jace.agent_core.text.language import Message, marked
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.sandboxing import keep_confined
from jace.agent_core.workspace.shell import (
    POSIX_SHELLS,
    bash_command,
    environment,
    find_powershell,
    find_shell,
    powershell_command,
)
from jace.agent_core.workspace.workspace import Finished, Workspace

_PROJECT_VARIABLES = ("CLAUDE_PROJECT_DIR", "JACE_PROJECT_DIR")
_PLACEHOLDER = re.compile(r"\$\{(CLAUDE_PROJECT_DIR|JACE_PROJECT_DIR)\}")
_PRINT_VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"
_READ_EXPORTS = """trap 'rm -f "$1"' EXIT; [ -s "$1" ] || exit 0; . "$1" >&2; ended=$?
"$2" -I -S -c "$3" && exit $ended"""
# The shell and Python set these by themselves.
_NOT_EXPORTED = ("_", "SHLVL", "PWD", "OLDPWD", "LC_CTYPE")
_BLOCKS = 2
_NOT_STARTED = 126
"""The lowest exit code by which a shell says that the program could not start, or was killed."""
_NO_REASON = marked("It gave no reason.")
_PRINTS_CONTEXT = ("UserPromptSubmit", "SessionStart")
_DECIDING = re.compile(r"""["'](permissionDecision|decision|continue|updatedToolOutput)["']\s*:""")
_PERMISSIONS = {"allow": "allow", "approve": "allow", "ask": "ask", "defer": "ask", "deny": "deny", "block": "deny"}


async def run_hook(
    entry: Entry, stdin: bytes, context: RunContext, workspace: Workspace, seconds: float, env_file: str
) -> Finished:
    """Run a hook. The workspace owns the process, so it ends at the timeout, at a cancel, and with Jace."""
    if entry.kind != "command":
        raise JaceError("Jace runs only commands. Change the hook in {file}.", file=entry.file)
    project = str(entry.folder or context.config.project)
    environ = environment(context.config) | dict.fromkeys(_PROJECT_VARIABLES, project) | {"PWD": str(workspace.root)}
    if env_file:
        environ["CLAUDE_ENV_FILE"] = env_file
    workspace.always_confined |= context.workspace.always_confined
    await keep_confined(replace(context, workspace=workspace))
    return await workspace.run(_argv(entry, environ, context.config.project), environ, stdin=stdin, seconds=seconds)


def _argv(entry: Entry, environ: dict[str, str], project: Path) -> list[str] | str:
    if entry.args is not None:
        return [_PLACEHOLDER.sub(lambda found: environ[found[1]], word) for word in (entry.command, *entry.args)]
    if entry.shell == "bash" and (bash := _find_bash(environ, project)):
        return bash_command(bash, entry.command)
    if not (powershell := find_powershell(environ, project)):
        raise JaceError("PowerShell is not on the PATH.")
    return powershell_command(powershell[1], _PLACEHOLDER.sub(r"${env:\1}", entry.command))


def _find_bash(environ: dict[str, str], project: Path) -> str | None:
    name, path = find_shell(environ, project=project)
    return path if name in POSIX_SHELLS else None


async def new_env_file(context: RunContext) -> str:
    """Make an empty file for exports, if there is a bash. A process makes it, as a sandbox has its own /tmp."""
    made = await _bash(context, "mktemp")
    return readable(made.output).strip() if made and made.code == 0 else ""


async def take_exports(env_file: str, context: RunContext) -> None:
    """Run the file once and remove it. Later commands get the values, so nothing in it runs with them."""
    before = environment(context.config) | context.policy.exports
    ended = await _bash(context, _READ_EXPORTS, env_file, sys.executable, _PRINT_VARIABLES)
    if ended and ended.output:
        after = parse_json(readable(ended.output))
        context.policy.exports.update(
            {name: value for name, value in after.items() if name not in _NOT_EXPORTED and before.get(name) != value}
        )
    if ended and ended.code != 0:
        said = one_line(readable(ended.errors), 400)
        raise JaceError(Message.of(said or Message("Its last command failed.")))


async def _bash(context: RunContext, script: str, *arguments: str) -> Finished | None:
    environ = environment(context.config)
    if not (bash := _find_bash(environ, context.config.project)):
        return None
    await keep_confined(context)
    return await context.workspace.run(bash_command(bash, script, "bash", *arguments), environ | context.policy.exports)


class Response(Struct, frozen=True):
    """What one hook answered."""

    entry: Entry
    block: str | Message = ""
    """Why it blocks."""
    halt: str | Message = ""
    """Why the agent must stop altogether."""
    failure: str | Message = ""
    """Why its answer is not known. What a guard could not check is not let through."""
    context: str = ""
    """Text to add for the model."""
    warning: str | Message = ""
    """Text to show the user."""
    permission: str = ""
    reason: str = ""
    """The reason for its permission decision."""
    updated: dict[str, Any] = field(default_factory=dict)
    output: Any = None
    """What the model gets in place of the tool's result."""

    @property
    def who(self) -> Message:
        return Message("The {event} hook `{line}`", event=self.entry.event, line=one_line(self.entry.line, 60))


def failed(entry: Entry, why: Message) -> Response:
    return Response(entry, failure=Message.joined(" ", [Response(entry).who, why]))


def read_response(entry: Entry, ended: Finished, context: RunContext, seconds: float) -> Response:
    """Read a hook's answer. JSON counts with any exit code, and exit 2 blocks whatever the JSON says."""
    if ended.code is None:
        return failed(entry, Message("timed out after {seconds}, and was stopped.", seconds=duration_message(seconds)))
    output, errors = readable(ended.output).lstrip("\ufeff").strip(), _words(readable(ended.errors), context)
    try:
        answer = parse_json(output)
        broken = False
    except ValueError:
        answer = None
        broken = bool(_DECIDING.search(output)) or (output.startswith("{") and entry.event not in _PRINTS_CONTEXT)
    response = _from_json(entry, answer, context) if isinstance(answer, dict) else Response(entry)
    if ended.code == _BLOCKS:
        reason = "" if str(response.block) == _NO_REASON else response.block
        printed = _words(output, context) if entry.wakes else ""
        return replace(response, block=reason or errors or printed or Message(_NO_REASON), failure="")
    exited = Message.joined(" ", [Message("failed with exit code {code}.", code=ended.code), one_line(errors, 400)])
    if not 0 <= ended.code < _NOT_STARTED:
        return replace(response, failure=failed(entry, exited).failure)
    if isinstance(answer, dict):
        return response
    if broken:
        return failed(entry, Message("printed broken JSON: {output}", output=one_line(_words(output, context))))
    if ended.code:
        return Response(entry, warning=failed(entry, exited).failure)
    return Response(entry, context=_words(output, context) if entry.event in _PRINTS_CONTEXT else "")


def _from_json(entry: Entry, answer: dict[str, Any], context: RunContext) -> Response:
    specific = answer.get("hookSpecificOutput") or {}
    if not isinstance(specific, dict):
        return failed(entry, Message('printed a "hookSpecificOutput" that is not an object.'))
    parts, answer = (answer, specific), answer | specific

    def said(key: str) -> str:
        return _words(str(answer.get(key) or ""), context)

    words = [str(part[key]) for part in parts for key in ("permissionDecision", "decision") if part.get(key)]
    decisions = [_PERMISSIONS.get(word.strip().lower()) for word in words]
    permission = next((each for each in ("deny", "ask", "allow") if each in decisions), "")
    reason, change = said("permissionDecisionReason") or said("reason"), answer.get("updatedInput") or {}
    unclear = (
        Message("the decision {decision!r}", decision=one_line(words[decisions.index(None)]))
        if None in decisions
        else ""
    )
    if not isinstance(change, dict):
        unclear, change = Message('an "updatedInput" that is not an object'), {}
    return Response(
        entry,
        block=(reason or Message(_NO_REASON)) if permission == "deny" else "",
        halt=(said("stopReason") or Message(_NO_REASON)) if answer.get("continue") is False else "",
        failure=failed(entry, Message("gave {unclear}, which Jace does not understand.", unclear=unclear)).failure
        if unclear
        else "",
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
