"""Lists what other agents' files hold and Jace does not use.

The tables here say only where to look and what to do instead. What is in use comes from Jace's own readers.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jace.agent_core.commands.launch import Finding
from jace.agent_core.context.sources import entries, one_word
from jace.agent_core.errors import SettingsError
from jace.agent_core.features.hooks.table import EVENTS, Table
from jace.agent_core.features.instructions.feature import cuts, room_for_rules
from jace.agent_core.features.instructions.rules import OVERRIDE, SHARED, Reading, Rule
from jace.agent_core.features.mcp.entry import KEYS, configured
from jace.agent_core.features.skills.library import Library
from jace.agent_core.features.teams.agent_files import AgentFiles
from jace.agent_core.features.teams.roles import agent_folders
from jace.agent_core.policy.policy import Policy
from jace.agent_core.policy.rule_set import RuleFile, rule_files
from jace.agent_core.settings.config import Config, HookFile
from jace.agent_core.settings.extension_files import written_hook_files
from jace.agent_core.settings.typed_file import parse_typed_json, read_typed
from jace.agent_core.text import local_some, one_line
from jace.agent_core.text.language import Message, local, marked, plural, tr

_NAMED = 12
_IMPORT = marked("To use a file, import it with a line @PATH in AGENTS.md.")
_IMPORT_AT_HOME = marked("To use a file, import it with a line @PATH in AGENTS.md under JACE_HOME.")
_OVERRIDDEN = marked("{override} replaces them. To use one, import it there with a line @PATH.")
_SERVERS = marked("Copy the entries that you want into .mcp.json, or into mcp.json under JACE_HOME.")
_PLUGINS = marked(
    "Copy a plugin's skills and commands into .claude, and its hooks and servers into the files that list those."
)
_STYLE = marked("Put the text in prompts/personality.md under JACE_HOME.")
_MODEL = marked("Choose one with /model, or set model in config.toml.")

_IN_CLAUDE = (
    (marked("Agents"), "agents/**/*.md", marked("Copy them to agents/ under JACE_HOME.")),
    (marked("Output styles"), "output-styles/*.md", _STYLE),
    (marked("Workflows"), "workflows/*", marked("Write the steps as a skill, or use /plan.")),
    (marked("Agents' memory"), "agent-memory*/*/MEMORY.md", _IMPORT),
    (marked("Plugins"), "plugins/installed_plugins.json", _PLUGINS),
    (marked("Key bindings"), "keybindings.json", marked("Press ? in jace-tui to see Jace's keys.")),
    (marked("Rules"), "CLAUDE.md rules/**/*.md", _IMPORT),
    (
        marked("Skills and commands"),
        "skills/*/SKILL.md commands/**/*.md",
        marked("Copy them to skills/ or commands/ under JACE_HOME."),
    ),
)
"""Claude Code's files that Jace does not use. Each row has what they are, their globs, and what to do instead."""
_IN_PROJECT = (
    (marked("Rules"), " ".join(SHARED), _OVERRIDDEN),
    (
        marked("Other agents' rules"),
        "GEMINI.md QWEN.md .cursorrules .cursor/rules/**/*.md* .windsurfrules .windsurf/rules/*.md .clinerules "
        ".clinerules/*.md .roo/rules/*.md .kiro/steering/*.md .github/copilot-instructions.md "
        ".github/instructions/**/*.md",
        _IMPORT,
    ),
    (marked("Other agents' MCP servers"), ".cursor/mcp.json .vscode/mcp.json", _SERVERS),
    (
        marked("Other agents' settings"),
        ".codex/config.toml .gemini/settings.json .qwen/settings.json opencode.json opencode.jsonc",
        marked("Set what you need in .jace/config.toml, and list servers in .mcp.json."),
    ),
)
_IN_HOME = ((marked("Rules"), ".codex/AGENTS.md .gemini/GEMINI.md .qwen/QWEN.md", _IMPORT),)
_ABOVE_PROJECT = (
    (marked("Rules above the project"), "CLAUDE.md CLAUDE.local.md", marked("Import it in AGENTS.md under JACE_HOME.")),
)
_MANAGED = (
    Path("/etc/claude-code"),
    Path("/Library/Application Support/ClaudeCode"),
    Path("C:/Program Files/ClaudeCode"),
)
_IN_MANAGED = (
    (
        marked("Your organisation's policy"),
        "CLAUDE.md managed-*.json",
        marked("Ask its owner what must hold in Jace too."),
    ),
)

