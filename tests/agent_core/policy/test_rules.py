import json
import subprocess
import sys

import pytest

from jace.agent_core.errors import SettingsError
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from support.gate import read, shell, write

COMMIT = Action("git_commit", "commit", arguments={"message": "Fix"})
REVERT = Action("revert_turn", "write")
FETCH = Action("web_fetch", "network", arguments={"url": "https://example.invalid/a"})


@pytest.fixture
def saved(home):
    (home / ".jace/state").mkdir(parents=True)
    return home / ".jace/state/permissions.json"


@pytest.mark.parametrize(
    ("action", "risk", "by_mode"),
    [
        (read("notes.txt"), "safe", "allow allow allow allow"),
        (shell("ls"), "safe", "allow allow allow allow"),
        (write("notes.txt"), "medium", "ask allow allow deny"),
        (write("../outside/x"), "medium", "ask allow allow deny"),
        (shell("make"), "medium", "ask ask allow deny"),
        (shell("git push -f"), "high", "ask ask allow deny"),
        (REVERT, "medium", "ask ask allow deny"),
        (FETCH, "medium", "ask ask allow ask"),
        (COMMIT, "medium", "ask ask ask deny"),
        (shell("git commit -m x"), "medium", "ask ask ask deny"),
    ],
)
def test_each_mode_lets_its_own_kinds_of_call_run(make_policy, action, risk, by_mode):
    policy = make_policy(add_dirs=["../outside"])
    for mode, outcome in zip(["ask", "edits", "auto", "read-only"], by_mode.split(), strict=True):
        policy.mode = mode
        assert (mode, policy.judge(action).outcome, policy.judge(action).risk) == (mode, outcome, risk)


def test_edits_ask_when_snapshots_are_off_because_they_could_not_be_undone(make_config):
    policy = Policy(make_config({"permissions.mode": "edits", "snapshots.enabled": False}))
    assert policy.judge(write("a")).outcome == "ask"


@pytest.mark.parametrize(
    ("settings", "tool", "command"),
    [
        ({"allow": ["execute_command", "edit_file(**)"]}, "ask", "ask"),
        ({"allow": ["git_commit"]}, "allow", "ask"),
        ({"allow": ["git_commit"], "mode": "auto"}, "allow", "allow"),
        ({"allow": ["execute_command(git *)"]}, "ask", "allow"),
        ({"allow": ["execute_command(git *)"], "deny": ["git_commit"]}, "deny", "deny"),
    ],
)
def test_committing_takes_a_rule_about_git(make_policy, settings, tool, command):
    policy = make_policy(**settings)
    assert policy.judge(COMMIT).outcome == tool
    assert policy.judge(shell("git add . && git -c user.name=A commit -m x")).outcome == command


def test_a_path_rule_covers_both_ways_to_write_and_no_other_folder(make_policy, project):
    policy = make_policy(allow=["edit_file(src/**)"], deny=["write_file(*.lock)"])
    (project / "src/link").symlink_to("../notes.txt")
    expected = {"src/a.py": "allow", "src/x/y.py": "allow", "src/../notes.txt": "ask", "src2/a": "ask"}
    expected |= {"src/link": "ask", "src/deep/uv.lock": "deny"}
    for tool in ("edit_file", "write_file"):
        assert {path: policy.judge(write(path, tool)).outcome for path in expected} == expected


def test_a_rule_for_a_site_does_not_cover_one_whose_name_starts_alike(make_policy):
    policy = make_policy()
    policy.add_rules("allow", policy.judge(FETCH).rules, "session")
    urls = ["https://example.invalid", "https://EXAMPLE.invalid/b?c", "https://example.invalid.other.invalid/"]
    verdicts = [policy.judge(Action("web_fetch", "network", arguments={"url": url})) for url in urls]
    assert [verdict.outcome for verdict in verdicts] == ["allow", "allow", "ask"]


