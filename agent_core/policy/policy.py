"""Judges a tool call: policy first, then rules, then the mode."""

import os
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.events import Event, SessionStarted
from jace.agent_core.events.display import Risk
from jace.agent_core.events.questions import Scope
from jace.agent_core.events.sessions import SessionGrants
from jace.agent_core.policy.action import Action, Fit, Verdict
from jace.agent_core.policy.autorun import Autorun
from jace.agent_core.policy.findings import COMMIT_REASON, Findings
from jace.agent_core.policy.path_guard import BadPath, PathGuard, Place, locate
from jace.agent_core.policy.rule_set import RuleFile, RuleSet
from jace.agent_core.policy.rules import EDITS, READ, SHELL, WRITES, Kind, Rule, source_named
from jace.agent_core.policy.sandboxed_mode import starting_mode
from jace.agent_core.policy.sites import site_of
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import PermissionMode
from jace.agent_core.text.language import Message, marked
from jace.agent_core.workspace.sandbox import sandbox_problem
from jace.agent_core.workspace.shell import environment

_REVERT = "revert_turn"
_LEAVES = marked("It would run outside the sandbox, with the network, your keys and all your files.")
_AT_RISK = {
    "write": marked("It may change files or data."),
    "shell": marked("It runs a program, which can do whatever you can."),
    "network": marked("It sends a request over the network."),
}

_Advice = tuple[Literal["allow", "ask"], str | Message, Literal["hook", "user"]]


class _Shared(Struct):
    """What the policies of all roots have in common, so that a change reaches each of them."""

    config: Config
    rules: RuleSet
    configured_folders: list[Path]
    mode_changed: Callable[[], object]
    starting_mode: PermissionMode
    session_folders: list[Path] = field(default_factory=list)
    chosen_mode: PermissionMode | None = None
    environ: dict[str, str] | None = None
    autorun: Autorun | None = None