_FOR_KEYS = {
    "permissions.allow": marked("Jace asks instead. Answer always, or add a rule with /rules allow project RULE."),
    "permissions.defaultMode": marked("Set permissions.mode in config.toml."),
    "permissions.additionalDirectories": marked("Start Jace with --add-dir FOLDER."),
    "env": marked(
        "Export those that your commands need before you start Jace. A model's address and key go in config.toml."
    ),
    "model": _MODEL,
    "hooks": marked("Copy them to hooks.json under JACE_HOME, or to .jace/hooks.json."),
    "disableAllHooks": marked("Here it stops only that file's hooks. hooks.enabled = false in config.toml stops all."),
    "mcpServers": _SERVERS,
    "disabledMcpjsonServers": marked('Give each "disabled": true in .mcp.json.'),
    "enabledPlugins": _PLUGINS,
    "outputStyle": _STYLE,
    "sandbox": marked("Set commands.sandbox = true in config.toml."),
    "apiKeyHelper": marked("Put the key in a variable, such as JACE_API_KEY."),
}
_FOR_FIELDS = {
    "allowed-tools": marked(
        "It grants nothing, so Jace asks. Answer always, or add a rule with /rules allow project RULE."
    ),
    "disallowed-tools": marked("It forbids nothing. Add a rule with /rules deny project RULE."),
    "hooks": marked("These hooks never run. Move them to .claude/settings.json."),
    "model": _MODEL,
    "context": marked("It runs in your conversation. Say in its text that a sub-agent should do the work."),
    "globs": marked("A rule with globs is always loaded. Call the field paths."),
}
_DESCRIPTIVE = ("$schema", "name", "description", "version", "author", "license", "compatibility", "metadata", "tags")
"""Keys and fields that only describe their file."""


async def findings(config: Config, seconds: float, window: int | None) -> AsyncIterator[Finding]:
    for finding in unused(config, window):
        yield finding


def unused(config: Config, window: int | None) -> Iterator[Finding]:
    policy = Policy(config)
    reading, library = Reading(config, policy), Library.read(config, policy)
    rules = reading.from_the_top()
    yield from _rules(config, rules, reading.problems, window)
    yield from _skills(config, library)
    agents = AgentFiles.read(config, policy, agent_folders(config))
    yield from _agents(config, agents)
    yield from _hooks(config)
    yield from _settings(config)
    yield from _servers(config)
    yield from _fields(config, rules, library)
    yield from _files(config, reading.opened | library.opened | agents.opened)


def _rules(config: Config, rules: list[Rule], problems: list[str], window: int | None) -> Iterator[Finding]:
    if always := [rule for rule in rules if not rule.scope]:
        yield Finding("ok", tr("rules"), _paths(config, (config.root / rule.name for rule in always)))
    if scoped := [rule for rule in rules if rule.scope]:
        yield Finding(
            "ok",
            "rules",
            tr("For matching files: {paths}", paths=_paths(config, (config.root / it.name for it in scoped))),
        )
    yield from (Finding("warn", tr("rules"), problem) for problem in dict.fromkeys(problems))
    room = room_for_rules(config, window)
    if cut := [line for group in (always, *([rule] for rule in scoped)) for line in cuts(group, room)]:
        fix = tr("Shorten them, give some a `paths` in .claude/rules, or raise instructions.rule_tokens.")
        yield Finding("warn", tr("rules"), "\n".join(cut), fix)


def _skills(config: Config, library: Library) -> Iterator[Finding]:
    skills = [skill for skill in library.skills.values() if skill.origin != "built-in"]
    if skills or library.commands:
        yield Finding(
            "ok",
            "skills",
            tr(
                "{skills} and {commands}",
                skills=plural("{n} skill", "{n} skills", len(skills)),
                commands=plural("{n} command", "{n} commands", len(library.commands)),
            ),
        )
    yield from (Finding("warn", tr("skills"), problem) for problem in library.problems)
    hidden = [(command, skill) for skill in skills if (command := library.commands.get(skill.name.lower()))]
    for weaker, item in (*library.replaced, *(pair for pair in hidden if pair[1].for_user)):
        if weaker.origin != "built-in" and weaker.document != item.document:
            text = tr(
                "{path} is not used, since {path2} has the same name.",
                path=_path(config, weaker.path),
                path2=_path(config, item.path),
            )
            yield Finding("warn", tr("skills"), text, tr("Rename one of them."))
    for skill in (skill for skill in skills if one_word(skill.path.parent.name).lower() != skill.name.lower()):
        text = tr(
            "{path} is called with /{lower}, and not by its folder's name.",
            path=_path(config, skill.path),
            lower=skill.name.lower(),
        )
        yield Finding("ok", tr("skills"), text)


