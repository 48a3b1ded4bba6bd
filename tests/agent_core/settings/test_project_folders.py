"""Which folder is the project, and how the files of the folders above the working folder apply."""

import os
import shlex
import sys

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load
from jace.agent_core.settings.trust import decide
from support.changes import git, turn, write
from support.gate import read
from support.mcp_setup import PATIENT, called, scripted, write_servers
from support.runs import said


def lay_out(top, files):
    """A name that ends in a slash is a folder."""
    for name, text in (files if isinstance(files, dict) else dict.fromkeys(files, "")).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).mkdir(exist_ok=True) if name.endswith("/") else (top / name).write_text(text)


def config_in(folder, trust=False, flags=None):
    return load(Origin(folder, dict(os.environ), flags or {}, trust=trust))


def agree(config):
    for consent in config.pending:
        decide(config, consent, True)
    return load(config.origin)


@pytest.fixture
def pkg(project):
    lay_out(project, [".git/", "pkg/"])
    return project / "pkg"


@pytest.mark.parametrize(
    ("marks", "top", "outermost"),
    [
        ([], "a/b/c", "a/b/c"),
        (["a/.git/"], "a", "a"),
        (["a/.jace/"], "a", "a"),
        (["a/.git/", "a/b/.jace/"], "a", "a"),
        (["a/.git/", "a/b/.git"], "a/b", "a"),
        (["a/.jace/", "a/b/.git/"], "a/b", "a"),
        (["a/.jace/state/"], "a/b/c", "a/b/c"),
        ([".git/", ".jace/"], "a/b/c", "a/b/c"),
    ],
    ids=["none", "repository", "settings", "package", "submodule", "workspace", "a home", "dotfiles"],
)
def test_the_project_is_the_nearest_repository_and_outer_folders_still_count(home, marks, top, outermost):
    lay_out(home := home.resolve(), [*marks, "a/b/c/"])
    config = config_in(home / "a/b/c")
    assert (config.project, config.project_folders[0], config.root) == (home / top, home / outermost, home / "a/b/c")


def test_a_repository_in_a_folder_that_everyone_may_write_is_no_project(project, pkg):
    project.chmod(0o1777)
    assert config_in(pkg).project_folders == (pkg,)


def test_the_tops_files_apply_under_the_subfolders_and_one_answer_serves_both(project, pkg):
    files = {
        ".jace/config.toml": "[limits]\nrepeats = 7\nmalformed = 7\n[permissions]\nadd_dirs = ['lib']",
        ".env": "JACE_LIMITS__CONTINUATIONS=7",
        ".jace/prompts/personality.md": "Be terse.",
        "pkg/.jace/config.toml": "[limits]\nmalformed = 8",
        "lib/": "",
    }
    lay_out(project, files)
    assert (config_in(pkg).settings.limits.repeats, len(config_in(pkg).pending)) == (3, 4)
    agree(config_in(project))
    assert [consent.path for consent in config_in(pkg).pending] == [pkg / ".jace/config.toml"]
    config = agree(config_in(pkg))
    limits = config.settings.limits
    assert (limits.repeats, limits.malformed, limits.continuations) == (7, 8, 7)
    assert [file.text for file in config.prompt_files] == ["Be terse."]
    assert Agent(config).policy.folders == (pkg, project / "lib")


def test_the_tops_deny_pattern_means_the_same_files(project, pkg):
    lay_out(project, {".jace/config.toml": "permissions.deny = ['read_file(pkg/private/**)', 'read_file(src/**)']"})
    policy = Agent(config_in(pkg)).policy
    assert [policy.judge(read(path)).outcome for path in ("private/a", "src/a", "pkg/private/a")] == [
        "deny",
        "allow",
        "allow",
    ]