class Policy:
    """Decides whether a call is allowed, refused or needs the user's approval."""

    def __init__(self, config: Config, mode_changed: Callable[[], object] = str) -> None:
        """Read the rules and folders. Raises `SettingsError` for one that makes no sense."""
        self._shared = _Shared(
            config, RuleSet(config), _configured_folders(config), mode_changed, starting_mode(config)
        )
        self.readable_folders: list[Path] = []
        """Folders outside the project that may be read: those of loaded skills. Change it in place."""
        self.exports: dict[str, str] = {}
        """Variables that a start hook has set for later commands. Change it in place."""
        self._variables: dict[str, str] = {}
        self._advice: _Advice | None = None
        self._approved: dict[str, _Advice] = {}
        self._guard = PathGuard(config, config.root, self._added, self.readable_folders)

    def reconfigure(self, config: Config) -> None:
        """Go on with other settings. The session's rules and folders stay, and so does a mode that the user chose."""
        shared = self._shared
        rules, folders = RuleSet(config, shared.rules.session, shared.rules.only), _configured_folders(config)
        shared.config, shared.rules, shared.configured_folders, shared.environ = config, rules, folders, None
        shared.starting_mode = starting_mode(config)
        self._guard = PathGuard(config, self._guard.root, self._added, self.readable_folders)

    def for_root(self, root: Path, variables: Mapping[str, str] | None = None) -> "Policy":
        """The policy for another root, whose commands also get `variables`. Rules, mode and folders stay shared."""
        other = copy(self)
        other._variables = dict(variables or {})
        other._guard = PathGuard(self._shared.config, root, self._added, self.readable_folders)
        return other

    def advised(self, outcome: Literal["allow", "ask"], reason: str | Message) -> "Policy":
        """The policy for one call, with advice on it. That lifts no refusal, and only the questions that a mode can."""
        other = copy(self)
        other._advice = None if outcome == "allow" and self.confined else (outcome, reason, "hook")
        return other

    def approving(self, commands: Iterable[str], reason: Message) -> "Policy":
        """The policy with command lines that the user has approved for the root. Advice on a call outranks that."""
        other = copy(self)
        other._approved = {} if self.confined else {line: ("allow", reason, "user") for line in commands if line}
        return other

    def unadvised(self) -> "Policy":
        other = copy(self)
        other._advice = None
        return other

    def confine(self, allow: Iterable[Rule]) -> None:
        """From now on only these rules allow: no other rule, mode, hook or added folder does. Refusals still hold."""
        self._shared.rules.only = list(allow)

    @property
    def confined(self) -> bool:
        return self._shared.rules.only is not None

    # Judging

    def judge(self, action: Action) -> Verdict:
        """The verdict on a call. A command line may need folders walked, so judge it off the event loop."""
        self._shared.rules.refresh()
        if problem := self._shared.rules.problem:
            reason = Message(
                "{problem} Its deny rules are unknown, so no call runs. Ask the user to fix the file.", problem=problem
            )
            return Verdict("deny", "high", reason, by="rule")
        found = self._findings()
        if action.command or action.tool == SHELL:
            from jace.agent_core.policy.shell.check import check_line

            check_line(action, found, self._environment() | self._variables | self.exports)
        else:
            check_tool(action, found)
        mode = self.mode
        verdict = self._verdict(action, found, mode)
        if verdict.outcome == "ask" and found.secret_files:
            reasons = dict.fromkeys([verdict.reason, *found.secret_files.values()])
            verdict = replace(verdict, reason=Message.joined(" ", reasons), secret_files=tuple(found.secret_files))
        advice = self._advice or self._approval(action)
        if advice and not (verdict.outcome == "deny" or found.must_ask or found.asked_by or found.needs_own_rule):
            outcome, why, by = advice
            verdict = replace(verdict, outcome=outcome, reason=why, by=by, rules=())
        if verdict.outcome == "deny" or not (action.outside_sandbox or (mode == "sandboxed" and action.tool == SHELL)):
            return verdict
        if not action.outside_sandbox:
            return replace(verdict, confined=True)
        if self._shared.config.settings.commands.sandbox:
            return Verdict("deny", verdict.risk, Message("--sandbox is on, so no command runs outside the sandbox."))
        if mode != "sandboxed":
            return verdict
        reason = Message.joined(" ", [verdict.reason if verdict.outcome == "ask" else "", Message(_LEAVES)])
        verdict = verdict if verdict.risk == "high" else replace(verdict, risk="medium", at_risk="")
        return replace(verdict, outcome="ask", reason=reason, rules=(), personal=True)

    def _approval(self, action: Action) -> _Advice | None:
        advice, root = self._approved.get(action.command), self._guard.root
        return advice if advice and root / action.cwd == root and not action.outside_sandbox else None

    def would_run_sandboxed(self, action: Action) -> bool:
        """Whether the sandboxed mode is a step up from the present one, and would let this call run unasked."""
        if self.mode not in ("ask", "edits") or self.confined or (self._advice and self._advice[0] == "ask"):
            return False
        other = copy(self)
        other._shared = replace(self._shared, chosen_mode="sandboxed")
        return other.judge(action).outcome == "allow"

    def may_read(self, path: str) -> bool:
        """Whether `read_file` would run on this path unasked. Searches leave out the content of other files."""
        return self.judge(Action(READ, "read", (path,))).outcome == "allow"

    def named_by_rule(self, path: Path) -> bool:
        """Whether an allow rule spells out this file's name, and no deny or ask rule covers it."""
        if not (allows := self._shared.rules.of("allow", READ)):
            return False
        found, place = self._findings(), Place(path, Path(os.path.realpath(path)))
        if self._shared.rules.problem or found.first_match(found.file_denials(writes=False), place):
            return False
        return found.naming_rule(place, allows) is not None

    def fits(self, text: str, action: Action) -> Fit:
        """How much of the call falls under one rule in Claude Code's syntax, such as `Bash(npm test *)`."""
        config = self._shared.config
        file = RuleFile(config.project, config.project, (config.root, config.project), config.origin.user_home)
        wide, narrow = file.rule(text, "deny"), file.rule(text, "allow")
        if not wide.names(
            action.tool,
            *([SHELL] if action.command else []),
            *(WRITES if action.tool in EDITS and wide.pattern else ()),
        ):
            return "no"
        if wide.unclear or not wide.pattern:
            return "maybe" if wide.unclear else "whole"
        if action.command:
            from jace.agent_core.policy.shell.check import line_fits

            return line_fits(narrow, action.command, self._guard.root / action.cwd)
        try:
            places: list[Place | None] = [locate(path, self._guard.root) for path in action.paths]
        except BadPath:
            return "maybe"
        if all(covers(narrow, action, place, self._guard) for place in places or [None]):
            return "whole"
        return "maybe" if any(covers(wide, action, place, self._guard) for place in places or [None]) else "no"

    def _environment(self) -> dict[str, str]:
        """The variables that a command gets, as far as they decide which program runs."""
        shared = self._shared
        shared.environ = shared.environ or environment(shared.config)
        return shared.environ | self.exports

    def _findings(self) -> Findings:
        return Findings(self._guard, self._shared.rules, self._autorun)

    def _autorun(self) -> Autorun:
        shared, environ = self._shared, self._environment()
        if not shared.autorun or shared.autorun.outdated(shared.config, environ):
            shared.autorun = Autorun(shared.config, environ)
        return shared.autorun

    def _verdict(self, action: Action, found: Findings, mode: PermissionMode) -> Verdict:
        if found.refusal:
            return Verdict("deny", "high", found.refusal)
        risk, at_risk = _risk(action, found)
        verdict = partial(Verdict, risk=risk, at_risk=at_risk)
        if rule := found.denied_by:
            forbids = Message("{rule} forbids this.", rule=_named(rule))
            reason = Message.joined(" ", [forbids, found.advice or Message("Do not try to get round it.")])
            return verdict("deny", reason=reason, by="rule", for_user="" if found.advice else forbids)
        if mode == "read-only" and not found.only_reads and action.effect != "network":
            reason = Message("Jace is in read-only mode, and this could change something. Describe the change instead.")
            return verdict("deny", reason=Message.joined(" ", [found.why, reason]), by="mode")
        if found.must_ask:
            return Verdict("ask", "high", found.must_ask, at_risk=at_risk if risk == "high" else "")
        if rule := found.asked_by:
            reason = Message("{rule} has this call approved each time.", rule=_named(rule))
            return verdict("ask", risk="medium" if risk == "safe" else risk, reason=reason, by="rule")
        needs = () if self._mode_allows(action, mode) else found.needs
        if missing := tuple(dict.fromkeys([*found.needs_own_rule, *needs])):
            return verdict("ask", reason=next(iter(found.needs_own_rule.values()), found.why), by="mode", rules=missing)
        if found.needs:
            return verdict("allow", reason=Message("The mode is {mode}.", mode=mode), by="mode")
        if found.allowed_by:
            return verdict("allow", reason=Message("The rule {text} allows it.", text=found.allowed_by.text), by="rule")
        if not found.only_reads:
            return verdict("allow", reason=Message("A rule allows each file that it writes."), by="rule")
        return verdict("allow", reason=Message("It only reads inside the project."))

    def _mode_allows(self, action: Action, mode: PermissionMode) -> bool:
        edits = action.effect == "write" and bool(action.paths) and action.tool != _REVERT
        if mode == "edits":
            return edits and self._shared.config.settings.makes_edits_undoable()
        if mode == "sandboxed" and (typed := action.typed_in_sandbox):
            return not typed.command.strip() or self.judge(typed).outcome == "allow"
        return mode == "auto" or (mode == "sandboxed" and (edits or action.tool == SHELL))

    # The mode, rules and folders

    @property
    def mode(self) -> PermissionMode:
        mode = self._shared.chosen_mode or self._shared.starting_mode
        if self.confined and mode != "read-only":
            return "ask" if self._shared.rules.only else "read-only"
        return mode

    @mode.setter
    def mode(self, mode: PermissionMode) -> None:
        if mode == "sandboxed" and (problem := sandbox_problem(self._shared.config)):
            raise SettingsError(problem)
        self._shared.chosen_mode = mode
        self._shared.mode_changed()

    def self_running_files(self) -> list[Path]:
        """The files whose change always asks because they run by themselves. Call it off the event loop."""
        return list(self._autorun().files)

    def rules(self) -> list[Rule]:
        self._shared.rules.refresh()
        return self._shared.rules.all()

    def add_rules(self, kind: Kind, rules: Iterable[str], scope: Scope) -> None:
        """Raises `SettingsError`, and adds none, if one is not valid."""
        self._shared.rules.add(rules, kind, scope)

    def forget(self, rule: Rule) -> None:
        if rule.scope == "settings":
            raise SettingsError(
                "The rule {text} comes from {source}. Remove it there.", text=rule.text, source=rule.source
            )
        self._shared.rules.forget(rule)

    @property
    def folders(self) -> tuple[Path, ...]:
        """Where tools may work: the root, then the added folders."""
        return tuple(dict.fromkeys([self._guard.root, *self._added()]))

    def add_dir(self, path: str) -> Path:
        """Let tools work in a folder for this session. Raises `SettingsError` unless it is a folder."""
        folder = _folder(path, self._guard.root)
        if folder not in self.folders:
            self._shared.session_folders.append(folder)
        return folder

    def _added(self) -> list[Path]:
        return [] if self.confined else self._shared.configured_folders + self._shared.session_folders

    # What lasts as long as the session

    def grants(self) -> SessionGrants:
        """The session's rules and folders. Emit it after a change, so that a resumed session has them too."""
        rules = self._shared.rules.session
        return SessionGrants(
            allow=tuple(rule.text for rule in rules if rule.kind == "allow"),
            deny=tuple(rule.text for rule in rules if rule.kind == "deny"),
            folders=tuple(map(str, self._shared.session_folders)),
        )

    def apply(self, event: Event) -> None:
        grants = SessionGrants() if isinstance(event, SessionStarted) else event
        if isinstance(grants, SessionGrants):
            self._shared.session_folders = [Path(folder) for folder in grants.folders]
            self._shared.rules.session = []
            self.add_rules("allow", grants.allow, "session")
            self.add_rules("deny", grants.deny, "session")


