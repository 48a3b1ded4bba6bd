"""The rules in force: where they are read from, and how those that outlast the session are saved."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.events.questions import Scope
from jace.agent_core.llm.tool_aliases import RULE_TOOLS
from jace.agent_core.policy.rules import (
    FROM_SESSION,
    FROM_SETTINGS,
    KINDS,
    PATH_TOOLS,
    SHELL,
    Kind,
    Rule,
    RuleScope,
    parse_rule,
)
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.settings.toml_file import TomlFile
from jace.agent_core.settings.typed_file import JsonObject, parse_typed_json, read_typed
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

_RULE = regex(r"\s*([\w*.-]+)\s*(.*?)\s*", re.DOTALL)
_FIELD = regex(r"^(command|file_path|path|notebook_path|url|skill)\s*:(?!\*$)\s*")


class RuleFile(Struct, frozen=True):
    """A file of Claude Code's settings. Its deny and ask rules need no trust, since they only narrow what runs."""

    path: Path
    top: Path
    """Where a pattern with a leading `/` starts."""
    folders: tuple[Path, ...]
    """Where other relative patterns start."""
    home: Path

    def read(self) -> list[Rule]:
        """Its rules. Raises `SettingsError` if the file may hold rules that cannot be parsed."""
        text = read_typed(self.path, missing_ok=True)
        try:
            if self.path.suffix == ".toml":
                # The settings bring the rules of Jace's own file, but skip a broken one that is not trusted.
                _ = TomlFile(self.path, text).values
                return []
            data = self._json(text)
        except SettingsError:
            if re.search(r"\b(deny|ask)\b", text):
                raise
            return []
        table = data.get("permissions") if isinstance(data, dict) else data
        if not isinstance(table, dict):
            if re.search(r"\b(deny|ask)\b", json.dumps(table)):
                raise SettingsError('{path}: "permissions" must be an object with lists of rules.', path=self.path)
            return []
        repeated = [key for each in (data, table) if isinstance(each, JsonObject) for key in each.repeated]
        if twice := [key for key in repeated if key in ("permissions", "deny", "ask")]:
            raise SettingsError(
                '{path}: "{twice}" is there twice in one object. Join the two.', path=self.path, twice=twice[0]
            )
        kinds: tuple[Kind, ...] = ("deny", "ask")
        return [rule for kind in kinds for rule in self._list(table.get(kind) or [], kind)]

    def _json(self, text: str) -> object:
        try:
            return parse_typed_json(text)
        except json.JSONDecodeError as error:
            raise SettingsError(
                "{path}, line {lineno}: not valid JSON ({msg}).",
                path=self.path,
                lineno=error.lineno,
                msg=Message.detail(error.msg),
            ) from None

    def _list(self, texts: object, kind: Kind) -> list[Rule]:
        rules: list[Rule] = []
        for text in texts if isinstance(texts, list) else [texts]:
            if not (isinstance(text, str) and _RULE.fullmatch(text)):
                raise SettingsError(
                    "{path}: {text!r} in permissions.{kind} is not a rule, such as Bash(rm *).",
                    path=self.path,
                    text=text,
                    kind=kind,
                )
            rule = self.rule(text, kind)
            if rule.tool in PATH_TOOLS and re.match(r"[^(]*\(\s*!", text):
                # As in a .gitignore, it takes its paths out of the relative rules before it.
                exception = self.rule(text.replace("!", "", 1), kind)
                rules = [
                    replace(each, exceptions=(*each.exceptions, exception))
                    if each.tool == rule.tool and each.pattern and not re.match(r"[^(]*\(\s*[/~]", each.text)
                    else each
                    for each in rules
                ]
            else:
                rules.append(rule)
        return rules

    def rule(self, text: str, kind: Kind) -> Rule:
        """Parse one rule. If its pattern cannot be parsed, it is `unclear` and covers every call of its tool."""
        match = _RULE.fullmatch(text)
        name, rest = (match[1], match[2]) if match else ("*", text)
        near = get_close_matches(name.lower(), [*RULE_TOOLS, SHELL, *PATH_TOOLS], 1, 0.82)
        tool, *also = RULE_TOOLS.get(near[0], near) if near else (name,)
        also += [each for other, tools in RULE_TOOLS.items() if fnmatchcase(other, name.lower()) for each in tools]
        rule = Rule(tool, None, kind, "settings", str(self.path), also=tuple(also), written=text.strip())
        pattern = _FIELD.sub("", rest[1:-1].strip())
        if not rest or (rest[0] + rest[-1] == "()" and pattern in ("", "*")):
            return rule
        if rest[0] + rest[-1] != "()" or tool.startswith("mcp__") or re.search(r"[\0\ud800-\udfff]", pattern):
            return replace(rule, unclear=True)
        if tool in PATH_TOOLS:
            return self._with_path(rule, pattern)
        return replace(rule, pattern=re.sub(r"\s*:\*$", " *", pattern) if tool != "web_fetch" else pattern)

    def _with_path(self, rule: Rule, pattern: str) -> Rule:
        # Jace's patterns have no escapes, and `?` stands for the character too.
        pattern = re.sub(r"\\(.)", lambda match: "?" if match[1] in "*?[]\\" else match[1], pattern)
        if pattern.startswith("//"):
            return replace(rule, pattern=pattern[1:])
        if pattern.startswith(("/", "~/")):
            folder = self.top if pattern[0] == "/" else self.home
            return replace(rule, pattern="." + pattern.removeprefix("~"), folders=(folder,))
        anywhere = re.fullmatch(r"[^/]+/?" if rule.kind == "allow" else r"[^/]+(/|/\*\*)?", pattern)
        below = anywhere and not re.match(r"\.\.?(/|$)", pattern)
        return replace(rule, pattern=f"**/{pattern}" if below else pattern, folders=self.folders)


