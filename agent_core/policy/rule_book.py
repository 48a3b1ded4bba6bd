"""The rules in force, and the saving of those that outlast the session."""

from collections.abc import Iterable
from typing import Any, get_args

from jace.agent_core.errors import SettingsError
from jace.agent_core.policy.rules import Kind, Rule, RuleScope, parse_rule
from jace.agent_core.questions import Scope
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile


class RuleBook:
    def __init__(self, config: Config) -> None:
        self._path = config.folder("state") / "permissions.json"
        self._file = StateFile(self._path, version=1)
        self._keys: dict[RuleScope, str] = {"user": "user", "project": f"project:{config.root.resolve()}"}
        self._unsaved: list[Rule] = []
        for kind in get_args(Kind):
            key = f"permissions.{kind}"
            source = config.sources.get(key, key)
            self._unsaved += [
                parse_rule(t, kind, "settings", source) for t in getattr(config.settings.permissions, kind)
            ]
        self._saved = self._parse(self._file.read())

    def all(self) -> list[Rule]:
        return self._unsaved + self._saved

    def of(self, kind: Kind, *tools: str) -> list[Rule]:
        return [rule for rule in self.all() if rule.kind == kind and rule.names(*tools)]

    def add(self, texts: Iterable[str], kind: Kind, scope: Scope) -> None:
        rules = [parse_rule(text, kind, scope, "this session") for text in texts]
        if scope == "session":
            self._unsaved = list(dict.fromkeys(self._unsaved + rules))
            return
        with self._file.edit() as data:
            self._parse(data)
            table = data.setdefault(self._keys[scope], {})
            table[kind] = list(dict.fromkeys([*table.get(kind, ()), *(rule.text for rule in rules)]))
            saved = self._parse(data)
        self._saved = saved

    def forget(self, rule: Rule | str) -> bool:
        def meant(other: Rule) -> bool:
            return other.text == rule.strip() if isinstance(rule, str) else other == rule

        found = any(map(meant, self.all()))
        if any(map(meant, self._saved)):
            with self._file.edit() as data:
                kept = [other for other in self._parse(data) if not meant(other)]
                for scope, key in self._keys.items():
                    data[key] = {k: [r.text for r in kept if (r.scope, r.kind) == (scope, k)] for k in get_args(Kind)}
            self._saved = kept
        self._unsaved = [other for other in self._unsaved if not meant(other)]
        return found

    def _parse(self, data: dict[str, Any]) -> list[Rule]:
        rules = []
        for scope, key in self._keys.items():
            table = data.get(key, {})
            for kind in get_args(Kind):
                texts = table.get(kind, []) if isinstance(table, dict) else None
                if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
                    raise SettingsError(
                        f"In {self._path}, {kind} under {key!r} is not a list of rules. Mend or delete it."
                    )
                rules += [parse_rule(text, kind, scope, str(self._path)) for text in texts]
        return rules