@pytest.mark.parametrize(
    ("rule", "fix"),
    [
        ("execute_command(git *", "such as"),
        ("git status", "such as"),
        ("edit_file()", "Put a pattern"),
        ("Bash(ls)", "Did you mean execute_command"),
        ("write_files", "Did you mean write_file"),
        ("execute_command(git:*)", "git \\*"),
        ("execute_command(cd * && ls)", "one rule for each"),
    ],
)
def test_a_bad_rule_names_its_source_and_the_fix(make_policy, rule, fix):
    with pytest.raises(SettingsError, match=f"from --deny is not valid.*{fix}"):
        make_policy(deny=[rule])


def test_saved_rules_reach_as_far_as_their_scope_and_stay_out_of_the_project(make_policy, project, home, tmp_path):
    first, running = make_policy(), make_policy()
    for scope in ("session", "project", "user"):
        first.add_rules("allow", [f"execute_command({scope} *)"], scope)
    elsewhere = Policy(load(Origin(tmp_path / "outside", {"HOME": str(home)})))
    assert [rule.scope for rule in running.rules()] == ["project", "user"]
    assert [rule.scope for rule in elsewhere.rules()] == ["user"]
    assert not (project / ".jace").exists()
    elsewhere.forget(elsewhere.rules()[0])
    assert [running.judge(shell(line)).outcome for line in ("project", "user")] == ["allow", "ask"]


def test_ten_processes_that_each_save_a_rule_lose_none(make_policy, project):
    script = """
import os, pathlib
from jace.agent_core.policy.policy import Policy
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
policy = Policy(load(Origin(pathlib.Path.cwd(), dict(os.environ))))
for number in range(10):
    if os.fork() == 0:
        policy.add_rules("allow", [f"execute_command(tool{number} *)"], "project")
        os._exit(0)
assert [os.wait()[1] for _ in range(10)] == [0] * 10
"""
    subprocess.run([sys.executable, "-c", script], cwd=project, check=True)
    assert sorted(rule.pattern for rule in make_policy().rules()) == [f"tool{number} *" for number in range(10)]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"version": 1,\n"user": {"deny": ["write_file",]}}', "line 2"),
        ('{"version": 1, "user": {"deny": "write_file"}}', "not a list"),
        ('{"version": 2}', "Upgrade Jace"),
    ],
)
def test_a_damaged_or_newer_file_of_rules_is_reported_and_never_overwritten(make_policy, saved, text, problem):
    policy = make_policy()
    saved.write_text(text)
    for attempt in (make_policy, lambda: policy.add_rules("allow", ["edit_file"], "user")):
        with pytest.raises(SettingsError, match=problem):
            attempt()
    assert saved.read_text() == text


def test_rules_saved_in_version_1_are_read(make_policy, saved, project):
    tables = {"user": {"deny": ["write_file"]}, f"project:{project}": {"allow": ["execute_command(make *)"]}}
    saved.write_text(json.dumps({"version": 1, **tables}))
    assert [make_policy().judge(action).outcome for action in (write("a"), shell("make"))] == ["deny", "allow"]


def test_other_settings_keep_what_the_user_chose_in_the_session(make_policy, make_config, project):
    policy = make_policy(allow=["git_commit"])
    worktree = policy.for_root(project / "sub")
    policy.add_rules("deny", ["web_fetch"], "session")
    folder = policy.add_dir("../outside")
    policy.reconfigure(make_config({"permissions.mode": "edits"}))
    assert policy.mode == "edits"
    policy.mode = "read-only"
    policy.reconfigure(make_config({"permissions.mode": "auto", "permissions.deny": ["write_file"]}))
    for each in (policy, worktree):
        assert (each.mode, each.folders[1:]) == ("read-only", (folder,))
        assert [rule.text for rule in each.rules()] == ["write_file", "web_fetch"]
    assert worktree.judge(read("../notes.txt")).outcome == "deny"
