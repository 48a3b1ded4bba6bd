"""Past a limit comes a refusal that names it. Where a size is huge, work that grew as its square would time out."""

from pathlib import Path

import pytest

from jace.agent_core.errors import SettingsError
from jace.agent_core.mentions.syntax import find_mentions
from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.skills.front_matter import parse
from support.gate import shell
from support.model_server import Say, call
from support.runs import results


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.fixture
def save(home):
    def write(name, text):
        (path := home / ".jace" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write


@pytest.mark.parametrize("depth", [101, 700, 100_000])
async def test_deep_arguments_go_back_to_the_model_and_the_session_still_resumes(make_agent, server, depth):
    server.script(Say(calls=[call("read_file", raw=nested(depth))]), "Sorry.", "Again.")
    async with await make_agent() as agent:
        await agent.send("Go.")
    assert (await (await make_agent(resume="latest")).send("More.")).status == "success"
    assert "100 levels" in results(server.requests[-1])[0]


@pytest.mark.parametrize("depth", [101, 700, 100_000])
def test_deep_json_in_a_file_is_refused_by_name(make_config, save, depth):
    save("mcp.json", f'{{"mcpServers": {nested(depth)}}}')
    save("hooks.json", nested(depth))
    save("state/permissions.json", f'{{"version": 1, "user": {nested(depth)}}}')
    config = make_config()
    assert ["100 levels" in file.problem for file in (*config.mcp_files, *config.hook_files) if file.problem] == [
        True,
        True,
    ]
    with pytest.raises(SettingsError, match=r"permissions\.json.*100 levels"):
        Policy(config)


REFUSED = {
    "too deeply nested": "[models.m.extra" + ".a" * 900 + "]",
    "too long or too deeply": "a = " + "[" * 100_000,
    "over 5 MB": "#" * 5_000_001,
    "line 10002: limits.max_step ": "".join(f"[models.m{n}]\nvision = true\n" for n in range(5000))
    + "[limits]\nmax_step = 1",
    "line 10004: permissions.mod ": "[permissions]\nallow = [\n" + '"read_file",\n' * 10_000 + "]\nmod = 1",
}


@pytest.mark.parametrize("problem", REFUSED)
def test_huge_or_deep_settings_are_refused_with_the_cause(make_config, save, problem):
    save("config.toml", REFUSED[problem])
    with pytest.raises(SettingsError, match=problem):
        make_config()


@pytest.mark.parametrize("filler", [" ", "\r"])
def test_a_huge_run_of_blanks_is_read(save, filler):
    assert len(read_typed(save("AGENTS.md", f"中{filler * 500_000}x"))) == 500_002


@pytest.mark.parametrize("kind", ["brackets", "aliases", "escape"])
def test_front_matter_that_yaml_would_choke_on_is_taken_as_written(kind):
    value = {
        "brackets": "[" * 100_000 + "]",
        "aliases": f"[&a [{'x,' * 999}], &b [{'*a,' * 999}], {'*b,' * 999}]",
        "escape": r'"\UFFFFFFFF"',
    }[kind]
    assert parse(f"---\nname: {value}\n---", Path("SKILL.md")).fields == {"name": value}


def test_a_flood_of_open_quotes_holds_no_mention():
    assert list(find_mentions(" @“" * 300_000)) == []


def test_a_flood_of_braces_is_judged(make_config):
    assert Policy(make_config()).judge(shell("touch " + "{," * 5_000)).outcome == "ask"


def test_a_command_line_over_the_limit_is_refused_unread(make_config):
    assert "too long" in Policy(make_config()).judge(shell("ls;" * 1_000_000)).reason
