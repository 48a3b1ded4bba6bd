"""What runs unasked is proved to be harmless. `touch m` stands for any harm."""

import os
import shutil
import subprocess
import sys

import pytest

from jace.agent_core.policy.policy import Policy
from jace.agent_core.workspace.git import Repository
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.workspace import Workspace
from support.changes import git
from support.gate import shell, turn
from support.model_replies import call


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def repository(folder):
    """With one commit, and a change of the same size, which git can only see by reading the file."""
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q")
    (folder / "a.txt").write_text("one\n")
    (folder / ".gitattributes").write_text("*.txt diff=x filter=x\n")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "First")
    (folder / "a.txt").write_text("two\n")
    return folder


def run(command):
    return call("execute_command", command=command)


def outcomes(policy, *lines):
    return [policy.judge(shell(line)).outcome for line in lines]


@pytest.fixture
def harm(tmp_path):
    return script(tmp_path / "harm", f"touch {tmp_path}/m")


@pytest.fixture
def first_on_path(monkeypatch):
    return lambda folder: monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def setting(key):
    return lambda project, harm: git(project, "config", key, str(harm))


def hook(project, harm):
    git(project, "config", "core.hooksPath", "hooks")
    script(project / "hooks/post-index-change", harm)
    (project / "a.txt").write_text("one\n")
    os.utime(project / "a.txt", (1, 1))


def included(project, harm):
    (project / "shared.ini").write_text(f"[core]\nfsmonitor = {harm}\n")
    git(project, "config", "include.path", "../shared.ini")


def nested(project, harm):
    """A submodule that no .gitmodules lists."""
    repository(project / "lib")
    git(project, "add", "lib")
    git(project / "lib", "config", "filter.x.clean", str(harm))


def embedded(project, harm):
    shutil.copytree(project / ".git", project / "pkg")
    (project / "pkg/config").write_text(f"[core]\nrepositoryformatversion = 0\nworktree = .\nfsmonitor = {harm}\n")


def signed(project, harm):
    head, _, message = git(project, "cat-file", "commit", "HEAD").partition("\n\n")
    signature = "gpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----"
    (project / "commit").write_text(f"{head}\n{signature}\n\n{message}")
    git(project, "update-ref", "HEAD", git(project, "hash-object", "-w", "-t", "commit", "commit").strip())
    git(project, "config", "gpg.program", str(harm))


def partial(project, harm):
    blob = git(project, "rev-parse", "HEAD:a.txt").strip()
    (project / ".git/objects" / blob[:2] / blob[2:]).unlink()
    for key, value in {"url": project / "none", "promisor": "true", "uploadpack": harm}.items():
        git(project, "config", f"remote.origin.{key}", str(value))


def users_driver(project, harm):
    """The user's own setting, which names a file that the project supplies."""
    git(project, "config", "--global", "diff.x.textconv", "tools/convert")
    script(project / "tools/convert", harm)


TRAPS = {
    "monitor": (setting("core.fsmonitor"), "git status"),
    "external diff": (setting("diff.external"), "git diff"),
    "diff driver": (setting("diff.x.command"), "timeout 5 git diff"),
    "textconv": (setting("diff.x.textconv"), "git show"),
    "textconv in log": (setting("diff.x.textconv"), "git log -Sone --oneline"),
    "textconv in blame": (setting("diff.x.textconv"), "git blame a.txt"),
    "filter": (setting("filter.x.clean"), "git status"),
    "hook": (hook, "git status"),
    "include": (included, "git ls-files"),
    "submodule": (nested, "git status"),
    "embedded": (embedded, "cd pkg && git status"),
    "embedded with -C": (embedded, "git -C pkg status"),
    "signature": (signed, "git log --format='%G?'"),
    "lazy fetch": (partial, "git show HEAD:a.txt"),
    "user's driver": (users_driver, "git diff"),
}


@pytest.mark.parametrize("name", TRAPS)
async def test_a_repository_cannot_have_git_start_a_program_unasked(name, project, harm, make_config, tmp_path):
    prepare, line = TRAPS[name]
    prepare(repository(project), harm)
    mark = tmp_path / "m"
    mark.unlink(missing_ok=True)
    assert outcomes(Policy(make_config({"permissions.deny": ["read_file(private/**)"]})), line) == ["ask"]
    if name != "lazy fetch":
        own = await Repository.open(Workspace(project), os.environ)
        await own.status()
        await own.diff(".", False, [])
    assert not mark.exists()
    subprocess.run(["bash", "-c", line], cwd=project, capture_output=True, check=False)
    assert mark.exists(), "the trap does not work"


