"""Commands about what may run unasked: the mode, the rules, the folders, and trust in a project's settings."""

import asyncio
import os
import re
from pathlib import Path
from typing import cast

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, first_word, on_or_off, said, unquoted
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.display import Report, mode_name
from jace.agent_core.events.questions import Scope
from jace.agent_core.policy.rules import Kind, Rule, source_named
from jace.agent_core.policy.sandboxed_mode import is_chosen, keep_choice
from jace.agent_core.policy.shell.guard import SUMMARY
from jace.agent_core.settings.config import Config, Consent
from jace.agent_core.settings.core_tables import PermissionMode
from jace.agent_core.settings.load import load
from jace.agent_core.settings.save import save
from jace.agent_core.settings.schema import Settings
from jace.agent_core.settings.trust import decide
from jace.agent_core.text.language import Message, marked, tr
from jace.agent_core.workspace.sandbox import sandbox_problem

MODES: dict[PermissionMode, str] = {
    "ask": marked("Approvals are on: edits and commands ask first."),
    "edits": marked("Approvals are on for commands. Edits that can be undone run without asking."),
    "sandboxed": marked(
        "Edits run without asking, and so do commands, in a sandbox: they write only in the project, and "
        "have no network and none of your keys."
    ),
    "auto": marked(
        "Approvals are off: edits and commands run without asking. "
        "Commits, secrets and .git still ask, and refusals still hold."
    ),
    "read-only": marked("Read-only: edits and commands that could change anything are refused."),
}
_REACH = {"session": marked("this session"), "project": marked("this project"), "user": marked("all your projects")}


def _with_name(mode: str) -> str:
    """A mode as commands and settings spell it, and its name in the reader's language if that differs."""
    return " ".join(dict.fromkeys([mode, mode_name(mode)]))


async def hitl(agent: Agent, switch: str) -> Outcome:
    if (on := on_or_off("hitl", switch)) is not None:
        agent.set_permissions("ask" if on else "auto")
    return said(tr(MODES[agent.policy.mode]))


async def permissions(agent: Agent, arguments: str) -> Outcome:
    if not arguments:
        rows = tuple(
            ("●" if mode == agent.policy.mode else "", _with_name(mode), tr(text)) for mode, text in MODES.items()
        )
        text = tr("/permissions MODE switches; add `save` to make it your default. /rules lists the rules.")
        return Outcome(Report(title=tr("Permission modes"), rows=rows, text=text))
    words = arguments.lower().split()
    saving = words[-1].lstrip("-") == "save"
    mode = re.sub(r"^read\W?only$", "read-only", " ".join(words[:-1] if saving else words)) or agent.policy.mode
    mode = next((each for each in MODES if mode_name(each) == mode), mode)
    if mode not in MODES:
        raise JaceError(
            "There is no mode {mode!r}. Choose one of {names}.",
            mode=mode,
            names=Message.both(", ".join(MODES), ", ".join(map(_with_name, MODES))),
        )
    if mode == "sandboxed" and (problem := await asyncio.to_thread(sandbox_problem, agent.config)):
        raise JaceError(problem)
    lines = [tr(MODES[mode])]
    if mode != "sandboxed" and await asyncio.to_thread(is_chosen, agent.config):
        if saving:
            await asyncio.to_thread(keep_choice, agent.config, False)
        else:
            lines.append(
                tr("This project starts in the sandboxed mode. /permissions {mode} save ends that.", mode=mode)
            )
    if saving:
        agent.configure(await asyncio.to_thread(save, agent.config, {"permissions.mode": mode}))
        lines.append(tr("Saved as the default in {file}.", file=agent.config.file))
        if agent.config.settings.permissions.mode != mode:
            lines.append(
                tr("At the next start, {sources} overrides it.", sources=agent.config.sources["permissions.mode"])
            )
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
    hint = tr("/rules allow|deny [session|project|user] RULE adds one, such as execute_command(git *).")
    if not known:
        return Report(text=tr("There are no rules. {hint}", hint=hint))
    rows = tuple((str(number), rule.kind, rule.text, reach(rule)) for number, rule in enumerate(known, 1))
    text = tr("Deny wins. {hint} /rules forget NUMBER drops one.", hint=hint)
    return Report(title=tr("Rules"), columns=("#", tr("Kind"), tr("Rule"), tr("From")), rows=rows, text=text)


def reach(rule: Rule) -> str:
    return tr(_REACH[rule.scope]) if rule.scope in _REACH else source_named(rule.source).local


async def _add(agent: Agent, kind: Kind, text: str) -> Outcome:
    scope: Scope = "session"
    if match := re.match(r"(?:--)?(session|project|user)(?:\s+|$)", text, re.IGNORECASE):
        scope, text = cast(Scope, match[1].lower()), text[match.end() :]
    rule = _unquoted(text)
    await asyncio.to_thread(agent.policy.add_rules, kind, [rule], scope)
    done = tr(
        "Allowed {rule} for {reach}." if kind == "allow" else "Denied {rule} for {reach}.",
        rule=rule,
        reach=tr(_REACH[scope]),
    )
    advice = tr("Put project or user before the rule to keep it.")
    return said(done + (_keep_for_session(agent, advice) if scope == "session" else ""))


