"""Commands about what may run unasked: the mode, the rules and the fence."""

import asyncio
import re
from typing import cast

from jace.agent_core.agent import Agent
from jace.agent_core.commands.arguments import first_word, on_or_off, unquoted
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.events.questions import Scope
from jace.agent_core.policy.rules import Kind, Rule
from jace.agent_core.settings.core_tables import PermissionMode
from jace.agent_core.settings.save import save

MODES: dict[PermissionMode, str] = {
    "ask": "Approvals are on: edits and commands ask first.",
    "edits": "Approvals are on for commands. Edits that can be undone run without asking.",
    "auto": "Approvals are off: edits and commands run without asking. Commits, secrets and .git still ask, "
    "and refusals still hold.",
    "read-only": "Read-only: edits and commands that could change anything are refused.",
}
_REACH = {"session": "this session", "project": "this project", "user": "all your projects"}


async def hitl(agent: Agent, switch: str) -> Outcome:
    if (on := on_or_off("hitl", switch)) is not None:
        agent.set_permissions("ask" if on else "auto")
    return said(MODES[agent.policy.mode])


async def permissions(agent: Agent, arguments: str) -> Outcome:
    if not arguments:
        rows = tuple(("●" if mode == agent.policy.mode else "", mode, text) for mode, text in MODES.items())
        text = "/permissions MODE switches; add `save` to make it your default. /rules lists the rules."
        return Outcome(Report(title="Permission modes", rows=rows, text=text))
    words = arguments.lower().split()
    saving = words[-1].lstrip("-") == "save"
    mode = re.sub(r"^read\W?only$", "read-only", " ".join(words[:-1] if saving else words)) or agent.policy.mode
    if mode not in MODES:
        raise JaceError(f"There is no mode {mode!r}. Choose one of {', '.join(MODES)}.")
    lines = [MODES[mode]]
    if saving:
        agent.configure(await asyncio.to_thread(save, agent.config, {"permissions.mode": mode}))
        lines.append(f"Saved as the default in {agent.config.file}.")
        if agent.config.settings.permissions.mode != mode:
            lines.append(f"At the next start, {agent.config.sources['permissions.mode']} overrides it.")
    agent.set_permissions(mode)
    return said("\n".join(lines))


async def rules(agent: Agent, arguments: str) -> Outcome:
    if not arguments:
        return Outcome(_rule_table(agent.policy.rules()))
    verb, rest = first_word(arguments)
    if verb.lower() in ("allow", "deny") and rest:
        return await _add(agent, cast(Kind, verb.lower()), rest)
    if verb.lower() == "forget" and rest:
        return await _forget(agent, _unquoted(rest))
    raise JaceError(
        "Write /rules allow RULE or /rules deny RULE, with session, project or user before the rule to say how far "
        "it reaches; or /rules forget NUMBER."
    )


def _rule_table(known: list[Rule]) -> Report:
    hint = "/rules allow|deny [session|project|user] RULE adds one, such as execute_command(git *)."
    if not known:
        return Report(text=f"There are no rules. {hint}")
    rows = tuple((str(number), rule.kind, rule.text, reach(rule)) for number, rule in enumerate(known, 1))
    text = f"Deny wins. {hint} /rules forget NUMBER drops one."
    return Report(title="Rules", columns=("#", "Kind", "Rule", "From"), rows=rows, text=text)


def reach(rule: Rule) -> str:
    return _REACH.get(rule.scope, rule.source)


async def _add(agent: Agent, kind: Kind, text: str) -> Outcome:
    scope: Scope = "session"
    if match := re.match(r"(?:--)?(session|project|user)(?:\s+|$)", text, re.IGNORECASE):
        scope, text = cast(Scope, match[1].lower()), text[match.end() :]
    rule = _unquoted(text)
    await asyncio.to_thread(agent.policy.add_rules, kind, [rule], scope)
    done = f"{'Allowed' if kind == 'allow' else 'Denied'} {rule} for {_REACH[scope]}."
    return said(done + (_keep_for_session(agent, "Put project or user before the rule") if scope == "session" else ""))


async def _forget(agent: Agent, which: str) -> Outcome:
    meant = [rule for number, rule in enumerate(agent.policy.rules(), 1) if which in (str(number), rule.text)]
    if not meant:
        raise JaceError(f"There is no rule {which}. /rules lists them.")
    lines = []
    for rule in [rule for rule in meant if rule.scope != "settings"] or meant:
        await asyncio.to_thread(agent.policy.forget, rule)
        lines.append(f"Forgot the {rule.kind} rule {rule.text} for {reach(rule)}.")
        if rule.scope == "session":
            agent.emit(agent.policy.grants())
    return said("\n".join(lines))


async def add_dir(agent: Agent, path: str) -> Outcome:
    if not path:
        rows = tuple((str(folder),) for folder in agent.policy.folders)
        return Outcome(Report(title="Folders that tools may use", rows=rows, text="/add-dir DIR adds one."))
    folder = agent.policy.add_dir(_unquoted(path))
    return said(f"Tools may use {folder} in this session." + _keep_for_session(agent, "Set permissions.add_dirs"))


def _keep_for_session(agent: Agent, advice: str) -> str:
    """Log the change. Returns a warning if the session will be gone before it is of any use."""
    agent.emit(agent.policy.grants())
    return "" if agent.attended or agent.has_turns else f" The session ends with this command. {advice} to keep it."


def _unquoted(text: str) -> str:
    return unquoted(text, "'\"`")


COMMANDS = (
    Command("hitl", "Turn approvals on or off", hitl, "[on|off]", choices=lambda _: ("on", "off"), topic="Permissions"),
    Command(
        "permissions",
        "Show or set the permission mode",
        permissions,
        "[MODE] [save]",
        choices=lambda _: [*MODES],
        topic="Permissions",
    ),
    Command(
        "rules",
        "List, add or forget allow and deny rules",
        rules,
        "[allow|deny [SCOPE] RULE|forget N]",
        choices=lambda _: ("allow", "deny", "forget"),
        topic="Permissions",
    ),
    Command("add-dir", "Let tools use another folder", add_dir, "[DIR]", topic="Permissions"),
)