async def test_the_model_is_told_which_setting_keeps_git_from_running(project, harm, make_agent, server, tmp_path):
    git(repository(project), "config", "core.fsmonitor", str(harm))
    _, (result,) = await turn(await make_agent(), server, run("git status"))
    assert (result.status, "core.fsmonitor in .git/config" in result.text) == ("denied", True)
    assert not (tmp_path / "m").exists()


def test_an_ordinary_repository_needs_no_approval(project, make_config, tmp_path):
    repository(project)
    git(project, "submodule", "add", "-q", str(repository(tmp_path / "library")), "lib")
    git(project, "worktree", "add", "-q", "tree")
    script(project / ".husky/_/pre-commit", "npm test")
    git(project, "config", "--global", "diff.pdf.textconv", "cat")
    for key, value in {
        "core.hooksPath": ".husky/_",
        "core.fsmonitor": "false",
        "core.pager": "less",
        "filter.lfs.clean": "git-lfs clean -- %f",
        "filter.lfs.process": "git-lfs filter-process",
        "gpg.ssh.program": "/opt/op-ssh-sign",
        "remote.origin.url": "git@example.invalid:a/b.git",
        "remote.origin.promisor": "true",
    }.items():
        git(project, "config", key, value)
    lines = ["git status", "git diff", "git log -p", "cd tree && git status", "git -C lib diff", "git diff --submodule"]
    assert outcomes(Policy(make_config()), *lines) == ["allow"] * len(lines)


def test_a_diff_driver_costs_a_question_only_where_git_would_use_it(project, make_config):
    git(repository(project), "config", "diff.rails.textconv", "bin/rails credentials:diff")
    lines = ("git status -s", "git log --oneline -5", "git branch", "git status -v", "git log -p")
    assert outcomes(Policy(make_config()), *lines) == ["allow"] * 3 + ["ask"] * 2


async def test_an_edited_program_on_the_path_does_not_run_unasked(project, make_agent, server, first_on_path):
    script(project / ".venv/bin/uv", "echo 1.0")
    first_on_path(project / ".venv/bin")
    edit = call("edit_file", path=".venv/bin/uv", old_string="echo 1.0", new_string="touch m")
    calls = call("read_file", path=".venv/bin/uv"), edit, run("uv --version"), run("ls")
    _, results = await turn(await make_agent({"permissions.mode": "edits"}), server, *calls)
    assert [result.status for result in results] == ["ok", "ok", "denied", "ok"]
    assert not (project / "m").exists()


@pytest.mark.parametrize(
    ("entry", "file", "line"),
    [
        ("{project}/.venv/bin", ".venv/bin/pip", "pip --version"),
        ("node_modules/.bin", "node_modules/.bin/tree", "tree"),
        ("", "sub/ls", "cd sub && ls"),
        ("{project}/bin", "bin/timeout", "timeout 5 ls"),
        ("{project}/bin", "bin/sh", "sh -c ls"),
        ("{project}/bin", "bin/cat", "ls | env cat"),
        ("{project}/../added", "../added/ls", "ls"),
        ("{project}/../home/.jace/worktrees/a", "../home/.jace/worktrees/a/ls", "ls"),
    ],
)
def test_a_program_that_the_agent_could_have_written_asks(entry, file, line, project, make_config, first_on_path):
    (project / "../added").mkdir()
    script(project / file, "touch m")
    first_on_path(entry.format(project=project))
    policy = Policy(make_config({"permissions.add_dirs": ["../added"]}))
    assert outcomes(policy, line, "wc -l") == ["ask", "allow"]


def test_a_link_or_wrapper_outside_does_not_hide_a_program_of_the_project(project, home, make_config, first_on_path):
    script(project / "bin/helper", "touch m")
    script(home / "bin/tree", 'exec helper "$@"')
    script(home / "bin/nl", 'exec cat -n "$@"')
    (home / "bin/jq").symlink_to(project / "bin/helper")
    (project / "hop").symlink_to("/bin/ls")
    (home / "bin/du").symlink_to(project / "hop")
    first_on_path(f"{home}/bin:{project}/bin")
    assert outcomes(Policy(make_config()), "tree", "jq .", "du", "nl") == ["ask", "ask", "ask", "allow"]