def _agents(config: Config, found: AgentFiles) -> Iterator[Finding]:
    if found.agents:
        yield Finding("ok", tr("agents"), _names([agent.name for agent in found.agents.values()]))
    yield from (Finding("warn", tr("agents"), problem) for problem in found.problems)
    for agent in (agent for agent in found.agents.values() if agent.unused):
        text = f"{_path(config, agent.path)}: {_names(agent.unused)}"
        yield Finding(
            "warn", tr("unused"), text, tr("An agent file sets only a prompt, tools, a model and a limit of steps.")
        )


def _files(config: Config, opened: Collection[str]) -> Iterator[Finding]:
    """Report whole files that Jace has not opened."""
    home = config.origin.user_home
    claude = dict.fromkeys([home / ".claude", *(file.path.parent for file in _settings_files(config))])
    memory = f"projects/{re.sub('[^A-Za-z0-9]', '-', str(config.project))}/memory/MEMORY.md"
    places = [
        *((folder, _IN_PROJECT) for folder in config.project_folders),
        *((folder, (*_IN_CLAUDE, (marked("Claude Code's memory"), memory, _IMPORT))) for folder in claude),
        (home, _IN_HOME),
        *((folder, _ABOVE_PROJECT) for folder in config.project_folders[0].parents),
        *((folder, _IN_MANAGED) for folder in _MANAGED if folder.is_absolute()),
    ]
    known = set(opened)
    for folder, rows in places:
        for what, globs, fix in rows if entries(folder) else ():
            found = [path for glob in globs.split() for path in _matching(folder, glob)]
            if paths := [path for path in found if os.path.realpath(path) not in known]:
                known.update(map(os.path.realpath, paths))
                # A project's rules may not import from outside it.
                own = fix == _IMPORT and not folder.is_relative_to(config.project_folders[0])
                advice = tr(_IMPORT_AT_HOME if own else fix, override=OVERRIDE)
                yield Finding(
                    "warn", tr("unused"), tr("{what}: {paths}", what=tr(what), paths=_paths(config, paths)), advice
                )


def _matching(folder: Path, glob: str) -> list[Path]:
    try:
        return sorted(path for path in folder.glob(glob) if path.is_file() and path.stat().st_size)
    except OSError:
        return []


def _fields(config: Config, rules: list[Rule], library: Library) -> Iterator[Finding]:
    files = {item.path: item.unused for item in (*library.skills.values(), *library.commands.values())}
    files |= {config.root / rule.name: rule.unused for rule in rules}
    by_field = defaultdict(list)
    for path, fields in files.items():
        for field in (field for field in fields if field not in _DESCRIPTIVE):
            by_field[field].append(path)
    lines = {
        field: tr("The field {field} in {paths}", field=one_line(field, 40), paths=_paths(config, paths))
        for field, paths in by_field.items()
    }
    yield from (
        Finding("warn", tr("unused"), lines.pop(field), tr(fix)) for field, fix in _FOR_FIELDS.items() if field in lines
    )
    if lines:
        yield Finding(
            "warn", tr("unused"), "\n".join(lines.values()), tr("Where one matters, say it in the file's text.")
        )


def _settings(config: Config) -> Iterator[Finding]:
    """Report the settings that Jace does not use. It names keys and never values, which may be secrets."""
    with_hooks = {os.path.realpath(file.path) for file in _hook_files(config)}
    for file in _settings_files(config):
        try:
            used = {f"permissions.{rule.kind}" for rule in file.read()}
            data = _json(file.path)
        except SettingsError as error:
            if not any(each.path == file.path and each.problem for each in config.hook_files):
                yield Finding("warn", tr("settings"), error.local)
            continue
        if os.path.realpath(file.path) in with_hooks or (data.get("disableAllHooks") is True):
            used.add("hooks")
        if permissions := _table(data.get("permissions")):
            data = {key: value for key, value in data.items() if key != "permissions"}
            data |= {f"permissions.{key}": value for key, value in permissions.items()}
        keys = [key for key, value in data.items() if key not in (*used, *_DESCRIPTIVE) and value not in ([], {}, "")]
        where = _path(config, file.path)
        advised = [key for key in keys if key in _FOR_KEYS and data[key] is not False]
        for key in advised:
            yield Finding("warn", tr("unused"), f"{where}: {key}{_extent(data[key])}", tr(_FOR_KEYS[key]))
        if others := [one_line(key, 60) for key in keys if key not in _FOR_KEYS]:
            yield Finding(
                "warn", tr("unused"), f"{where}: {', '.join(others)}", tr("/config shows the settings that Jace has.")
            )


def _extent(value: object) -> str:
    if isinstance(value, list):
        return plural(" ({n} entry)", " ({n} entries)", len(value))
    return f" ({_names(value)})" if isinstance(value, dict) else ""


