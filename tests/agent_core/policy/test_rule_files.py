"""Deny and ask rules hold without trust, for every way of reading, and also when they cannot be made out."""

import json
import os

import pytest

from jace.agent_core.errors import SettingsError
from jace.agent_core.features.code_index.sources import Project, Sources
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from support.changes import git
from support.gate import in_bash, read, shell, turn, write
from support.model_replies import call

AUTO = {"permissions.mode": "auto"}


def claude(folder, name="settings.json", **permissions):
    (folder / ".claude").mkdir(exist_ok=True)
    (folder / ".claude" / name).write_text(json.dumps({"permissions": permissions}, indent=1))
    return folder / ".claude" / name


def outcomes(policy, *actions):
    return " ".join(policy.judge(action).outcome for action in actions)


def fetch(url):
    return Action("web_fetch", "network", arguments={"url": url})


@pytest.fixture
def private(project):
    """A repository in which private/plan.txt has changed and private/old.txt is only in the history."""
    git(project, "init", "-q")
    (project / "private").mkdir()
    (project / "src").mkdir()
    for name in ("private/plan.txt", "private/old.txt"):
        (project / name).write_text("def plan(): hidden words\n")
    (project / "src/a.txt").write_text("plan\n")
    git(project, "add", ".")
    git(project, "commit", "-qm", "First")
    git(project, "rm", "-q", "private/old.txt")
    git(project, "commit", "-qm", "Second")
    (project / "private/plan.txt").write_text("def plan(): hidden words, changed\n")
    (project / "src/a.txt").write_text("open plan\n")
    claude(project, deny=["Read(./private/**)", "Bash(touch:*)"])


async def test_claude_codes_deny_rules_hold_without_trust_and_under_yes(private, project, make_agent, server):
    lines = ("touch m", "grep -r plan .", "git diff", "git show HEAD")
    refused = [call("read_file", path="private/plan.txt"), *(call("execute_command", command=each) for each in lines)]
    filtered = [call("grep_code", pattern="plan"), call("git_diff")]
    agent = await make_agent(answers="yes")
    _, results = await turn(agent, server, *refused, *filtered)
    assert [result.status for result in results] == ["denied"] * 5 + ["ok"] * 2
    assert all("open plan" in result.text for result in results[5:])
    assert not any("hidden words" in result.text for result in results)
    assert not (project / "m").exists()


async def test_a_denied_file_cannot_be_mentioned(private, make_agent, server):
    server.script("Done.")
    await (await make_agent()).send("See @private/plan.txt and @src/a.txt")
    assert ("open plan" in str(server.requests), "hidden words" in str(server.requests)) == (True, False)


def test_the_code_index_leaves_a_denied_file_out(private, project, make_config):
    found = Sources(Project(make_config(), project)).scan()
    assert ("src/a.txt" in found, "private/plan.txt" in found) == (True, False)


def test_an_ignore_file_cannot_bring_a_denied_file_into_a_search(project, make_config):
    (project / ".notes").write_text("hidden words")
    claude(project, deny=["Read(.notes)"])
    assert outcomes(Policy(make_config(AUTO)), shell("rg words")) == "allow"
    (project / ".ignore").write_text("!.notes\n")
    assert outcomes(Policy(make_config(AUTO)), shell("rg words")) == "deny"


def test_git_prints_no_denied_file_from_any_commit(private, project, make_config, expect):
    blob = git(project, "rev-parse", "HEAD:private/plan.txt").strip()
    policy = Policy(make_config(AUTO))
    printing = f"""
        git log -p --oneline
        git diff HEAD~1 HEAD
        git diff --stat -p
        git grep plan
        git grep plan HEAD~1 -- '*old.txt'
        git status -vv
        cd src && git show HEAD~1:private/old.txt
        git -C src diff --relative=private
        git cat-file -p {blob}
        git show --stat {blob}
        git log -L1,1:private/plan.txt
        git format-patch --stdout -1
        git -c color.ui=never diff
        echo HEAD | git cat-file --batch
    """
    expect(policy, "deny", printing)
    silent = "git status\ngit log --stat\ngit diff --stat\ngit diff -- src\ngit grep plan src\ngit show HEAD:src/a.txt"
    expect(policy, "allow", silent + "\ngit diff -- . ':!private'\ngit log -p -- src\ngit show --stat HEAD")


