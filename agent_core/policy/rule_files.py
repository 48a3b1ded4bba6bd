"""Reads the deny and ask rules of Claude Code's settings. They need no trust, since they only narrow what runs."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from jace.agent_core.errors import SettingsError
from jace.agent_core.llm.tool_aliases import RULE_TOOLS
from jace.agent_core.policy.rules import PATH_TOOLS, SHELL, Kind, Rule
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.toml_file import TomlFile
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.settings.typed_json import JsonObject, parse_typed_json

_RULE = re.compile(r"\s*([\w*.-]+)\s*(.*?)\s*", re.DOTALL)
_FIELD = re.compile(r"^(command|file_path|path|notebook_path|url|skill)\s*:(?!\*$)\s*")


@dataclass(frozen=True)
class RuleFile:
    path: Path
    top: Path
    """Where a pattern with a leading `/` starts."""
    folders: tuple[Path, ...]
    """Where other relative patterns start."""
    home: Path

    def read(self) -> list[Rule]:
        """Raises `SettingsError` if the file may hold rules that cannot be made out."""
        text = read_typed(self.path, missing_ok=True)
        try:
            if self.path.suffix == ".toml":
                # The settings bring the rules of Jace's own file, but pass over a broken one that is not trusted.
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
                raise SettingsError(f'{self.path}: "permissions" must be an object with lists of rules.')
            return []
        repeated = [key for each in (data, table) if isinstance(each, JsonObject) for key in each.repeated]
        if twice := [key for key in repeated if key in ("permissions", "deny", "ask")]:
            raise SettingsError(f'{self.path}: "{twice[0]}" is there twice in one object. Join the two.')
        kinds: tuple[Kind, ...] = ("deny", "ask")
        return [rule for kind in kinds for rule in self._list(table.get(kind) or [], kind)]

    def _json(self, text: str) -> object:
        try:
            return parse_typed_json(text)
        except json.JSONDecodeError as error:
            raise SettingsError(f"{self.path}, line {error.lineno}: not valid JSON ({error.msg}).") from None

    def _list(self, texts: object, kind: Kind) -> list[Rule]:
        rules: list[Rule] = []
        for text in texts if isinstance(texts, list) else [texts]:
            if not (isinstance(text, str) and _RULE.fullmatch(text)):
                raise SettingsError(f"{self.path}: {text!r} in permissions.{kind} is not a rule, such as Bash(rm *).")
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
        """A rule whose pattern cannot be made out is `unclear`, and covers every call of its tool."""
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
