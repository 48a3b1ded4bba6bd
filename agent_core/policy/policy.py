"""Judges a tool call: policy first, then rules, then the mode."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from jace.agent_core.display import Risk
from jace.agent_core.errors import SettingsError
from jace.agent_core.policy.action import Action, Verdict
from jace.agent_core.policy.command_check import check_command
from jace.agent_core.policy.fence import BadPath, Fence, locate
from jace.agent_core.policy.findings import Findings
from jace.agent_core.policy.rule_book import RuleBook
from jace.agent_core.policy.rules import READ, SHELL, Rule
from jace.agent_core.policy.tool_check import check_tool
from jace.agent_core.questions import Scope
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.sections.permissions import PermissionMode

_REVERT = "revert_turn"


@dataclass
class _Switch:
    """Shared with the policies of other roots, so that a change of mode reaches them."""

    mode: PermissionMode


class Policy:
    def __init__(self, config: Config) -> None:
        """Raises `SettingsError` for a rule or folder that makes no sense."""
        self._config = config
        self._switch = _Switch(config.settings.permissions.mode)
        self._book = RuleBook(config)
        self._fence = Fence(config, config.root, [])
        for folder in config.settings.permissions.add_dirs:
            self._add_dir(folder, f" from {config.sources.get('permissions.add_dirs', 'permissions.add_dirs')}")

    @property
    def mode(self) -> PermissionMode:
        return self._switch.mode

    @mode.setter
    def mode(self, mode: PermissionMode) -> None:
        self._switch.mode = mode

    @property
    def folders(self) -> tuple[Path, ...]:
        """The fence: the root, then the added folders."""
        return (self._fence.root, *self._fence.added)

    def for_root(self, root: Path) -> "Policy":
        """The policy for another root, such as a worktree. Rules, mode and added folders stay shared."""
        other = copy(self)
        other._fence = Fence(self._config, root, self._fence.added)
        return other

    def judge(self, action: Action) -> Verdict:
        check = check_command if action.command or action.tool == SHELL else check_tool
        found = check(action, self._fence, self._book)
        risk = _risk(action, found)
        if found.refusal:
            return Verdict("deny", "high", found.refusal)
        if rule := found.denied_by:
            reason = f"The deny rule {rule.text} from {rule.source} forbids this. Do not try to get round it."
            return Verdict("deny", risk, reason, by="rule")
        if self.mode == "read-only" and not found.only_reads and action.effect != "network":
            reason = "Jace is in read-only mode, and this could change something. Describe the change instead."
            return Verdict("deny", risk, f"{found.why} {reason}".strip(), by="mode")
        if found.must_ask:
            return Verdict("ask", "high", found.must_ask)
        if not found.needs:
            if found.allowed_by:
                return Verdict("allow", risk, f"The rule {found.allowed_by.text} allows it.", by="rule")
            return Verdict("allow", risk, "It only reads inside the project.")
        if self.mode == "auto" or (self.mode == "edits" and _is_edit(action)):
            return Verdict("allow", risk, f"The mode is {self.mode}.", by="mode")
        return Verdict("ask", risk, found.why, by="mode", rules=tuple(dict.fromkeys(found.needs)))

    def may_read(self, path: str) -> bool:
        """Whether `read_file` would run on this path unasked. Searches leave out the content of other files."""
        return self.judge(Action(READ, "read", (path,))).outcome == "allow"

    def allow(self, rules: Iterable[str], scope: Scope) -> None:
        """Add allow rules, as `always` does. Raises `SettingsError`, and adds none, if one is not valid."""
        self._book.add(rules, "allow", scope)

    def deny(self, rules: Iterable[str], scope: Scope) -> None:
        self._book.add(rules, "deny", scope)

    def forget(self, rule: Rule | str) -> bool:
        """Drop one rule, or all with this text; returns whether there was any. One from the settings is back next run."""
        return self._book.forget(rule)

    def rules(self) -> list[Rule]:
        return self._book.all()

    def add_dir(self, path: str | Path) -> Path:
        """Widen the fence for this session. Raises `SettingsError` unless it is a folder."""
        return self._add_dir(str(path), "")

    def _add_dir(self, path: str, source: str) -> Path:
        try:
            folder = locate(path, self._fence.root).real
            if not folder.is_dir():
                raise BadPath(f"{folder} is not a folder. Create it, or correct the path.")
        except (BadPath, OSError) as error:
            raise SettingsError(f"Cannot add the folder {path!r}{source}. {error}") from None
        if folder not in self.folders:
            self._fence.added.append(folder)
        return folder


def _is_edit(action: Action) -> bool:
    """Whether it only changes files that a snapshot can bring back."""
    return action.effect == "write" and bool(action.paths) and action.tool != _REVERT


def _risk(action: Action, found: Findings) -> Risk:
    if found.only_reads:
        return "medium" if found.needs or found.allowed_by else "safe"
    return "high" if action.effect == "shell" or action.command or action.tool == _REVERT else "medium"
