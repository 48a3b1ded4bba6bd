"""Past a limit comes a refusal that names it. Where a size is huge, work that grew as its square would time out."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jace.agent_core.context.front_matter import parse
from jace.agent_core.errors import SettingsError
from jace.agent_core.llm.connection import EventStream
from jace.agent_core.policy.path_guard import Place
from jace.agent_core.policy.policy import Policy
from jace.agent_core.policy.rules import parse_rule
from jace.agent_core.settings.expand import expand
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text.mentions import find_mentions
from jace.agent_core.workspace.edits import edit
from jace.agent_core.workspace.globs import IgnoreRules, matcher
from support.gate import read, shell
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
    assert ["100 levels" in str(file.problem) for file in (*config.mcp_files, *config.hook_files) if file.problem] == [
        True,
        True,
    ]
    with pytest.raises(SettingsError, match=r"permissions\.json.*100 levels"):
        Policy(config)


REFUSED = {
    "too deeply nested": "[models.m.extra" + ".a" * 900 + "]",
    "too long or too deeply": "a = " + "[" * 100_000,
    "over 5 MB": "#" * 5_000_001,
    "models.m19.platform is missing.*\nThere may be more": "".join(f'[models.m{n}]\nid = "m"\n' for n in range(2000)),
    "line 1: model is over 5 MB once": 'model = "' + "${LONG}" * 1000 + '"',
    "line 10002: limits.max_step ": "".join(f"[models.m{n}]\nvision = true\n" for n in range(5000))
    + "[limits]\nmax_step = 1",
    "line 10004: permissions.mod ": "[permissions]\nallow = [\n" + '"read_file",\n' * 10_000 + "]\nmod = 1",
}


@pytest.mark.parametrize("problem", REFUSED)
def test_huge_or_deep_settings_are_refused_with_the_cause(make_config, save, problem):
    save("config.toml", REFUSED[problem])
    with pytest.raises(SettingsError, match=problem):
        make_config(LONG="x" * 10_000)


def test_defaults_nest_to_any_depth_and_an_unclosed_one_stays_as_written():
    opened = "${a:-" * 30_000
    assert expand(opened, {}) == opened
    assert expand(f"{opened}x{'}' * 30_000}", {}) == "x"
    assert expand("${a:-${b:-${c:-x}}}!", {"a": "A"}) == "A!"


@pytest.mark.parametrize("lines", ["A=${A}${A}\n" * 60, "A=${A}${A}\n" * 20 + "B=${A}\n" * 10_000], ids=["one", "all"])
def test_an_env_file_that_grows_past_the_limit_is_skipped(make_config, home, lines):
    (home / ".env").write_text(f"A=x\n{lines}")
    assert "A" not in make_config().variables


def test_an_event_of_very_many_lines_is_read():
    data = b"data: [\n" + b"data: 1,\n" * 100_000 + b"data: 1]\n\ndata: [DONE]\n"
    assert list(EventStream().add(data)) == [[1] * 100_001]


@pytest.mark.parametrize("piece", ["*a", "**a", "**/", "*/**/"])
def test_a_path_rule_with_many_stars_is_applied(make_config, piece):
    policy = Policy(make_config({"permissions.deny": [f"read_file({piece * 20}*b)"]}))
    path = "/".join(["a" * 60] * 40)
    assert [policy.judge(read(name)).outcome for name in (path, f"{path}b")] == ["allow", "deny"]


def _names(letters):
    return st.lists(st.text(letters, min_size=1, max_size=4), min_size=1, max_size=4)


@given(_names("ab*?"), _names("ab"))
def test_a_path_rule_matches_as_its_names_do_one_by_one(globs, names):
    globs = ["*" if "**" in glob else glob for glob in (*globs, "*")]
    names, root = [*names, "a"], Path("/nowhere")
    rule = parse_rule(f"read_file({'/'.join(globs)})", "allow", "session", "a test")
    expected = len(globs) == len(names) and all(map(fnmatchcase, names, globs))
    assert rule.matches_path(Place(*[root.joinpath(*names)] * 2), root) == expected


@pytest.mark.parametrize("pattern", ["[" * 100_000, "{" + "," * 50_000], ids=["brackets", "commas"])
def test_a_glob_that_never_closes_matches_nothing(pattern):
    assert not matcher(pattern)(["a"])
    assert not IgnoreRules(pattern).ignores(["a"], folder=False)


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


def test_a_long_edit_is_placed_among_very_many_equal_lines():
    old = "a\n" * 10_000
    assert edit("  a\n" * 200_000 + "  b", f"{old}b", f"{old}c", False, "f").text.endswith("  a\n  c")


def test_a_flood_of_open_quotes_holds_no_mention():
    assert list(find_mentions(" @“" * 300_000)) == []


FLOODS = {
    "braces": "touch " + "{," * 5_000,
    "commas": "touch $a{" + "," * 100_000,
    "brackets": "ls " + "[" * 30_000,
    "folders": "ls " + "*/" * 1_000,
    "stars": "chmod +x a" + "/*" * 10_000 + "x",
    "letters": "bash -" + "cs" * 50_000 + "1",
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_in_one_word_is_judged(make_config, flood):
    line = FLOODS[flood][: 8_000 if os.name == "nt" else None]  # Windows refuses a longer one unread.
    assert Policy(make_config()).judge(shell(line)).outcome == "ask"


def test_a_command_line_over_the_limit_is_refused_unread(make_config):
    assert "too long" in str(Policy(make_config()).judge(shell("ls;" * 1_000_000)).reason)
