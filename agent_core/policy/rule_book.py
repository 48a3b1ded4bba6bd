"""The rules in force, and the saving of those that outlast the session."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jace.agent_core.errors import SettingsError
from jace.agent_core.events.questions import Scope
from jace.agent_core.policy.rule_files import rule_files
from jace.agent_core.policy.rules import KINDS, PATH_TOOLS, Kind, Rule, RuleScope, parse_rule
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile


@dataclass(frozen=True)
class _Table:
    """One set of rules in permissions.json."""

    name: str
    scope: RuleScope
    folders: dict[Kind, tuple[Path, ...]]
    """The kinds that count, each with where its relative paths start."""


class RuleBook:
    def __init__(self, config: Config, session: Iterable[Rule] = (), only: list[Rule] | None = None) -> None:
        self.session = list(session)
        self.only = only
        """When set, these stand in for every allow rule."""
        self.problem = ""
        """Why a file that may hold deny rules cannot be read."""
        self._config = config
        self._file = StateFile(config.folder("state") / "permissions.json", version=1)
        self._tables: list[_Table] = []
        for table in config.rule_tables:
            kinds: tuple[Kind, ...] = KINDS if table.allows else ("deny",)
            self._tables.append(_Table(f"project:{table.name}", "project", dict.fromkeys(kinds, (table.folder,))))
        self._tables.append(_Table("user", "user", {"allow": (config.root,), "deny": (config.root, config.project)}))
        self._settings = [
            replace(
                parse_rule(text, kind, "settings", config.sources.get(f"permissions.{kind}", "the settings")),
                folders=config.folders_of_rule(kind, text),
            )
            for kind in KINDS
            for text in getattr(config.settings.permissions, kind)
        ]
        self._other_files = list(rule_files(config))
        self._saved: list[Rule] = []
        self._others: list[Rule] = []
        self._stamps: object = None
        self.refresh()

    def refresh(self) -> None:
        """Take up what other sessions have saved or forgotten, and what the user has edited."""
        stamps = [_stamp(self._file.path), *(_stamp(file.path) for file in self._other_files)]
        if stamps == self._stamps:
            return
        self._saved = self._parse(self._file.read())
        others, problem = [], ""
        for file in self._other_files:
            try:
                others += file.read()
            except SettingsError as error:
                problem = problem or str(error)
        self._others, self.problem, self._stamps = others, problem, stamps

    def all(self) -> list[Rule]:
        rules = self._settings + self.session + self._saved + self._others
        return rules if self.only is None else self.only + [rule for rule in rules if rule.kind != "allow"]

    def of(self, kind: Kind, *tools: str) -> list[Rule]:
        return [rule for rule in self.all() if rule.kind == kind and rule.names(*tools)]

    def against(self, *tools: str) -> list[Rule]:
        """The deny rules for these tools, then the ask rules."""
        return self.of("deny", *tools) + self.of("ask", *tools)

    def add(self, texts: Iterable[str], kind: Kind, scope: Scope) -> None:
        rules = [parse_rule(text, kind, scope, "this session") for text in texts]
        if scope == "session":
            self.session = list(dict.fromkeys(self.session + rules))
            return
        name = "user"
        if scope == "project":
            name, rules = f"project:{self._config.trusted_as(self._config.project)}", [*map(self._from_top, rules)]
            if all(table.name != name for table in self._tables):
                self._tables.insert(0, _Table(name, "project", dict.fromkeys(KINDS, (self._config.project,))))
        with self._file.edit() as data:
            self._parse(data)
            table = data.setdefault(name, {})
            table[kind] = list(dict.fromkeys([*table.get(kind, ()), *(rule.text for rule in rules)]))
        self._saved = self._parse(data)

    def forget(self, rule: Rule) -> None:
        """For the session's and the saved rules. Those of the settings belong to their file or flag."""
        if rule.scope == "session":
            self.session = [other for other in self.session if other != rule]
            return
        with self._file.edit() as data:
            for table in self._tables:
                if rule in (rules := self._read(table, rule.kind, data)):
                    texts = zip(data[table.name][rule.kind], rules, strict=True)
                    data[table.name][rule.kind] = [text for text, other in texts if other != rule]
        self._saved = self._parse(data)

    def _from_top(self, rule: Rule) -> Rule:
        """The same rule, with a path that starts at the project's top and not at the working folder."""
        pattern, way = rule.pattern, self._config.root.relative_to(self._config.project)
        if not (pattern and way.parts and rule.tool in (*PATH_TOOLS, "git_diff", "git_commit")):
            return rule
        anywhere = rule.kind == "deny" and "/" not in pattern.rstrip("/")
        fixed = Path(pattern).is_absolute() or pattern.startswith("~")
        return rule if anywhere or fixed else replace(rule, pattern=(way / pattern).as_posix())

    def _parse(self, data: dict[str, Any]) -> list[Rule]:
        rules = (rule for table in self._tables for kind in KINDS for rule in self._read(table, kind, data))
        return list(dict.fromkeys(rules))

    def _read(self, table: _Table, kind: Kind, data: dict[str, Any]) -> list[Rule]:
        lists = data.get(table.name, {})
        texts = lists.get(kind, []) if isinstance(lists, dict) else None
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise self._file.damaged(f"{kind} under {table.name!r} is not a list of rules")
        if unknown := lists.keys() - KINDS:
            raise self._file.damaged(f"{min(unknown)!r} under {table.name!r} is neither allow nor deny")
        if kind not in table.folders:
            return []
        rules = [parse_rule(text, kind, table.scope, str(self._file.path)) for text in texts]
        moved = self._config.relocated if table.scope == "project" else str
        return [
            replace(rule, pattern=rule.pattern and moved(rule.pattern), folders=table.folders[kind]) for rule in rules
        ]


def _stamp(path: Path) -> object:
    try:
        status = os.stat(path)  # noqa: PTH116  (each call is judged, and this takes half the time)
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_ctime_ns, status.st_size