def _named(rule: Rule) -> Message:
    return Message(
        "The {kind} rule {rule} from {source}, which cannot be made out and so covers every call of its tool,"
        if rule.unclear
        else "The {kind} rule {rule} from {source}",
        kind=rule.kind,
        rule=rule.text,
        source=source_named(rule.source),
    )


def _configured_folders(config: Config) -> list[Path]:
    source = config.sources.get("permissions.add_dirs", "permissions.add_dirs")
    return [_folder(path, config.root, source) for path in config.settings.permissions.add_dirs]


def _folder(path: str, root: Path, source: str = "") -> Path:
    try:
        folder = locate(path, root).real
        if folder.is_dir():
            return folder
        problem = Message("{folder} is not a folder. Create it, or correct the path.", folder=folder)
    except (BadPath, OSError) as error:
        problem = Message.of(error)
    if source:
        raise SettingsError(
            "Cannot add the folder {path!r} from {source}. {problem}", path=path, source=source, problem=problem
        )
    raise SettingsError("Cannot add the folder {path!r}. {problem}", path=path, problem=problem)


def _risk(action: Action, found: Findings) -> tuple[Risk, str | Message]:
    """The risk, and why in words where nothing else says that: a diff does, and so does the reason for a secret."""
    if found.only_reads:
        return "high" if found.needs_own_rule else "medium" if found.needs or found.allowed_by else "safe", ""
    risk: Risk = "medium"
    why = Message("" if action.paths and action.effect == "write" else _AT_RISK.get(action.effect, ""))
    if found.line:
        from jace.agent_core.policy.shell.risks import risk_of

        risk, why = risk_of(found.line, found.guard)
    return "high" if found.secret_files else risk, why


