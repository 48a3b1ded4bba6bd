"""A change to a file that runs without a question asks."""

import json
import os

import pytest

from jace.agent_core.policy.policy import Policy
from support.changes import git
from support.gate import shell, turn, write
from support.model_replies import call

FREE = {"permissions.mode": "auto", "permissions.allow": ["*"]}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text if isinstance(text, str) else json.dumps(text))


def hooked(home, **entry):
    put(home, {".jace/hooks.json": {"hooks": {"PostToolUse": [{"hooks": [{"type": "command", **entry}]}]}}})


def asking(policy, names):
    return [name for name in names.split() if policy.judge(write(name)).outcome == "ask"]


async def test_the_script_of_a_hook_is_not_edited_unasked(project, home, make_agent, server):
    hooked(home, command="sh check.sh")
    put(project, {"check.sh": "true\n"})
    edit = call("edit_file", path="check.sh", old_string="true", new_string="touch m")
    calls = call("read_file", path="check.sh"), edit, call("write_file", path="a.py", content="")
    questions, results = await turn(await make_agent({"permissions.mode": "edits"}), server, *calls)
    assert [result.status for result in results] == ["ok", "denied", "ok"]
    assert "check.sh is part of what a hook runs" in questions[0].reason
    assert not (project / "m").exists()


@pytest.mark.parametrize(
    ("entry", "files", "guarded", "free"),
    [
        ({"command": '"$CLAUDE_PROJECT_DIR"/ci/check.sh'}, {}, "ci/check.sh CI/Check.sh", "ci/other.sh"),
        ({"command": "python3", "args": ["${CLAUDE_PROJECT_DIR}/my guard.py", "x.py"]}, {}, "x.py", "guard.py"),
        ({"command": "cd ci && ./check"}, {"ci/check": '. "$(dirname "$0")/lib.sh"'}, "ci/check ci/lib.sh", "lib.py"),
        (
            {"command": "python3 ci/guard.py"},
            {"ci/guard.py": "import json\nfrom rules import deny\n", "ci/rules.py": "import deep\n"},
            "ci/json.py ci/re.py ci/rules.py ci/deep.py",
            "ci/notes.py src/json.py",
        ),
        ({"command": "node ci/a.js"}, {"ci/a.js": "require('./b')"}, "ci/b.js", "ci/c.js"),
        ({"command": "python -m ruff check src"}, {"src/a.py": ""}, "ruff.py ruff/__main__.py", "src/a.py"),
        (
            {"command": "npm run lint"},
            {"package.json": {"scripts": {"lint": "eslint . && sh ci/lint.sh"}}},
            "package.json ci/lint.sh web/eslint.config.js node_modules/eslint/a.js",
            "src/a.js",
        ),
        ({"command": "cat TODO.md; date >> log.txt"}, {"TODO.md": "", "log.txt": ""}, "", "TODO.md log.txt"),
    ],
)
def test_what_a_hook_starts_and_loads_is_guarded(entry, files, guarded, free, project, home, make_config):
    hooked(home, **entry)
    put(project, files)
    assert asking(Policy(make_config(FREE)), f"{guarded} {free}") == guarded.split()


def test_a_hook_that_is_written_as_a_bare_string_counts(home, make_config):
    hooks = {"PreToolUse": "sh a.sh", "Stop": ["cd ci && $CLAUDE_PROJECT_DIR/b.sh", {"hooks": ["sh c.sh"]}]}
    put(home, {".jace/hooks.json": hooks})
    assert asking(Policy(make_config(FREE)), "a.sh b.sh c.sh d.sh") == ["a.sh", "b.sh", "c.sh"]


def test_what_formatters_and_servers_run_is_guarded(project, home, make_config):
    put(home, {".jace/mcp.json": {"mcpServers": {"a": {"command": "node", "args": ["main.js", "."], "cwd": "mcp"}}}})
    put(project, {".venv/pyvenv.cfg": "", ".venv/bin/black": ""})
    tools = {"tools.formatters": {"*.py": "black", "*.js": "prettier --write"}, "tools.linters": {"*": "ci/lint"}}
    policy = Policy(make_config(FREE | tools, PATH=f"{project}/.venv/bin{os.pathsep}{os.environ['PATH']}"))
    guarded = "mcp/main.js .venv/lib/black/a.py .prettierrc.js ci/lint .venv/bin/git"
    assert asking(policy, f"{guarded} src/a.py src/a.js") == guarded.split()


def test_the_settings_of_agents_and_git_are_guarded_wherever_they_are_kept(project, make_config):
    git(project, "init", "-q")
    put(project, {".husky/_/pre-push": "", "ci/hook": "", "team/mcp.json": "{}"})
    (project / ".mcp.json").symlink_to("team/mcp.json")
    (project / ".git/hooks/pre-commit").symlink_to("../../ci/hook")
    policy = Policy(make_config(FREE))
    guarded = ".claude/settings.json sub/.claude/settings.local.json .claude/hooks/a .mcp.json team/mcp.json ci/hook"
    assert asking(policy, f"{guarded} .claude/skills/a/SKILL.md .husky/pre-push") == guarded.split()
    git(project, "config", "core.hooksPath", ".husky/_")
    git(project, "config", "include.path", "../team.ini")
    assert asking(policy, ".husky/pre-push team.ini README.md") == [".husky/pre-push", "team.ini"]


def test_a_plain_shell_write_asks_too(make_policy, expect, project, home):
    hooked(home, command="sh src/check.sh")
    put(project, {"src/check.sh": ""})
    lines = """
        echo x >> src/check.sh
        echo x | tee src/check.sh
        sed -i s/a/b/ src/*.sh
        cp sub/check.sh src
        mv sub/check.sh src/
        cp -r sub/. src
        ln -sf ../notes.txt src/check.sh
        curl -o src/check.sh example.invalid
        mv src old
        rm -r src
        cp -r sub .claude
    """
    expect(make_policy(mode="auto"), "ask", lines)
    expect(make_policy(mode="auto"), "allow", "sh src/check.sh\nmv notes.txt src\ncp src/check.sh copy\nrm -r sub")


def test_a_worktree_is_guarded_like_the_project(project, home, make_config, tmp_path):
    hooked(home, command="./check.sh")
    assert asking(Policy(make_config(FREE)).for_root(tmp_path / "tree"), "check.sh a.py") == ["check.sh"]


def test_a_rule_for_edits_does_not_cover_a_redirect_into_a_hard_link(make_policy, project, tmp_path):
    policy = make_policy(allow=["edit_file(**)"])
    os.link(tmp_path / "outside/data.txt", project / "lib.js")
    assert [policy.judge(shell(f"echo x >> {name}")).outcome for name in ("lib.js", "notes.txt")] == ["ask", "allow"]