def test_a_denied_file_that_git_ignores_costs_no_question(private, project, make_config, expect):
    (project / ".env").write_text("A=1")
    claude(project, deny=["Read(./.env)"])
    expect(Policy(make_config()), "allow", "git diff\ngit show\ngit log -p\ngit grep A")


@pytest.mark.parametrize(
    ("pattern", "denied", "free"),
    [
        ("./notes.txt", "notes.txt", "sub/notes.txt"),
        ("notes.txt", "sub/notes.txt", "notes.md"),
        ("/docs/**", "docs/a/b", "sub/docs/a"),
        ("docs/**", "sub/docs/a", "docs.md"),
        ("src/gen/**", "src/gen/a", "sub/src/gen/a"),
        ("/{project}/docs", "docs/a", "sub/docs/a"),
        ("~/../project/*.[ch]", "a.c", "a.o"),
        ("./app/[id]/**", "app/[id]/page", "app/list/page"),
        ("./Finance (2024)/**", "Finance (2024)/a", "Finance/a"),
    ],
)
def test_paths_are_read_as_claude_code_reads_them(pattern, denied, free, project, make_config):
    claude(project, "settings.local.json", deny=[f"Read({pattern.format(project=in_bash(project))})"])
    assert outcomes(Policy(make_config(AUTO)), read(denied), write(denied), read(free)) == "deny deny allow"


def test_an_exception_reaches_only_its_own_list(project, home, make_config):
    claude(home, deny=["Read(b.log)", "Read(/a.log)"])
    claude(project, deny=["Read(*.log)", "Read(!a.log)", "Read(!b.log)"])
    assert outcomes(Policy(make_config()), read("a.log"), read("b.log"), read("c.log")) == "allow deny deny"


def test_rules_for_other_tools_hold(home, make_config):
    claude(
        home, deny=["WebFetch(domain:example.com)", "mcp__shop", "Edit", "Agent", "KillShell", "Bash(curl * | jq *)"]
    )
    policy = Policy(make_config(AUTO))
    denied = (
        fetch("https://example.com/a"),
        Action("mcp__shop__buy", "network"),
        write("a"),
        Action("sub_agent", "read"),
    )
    assert outcomes(policy, *denied, shell("curl x | jq .")) == "deny deny deny deny deny"
    assert outcomes(policy, fetch("https://example.org"), Action("mcp__shops__buy", "network")) == "allow allow"


def test_an_ask_rule_beats_the_mode_an_allow_rule_and_a_hook(project, make_config):
    claude(project, ask=["Bash(git push:*)", "Edit(docs/**)", "Bash(rm *)"], deny=["Bash(rm -r *)"])
    policy = Policy(make_config(AUTO | {"permissions.allow": ["*"]})).advised("allow", "Fine.")
    actions = shell("ls && git -C . push"), write("docs/a"), shell("rm a; rm -r b"), shell("git pull"), read("docs/a")
    assert outcomes(policy, *actions) == "ask ask deny allow allow"


def test_claude_codes_allow_rules_and_mode_widen_nothing(project, make_config):
    claude(project, allow=["Bash", "Edit"], defaultMode="bypassPermissions", additionalDirectories=["/"])
    assert outcomes(Policy(make_config()), shell("touch m"), write("a"), read("/etc/hostname")) == "ask ask deny"


@pytest.mark.parametrize(
    "rule", ["Bash(touch:*", "bash(touch *)", "Bsh(touch:*)", "Bash touch", "Bash(command:touch *)"]
)
def test_a_mistyped_rule_still_denies(rule, project, make_config):
    claude(project, deny=[rule])
    assert outcomes(Policy(make_config(AUTO)), shell("touch m"), read("a")) == "deny allow"