def check_tool(action: Action, found: Findings) -> None:
    found.must_ask = action.must_ask
    try:
        places = [found.guard.admit(path, writes=action.effect != "read") for path in action.paths]
    except BadPath as error:
        found.refusal = Message.of(error)
        return
    writes = action.effect == "write"
    # A rule against write_file also holds where edit_file would create a file.
    creates = action.tool == WRITES[0] and not all(place.real.exists() for place in places)
    denials = found.rules.against(*(WRITES if creates else [action.tool]))
    if not places:
        found.restrict(next((rule for rule in denials if covers(rule, action, None, found.guard)), None))
    elif action.effect in ("read", "write"):
        denials += [rule for rule in found.file_denials(writes=writes) if rule.pattern or rule.unclear]
        denials.sort(key=lambda rule: rule.kind != "deny")
    for place in places:
        found.use(place, writes=writes, denials=denials)
    found.only_reads = action.effect == "read"
    if not found.only_reads:
        _check_allows(action, places, found)


def _check_allows(action: Action, places: list[Place], found: Findings) -> None:
    allows = found.rules.of("allow", action.tool)
    if action.tool in EDITS:
        allows += [rule for rule in found.rules.of("allow", *WRITES) if rule.pattern]
    targets: list[Place | None] = [*places] or [None]
    for place in targets:
        if rule := next((rule for rule in allows if covers(rule, action, place, found.guard)), None):
            found.allowed_by = rule
        elif action.effect == "commit":
            found.needs_own_rule[action.tool] = Message(COMMIT_REASON)
        else:
            found.needs.append(_rule_for(action, place, found.guard))


def covers(rule: Rule, action: Action, place: Place | None, guard: PathGuard) -> bool:
    if place:
        return rule.covers(place, guard)
    text = _subject(action)
    if rule.pattern and (site := site_of(text)):
        deny = rule.kind != "allow"
        return site.matches(rule.pattern, deny=deny) or (deny and rule.matches_text(text))
    on_root = action.effect in ("read", "write") and rule.covers(locate(".", guard.root), guard)
    return on_root or rule.matches_text(text)


def _subject(action: Action) -> str:
    """What a pattern is matched against for a tool that has neither paths nor a command."""
    values = (action.arguments.get("url"), *action.arguments.values())
    return next((value for value in values if isinstance(value, str)), "")


def _rule_for(action: Action, place: Place | None, guard: PathGuard) -> str:
    if place and action.tool in EDITS:
        folder = guard.folder_of(place) or guard.root
        return f"{WRITES[0]}({guard.show(folder / '**')})"
    if not place and action.effect == "network" and (site := site_of(_subject(action))):
        return f"{action.tool}({site.pattern})"
    return action.tool
