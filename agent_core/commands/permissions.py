"""Commands about what may run unasked: the mode, the rules, the folders, and trust in a project's settings."""

import asyncio
import os
import re
from pathlib import Path
from typing import cast

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, first_word, on_or_off, said, unquoted
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.display import Report
from jace.agent_core.events.questions import Scope
from jace.agent_core.policy.rules import Kind, Rule
from jace.agent_core.policy.sandboxed_mode import is_chosen, keep_choice
from jace.agent_core.policy.shell.guard import SUMMARY
from jace.agent_core.settings.config import Config, Consent
from jace.agent_core.settings.core_tables import PermissionMode
from jace.agent_core.settings.load import load
from jace.agent_core.settings.save import save
from jace.agent_core.settings.schema import Settings
from jace.agent_core.settings.trust import decide
from jace.agent_core.workspace.sandbox import sandbox_problem

MODES: dict[PermissionMode, str] = {
    "ask": "Approvals are on: edits and commands ask first.",
    "edits": "Approvals are on for commands. Edits that can be undone run without asking.",
    "sandboxed": "Edits run without asking, and so do commands, in a sandbox: they write only in the project, "
    "and have no network and none of your keys.",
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
    if mode == "sandboxed" and (problem := await asyncio.to_thread(sandbox_problem, agent.config)):
        raise JaceError(problem)
    lines = [MODES[mode]]
    if mode != "sandboxed" and await asyncio.to_thread(is_chosen, agent.config):
        if saving:
            await asyncio.to_thread(keep_choice, agent.config, False)
        else:
            lines.append(f"This project starts in the sandboxed mode. /permissions {mode} save ends that.")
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


async def policy(agent: Agent, _: str) -> Outcome:
    """`/policy`: shows all that decides whether a call runs, on one page."""
    config, mode = agent.config, agent.policy.mode
    confined = config.settings.commands.sandbox or mode == "sandboxed"
    topics = {
        "Mode": [f"{mode}. {MODES[mode]}"],
        "Folders": [str(folder) for folder in agent.policy.folders],
        "Refused": [SUMMARY],
        "Always asks": ["writing to .git, to Jace's settings, or to what hooks, formatters and MCP servers run"],
        "Needs its own rule": ["committing; reading .env and key files"],
        "Rules": [f"{rule.kind} {rule.text} ({reach(rule)})" for rule in agent.policy.rules()] or ["none"],
        "Not trusted": [str(consent.path) for consent in config.pending],
        "Limits": _limits(config.settings),
        "Sandbox": ["on" if confined else "off. The guards alone are no sandbox."],
        "Audit folder": [str(config.folder("audit"))],
    }
    rows = tuple(
        ("" if number else topic, line) for topic, lines in topics.items() for number, line in enumerate(lines)
    )
    return Outcome(Report(title="Policy", rows=rows))


def _limits(settings: Settings) -> list[str]:
    tools, limits = settings.tools, settings.limits
    budgets = {"steps": limits.max_steps, "tokens": limits.max_tokens}
    return [
        f"a write: {tools.write_bytes / 1e6:g} MB",
        f"a read: {tools.read_characters:,} characters",
        f"a command: {settings.commands.timeout:g} s, then it becomes a job; "
        f"{tools.output_characters:,} characters of output",
        "a turn: " + (", ".join(f"{most:,} {unit}" for unit, most in budgets.items() if most) or "no budget"),
        "spending in this run: " + (f"{limits.max_cost:g}" if limits.max_cost else "no cap"),
    ]


async def trust(agent: Agent, arguments: str) -> Outcome:
    verb, _, name = arguments.partition(" ")
    if verb.lower() not in ("", "grant", "revoke"):
        raise JaceError(f"/trust takes grant or revoke, and then perhaps a file, not {verb!r}.")
    config = await asyncio.to_thread(load, agent.config.origin)
    files = [*config.trusted, *config.pending]
    if not verb:
        if not files:
            return said("This project has no settings of its own, so there is nothing to trust.")
        hint = "/trust grant [FILE] uses them, and /trust revoke [FILE] stops that."
        text = "\n\n".join([*(_describe(consent, config) for consent in files), hint])
        return Outcome(Report(title="Trust", text=text))
    if config.origin.trust:
        raise JaceError("--trust holds for the whole of this run. Start Jace without it to change what is trusted.")
    agreed = verb.lower() == "grant"
    chosen = _named(files or [*agent.config.trusted], name.strip(), config)
    if agreed and (changed := _unseen(chosen, agent.config)):
        # What the user agrees to must be what they were shown.
        agent.configure(config)
        shown = "\n\n".join(_describe(consent, config) for consent in changed)
        raise JaceError(f"This has changed since Jace read it. Look it over, then repeat the command.\n\n{shown}")
    before = agent.config
    await asyncio.to_thread(_decide, config, chosen, agreed)
    try:
        agent.configure(await asyncio.to_thread(load, config.origin))
    except SettingsError:
        # A trusted file with a mistake in it would stop every later start.
        await asyncio.to_thread(_decide, config, chosen, False)
        raise
    parts = [*(_describe(consent, agent.config) for consent in chosen), agent.config.delayed_since(before)]
    return said("\n\n".join(filter(None, parts)))


def _named(files: list[Consent], name: str, config: Config) -> list[Consent]:
    path = Path(os.path.normpath(config.root / name))
    chosen = [file for file in files if name in ("", file.path.name) or path == file.path]
    if not chosen:
        raise JaceError(f"This project has no {name or 'file'} that needs trust. /trust lists them.")
    return chosen


def _unseen(consents: list[Consent], loaded: Config) -> list[Consent]:
    seen = {consent.digest for consent in (*loaded.trusted, *loaded.pending)}
    return [consent for consent in consents if consent.digest not in seen]


def _decide(config: Config, consents: list[Consent], agreed: bool) -> None:
    for consent in consents:
        decide(config, consent, agreed)


def _describe(consent: Consent, config: Config) -> str:
    trusted = any(other.path == consent.path for other in config.trusted)
    state = "not trusted" if not trusted else "trusted for this run" if config.origin.trust else "trusted"
    return "\n  ".join([f"{consent.path}: {state}", *consent.text.splitlines()])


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
    Command("policy", "Show the folders, refusals, rules and limits", policy, topic="Permissions"),
    Command(
        "trust",
        "Review, grant or revoke trust in this project's settings",
        trust,
        "[grant|revoke [FILE]]",
        choices=lambda _: ("grant", "revoke"),
        topic="Permissions",
    ),
)