def rule_files(config: Config) -> Iterator[RuleFile]:
    home, names = config.origin.user_home, ("settings.json", "settings.local.json")
    own = config.origin.expand_user(config.origin.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").absolute()
    for name in names:
        yield RuleFile(own / name, own, (config.root, config.project), home)
    untrusted = {consent.path for consent in config.pending}
    for folder in config.project_folders:
        for name in names:
            yield RuleFile(folder / ".claude" / name, folder, (config.root, folder), home)
        if (path := folder / ".jace" / "config.toml") in untrusted:
            yield RuleFile(path, folder, (folder,), home)


class _Table(Struct, frozen=True):
    """One set of rules in permissions.json."""

    name: str
    scope: RuleScope
    folders: dict[Kind, tuple[Path, ...]]
    """The kinds of rule that count, each with where its relative paths start."""


class RuleSet:
    """All rules in force: from the settings, the session, permissions.json and Claude Code's files."""

    def __init__(self, config: Config, session: Iterable[Rule] = (), only: list[Rule] | None = None) -> None:
        self.session = list(session)
        self.only = only
        """Rules that, when set, replace every allow rule."""
        self.problem = Message("")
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
                parse_rule(text, kind, "settings", config.sources.get(f"permissions.{kind}", FROM_SETTINGS)),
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
        """Read what other sessions have saved or forgotten, and what the user has edited."""
        stamps = [file_stamp(self._file.path), *(file_stamp(file.path) for file in self._other_files)]
        if stamps == self._stamps:
            return
        self._saved = self._parse(self._file.read())
        others, problem = [], Message("")
        for file in self._other_files:
            try:
                others += file.read()
            except SettingsError as error:
                problem = problem or Message.of(error)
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
        rules = [parse_rule(text, kind, scope, FROM_SESSION) for text in texts]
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
        """Remove a rule of the session, or a saved one. Those of the settings belong to their file or flag."""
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
        # Nothing else says where such a project went, and a refusal too many is the lesser harm.
        project, known = self._config.project, {table.name for table in self._tables}
        for name in data.keys() - known:
            place = Path(name.removeprefix("project:"))
            if name.startswith("project:") and place.name == project.name and self._config.names.is_stray(place):
                self._tables.append(_Table(name, "project", {"deny": (project,)}))
        rules = (rule for table in self._tables for kind in KINDS for rule in self._read(table, kind, data))
        return list(dict.fromkeys(rules))

    def _read(self, table: _Table, kind: Kind, data: dict[str, Any]) -> list[Rule]:
        lists = data.get(table.name, {})
        texts = lists.get(kind, []) if isinstance(lists, dict) else None
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise self._file.damaged(
                Message("{kind} under {name!r} is not a list of rules", kind=kind, name=table.name)
            )
        if unknown := lists.keys() - KINDS:
            raise self._file.damaged(
                Message("{unknown!r} under {name!r} is neither allow nor deny", unknown=min(unknown), name=table.name)
            )
        if kind not in table.folders:
            return []
        rules = [parse_rule(text, kind, table.scope, str(self._file.path)) for text in texts]
        moved = self._config.relocated if table.scope == "project" else str
        return [
            replace(rule, pattern=rule.pattern and moved(rule.pattern), folders=table.folders[kind]) for rule in rules
        ]


def file_stamp(path: Path) -> object:
    """A value that changes whenever the file does."""
    try:
        status = os.stat(path)  # noqa: PTH116  (each call is judged, and this takes half the time)
    except OSError as error:
        return error.errno
    except ValueError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size
