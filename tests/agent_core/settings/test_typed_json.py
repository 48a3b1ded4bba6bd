"""Comments and trailing commas in the JSON files that people type."""

import json

import pytest

from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.errors import SettingsError
from jace.agent_core.policy.rule_set import rule_files
from jace.agent_core.settings.typed_file import parse_typed_json
from support.mcp_setup import PATIENT, called, scripted
from support.tool_calls import lay_out

GUARDS = """{
  /* Ours,
     not theirs. */
  "permissions": {"deny": ["Bash(touch *)",],},
  "hooks": {"PreToolUse": [{"hooks": [{"command": "echo http://a /* b */ ,]"},]},], // more to come
  },
}"""


def rules(config):
    return [rule.written for file in rule_files(config) for rule in file.read()]


async def test_the_servers_of_a_file_with_comments_start(make_agent, server, project):
    lay_out(project, {".mcp.json": f'// Ours\n{{"mcpServers": {{"a": {json.dumps(scripted())}, // one\n}},}}'})
    agent = await make_agent(PATIENT, answers="yes")
    await run_command(agent, "/trust grant")
    assert "hello" in await called(agent, server, text="hello")


def test_hooks_and_deny_rules_hold_in_a_file_with_comments(make_config, home):
    lay_out(home, {".claude/settings.json": GUARDS, ".jace/hooks.json": "// None yet."})
    (file,) = (config := make_config()).hook_files
    assert file.events == {"PreToolUse": [{"hooks": [{"command": "echo http://a /* b */ ,]"}]}]}
    assert rules(config) == ["Bash(touch *)"]


def test_a_repeated_key_is_refused_in_a_file_of_guards(make_config, home):
    lay_out(home, {".claude/settings.json": GUARDS.replace("// more to come", '\n"PreToolUse": []')})
    assert 'line 6: "PreToolUse" is there twice' in str(make_config().hook_files[0].problem)
    lay_out(home, {".claude/settings.json": GUARDS.replace("],},", '], "deny": []},')})
    with pytest.raises(SettingsError, match='"deny" is there twice'):
        rules(make_config())


@pytest.mark.parametrize(
    ("text", "line", "column"),
    [
        ('/* 中文\n注释 */\n{"名": 1 "b": 2}', 3, 9),
        ('// a\n{"matcher": "\\w+"}', 2, 14),
        ('{"a": 1\n\n', 1, 8),
        ('{"a": 1}\n/* open', 2, 8),
    ],
)
def test_a_mistake_is_named_with_its_place(text, line, column):
    with pytest.raises(json.JSONDecodeError) as caught:
        parse_typed_json(text)
    assert (caught.value.lineno, caught.value.colno) == (line, column)