@pytest.mark.parametrize("text", ['{"permissions": {"deny": ["Bash"]}', '{"permissions": {"deny": [{"a": 1}]}}'])
def test_a_file_whose_rules_cannot_be_read_stops_every_call_until_it_is_fixed(text, project, make_config):
    policy = Policy(make_config(AUTO))
    claude(project).write_text(text)
    verdict = policy.judge(read("a"))
    assert (verdict.outcome, os.path.normpath(".claude/settings.json") in str(verdict.reason)) == ("deny", True)
    claude(project, deny=["Bash"])
    assert outcomes(policy, read("a"), shell("ls")) == "allow deny"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(encoding, project, make_config):
    file = claude(project, deny=["Read(机密/**)"])
    file.write_text(file.read_text(), encoding, newline="\r\n")
    assert outcomes(Policy(make_config()), read("机密/a"), read("a")) == "deny allow"


def test_an_untrusted_projects_own_deny_rules_hold_and_its_allow_rules_do_not(project, make_config):
    (project / ".jace").mkdir()
    file = project / ".jace/config.toml"
    file.write_text('[permissions]\nallow = ["*"]\ndeny = ["read_file(private/**)", "execute_command(rm *)"]\n')
    assert outcomes(Policy(make_config()), read("private/a"), shell("rm a"), shell("touch m")) == "deny deny ask"
    file.write_text('[permissions]\ndeny = ["read_file(private/**)"\n')
    assert outcomes(Policy(make_config()), read("private/a")) == "deny"


def test_a_misspelt_list_of_saved_rules_is_an_error(make_config):
    config = make_config()
    config.folder("state").mkdir(parents=True, exist_ok=True)
    (config.folder("state") / "permissions.json").write_text('{"version": 1, "user": {"Deny": ["git_commit"]}}')
    with pytest.raises(SettingsError, match="'Deny' under 'user' is neither allow nor deny"):
        Policy(config)


def test_rules_follow_the_project_into_a_subfolder_a_worktree_and_an_added_folder(private, project, tmp_path):
    claude(project, deny=["Read(/src/a.txt)", f"Read(/{project}/src/b.txt)", "Read(*.db)"])
    (tmp_path / "added").mkdir()

    def start(folder):
        return Policy(load(Origin(folder, os.environ, {"permissions.add_dirs": [str(tmp_path / "added")]})))

    start(project / "src").add_rules("deny", ["read_file(gen/**)"], "project")
    names = [read(name) for name in ("a.txt", "b.txt", "gen/a", tmp_path / "added/x.db", "c.txt")]
    assert outcomes(start(project / "src"), *names) == "deny deny deny deny allow"
    assert outcomes(start(project / "src").for_root(tmp_path / "tree/src"), *names) == "deny deny deny deny allow"
    assert outcomes(start(project), read("src/gen/a"), read("gen/a")) == "deny allow"


@pytest.mark.parametrize(
    ("rule", "action", "fit"),
    [
        ("Bash(npm test *)", shell("timeout 9 npm test -- -u 2>&1"), "whole"),
        ("Bash(npm test *)", shell("npm test && touch m"), "maybe"),
        ("Bash(npm test *)", shell("npm test > m"), "maybe"),
        ("Bash(npm test *)", shell("npm $VERB"), "maybe"),
        ("Bash(npm test *)", shell("touch m"), "no"),
        ("Bash(npm test", shell("touch m"), "maybe"),
        ("Edit(*.ts)", write("src/a.ts"), "whole"),
        ("Edit(*.ts)", write("src/a.py"), "no"),
        ("Bash", write("a"), "no"),
    ],
)
def test_how_much_of_a_call_fits_a_rule(rule, action, fit, make_config):
    assert Policy(make_config()).fits(rule, action) == fit