def test_a_nested_repository_and_a_worktree_get_saved_refusals_and_no_allow_rule(project, tmp_path):
    git(project, "init")
    git(project, "commit", "--allow-empty", "-m", "First")
    git(project, "worktree", "add", tmp_path / "linked")
    lay_out(project, ["vendor/.git/", "pkg/"])
    policy = Agent(config_in(project)).policy
    policy.add_rules("deny", ["execute_command(touch *)"], "project")
    policy.add_rules("allow", ["execute_command(make)"], "project")

    def kinds(folder):
        return sorted(rule.kind for rule in Agent(config_in(folder)).policy.rules())

    assert kinds(project / "pkg") == ["allow", "deny"]
    assert kinds(project / "vendor") == kinds(tmp_path / "linked") == ["deny"]


async def test_the_tops_server_skill_and_formatter_work_in_a_subfolder(project, pkg, server):
    entry = scripted()
    (project / "server.py").symlink_to(entry["args"][1])
    write_servers(project / ".mcp.json", a={**entry, "args": ["-S", "server.py", entry["args"][2]]})
    command = f"{shlex.quote(sys.executable)} -S shout.py"
    files = {
        "shout.py": "import sys; text = open(sys.argv[1]).read(); open(sys.argv[1], 'w').write(text.upper())",
        ".jace/config.toml": f'[tools.formatters]\n"pkg/*.txt" = "{command}"\n"docs/*.md" = "{command}"',
        ".jace/skills/ship/SKILL.md": "---\nname: ship\ndescription: Ships the goods.\n---\nShip.",
        "pkg/docs/": "",
    }
    lay_out(project, files)
    async with Agent(config_in(pkg, trust=True, flags=PATIENT), answers="yes") as agent:
        assert "from above" in await called(agent, server, text="from above")
        await turn(agent, server, write("a.txt", "quiet\n"), write("docs/b.md", "quiet\n"))
    assert "Ships the goods." in said(server.requests[0])
    assert ((pkg / "a.txt").read_text(), (pkg / "docs/b.md").read_text()) == ("QUIET\n", "quiet\n")


async def test_trust_takes_the_path_of_a_file_above(project, pkg):
    lay_out(project, {".env": "JACE_LIMITS__REPEATS=7", "pkg/.env": "JACE_LIMITS__REPEATS=8"})
    async with Agent(config_in(pkg)) as agent:
        await run_command(agent, "/trust grant ../.env")
        assert agent.config.settings.limits.repeats == 7


GUARDS = {
    ".jace/config.toml": "permissions.deny = ['web_fetch']\npermissions.mode = 'read-only'\n"
    "commands.sandbox = true\nlimits.max_cost = 2\npermissions.allow = ['{}']\n",
    ".env": "JACE_PERMISSIONS__DENY=web_fetch\nJACE_PERMISSIONS__MODE=read-only\n"
    "JACE_COMMANDS__SANDBOX=true\nJACE_LIMITS__MAX_COST=2\nJACE_PERMISSIONS__ALLOW={}\n",
}


@pytest.mark.parametrize("name", GUARDS)
def test_a_file_that_changes_after_it_was_trusted_keeps_its_guards(project, name):
    def guards():
        settings = config_in(project).settings
        rules = settings.permissions
        return rules.deny, rules.allow, rules.mode, settings.commands.sandbox, settings.limits.max_cost

    lay_out(project, {name: GUARDS[name].format("git_commit")})
    assert guards() == (("web_fetch",), (), "ask", False, None)
    agree(config_in(project))
    lay_out(project, {name: GUARDS[name].format("write_file")})
    assert guards() == (("web_fetch",), (), "read-only", True, 2)
    lay_out(project, {name: GUARDS[name].format("write_file") + "JACE_MODEL: m"})
    with pytest.raises(SettingsError, match="line 6"):
        guards()


def test_a_changed_file_cannot_loosen_the_users_guards(project, user_file, project_file):
    user_file.write_text("permissions.mode = 'read-only'\nlimits.max_cost = 1")
    project_file.write_text("limits.repeats = 7")
    agree(config_in(project))
    project_file.write_text("permissions.mode = 'ask'\nlimits.max_cost = 2\npermissions.deny = ['a(${HOME})']")
    settings = config_in(project).settings
    assert (settings.permissions.mode, settings.limits.max_cost) == ("read-only", 1)
    assert settings.permissions.deny == ("a(${HOME})",)
