"""What `jace doctor` says of other agents' files."""

import json
import os

import pytest

from jace.agent_core.features.other_agents.doctor import unused
from support.model_server import Say, call
from support.runs import jace
from support.tool_calls import lay_out

HOOK = [{"hooks": [{"type": "command", "command": "true"}]}]
SKILL = "---\ndescription: Does it\n{}\n---\nBody"


@pytest.fixture
def warnings(make_config):
    def listed(flags=None):
        findings = unused(make_config(flags), None)
        return "\n".join(f"{each.text} Fix: {each.fix}" for each in findings if each.state != "ok")

    return listed


def settings(**keys):
    return {".claude/settings.json": json.dumps(keys)}


def test_nothing_is_said_of_what_is_in_use(warnings, home, project):
    lay_out(home, {".claude/CLAUDE.md": "U", ".claude/rules/a.md": "A"} | settings(hooks={"Stop": HOOK}, env={}))
    lay_out(project, {"AGENTS.md": "@GEMINI.md", "GEMINI.md": "G", "CLAUDE.md": "C", ".claude/commands/c.md": "C"})
    lay_out(project, {".claude/rules/a.md": "---\npaths: a/*\n---\nA"})
    lay_out(project, {".claude/skills/s/SKILL.md": SKILL.format("arguments: a\nlicense: MIT\nuser-invocable: no")})
    lay_out(project, settings(permissions={"deny": ["Bash(rm *)"], "ask": ["Edit"]}, hooks={"PreToolUse": HOOK}))
    assert warnings() == ""


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({".claude/agents/a.md": SKILL.format("memory: user")}, ".claude/agents/a.md: memory Fix: An agent file"),
        ({".claude/output-styles/a.md": "A"}, "Output styles: .claude/output-styles/a.md"),
        ({"GEMINI.md": "G", ".cursorrules": "C"}, "rules: GEMINI.md, .cursorrules Fix: To use a file, import"),
        ({"AGENTS.override.md": "O", "CLAUDE.md": "C"}, "CLAUDE.md Fix: AGENTS.override.md replaces"),
        ({"../CLAUDE.md": "C"}, "Rules above the project"),
        (settings(permissions={"allow": ["Edit"]}), "settings.json: permissions.allow (1 entry) Fix: Jace asks"),
        (settings(model="opus"), "settings.json: model Fix: Choose"),
        (settings(enabledPlugins={"a@b": True}), "enabledPlugins (a@b)"),
        (settings(somethingNew=False), "settings.json: somethingNew"),
        (settings(hooks={"Notification": HOOK, "Stop": HOOK}), "the hooks on Notification Fix"),
        (settings(hooks={"Stop": [{"hooks": [{"type": "prompt"}]}]}), "A Stop hook has the type prompt"),
        (settings(hooks={"PreToolUse": [{"hooks": [{"type": "http"}]}]}), "a PreToolUse hook of the type http"),
        ({".claude/settings.json": '{"deny": [\n}'}, "line 2: not valid JSON"),
        ({".claude/skills/s/SKILL.md": SKILL.format("hooks:\n  Stop: x")}, "hooks in .claude/skills/s/SKILL.md"),
        ({".claude/commands/c.md": SKILL.format("brand_new: x")}, "brand-new in .claude/commands/c.md"),
        ({".claude/skills/s/SKILL.md": "Body"}, "needs front matter"),
        ({".claude/skills/s/SKILL.md": SKILL.format(""), ".claude/commands/s.md": "C"}, "commands/s.md is not used"),
        ({".claude/rules/a.md": "---\nglobs: a/*\n---\nA"}, "Call the field paths"),
        ({"CLAUDE.md": "word " * 30_000}, "The middle of CLAUDE.md is left out"),
    ],
)
def test_what_is_not_used_is_named_with_its_file(make_config, project, files, said):
    lay_out(project, files)
    config = make_config()
    lines = [f"{each.text} Fix: {each.fix}" for each in unused(config, None)]
    assert said in "\n".join([*lines, *(str(file.problem) for file in config.hook_files)]).replace(os.sep, "/")


def test_what_a_setting_switches_off_is_named_too(warnings, home):
    lay_out(home, {".claude/rules/a.md": "A", ".claude/commands/c.md": "C"} | settings(hooks={"Stop": HOOK}))
    text = warnings({f"{section}.other_agents": False for section in ("instructions", "skills", "hooks")})
    assert all(part in text for part in ("~/.claude/rules/a.md", "~/.claude/commands/c.md", "settings.json: hooks"))


def test_the_doctor_names_servers_and_variables_and_shows_no_value(server, home, project):
    entry = {"command": "HIDDEN", "env": {"KEY": "HIDDEN"}}
    projects = {str(project): {"mcpServers": {"local": entry}}, "/other": {"mcpServers": {"HIDDEN": entry}}}
    lay_out(home, {".claude.json": json.dumps({"mcpServers": {"mine": entry}, "projects": projects})})
    lay_out(home, settings(env={"TOKEN\x1b[2J": "HIDDEN"}, permissions={"allow": ["Bash(login HIDDEN)"]}, x="HIDDEN"))
    server.script(Say(calls=[call("ping", word="ready")]))
    ran = jace(project, "doctor")
    assert ran.returncode == 0 and "~/.claude.json: the MCP servers mine, local" in ran.stdout
    assert "env (TOKEN" in ran.stdout and "HIDDEN" not in ran.stdout and "\x1b" not in ran.stdout