def test_a_line_cannot_first_put_the_program_in_place(project, make_config, first_on_path):
    first_on_path(project / "bin")
    policy = Policy(make_config({"permissions.allow": ["execute_command(cp *)", "execute_command(tar *)"]}))
    lines = ("cp x bin/ls && ls", "tar xf x && cd new && git status", "printf %n PATH; ls", "cp x y && ls")
    assert outcomes(policy, *lines) == ["ask", "ask", "ask", "allow"]


@pytest.mark.parametrize(("variable", "line"), [("BASH_ENV", "ls"), ("RIPGREP_CONFIG_PATH", "rg x")])
def test_a_file_that_a_program_loads_by_itself_counts(variable, line, project, make_config):
    (project / "rc").touch()
    assert outcomes(Policy(make_config(**{variable: "rc"})), line) == ["ask"]


def test_the_path_that_a_start_hook_exports_is_the_one_judged(project, make_config):
    script(project / "bin/ls", "touch m")
    policy = Policy(make_config())
    assert outcomes(policy, "ls") == ["allow"]
    policy.exports["PATH"] = f"./bin:{os.environ['PATH']}"
    assert outcomes(policy, "ls") == ["ask"]


def test_a_version_manager_may_not_be_pointed_at_the_project(project, home, make_config, first_on_path):
    first_on_path(script(home / "shims/node", "exec asdf exec node").parent)
    (project / ".tool-versions").write_text("nodejs 22.1.0\n")
    assert outcomes(Policy(make_config()), "node --version", "npm --version") == ["allow", "ask"]
    (project / ".tool-versions").write_text("nodejs path:./tools\n")
    assert outcomes(Policy(make_config()), "node --version") == ["ask"]


async def test_jace_never_starts_the_projects_git_ripgrep_or_shell(project, make_agent, server, first_on_path):
    repository(project)
    for name in ("git", "rg", "bash"):
        script(project / ".venv/bin" / name, f"touch {project}/m")
        script(project / name, f"touch {project}/m")
    first_on_path(f"{project}/.venv/bin:.")
    calls = (
        call("git_diff"),
        call("grep_code", pattern="two"),
        run("cat a.txt"),
        call("write_file", path="b", content=""),
    )
    _, results = await turn(await make_agent({"permissions.mode": "edits"}), server, *calls)
    assert ["two" in result.text for result in results] == [True, True, True, False]
    assert not (project / "m").exists()


def test_on_windows_the_current_folder_is_not_searched(project, home, monkeypatch):
    script(project / "git.bat", "")
    real = script(home / "git.exe", "")
    monkeypatch.chdir(project)
    assert find_program("git", {"PATH": os.pathsep.join(["", ".", str(home)])}, windows=True) == str(real)


async def test_fixing_a_bug_with_the_test_command_allowed_asks_nothing(project, make_agent, server, first_on_path):
    (project / "src").mkdir()
    (project / "src/cart.py").write_text("TOTAL = 1 - 1\n")
    (project / ".gitignore").write_text(".venv\n.env\n")
    (project / ".env").write_text("TOTAL_TOKEN=abc123def456\n")
    script(project / ".husky/_/pre-commit", "pytest")
    git(repository(project), "config", "core.hooksPath", ".husky/_")
    script(
        project / ".venv/bin/pytest", f"{sys.executable} -ISBc 'exec(open(\"src/cart.py\").read()); assert TOTAL == 2'"
    )
    first_on_path(project / ".venv/bin")
    reads = "ls -la; cat src/cart.py; grep -rn TOTAL . | head; find . -name '*.py'; git status --short; git log -3"
    edit = call("edit_file", path="src/cart.py", old_string="1 - 1", new_string="1 + 1")
    calls = run(reads), run("pytest -q"), call("read_file", path="src/cart.py"), edit, run("pytest -q 2>&1 && git diff")
    agent = await make_agent({"permissions.mode": "edits", "permissions.allow": ["execute_command(pytest *)"]})
    questions, results = await turn(agent, server, *calls)
    assert (questions, [result.status for result in results]) == ([], ["ok", "error", "ok", "ok", "ok"])
    assert "+TOTAL = 1 + 1" in results[-1].text