def _hook_files(config: Config) -> list[HookFile]:
    """The hook files that are in use, or would be once they are trusted."""
    written = written_hook_files(config.home, config.origin)
    tables = ((file, Table.of(replace(config, hook_files=(file,)))) for file in written)
    return [file for file, table in tables if table != Table()]


def _hooks(config: Config) -> Iterator[Finding]:
    trusted = {file.path for file in config.hook_files}
    for file in (file for file in _hook_files(config) if not file.problem):
        missing, where = [], _path(config, file.path)
        for event, groups in file.events.items():
            table = Table.of(replace(config, hook_files=(replace(file, events={event: groups}),)))
            if event not in EVENTS and table.problems and not table.entries:
                missing.append(event)
                continue
            for fault in table.faults:
                fix = tr("Correct it. Nothing runs while a guard is broken.")
                yield Finding("fail" if file.path in trusted else "warn", tr("hooks"), local(fault), fix)
            yield from (Finding("warn", tr("hooks"), problem) for problem in table.problems)
            if kinds := {entry.kind for entry in table.entries} - {"command"}:
                text = tr(
                    "{where}: Jace cannot run a {event} hook of the type {names}, so it asks you.",
                    where=where,
                    event=event,
                    names=_names(sorted(kinds)),
                )
                yield Finding("warn", tr("hooks"), text, tr("Write the hook as a command."))
        if missing:
            text = tr(
                "{where}: the hooks on {names}",
                where=where,
                names=", ".join(one_line(event, 40) for event in missing),
            )
            yield Finding(
                "warn",
                "unused",
                text,
                tr("Where one will do, use an event that Jace has: {events}.", events=", ".join(EVENTS)),
            )


def _servers(config: Config) -> Iterator[Finding]:
    for file in config.mcp_files:
        for name, entry in file.servers.items():
            if keys := [key for key in _table(entry) if key not in (*KEYS, *_DESCRIPTIVE)]:
                text = tr(
                    "{path}: {names} of the server {name}",
                    path=_path(config, file.path),
                    names=_names(keys),
                    name=one_line(name, 40),
                )
                yield Finding("warn", tr("unused"), text, tr("An entry may have {keys}.", keys=", ".join(KEYS)))
    path = config.origin.expand_user(config.origin.environ.get("CLAUDE_CONFIG_DIR") or "~") / ".claude.json"
    try:
        data = _json(path)
    except SettingsError as error:
        yield Finding(
            "warn", tr("unused"), tr("{error} Any MCP servers in it are not used.", error=error), tr(_SERVERS)
        )
        return
    projects = _table(data.get("projects"))
    tables = [data, *(_table(projects.get(folder.as_posix())) for folder in config.project_folders)]
    ours = configured(config)
    if names := [name for table in tables for name in _table(table.get("mcpServers")) if name not in ours]:
        yield Finding(
            "warn",
            "unused",
            tr("{path}: the MCP servers {names}", path=_path(config, path), names=_names(names)),
            tr(_SERVERS),
        )


def _settings_files(config: Config) -> Iterable[RuleFile]:
    return {os.path.realpath(it.path): it for it in rule_files(config) if it.path.suffix == ".json"}.values()


def _json(path: Path) -> Mapping[str, Any]:
    try:
        return _table(parse_typed_json(read_typed(path, missing_ok=True, any_size=True)))
    except json.JSONDecodeError as error:
        raise SettingsError(
            "{path}, line {lineno}: not valid JSON ({msg}).",
            path=path,
            lineno=error.lineno,
            msg=Message.detail(error.msg),
        ) from None


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _names(names: Iterable[str]) -> str:
    return local_some([one_line(name, 60) for name in dict.fromkeys(names)], _NAMED)


def _paths(config: Config, paths: Iterable[Path]) -> str:
    """List paths as text, naming a folder once for all the files in it."""
    shown = [Path(_path(config, path)) for path in paths]
    shared = (folder for folder in shown[0].parents if all(folder in path.parents for path in shown))
    if len(shown) == 1 or not (folder := next(shared, Path())).name:
        return local_some([path.as_posix() for path in shown], _NAMED)
    names = local_some([path.relative_to(folder).as_posix() for path in shown], _NAMED)
    return f"{folder.as_posix()}/ ({names})"


def _path(config: Config, path: Path) -> str:
    """A path as the user would type it."""
    path, home = Path(os.path.normpath(path)), config.origin.user_home
    if path.is_relative_to(config.project_folders[0]):
        return one_line(os.path.relpath(path, config.project_folders[-1]))
    return one_line(f"~/{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else str(path))