async def _forget(agent: Agent, which: str) -> Outcome:
    meant = [rule for number, rule in enumerate(agent.policy.rules(), 1) if which in (str(number), rule.text)]
    if not meant:
        raise JaceError("There is no rule {which}. /rules lists them.", which=which)
    lines = []
    for rule in [rule for rule in meant if rule.scope != "settings"] or meant:
        await asyncio.to_thread(agent.policy.forget, rule)
        lines.append(
            tr("Forgot the {kind} rule {rule} for {reach}.", kind=rule.kind, rule=rule.text, reach=reach(rule))
        )
        if rule.scope == "session":
            agent.emit(agent.policy.grants())
    return said("\n".join(lines))


async def add_dir(agent: Agent, path: str) -> Outcome:
    if not path:
        rows = tuple((str(folder),) for folder in agent.policy.folders)
        return Outcome(Report(title=tr("Folders that tools may use"), rows=rows, text=tr("/add-dir DIR adds one.")))
    folder = agent.policy.add_dir(_unquoted(path))
    return said(
        tr("Tools may use {folder} in this session.", folder=folder)
        + _keep_for_session(agent, tr("Set permissions.add_dirs to keep it."))
    )


def _keep_for_session(agent: Agent, advice: str) -> str:
    """Log the change. Returns a warning if the session will be gone before it is of any use."""
    agent.emit(agent.policy.grants())
    return (
        ""
        if agent.attended or agent.has_turns
        else " " + tr("The session ends with this command. {advice}", advice=advice)
    )


def _unquoted(text: str) -> str:
    return unquoted(text, "'\"`")


async def policy(agent: Agent, _: str) -> Outcome:
    """`/policy`: shows all that decides whether a call runs, on one page."""
    config, mode = agent.config, agent.policy.mode
    confined = config.settings.commands.sandbox or mode == "sandboxed"
    topics = {
        tr("Mode"): [tr("{mode}. {meaning}", mode=_with_name(mode), meaning=tr(MODES[mode]))],
        tr("Folders"): [str(folder) for folder in agent.policy.folders],
        tr("Refused"): [tr(SUMMARY)],
        tr("Always asks"): [
            tr("writing to .git, to Jace's settings, or to what hooks, formatters and MCP servers run")
        ],
        tr("Needs its own rule"): [tr("committing; reading .env and key files")],
        tr("Rules"): [f"{rule.kind} {rule.text} ({reach(rule)})" for rule in agent.policy.rules()] or [tr("none")],
        tr("Not trusted"): [str(consent.path) for consent in config.pending],
        tr("Limits"): _limits(config.settings),
        tr("Sandbox"): [tr("on") if confined else tr("off. The guards alone are no sandbox.")],
        tr("Audit folder"): [str(config.folder("audit"))],
    }
    rows = tuple(
        ("" if number else topic, line) for topic, lines in topics.items() for number, line in enumerate(lines)
    )
    return Outcome(Report(title=tr("Policy"), rows=rows))


def _limits(settings: Settings) -> list[str]:
    tools, limits = settings.tools, settings.limits
    budgets = {marked("{most:,} steps"): limits.max_steps, marked("{most:,} tokens"): limits.max_tokens}
    return [
        tr("a write: {size:g} MB", size=tools.write_bytes / 1e6),
        tr("a read: {most:,} characters", most=tools.read_characters),
        tr(
            "a command: {seconds:g} s, then it becomes a job; {most:,} characters of output",
            seconds=settings.commands.timeout,
            most=tools.output_characters,
        ),
        tr(
            "a turn: {budget}",
            budget=", ".join(tr(text, most=most) for text, most in budgets.items() if most) or tr("no budget"),
        ),
        tr("spending in this run: {cap}", cap=f"{limits.max_cost:g}" if limits.max_cost else tr("no cap")),
    ]


async def trust(agent: Agent, arguments: str) -> Outcome:
    verb, _, name = arguments.partition(" ")
    if verb.lower() not in ("", "grant", "revoke"):
        raise JaceError("/trust takes grant or revoke, and then perhaps a file, not {verb!r}.", verb=verb)
    config = await asyncio.to_thread(load, agent.config.origin)
    files = [*config.trusted, *config.pending]
    if not verb:
        if not files:
            return said(tr("This project has no settings of its own, so there is nothing to trust."))
        hint = tr("/trust grant [FILE] uses them, and /trust revoke [FILE] stops that.")
        text = "\n\n".join([*(_describe(consent, config) for consent in files), hint])
        return Outcome(Report(title=tr("Trust"), text=text))
    if config.origin.trust:
        raise JaceError("--trust holds for the whole of this run. Start Jace without it to change what is trusted.")
    agreed = verb.lower() == "grant"
    chosen = _named(files or [*agent.config.trusted], name.strip(), config)
    if agreed and (changed := _unseen(chosen, agent.config)):
        # What the user agrees to must be what they were shown.
        agent.configure(config)
        shown = "\n\n".join(_describe(consent, config) for consent in changed)
        raise JaceError(
            "This has changed since Jace read it. Look it over, then repeat the command.\n\n{shown}", shown=shown
        )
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
        raise JaceError("This project has no {name} that needs trust. /trust lists them.", name=name or Message("file"))
    return chosen


def _unseen(consents: list[Consent], loaded: Config) -> list[Consent]:
    seen = {consent.digest for consent in (*loaded.trusted, *loaded.pending)}
    return [consent for consent in consents if consent.digest not in seen]


def _decide(config: Config, consents: list[Consent], agreed: bool) -> None:
    for consent in consents:
        decide(config, consent, agreed)


def _describe(consent: Consent, config: Config) -> str:
    trusted = any(other.path == consent.path for other in config.trusted)
    state = tr("not trusted") if not trusted else tr("trusted for this run") if config.origin.trust else tr("trusted")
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
