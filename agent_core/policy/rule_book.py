"""The rules in force, and the saving of those that outlast the session."""

from collections.abc import Iterable
from typing import Any

from jace.agent_core.policy.rules import KINDS, Kind, Rule, RuleScope, parse_rule
from jace.agent_core.questions import Scope
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile


class RuleBook:
    def __init__(self, config: Config, session: Iterable[Rule] = (), only: list[Rule] | None = None) -> None:
        self.session = list(session)
        self.only = only
        """When set, these stand in for every allow rule."""
        self._file = StateFile(config.folder("state") / "permissions.json", version=1)
        self._tables: dict[RuleScope, str] = {"project": f"project:{config.root.resolve()}", "user": "user"}
        self._settings = [
            parse_rule(text, kind, "settings", config.sources.get(f"permissions.{kind}", "the settings"))
            for kind in KINDS
            for text in getattr(config.settings.permissions, kind)
        ]
        self._saved: list[Rule] = []
        self._stamp: object = None
        self.refresh()

    def refresh(self) -> None:
        """Take up what other sessions have saved or forgotten."""
        try:
            status = self._file.path.stat()
            stamp: object = (status.st_ino, status.st_mtime_ns, status.st_size)
        except OSError as error:
            stamp = error.errno
        if stamp != self._stamp:
            self._saved = self._parse(self._file.read())
            self._stamp = stamp

    def all(self) -> list[Rule]:
        rules = self._settings + self.session + self._saved
        return rules if self.only is None else self.only + [rule for rule in rules if rule.kind == "deny"]

    def of(self, kind: Kind, *tools: str) -> list[Rule]:
        return [rule for rule in self.all() if rule.kind == kind and rule.names(*tools)]

    def add(self, texts: Iterable[str], kind: Kind, scope: Scope) -> None:
        rules = [parse_rule(text, kind, scope, "this session") for text in texts]
        if scope == "session":
            self.session = list(dict.fromkeys(self.session + rules))
            return
        with self._file.edit() as data:
            self._parse(data)
            table = data.setdefault(self._tables[scope], {})
            table[kind] = list(dict.fromkeys([*table.get(kind, ()), *(rule.text for rule in rules)]))
        self._saved = self._parse(data)

    def forget(self, rule: Rule) -> None:
        """For the session's and the saved rules. Those of the settings belong to their file or flag."""
        if rule.scope == "session":
            self.session = [other for other in self.session if other != rule]
            return
        with self._file.edit() as data:
            kept = [other for other in self._parse(data) if other != rule]
            table = data.setdefault(self._tables[rule.scope], {})
            table[rule.kind] = [other.text for other in kept if (other.scope, other.kind) == (rule.scope, rule.kind)]
        self._saved = kept

    def _parse(self, data: dict[str, Any]) -> list[Rule]:
        rules = []
        for scope, name in self._tables.items():
            table = data.get(name, {})
            for kind in KINDS:
                texts = table.get(kind, []) if isinstance(table, dict) else None
                if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
                    raise self._file.damaged(f"{kind} under {name!r} is not a list of rules")
                rules += [parse_rule(text, kind, scope, str(self._file.path)) for text in texts]
        return rules
